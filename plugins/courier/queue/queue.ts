import type { ChangeBatch, Cursor, Host, TableId } from '../../../sdk/index.js'
import { errorMessage, sleep } from '../../../sdk/kit/index.js'
import { endOfTick } from '../../http/tick.js'
import { purgeIntervalMs } from './duplicates.js'
import { dedupeWindowMs, limitCheck, type QueueLimits, type QueueRefusal, STORAGE_UNAVAILABLE } from './limits.js'
import { LocalStorage } from './local/storage.js'
import { PostgresStorage } from './postgres/storage.js'
import { Retention } from './retention.js'
import { positionOf } from './rows.js'
import {
  type Append,
  type DedupeKey,
  type FirstResult,
  OVERTAKEN,
  type PollProgress,
  type QueueStorage,
} from './storage.js'
import { type WaitingRequest, WaitingRequests } from './waiting-requests.js'

export interface Accepted {
  /** The last row's sequence. */
  readonly sequence: number
  readonly count: number
  /** An earlier request had the same dedupe key and other content. This one added nothing. */
  readonly differs: boolean
}

const UPKEEP_MS = 500

/**
 * Accepted rows, in one sequence across all endpoints, until every entity has confirmed them. The queue groups commits,
 * applies the limits and recovers from failed writes. Readers use its `storage` directly.
 */
export class Queue {
  readonly #waiting = new WaitingRequests()
  readonly #closed = new AbortController()
  readonly #observeCommit: (seconds: number) => void
  readonly #upkeep: Promise<unknown>
  #committing: Promise<void> | undefined
  /** Why the last write failed, until the storage has recovered. */
  #failure: string | undefined
  #recoverAt = 0
  #purgeAt = 0
  #hasCursors = false

  private constructor(
    readonly storage: QueueStorage,
    readonly retention: Retention,
    private readonly host: Pick<Host, 'log' | 'metrics'>,
    public limits: QueueLimits,
  ) {
    const help = 'How long a group of rows takes to become durable.'
    this.#observeCommit = host.metrics.histogram('http_source_commit_seconds', help)
    // These run apart, because a long compaction must not delay the recovery.
    this.#upkeep = Promise.all([this.#periodically(() => this.#refresh()), this.#periodically(() => this.#cleanUp())])
  }

  static async open(host: Host, limits: QueueLimits): Promise<Queue> {
    const storage: QueueStorage = await (host.cluster
      ? PostgresStorage.open(host, host.cluster)
      : LocalStorage.open(host))
    let queue: Queue | undefined
    const retention = await Retention.open(host, storage, () => queue?.limits ?? limits).catch((error) => {
      storage.close?.()
      throw error
    })
    queue = new Queue(storage, retention, host, limits)
    return queue
  }

  /**
   * Stores all of the encoded rows or none, with the dedupe key in the same write, and resolves once they are durable.
   * Rejects with a QueueRefusal when they can't be taken. A duplicate gets its first result even then.
   */
  append(table: TableId, rows: readonly string[], dedupeKey?: DedupeKey): Promise<Accepted> {
    return new Promise((accept, reject) => {
      const resolve = ([sequence, count, content]: FirstResult): void =>
        accept({ sequence, count, differs: Boolean(content && dedupeKey?.content && content !== dedupeKey.content) })
      if (dedupeKey && !this.#failure) this.storage.expect?.(dedupeKey)
      this.#waiting.add({ table, rows, dedupeKey, resolve, reject })
      this.#committing ??= this.#commitGroups()
    })
  }

  /** As `append`, for a polled page. Resolves with false, having stored nothing, if another write has changed its progress. */
  appendPage(table: TableId, rows: readonly string[], progress: PollProgress): Promise<boolean> {
    return new Promise((stored, reject) => {
      const resolve = (result: FirstResult): void => stored(result !== OVERTAKEN)
      this.#waiting.add({ table, rows, dedupeKey: undefined, progress, resolve, reject })
      this.#committing ??= this.#commitGroups()
    })
  }

  /** Why none of these endpoints can take rows just now, if none can. */
  unavailableReason(tables: readonly TableId[]): string | undefined {
    const refusalOf = this.#limitCheck()
    const freest = tables.find((table) => !refusalOf(table)) ?? tables[0] ?? ''
    return this.storage.unavailableReason() ?? this.#failure ?? refusalOf(freest)?.detail
  }

  #limitCheck(): (table: TableId) => QueueRefusal | undefined {
    return limitCheck(this.limits, this.storage.freeBytes, this.storage.backlogBytes())
  }

  /** Group commit needs no timer: the requests that arrive during one write form the next group. */
  async #commitGroups(): Promise<void> {
    await endOfTick()
    do {
      if (this.#failure) await this.#recover()
      const group = this.#waiting.takeGroup()
      await this.#commit(group).catch((error) => {
        this.#failed(error)
        for (const { reject } of group) reject(STORAGE_UNAVAILABLE)
      })
    } while (!this.#waiting.isEmpty)
    this.#committing = undefined
  }

  async #commit(group: readonly WaitingRequest[]): Promise<void> {
    const unavailable = this.storage.unavailableReason()
    if (unavailable) throw new Error(unavailable)
    if (this.retention.isInUse && !this.#failure) await this.#makeRoomFor(group)
    const refusalOf = this.#failure ? () => STORAGE_UNAVAILABLE : this.#limitCheck()

    const appends: Append[] = []
    const placeOfKey = new Map<string, number>()
    const places = group.map((request) => {
      const { table, dedupeKey } = request
      // A poll must be able to note that the queue is full.
      const refusal = request.progress && request.rows.length === 0 && !this.#failure ? undefined : refusalOf(table)
      if (!dedupeKey) return refusal ? -1 : appends.push(request) - 1
      // Of the requests with one key, only the first adds rows. A refused one may still be a duplicate, so it is looked up.
      const place =
        placeOfKey.get(dedupeKey.name) ?? appends.push(refusal ? { table, rows: [], dedupeKey } : request) - 1
      placeOfKey.set(dedupeKey.name, place)
      return place
    })

    const started = performance.now()
    const results = appends.length > 0 ? await this.storage.append(appends) : []
    if (appends.length > 0) this.#observeCommit((performance.now() - started) / 1000)
    for (const [index, { table, resolve, reject }] of group.entries()) {
      const result = results[places[index] as number]
      if (result) resolve(result)
      else reject(refusalOf(table) ?? STORAGE_UNAVAILABLE)
    }
  }

  /** Delivered rows are never the cause of a refusal. Those of the refused endpoints go first. */
  async #makeRoomFor(group: readonly WaitingRequest[]): Promise<void> {
    const refused = (): TableId[] => group.map(({ table }) => table).filter(this.#limitCheck())
    if (refused().length > 0) await this.retention.makeRoom(refused())
    if (refused().length > 0) await this.retention.makeRoom()
  }

  /** Logs only the first of a series of errors. */
  #failed(error: unknown): void {
    if (this.storage.unavailableReason()) return
    if (!this.#failure)
      this.host.log.error(`Rows are refused until the queue can be written again: ${errorMessage(error)}`)
    this.#failure = `The queue can't be written: ${errorMessage(error)}`
  }

  /** The first try comes at once, since the error may have been one lost connection. Later tries are spaced out. */
  async #recover(): Promise<void> {
    if (performance.now() < this.#recoverAt || this.storage.unavailableReason()) return
    this.#recoverAt = performance.now() + UPKEEP_MS
    try {
      await this.storage.recover()
      this.#failure = undefined
      this.host.log.info('The queue can be written again.')
    } catch (error) {
      this.#failed(error)
    }
  }

  async #refresh(): Promise<void> {
    // The queue must recover by itself, because a load balancer may have stopped sending requests.
    if (this.#failure) this.#committing ??= this.#commitGroups()
    await this.storage.refresh()
  }

  async #cleanUp(): Promise<void> {
    if (this.#failure) return
    if (this.#hasCursors) await this.retention.expire()
    await this.storage.compact?.()
    if (Date.now() < this.#purgeAt) return
    const windowMs = dedupeWindowMs(this.limits)
    this.#purgeAt = Date.now() + purgeIntervalMs(windowMs)
    await this.storage.purgeDedupeKeys(windowMs, this.#closed.signal)
  }

  async #periodically(task: () => Promise<void>): Promise<void> {
    const { signal } = this.#closed
    for (await sleep(UPKEEP_MS, signal); !signal.aborted; await sleep(UPKEEP_MS, signal)) {
      if (!this.storage.unavailableReason()) await task().catch((error) => this.#failed(error))
    }
  }

  /** Releases the rows that no cursor needs. An endpoint that no entity reads has no cursor, so its rows wait. */
  async commit(all: readonly Cursor[]): Promise<void> {
    const isOpening = !this.#hasCursors
    const needed = new Map<TableId, number>()
    for (const { table, position } of all)
      needed.set(table, Math.min(Number(position), needed.get(table) ?? Number(position)))
    // A cursor may come from another machine's clock, as after a restore.
    await this.storage.skipPast(Math.max(0, ...all.map(({ position }) => Number(position))))
    this.#hasCursors = true
    if (this.#failure) throw new Error(this.#failure)
    try {
      await this.retention.confirm(needed)
    } catch (error) {
      this.#failed(error)
      // The hub calls again after an error. But a full disk must not keep the source from opening.
      if (!isOpening) throw error
    }
  }

  /** The rows that wait after the cursor now. */
  async *peek(cursor: Cursor, signal: AbortSignal): AsyncGenerator<ChangeBatch> {
    const [{ rows = 0, oldest } = {}] = await this.retention.backlog([cursor])
    if (!oldest) return
    let left = rows
    for await (const batch of this.storage.changes([{ ...cursor, position: positionOf(Number(oldest) - 1) }], signal)) {
      yield batch
      left -= batch.changes.length
      if (left <= 0) return
    }
  }

  async close(): Promise<void> {
    this.#closed.abort()
    await this.#upkeep
    await this.#committing
    this.storage.close?.()
  }
}
