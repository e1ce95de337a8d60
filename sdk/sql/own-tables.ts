import { errorMessage } from '../kit/index.js'
import { type Dialect, type Parameter, runOnce, type Transaction } from './dialect.js'

/** A table that the core keeps in the user's database. */
export interface OwnTable {
  readonly name: string
  readonly columns: string
  /** Its rows end at `expires_at`, in milliseconds since 1970. */
  readonly expires?: boolean
}

export const TEXT: Parameter = {}
export const BIGINT: Parameter = { cast: 'bigint' }

const PURGE_INTERVAL_MS = 60_000

/** It looks first, since even IF NOT EXISTS needs the right to create. */
export async function createOwnTable(transaction: Transaction, { name, columns, expires }: OwnTable): Promise<void> {
  if (await transaction.hasTable(name)) return
  const statements = [
    `CREATE TABLE ${name} (${columns})`,
    ...(expires ? [`CREATE INDEX ${name}_expiry ON ${name} (expires_at)`] : []),
  ]
  for (const sql of statements) {
    await runOnce(transaction, [], () => sql).catch((error) => {
      const remedy = `Let this user create tables, or run this and grant it all rights on ${name}: ${statements.join('; ')};`
      throw new Error(`${name} can't be created: ${errorMessage(error)}. ${remedy}`)
    })
  }
}

async function deleteExpired(transaction: Transaction, { name }: OwnTable): Promise<void> {
  await runOnce(transaction, [Date.now()], ([now]) => `DELETE FROM ${name} WHERE expires_at <= ${now}`, [BIGINT])
}

/** Returns a function that deletes the table's expired rows, at most once a minute. */
export function purgerOf(table: OwnTable): (transaction: Transaction) => Promise<void> {
  let dueAt = 0
  return async (transaction) => {
    if (performance.now() < dueAt) return
    dueAt = performance.now() + PURGE_INTERVAL_MS
    await deleteExpired(transaction, table)
  }
}

/** Deletes the rows of `agent`, or without one those that have expired. The table goes with its last row. */
export async function releaseOwnTable(dialect: Dialect, table: OwnTable, agent?: string): Promise<void> {
  if (dialect.isAbsent?.()) return
  await dialect.transaction({ purpose: 'define' }, async (transaction) => {
    if (!(await transaction.hasTable(table.name))) return
    if (agent === undefined) await deleteExpired(transaction, table)
    else await runOnce(transaction, [agent], ([id]) => `DELETE FROM ${table.name} WHERE agent = ${id}`)
    await transaction.dropIfEmpty(table.name)
  })
}
