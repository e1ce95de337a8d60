import { spawnSync } from 'node:child_process'
import { readFileSync, rmSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { describe, expect, onTestFinished, test, vi } from 'vitest'
import { describeDuration, parseDuration } from '../../../src/common/durations.js'
import { createHub } from '../../../src/index.js'
import { startApi } from '../../support/api.js'
import { lacks, ROOT, sql, tempDir, until } from '../../support/basics.js'
import {
  httpSource,
  httpTarget,
  onePipeline,
  orderEntities,
  sqliteSource,
  sqliteTarget,
} from '../../support/configs.js'
import { startHub } from '../../support/hub.js'
import { lacksPostgres, postgresSource, query, startPostgres } from '../../support/postgres.js'
import { courier, runHub, writeConfig } from '../../support/process.js'

const toApi = (api, delivery = {}) =>
  onePipeline(httpSource(), [httpTarget(api, orderEntities('crm.orders'), { delivery })])
const agesOf = async ({ entities }) => (await entities()).map(({ lagSeconds }) => lagSeconds)

/** The first entity of the hub gets one change from `write`, and the second none. */
async function expectAges(first, api, write) {
  await first.drained()
  await expect.poll(() => agesOf(first)).toEqual([0, 0])
  await first.hub.pause('p')
  const before = Date.now()
  await write(first)
  await until(async () => (await agesOf(first))[0] > 1)
  api.respond = () => 503
  const running = await first.restart()
  const expectOld = async () => {
    const [age, idle] = await agesOf(running)
    // SQLite's changes share a date with any that came in the second before.
    expect([age > 1, age <= (Date.now() - before) / 1000 + 1.1, idle]).toEqual([true, true, 0])
  }
  await until(() => expectOld().then(() => true))
  expect((await running.hub.trace('p', { key: { id: 7 } })).changes).toMatchObject([
    { state: 'waiting', key: { id: '7' } },
  ])
  await running.hub.resume('p')
  await running.failing(/503/)
  await expectOld()
  api.respond = () => 204
  await expect.poll(() => agesOf(running)).toEqual([0, 0])
  return running
}

const twoTables = (schema) => ['a', 'b'].map((name) => ({ source: `${schema}.${name}`, target: 'crm.orders' }))
const TABLES = ['a', 'b'].map((name) => `CREATE TABLE ${name} (id INTEGER PRIMARY KEY, note TEXT)`)

test("an HTTP Source's lag in seconds holds while paused, across a restart and in an outage", async () => {
  const api = await startApi()
  const config = onePipeline(httpSource(), [httpTarget(api, orderEntities('crm.orders').slice(0, 2))])
  await expectAges(await startHub(config), api, ({ send }) => send('POST', '/shop/orders/7', {}))
})

test('after the clock has stepped back, sequences still rise across a restart, and waiting rows still age', async () => {
  const api = await startApi()
  const first = await startHub(toApi(api))
  const now = Date.now
  const clock = vi.spyOn(Date, 'now').mockImplementation(() => now() + 3_600_000)
  onTestFinished(() => clock.mockRestore())
  const post = async ({ send }) => (await send('POST', '/shop/orders/7', {})).json.sequence
  const sequences = [await post(first)]
  await first.drained()
  clock.mockRestore()
  sequences.push(await post(first))
  await first.drained()
  const running = await first.restart()
  await running.hub.pause('p')
  sequences.push(await post(running))
  await until(async () => (await agesOf(running))[0] > 0.5)
  await running.hub.resume('p')
  await running.drained()
  expect(sequences.slice(1).map((sequence, place) => sequence > sequences[place])).toEqual([true, true])
  expect(api.calls.map(({ headers }) => Number(headers['courier-position']))).toEqual(sequences)
})

test("SQLite's lag in seconds holds while paused, across a restart and in an outage", async () => {
  const [api, dir] = [await startApi(), tempDir()]
  for (const text of TABLES) sql(join(dir, 'source.db'), text)
  const running = await startHub(onePipeline(sqliteSource(), [httpTarget(api, twoTables('main'))]), { dir })
  await expectAges(running, api, () => sql(join(dir, 'source.db'), "INSERT INTO a VALUES (7, 'x')"))
})

test.skipIf(lacksPostgres('lag with PostgreSQL'))(
  "PostgreSQL's lag in seconds holds while paused, across a restart and in an outage, and is unknown while it is down",
  async () => {
    const [api, server] = [await startApi(), await startPostgres()]
    onTestFinished(() => server.remove())
    const database = { url: server.url('postgres') }
    await query(database.url, TABLES.join(';'))
    const first = await startHub(onePipeline(postgresSource(database), [httpTarget(api, twoTables('public'))]))
    const running = await expectAges(first, api, () => query(database.url, "INSERT INTO a VALUES (7, 'x')"))
    server.control('stop', '-m', 'immediate')
    await running.failing(/./)
    for (const entity of await running.entities())
      expect([entity.lag, entity.lagBytes, entity.lagSeconds]).toEqual([undefined, undefined, undefined])
  },
)

test('--max-lag fails past its limit, and the metrics show the age, the pause and the state', async () => {
  const running = await runHub(writeConfig(tempDir(), toApi(await startApi())))
  await running.drained()
  await running.admin('POST', '/pipelines/p/pause')
  await running.send('POST', '/shop/orders/1', {})
  const check = (limit) => courier(running.dir, 'status', '--check', '--max-lag', limit)
  expect((await check('5m')).code).toBe(0)
  expect(await check('0s')).toMatchObject({ code: 1, stderr: expect.stringMatching(/shop.create.*past --max-lag/) })
  expect(await check('5')).toMatchObject({ code: 2, stderr: expect.stringContaining('with a unit') })
  const { text } = await running.admin('GET', '/metrics')
  expect(text).toMatch(/^courier_lag_seconds\{.*entity="shop.create -> crm.orders"\} (?!0$)/m)
  expect(text).toMatch(/^courier_paused\{pipeline="p",agent="api"\} 1$/m)
  expect(text).toMatch(/^courier_entity_state\{.*state="paused"\} 1$/m)
  expect(text).toMatch(/^courier_entity_state\{.*state="streaming"\} 0$/m)
})

test('durations are read with their units, and written in the two largest', () => {
  expect(['90s', '1h30m', ' 1.5 h', '2d', '5', '5ms', '-1m', ''].map(parseDuration)).toEqual([
    90,
    5400,
    5400,
    172_800,
    ...Array(4),
  ])
  expect([0.2, 59, 61, 3601, 90_061].map(describeDuration)).toEqual(['0s', '59s', '1m1s', '1h', '1d1h'])
})

test('in an outage at a concurrency above 1, no entity of the lane stays streaming', async () => {
  const api = await startApi(() => 503)
  const running = await startHub(toApi(api, { concurrency: 8 }))
  await running.send('POST', '/shop/orders/1', {})
  await running.failing(/503/)
  expect((await running.entities()).map(({ state }) => state)).toEqual(['error', 'error', 'error'])
  api.respond = () => 204
  await running.drained()
})

test('a pipeline with a parked row needs attention, and its counts last through a change of its entities', async () => {
  const api = await startApi(({ body }) => (body.includes('bad') ? 422 : 204))
  const dir = writeConfig(tempDir(), toApi(api, { onRejected: 'park' }))
  const running = await runHub(dir)
  await running.send('POST', '/shop/orders/1', { note: 'good' })
  await running.send('POST', '/shop/orders/2', { note: 'bad' })
  await running.drained()
  const [advice] = (await running.admin('GET', '/pipelines/p')).json.attention
  expect((await courier(dir, .../run "courier (.*)"/.exec(advice)[1].split(' '))).stdout).toContain('rejected')
  writeConfig(dir, toApi(api, { onRejected: 'park', concurrency: 2 }))
  await running.admin('POST', '/reload')
  expect((await running.entities())[0].counts).toMatchObject({ delivered: 1, parked: 1 })
})

test('after a restart, an entity is starting until its tables have been checked', async () => {
  let reachable = Promise.resolve()
  const agent = { prepare: async () => ({ maxRows: 1 }), write: async () => {}, close: async () => {} }
  const open = () => reachable.then(() => agent)
  const target = { settings: { type: 'object' }, evolves: true, discover: async () => [], open }
  const plugins = [{ name: 'slow', apiVersion: 1, target }]
  const entities = [{ source: 'shop.replace', target: 'slow.orders' }]
  const config = onePipeline(httpSource(), [{ name: 'slow', plugin: 'slow', entities }])
  const first = await startHub(config, { plugins })
  await first.drained()
  await first.hub.stop()

  let connect
  reachable = new Promise((resolve) => (connect = resolve))
  // The hub warns of this file after it has taken the configuration, and before it has loaded the targets.
  rmSync(join(first.dir, 'client-token.json'))
  let early
  const write = (line) => {
    if (line.includes('client-token.json')) early ??= hub.status()
  }
  const hub = await createHub({ config, baseDir: first.dir, plugins, log: { destination: { write } } })
  onTestFinished(() => Promise.all([connect(), hub.stop()]))
  const statesIn = async (status) => (await status).pipelines[0].entities.map(({ state }) => state)
  await hub.start()
  expect([await statesIn(early), await statesIn(hub.status())]).toEqual([['starting'], ['starting']])
  connect()
  await expect.poll(() => statesIn(hub.status())).toEqual(['streaming'])
})

test('a SQLite source whose file has gone has no known lag', async () => {
  const dir = tempDir()
  sql(join(dir, 'source.db'), TABLES[0])
  const entities = [{ source: 'main.a', target: 'main.a' }]
  const first = await startHub(onePipeline(sqliteSource(), [sqliteTarget(entities)]), { dir })
  await first.drained()
  await first.hub.stop()
  rmSync(join(dir, 'source.db'))
  const again = await first.restart()
  await again.failing(/source.db doesn't exist/)
  expect((await again.entities()).map(({ lag, lagSeconds }) => [lag, lagSeconds])).toEqual([[undefined, undefined]])
})

test('a snapshot shows an estimate of the time that is left', async () => {
  const [api, dir] = [await startApi(() => (api.calls.length > 1500 ? null : 204)), tempDir()]
  sql(join(dir, 'source.db'), TABLES[0])
  sql(
    join(dir, 'source.db'),
    "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 5000) INSERT INTO a SELECT i, '' FROM n",
  )
  const config = onePipeline(
    sqliteSource(),
    [httpTarget(api, twoTables('main').slice(0, 1), { delivery: { concurrency: 16 } })],
    { shutdownTimeoutMs: 1 },
  )
  const running = await startHub(config, { dir })
  await until(async () => (await running.entities())[0].snapshot.secondsLeft > 0)
  expect((await running.entities())[0].snapshot.total).toBe(5000)
})

test("a hub whose listening source can't be opened is unhealthy until it opens", async () => {
  let isBroken = true
  const agent = { anchor: async () => '', changes: async function* () {}, close: async () => {} }
  const table = { schema: 's', name: 't', key: ['id'], columns: [{ name: 'id', type: 'text', nullable: false }] }
  const open = async () => (isBroken ? Promise.reject(new Error('the disk is away')) : agent)
  const plugin = {
    name: 'shut',
    apiVersion: 1,
    source: { settings: { type: 'object' }, discover: async () => [table], open },
  }
  const config = onePipeline({ plugin: 'shut', config: {} }, [sqliteTarget([{ source: 's.t', target: 'main.t' }])])
  const { hub } = await startHub(config, { plugins: [plugin] })
  expect((await hub.status()).trouble).toBe("The source can't be opened: the disk is away")
  isBroken = false
  await expect.poll(async () => (await hub.status()).trouble).toBeUndefined()
})

const PROMTOOL = process.env.PROMTOOL ?? 'promtool'

describe.skipIf(lacks('the alert rules', PROMTOOL))('the alert rules', () => {
  const rules = join(ROOT, 'docs/alerts.yml')
  const promtool = (...args) => spawnSync(PROMTOOL, args, { encoding: 'utf8' })

  test('pass promtool, and name only documented metrics', () => {
    expect(promtool('check', 'rules', '--lint-fatal', rules)).toMatchObject({ status: 0 })
    const documented = readFileSync(join(ROOT, 'docs/reference/operations.md'), 'utf8')
    for (const name of readFileSync(rules, 'utf8').match(/\b(courier|http_source)_\w+/g))
      expect(documented).toContain(`| \`${name}`)
  })

  test('tell a lagging target from a paused one', () => {
    const labels = (agent) => `job="courier",instance="i",pipeline="p",agent="${agent}"`
    const series = (agent, paused) => [
      { series: `courier_lag_seconds{${labels(agent)},entity="e"}`, values: '4000x10' },
      { series: `courier_paused{${labels(agent)}}`, values: `${paused}x10` },
    ]
    const firing = (alertname, agent) => ({
      expr: `count by (agent) (ALERTS{alertname="${alertname}",alertstate="firing"})`,
      eval_time: '5m',
      exp_samples: [{ labels: `{agent="${agent}"}`, value: 1 }],
    })
    const tests = [
      {
        interval: '1m',
        input_series: [...series('slow', 0), ...series('paused', 1)],
        promql_expr_test: [firing('CourierLagging', 'slow'), firing('CourierLeftPaused', 'paused')],
      },
    ]
    const file = join(tempDir(), 'test.yml')
    writeFileSync(file, JSON.stringify({ rule_files: [rules], tests }))
    expect(promtool('test', 'rules', file)).toMatchObject({ status: 0 })
  })
})
