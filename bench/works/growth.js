/** Each work compares a hub with another that has a tenth of something. */
import { ASSIGNED_IDS, courier, courierParking, msToRestart, runHub } from '../contenders/courier.js'
import { startFastApi } from '../fixtures/apis.js'
import { drainRates, toApi } from '../fixtures/drain.js'
import { interleave } from '../fixtures/rounds.js'
import { COLUMNS } from '../fixtures/row.js'
import { anonymousMib, until } from '../fixtures/scope.js'
import { startPostgres } from '../fixtures/servers.js'
import { sqliteTarget, valuesOf } from '../fixtures/tables.js'

/** `start(size)` returns a hub, and `rates(hubs)` measures its work. */
async function compare(size, { rounds }, start, rates) {
  const hubs = { Courier: await start(size), 'a tenth': await start(size / 10) }
  const ofWork = (await rates?.(hubs)) ?? []
  const ofStart = await interleave(hubs, Math.min(rounds, 2), async (hub) => ({
    'restart, ms': await msToRestart(hub),
    'memory, MiB': anonymousMib(hub.child),
  }))
  return [...ofWork, ...ofStart]
}

async function storedIds(scope, settings) {
  const api = await startFastApi(scope)
  async function start(size) {
    const hub = await courier(scope, { api, concurrency: 64, endpoint: ASSIGNED_IDS })
    // The keys of the measured rounds start at 0.
    await hub.load(size, undefined, 1_000_000)
    await toApi(api, { keysOf: () => 1 })(hub, size, 'The hub')
    return hub
  }
  const deliver = toApi(api, { keysOf: () => 1 })
  return compare(100_000, settings, start, (hubs) => drainRates(hubs, settings, { deliver, warmUp: 2000, most: 5000 }))
}

/** The rate is that of other rows, which flow past the parked ones. */
async function parkedRows(scope, settings) {
  const api = await startFastApi(scope, { refuses: true })
  async function start(size) {
    const hub = await courierParking(scope, { api, concurrency: 64 })
    await hub.load(size, undefined, 1_000_000)
    return Object.assign(hub, hub.passing)
  }
  return compare(50_000, settings, start, (hubs) => drainRates(hubs, settings, { deliver: toApi(api), most: 20_000 }))
}

/** Each pipeline copies a SQLite database of its own to another. */
function pipelines(scope, settings) {
  const pipelineOf = (_, index) => {
    const [{ plugin, config, table }, copy] = [sqliteTarget(scope), sqliteTarget(scope)]
    const targets = [{ name: 'copy', plugin, config: copy.config, entities: [{ source: table, target: table }] }]
    return { name: index === 0 ? 'bench' : `other${index}`, source: { plugin, config }, targets }
  }
  return compare(100, settings, (size) => runHub(scope, { pipelines: Array.from({ length: size }, pipelineOf) }))
}

/** Two servers with `size` tables each. `load(count, keys, first)` commits ten rows at a time, to each table in turn. */
async function manyTables(scope, size) {
  const [source, target] = await Promise.all([
    startPostgres(scope, undefined, ['wal_level=logical']),
    startPostgres(scope, undefined, ['wal_retrieve_retry_interval=100ms']),
  ])
  const tables = Array.from({ length: size }, (_, index) => `t${index}`)
  for (const { query } of [source, target])
    await query(tables.map((table) => `CREATE TABLE ${table} (${COLUMNS}, PRIMARY KEY (id))`).join(';'))
  const rowsIn = async ({ query }) =>
    (await query(`SELECT ${tables.map((table) => `(SELECT count(*) FROM ${table})`).join(' + ')} AS rows`)).rows[0].rows
  let marker = 0
  const mark = () => source.query('INSERT INTO t0 (id) VALUES ($1)', [--marker])
  const arrival = (id) =>
    until(async () => (await target.query('SELECT FROM t0 WHERE id = $1', [id])).rowCount, { everyMs: 10 })
  return {
    source,
    target,
    async load(count, _keys, first) {
      const insert = `INSERT INTO t%s SELECT ${valuesOf('n')} FROM generate_series($1, least($1 + 9, $2)) n`
      const last = first + count - 1
      await source.query(`DO $$ BEGIN FOR i IN ${first}..${last} BY 10 LOOP SET LOCAL synchronous_commit = off;
        EXECUTE replace($q$${insert}$q$, 't%s', 't' || i / 10 % ${size}) USING i::bigint, ${last}::bigint; COMMIT; END LOOP; END $$`)
      await mark()
    },
    async secondsToDrain(resume, name) {
      const started = performance.now()
      await resume()
      await arrival(marker)
      const seconds = (performance.now() - started) / 1000
      const [held, given] = [await rowsIn(target), await rowsIn(source)]
      if (held !== given) throw new Error(`${name} was given ${given} rows, and wrote ${held}.`)
      return seconds
    },
  }
}

/** It adds to `firstStarts` how long the empty tables took to be published, copied and streamed. */
async function courierOnTables(scope, size, firstStarts) {
  const { source, target, load, secondsToDrain } = await manyTables(scope, size)
  const entities = [{ source: 'public.*', target: 'public.*' }]
  const targets = [{ name: 'copy', plugin: 'postgres', config: { url: target.url }, entities }]
  const pipelines = [{ name: 'bench', source: { plugin: 'postgres', config: { url: source.url } }, targets }]
  const started = performance.now()
  // A status of many entities takes time that the start would lack.
  const hub = await runHub(scope, { pipelines }, { pollMs: size / 2 })
  firstStarts.push(performance.now() - started)
  return Object.assign(hub, { secondsToDrain, load: (...backlog) => hub.pause().then(() => load(...backlog)) })
}

async function subscriptionOnTables(scope, size) {
  const { source, target, load, secondsToDrain } = await manyTables(scope, size)
  await source.query('CREATE PUBLICATION bench FOR ALL TABLES')
  await target.query(`CREATE SUBSCRIPTION bench CONNECTION '${source.url}' PUBLICATION bench WITH (copy_data = false)`)
  return {
    secondsToDrain,
    resume: () => target.query('ALTER SUBSCRIPTION bench ENABLE'),
    async load(...backlog) {
      await target.query('ALTER SUBSCRIPTION bench DISABLE')
      await until(async () => (await source.query('SELECT FROM pg_replication_slots WHERE active')).rowCount === 0)
      await load(...backlog)
    },
  }
}

async function tables(scope, settings) {
  const [subscription, firstStarts] = [await subscriptionOnTables(scope, 300), []]
  const deliver = async ({ secondsToDrain, resume }, count, name) => count / (await secondsToDrain(resume, name))
  const rates = (hubs) =>
    drainRates({ ...hubs, subscription }, settings, { deliver, warmUp: 5000, least: 50_000, most: 50_000 })
  const results = await compare(300, settings, (size) => courierOnTables(scope, size, firstStarts), rates)
  return [...results, { figure: 'first start, ms', values: { Courier: firstStarts[0], 'a tenth': firstStarts[1] } }]
}

export const growthWorks = {
  'Growth to 300 tables, PostgreSQL to PostgreSQL': tables,
  'Growth to 100 pipelines': pipelines,
  'Growth to 100,000 stored ids': storedIds,
  'Growth to 50,000 parked rows': parkedRows,
}
