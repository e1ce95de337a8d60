/** How a source tells the hub of rows that changed with no change event, as after a TRUNCATE or an ALTER TABLE. */

export interface SourceMembers<Cursor> {
  /**
   * Compares a table with `cursor.state`, and changes nothing. The hub calls it just after `anchor`, with no state, and
   * before each call of `changes`. So `changes` must end soon after a review of its cursors would find anything new.
   */
  review?(cursor: Cursor, signal: AbortSignal): Promise<Review>
  /** Does the work of `review` for several cursors of one reader, where that is faster. If it throws, the hub reviews each alone. */
  reviewAll?(cursors: readonly Cursor[], signal: AbortSignal): Promise<Review[]>
}

export interface Review {
  /** The table's definition as opaque text. The hub saves it, and gives it back as `Cursor.state`. */
  readonly state: string
  /** What has happened since `cursor.state`. Each is reported once, as the hub then saves the new state. */
  readonly changes: readonly SilentChange[]
  /** The columns that have been renamed since: each new name under the old one. */
  readonly renamed?: Readonly<Record<string, string>>
  /** `changes` can't go on from `cursor.position`, so only a new `anchor` helps. */
  readonly lost?: boolean
}

/** Something that may have changed a table's rows, and that the stream carries no changes for. */
export interface SilentChange {
  /** A clause that names it, such as `the partition public.orders_2026 was detached`. */
  readonly cause: string
  /** Whether rows may have gone, appeared, or got other values. */
  readonly effects: readonly ('removed' | 'added' | 'altered')[]
  /** The only column whose values it altered, under its present name. */
  readonly column?: string
}
