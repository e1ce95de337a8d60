import { setImmediate } from 'node:timers/promises'
import { isDeepStrictEqual } from 'node:util'
import { deserialize, serialize } from 'node:v8'
import { columnValue, type Page, type Row, type Table, type TableId } from '../../sdk/index.js'
import { pageParameters, pageSql, quoteName, type Stored } from '../../sdk/sql/index.js'
import type { Capture } from './capture.js'
import { asSource, nameOf, readTable, type SqliteTable } from './catalog.js'
import type { Connection } from './connection.js'
import { positionOf } from './log.js'
import { asParameter, PAGE_ROWS, takePage, toRow } from './rows.js'
import { affinityOf } from './values.js'

export async function* readPages(
  connection: Connection,
  capture: Capture,
  id: TableId,
  start: string,
  signal: AbortSignal,
  only?: Row,
): AsyncGenerator<Page> {
  let first: { readonly table: Table; readonly total: number | undefined } | undefined
  for (let resumeAt = start; !signal.aborted; await setImmediate()) {
    const page = await connection.read((db) => {
      const table = readTable(db, nameOf(id))
      if (!table) throw new Error(`${id} doesn't exist.`)
      first ??= {
        table: asSource(table),
        total: only
          ? undefined
          : Number(
              db
                .prepare(`SELECT count(*) FROM ${quoteName(table.name)}`)
                .pluck()
                .get(),
            ),
      }
      // The reader would take a column for the one that had its name.
      if (!isDeepStrictEqual(asSource(table), first.table))
        throw new Error(`${id} was altered while it was being read. The copy goes on under its new definition.`)
      const asOf = capture.isInstalled(db) ? positionOf(capture.head(db)) : undefined
      return { ...readPage(connection, table, resumeAt, only), total: first.total, asOf }
    }, signal)
    yield page
    if (page.rows.length === 0) return
    resumeAt = page.resumeAt
  }
}

export function firstRows(connection: Connection, id: TableId): Promise<Row[]> {
  return connection.read((db) => {
    const table = readTable(db, nameOf(id))
    return table ? readPage(connection, table, '').rows : []
  })
}

/** Inside a task: the next page by key. It is empty at the end. */
function readPage(
  connection: Connection,
  table: SqliteTable,
  resumeAt: string,
  only: Row = {},
): { rows: Row[]; resumeAt: string } {
  const { key, columns } = asSource(table)
  const nullable = columns.some(({ name, nullable }) => nullable && key.includes(name))
  // SQLite lets a primary key hold NULL, and any number of times. VACUUM keeps the rowids of a table that has an index.
  const order = [...key, ...(nullable && table.hasRowid ? ['_rowid_'] : [])]
  const last: Stored[] | undefined = resumeAt ? deserialize(Buffer.from(resumeAt, 'base64')) : undefined
  // Other types have several spellings of one value, so the hub picks those rows out itself.
  const wanted = columns.flatMap(({ name, type, nativeType = '' }): [string, Stored][] => {
    const value = columnValue(only, name)
    if (typeof value !== 'string') return []
    if (type === 'integer' && /^-?\d{1,18}$/.test(value)) return [[name, BigInt(value)]]
    return type === 'text' && affinityOf(nativeType) === 'text' ? [[name, value]] : []
  })
  const conditions = wanted.map(([name]) => `${quoteName(name)} = ?`)
  const parameters = pageParameters(last).map((place) => asParameter(last?.[place] ?? null))
  const sql = (list: string): string =>
    pageSql(
      {
        select: `SELECT ${list} FROM ${quoteName(table.name)}`,
        conditions,
        order: order.map(quoteName),
        last,
        limit: PAGE_ROWS,
      },
      parameters.map(([, placeholder]) => placeholder),
    )
  const selected = [...columns.map(({ name }) => name), ...order]
  const { rows } = takePage(connection, selected, sql, [
    ...wanted.map(([, value]) => value),
    ...parameters.map(([value]) => value),
  ])
  const end = rows.at(-1)?.slice(columns.length)
  return {
    rows: rows.map((row) => toRow(columns, (index) => row[index])),
    resumeAt: end ? serialize(end).toString('base64') : resumeAt,
  }
}
