import { columnValue, type Row, rejected, type Value, type Write } from '../../sdk/index.js'
import type { PgTable } from './catalog.js'
import { encoderOf } from './values.js'

/** A prepared table. */
export interface Destination {
  readonly table: PgTable
  readonly encoders: ReadonlyMap<string, (value: Value) => string | null>
}

export function destinationOf(table: PgTable): Destination {
  return { table, encoders: new Map(table.columns.map((column) => [column.name, encoderOf(column)])) }
}

/** Changes that one statement can apply: alike in kind and columns, and with no key twice. */
export interface Run {
  readonly table: PgTable
  readonly kind: 'upsert' | 'update' | 'delete' | 'move'
  readonly key: readonly string[]
  readonly version: string | undefined
  readonly columns: readonly string[]
  /** By key: each row's values in the order of `columns`. */
  readonly rows: Map<string | number, (string | null)[]>
  /** For a move, which has one row: its old key. */
  readonly from?: (string | null)[]
  readonly partial?: boolean
}

/**
 * Pure. Groups a batch into runs whose order gives the same result as the batch's own. A table that can't
 * tell the difference keeps its run open while other tables are written, and takes only a key's last row.
 */
export function runsOf(writes: readonly Write[], destinationFor: (table: string) => Destination): Run[] {
  const runs: Run[] = []
  const open = new Map<PgTable | 'ordered', Run>()
  for (const write of writes) {
    const { table, encoders } = destinationFor(write.table)
    const encode = (names: readonly string[], row: Row): (string | null)[] =>
      names.map((name) => {
        const encoder = encoders.get(name)
        if (!encoder) throw rejected(`${write.table} has no column "${name}".`)
        return encoder(columnValue(row, name) ?? null)
      })
    const { op, key, before, partial = false } = write
    const row = (op === 'Delete' ? before : write.after) ?? {}
    const version = write.version !== undefined && Object.hasOwn(row, write.version) ? write.version : undefined
    const columns = op === 'Delete' ? [...new Set([key, version ?? []].flat())] : Object.keys(row)
    const name = JSON.stringify(encode(key, row))
    const from =
      op === 'Update' && before && key.every((part) => Object.hasOwn(before, part)) ? encode(key, before) : undefined
    const moves = from !== undefined && JSON.stringify(from) !== name
    const kind = op === 'Delete' ? 'delete' : moves ? 'move' : partial ? 'update' : 'upsert'

    const last = runs.at(-1)?.table
    if (last !== table && (table.watches || last?.watches)) open.clear()
    const slot = table.orderless ? table : 'ordered'
    let run = open.get(slot)
    const replaces = table.orderless && version === undefined
    const fits =
      run?.table === table &&
      run.kind === kind &&
      !moves &&
      run.version === version &&
      sameNames(run.key, key) &&
      sameNames(run.columns, columns) &&
      (replaces || !run.rows.has(name))
    if (!run || !fits) {
      run = { table, kind, key, version, columns, rows: new Map(), from, partial }
      runs.push(run)
      open.set(slot, run)
    }
    // A row that replaces another goes to the end, since a key may have several spellings.
    run.rows.delete(name)
    run.rows.set(key.length > 0 ? name : run.rows.size, encode(columns, row))
  }
  return runs
}

const sameNames = (a: readonly string[], b: readonly string[]): boolean =>
  a.length === b.length && a.every((name, index) => name === b[index])
