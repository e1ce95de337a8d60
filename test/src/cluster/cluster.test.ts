import { cpSync } from 'node:fs'
import { join } from 'node:path'
import pg from 'pg'
import { describe, expect, onTestFinished, test, vi } from 'vitest'
import postgres from '../../../plugins/postgres/index.js'
import { MemoryHost } from '../../../sdk/testing/index.js'
import { checkConfig } from '../../../src/index.js'
import { startApi } from '../../support/api.js'
import { freePort, tempDir, until } from '../../support/basics.js'
import { arrivals, CLUSTER_ENV, clusterConfig, sendUntilAccepted, spread } from '../../support/cluster.js'
import { httpSource, httpTarget, NOTE, orderEndpoints, sqliteTarget } from '../../support/configs.js'
import { startHub } from '../../support/hub.js'
import { lacksPostgres, postgresSource, postgresTarget, sameTables, usePostgres } from '../../support/postgres.js'

async function startNode(config, { beside = undefined, ...options } = {}) {
  const node = await startHub(config, { env: CLUSTER_ENV, ...options })
  if (beside) cpSync(join(beside.dir, 'client-token.json'), join(node.dir, 'client-token.json'))
  return Object.assign(node, { nodes: async () => (await node.hub.status()).nodes })
}

async function startTwo(config) {
  const first = await startNode(config)
  return [first, await startNode(config, { beside: first })]
}

const changed = (config, change) => {
  const copy = structuredClone(config)
  change(copy.pipelines[0], copy)
  return copy
}

/** Adds POST /shop/orders/{id}, with an entity. */
const withPost = (config, entity = {}) =>
  changed(config, ({ source, targets }) => {
    source.config.courier.collections[0].endpoints = orderEndpoints().slice(0, 2)
    targets[0].entities.push({ source: 'shop.create', target: 'api.orders', ...entity })
  })

describe.skipIf(lacksPostgres('cluster nodes'))("a cluster's nodes", () => {
  const server = usePostgres()
  const setUp = async (names = ['api'], options = {}) => {
    const [api, state] = [await startApi(), await server.database()]
    return { api, state, config: clusterConfig(state.url, api, names, options) }
  }

  test('may all start at once on an empty database, and leave nothing open', async () => {
    const { config, state } = await setUp(['a', 'b', 'c'])
    const nodes = await Promise.all([1, 2, 3].map(() => startNode(config)))
    await spread(nodes[0], [1, 1, 1])
    expect((await nodes[2].admin('GET', '/api-tokens')).json.map(({ name }) => name).sort()).toEqual([
      'admin.json',
      'client',
    ])
    await Promise.all(nodes.map(({ hub }) => hub.stop()))
    await expect
      .poll(() => state.query('SELECT count(*) FROM pg_stat_activity WHERE datname = current_database()'))
      .toEqual([{ count: '1' }])
    expect(nodes.flatMap(({ logs }) => logs).filter((line) => /"(warn|error)"/.test(line))).toEqual([])
  })

  test('run the newest file, each on its own port, and a restart with the old one undoes nothing', async () => {
    const { api, state, config } = await setUp(['a'])
    const ports = [await freePort(), await freePort()]
    const onPort = (base, port) => changed(base, ({ source }) => Object.assign(source.config, { inboundPort: port }))
    const first = await startNode(onPort(config, ports[0]))
    const second = await startNode(onPort(clusterConfig(state.url, api, ['a', 'b']), ports[1]), { beside: first })
    await spread(first, [1, 1])
    expect([first, second].map(({ hub }) => Number(new URL(hub.listeners[0].url).port))).toEqual(ports)

    await first.hub.stop()
    const again = await startNode(onPort(config, ports[0]), { dir: first.dir })
    expect(again.logs.join()).toMatch(/This node has an earlier configuration file of the cluster/)
    const sequence = await sendUntilAccepted(() => again, 1)
    await second.drained()
    expect([arrivals(api, 'a'), arrivals(api, 'b')]).toEqual([[sequence], [sequence]])

    await again.hub.reload()
    expect((await second.entities()).map(({ agent }) => agent)).toEqual(['a'])
    await spread(second, [0, 1])
  })

  test('roll a change back everywhere when one of them cannot take it', async () => {
    const { config } = await setUp()
    const [first, second] = await startTwo(config)
    const port = await freePort()
    const next = changed(config, (_, all) =>
      all.pipelines.push({
        name: 'q',
        source: {
          ...httpSource(orderEndpoints(), { inboundPort: port }, { name: 'other' }),
          tokens: [{ name: 'q', outputFile: 'q.json' }],
        },
      }),
    )
    await expect(first.hub.reload({ config: next })).rejects.toThrow(
      /The node .* can't take the change: .*the port is in use/,
    )
    for (const node of [first, second]) {
      expect((await node.hub.status()).pipelines.map(({ name }) => name)).toEqual(['p'])
      expect((await node.send('PUT', '/shop/orders/1', {})).status).toBe(202)
    }
    await expect(first.drained()).resolves.toBe(true)
  })

  test('lose no row that one accepts while another removes its endpoint', async () => {
    const { api, config } = await setUp()
    const both = withPost(config)
    const [first, second] = await startTwo(both)
    await first.drained()
    const accepted = []
    let sending = true
    const sender = (async () => {
      for (let id = 0; sending && id < 5000; id++) {
        const { status, json } = await second.send('POST', `/shop/orders/${id}`, {})
        if (status === 202) accepted.push(json.sequence)
        // A brief wait for the delivery keeps the queue often empty, so that some removals are allowed.
        await until(() => status !== 202 || arrivals(api, 'api').includes(json.sequence), 50).catch(() => {})
      }
    })()
    await until(() => accepted.length > 3)
    for (let tries = 0; tries < 10; tries++) {
      const outcome = await first.hub.reload({ config }).catch((error) => error.code)
      expect([undefined, 'WOULD_STRAND']).toContain(outcome)
      if (outcome === undefined) await first.hub.reload({ config: both })
    }
    sending = false
    await sender
    await first.drained()
    expect(arrivals(api, 'api')).toEqual(accepted)
  })

  test('count a row that is still being committed when its endpoint is removed', async () => {
    const { api, state, config } = await setUp()
    const both = withPost(config)
    const [first, second] = await startTwo(both)
    await first.drained()
    const blocker = new pg.Client(state.url)
    await blocker.connect()
    onTestFinished(() => blocker.end())
    await blocker.query('BEGIN; SELECT FROM _courier.queues FOR UPDATE')
    const sending = second.send('POST', '/shop/orders/1', {})
    await until(async () => (await state.query('SELECT 1 FROM pg_locks WHERE NOT granted')).length > 0)
    const removal = first.hub.reload({ config }).catch((error) => error.code)
    await until(async () => (await second.send('POST', '/shop/orders/x', {})).status === 405)
    await blocker.query('COMMIT')
    expect([await removal, (await sending).status]).toEqual(['WOULD_STRAND', 202])
    await expect.poll(() => api.calls.map(({ url }) => url)).toEqual(['/api/1'])
  })

  test('wait for a silent node, and meanwhile take no row on an endpoint that may go again', async () => {
    const { state, config } = await setUp()
    const [first, second] = await startTwo(config)
    const says = (await state.query('SELECT says FROM _courier.nodes'))[0].says
    const silent = '00000000-0000-0000-0000-000000000000'
    await state.query("INSERT INTO _courier.nodes VALUES ($1, 'infinity', $2)", [silent, says])
    const more = changed(config, ({ source }) =>
      Object.assign(source.config.courier.collections[0], { endpoints: orderEndpoints().slice(0, 2) }),
    )
    const statuses = (verb) =>
      Promise.all([first, second].map(async (node) => (await node.send(verb, '/shop/orders/1', {})).status))
    const reloading = first.hub.reload({ config: more })
    await expect.poll(() => statuses('POST')).toEqual([503, 503])
    expect(await statuses('PUT')).toEqual([202, 202])
    await state.query('UPDATE _courier.nodes SET expires_at = now() WHERE id = $1', [silent])
    await reloading
    expect(await statuses('POST')).toEqual([202, 202])
  })

  test('clear up the checkpoints that a failed change has left', async () => {
    const { api, state, config } = await setUp(['api'], { leaseMs: 60_000 })
    const node = await startNode(config)
    await node.drained()
    await state.query(
      `INSERT INTO _courier.entries SELECT part, key || '-gone', value FROM _courier.entries WHERE position('/lane/' IN key) > 0`,
    )
    const sequence = await sendUntilAccepted(() => node, 1)
    // A node looks for them every 10 seconds, so its clock skips that far. Its lease is long enough to outlast the skip.
    const now = performance.now.bind(performance)
    const clock = vi.spyOn(performance, 'now').mockImplementation(() => now() + 10_000)
    onTestFinished(() => clock.mockRestore())
    await expect.poll(() => state.query('SELECT count(*) FROM _courier.queue_entries')).toEqual([{ count: '0' }])
    expect(arrivals(api, 'api')).toEqual([sequence])
  })

  test('pause, park, replay and discard from any node, wherever the lanes run', async () => {
    const { api, config } = await setUp()
    const lanes = withPost(config, { lane: 'other' })
    const [first, second] = await startTwo(lanes)
    await spread(first, [1, 1])
    await first.hub.pause('p')
    api.respond = ({ body }) => (body.includes('bad') ? 422 : 204)
    await Promise.all(['PUT', 'POST'].map((verb, id) => second.send(verb, `/shop/orders/${id}`, { note: 'bad' })))
    await until(async () => (await second.nodes()).every(({ lanes }) => lanes === 1))
    const { targets, entities } = (await second.hub.status()).pipelines[0]
    expect([targets[0].paused, entities.map(({ state, lag }) => [state, lag]), api.calls]).toEqual([
      true,
      Array(2).fill(['paused', 1]),
      [],
    ])

    await second.hub.resume('p')
    await until(
      async () =>
        (await first.entities()).every(({ error }) => /422/.test(error)) &&
        (await first.nodes()).every(({ lanes }) => lanes === 1),
    )
    expect((await first.admin('POST', '/pipelines/p/agents/api/parked')).json).toEqual({ rows: 2 })
    await spread(second, [1, 1])
    const parked = await second.parked()
    expect([parked.map(({ lane }) => lane), await first.parked()]).toEqual([['main', 'other'], parked])
    await expect.poll(async () => (await first.entities()).map((entity) => entity.parked)).toEqual([1, 1])

    api.respond = () => 204
    expect(
      (await second.admin('POST', '/pipelines/p/agents/api/parked/discard', { ids: [parked[0].id] })).json,
    ).toEqual({ rows: 1 })
    await first.admin('POST', '/pipelines/p/agents/api/parked/replay')
    await expect.poll(() => second.parked()).toEqual([])
    expect(api.accepted().map(({ url }) => url)).toEqual(['/api/1'])
  })

  test('keep the lanes of a rate limit together', async () => {
    const { config } = await setUp(['api'], { delivery: { rateLimit: 100 } })
    const lanes = withPost(config, { lane: 'other' })
    const [, second] = await startTwo(lanes)
    await second.hub.resume('p')
    expect(await spread(second, [0, 2])).toHaveLength(2)
  })

  test('move a PostgreSQL pipeline between them, resync it, and remove its slot with it', async () => {
    const { api, state, config } = await setUp()
    await state.query('CREATE TABLE items (id int PRIMARY KEY); INSERT INTO items VALUES (0)')
    const copy = await server.database()
    const [first, second] = await startTwo(config)
    const pipeline = {
      name: 'copy',
      source: postgresSource(state),
      targets: [postgresTarget(copy, sameTables('items'))],
    }
    expect((await first.admin('POST', '/pipelines', pipeline)).status).toBe(201)
    expect((await second.admin('GET', '/pipelines/copy/agents/source/discovery')).json.map(({ name }) => name)).toEqual(
      ['items'],
    )
    const count = async () => Number((await copy.query('SELECT count(*) FROM items'))[0].count)
    for (let id = 1; id <= 4; id++) {
      await state.query(`INSERT INTO items VALUES (${id})`)
      await [first, second][id % 2].hub.resume('copy')
    }
    await expect.poll(count).toBe(5)
    await copy.query('DELETE FROM items')
    await second.admin('POST', '/pipelines/copy/agents/db/resync')
    await expect.poll(count).toBe(5)
    await until(async () => (await first.admin('DELETE', '/pipelines/copy')).status === 204)
    expect(await state.query('SELECT slot_name FROM pg_replication_slots WHERE database = current_database()')).toEqual(
      [],
    )
    expect([(await second.admin('GET', '/pipelines/copy')).status, api.calls]).toEqual([404, []])
  })

  test('read everything again after their connections were cut', async () => {
    const { api, state, config } = await setUp()
    const [first, second] = await startTwo(config)
    await first.drained()
    const { id, token } = (await first.admin('POST', '/api-tokens', { name: 'passing' })).json
    // As a revocation whose notification is lost.
    await state.query(`DELETE FROM _courier.entries WHERE key = 'token/${id}';
      UPDATE _courier.entries SET value = '"other"' WHERE key = 'version/access';
      SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()`)
    await expect.poll(async () => (await second.send('PUT', '/shop/orders/1', {}, { token })).status).toBe(401)
    const sequence = await sendUntilAccepted(() => second, 2)
    await expect.poll(() => arrivals(api, 'api')).toContain(sequence)
  })

  test('save no checkpoint under an old epoch, even if they believe in their lease', async () => {
    const { api, state, config } = await setUp()
    const node = await startNode(config)
    await node.drained()
    const saved = () => state.query("SELECT value FROM _courier.entries WHERE position('/lane/' IN key) > 0")
    await state.query("UPDATE _courier.leases SET epoch = epoch + 1 WHERE name <> 'change'")
    const before = await saved()
    await sendUntilAccepted(() => node, 1)
    await until(() => api.calls.length === 1 && node.logs.some((line) => line.includes("This node's lease has ended")))
    expect(await saved()).toEqual(before)
  })

  test('write nothing to a database under an old epoch', async () => {
    const database = await server.database()
    const target = await new MemoryHost().openTarget(postgres, { url: database.url })
    onTestFinished(() => target.close())
    const table = {
      schema: 'public',
      name: 'items',
      key: ['id'],
      columns: [{ name: 'id', type: 'integer', nullable: false }],
    }
    await target.prepare(table, [table])
    const write = (id, epoch) =>
      target.write([{ id, source: 's.t', table: 'public.items', key: ['id'], op: 'Insert', after: { id } }], {
        lane: 'main',
        signal: new AbortController().signal,
        receipt: id,
        epoch,
      })
    await write('1', 5)
    expect([await target.receipt('main', 6), await target.receipt('main', 5)]).toEqual(['1', '1'])
    await expect(write('2', 5)).rejects.toThrow('The lane has moved to another node.')
    await write('3', 6)
    expect(await database.query('SELECT id FROM items ORDER BY id')).toEqual([{ id: '1' }, { id: '3' }])
  })

  test('refuse a local file, a missing key, an idle setting and a database that is away, and keep secrets sealed', async () => {
    const { api, state, config } = await setUp()
    const local = changed(config, ({ targets }) => targets.push(sqliteTarget([])))
    await expect(startNode(local)).rejects.toThrow(
      /Plugin "sqlite" lives on one machine, so it can't be a target in a cluster/,
    )
    await expect(startNode(config, { env: {} })).rejects.toThrow(/A cluster needs COURIER_MASTER_KEY/)
    await expect(
      startNode(changed(config, ({ source }) => Object.assign(source.config, { minFreeDiskMb: 1 }))),
    ).rejects.toThrow(/Remove "minFreeDiskMb"/)
    const away = { ...config, cluster: { postgres: `postgres://me:canary-password@127.0.0.1:${await freePort()}/db` } }
    await expect(startNode(away)).rejects.toThrow(
      /^The cluster's database: PostgreSQL can't be reached: connect ECONNREFUSED [\d.:]+$/,
    )
    expect((await checkConfig({ config: away, baseDir: tempDir() })).outages).toEqual([
      expect.stringMatching(/^config.cluster.postgres: PostgreSQL can't be reached/),
    ])
    expect((await checkConfig({ config, baseDir: tempDir(), env: CLUSTER_ENV })).warnings.join()).toMatch(
      /no synchronous standby/,
    )

    const collection = { name: 'api', auth: { type: 'Bearer', token: 'canary-secret' } }
    const target = httpTarget(api, [], { collection, endpoint: { bindings: [{ name: 'id', location: 'PATH' }, NOTE] } })
    const node = await startNode(changed(config, (pipeline) => Object.assign(pipeline, { targets: [target] })))
    const stored = await state.query("SELECT string_agg(encode(value, 'escape'), ' ') AS all FROM _courier.entries")
    expect(stored[0].all).not.toMatch(/canary-secret|courier_[\w-]{43}/)
    expect(
      (await node.admin('POST', '/pipelines', { name: 'q', source: { plugin: 'sqlite', config: { path: 'a.db' } } }))
        .status,
    ).toBe(400)
  })
})
