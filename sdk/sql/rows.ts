import { columnValue, type Host, invalid, type Row, type Rows, type Table, type Value } from '../index.js'
import {
  type Dialect,
  runOnce,
  type SqlColumn,
  type Stored,
  type Transaction,
  type TransactionOptions,
} from './dialect.js'
import { quoteName, quoteNames, quoteTable } from './names.js'
import { pageParameters, pageSql } from './paging.js'
import { Requests } from './requests.js'
import { matches, pairs } from './steps.js'

type Within = <T>(use: Use, task: (transaction: Transaction) => Promise<T>) => Promise<T>
type Use = Pick<TransactionOptions, 'purpose' | 'as' | 'often'>

const WRITE: Use = { purpose: 'write', as: 'application', often: true }
const READ_ONE: Use = { purpose: 'read', often: true }
/** The best plan for a page depends on its filters' values. */
const READ_PAGE: Use = { purpose: 'read' }

/** What every statement on a table needs. */
interface Layout {
  readonly columns: readonly SqlColumn[]
  readonly name: string
  readonly allColumns: string
  /** A row of NULLs. */
  readonly empty: Row
  /** The `types` of a write after which the table was found as it was discovered. */
  checkedTypes?: string | undefined
}

/** Returns a function that works a table's layout out once for each discovery. */
function layouts(dialect: Dialect): (table: Table) => Layout {
  const known = new WeakMap<Table, Layout>()
  return (table) => {
    const layout = known.get(table) ?? {
      columns: table.columns.map((column) => dialect.column(column)),
      name: quoteTable(table),
      empty: Object.fromEntries(table.columns.map(({ name }) => [name, null])),
      allColumns: quoteNames(table.columns.map(({ name }) => name)),
    }
    known.set(table, layout)
    return layout
  }
}

/** Values were checked against the types that discovery found, and a new type might round or convert them. */
async function refuseRetyped(transaction: Transaction, table: Table): Promise<void> {
  const [now] = await transaction.describe([table])
  const types = new Map(table.columns.map(({ name, nativeType }) => [name, nativeType]))
  const retyped = now?.table.columns.find(({ name, nativeType }) => types.has(name) && types.get(name) !== nativeType)
  if (retyped) throw invalid(`The type of "${retyped.name}" has just changed.`)
}

/** Returns a database agent's `rows`, and what its `destroy` must call. Their writes always run constraints and triggers. */
export function sqlRows(dialect: Dialect, host: Pick<Host, 'id'>): { rows: Rows; destroy(): Promise<void> } {
  const requests = new Requests(dialect, host.id)
  const layoutOf = layouts(dialect)
  return {
    rows: {
      ...rowsWithin(layoutOf, (use, task) => dialect.transaction(use, task)),
      once: (request, task) =>
        requests.once(request, (transaction) => task(rowsWithin(layoutOf, (_, inner) => inner(transaction)))),
    },
    destroy: () => requests.destroy(),
  }
}

/** Identifiers come from discovery and are quoted, and every value is a parameter. */
function rowsWithin(layoutOf: (table: Table) => Layout, within: Within): Rows {
  const columnOf = (table: Table, name: string): SqlColumn =>
    layoutOf(table).columns.find((column) => column.name === name) as SqlColumn
  const bound = (table: Table, row: Row, names = Object.keys(row)): [SqlColumn, Stored][] =>
    names.map((name) => {
      const column = columnOf(table, name)
      const stored = column.encode(columnValue(row, name) ?? null)
      if (stored !== null && table.key.includes(name)) column.identify(stored)
      return [column, stored]
    })
  const allColumns = (table: Table): string => layoutOf(table).allColumns

  async function query(
    use: Use,
    table: Table,
    parameters: readonly [SqlColumn, Stored][],
    statement: (values: readonly string[]) => string,
  ): Promise<Row[]> {
    const [columns, values] = [parameters.map(([column]) => column), parameters.map(([, stored]) => stored)]
    const { rows } = await within(use, async (transaction) => {
      const result = await runOnce(transaction, values, statement, columns)
      const types = use === WRITE ? result.types?.() : undefined
      if (use === WRITE && (types === undefined || types !== layoutOf(table).checkedTypes)) {
        await refuseRetyped(transaction, table)
        layoutOf(table).checkedTypes = types
      }
      return result
    })
    const readers = layoutOf(table).columns
    // A copy has each name as its own, even `__proto__`, and is made in one step.
    const { empty } = layoutOf(table)
    return rows.map((stored) => {
      const row: Record<string, Value> = { ...empty }
      for (let index = 0; index < readers.length; index++) {
        const { name, decode } = readers[index] as SqlColumn
        row[name] = decode(stored[index] ?? null)
      }
      return row
    })
  }

  return {
    async select(table, { where, after, limit }) {
      const key = after ? bound(table, after, [...table.key]) : []
      const last = after && key.map(([, stored]) => stored)
      const filters = Object.keys(where)
      const parameters = [
        ...bound(table, where),
        ...pageParameters(last).map((place) => key[place] as [SqlColumn, Stored]),
      ]
      const select = `SELECT ${allColumns(table)} FROM ${layoutOf(table).name}`
      return query(limit === 1 ? READ_ONE : READ_PAGE, table, parameters, (values) => {
        const page = { select, conditions: pairs(filters, values), order: table.key.map(quoteName), last, limit }
        return pageSql(page, values.slice(filters.length))
      })
    },

    async insert(table, row) {
      const [created] = await query(WRITE, table, bound(table, row), (values) => {
        const given = values.length > 0 ? `(${quoteNames(Object.keys(row))}) VALUES (${values})` : 'DEFAULT VALUES'
        return `INSERT INTO ${layoutOf(table).name} ${given} RETURNING ${allColumns(table)}`
      })
      return created ?? row
    },

    async update(table, key, row) {
      const names = Object.keys(row)
      const [updated] = await query(WRITE, table, [...bound(table, row), ...bound(table, key)], (values) => {
        const where = matches(Object.keys(key), values.slice(names.length), '')
        return `UPDATE ${layoutOf(table).name} SET ${pairs(names, values)} WHERE ${where} RETURNING ${allColumns(table)}`
      })
      return updated
    },

    async delete(table, key) {
      const deleted = await query(WRITE, table, bound(table, key), (values) => {
        return `DELETE FROM ${layoutOf(table).name} WHERE ${matches(Object.keys(key), values, '')} RETURNING ${allColumns(table)}`
      })
      return deleted.length > 0
    },
  }
}
