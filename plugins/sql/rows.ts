import type { Column, Row, Rows, Table, Value } from '../../sdk/index.js'
import { quoteName, quoteNames } from './quote.js'

/** What differs between databases for direct row access. */
export interface Dialect {
  /** The parameter at this place, from 1, as a value of the column. */
  placeholder(place: number, column: Column): string
  /** Runs one statement, which returns the table's columns in their order. */
  run(table: Table, sql: string, parameters: readonly [Column, Value][], writes: boolean): Promise<Row[]>
}

export const quoteTable = ({ schema, name }: Pick<Table, 'schema' | 'name'>): string =>
  `${quoteName(schema)}.${quoteName(name)}`

/** Identifiers come from discovery and are quoted, and every value is a parameter. */
export function sqlRows({ placeholder, run }: Dialect): Rows {
  function statement(table: Table, writes: boolean, build: (parts: Parts) => string): Promise<Row[]> {
    const parameters: [Column, Value][] = []
    const bind = (name: string, value: Value | undefined): string => {
      const column = table.columns.find((candidate) => candidate.name === name) as Column
      return placeholder(parameters.push([column, value ?? null]), column)
    }
    const equal = (row: Row): string[] =>
      Object.entries(row).map(([name, value]) => `${quoteName(name)} = ${bind(name, value)}`)
    const sql = build({
      name: quoteTable(table),
      columns: quoteNames(table.columns.map(({ name }) => name)),
      bind,
      equal,
    })
    return run(table, sql, parameters, writes)
  }

  return {
    select: (table, { where, after, limit }) =>
      statement(table, false, ({ name, columns, bind, equal }) => {
        const key = quoteNames(table.key)
        const conditions = [
          ...equal(where),
          after ? `(${key}) > (${table.key.map((part) => bind(part, after[part]))})` : 'TRUE',
        ]
        return `SELECT ${columns} FROM ${name} WHERE ${conditions.join(' AND ')} ORDER BY ${key} LIMIT ${limit}`
      }),

    async insert(table, row) {
      const names = Object.keys(row)
      const [created] = await statement(table, true, ({ name, columns, bind }) => {
        const values =
          names.length > 0
            ? `(${quoteNames(names)}) VALUES (${names.map((part) => bind(part, row[part]))})`
            : 'DEFAULT VALUES'
        return `INSERT INTO ${name} ${values} RETURNING ${columns}`
      })
      return created ?? row
    },

    async update(table, key, values) {
      const [updated] = await statement(
        table,
        true,
        ({ name, columns, equal }) =>
          `UPDATE ${name} SET ${equal(values)} WHERE ${equal(key).join(' AND ')} RETURNING ${columns}`,
      )
      return updated
    },

    async delete(table, key) {
      const deleted = await statement(
        table,
        true,
        ({ name, columns, equal }) => `DELETE FROM ${name} WHERE ${equal(key).join(' AND ')} RETURNING ${columns}`,
      )
      return deleted.length > 0
    },
  }
}

interface Parts {
  readonly name: string
  readonly columns: string
  bind(column: string, value: Value | undefined): string
  equal(row: Row): string[]
}
