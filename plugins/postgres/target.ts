import { type Column, type Host, invalid, type Table, type TableId, type Target, tableId } from '../../sdk/index.js'
import { NEVER } from '../../sdk/kit/index.js'
import { unappliedCounter } from '../sql/messages.js'
import { POSITIONS_COLUMNS, POSITIONS_TABLE } from '../sql/positions.js'
import { quoteName, quoteNames } from '../sql/quote.js'
import { quoteTable } from '../sql/rows.js'
import { applyRun } from './apply.js'
import { columnDefinition, readTablesById } from './catalog.js'
import { type ConnectionSettings, classified, type Session, Sessions } from './connection.js'
import { postgresRows } from './rows.js'
import { type Destination, destinationOf, runsOf } from './runs.js'

const PLAN = { maxRows: 5000, maxBytes: 8 << 20, updatesKeys: true, defersChecks: true }
/** A column may have been widened or narrowed since, which no statement would fail on. */
const FRESH_MS = 5000

/** Whatever the server's default, a commit is on disk before it returns. Deferrable keys are checked at its end. */
const BEGIN = `BEGIN ISOLATION LEVEL READ COMMITTED; SET CONSTRAINTS ALL DEFERRED;
  SELECT set_config('synchronous_commit', 'on', true) WHERE current_setting('synchronous_commit') = 'off'`

export function addColumns(table: Table, columns: readonly Column[]): string {
  return `ALTER TABLE ${quoteTable(table)} ${columns.map((column) => `ADD COLUMN ${columnDefinition(column)}`).join(', ')};`
}

/** Asked first, since even IF NOT EXISTS needs the right to create. */
async function exists(session: Session, table: string): Promise<boolean> {
  return (await session.value('SELECT to_regclass($1)', [table])) !== null
}

async function create(session: Session, table: Table): Promise<void> {
  // Two lanes may come to create the same thing.
  await session.client.query(`BEGIN; SELECT pg_advisory_xact_lock(hashtext('${POSITIONS_TABLE}'))`)
  if ((await session.value('SELECT to_regnamespace($1)', [quoteName(table.schema)])) === null) {
    await session.query(`CREATE SCHEMA ${quoteName(table.schema)}`)
  }
  if (!(await exists(session, POSITIONS_TABLE)))
    await session.query(`CREATE TABLE ${POSITIONS_TABLE} ${POSITIONS_COLUMNS}`)
  if (!(await exists(session, quoteTable(table)))) {
    const long = [table, ...table.columns].find(({ name }) => Buffer.byteLength(name) > 63)
    if (long) throw new Error(`PostgreSQL would cut the name "${long.name}" to 63 bytes. Map it to a shorter one.`)
    const key = table.key.length > 0 ? [`PRIMARY KEY (${quoteNames(table.key)})`] : []
    await session.query(
      `CREATE TABLE ${quoteTable(table)} (${[...table.columns.map(columnDefinition), ...key].join(', ')})`,
    )
  }
  await session.query('COMMIT')
}

export function openTarget(settings: ConnectionSettings, host: Host): Target {
  const sessions = new Sessions(settings)
  const destinations = new Map<TableId, Destination>()
  const countUnapplied = unappliedCounter(host)
  let freshUntil = 0

  async function refresh(session: Session, ids: readonly TableId[]): Promise<void> {
    const found = await readTablesById(session, ids)
    for (const id of ids) {
      const table = found.get(id)
      if (table) destinations.set(id, destinationOf(table))
      else destinations.delete(id)
    }
  }

  function destinationFor(id: TableId): Destination {
    const destination = destinations.get(id)
    if (!destination) throw invalid(`${id} is gone, or is not an ordinary table.`)
    return destination
  }

  return {
    prepare: (table) =>
      sessions.use(async (session) => {
        await session.within(NEVER, () => create(session, table))
        await refresh(session, [tableId(table)])
        destinationFor(tableId(table))
        return PLAN
      }),

    write: (writes, { lane, receipt, signal }) =>
      sessions
        .use(async (session) => {
          if (performance.now() > freshUntil) {
            await refresh(session, [...destinations.keys()])
            freshUntil = performance.now() + FRESH_MS
          }
          const runs = runsOf(writes, destinationFor)
          await session.within(signal, () => session.client.query(BEGIN))
          // First, so that it waits for an earlier try whose connection was lost. If that one was committed, this is done.
          const sql = `INSERT INTO ${POSITIONS_TABLE} AS p VALUES ($1, $2, $3)
            ON CONFLICT (agent, lane) DO UPDATE SET receipt = $3 WHERE p.receipt <> $3`
          const repeated = receipt !== undefined && (await session.query(sql, [host.id, lane, receipt])).rowCount === 0
          let unapplied = 0
          for (const run of repeated ? [] : runs) unapplied += await applyRun(session, run)
          await session.query('COMMIT')
          countUnapplied(unapplied)
        }, signal)
        .catch((error) => Promise.reject(classified(error))),

    // FOR UPDATE waits for a commit that a crashed hub left under way.
    async receipt(lane) {
      const [found] = await sessions.rows(
        `SELECT receipt FROM ${POSITIONS_TABLE} WHERE agent = $1 AND lane = $2 FOR UPDATE`,
        [host.id, lane],
      )
      return found?.[0] ?? undefined
    },

    destroy: () =>
      sessions.use(async (session) => {
        if (!(await exists(session, POSITIONS_TABLE))) return
        await session.query(`DELETE FROM ${POSITIONS_TABLE} WHERE agent = $1`, [host.id])
      }),

    rows: postgresRows(sessions),
    close: () => sessions.close(),
  }
}
