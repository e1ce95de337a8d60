import type { Cursor, Host, PreflightContext, Review, Source, TableId } from '../../sdk/index.js'
import { type ConnectionSettings, Sessions, withSession } from '../../sdk/kit/postgres.js'
import { sqlRows } from '../../sdk/sql/index.js'
import { readTablesById } from './catalog.js'
import { postgresDialect } from './dialect.js'
import { guardPublications } from './guard.js'
import { lsnOf, oldest, parseLsn, positionOf } from './lsn.js'
import { warningsOf } from './refusals.js'
import { reviewTables } from './review.js'
import { Slots, WAL_LEVEL } from './slots.js'
import { readPages } from './snapshot.js'
import { type StreamOptions, streamChanges } from './stream.js'
import { WaitingChanges } from './waiting.js'

export function openSource(settings: ConnectionSettings & { checkIntervalMs: number }, host: Host): Source {
  const sessions = new Sessions(settings)
  const slots = new Slots(host.id)
  const { rows, destroy } = sqlRows(postgresDialect(sessions, host.id), host)
  const stopGuard = guardPublications(sessions, slots.prefix, settings.checkIntervalMs, host.log)
  const waiting = new WaitingChanges(sessions, slots)
  const written = new Set<number>()
  let committed: readonly Cursor[] = []
  /** The readers and tables for which the server was last cleaned up. */
  let pruned: string | undefined

  host.metrics.gauge('courier_postgres_retained_wal_bytes', "The WAL that a lane's slot holds back.", async () => {
    const sql =
      'SELECT slot_name, pg_current_wal_lsn() - restart_lsn FROM pg_replication_slots WHERE starts_with(slot_name, $1)'
    return (await sessions.rows(sql, [slots.prefix])).map(([slot, bytes]) => ({
      labels: { slot: String(slot) },
      value: Number(bytes),
    }))
  })

  async function reviewAll(cursors: readonly Cursor[], signal: AbortSignal): Promise<Review[]> {
    const reviews = await sessions.use((session) => reviewTables({ session, slots, written }, cursors), signal)
    // If another table has taken the name of one, the old one is still published until the next clean-up.
    const isReplaced = reviews.some(({ lost, state }, index) => lost && state !== cursors[index]?.state)
    if (isReplaced && pruned !== undefined) pruned = ''
    return reviews
  }

  return {
    anchor: async (reader, table, signal) =>
      positionOf(await sessions.use((session) => slots.anchor(session, reader, table, signal), signal)),

    review: async (cursor, signal) => (await reviewAll([cursor], signal))[0] as Review,
    reviewAll,

    snapshot: (table, resumeAt, signal, key) => readPages(sessions, table, resumeAt, signal, key),
    peek: (cursor, signal) => waiting.peek(cursor, signal),
    waitingSince: (cursors) => waiting.lookUp(cursors),

    changes(cursors, signal) {
      const confirmed = (): bigint => lsnOf(oldest(committed.filter(({ reader }) => reader === cursors[0]?.reader)))
      const truncated = (table: TableId): void =>
        host.metrics.counter('courier_source_truncates_total', 'Truncates of a source table.', { table })()
      const met: StreamOptions['met'] = (table, position, at) =>
        waiting.met(cursors[0]?.reader ?? '', table, position, at)
      const { checkIntervalMs } = settings
      return streamChanges({ sessions, slots, checkIntervalMs, written, confirmed, truncated, met }, cursors, signal)
    },

    async commit(all) {
      committed = all
      waiting.forget(all)
      const needed = JSON.stringify(all.map(({ reader, table }) => [reader, table]).sort())
      // The first call comes as the hub starts, which a server that is down must not hold up.
      if (pruned !== undefined && pruned !== needed) await sessions.use((session) => slots.prune(session, all))
      pruned = pruned === undefined ? '' : needed
    },

    backlog: (cursors, count) =>
      sessions.use(async (session) => {
        const head = parseLsn(await session.value('SELECT pg_current_wal_flush_lsn()'))
        const backlogs = []
        for (const cursor of cursors) {
          const bytes = cursor.position === '' ? undefined : Math.max(0, Number(head - lsnOf(cursor.position)))
          backlogs.push({
            bytes,
            since: waiting.since(cursor),
            rows: count ? await slots.count(session, cursor) : undefined,
          })
        }
        return backlogs
      }),

    destroy: () => sessions.use((session) => slots.prune(session, [])).then(destroy),
    rows,
    close: () => Promise.all([stopGuard(), waiting.close()]).then(() => sessions.close()),
  }
}

export function preflightSource(
  settings: ConnectionSettings,
  { lanes, sourceTables = [] }: PreflightContext,
): Promise<{ faults: string[]; warnings: string[] }> {
  return withSession(settings, async (session) => {
    const { rows } = await session.query(`
      SELECT current_setting('server_version_num'), current_setting('wal_level'), quote_ident(current_user), quote_ident(current_database()),
        rolreplication OR rolsuper OR EXISTS (SELECT FROM pg_roles r WHERE r.rolname = 'rds_replication' AND pg_has_role(r.oid, 'USAGE')),
        has_database_privilege(current_database(), 'CREATE'), current_setting('max_slot_wal_keep_size', true),
        current_setting('max_replication_slots'), current_setting('max_wal_senders'),
        (SELECT count(*) FROM pg_replication_slots WHERE slot_name !~ '^courier_' OR database IS DISTINCT FROM current_database())
      FROM pg_roles WHERE rolname = current_user`)
    const [version, walLevel, user, database, replicates, creates, keepSize, maxSlots, maxSenders, used] = rows[0] ?? []
    const needed = Number(used) + lanes
    const raise = (setting: string, now: unknown): string | false =>
      Number(now) < needed &&
      `Each lane needs a slot and a sender. Run ALTER SYSTEM SET ${setting} = ${needed + 2}; and restart the server.`
    const errors = [
      Number(version) < 130000 && 'The source needs PostgreSQL 13 or later.',
      walLevel !== 'logical' && WAL_LEVEL,
      replicates !== 't' && `The user may not replicate. Run ALTER ROLE ${user} REPLICATION;`,
      creates !== 't' && `The user may not create a publication. Run GRANT CREATE ON DATABASE ${database} TO ${user};`,
      raise('max_replication_slots', maxSlots),
      raise('max_wal_senders', maxSenders),
    ]
    const unlimited =
      "max_slot_wal_keep_size is unlimited, so a stopped lane can fill the server's disk. To bound it: ALTER SYSTEM SET max_slot_wal_keep_size = '20GB'; and then SELECT pg_reload_conf();"
    const tables = [...(await readTablesById(session, sourceTables)).values()]
    const ofTables = tables.flatMap((table) => warningsOf(table, Number(version) >= 180000))
    return {
      faults: errors.filter((error) => error !== false),
      warnings: [...(keepSize === '-1' ? [unlimited] : []), ...ofTables],
    }
  })
}
