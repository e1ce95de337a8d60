import { setImmediate } from 'node:timers/promises'
import { columnValue, type Page, type Row, type TableId } from '../../sdk/index.js'
import { NEVER } from '../../sdk/kit/index.js'
import { Sessions, type TextRow } from '../../sdk/kit/postgres.js'
import { pageSql, quoteName, quoteNames } from '../../sdk/sql/index.js'
import { asSource, onlyTable, readTablesById } from './catalog.js'
import { lastFields, mapLines } from './copy-lines.js'
import { type Copied, copyOut, MAX_BYTES, nextLimit } from './copy-out.js'
import { parseLsn, positionOf } from './lsn.js'
import { rowReader } from './rows.js'

const PAGE_ROWS = 5000

export async function firstRows(settings: Sessions['settings'], id: TableId): Promise<readonly Row[]> {
  const sessions = new Sessions(settings)
  try {
    for await (const { rows } of readPages(sessions, id, undefined, NEVER)) return rows
    return []
  } finally {
    await sessions.close()
  }
}

/** Each page is a query of its own, so a copy holds back no vacuum and goes on after a crash. The next is read meanwhile. */
export async function* readPages(
  sessions: Sessions,
  id: TableId,
  resumeAt: string | undefined,
  signal: AbortSignal,
  only?: Row,
): AsyncGenerator<Page> {
  const table = await sessions.use(async (session) => (await readTablesById(session, [id])).get(id), signal)
  if (!table) throw new Error(`${id} doesn't exist.`)
  const { key } = asSource(table)
  const places = key.map((name) => table.columns.findIndex((column) => column.name === name))
  const columns = table.columns.map(({ name }) => name)
  const select = `SELECT ${quoteNames(columns)} FROM ${onlyTable(table)}`
  const [[estimate] = []] = await sessions.rows(
    'SELECT reltuples::bigint FROM pg_class WHERE oid = $1',
    [table.oid],
    signal,
  )
  const total = Number(estimate) > 0 ? Number(estimate) : undefined
  const read = rowReader(table.columns)
  const fetch = async (last: TextRow | undefined, limit: number): Promise<Copied & { asOf: string }> => {
    const copied = await sessions.use((session) => {
      const values = places.map(
        (place, index) => `${session.client.escapeLiteral(last?.[index] ?? '')}::${table.columns[place]?.cast}`,
      )
      const conditions = table.columns.flatMap(({ name, cast, type, array }) => {
        const value = only && columnValue(only, name)
        return typeof value === 'string' && !array && type !== 'json'
          ? `${quoteName(name)} = ${session.client.escapeLiteral(value)}::${cast}`
          : []
      })
      return copyOut(session, pageSql({ select, conditions, order: key.map(quoteName), last, limit }, values), limit)
    }, signal)
    const [[lsn] = []] = await sessions.rows('SELECT pg_current_wal_insert_lsn()', [], signal)
    return { ...copied, asOf: positionOf(parseLsn(lsn)) }
  }

  let last: TextRow | undefined = resumeAt ? JSON.parse(resumeAt) : undefined
  let limit = 10
  for (let next: ReturnType<typeof fetch> | undefined; ; ) {
    const { data, count, asOf } = await (next ?? fetch(last, limit))
    next = undefined
    if (count > 0) last = lastFields(data, places)
    limit = nextLimit(limit, count, data.length, PAGE_ROWS)
    // A huge row is let go of before the next is read.
    if (count > 0 && data.length <= MAX_BYTES) {
      next = fetch(last, limit)
      // The reader may stop before it asks for that page.
      next.catch(() => {})
      // This sends the query, so that the server works while these rows are read.
      await setImmediate()
    }
    yield {
      get rows() {
        return mapLines({ data, count }, read)
      },
      native: { columns, count, data },
      resumeAt: last ? JSON.stringify(last) : '',
      total,
      asOf,
    }
    if (count === 0) return
  }
}
