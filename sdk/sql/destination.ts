import { isDeepStrictEqual } from 'node:util'
import {
  columnValue,
  invalid,
  type Row,
  rejected,
  type Table,
  type TableId,
  tableId,
  type Value,
  type Write,
} from '../index.js'
import { hasJustKeys, isNativeKey, nativeKey } from '../kit/index.js'
import type { ApplyAs, Dialect, SqlColumn, Stored, TargetTable } from './dialect.js'
import { quoteTable, sameNames } from './names.js'

/** The columns that a row carries. Rows that carry the same ones share one shape, and can share a statement. */
export interface Shape {
  readonly keys: readonly string[]
  readonly columns: readonly SqlColumn[]
  /** It has every column of the table, so deleting the stored row and inserting this one loses nothing. */
  readonly whole: boolean
}

const MAX_SHAPES = 1000

/** A prepared table: how its values are encoded, and how freely its changes may be arranged. */
export class Destination {
  readonly id: TableId
  readonly sqlName: string
  /** No trigger or foreign key sees the order of its writes, so a batch's changes to one key can be merged into one. */
  readonly folds: boolean
  /** It has a second unique index, and a row can be deleted and inserted again with no effect on any other. */
  readonly rewrites: boolean
  /** A write to it runs a trigger, which may read or write any table. */
  readonly runsTriggers: boolean
  /** It has a foreign key, a trigger or a deferrable constraint, so `applyAs` makes a difference to it. */
  readonly hasRules: boolean
  /** A snapshot's pages can go into it as the source's database wrote them. */
  readonly loads: boolean
  /** The columns that its entities name as `version`. */
  readonly versions: readonly string[]
  /** The columns that an UPDATE can't set. */
  readonly fixed: readonly string[]
  readonly #columns: ReadonlyMap<string, SqlColumn & { readonly nativeKey: string | undefined }>
  readonly #shapes = new Map<string, Shape>()
  readonly #keyReaders: KeyReader[] = []
  #lastShape: Shape | undefined

  constructor(
    private readonly dialect: Dialect,
    readonly description: TargetTable,
    private readonly inputs: readonly Table[],
    readonly applyAs: ApplyAs,
    readonly fromDatabase: boolean,
  ) {
    const { table, foreignKeys, triggers, deferrable, ordered, uniques, deletable } = description
    const inputColumns = inputs.flatMap(({ columns }) => columns)
    const columns = table.columns.map((column) => {
      const mapped = inputColumns.filter(({ name }) => name === column.name)
      const compiled = dialect.column(column, mapped)
      const isNative = mapped.some(({ native }) => native) || (compiled.nativeOf && table.key.includes(column.name))
      return { ...compiled, nativeKey: isNative ? nativeKey(column.name) : undefined }
    })
    this.#columns = new Map(columns.map((column) => [column.name, column]))
    this.id = tableId(table)
    this.sqlName = quoteTable(table)
    this.runsTriggers = triggers.some(({ always }) => always || applyAs === 'application')
    const standsAlone = !this.runsTriggers && (applyAs === 'replica' || foreignKeys.length === 0)
    this.folds = standsAlone && !ordered
    this.rewrites = standsAlone && deletable && uniques > 1 && (fromDatabase || !ordered)
    this.hasRules = foreignKeys.length + triggers.length + deferrable.length > 0
    this.versions = [...new Set(inputs.flatMap(({ version }) => version ?? []))]
    this.loads =
      this.folds && this.versions.length === 0 && inputColumns.every(({ name }) => this.#columns.get(name)?.verbatim)
    this.fixed = columns.flatMap(({ name, fixed }) => (fixed ? name : []))
  }

  /** Returns a copy with a newer description of the table. Throws if the hub must check its mappings and `applyAs` again. */
  redescribed(now: TargetTable | undefined): Destination {
    const checked = ({ table, foreignKeys, triggers, deferrable }: TargetTable): unknown => [
      table,
      foreignKeys,
      triggers,
      deferrable,
    ]
    if (!now || !isDeepStrictEqual(checked(now), checked(this.description)))
      throw invalid(`${this.id} has changed or is gone.`)
    return new Destination(this.dialect, now, this.inputs, this.applyAs, this.fromDatabase)
  }

  column(name: string): SqlColumn {
    const column = this.#columns.get(name)
    if (!column) throw rejected(`${this.id} has no column "${name}".`)
    return column
  }

  /** Returns a function that gives a row's values for these columns, which the row must carry, in their order. */
  encoder(names: readonly string[]): (row: Row) => Stored[] {
    const columns = names.map((name) => this.column(name) as SqlColumn & { nativeKey: string | undefined })
    return (row) => {
      const stored: Stored[] = new Array(columns.length)
      for (let index = 0; index < columns.length; index++) {
        const { name, encode, nativeKey } = columns[index] as (typeof columns)[number]
        stored[index] = encode(row[name] ?? null, nativeKey === undefined ? undefined : row[nativeKey])
      }
      return stored
    }
  }

  /** The reverse of `encoder`: the row that has these stored values, with what is needed to encode them in the same way. */
  decoded(names: readonly string[], values: readonly Stored[]): Row {
    const row: Record<string, Value> = {}
    for (const [index, name] of names.entries()) {
      const { decode, nativeOf } = this.column(name)
      row[name] = decode(values[index] ?? null)
      const native = nativeOf?.(values[index] ?? null)
      if (native !== undefined) row[nativeKey(name)] = native
    }
    return row
  }

  /** Returns the reader of the rows' keys under these columns. Two entities may address a table by different keys. */
  keyReader(key: readonly string[]): KeyReader {
    for (const known of this.#keyReaders) if (sameNames(known.key, key)) return known
    const reader = this.#compileKeyReader(key)
    this.#keyReaders.push(reader)
    return reader
  }

  #compileKeyReader(key: readonly string[]): KeyReader {
    const natives = key.flatMap((name) => this.#columns.get(name)?.nativeKey ?? [])
    const parts = [...key, ...natives]
    const encode = this.encoder(key)
    const columns = key.map((name) => this.column(name))
    const spell = (row: Row): string =>
      JSON.stringify(encode(row).map((stored) => `${typeof stored} ${spelled(stored)}`))
    return {
      key,
      spell,
      identify(row) {
        if (columns.length === 1) return columns[0]?.identify(encode(row)[0] ?? null)
        const texts = encode(row).map((stored, index) => (columns[index] as SqlColumn).identify(stored))
        return texts.includes(undefined) ? undefined : JSON.stringify(texts)
      },
      oldKey({ op, before, after = {} }) {
        if (op !== 'Update' || !before || key.some((name) => (columnValue(before, name) ?? null) === null))
          return undefined
        if (parts.every((name) => before[name] === after[name])) return undefined
        return spell(before) === spell(after) ? undefined : before
      },
    }
  }

  shapeOf(row: Row): Shape {
    if (this.#lastShape && hasJustKeys(row, this.#lastShape.keys)) return this.#lastShape
    const names = Object.keys(row).filter((key) => !isNativeKey(key))
    const name = names.join('\0')
    let shape = this.#shapes.get(name)
    if (!shape) {
      if (this.#shapes.size >= MAX_SHAPES) this.#shapes.clear()
      const columns = names.map((column) => this.column(column))
      shape = { keys: names, columns, whole: columns.length === this.#columns.size }
      this.#shapes.set(name, shape)
    }
    this.#lastShape = shape
    return shape
  }
}

/** Names a row by its key's columns and values. Stored tombstones are hashes of this text, so its form must not change. */
export const rowName = (keys: KeyReader, row: Row): string => `${keys.key} ${keys.identify(row) ?? keys.spell(row)}`

export interface KeyReader {
  readonly key: readonly string[]
  /** As `SqlColumn.identify`, for the whole key. */
  identify(row: Row): string | undefined
  /** The key as it is written. Two spellings may still name one row. */
  spell(row: Row): string
  /** Returns the row before an Update that changes the key, if only in its spelling. */
  oldKey(write: Write): Row | undefined
}

const spelled = (stored: Stored): string =>
  stored instanceof Uint8Array ? Buffer.from(stored).toString('hex') : String(stored)

/** The row that a write addresses, unless it changes the key. */
export const rowOf = ({ op, before, after }: Write): Row => (op === 'Delete' ? before : after) ?? {}
