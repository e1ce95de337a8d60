/** What a database target offers so that the hub can verify it, repair it and follow its source's columns. */

export interface TargetRoleMembers {
  /** Its targets have `comparer`. */
  readonly compares?: boolean
}

export interface TargetMembers<Table, Column, Write, Row, NativeRows> {
  /** Reads a prepared table by these key columns. Its calls may run beside `write`. */
  comparer?(table: string, key: readonly string[]): ComparerOf<Write, Row, NativeRows>
  /**
   * Called before `prepare`, when the source's table has changed. It alters a table that is `created`, and no other. Returns
   * what a person must run for the table to fit, or undefined if it fits now.
   */
  alter?(table: Table, alteration: AlterationOf<Column>): Promise<string | undefined>
}

/**
 * Walks once through a table in its own key order, while writes go on. The walk passes each row just once, by `compareNext`,
 * `holdsNext` or `ids`. A row's id is opaque text, which is the same whichever method gives it.
 */
export interface ComparerOf<Write, Row, NativeRows> {
  /** Returns, for each write, the row that its `after` addresses, or undefined if there is none. The walk stays where it is. */
  compare(writes: readonly Write[], signal: AbortSignal): Promise<(StoredRow | undefined)[]>
  /** If the next rows have just the keys of these writes, it passes them, and returns the places of those that differ. */
  compareNext?(writes: readonly Write[], signal: AbortSignal): Promise<number[] | undefined>
  /** Passes the next rows if they equal a page that `Target.load` could take, and returns whether they do. */
  holdsNext?(rows: NativeRows, signal: AbortSignal): Promise<boolean>
  /** Passes the rows up to the key of `upTo`, or else all, and yields their ids a page at a time. */
  ids(signal: AbortSignal, upTo?: Row): AsyncIterable<readonly string[]>
  /** Returns, for each write, whether the stored row has a higher `version`, so that the write would be passed over. */
  outdated?(writes: readonly Write[], signal: AbortSignal): Promise<boolean[]>
  /** Whether one of these writes addresses a stored row, or two address the same one. */
  clashes?(writes: readonly Write[], signal: AbortSignal): Promise<boolean>
  /** Returns the ids of the first and the last row, or none for an empty table. It must be cheap. The walk stays where it is. */
  ends?(signal: AbortSignal): Promise<string[]>
  /** Returns the key by which a Delete finds that row. */
  keyOf(id: string): Row
}

export interface StoredRow {
  readonly id: string
  /** It has the write's values. */
  readonly equal: boolean
}

export type AlterationOf<Column> =
  | { readonly kind: 'add' | 'widen'; readonly column: Column }
  | { readonly kind: 'rename'; readonly from: string; readonly to: string }
  /** With `mayDelete`, the rows that don't fit the new key go, since the hub copies them again. */
  | { readonly kind: 'key'; readonly key: readonly string[]; readonly mayDelete: boolean }

/** The rows that a parent has after its change. A Delete leaves it none. */
export interface ChildrenOf<Write, Row> {
  /** The columns that address one child. Empty if the table has no key. */
  readonly key: readonly string[]
  /** Undefined where the children stay as they are, and only take their parent's new key. */
  readonly rows?: readonly Row[] | undefined
  /** The key and version of the parent's own write. If a higher version would stop that, no child changes. */
  readonly parent?: Write | undefined
}
