import { type Column, parseTableId, type Table, tableId } from '../../sdk/index.js'
import type { Session } from '../../sdk/kit/postgres.js'
import { CREATED, quoteTable } from '../../sdk/sql/index.js'
import { deleteRemedyOf, refusalOf } from './refusals.js'
import type { PgColumn, PgTable } from './table.js'
import { type PgType, Types } from './types.js'

export type { PgColumn, PgTable }

const tablesWhere = (condition: string): string => `
  SELECT json_build_object(
    'oid', c.oid::bigint, 'schema', n.nspname, 'name', c.relname, 'partitioned', c.relkind = 'p',
    'owned', pg_has_role(c.relowner, 'USAGE'), 'secured', row_security_active(c.oid), 'identity', c.relreplident,
    'published', EXISTS (SELECT FROM pg_publication_rel JOIN pg_publication p ON p.oid = prpubid WHERE prrelid = c.oid AND pubname ~ '^courier_'),
    'leaves', (WITH RECURSIVE tree (oid) AS (
        SELECT c.oid UNION ALL SELECT inhrelid FROM tree JOIN pg_inherits ON inhparent = tree.oid WHERE c.relkind = 'p')
      SELECT coalesce(json_agg(json_build_object('schema', s.nspname, 'name', l.relname, 'logged', l.relpersistence = 'p',
        'foreign', l.relkind = 'f', 'identity', l.relreplident,
        'identifiedBy', (SELECT array_agg(attname) FROM pg_index JOIN pg_attribute ON attrelid = indrelid AND attnum = ANY (indkey[:indnkeyatts - 1])
          WHERE indrelid = l.oid AND indimmediate AND indisvalid AND CASE l.relreplident WHEN 'd' THEN indisprimary WHEN 'i' THEN indisreplident END))
        ORDER BY l.oid), '[]')
      FROM tree JOIN pg_class l USING (oid) JOIN pg_namespace s ON s.oid = l.relnamespace WHERE l.relkind <> 'p'),
    'children', (SELECT coalesce(json_agg(json_build_object('schema', s.nspname, 'name', l.relname) ORDER BY l.oid), '[]')
      FROM pg_inherits JOIN pg_class l ON l.oid = inhrelid JOIN pg_namespace s ON s.oid = l.relnamespace
      WHERE inhparent = c.oid AND NOT l.relispartition AND l.relpersistence <> 't'),
    'created', coalesce(obj_description(c.oid, 'pg_class') = '${CREATED}', false),
    'deferrableKey', EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisprimary AND NOT indimmediate),
    'references', (SELECT coalesce(json_agg(json_build_object('schema', s.nspname, 'name', r.relname) ORDER BY f.oid), '[]')
      FROM pg_constraint f JOIN pg_class r ON r.oid = confrelid JOIN pg_namespace s ON s.oid = r.relnamespace WHERE conrelid = c.oid),
    'columns', (SELECT coalesce(json_agg(json_build_object(
        'name', attname, 'oid', atttypid::bigint, 'typmod', atttypmod, 'nativeType', format_type(atttypid, atttypmod),
        'nullable', NOT attnotnull, 'hasDefault', atthasdef OR attidentity <> '', 'generated', attgenerated <> '',
        'number', attnum, 'virtual', attgenerated = 'v',
        'streamed', attgenerated = '' OR attgenerated = 's' AND current_setting('server_version_num')::int >= 180000,
        'fixed', attidentity = 'a', 'deterministic', NOT EXISTS (SELECT FROM pg_collation WHERE oid = attcollation AND NOT collisdeterministic))
        ORDER BY attnum), '[]')
      FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped),
    'indexes', (SELECT coalesce(json_agg(json_build_object('primary', indisprimary, 'identity', indisreplident,
        'columns', (SELECT array_agg(attname ORDER BY place) FROM unnest(indkey) WITH ORDINALITY k (number, place)
          JOIN pg_attribute ON attrelid = c.oid AND attnum = number WHERE place <= indnkeyatts)) ORDER BY indexrelid), '[]')
      FROM pg_index WHERE indrelid = c.oid AND indisunique AND indimmediate AND indisvalid AND indpred IS NULL AND indexprs IS NULL))
  FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
  WHERE c.relkind IN ('r', 'p') AND NOT c.relispartition AND n.nspname !~ '^(pg_|information_schema$|_courier$)' AND c.relname !~ '^_courier_'
    AND ${condition}
  ORDER BY n.nspname, c.relname`
const TABLES = tablesWhere('($1::text[] IS NULL OR c.relname = ANY ($1))')
/** A lane asks this for each of its tables as it starts, and it takes longer to plan than to run. */
const TABLES_OF_ONE_NAME = tablesWhere('c.relname = $1')

type Listed = Omit<PgTable, 'columns'> & { columns: (Omit<PgColumn, keyof PgType> & { oid: number; typmod: number })[] }

/** All tables, or those with these names in any schema. Partitions appear under their root. */
export async function readTables(session: Session, names?: readonly string[]): Promise<PgTable[]> {
  const { rows } = await (names?.length === 1
    ? session.prepared(TABLES_OF_ONE_NAME, names)
    : session.query(TABLES, [names ?? null]))
  const tables = rows.map(([json]): Listed => JSON.parse(String(json)))
  const types = await Types.read(session, [...new Set(tables.flatMap(({ columns }) => columns.map(({ oid }) => oid)))])
  return tables.map((table) => ({
    ...table,
    columns: table.columns.map(({ oid, typmod, ...column }) => ({ ...column, ...types.of(oid, typmod) })),
  }))
}

/** The tables with these ids, by id. One that doesn't exist is left out. */
export async function readTablesById(session: Session, ids: readonly string[]): Promise<Map<string, PgTable>> {
  const names = ids.map((id) => parseTableId(id).name)
  const wanted = new Set(ids)
  const tables = (await readTables(session, names)).filter((table) => wanted.has(tableId(table)))
  return new Map(tables.map((table) => [tableId(table), table]))
}

/** Without children that inherit from it, whose changes come under their own names. */
export const onlyTable = (table: PgTable): string => `${table.partitioned ? '' : 'ONLY '}${quoteTable(table)}`

/** Whether the table and all its partitions log the whole old row. */
export const logsWholeRows = (table: PgTable): boolean =>
  [table, ...table.leaves].every(({ identity }) => identity === 'f')

/** Rows are named as the stream names them: by the replica identity. */
export function asSource(table: PgTable): Table {
  const { schema, name, columns, indexes } = table
  const required = (index: PgTable['indexes'][number]): boolean =>
    index.columns.every((part) => columns.some((column) => column.name === part && !column.nullable))
  const index =
    indexes.find(({ identity }) => identity) ??
    indexes.find(({ primary }) => primary) ??
    (table.identity === 'f' ? indexes.find(required) : undefined)
  const key = index?.columns ?? []
  const refusal = refusalOf(table, key, indexes.some(required))
  return {
    schema,
    name,
    columns: columns.map((column) => (column.array ? { ...column, native: true } : column)),
    key,
    deleteCarries: logsWholeRows(table) ? columns.filter(({ streamed }) => streamed).map((column) => column.name) : key,
    deleteRemedy: deleteRemedyOf(table),
    ...(refusal && { refusal }),
  }
}

export function asTarget({ schema, name, columns, indexes, references, created }: PgTable): Table {
  return {
    schema,
    name,
    columns: columns.filter(({ generated }) => !generated),
    key: indexes.find(({ primary }) => primary)?.columns ?? [],
    uniqueKeys: indexes.map((index) => index.columns),
    generated: columns.flatMap((column) => (column.generated ? column.name : [])),
    references: references.map(tableId),
    partialUpdates: true,
    ...(created && { created }),
  }
}

const DECLARED: Record<Column['type'], string> = {
  text: 'text',
  integer: 'bigint',
  decimal: 'numeric',
  float: 'double precision',
  boolean: 'boolean',
  json: 'json',
  binary: 'bytea',
  date: 'date',
  timestamp: 'timestamp',
  timestamptz: 'timestamptz',
}

/** Types that every server has, and that a column from another server keeps. */
const PORTABLE = /^(uuid|interval|jsonb|inet|cidr|macaddr|time with(out)? time zone)(?=(\[\])?$)/

/** With no length or precision, so that a source which is widened later blocks nothing. */
export function columnType({ type, array, nativeType = '' }: Column): string {
  return `${PORTABLE.exec(nativeType)?.[0] ?? DECLARED[type]}${array ? '[]' : ''}`
}
