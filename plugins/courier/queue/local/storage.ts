import type { Backlog, ChangeBatch, Cursor, Host, Position, TableId } from '../../../../sdk/index.js'
import { ChurningMap, errorCode, errorMessage } from '../../../../sdk/kit/index.js'
import { Duplicates } from '../duplicates.js'
import { MB } from '../limits.js'
import { positionOf, sequenceAt } from '../rows.js'
import {
  type Append,
  type DedupeKey,
  type FirstResult,
  keptCursor,
  OVERTAKEN,
  type QueueStorage,
  type Usage,
} from '../storage.js'
import { Chains } from './chains.js'
import { DAMAGE_KEY, entryRange, progressKey, QUEUE_FORMAT } from './format.js'
import { Group } from './group.js'
import { findGaps, relink } from './integrity.js'
import { readChanges } from './reader.js'

/** An endpoint is compacted once this much can be freed, or sooner when it is idle. */
const COMPACT_BYTES = 64 * MB
const COMPACT_IDLE_BYTES = MB / 4

const MAX_LOOKUPS = 10_000

const isDamage = (error: unknown): boolean => errorCode(error) === 'DATA_DAMAGED'

/** The queue's rows on one machine's disk. */
export class LocalStorage implements QueueStorage {
  freeBytes = Number.POSITIVE_INFINITY
  readonly #duplicates: Duplicates<FirstResult>
  /** The dedupe keys of waiting requests, which are looked up while the write before theirs is under way. */
  readonly #lookups = new ChurningMap<string, Promise<FirstResult | undefined>>()
  /** Each endpoint's confirmed bytes at the last compaction, and at the last look. */
  readonly #compactions = new Map<TableId, { compacted: number; confirmed: number }>()
  /** Each commit moves it up to the clock, so that it tells the time, and a wiped or restored queue reuses no number. */
  #next = 0
  #damage: string | undefined

  private constructor(
    private readonly host: Host,
    private readonly chains: Chains,
  ) {
    this.#duplicates = new Duplicates(chains.database)
  }

  /** Opens a damaged queue too, which then refuses rows and readers with the reason. */
  static async open(host: Host): Promise<LocalStorage> {
    const storage = new LocalStorage(host, new Chains(await host.database('queue', QUEUE_FORMAT)))
    await storage
      .#inspect()
      .catch((error) => (isDamage(error) ? storage.#damaged(errorMessage(error)) : Promise.reject(error)))
    await storage.skipPast(storage.chains.durable)
    await storage.refresh()
    return storage
  }

  async #inspect(): Promise<void> {
    const { chains, host } = this
    const { database } = chains
    await chains.load()
    if (host.acceptLoss) {
      for (const gap of await findGaps(chains)) host.log.warn(`Going on as told, although ${gap}.`)
      return relink(chains)
    }
    if (database.damage) {
      const gaps = await findGaps(chains)
      const affected = gaps.length > 0 ? gaps.join('; ') : `rows after sequence ${chains.durable} may be missing`
      return this.#damaged(`${database.damage}: ${affected}`)
    }
    const report = await database.get(DAMAGE_KEY)
    if (report) await this.#damaged(Buffer.from(report).toString())
  }

  /** Stops the source, across restarts, until a person accepts the loss. */
  async #damaged(report: string): Promise<void> {
    if (this.#damage) return
    this.#damage = `The queue is damaged: ${report}. Restore a backup, or go on without those rows: courier run --accept-loss`
    this.host.log.error(this.#damage)
    // This write fails if the host found the damage, but then the host finds it again at the next start.
    await this.chains.database.write([[DAMAGE_KEY, Buffer.from(report)]]).catch(() => {})
  }

  /** Rethrows an error, after recording it if it shows damage. */
  readonly #rethrow = async (error: unknown): Promise<never> => {
    if (!isDamage(error)) throw error
    await this.#damaged(errorMessage(error))
    throw new Error(this.#damage)
  }

  unavailableReason(): string | undefined {
    return this.#damage
  }

  backlogBytes(): ReadonlyMap<TableId, number> {
    return this.chains.backlogBytes
  }

  expect({ name }: DedupeKey): void {
    if (this.#lookups.size >= MAX_LOOKUPS || this.#lookups.has(name)) return
    const lookup = this.#duplicates.find(name)
    // Its error is for the append that takes it.
    lookup.catch(() => {})
    this.#lookups.set(name, lookup)
  }

  append(requests: readonly Append[]): Promise<(FirstResult | undefined)[]> {
    return this.#append(requests)
      .finally(() => {
        // A lookup that began before this write ended may have missed its key.
        for (const { dedupeKey } of requests) if (dedupeKey) this.#lookups.delete(dedupeKey.name)
      })
      .catch(this.#rethrow)
  }

  async #append(requests: readonly Append[]): Promise<(FirstResult | undefined)[]> {
    const { chains } = this
    const known = requests.some(({ dedupeKey }) => dedupeKey)
      ? await Promise.all(
          requests.map(
            ({ dedupeKey }) =>
              dedupeKey && (this.#lookups.get(dedupeKey.name) ?? this.#duplicates.find(dedupeKey.name)),
          ),
        )
      : []
    const overtaken = requests.some(({ progress }) => progress) ? await this.#overtaken(requests) : []
    this.#next = Math.max(this.#next, sequenceAt(Date.now()))
    const group = new Group()
    const keys: [string, Uint8Array][] = []
    const fresh: [string, FirstResult][] = []
    const results = requests.map(({ table, rows, dedupeKey, progress }, index) => {
      if (progress) {
        if (overtaken[index]) return OVERTAKEN
        for (const [key, value] of [[progress.key, progress.value] as const, ...progress.items])
          keys.push([progressKey(key), Buffer.from(value)])
      } else if (known[index] || rows.length === 0) return known[index]
      for (const row of rows) group.add(table, this.#next++, row)
      const result: FirstResult = [this.#next - 1, rows.length, dedupeKey?.content ?? null]
      if (dedupeKey) fresh.push([dedupeKey.name, result])
      return result
    })
    if (group.isEmpty) {
      if (keys.length > 0) await chains.database.write(keys)
      return results
    }

    const last = this.#next - 1
    const { writes, linked } = group.link(chains)
    await chains.database.write(keys.concat(this.#duplicates.record(fresh), writes))
    for (const entry of linked) {
      this.freeBytes -= entry.entry.length
      chains.extend(entry)
    }
    chains.advance(last)
    return results
  }

  /** Which of the requests are pages whose progress has changed since it was read, or is changed by an earlier one of them. */
  async #overtaken(requests: readonly Append[]): Promise<boolean[]> {
    const keys = requests.flatMap(({ progress }) => progress?.key ?? [])
    const values = await this.readProgress(keys)
    const current = new Map(keys.map((key, index) => [key, values[index]]))
    return requests.map(({ progress }) => {
      if (!progress) return false
      if (current.get(progress.key) !== progress.expected) return true
      current.set(progress.key, progress.value)
      return false
    })
  }

  async readProgress(keys: readonly string[]): Promise<(string | undefined)[]> {
    const values = await Promise.all(keys.map((key) => this.chains.database.get(progressKey(key)))).catch(this.#rethrow)
    return values.map((value) => value && Buffer.from(value).toString())
  }

  /** The failed write may have reached the disk all the same, so the chains are read again. */
  async recover(): Promise<void> {
    await this.chains.database.write([]).catch(this.#rethrow)
    await this.chains.load().catch(this.#rethrow)
    this.#lookups.clear()
  }

  async refresh(): Promise<void> {
    this.freeBytes = await this.chains.database.freeBytes()
  }

  async compact(): Promise<void> {
    for (const [table, { confirmed }] of this.chains.byTable) {
      const last = this.#compactions.get(table) ?? { compacted: 0, confirmed: 0 }
      const isIdle = confirmed.bytes === last.confirmed
      const due = confirmed.bytes - last.compacted >= (isIdle ? COMPACT_IDLE_BYTES : COMPACT_BYTES)
      if (due) await this.chains.database.compact(entryRange(table, 0, confirmed.sequence)).catch(this.#rethrow)
      this.#compactions.set(table, { compacted: due ? confirmed.bytes : last.compacted, confirmed: confirmed.bytes })
    }
  }

  purgeDedupeKeys(olderThanMs: number, signal: AbortSignal): Promise<void> {
    return this.#duplicates.purge(olderThanMs, signal).catch(this.#rethrow)
  }

  async skipPast(sequence: number): Promise<void> {
    this.#next = Math.max(this.#next, sequence + 1)
  }

  async trim(sequences: ReadonlyMap<TableId, number>): Promise<void> {
    if (!this.#damage) await this.chains.trim(sequences).catch(this.#rethrow)
  }

  async anchor(table: TableId): Promise<Position> {
    if (this.#damage) throw new Error(this.#damage)
    return positionOf(this.chains.of(table).confirmed.sequence)
  }

  async *changes(from: readonly Cursor[], signal: AbortSignal): AsyncGenerator<ChangeBatch> {
    if (this.#damage) throw new Error(this.#damage)
    const cursors = from.map((cursor) =>
      keptCursor(cursor, positionOf(this.chains.of(cursor.table).confirmed.sequence), this.host.acceptLoss),
    )
    try {
      yield* readChanges(this.chains, cursors, signal)
    } catch (error) {
      await this.#rethrow(error)
    }
  }

  backlog(cursors: readonly Cursor[]): Promise<Backlog[]> {
    return Promise.all(cursors.map(({ table, position }) => this.chains.backlog(table, Number(position))))
  }

  usage(): Promise<Usage[]> {
    return Promise.all(
      [...this.chains.byTable].map(async ([table, { tail, confirmed }]) => {
        const { rows = 0 } = await this.chains.backlog(table, 0)
        return { table, rows, bytes: tail.bytes - confirmed.bytes, confirmed: confirmed.sequence }
      }),
    )
  }
}
