import type { ForeignKey, TargetTable } from '../../sdk/sql/index.js'
import { asTarget, readTable, SCHEMA } from './catalog.js'
import type { Db } from './connection.js'

/** A foreign key may spell its parent's names in another letter case, and may name a table that doesn't exist. */
const FOREIGN_KEYS = `
  SELECT child.name AS child, coalesce(parent.name, f."table") AS parent, json_group_array(f."from") AS columns,
    CASE WHEN f.on_delete IN ('CASCADE', 'SET NULL', 'SET DEFAULT') THEN f.on_delete ELSE '' END AS action,
    json_group_array((SELECT name FROM pragma_table_xinfo(f."table") WHERE name = f."to" COLLATE NOCASE)) AS targets
  FROM sqlite_master child JOIN pragma_foreign_key_list(child.name) f
    LEFT JOIN sqlite_master parent ON parent.type = 'table' AND parent.name = f."table" COLLATE NOCASE
  WHERE child.type = 'table' AND ? IN (child.name, parent.name) GROUP BY child.name, f.id ORDER BY child.name, f.id`

export function describeTable(db: Db, name: string, stamp: string): TargetTable | undefined {
  const table = readTable(db, name)
  if (!table) return undefined
  const column = <T>(sql: string): T[] => db.prepare<[string], T>(sql).pluck().all(table.name)
  const end = (of: string, columns: string): ForeignKey['from'] => ({
    table: `${SCHEMA}.${of}`,
    columns: (JSON.parse(columns) as (string | null)[]).filter((part) => part !== null),
  })
  const foreignKeys = db
    .prepare<[string], Record<'child' | 'parent' | 'columns' | 'targets' | 'action', string>>(FOREIGN_KEYS)
    .all(table.name)
    .map(({ child, parent, columns, targets, action }) => ({
      cascades: action !== '',
      from: end(child, columns),
      to: end(parent, targets),
    }))
  const triggers = column<string>(
    "SELECT name FROM sqlite_master WHERE type = 'trigger' AND tbl_name = ? COLLATE NOCASE ORDER BY 1",
  )
  const users = triggers.filter((trigger) => !trigger.startsWith('_courier_'))
  const [definition = ''] = column<string>("SELECT sql FROM sqlite_master WHERE type = 'table' AND name = ?")
  const indexes = column(`SELECT name FROM pragma_index_list(?) WHERE "unique" AND origin <> 'pk'`)
  return {
    table: asTarget(table),
    foreignKeys,
    triggers: users.map((trigger) => ({ name: trigger, always: true })),
    deferrable: [],
    uniques: indexes.length + Math.sign(table.key.length),
    // A constraint with its own ON CONFLICT would drop a row, with no error, where folding clashes for a moment.
    ordered: users.length < triggers.length || /\bON\s+CONFLICT\b/i.test(definition),
    deletable: true,
    stamp,
  }
}
