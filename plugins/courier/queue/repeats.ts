import type { Database } from '../../../sdk/index.js'
import { positionOf } from './format.js'
import { type Accepted, answerTo, type Delivery } from './queue.js'

type Stored = [sequence: number, count: number, content: string | null]

const NOTHING = new Uint8Array()
const PURGE_KEYS = 5000

export const readRepeat = (stored: Uint8Array): Stored => JSON.parse(Buffer.from(stored).toString())

/** The answers given to named deliveries. One is known until it is purged, so it is never written twice. */
export class Repeats {
  /** Deliveries that are being looked up or written, so that a repeat beside the first waits for it. */
  readonly #underWay = new Map<string, Promise<Stored>>()
  /** Seeking across deleted keys is slow, so each purge starts where the last one ended. */
  #purged = 's/'

  constructor(private readonly database: Database) {}

  /** The first answer to this delivery. `append` is called only if there is none, and must store `record`. */
  async once(delivery: Delivery, append: () => Promise<Accepted>): Promise<Accepted> {
    const { name, content } = delivery
    let first = this.#underWay.get(name)
    if (!first) {
      first = this.#lookUpOrAppend(name, content, append).finally(() => this.#underWay.delete(name))
      this.#underWay.set(name, first)
    }
    return answerTo(delivery, ...(await first))
  }

  async #lookUpOrAppend(name: string, content: string | undefined, append: () => Promise<Accepted>): Promise<Stored> {
    const stored = await this.database.get(`r/${name}`)
    if (stored) return readRepeat(stored)
    const { sequence, count } = await append()
    return [sequence, count, content ?? null]
  }

  record({ name, content }: Delivery, { sequence, count }: Accepted): [string, Uint8Array][] {
    return [
      [`r/${name}`, Buffer.from(JSON.stringify([sequence, count, content ?? null] satisfies Stored))],
      [`s/${positionOf(Date.now())}/${name}`, NOTHING],
    ]
  }

  async purge(olderThanMs: number, signal: AbortSignal): Promise<void> {
    const lte = `s/${positionOf(Math.max(0, Math.floor(Date.now() - olderThanMs)))}`
    while (!signal.aborted) {
      const keys = await this.database.keys({ gt: this.#purged, lte, limit: PURGE_KEYS })
      if (keys.length === 0) return
      await this.database.write(
        keys.flatMap((key) => [[key, null] as const, [`r/${key.split('/')[2]}`, null] as const]),
      )
      this.#purged = keys.at(-1) ?? this.#purged
    }
  }
}
