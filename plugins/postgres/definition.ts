/** A snapshot of the catalog entries that affect a table's rows. A review compares two of them to find migrations. */
import { type Position, type TableId, tableId } from '../../sdk/index.js'
import type { Session } from '../../sdk/kit/postgres.js'
import { asSource, type PgTable, readTablesById } from './catalog.js'
import { parseLsn, positionOf } from './lsn.js'
import { type Publication, readPublication } from './publication.js'

export interface ColumnDefinition {
  readonly number: number
  readonly name: string
  readonly type: number
  /** The type under its domains, or that of its items. */
  readonly base: number
  /** The transaction that last wrote its catalog row, as every `ALTER COLUMN` does. */
  readonly version: number
  /** For a generated column: a hash of its expression, and of those that partitions have instead. */
  readonly expression?: string
  readonly virtual?: true
  /** Rows that are older than the column get its default from the catalog. */
  readonly defaulted?: true
  /** The labels of the enums within its type, by their OIDs. */
  readonly labels?: Readonly<Record<string, string>>
  /** The fields of the composite types within its type. */
  readonly fields?: string
}

/** The table, or a partition at any level. */
export interface Part {
  readonly oid: number
  readonly schema: string
  readonly name: string
  readonly parent?: number
  /** The transaction that attached it to its parent. */
  readonly attachedBy?: number
  /** Its data file, which `TRUNCATE` and every rewrite replace. Absent if it has none. */
  readonly file?: number
  /** The table of its large values. A rewrite by `ALTER TABLE` replaces it, and `VACUUM FULL` and `TRUNCATE` don't. */
  readonly toast?: number
  /** It is unlogged or foreign. */
  readonly unlogged?: true
}

export interface Definition {
  readonly oid: number
  readonly columns: readonly ColumnDefinition[]
  /** The numbers of the dropped columns. */
  readonly dropped: readonly number[]
  readonly key: readonly number[]
  /** The OIDs of the constraints and indexes that keep the key unique. A `REINDEX CONCURRENTLY` keeps that of a constraint. */
  readonly unique: readonly number[]
  readonly parts: readonly Part[]
  /** The lane's publication, if that holds the table and streams all of it. */
  readonly publication?: Omit<Publication, 'members' | 'complete'> & { readonly member: number }
}

export interface Described {
  readonly table: PgTable
  readonly definition: Definition
}

export interface Catalog {
  /** A table that doesn't exist is left out. */
  readonly tables: ReadonlyMap<TableId, Described>
  /** All transactions with a lower id had ended when the catalog was read. */
  readonly horizon: number
  /** Every transaction that the catalog shows committed before this. */
  readonly position: Position
}

type Listed = Omit<Definition, 'key' | 'unique'> & { indexes: { oid: number; columns: number[] }[] }

/** It takes no lock, so it never waits for a migration. */
const DEFINITIONS = `
  WITH RECURSIVE tree (root, oid, parent, attached) AS (
    SELECT oid, oid, NULL::oid, NULL::text FROM unnest($1::oid[]) oid
    UNION ALL SELECT root, inhrelid, inhparent, i.xmin::text FROM tree JOIN pg_inherits i ON inhparent = tree.oid
      JOIN pg_class c ON c.oid = inhrelid WHERE c.relispartition AND to_jsonb(i) ->> 'inhdetachpending' IS DISTINCT FROM 'true'),
  within (outermost, oid, depth, plain) AS (
    SELECT DISTINCT atttypid, atttypid, 0, true FROM pg_attribute WHERE attrelid = ANY ($1) AND attnum > 0
    UNION SELECT outermost, inner_type, depth + 1, plain AND t.typtype IN ('b', 'd') FROM within JOIN pg_type t USING (oid), LATERAL (
      SELECT t.typbasetype UNION SELECT t.typelem WHERE t.typlen = -1
      UNION SELECT rngsubtype FROM pg_range r WHERE t.oid IN (rngtypid, (to_jsonb(r) ->> 'rngmultitypid')::oid)
      UNION SELECT atttypid FROM pg_attribute WHERE attrelid = t.typrelid AND attnum > 0) types (inner_type) WHERE inner_type <> 0),
  inherited AS MATERIALIZED (
    SELECT root, attname, bool_or(atthasmissing) AS defaulted,
      md5(string_agg(DISTINCT regexp_replace(adbin::text, ':(location|varattno|varattnosyn) -?\\d+', '', 'g'), '')) AS expression
    FROM tree JOIN pg_attribute ON attrelid = tree.oid LEFT JOIN pg_attrdef ON adrelid = attrelid AND adnum = attnum AND attgenerated <> ''
    WHERE atthasmissing OR attgenerated <> '' GROUP BY root, attname)
  SELECT json_strip_nulls(json_build_object('oid', c.oid::bigint,
    'columns', (SELECT coalesce(json_agg(json_build_object('number', attnum, 'name', a.attname, 'type', atttypid::bigint,
        'base', (SELECT oid::bigint FROM within WHERE outermost = atttypid AND plain ORDER BY depth DESC LIMIT 1),
        'version', a.xmin::text::bigint, 'virtual', nullif(attgenerated = 'v', false), 'defaulted', nullif(defaulted, false),
        'expression', expression || (SELECT md5(adbin::text) FROM pg_attrdef WHERE adrelid = c.oid AND adnum = attnum),
        'labels', (SELECT json_object_agg(e.oid, enumlabel) FROM within w JOIN pg_enum e ON enumtypid = w.oid WHERE outermost = atttypid),
        'fields', (SELECT string_agg(f.attrelid || '.' || f.attnum, ' ' ORDER BY f.attrelid, f.attnum) FROM within JOIN pg_type t USING (oid)
          JOIN pg_attribute f ON f.attrelid = t.typrelid AND f.attnum > 0 AND NOT f.attisdropped WHERE outermost = a.atttypid))
        ORDER BY attnum), '[]')
      FROM pg_attribute a LEFT JOIN inherited i ON root = c.oid AND i.attname = a.attname WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped),
    'dropped', ARRAY(SELECT attnum FROM pg_attribute WHERE attrelid = c.oid AND attisdropped ORDER BY 1),
    'indexes', ARRAY(SELECT json_build_object('oid', coalesce(k.oid, indexrelid)::bigint, 'columns', indkey[:indnkeyatts - 1])
      FROM pg_index LEFT JOIN pg_constraint k ON conrelid = indrelid AND conindid = indexrelid AND contype IN ('p', 'u')
      WHERE indrelid = c.oid AND indisunique AND indisvalid AND indpred IS NULL ORDER BY coalesce(k.oid, indexrelid)),
    'parts', (SELECT json_agg(json_build_object('oid', p.oid::bigint, 'schema', nspname, 'name', p.relname, 'parent', parent::bigint,
        'attachedBy', attached::bigint, 'file', nullif(p.relfilenode, 0)::bigint, 'toast', nullif(p.reltoastrelid, 0)::bigint,
        'unlogged', nullif(p.relkind = 'f' OR p.relkind = 'r' AND p.relpersistence <> 'p', false)) ORDER BY p.oid)
      FROM tree JOIN pg_class p USING (oid) JOIN pg_namespace n ON n.oid = p.relnamespace WHERE root = c.oid)))
  FROM pg_class c WHERE c.oid = ANY ($1)`

/** Reads these tables, and their place in a publication, as of one moment. */
export async function readCatalog(
  session: Session,
  publicationName: string,
  ids: readonly TableId[],
): Promise<Catalog> {
  await session.query('BEGIN ISOLATION LEVEL REPEATABLE READ')
  const found = [...(await readTablesById(session, ids)).values()]
  const { rows } = await session.query(DEFINITIONS, [found.map(({ oid }) => oid)])
  const { members, complete, ...publication } = (await readPublication(session, publicationName)) ?? {}
  const moment = 'SELECT pg_snapshot_xmin(pg_current_snapshot()), pg_current_wal_insert_lsn()'
  const [[horizon, lsn] = []] = (await session.query(moment)).rows
  await session.query('COMMIT')

  const listed = new Map(rows.map(([json]): Listed => JSON.parse(String(json))).map((one) => [one.oid, one]))
  const tables = found.map((table): [TableId, Described] => {
    const key = asSource(table).key.flatMap(
      (name) => table.columns.find((column) => column.name === name)?.number ?? [],
    )
    const member = complete && members?.[table.oid]
    const place = member ? { publication: { ...publication, member } } : {}
    const { indexes, ...rest } = listed.get(table.oid) as Listed
    const unique = indexes.flatMap(({ oid, columns }) => (columns.every((number) => key.includes(number)) ? oid : []))
    const definition = { ...rest, key, unique, ...place } as Definition
    return [tableId(table), { table, definition }]
  })
  return { tables: new Map(tables), horizon: Number(horizon), position: positionOf(parseLsn(lsn)) }
}
