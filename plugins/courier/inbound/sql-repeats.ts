import type { Host } from '../../../sdk/index.js'
import { errorMessage, sleep } from '../../../sdk/kit/index.js'
import { type Delivery, KEY_REUSED, STORAGE_UNAVAILABLE } from '../queue/queue.js'
import { purgeIntervalMs, Repeats } from '../queue/repeats.js'
import { Problem } from './problem.js'
import type { SqlAnswer } from './sql-endpoint.js'

/** The keys are those of the queue's repeats, and a value is a `Kept` as JSON. */
const FORMAT = 1

interface Kept extends SqlAnswer {
  readonly content: string | undefined
}

/**
 * The answers that SQL endpoints gave to named writes. One is kept after its row is committed, not with it: that would
 * need a table of ours in a database where the user may create none. Kept before, it could name a row that never came.
 */
export class SqlRepeats {
  readonly #closed = new AbortController()
  /** Opened for the first named write, so that a source which gets none has no such database. */
  #repeats: Repeats<Kept> | undefined
  #purging: Promise<void> | undefined

  constructor(
    private readonly host: Host,
    private readonly windowMs: () => number,
  ) {}

  /** The first answer to this delivery. `write` is called only if there is none. A refusal is not kept. */
  async once({ name, content }: Delivery, write: () => Promise<SqlAnswer>): Promise<SqlAnswer> {
    let first: Kept
    try {
      const repeats = this.#repeats ?? (await this.#open())
      first = await repeats.once(name, async () => {
        const kept = { ...(await write()), content }
        // The row is there, so the caller must hear that, or it would send it again.
        await repeats.database.write(repeats.record(name, kept)).catch((error) => this.#report(error))
        return kept
      })
    } catch (error) {
      if (error instanceof Problem) throw error
      this.#report(error)
      throw STORAGE_UNAVAILABLE
    }
    if (first.content !== content) throw KEY_REUSED
    return first
  }

  async #open(): Promise<Repeats<Kept>> {
    const database = await this.host.database('sql-repeats', FORMAT)
    this.#repeats ??= new Repeats(database)
    this.#purging ??= this.#purge(this.#repeats)
    return this.#repeats
  }

  async #purge(repeats: Repeats<Kept>): Promise<void> {
    const { signal } = this.#closed
    while (!signal.aborted) {
      await repeats.purge(this.windowMs(), signal).catch((error) => this.#report(error))
      await sleep(purgeIntervalMs(this.windowMs()), signal)
    }
  }

  #report(error: unknown): void {
    this.host.log.error(`The Idempotency-Keys of SQL endpoints can't be read or stored: ${errorMessage(error)}`)
  }

  async close(): Promise<void> {
    this.#closed.abort()
    await this.#purging
  }
}
