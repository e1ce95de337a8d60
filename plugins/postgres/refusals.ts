/** Why a table can't be followed, or could make the application's statements fail, and the SQL that fixes it. */
import { type Table, tableId } from '../../sdk/index.js'
import { keyless, quoteTable } from '../../sdk/sql/index.js'
import type { Leaf, PgTable } from './table.js'

type Named = Pick<Table, 'schema' | 'name'>

const alter = (tables: readonly Named[], action: string): string =>
  tables.map((table) => `ALTER TABLE ${quoteTable(table)} ${action}`).join('; ')

const nameOf = (leaf: Named, table: PgTable): string =>
  tableId(leaf) === tableId(table) ? tableId(table) : `The partition ${tableId(leaf)} of ${tableId(table)}`

const hasPrimaryKey = ({ indexes }: PgTable): boolean => indexes.some(({ primary }) => primary)

const virtualColumnOf = ({ columns }: PgTable): string | undefined => columns.find(({ virtual }) => virtual)?.name

/** The table and its partitions, less those that log whole rows already. */
const notFull = (table: PgTable): Named[] =>
  [...(table.partitioned ? [table] : []), ...table.leaves].filter(({ identity }) => identity !== 'f')

export function deleteRemedyOf(table: PgTable): string {
  const virtual = virtualColumnOf(table)
  const full = alter(notFull(table).length > 0 ? notFull(table) : [table], 'REPLICA IDENTITY FULL')
  return virtual === undefined
    ? `Run ${full}`
    : `Replace the virtual column "${virtual}" with a stored one, and only then run ${full}`
}

export const refusalOf = (table: PgTable, key: readonly string[], hasUniqueIndex: boolean): string | undefined =>
  unstreamedRows(table) ??
  (hasUniqueIndex ? missingIdentity(table, key) : missingKey(table)) ??
  unstreamedColumn(table, key) ??
  missingRights(table)

/** `SELECT` shows these rows, and the stream doesn't carry them. */
function unstreamedRows(table: PgTable): string | undefined {
  const { leaves, children } = table
  const [child] = children
  const foreign = leaves.find((leaf) => leaf.foreign)
  const unlogged = leaves.filter(({ logged }) => !logged)
  if (foreign)
    return `${nameOf(foreign, table)} is a foreign table, so its changes are not in the WAL. Detach it, or follow it on its own server.`
  if (unlogged[0])
    return `${nameOf(unlogged[0], table)} is unlogged, so its changes are not in the WAL. Run ${alter(unlogged, 'SET LOGGED')}.`
  return (
    child &&
    `${tableId(child)} inherits from ${tableId(table)}, whose SELECT shows the child's rows although its stream lacks them. To follow each table on its own, run ${alter(children, `NO INHERIT ${quoteTable(table)}`)}.`
  )
}

function missingKey(table: PgTable): string {
  const id = tableId(table)
  const missing = table.deferrableKey
    ? `The primary key of ${id} is deferrable, so it can't identify rows in the stream. Make it NOT DEFERRABLE.`
    : keyless(id)
  const blocked =
    table.published && table.leaves.some(({ identity, identifiedBy }) => identity !== 'f' && !identifiedBy)
  return blocked
    ? `${missing} Until then PostgreSQL refuses its UPDATEs and DELETEs, unless it logs whole rows. ${deleteRemedyOf(table)}.`
    : missing
}

/** Publishing such a table would make the application's own UPDATEs and DELETEs fail, or log them without the key. */
function missingIdentity(table: PgTable, key: readonly string[]): string | undefined {
  const { identity, indexes, leaves } = table
  const isIdentified =
    identity === 'f' || indexes.some((index) => (identity === 'd' ? index.primary : identity === 'i' && index.identity))
  if (!isIdentified) {
    const remedy = hasPrimaryKey(table) ? `Run ${alter([table], 'REPLICA IDENTITY DEFAULT')}` : deleteRemedyOf(table)
    return `${tableId(table)} has no replica identity. ${remedy}.`
  }
  const logsKey = (leaf: Leaf): boolean =>
    leaf.identity === 'f' || key.every((name) => leaf.identifiedBy?.includes(name))
  const lacking = leaves.filter((leaf) => !logsKey(leaf))
  if (!lacking[0]) return undefined
  // With a virtual column, a full identity would make those statements fail too.
  const remedy =
    identity !== 'd' && virtualColumnOf(table) !== undefined
      ? "Give it a REPLICA IDENTITY USING INDEX on the key's columns"
      : `Run ${alter(lacking, `REPLICA IDENTITY ${identity === 'd' ? 'DEFAULT' : 'FULL'}`)}`
  return `${nameOf(lacking[0], table)} has no replica identity that holds the key. ${remedy}.`
}

function unstreamedColumn(table: PgTable, key: readonly string[]): string | undefined {
  if (table.columns.some(({ name, streamed }) => !streamed && key.includes(name)))
    return `The key of ${tableId(table)} is generated, and the stream lacks generated columns before PostgreSQL 18.`
  const virtual = virtualColumnOf(table)
  const full = table.leaves.filter(({ identity }) => identity === 'f')
  if (virtual === undefined || !full[0]) return undefined
  const first = hasPrimaryKey(table) ? 'Run' : 'Add a primary key, and run'
  return `${nameOf(full[0], table)} has REPLICA IDENTITY FULL and the virtual column "${virtual}", so PostgreSQL would refuse its UPDATEs and DELETEs while it is published. Replace the column with a stored one, or give up the full identity. ${first} ${alter(full, 'REPLICA IDENTITY DEFAULT')}.`
}

function missingRights(table: PgTable): string | undefined {
  const id = tableId(table)
  if (!table.owned) return `Only the owner of ${id} can publish it. Run GRANT <its owner> TO <this user>.`
  return table.secured
    ? `Row-level security hides rows of ${id} from this user, and not from the stream. Run ALTER ROLE <this user> BYPASSRLS.`
    : undefined
}

/** The migrations that would make the application's statements fail once the table is published. */
export function warningsOf(table: PgTable, hasVirtualColumns: boolean): string[] {
  const id = tableId(table)
  const warnings = [
    table.partitioned &&
      !hasPrimaryKey(table) &&
      `${id} has no primary key, and a new partition doesn't inherit its replica identity, so PostgreSQL will refuse that partition's UPDATEs and DELETEs. Add a primary key, or give each new partition REPLICA IDENTITY FULL in the transaction that creates it.`,
    hasVirtualColumns &&
      table.leaves.some(({ identity }) => identity === 'f') &&
      `${id} has REPLICA IDENTITY FULL, so a generated column that is added to it must be STORED. With a virtual one, PostgreSQL refuses its UPDATEs and DELETEs until a running hub has stopped publishing it.`,
  ]
  return warnings.filter((warning) => warning !== false)
}
