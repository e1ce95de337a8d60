import type { Backlog, ChangeBatch, Cursor, Position, TableId } from '../../../sdk/index.js'

export interface QueueLimits {
  readonly maxEndpointBacklogMb: number
  readonly maxBacklogMb: number
  readonly minFreeDiskMb: number
  readonly dedupeWindowHours: number
}

/** What tells a repeated request from a new one. */
export interface Delivery {
  readonly name: string
  /** A digest of its rows, where a repeat must match them. */
  readonly content: string | undefined
}

export interface Accepted {
  /** The last row's. */
  readonly sequence: number
  readonly count: number
  /** It repeats an earlier delivery's name with other content, and added nothing. */
  readonly differs?: boolean
}

export interface Usage {
  readonly table: TableId
  readonly rows: number
  readonly bytes: number
  readonly confirmed: number
}

/** Accepted rows, in one sequence across all endpoints, until every entity has confirmed them. */
export interface Queue {
  limits: QueueLimits
  /**
   * Stores all of the encoded rows or none, with the delivery's name in the same write, and resolves once
   * they are durable. Readers see them only then. Rejects with a Problem when they can't be taken.
   */
  append(table: TableId, rows: readonly string[], delivery?: Delivery): Promise<Accepted>
  /** Why no endpoint can take rows just now, if none can. */
  obstacle(): string | undefined
  /** Just before the oldest row that it still holds. */
  anchor(table: TableId): Promise<Position>
  changes(from: readonly Cursor[], signal: AbortSignal): AsyncIterable<ChangeBatch>
  commit(all: readonly Cursor[]): Promise<void>
  backlog(cursors: readonly Cursor[]): Promise<Backlog[]>
  usage(): Promise<Usage[]>
  close(): Promise<void>
}
