import { join } from 'node:path'
import { describe, expect, test } from 'vitest'
import { startApi } from '../../support/api.js'
import { sql, tempDir, until } from '../../support/basics.js'
import { CLUSTER_ENV } from '../../support/cluster.js'
import {
  httpSource,
  httpTarget,
  onePipeline,
  orderEndpoints,
  orderEntities,
  sqliteSource,
  sqliteTarget,
} from '../../support/configs.js'
import { startHub } from '../../support/hub.js'
import { lacksPostgres, postgresSource, usePostgres } from '../../support/postgres.js'
import { courier, runHub, writeConfig } from '../../support/process.js'

const SCHEMA = 'CREATE TABLE t (id INTEGER PRIMARY KEY, note TEXT)'
const ROWS = "INSERT INTO t VALUES (1, 'a'), (2, 'b'), (3, 'c'), (4, 'hidden')"
const sent = (api) =>
  api.accepted().map(({ method, url, body }) => `${method} ${url} ${JSON.parse(body || '{}').note ?? ''}`.trim())
const keysOf = (api) => api.accepted().map(({ headers }) => headers['idempotency-key'])

/** `open` gives a database with `SCHEMA`: its source, its table and a way to run SQL. */
function chosenRowsSuite(open) {
  async function start(delivery = {}) {
    const [api, dir] = [await startApi(), tempDir()]
    const { source, table, run } = await open(dir)
    await run(ROWS)
    const entities = [{ source: table, target: 'crm.orders', filter: "note != 'hidden'" }]
    const running = await startHub(onePipeline(source, [httpTarget(api, entities, { delivery })]), { dir })
    await running.drained()
    return { ...running, api, run, resync: (options) => running.hub.resync('p', 'api', { table, ...options }) }
  }

  test('a key or an expression sends just those rows, under new idempotency keys', async () => {
    const { api, resync, hub } = await start()
    expect(await resync({ key: { id: 2 } })).toMatchObject({ rows: 1, filtered: 0 })
    expect(await resync({ where: 'id >= 3' })).toMatchObject({ rows: 1, filtered: 1 })
    expect(await resync({ key: { id: 9 } })).toMatchObject({ rows: 0, filtered: 0 })
    expect(sent(api).slice(3)).toEqual(['PUT /orders/2 b', 'PUT /orders/3 c'])
    expect(new Set(keysOf(api)).size).toBe(5)
    expect((await hub.trace('p', { key: { id: 2 } })).changes).toMatchObject([
      { state: 'delivered' },
      { state: 'delivered' },
    ])
    await expect(resync({ where: 'nite == 1' })).rejects.toThrow('has no column "nite"')
    await expect(resync({ key: { note: 'a' } })).rejects.toThrow('The keys are')
    await expect(resync({ key: { id: 1 }, where: 'true' })).rejects.toThrow('Give only one')
    await expect(resync({ where: '1 / (id - 1) > 0' })).rejects.toThrow('"where" failed')
    await expect(resync({ since: '1h' })).rejects.toThrow('use --key or --where')
  })

  test('under live writes, no older state of a row follows a newer one', async () => {
    const { api, resync, run } = await start({ concurrency: 4 })
    let [version, isDone] = [0, false]
    const writing = (async () => {
      while (!isDone) {
        await run(`UPDATE t SET note = '${++version}' WHERE id < 3`)
        await new Promise((resolve) => setTimeout(resolve, 3))
      }
    })()
    for (let round = 0; round < 4; round++) expect((await resync({ where: 'id < 3' })).rows).toBe(2)
    isDone = true
    await writing
    for (const url of ['/orders/1', '/orders/2']) {
      const versions = () => api.accepted().flatMap((call) => (call.url === url ? Number(call.json().note) || 0 : []))
      await expect.poll(() => versions().length).toBe(1 + version + 4)
      expect(versions()).toEqual(versions().sort((a, b) => a - b))
    }
  })
}

describe('from SQLite', () => {
  chosenRowsSuite((dir) => {
    const run = (text) => sql(join(dir, 'source.db'), text)
    run(SCHEMA)
    return { source: sqliteSource(), table: 'main.t', run }
  })

  test('the command prints what it sent, and a request lasts through a restart', async () => {
    const [api, dir] = [await startApi(), tempDir()]
    for (const text of [SCHEMA, ROWS]) sql(join(dir, 'source.db'), text)
    const running = await runHub(
      writeConfig(dir, onePipeline(sqliteSource(), [httpTarget(api, [{ source: 'main.t', target: 'crm.orders' }])])),
    )
    await running.drained()
    expect(await courier(dir, 'resync', 'p/api', 'main.t', '--key', 'id=1')).toMatchObject({
      code: 0,
      stdout: 'Sent 1 row again.\n',
    })
    api.respond = () => 503
    await running.admin('POST', '/pipelines/p/agents/api/resync', { key: { id: 3 } })
    await running.failing(/503/)
    running.child.kill('SIGKILL')
    await running.exited
    api.respond = () => 204
    await runHub(dir)
    await expect.poll(() => sent(api).slice(5)).toEqual(['PUT /orders/3 c'])
  })
})

function replaySuite(settings) {
  const start = async (targets, retainHours = 1) => {
    const { more, env } = await settings()
    const configOf = (all) => onePipeline(httpSource(orderEndpoints(), { retainHours }), all, more)
    const running = await startHub(configOf(targets), { env })
    await running.drained()
    return { ...running, configOf }
  }

  test('a replay sends all from its time to the head in order, with the entities that share the records', async () => {
    const api = await startApi()
    const { hub, send, drained } = await start([httpTarget(api, orderEntities('crm.orders'))])
    const { sequence } = (await send('POST', '/shop/orders/1', { note: 'early' })).json
    const since = new Date(Math.floor(sequence / 1000) + 2)
    await until(() => Date.now() > since)
    await send('POST', '/shop/orders/2', { note: 'late' })
    await send('DELETE', '/shop/orders/2')
    await drained()
    const { tables } = await hub.resync('p', 'api', { table: 'shop.create', since })
    expect(tables).toEqual(['shop.create', 'shop.replace', 'shop.remove'])
    await drained()
    expect(sent(api).slice(3)).toEqual(sent(api).slice(1, 3))
    expect(new Set(keysOf(api)).size).toBe(5)
    expect((await hub.trace('p', { key: { id: 2 } })).changes.map(({ op, state }) => `${op} ${state}`)).toEqual(
      ['Insert', 'Delete', 'Insert', 'Delete'].map((op) => `${op} delivered`),
    )
  })

  test('removing an endpoint with retained rows is refused until it is forced', async () => {
    const running = await start([httpTarget(await startApi(), orderEntities('crm.orders'))])
    await running.send('PUT', '/shop/orders/1', { note: 'retained' })
    await running.drained()
    const config = { ...running.configOf([]), pipelines: [] }
    // A pause commits the checkpoint, after which the source counts the row as delivered.
    await running.hub.pause('p')
    const refusal = await running.hub.reload({ config }).catch((error) => error)
    expect(refusal.losses).toEqual([expect.stringMatching(/^shop.replace in p has 1 delivered row that "retainHours"/)])
    await running.hub.reload({ config, force: refusal.consent })
    expect(await running.hub.pipelines()).toEqual([])
  })

  test('a new entity gets retained rows only by a replay', async () => {
    const [first, second] = [await startApi(), await startApi()]
    const old = httpTarget(first, orderEntities('crm.orders'))
    const running = await start([old])
    await running.send('PUT', '/shop/orders/1', { note: 'retained' })
    await running.drained()
    const added = httpTarget(second, orderEntities('new.orders'), { name: 'new', collection: { name: 'new' } })
    const { hub, send, drained } = await running.restart(running.configOf([old, added]))
    await send('PUT', '/shop/orders/2', { note: 'fresh' })
    await drained()
    expect(sent(second)).toEqual(sent(first).slice(1))
    await hub.resync('p', 'new', { since: '1h' })
    await drained()
    expect([sent(first).length, sent(second).slice(1)]).toEqual([2, sent(first)])
  })

  return start
}

describe('from an HTTP Source', () => {
  const start = replaySuite(() => ({}))

  test('a replay refills a database, although that has stored a later position', async () => {
    const { hub, send, drained, dir } = await start([sqliteTarget(orderEntities('main.orders'))])
    await send('POST', '/shop/orders/1', { note: 'a' })
    await send('PUT', '/shop/orders/1', { note: 'b' })
    await drained()
    sql(join(dir, 'target.db'), 'DELETE FROM orders')
    await hub.resync('p', 'db', { since: '10m' })
    await drained()
    expect(sql(join(dir, 'target.db'), 'SELECT note FROM orders')).toEqual([{ note: 'b' }])
  })

  test('a replay leaves a parked row as it is', async () => {
    const api = await startApi(({ body }) => (body.includes('bad') ? 422 : 204))
    const { hub, send, drained, parked } = await start([
      httpTarget(api, orderEntities('crm.orders'), { delivery: { onRejected: 'park' } }),
    ])
    await send('PUT', '/shop/orders/1', { note: 'bad' })
    await send('PUT', '/shop/orders/2', { note: 'good' })
    await drained()
    const before = await parked()
    await hub.resync('p', 'api', { since: '10m' })
    await drained()
    expect([await parked(), api.calls.length]).toEqual([before, 3])
  })

  test('a replay of rows that are gone is refused, and the advised time works', async () => {
    const api = await startApi()
    const target = httpTarget(api, orderEntities('crm.orders'))
    const running = await start([target], 0)
    await running.send('PUT', '/shop/orders/1', { note: 'gone' })
    await running.drained()
    await expect(running.hub.resync('p', 'api', { since: '1h' })).rejects.toThrow('set "retainHours"')
    await expect(running.hub.resync('p', 'api', { key: { id: 1 } })).rejects.toThrow('use --since')
    for (const since of ['2027-01-02 10:00', '5', 'yesterday'])
      await expect(running.hub.resync('p', 'api', { since })).rejects.toThrow('a time with its zone')

    const { hub, send, drained } = await running.restart(
      onePipeline(httpSource(orderEndpoints(), { retainHours: 1 }), [target]),
    )
    await send('PUT', '/shop/orders/2', { note: 'kept' })
    await drained()
    const { message } = await hub.resync('p', 'api', { since: '1h' }).catch((error) => error)
    await hub.resync('p', 'api', { since: /--since (\S+)$/.exec(message)[1] })
    await drained()
    expect(api.calls.map((call) => call.json().note)).toEqual(['gone', 'kept', 'kept'])
  })

  test.each(['1m', '5h'])('just after a request to replay %s, retained rows still cause no 503', async (since) => {
    const api = await startApi()
    const source = httpSource(orderEndpoints(), { retainHours: 1, maxEndpointBacklogMb: 1 })
    const { hub, send, drained } = await startHub(onePipeline(source, [httpTarget(api, orderEntities('crm.orders'))]))
    await send('PUT', '/shop/orders/1', {})
    await drained()
    // The longer one is refused, once the retention has first looked for rows that are due.
    await until(() => hub.resync('p', 'api', { since }).then(() => since === '1m', Boolean))
    for (let id = 0; id < 8; id++) {
      expect((await send('PUT', `/shop/orders/${id}`, { note: 'x'.repeat(200_000) })).status).toBe(202)
      await until(async () => /queue_lag\{.*replace"\} 0/.test(await hub.metrics()))
    }
  })

  test('the rows of an endpoint that was removed by force are not delivered when it comes back', async () => {
    const api = await startApi()
    const without = onePipeline(httpSource(orderEndpoints().slice(1)))
    let running = await startHub(onePipeline(httpSource()))
    await running.send('POST', '/shop/orders/1', { note: 'dropped' })
    await running.send('PUT', '/shop/orders/2', { note: 'kept' })
    running = await running.restart(without, { force: true })
    running = await running.restart(onePipeline(httpSource(), [httpTarget(api, orderEntities('crm.orders'))]))
    await running.drained()
    expect(api.calls.map((call) => call.json().note)).toEqual(['kept'])
  })
})

describe.skipIf(lacksPostgres('sending again with PostgreSQL'))('with PostgreSQL', () => {
  const server = usePostgres()

  describe('as the source', () =>
    chosenRowsSuite(async () => {
      const database = await server.database(SCHEMA)
      return { source: postgresSource(database), table: 'public.t', run: database.query }
    }))

  describe("as a cluster's store", () => {
    replaySuite(async () => ({ more: { cluster: { postgres: (await server.database()).url } }, env: CLUSTER_ENV }))
  })
})
