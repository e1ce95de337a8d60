import { tableId } from '../../sdk/index.js'
import type { Session } from '../../sdk/kit/postgres.js'
import { quoteTable, type TableName, type TargetTable } from '../../sdk/sql/index.js'
import { asTarget, readTablesById } from './catalog.js'

/** Any DDL on a table writes one of these catalog rows. A foreign key adds triggers to both its tables. */
const STAMPS = `
  SELECT (SELECT concat_ws('/', t.oid, count(*), sum(xmin::text::bigint)) FROM (
    SELECT xmin FROM pg_class WHERE oid = t.oid
    UNION ALL SELECT xmin FROM pg_attribute WHERE attrelid = t.oid AND attnum > 0
    UNION ALL SELECT xmin FROM pg_trigger WHERE tgrelid = t.oid
    UNION ALL SELECT xmin FROM pg_index WHERE indrelid = t.oid
    UNION ALL SELECT xmin FROM pg_rewrite WHERE ev_class = t.oid
    UNION ALL SELECT xmin FROM pg_inherits WHERE inhparent = t.oid
    UNION ALL SELECT xmin FROM pg_publication_rel WHERE prrelid = t.oid) parts)
  FROM (SELECT to_regclass(name)::oid AS oid, place FROM unnest($1::text[]) WITH ORDINALITY n (name, place)) t ORDER BY place`

/** A partition counts as its root. */
const endOf = (table: string, columns: string): string => `(
  SELECT json_build_object('schema', nspname, 'name', relname,
    'columns', ARRAY(SELECT attname FROM pg_attribute WHERE attrelid = ${table} AND attnum = ANY (${columns}) ORDER BY attname))
  FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE c.oid = coalesce(pg_partition_root(${table}), ${table}))`

const RULES = `
  WITH keys AS MATERIALIZED (SELECT oid, conname, confdeltype, conrelid, conkey, confrelid, confkey FROM pg_constraint WHERE contype = 'f' AND conparentid = 0)
  SELECT json_build_object(
    'foreignKeys', ARRAY(
      SELECT json_build_object('name', conname, 'cascades', confdeltype IN ('c', 'n', 'd'), 'from', ${endOf('conrelid', 'conkey')}, 'to', ${endOf('confrelid', 'confkey')})
      FROM keys k WHERE conrelid = ANY (tree) OR confrelid = ANY (tree) ORDER BY k.oid),
    'triggers', ARRAY(
      SELECT json_build_object('name', name, 'always', bool_or(enabled IN ('A', 'R'))) FROM (
        SELECT tgname, tgenabled FROM pg_trigger WHERE NOT tgisinternal AND tgrelid = ANY (tree)
        UNION ALL SELECT rulename, ev_enabled FROM pg_rewrite WHERE ev_class = ANY (tree)) t (name, enabled)
      WHERE enabled <> 'D' GROUP BY name ORDER BY name),
    'deferrable', ARRAY(
      SELECT conname FROM pg_constraint WHERE contype IN ('p', 'u', 'x') AND condeferrable AND conparentid = 0 AND conrelid = ANY (tree) ORDER BY 1),
    'uniques', (SELECT count(*) FROM pg_index JOIN pg_class c ON c.oid = indexrelid
      WHERE indrelid = ANY (tree) AND (indisunique OR indisexclusion) AND NOT relispartition),
    'deletable', has_table_privilege(root, 'DELETE'),
    'ordered', EXISTS (SELECT FROM pg_publication_rel r JOIN pg_publication p ON p.oid = prpubid
      WHERE prrelid = ANY (tree) AND starts_with(pubname, 'courier_')))
  FROM (SELECT root, ARRAY(SELECT root UNION SELECT relid FROM pg_partition_tree(root)) AS tree, place
    FROM unnest($1::oid[]) WITH ORDINALITY n (root, place) OFFSET 0) roots ORDER BY place`

type End = TableName & { readonly columns: string[] }
type Rules = Omit<TargetTable, 'table' | 'stamp' | 'foreignKeys'> & {
  foreignKeys: { name: string; cascades: boolean; from: End; to: End }[]
}

export async function readStamps(session: Session, tables: readonly TableName[]): Promise<string[]> {
  return (await session.prepared(STAMPS, [tables.map(quoteTable)])).rows.map(String)
}

export async function describeTables(
  session: Session,
  names: readonly TableName[],
): Promise<(TargetTable | undefined)[]> {
  // The stamps come first, so that a change during the other reads makes them stale.
  const stamps = await readStamps(session, names)
  const tables = await readTablesById(session, names.map(tableId))
  const oids = [...tables.values()].map(({ oid }) => oid)
  const { rows } = await session.prepared(RULES, [oids])
  const rulesOf = new Map(oids.map((oid, index): [number, Rules] => [oid, JSON.parse(String(rows[index]))]))
  const end = ({ columns, ...of }: End): TargetTable['foreignKeys'][number]['from'] => ({ table: tableId(of), columns })
  return names.map((name, index) => {
    const table = tables.get(tableId(name))
    const rules = table && rulesOf.get(table.oid)
    if (!rules) return undefined
    const foreignKeys = rules.foreignKeys.map((key) => ({ ...key, from: end(key.from), to: end(key.to) }))
    return { ...rules, table: asTarget(table), foreignKeys, stamp: stamps[index] ?? '' }
  })
}
