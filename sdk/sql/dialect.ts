/** What a database gives the SQL core. The core writes standard SQL, with `ON CONFLICT` and `RETURNING`. */
import type { Alteration, Column, ColumnType, NativeRows, Table, TableId, Value, WriteContext } from '../index.js'
import type { TableName } from './names.js'

export type ApplyAs = 'replica' | 'application'

/** A value as the driver takes and returns it. */
export type Stored = null | string | number | bigint | Uint8Array

export interface Dialect {
  /** The most changes, and the most bytes, in one transaction. */
  readonly limits: { readonly maxRows: number; readonly maxBytes: number }
  /** Several machines can write at once, so rows are locked and stored positions have an epoch. */
  readonly shared: boolean
  /** Whether a transaction that runs as `replica` skips triggers as well as foreign keys. */
  readonly replicaSkipsTriggers: boolean
  /** What lets an INSERT give a value to a `fixed` column. */
  readonly overriding?: string
  /** The type of a column that the hub creates. */
  columnType(column: Column): string
  /** `column` comes from discovery, and `inputs` describe what each entity maps to it. */
  column(column: Column, inputs?: readonly Column[]): SqlColumn
  /** Whether the database is known not to exist. Then it has no stored position, and nothing to remove. */
  isAbsent?(): boolean
  /**
   * Commits durably if `task` returns, and may run it again after a rollback. An error that the rows cause is thrown as
   * `rejected`, and a changed table as `invalid`.
   */
  transaction<T>(options: TransactionOptions, task: (transaction: Transaction) => Promise<T>): Promise<T>
}

export interface TransactionOptions {
  /** `read` needs no transaction. Those that `define` tables exclude each other. */
  readonly purpose: 'read' | 'write' | 'define'
  /** Absent when the tables have nothing to turn off. */
  readonly as?: ApplyAs | undefined
  /** No statement but the core's own will run, and each of those finds its rows by key. */
  readonly byKey?: boolean
  /** The task runs one statement that comes often, so its plan is worth keeping. It loads nothing in bulk. */
  readonly often?: boolean
  /** Gives up a read. */
  readonly signal?: AbortSignal
  /** For a lane's write. */
  readonly context?: WriteContext
}

/**
 * Returns SQL that uses each of `values` once, in their order. With `from`, they are columns of that set of rows. Without
 * it they are parameters, and the statement runs once for each row.
 */
export type Statement = (values: readonly string[], from: string | undefined) => string

export interface Parameter {
  /** The SQL type of its values, for a database that needs to be told. Default: text. */
  readonly cast?: string | undefined
}

export interface Result {
  /** How many rows were changed or returned. */
  readonly count: number
  readonly rows: readonly (readonly Stored[])[]
  /** Returns text that changes whenever the types of the returned columns may have. */
  types?(): string
}

export interface Transaction {
  run(parameters: readonly Parameter[], rows: readonly (readonly Stored[])[], statement: Statement): Promise<Result>
  /** Inserts new rows in the database's fastest way. Returns false, having done nothing, if that doesn't suit them. */
  load?(table: Table, columns: readonly SqlColumn[], rows: readonly (readonly Stored[])[]): Promise<boolean>
  /** Inserts a snapshot page from a source of the same dialect. Every column of it is `verbatim`. */
  loadNative?(table: Table, rows: NativeRows): Promise<void>
  /** If the rows after the key `last` are this page, byte for byte, it returns the key of the page's last row. */
  matchNative?(
    table: Table,
    key: readonly SqlColumn[],
    last: readonly Stored[] | undefined,
    rows: NativeRows,
  ): Promise<Stored[] | undefined>
  /** Runs a task that calls `run` again before earlier calls have returned. Without this, statements go one at a time. */
  together?<T>(task: () => Promise<T>): Promise<T>
  /** Returns undefined in the place of anything but an ordinary table. */
  describe(tables: readonly TableName[]): Promise<(TargetTable | undefined)[]>
  /** Whether anything has this name, be it a view or a partition. */
  isTaken?(table: TableName): Promise<boolean>
  /** Returns each table's `stamp` as it is now. It is called for each write, so it must be cheap. */
  stamps(tables: readonly TargetTable[]): Promise<string[]>
  /** Called before a table is created. It makes the table's schema, or throws if the table can't be made as it is named. */
  beforeCreate?(table: Table): Promise<void>
  /** Called after a table is created, unless discovery finds `CREATED` in its definition. It must make the table `created`. */
  markCreated?(table: Table): Promise<void>
  /** Returns the ways to widen a column or to change the key, the best first. There are none if the table fits as it is. */
  redefinitions?(table: Table, alteration: Alteration): Promise<Redefinition[]>
  /** Returns why this user can't write as `replica`, and how to fix that, if it can't. */
  replicaRefusal?(): Promise<string | undefined>
  /** Whether one of the core's own tables exists. */
  hasTable(name: string): Promise<boolean>
  /** Drops one of the core's own tables if it is empty, and if this user could make it again. */
  dropIfEmpty(name: string): Promise<void>
  /** Waits for other transactions that have locked this name. A `shared` database needs it. */
  lock?(name: string): Promise<void>
  /** Ends the transactions that a lane began under a lower epoch. A `shared` database needs it. */
  evict?(lane: string, epoch: number): Promise<void>
  /** Returns each value's rank in the column's own order. Default: the order of the column's `type`. */
  rank?(table: Table, column: SqlColumn, values: readonly Stored[]): Promise<number[]>
}

/** Statements for one transaction, or advice where no statement is safe. */
export type Redefinition = readonly string[] | string

export interface SqlColumn extends Parameter {
  readonly name: string
  /** The type by which its values are ordered. */
  readonly type: ColumnType
  /** An UPDATE can't set it, as with `GENERATED ALWAYS AS IDENTITY`. */
  readonly fixed?: boolean
  /** All that is mapped to it comes from the same type in the same dialect, and `loadNative` takes it as it is. */
  readonly verbatim?: boolean
  /** Two values that differ at the source may be one key here, as two spellings of a time are. */
  readonly merges?: boolean
  /** Throws `rejected` for a value that the column would change. `native` is what the row has under `nativeKey`. */
  encode(value: Value, native?: Value): Stored
  decode(stored: Stored): Value
  /** Returns what `encode` needs as `native` to give the same value back, if anything. */
  nativeOf?(stored: Stored): Value | undefined
  /** Returns SQL that is true if the column `stored` holds exactly what writing `value` would store. */
  same(stored: string, value: string): string
  /**
   * Returns text that two values share exactly if the database takes them for one key, or undefined if only the database
   * can tell. Throws `rejected` for a value that can't be a key.
   */
  identify(stored: Stored): string | undefined
}

/** A table with all that decides how it may be written. It holds plain data, so that two descriptions can be compared. */
export interface TargetTable {
  /** As discovery gives it. */
  readonly table: Table
  /** Those from the table, and those to it. */
  readonly foreignKeys: readonly ForeignKey[]
  /** The user's triggers and rules. One that fires `always` does so for a replica too. */
  readonly triggers: readonly { readonly name: string; readonly always: boolean }[]
  /** The names of its deferrable unique and exclusion constraints. */
  readonly deferrable: readonly string[]
  /** How many unique indexes and exclusion constraints it has, the primary key included. */
  readonly uniques: number
  /** Something else depends on each change and its order, as when the table is a source too. */
  readonly ordered: boolean
  /** This user may delete its rows. */
  readonly deletable: boolean
  /** It changes whenever any of the above may have. */
  readonly stamp: string
}

export interface ForeignKey {
  readonly name?: string
  /** Deleting a parent deletes or changes its children. */
  readonly cascades?: boolean
  readonly from: { readonly table: TableId; readonly columns: readonly string[] }
  readonly to: { readonly table: TableId; readonly columns: readonly string[] }
}

/** Runs a statement once, with parameters that are text unless `parameters` says otherwise. */
export function runOnce(
  transaction: Transaction,
  row: readonly Stored[],
  statement: (values: readonly string[]) => string,
  parameters: readonly Parameter[] = row.map(() => ({})),
): Promise<Result> {
  return transaction.run(parameters, [row], statement)
}
