import { type Column, rejected, tableId } from '../../sdk/index.js'
import {
  type Dialect,
  quoteName,
  quoteNames,
  type SqlColumn,
  type Stored,
  type Transaction,
} from '../../sdk/sql/index.js'
import { SCHEMA, type TargetColumn } from './catalog.js'
import { type Connection, classified, type Db, type Statement } from './connection.js'
import { describeTable } from './describe.js'
import { redefinitions } from './redefine.js'
import { affinityOf, compileToStored, declaredType, fromStored, storageClassOf } from './values.js'

const GROUP_PARAMETERS = 500

export function sqliteDialect(connection: Connection): Dialect {
  return {
    // A batch blocks the event loop, and with it any listener, so it is kept to some tens of milliseconds.
    limits: { maxRows: 5000, maxBytes: 4 << 20 },
    shared: false,
    replicaSkipsTriggers: false,
    columnType: declaredType,
    isAbsent: () => !connection.exists,

    column(column, [input = column] = []) {
      // Text that is mapped to a column of numbers or times is ordered as that column's values are.
      const type = input.type === 'text' && column.type !== 'binary' ? column.type : input.type
      return {
        name: column.name,
        type,
        merges: mergesKeys(column, input),
        encode: compileToStored(column, input.type),
        decode: (stored) => fromStored(type, stored),
        nativeOf: (stored) => storageClassOf(type, stored),
        same: (stored, value) => `${stored} IS ${value} COLLATE BINARY`,
        identify: identifierOf(column),
      }
    },

    transaction({ purpose, as, context, signal }, task) {
      const write = (db: Db): ReturnType<typeof task> => {
        // A source may have checked its foreign keys only at the end of a transaction.
        if (context && as === 'application') db.exec('PRAGMA defer_foreign_keys = ON')
        return task(transactionOn(connection, db))
      }
      const done =
        purpose === 'read'
          ? connection.read((db) => task(transactionOn(connection, db)), signal)
          : connection.write(write, context?.signal, as && as === 'application')
      return done.catch((error) => Promise.reject(classified(error)))
    },
  }
}

/** A statement costs no round trip here, so one that writes simply runs once for each row. */
function transactionOn(connection: Connection, db: Db): Transaction {
  return {
    async run(parameters, rows, sql) {
      const single = connection.statement(
        sql(
          parameters.map(() => '?'),
          undefined,
        ),
      )
      if (!single.reader) return { rows: [], count: rows.reduce((count, row) => count + single.run(...row).changes, 0) }
      const columns = parameters.map((_, index) => `v.column${index + 1}`)
      const found: Stored[][] = []
      const many = (values: string): string => sql(columns, `(VALUES ${values}) AS v`)
      for (const [statement, values] of inGroups(connection, rows, single, many))
        for (const row of statement.raw().all(...values)) found.push(row as Stored[])
      return { rows: found, count: found.length, types: () => connection.schemaVersion() }
    },
    async load(table, columns, rows) {
      const insert = (values: string): string =>
        `INSERT INTO ${quoteName(table.name)} (${quoteNames(columns.map(({ name }) => name))}) VALUES ${values}`
      const single = connection.statement(insert(`(${columns.map(() => '?')})`))
      for (const [statement, values] of inGroups(connection, rows, single, insert)) statement.run(...values)
      return true
    },
    describe: async (tables) =>
      tables.map((table) => {
        if (table.schema !== SCHEMA)
          throw new Error(`SQLite has one schema. Write ${tableId(table)} as ${SCHEMA}.${table.name}.`)
        return describeTable(db, table.name, connection.schemaVersion())
      }),
    isTaken: async ({ name }) =>
      connection
        .statement("SELECT 1 FROM sqlite_master WHERE type <> 'trigger' AND name = ? COLLATE NOCASE")
        .get(name) !== undefined,
    redefinitions: async (table, alteration) => redefinitions(db, table, alteration),
    stamps: async (tables) => Array(tables.length).fill(connection.schemaVersion()),
    hasTable: async (name) =>
      connection.statement("SELECT 1 FROM sqlite_master WHERE type = 'table' AND name = ?").get(name) !== undefined,
    async dropIfEmpty(name) {
      if (!db.prepare(`SELECT 1 FROM ${name}`).get()) db.exec(`DROP TABLE ${name}`)
    },
  }
}

/** Each call into the driver has a price, so rows go in groups, and only the last few alone. `many` takes a list for VALUES. */
function* inGroups(
  connection: Connection,
  rows: readonly (readonly Stored[])[],
  single: Statement,
  many: (values: string) => string,
): Generator<[Statement, readonly Stored[]]> {
  const [first = []] = rows
  const size = Math.ceil(GROUP_PARAMETERS / first.length)
  let at = 0
  if (rows.length >= size) {
    const statement = connection.statement(
      many(
        Array(size)
          .fill(`(${first.map(() => '?')})`)
          .join(),
      ),
    )
    for (; at + size <= rows.length; at += size)
      yield [statement, ([] as Stored[]).concat(...rows.slice(at, at + size))]
  }
  for (const row of rows.slice(at)) yield [single, row]
}

const COLLATIONS: Readonly<Record<string, (text: string) => string>> = {
  BINARY: String,
  NOCASE: (text) => text.replace(/[A-Z]+/g, (letters) => letters.toLowerCase()),
  RTRIM: (text) => text.replace(/ +$/, ''),
}

/** Whether two values that differ at their source may be one key in this column. An array loses its bounds. */
function mergesKeys({ nativeType = '', collations = [] }: Partial<TargetColumn>, input: Column): boolean {
  const affinity = affinityOf(nativeType)
  // The number 5 and the text '5' stay apart only where the column converts neither.
  const converts = input.native
    ? affinity !== 'none' && affinity !== affinityOf(input.nativeType ?? '')
    : affinity === 'real' && input.type !== 'float'
  return input.array === true || converts || collations.some((name) => name !== 'BINARY')
}

function identifierOf({ name, collations = [] }: Partial<TargetColumn>): SqlColumn['identify'] {
  const collate = collations.length > 1 ? undefined : COLLATIONS[collations[0] ?? 'BINARY']
  return (stored) => {
    if (typeof stored === 'bigint') return String(stored)
    if (typeof stored === 'string') return collate && `'${collate(stored)}`
    if (typeof stored === 'number')
      return String(Number.isInteger(stored) && !Number.isSafeInteger(stored) ? BigInt(stored) : stored)
    // SQLite would take a NULL key as a new row each time, or make a key up.
    if (stored === null) throw rejected(`The key "${name}" has no value.`)
    return `x${Buffer.from(stored).toString('hex')}`
  }
}
