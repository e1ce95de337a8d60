import { type Alteration, errorKind, type Table } from '../index.js'
import { addColumnsSql } from './ddl.js'
import { type Dialect, type Redefinition, runOnce, type Transaction } from './dialect.js'
import { quoteName, quoteNames, quoteTable } from './names.js'

/** As `Target.alter`. Each way is tried in a transaction of its own, since the rows may not fit the first. */
export async function alterTable(dialect: Dialect, table: Table, alteration: Alteration): Promise<string | undefined> {
  const ways = await dialect.transaction({ purpose: 'read' }, (transaction) =>
    waysOf(dialect, transaction, table, alteration),
  )
  for (const way of table.created ? ways : []) {
    if (typeof way === 'string') break
    try {
      // A table that is built again must not set off the foreign keys that point to it.
      const as = dialect.replicaSkipsTriggers ? undefined : 'replica'
      await dialect.transaction({ purpose: 'define', as }, async (transaction) => {
        if (alteration.kind === 'add') await transaction.beforeCreate?.({ ...table, columns: [alteration.column] })
        for (const sql of way) await runOnce(transaction, [], () => sql)
      })
      return undefined
    } catch (error) {
      if (errorKind(error) !== 'rejected') throw error
    }
  }
  const [best] = ways
  return typeof best === 'object' ? `Run ${best.map((sql) => sql.replace(/;?$/, ';')).join(' ')}` : best
}

async function waysOf(
  dialect: Dialect,
  transaction: Transaction,
  table: Table,
  alteration: Alteration,
): Promise<Redefinition[]> {
  const name = quoteTable(table)
  if (alteration.kind === 'add') return [[addColumnsSql(table, [alteration.column], dialect.columnType)]]
  if (alteration.kind === 'rename')
    return [[`ALTER TABLE ${name} RENAME COLUMN ${quoteName(alteration.from)} TO ${quoteName(alteration.to)}`]]
  const ways = (await transaction.redefinitions?.(table, alteration)) ?? []
  const [best] = ways
  if (alteration.kind !== 'key' || !alteration.mayDelete || typeof best !== 'object') return ways
  const key = quoteNames(alteration.key)
  const breaksKey = [
    ...alteration.key.map((column) => `${quoteName(column)} IS NULL`),
    `(${key}) IN (SELECT ${key} FROM ${name} GROUP BY ${key} HAVING count(*) > 1)`,
  ]
  return [...ways, [`DELETE FROM ${name} WHERE ${breaksKey.join(' OR ')}`, ...best]]
}
