/** What lets the hub say where a change is, and send delivered changes again. */

export interface SourceMembers<Cursor, ChangeBatch> {
  /**
   * Yields the changes that wait after the cursor, in order, and ends after the newest. It serves `courier trace`, so it
   * runs beside the table's readers and must not move them. The hub may stop reading early.
   */
  peek?(cursor: Cursor, signal: AbortSignal): AsyncIterable<ChangeBatch>
  /** When the change at this position was accepted, in milliseconds since 1970. It must be pure. */
  acceptedAt?(position: string): number
  /**
   * For a source that keeps delivered changes: returns the position from which `changes` gives all that were accepted from
   * this time on, and keeps them for the next `commit`. If any of them is gone, throw an error that says what is left.
   */
  rewind?(table: string, since: number): Promise<string>
}
