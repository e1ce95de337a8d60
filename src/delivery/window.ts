import { type Job, keysOf } from './job.js'

export const WINDOW_ROWS = 10_000
const WINDOW_BYTES = 32 << 20
/** Enough single-row writes to last until the source has given more. Rows that wait longer cost the collector more. */
const READY_ROWS = 256

export interface Slot<Mark = unknown> {
  readonly job: Job
  /** How many of the job's writes are done. */
  sent: number
  finished: boolean
  /** How many unfinished jobs it must follow. */
  waitingFor: number
  followers: Slot<Mark>[] | undefined
  /** Reached once this job and all before it have finished. */
  mark: Mark | undefined
}

/**
 * The jobs that a lane has pulled and not yet checkpointed. It decides what may be sent next and how far the
 * checkpoint may move, and does no I/O.
 */
export class Window<Mark> {
  readonly #all = new Fifo<Slot<Mark>>()
  readonly #fresh = new Fifo<Slot<Mark>>()
  /** Jobs whose turn has come on a key. They go first, since the checkpoint is likely to wait for them. */
  readonly #unblocked = new Fifo<Slot<Mark>>()
  readonly #lastByKey = new Map<string, Slot<Mark>>()
  #bytes = 0

  /** With `byKey`, jobs wait for those that share a key. Without it, the caller sends one batch at a time. */
  constructor(
    private readonly byKey: boolean,
    private readonly reached: (mark: Mark) => void,
  ) {}

  get isEmpty(): boolean {
    return this.#all.size === 0
  }

  get isFull(): boolean {
    const supplied = this.#fresh.size >= READY_ROWS && this.#fresh.first?.job.route.plan.maxRows === 1
    return supplied || this.#all.size >= WINDOW_ROWS || this.#bytes >= WINDOW_BYTES
  }

  add(job: Job): void {
    const slot: Slot<Mark> = { job, sent: 0, finished: false, waitingFor: 0, followers: undefined, mark: undefined }
    this.#all.push(slot)
    this.#bytes += job.bytes
    for (const key of this.byKey ? keysOf(job) : []) {
      const previous = this.#lastByKey.get(key)
      this.#lastByKey.set(key, slot)
      if (!previous) continue
      previous.followers ??= []
      previous.followers.push(slot)
      slot.waitingFor++
    }
    if (slot.waitingFor === 0) this.#fresh.push(slot)
  }

  /** `mark` is reached when everything added so far has finished. It replaces one that stands right before it. */
  mark(mark: Mark): void {
    const { last } = this.#all
    if (last) last.mark = mark
    else this.reached(mark)
  }

  /** The next jobs that may go out together, if there are any. It never waits to fill. */
  take(): Slot<Mark>[] | undefined {
    const ready = this.#unblocked.size > 0 ? this.#unblocked : this.#fresh
    while (ready.first?.finished) ready.shift()
    const first = ready.shift()
    if (!first) return undefined
    const batch = [first]
    const { maxRows, maxBytes = WINDOW_BYTES } = first.job.route.plan
    if (maxRows === 1 || first.job.writes.length > 1) return batch
    const batchKey = ({ route, writes }: Job): string | undefined => route.plan.batchKey?.(writes[0])
    const key = batchKey(first.job)
    const bytesOf = (job: Job): number => job.route.plan.bytesOf?.(job.writes[0]) ?? job.bytes
    let bytes = bytesOf(first.job)
    for (let next = ready.first; next && batch.length < maxRows; next = ready.first) {
      const { job } = next
      bytes += bytesOf(job)
      if (bytes > maxBytes || batch.length >= job.route.plan.maxRows) break
      if (job.writes.length > 1 || batchKey(job) !== key) break
      batch.push(next)
      ready.shift()
    }
    return batch
  }

  /** Every job that is left, in order, whether or not it was taken. */
  unfinished(): Slot<Mark>[] {
    return this.#all.items().filter(({ finished }) => !finished)
  }

  /** The job is delivered or parked. */
  finish(slot: Slot<Mark>): void {
    slot.finished = true
    for (const key of this.byKey ? keysOf(slot.job) : []) {
      if (this.#lastByKey.get(key) === slot) this.#lastByKey.delete(key)
    }
    for (const follower of slot.followers ?? []) {
      if (--follower.waitingFor === 0) this.#unblocked.push(follower)
    }
    for (let head = this.#all.first; head?.finished; head = this.#all.first) {
      this.#all.shift()
      this.#bytes -= head.job.bytes
      if (head.mark !== undefined) this.reached(head.mark)
    }
  }
}

/** `Array.prototype.shift` copies a long array on every call. */
class Fifo<T> {
  #items: (T | undefined)[] = []
  #head = 0

  get size(): number {
    return this.#items.length - this.#head
  }

  get first(): T | undefined {
    return this.#items[this.#head]
  }

  get last(): T | undefined {
    return this.#items.at(-1)
  }

  items(): T[] {
    return this.#items.slice(this.#head) as T[]
  }

  push(item: T): void {
    this.#items.push(item)
  }

  shift(): T | undefined {
    if (this.size === 0) return undefined
    const item = this.#items[this.#head]
    this.#items[this.#head++] = undefined
    if (this.#head >= 1024 && this.#head >= this.size) {
      this.#items = this.#items.slice(this.#head)
      this.#head = 0
    }
    return item
  }
}
