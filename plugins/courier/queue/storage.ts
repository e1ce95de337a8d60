import type { Backlog, ChangeBatch, Cursor, Position, TableId } from '../../../sdk/index.js'

/** What tells a duplicate request from a new one. */
export interface DedupeKey {
  readonly name: string
  /** A digest of the request's rows, where a duplicate must match them. */
  readonly content: string | undefined
}

/** One request's encoded rows. A request with no rows only looks its key up. */
export interface Append {
  readonly table: TableId
  readonly rows: readonly string[]
  readonly dedupeKey: DedupeKey | undefined
  /** For a polled page, which may have no rows. */
  readonly progress?: PollProgress | undefined
}

/** What a poll stores in the same write as a page's rows. Nothing is stored unless `key` still holds `expected`. */
export interface PollProgress {
  readonly key: string
  readonly expected: string | undefined
  readonly value: string
  /** Further keys and values: what is remembered of each new or changed item. */
  readonly items: readonly (readonly [string, string])[]
}

/** The result for a page whose `expected` value is no longer there. */
export const OVERTAKEN: FirstResult = [0, 0, null]

/** The result of the request that stored the rows: its last sequence, its number of rows and its key's `content`. */
export type FirstResult = [sequence: number, count: number, content: string | null]

export interface Usage {
  readonly table: TableId
  readonly rows: number
  readonly bytes: number
  readonly confirmed: number
}

/** Where a queue keeps its rows: on the machine's disk, or in a cluster's PostgreSQL. */
export interface QueueStorage {
  /** The free space, as of the last `refresh` and the appends since. */
  readonly freeBytes: number
  /** Each endpoint's unconfirmed bytes, known without I/O. */
  backlogBytes(): ReadonlyMap<TableId, number>
  /** Why it must not be written at all, if that is so. Such a cause is logged where it arises. */
  unavailableReason(): string | undefined

  /**
   * Stores the requests' rows and dedupe keys in one durable write, and only then lets readers see them. A request whose key
   * is known adds nothing, and gets the first result. No key comes twice in one call, and calls never overlap.
   */
  append(requests: readonly Append[]): Promise<(FirstResult | undefined)[]>
  /** A request with this key will be appended. */
  expect?(dedupeKey: DedupeKey): void
  /** The values that polls have stored under these keys. */
  readProgress(keys: readonly string[]): Promise<(string | undefined)[]>
  /** Called in place of `append` after an error. Throws unless the storage can be written again. */
  recover(): Promise<void>
  /** Reads `freeBytes` and `backlogBytes` again. */
  refresh(): Promise<void>
  /** Gives the space of deleted rows back. */
  compact?(): Promise<void>
  purgeDedupeKeys(olderThanMs: number, signal: AbortSignal): Promise<void>

  /** Makes all later sequences higher than this one. */
  skipPast(sequence: number): Promise<void>
  /** Deletes these endpoints' rows, each up to its sequence. */
  trim(sequences: ReadonlyMap<TableId, number>): Promise<void>

  /** The position just before the endpoint's oldest row. */
  anchor(table: TableId): Promise<Position>
  changes(from: readonly Cursor[], signal: AbortSignal): AsyncIterable<ChangeBatch>
  backlog(cursors: readonly Cursor[]): Promise<Backlog[]>
  usage(): Promise<Usage[]>
  /** Removes what the hub doesn't remove itself, when the agent leaves the configuration. */
  destroy?(): Promise<void>
  close?(): void
}

/** Throws for a cursor that needs rows which are gone, unless a person has accepted that. */
export function keptCursor(cursor: Cursor, oldest: Position, acceptLoss: boolean): Cursor {
  if (cursor.position >= oldest) return cursor
  if (acceptLoss) return { ...cursor, position: oldest }
  throw new Error(
    `The queue no longer holds the rows of ${cursor.table} after sequence ${Number(cursor.position)}, up to ${Number(oldest)}. Restore store and queue from one backup, or go on without them: courier run --accept-loss`,
  )
}
