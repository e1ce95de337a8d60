import { hash } from 'node:crypto'
import type { Database, Host } from '../../../sdk/index.js'
import { errorMessage, sleep } from '../../../sdk/kit/index.js'
import { Duplicates, purgeIntervalMs } from '../queue/duplicates.js'
import { dedupeWindowMs, diskRefusal, type QueueLimits, QueueRefusal, STORAGE_UNAVAILABLE } from '../queue/limits.js'
import type { DedupeKey } from '../queue/storage.js'
import { KEY_REUSED, Problem } from './problem.js'
import type { RunSql, SqlResponse } from './sql-endpoint.js'

/** The keys are those of the queue's dedupe keys, and a value is a `Kept` as JSON. */
const FORMAT = 1

interface Kept extends SqlResponse {
  readonly content: string | undefined
}

/**
 * The Idempotency-Keys of SQL endpoints that the hub stores itself, because the agent can't store them with the row. It also
 * finds those that an earlier release stored. A key is stored after its row is committed, or it could name a row that was never written.
 */
export class SqlDuplicates {
  readonly #closed = new AbortController()
  readonly #duplicates: Duplicates<Kept>
  /** The keys that are being looked up or written, so that a duplicate waits for the first request. */
  readonly #underWay = new Map<string, Promise<Kept>>()
  readonly #purging: Promise<void>

  private constructor(
    private readonly host: Host,
    private readonly database: Database,
    public limits: QueueLimits,
  ) {
    this.#duplicates = new Duplicates(database)
    if (database.damage) this.#report(`${database.damage}. Restore a backup, or forget them: courier run --accept-loss`)
    this.#purging = this.#purge()
  }

  static async open(host: Host, limits: QueueLimits): Promise<SqlDuplicates> {
    return new SqlDuplicates(host, await host.database('sql-repeats', FORMAT), limits)
  }

  /** Returns the first response for this key. `run` is called only if the hub has none. A refusal is not kept. */
  async once(
    { name, content = '' }: DedupeKey,
    run: (keyed: Parameters<RunSql>[2]) => Promise<SqlResponse>,
  ): Promise<SqlResponse> {
    const { database, limits, host } = this
    if (database.damage) throw STORAGE_UNAVAILABLE
    const keepAfter = async (write: () => Promise<SqlResponse>): Promise<SqlResponse> => {
      const refusal = diskRefusal(limits, await database.freeBytes())
      if (refusal) throw refusal
      const response = await write()
      // The row is there, so the caller must hear that, or it would send it again.
      await database
        .write(this.#duplicates.record([[name, { ...response, content }]]))
        .catch((error) => this.#report(error))
      return response
    }
    // Other agents and hubs may have endpoints of the same name on that database.
    const keyed = {
      name: hash('sha256', `${host.id} ${name}`, 'base64url'),
      content,
      keepMs: dedupeWindowMs(limits),
      keepAfter,
    }
    const first = await this.#once(name, async () => ({ ...(await run(keyed)), content })).catch((error) => {
      if (error instanceof Problem || error instanceof QueueRefusal) throw error
      this.#report(error)
      throw STORAGE_UNAVAILABLE
    })
    if (first.content !== content) throw KEY_REUSED
    return first
  }

  #once(name: string, run: () => Promise<Kept>): Promise<Kept> {
    const underWay = this.#underWay.get(name)
    // A refusal applies only to that request, since this one may hold other values.
    if (underWay) return underWay.catch(() => this.#once(name, run))
    const first = this.#duplicates
      .find(name)
      .then((stored) => stored ?? run())
      .finally(() => this.#underWay.delete(name))
    this.#underWay.set(name, first)
    return first
  }

  async #purge(): Promise<void> {
    const { signal } = this.#closed
    while (!signal.aborted && !this.database.damage) {
      await this.#duplicates.purge(dedupeWindowMs(this.limits), signal).catch((error) => this.#report(error))
      await sleep(purgeIntervalMs(dedupeWindowMs(this.limits)), signal)
    }
  }

  #report(cause: unknown): void {
    this.host.log.error(`The Idempotency-Keys of SQL endpoints can't be read or stored: ${errorMessage(cause)}`)
  }

  async close(): Promise<void> {
    this.#closed.abort()
    await this.#purging
  }
}
