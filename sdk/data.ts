/**
 * Values are exact. Only floats are JS numbers: integers and decimals are digit text, times are ISO-8601
 * text and JSON is its text. The column's type says which.
 */
export type Value = null | boolean | number | string | Uint8Array | readonly Value[]

/** A missing column was not sent; `null` is NULL. */
export type Row = Readonly<Record<string, Value>>

export type Operation = 'Insert' | 'Update' | 'Delete'

/**
 * A change's place in its source: unique, the same on redelivery, and later sorts later as text, so pad
 * numbers with zeros. The empty text stands before everything.
 */
export type Position = string

/** `schema.name`, as made by {@link tableId}. */
export type TableId = string

export interface Change {
  readonly table: TableId
  readonly op: Operation
  readonly position: Position
  /** The row after an Insert or Update. */
  readonly after?: Row
  /** The row before a Delete or Update. At least its key, for a Delete and for an Update of the key. */
  readonly before?: Row
  /** `after` lacks columns that could no longer be read, since the row has moved or gone. A later change settles it. */
  readonly superseded?: boolean
}

/** `reader` needs nothing of `table` at or before `position`. */
export interface Cursor {
  readonly reader: string
  readonly table: TableId
  readonly position: Position
}

export type ColumnType =
  'text' | 'integer' | 'decimal' | 'float' | 'boolean' | 'json' | 'binary' | 'date' | 'timestamp' | 'timestamptz'

export interface Column {
  readonly name: string
  readonly type: ColumnType
  readonly nullable: boolean
  /** Its values are arrays of `type`. */
  readonly array?: boolean
  /** The type as its owner spells it, for people. */
  readonly nativeType?: string
  /** In code points. */
  readonly maxLength?: number
  readonly precision?: number
  readonly scale?: number
  /** Target: filled in when no value is sent. */
  readonly hasDefault?: boolean
  /** Source: made up by the plugin, so a target needs no place for it. */
  readonly synthetic?: boolean
}

export interface Table {
  readonly schema: string
  readonly name: string
  readonly columns: readonly Column[]
  readonly key: readonly string[]
  /** Source: an Update may carry only some columns. Target: it can apply such an Update. */
  readonly partialUpdates?: boolean
  /** Source: the columns that every Delete carries. Target: those that a Delete needs. Default: the key. */
  readonly deleteCarries?: readonly string[]
  /** Source: how to make a Delete carry more, as the start of a sentence for error messages. */
  readonly deleteRemedy?: string
  /** Source: why its changes can't be captured, and what would mend that. */
  readonly refusal?: string
  /** Source: the operations that can occur. Default: all. */
  readonly operations?: readonly Operation[]
  /** Target: other sets of columns that identify a row, for mappings that don't feed `key`. */
  readonly uniqueKeys?: readonly (readonly string[])[]
}

/** A schema name that holds a dot or a quote is quoted, so that no two tables share an id. */
export function tableId({ schema, name }: Pick<Table, 'schema' | 'name'>): TableId {
  return `${/[."]/.test(schema) ? JSON.stringify(schema) : schema}.${name}`
}

/** A column's value, or `undefined` where the row doesn't carry it. Safe for names such as `constructor`. */
export function columnValue(row: Row, column: string): Value | undefined {
  return Object.hasOwn(row, column) ? row[column] : undefined
}
