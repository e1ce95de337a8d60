import type { Database } from '../../sdk/index.js'

/** The log's rows up to `upTo` were first seen at the time `at`. */
type Arrival = [upTo: number, at: number]

const KEY = 'arrivals'
const MERGE_MS = 1000
const MAX_ARRIVALS = 512
/** A lane that keeps up has passed an arrival by this age, and then nothing needs to be stored. */
const SAVE_MS = 2000

/** Dates the rows of the change log by when the hub first saw them, since a trigger's clock would slow each of the application's writes. */
export class Arrivals {
  #saved: string
  #passed = 0

  private constructor(
    private readonly memory: Database,
    private arrivals: Arrival[],
  ) {
    this.#saved = JSON.stringify(arrivals)
  }

  static async open(memory: Database): Promise<Arrivals> {
    return new Arrivals(memory, JSON.parse(Buffer.from((await memory.get(KEY)) ?? '[]').toString()))
  }

  /** Takes the log's newest sequence. */
  saw(head: number): void {
    // A restored file gives its sequences again.
    if ((this.arrivals.at(-1)?.[0] ?? 0) > head) this.arrivals = []
    const last = this.arrivals.at(-1)
    if (last?.[0] === head) return
    if (last && last[0] > this.#passed && Date.now() - last[1] < MERGE_MS) last[0] = head
    else this.arrivals.push([head, Date.now()])
    if (this.arrivals.length > MAX_ARRIVALS) this.#thin()
  }

  /** Joins the two neighbours that are closest in time, so the oldest arrival keeps its time and none gets a later one. */
  #thin(): void {
    const gaps = this.arrivals.slice(2).map(([, at], place) => at - (this.arrivals[place] as Arrival)[1])
    const place = gaps.indexOf(Math.min(...gaps))
    const [[upTo] = [0]] = this.arrivals.splice(place + 1, 1)
    ;(this.arrivals[place] as Arrival)[0] = upTo
  }

  timeOf(sequence: number): number {
    return this.arrivals.find(([upTo]) => upTo >= sequence)?.[1] ?? Date.now()
  }

  /** Forgets the rows that every cursor has passed. The newest arrival stays, to show what has been seen. */
  forget(passed: number): void {
    this.arrivals = this.arrivals.filter(([upTo], place, { length }) => upTo > passed || place === length - 1)
    this.#passed = passed
  }

  /** Stores the arrivals of rows that have waited a while, so that their age lasts through a restart. */
  async save(atOnce = false): Promise<void> {
    const text = JSON.stringify(
      this.arrivals.filter(([upTo, at]) => upTo > this.#passed && (atOnce || Date.now() - at > SAVE_MS)),
    )
    if (text === this.#saved) return
    await this.memory.write([[KEY, Buffer.from(text)]])
    this.#saved = text
  }
}
