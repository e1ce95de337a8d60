import { existsSync, rmSync } from 'node:fs'
import { join } from 'node:path'
import pg from 'pg'
import { afterAll, beforeAll, inject, onTestFinished } from 'vitest'
import { freePort, skips, until } from './basics.js'
import { asOwner, BIN, serverDir } from './postgres-template.js'

export const lacksPostgres = (suite) => skips(suite, !BIN && 'PostgreSQL (initdb, pg_ctl and pgbench) is not installed')

/** Runs SQL on a connection of its own, and returns the last statement's rows with every value as text. */
export async function query(url, text, values = undefined) {
  const client = new pg.Client({
    connectionString: url,
    options: '-c TimeZone=UTC',
    types: { getTypeParser: () => String },
  })
  await client.on('error', () => {}).connect()
  const result = await client.query(text, values).finally(() => client.end())
  return [result].flat().at(-1).rows
}

/** A PostgreSQL server of its own on a spare loopback port. With `primary`, a standby of that one. */
export async function startPostgres(settings = {}, primary = undefined, template = inject('postgresTemplate')) {
  const dir = serverDir()
  const port = await freePort()
  const all = {
    port,
    listen_addresses: '127.0.0.1',
    unix_socket_directories: "''",
    wal_level: 'logical',
    max_replication_slots: 30,
    max_wal_senders: 30,
    fsync: 'off',
    ...settings,
  }
  const options = Object.entries(all)
    .map(([name, value]) => `-c ${name}=${value}`)
    .join(' ')
  const control = (...args) => asOwner(dir, 'pg_ctl', '-D', 'data', '-l', 'log', '-w', '-o', options, ...args)
  if (primary) asOwner(dir, 'pg_basebackup', '-D', 'data', '-R', '-c', 'fast', '-d', primary.url('postgres'))
  else asOwner(dir, 'cp', '-Rp', template, 'data')
  control('start')
  const url = (database, user = 'postgres') => `postgres://${user}@127.0.0.1:${port}/${database}`
  let count = 0
  return {
    dir,
    port,
    url,
    control,
    /** A new database, with `schema` run in it. Its slots go when the test ends. */
    async database(schema = '') {
      const name = `test${++count}`
      await query(url('postgres'), `CREATE DATABASE ${name}`)
      if (schema) await query(url(name), schema)
      const dropSlots = `SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE database = '${name}'`
      onTestFinished(async () => void (await until(() => query(url('postgres'), dropSlots), 2000).catch(() => {})))
      return { name, url: url(name), query: (text, values = undefined) => query(url(name), text, values) }
    },
    remove() {
      if (existsSync(join(dir, 'data/postmaster.pid'))) control('stop', '-m', 'immediate')
      rmSync(dir, { recursive: true, force: true })
    },
  }
}

/** One PostgreSQL server for a suite. */
export function usePostgres(settings = {}) {
  const server = {}
  beforeAll(async () => void Object.assign(server, await startPostgres(settings)))
  afterAll(() => server.remove?.())
  return server
}

export const postgresSource = ({ url }, more = {}) => ({
  plugin: 'postgres',
  config: { url, checkIntervalMs: 200, ...more },
})

export function postgresTarget({ url }, entities, { name = 'db', delivery = {}, config = {} } = {}) {
  return {
    name,
    plugin: 'postgres',
    config: { url, ...config },
    delivery: { retry: { minMs: 5, maxMs: 200 }, ...delivery },
    entities,
  }
}

export const sameTables = (...names) => names.map((name) => ({ source: `public.${name}`, target: `public.${name}` }))
