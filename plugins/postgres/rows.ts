import type { Column, Row, Rows } from '../../sdk/index.js'
import type { Sessions, TextRow } from '../../sdk/kit/postgres.js'
import { sqlRows } from '../sql/rows.js'
import type { PgColumn } from './catalog.js'
import { classified } from './failures.js'
import { decoderOf, encoderOf } from './values.js'

/** Turns result rows, in the order of `columns`, into rows. */
export function rowReader(columns: readonly Column[]): (texts: TextRow) => Row {
  const readers = columns.map((column, index) => ({ name: column.name, index, decode: decoderOf(column) }))
  return (texts) => {
    const row: Record<string, Row[string]> = {}
    for (const { name, index, decode } of readers) {
      const text = texts[index] ?? null
      row[name] = text === null ? null : decode(text)
    }
    return row
  }
}

export function postgresRows(sessions: Sessions): Rows {
  return sqlRows({
    placeholder: (place, column) => `$${place}::${(column as PgColumn).cast}`,
    async run(table, sql, parameters) {
      const values = parameters.map(([column, value]) => encoderOf(column as PgColumn)(value))
      const rows = await sessions.rows(sql, values).catch((error) => Promise.reject(classified(error)))
      return rows.map(rowReader(table.columns))
    },
  })
}
