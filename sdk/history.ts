/** What lets the hub say where a change is, and send delivered changes again. */

export interface SourceMembers<Cursor, ChangeBatch> {
  /**
   * Yields the changes that wait after the cursor, in order, and ends after the newest. It serves `courier trace`, so it
   * runs beside the table's readers and must not move them. The hub may stop reading early.
   */
  peek?(cursor: Cursor, signal: AbortSignal): AsyncIterable<ChangeBatch>
  /**
   * For a `backlog` that can date only the changes which `changes` has read: when the first change after each of one lane's
   * cursors was made, or undefined if none waits. The hub asks only while that lane is not streaming on this node.
   */
  waitingSince?(cursors: readonly Cursor[]): Promise<(number | undefined)[]>
  /** When the change at this position was accepted, in milliseconds since 1970. It must be pure. */
  acceptedAt?(position: string): number
  /**
   * For a source that keeps delivered changes: returns the position from which `changes` gives all that these tables got from
   * this time on, and keeps them for the next `commit`. If any of them is gone, throw an error that says what is left.
   * Such a source's `backlog` counts all that it keeps for the position `'0'`.
   */
  rewind?(tables: readonly string[], since: number): Promise<string>
}
