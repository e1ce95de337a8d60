import { readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { COLUMNS, FIRST_ID, rowsFrom } from '../fixtures/row.js'
import { freePort, until } from '../fixtures/scope.js'
import { startPostgres } from '../fixtures/servers.js'
import { NARROW } from '../fixtures/shapes.js'
import { valuesOf } from '../fixtures/tables.js'

export const CLI = new URL('../../dist/cli.js', import.meta.url).pathname
const BULK_BYTES = 800_000

/** The built `courier run`. Its pipeline, where it has one, is named `bench`. A start asks for its status every `pollMs`. */
export async function runHub(scope, config, { env, pollMs = 25 } = {}) {
  const dir = scope.folder()
  const write = (changes) =>
    writeFileSync(join(dir, 'courier.yaml'), JSON.stringify({ admin: { port: 0 }, ...config, ...changes }))
  const read = (file) => JSON.parse(readFileSync(join(dir, file)))
  async function admin(method, path) {
    const { url, token } = read('data/admin.json')
    const response = await fetch(`${url}${path}`, { method, headers: { authorization: `Bearer ${token}` } })
    if (!response.ok) throw new Error(await response.text())
    return response.status === 204 ? undefined : response.json()
  }
  const entities = (pipeline = 'bench') => admin('GET', `/pipelines/${pipeline}/entities-status`)
  const hub = {
    dir,
    read,
    admin,
    entities,
    pause: () => admin('POST', '/pipelines/bench/pause'),
    resume: () => admin('POST', '/pipelines/bench/resume'),
    stored: async () => (await entities()).reduce((sum, { lag = 0 }) => sum + lag, 0),
    /** Returns the report of the one entity. */
    async verify() {
      const path = '/pipelines/bench/agents/copy/verify'
      const { id } = await admin('POST', path)
      const finished = async () => (await admin('GET', path)).find(({ report }) => report?.id === id)
      return (await until(finished, { everyMs: 20 })).report
    },
    reload(pipelines) {
      write({ pipelines })
      return admin('POST', '/reload')
    },
    async start() {
      const flags = process.env.COURIER_BENCH_NODE_FLAGS?.split(' ') ?? []
      hub.child = scope.launch(process.execPath, [...flags, CLI, 'run'], { cwd: dir, env, stdio: 'ignore' })
      const settled = ({ state }) => state === 'streaming' || state === 'paused'
      // A pattern has no entities until it has been matched.
      const areSettled = (all) => all.length > 0 && all.every(settled)
      await until(() => hub.child.exitCode !== null || admin('GET', '/pipelines'), { everyMs: 10 })
      if (hub.child.exitCode !== null) throw new Error(`The hub ended with code ${hub.child.exitCode} as it started.`)
      for (const { name } of config.pipelines.filter(({ targets }) =>
        targets?.some(({ entities }) => entities?.length),
      ))
        await until(async () => areSettled(await entities(name)), { everyMs: pollMs, timeoutMs: 120_000 })
    },
  }
  write()
  await hub.start()
  return hub
}

export async function msToRestart(hub) {
  await hub.child.stop()
  const started = performance.now()
  await hub.start()
  return performance.now() - started
}

/** The `endpoint` of an API that chooses its records' ids. */
export const ASSIGNED_IDS = {
  routes: { Insert: { httpVerb: 'POST', pathTemplate: '/records' } },
  remoteId: { field: 'id' },
}

/** `endpoint` and `entity` add to the settings of each. */
function apiTarget(baseUrl, { concurrency = 1, shape = NARROW, keyInBody, endpoint, entity, delivery }, tables) {
  const isInPath = (name) => name === 'id' && !keyInBody
  const bindings = shape.bindings.map(({ name, type }) => ({ name, type, location: isInPath(name) ? 'PATH' : 'BODY' }))
  const endpoints = [{ name: 'orders', httpVerb: 'PUT', pathTemplate: '/orders/{id}', bindings, ...endpoint }]
  return {
    plugin: 'courier',
    config: { courier: { collections: [{ name: 'api', baseUrl, endpoints }] } },
    delivery: { concurrency, ...delivery },
    entities: tables.map((source) => ({ source, target: 'api.orders', ...entity })),
  }
}

const databaseTarget = ({ plugin, config, table }, tables) => ({
  plugin,
  config,
  entities: tables.map((source) => ({ source, target: table })),
})

/** A hub that delivers these tables of a source to an `api` or a `database`. With neither, its target is paused. */
export async function courierOn(scope, options, source, tables) {
  const { api, database, env, cluster, history } = options
  const baseUrl = api?.url ?? `http://127.0.0.1:${await freePort()}`
  const target = database ? databaseTarget(database, tables) : apiTarget(baseUrl, options, tables)
  const pipelines = [{ name: 'bench', source, targets: [{ name: 'api', ...target }] }]
  const hub = await runHub(scope, { cluster, history, allowEgress: [new URL(baseUrl).host], pipelines }, { env })
  if (!api) await hub.pause()
  return hub
}

export async function courier(scope, options) {
  const { identity, perRequest = 1, limits, shape = NARROW } = options
  const perBulk = Math.floor(BULK_BYTES / JSON.stringify(shape.rowOf(FIRST_ID)).length)
  const inboundPort = await freePort()
  const endpoints = ['orders', 'bulk'].map((name) => ({
    name,
    bindings: shape.bindings,
    keyBindings: ['id'],
    bulk: name === 'bulk',
  }))
  const source = {
    plugin: 'courier',
    tokens: [{ name: 'bench', outputFile: 'token.json' }],
    config: {
      inboundPort,
      inboundTlsKeystorePath: identity,
      ...limits,
      courier: { collections: [{ name: 'bench', endpoints }] },
    },
  }
  const hub = await courierOn(scope, options, source, ['bench.orders', 'bench.bulk'])
  const root = `${identity ? 'https' : 'http'}://127.0.0.1:${inboundPort}/bench`
  const { token } = hub.read('token.json')
  return Object.assign(hub, {
    url: `${root}/${perRequest > 1 ? 'bulk' : 'orders'}`,
    token,
    async load(count, keys, first = 0) {
      await hub.pause()
      let next = 0
      const post = async () => {
        while (next < count) {
          const body = JSON.stringify(rowsFrom(first + next, Math.min(perBulk, count - next), keys, shape.rowOf))
          next += perBulk
          const response = await fetch(`${root}/bulk`, {
            method: 'POST',
            body,
            headers: { authorization: `Bearer ${token}` },
          })
          const text = await response.text()
          if (response.status !== 202) throw new Error(text)
        }
      }
      // A database's round ends with the last row, so there the rows must be in order.
      await Promise.all(options.database ? [post()] : [post(), post()])
    },
  })
}

const EXPRESSIONS = {
  customer: { expr: 'customer + " " + sku' },
  currency: { expr: 'quantity == 1 ? "EUR" : "USD"' },
  total: { expr: 'decimal(total) / 100' },
  note: { expr: 'formatTime(placed, "dd/MM/yyyy", "Europe/Rome")' },
}

/** Four of the nine columns are computed. */
export const courierComputing = (scope, options) => courier(scope, { ...options, entity: { columns: EXPRESSIONS } })

/** Its `load` has the API refuse the rows, and its `resume` replays them. `passing` has those two for rows that are not refused. */
export async function courierParking(scope, options) {
  const hub = await courier(scope, { ...options, delivery: { onRejected: 'park', maxParked: 100_000 } })
  const passing = { load: hub.load, resume: hub.resume }
  const parked = async () => (await hub.entities()).reduce((sum, entity) => sum + (entity.parked ?? 0), 0)
  return Object.assign(hub, {
    passing,
    async load(count, keys, first) {
      await until(async () => (await parked()) === 0)
      await passing.load(count, keys, first)
      await options.api.whileRefusing(async () => {
        await passing.resume()
        await until(async () => (await parked()) === count && (await hub.stored()) === 0, { everyMs: 200 })
      })
    },
    resume: () => hub.admin('POST', '/pipelines/bench/agents/api/parked/replay'),
  })
}

/** One node of a cluster, on a server with its defaults. */
export async function courierCluster(scope, options) {
  const { url } = await startPostgres(scope, options.env)
  return courier(scope, { ...options, cluster: { postgres: url }, env: { COURIER_MASTER_KEY: 'for the benchmark' } })
}

/** Its rows are changes to a table, ten in each transaction. */
export async function courierOnPostgres(scope, options) {
  const { url, query } = await startPostgres(scope, undefined, ['wal_level=logical'])
  await query(`CREATE TABLE orders (${COLUMNS}, PRIMARY KEY (id))`)
  const hub = await courierOn(scope, options, { plugin: 'postgres', config: { url } }, ['public.orders'])
  let loaded = 0
  return Object.assign(hub, {
    async load(count) {
      await hub.pause()
      const [first, last] = [FIRST_ID + loaded, FIRST_ID + loaded + count - 1]
      loaded += count
      await query(`DO $$ BEGIN FOR i IN ${first}..${last} BY 10 LOOP
        PERFORM set_config('synchronous_commit', CASE WHEN i + 10 > ${last} THEN 'on' ELSE 'off' END, true);
        INSERT INTO orders SELECT ${valuesOf('n')} FROM generate_series(i::bigint, least(i + 9, ${last})) n; COMMIT;
      END LOOP; END $$`)
    },
  })
}

/** A replicator, as `replicators.js` describes. The hub runs throughout, and gains and loses a pipeline. */
export async function courierReplicator(scope, history) {
  const hub = await runHub(scope, { history, pipelines: [] })
  return {
    pause: hub.pause,
    resume: hub.resume,
    verify: hub.verify,
    attach(source, { plugin, config, table }) {
      const targets = [{ name: 'copy', plugin, config, entities: [{ source: source.table, target: table }] }]
      return hub.reload([{ name: 'bench', source: { plugin: source.plugin, config: source.config }, targets }])
    },
    detach: () => hub.reload([]),
  }
}
