/** The application's side of the databases: the same few calls for SQLite and PostgreSQL. Every value is read as text. */
import { execFileSync } from 'node:child_process'
import { copyFileSync, existsSync } from 'node:fs'
import { join } from 'node:path'
import { setTimeout } from 'node:timers/promises'
import Sqlite from 'better-sqlite3'
import pg from 'pg'
import { until } from '../test/support/basics.js'
import { query, startPostgres } from '../test/support/postgres.js'
import { BIN, setup } from '../test/support/postgres-template.js'

const COLUMNS = 'n bigint, amount bigint, note text'
export const rowsTable = (name) => `CREATE TABLE ${name} (id bigint NOT NULL PRIMARY KEY, ${COLUMNS})`

/** Triggers that note each write to a table in order, where the table alone would show only the last. */
export function journalOf(name, dialect) {
  const note = (op) => {
    const row = op === 'DELETE' ? 'OLD' : 'NEW'
    return `INSERT INTO ${name}_journal (op, id, n, amount, note) VALUES ('${op}', ${row}.id, ${row}.n, ${row}.amount, ${row}.note)`
  }
  const trigger = (op) =>
    dialect === 'sqlite'
      ? `CREATE TRIGGER ${name}_${op} AFTER ${op} ON ${name} BEGIN ${note(op)}; END`
      : `CREATE FUNCTION ${name}_${op}() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN ${note(op)}; RETURN NULL; END $$;
        CREATE TRIGGER ${name}_${op} AFTER ${op} ON ${name} FOR EACH ROW EXECUTE FUNCTION ${name}_${op}()`
  const order =
    dialect === 'sqlite'
      ? 'place integer PRIMARY KEY'
      : 'place bigserial PRIMARY KEY, statement timestamptz DEFAULT statement_timestamp()'
  return `CREATE TABLE ${name}_journal (${order}, op text, id bigint, ${COLUMNS});
    ${['INSERT', 'UPDATE', 'DELETE'].map(trigger).join(';')}`
}

export function openSqlite(scope, path) {
  // A wait for the hub's lock would block the APIs and the clients, which share this thread.
  const db = new Sqlite(path, { timeout: 0 }).defaultSafeIntegers()
  db.pragma('journal_mode = WAL')
  db.pragma('synchronous = OFF')
  scope.defer(() => db.close())
  const asText = (row) =>
    Object.fromEntries(Object.entries(row).map(([name, value]) => [name, value?.toString() ?? null]))
  async function whenFree(work) {
    for (; ; await setTimeout(5)) {
      try {
        return work()
      } catch (error) {
        if (!/^SQLITE_BUSY/.test(error.code)) throw error
      }
    }
  }
  return {
    dialect: 'sqlite',
    schema: 'main',
    agent: { plugin: 'sqlite', config: { path } },
    rows: (sql) => whenFree(() => db.prepare(sql).all().map(asText)),
    commit: (sql) => whenFree(() => void db.transaction(() => db.exec(sql)).immediate()),
    async lock(whileLocked) {
      const other = new Sqlite(path, { timeout: 0 })
      await whenFree(() => other.exec('BEGIN IMMEDIATE'))
      await whileLocked().finally(() => other.close())
    },
  }
}

/** An error that says nothing of the statement: the connection is gone, or the server is stopping or starting. */
const isOutage = ({ code }) => !/^[0-9A-Z]{5}$/.test(code) || /^(08|57|EPIPE)/.test(code)

async function openPostgres(scope, server, name) {
  await query(server.url('postgres'), `CREATE DATABASE ${name}`)
  const types = { getTypeParser: () => String }
  const pool = new pg.Pool({ connectionString: server.url(name), max: 1, types }).on('error', () => {})
  pool.on('connect', (client) => client.on('error', () => {}))
  scope.defer(() => pool.end())
  await pool.query('CREATE TABLE commits (count bigint); INSERT INTO commits VALUES (0)')
  const rows = async (sql) => (await until(() => pool.query(sql), 120_000)).rows
  let commits = 0
  return {
    dialect: 'postgres',
    schema: 'public',
    agent: { plugin: 'postgres', config: { url: server.url(name, 'postgres:${env:DATABASE_PASSWORD}') } },
    rows,
    /** Commits exactly once, or throws. After a restart, a count in the same transaction tells whether it had committed. */
    async commit(sql) {
      for (commits++; ; ) {
        try {
          return void (await pool.query(`${sql}; UPDATE commits SET count = ${commits}`))
        } catch (error) {
          if (!isOutage(error) && error.code !== '40P01') throw error
          if (Number((await rows('SELECT count FROM commits'))[0].count) === commits) return
        }
      }
    },
  }
}

/** One server for the sources, the targets and the cluster. */
export async function startServer(scope) {
  if (!BIN) throw new Error('The soak needs PostgreSQL: initdb, pg_ctl and pgbench.')
  let template
  scope.defer(setup({ provide: (_name, path) => (template = path) }))
  const server = await startPostgres({ max_connections: 300 }, undefined, template)
  scope.defer(() => server.remove())
  const hasStopped = () => !existsSync(join(server.dir, 'data/postmaster.pid'))
  return Object.assign(server, {
    open: (name) => openPostgres(scope, server, name),
    /** Puts its data and its log among the run's files, to be searched and, after a failure, kept. */
    dumpInto(dir) {
      execFileSync(join(BIN, 'pg_dumpall'), ['-d', server.url('postgres'), '-f', join(dir, 'postgres.sql')])
      copyFileSync(join(server.dir, 'log'), join(dir, 'postgres.log'))
    },
    /** Counts each stop and each start, so it is odd while the server is away. */
    phase: 0,
    /** `immediate` is a crash. `fast` waits until each lane has confirmed its stream, so it may need that too. */
    async restart(mode, whileDown) {
      server.phase++
      server.control('stop', '-W', '-m', mode)
      await until(hasStopped, 5000).catch(() => server.control('stop', '-m', 'immediate'))
      await whileDown()
      server.control('start', '-W')
      await until(() => query(server.url('postgres'), 'SELECT 1'), 120_000)
      server.phase++
    },
  })
}
