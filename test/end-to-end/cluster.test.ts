import { renameSync } from 'node:fs'
import { join } from 'node:path'
import pg from 'pg'
import { describe, expect, onTestFinished, test } from 'vitest'
import { startApi } from '../support/api.js'
import { readJson, seeded, tempDir, until } from '../support/basics.js'
import {
  arrivals,
  ascending,
  CLUSTER_ENV,
  clusterConfig,
  load,
  sendUntilAccepted,
  spread,
  startNodes,
} from '../support/cluster.js'
import { ID, NOTE } from '../support/configs.js'
import { call } from '../support/hub.js'
import {
  lacksPostgres,
  postgresSource,
  postgresTarget,
  query,
  sameTables,
  startPostgres,
  usePostgres,
} from '../support/postgres.js'
import { CLI, courier, launch, runHub, writeConfig } from '../support/process.js'

const intoTable = [{ source: 'shop.replace', target: 'public.orders' }]

describe.skipIf(lacksPostgres('a cluster'))('a cluster of three hub processes', () => {
  const server = usePostgres()

  test('takes the lanes of a frozen node, which does no harm when it wakes', async () => {
    let held
    const api = await startApi((_call, response) => {
      if (held) return 204
      held = response
      return null
    })
    const state = await server.database()
    const copy = await server.database('CREATE TABLE orders (id numeric(19) PRIMARY KEY, note text)')
    const nodes = await startNodes(
      clusterConfig(state.url, api, ['a'], { leaseMs: 2000, more: [postgresTarget(copy, intoTable)] }),
      1,
    )
    const [frozen] = nodes
    await spread(frozen, [2])

    // It freezes with a request awaiting its response, a transaction open, and more rows read.
    const blocker = new pg.Client(copy.url)
    await blocker.connect()
    onTestFinished(() => blocker.end())
    await blocker.query('BEGIN; LOCK orders IN SHARE MODE')
    const sequences = []
    for (let id = 1; id <= 20; id++) sequences.push(await sendUntilAccepted(() => frozen, id, 'old'))
    await until(async () => held && (await copy.query('SELECT 1 FROM pg_locks WHERE NOT granted')).length > 0)
    frozen.child.kill('SIGSTOP')
    await blocker.query('COMMIT')

    nodes.push(await nodes.start(), await nodes.start())
    for (let id = 1; id <= 20; id++) sequences.push(await sendUntilAccepted(() => nodes[1], id, 'new'))
    await spread(nodes[1], [1, 1])
    await nodes[1].drained()
    const checkpoints = () =>
      state.query("SELECT value FROM _courier.entries WHERE position('/lane/' IN key) > 0 ORDER BY key")
    const positions = async () =>
      (await checkpoints()).map(({ value }) => Number(/"position":"(\d+)/.exec(Buffer.from(value.slice(2), 'hex'))[1]))
    await until(async () => (await positions()).every((position) => position >= sequences.at(-1)))
    const rows = () => copy.query('SELECT id, note, xmin FROM orders ORDER BY id')
    const before = { calls: api.calls.length, rows: await rows(), checkpoints: await checkpoints() }
    expect(before.rows.map(({ note }) => note)).toEqual(Array(20).fill('new'))

    held.writeHead(204).end()
    frozen.child.kill('SIGCONT')
    await until(() => /joins again/.test(frozen.stderr))
    await spread(frozen, [0, 1, 1])
    expect({ calls: api.calls.length, rows: await rows(), checkpoints: await checkpoints() }).toEqual(before)
    expect(arrivals(api, 'a')).toEqual(sequences)
    expect(await sendUntilAccepted(() => frozen, 21)).toBeGreaterThan(sequences.at(-1))
  })

  test('loses no 202 when the primary is killed and a synchronous standby is promoted', async () => {
    const primary = await startPostgres()
    onTestFinished(primary.remove)
    const standby = await startPostgres({}, primary)
    onTestFinished(standby.remove)
    const require = (postgres, names) =>
      query(postgres.url('postgres'), `ALTER SYSTEM SET synchronous_standby_names = '${names}'`).then(() =>
        postgres.control('reload'),
      )
    await require(primary, '*')
    await until(
      async () =>
        (await query(primary.url('postgres'), 'SELECT sync_state FROM pg_stat_replication'))[0].sync_state === 'sync',
    )
    const api = await startApi()
    const url = `postgres://postgres@127.0.0.1:${standby.port},127.0.0.1:${primary.port}/postgres`
    const nodes = await startNodes(clusterConfig(url, api, ['a', 'b'], { leaseMs: 2000 }), 3)
    const chance = seeded(3)
    const clients = load(() => chance.pick(nodes), 6)
    await clients.more(200)

    primary.control('stop', '-m', 'immediate')
    for (const node of nodes) {
      const refusal = await node.send('PUT', '/shop/orders/0', { note: 'refused' })
      expect([refusal.status, refusal.json.code, refusal.headers.get('retry-after')]).toEqual([
        503,
        'STORAGE_UNAVAILABLE',
        '5',
      ])
      await expect.poll(async () => (await call(`${node.url}/healthz`, { method: 'GET' })).status).toBe(503)
    }
    expect((await nodes[0].admin('POST', '/pipelines/p/pause')).json.code).toBe('CLUSTER_UNAVAILABLE')
    expect(await courier(nodes[0].dir, 'status', '--check')).toMatchObject({
      code: 1,
      stdout: expect.stringMatching(/\(this one\) +\d+ +The cluster's database is/),
    })
    standby.control('promote')
    await clients.more(200)
    const sequences = await clients.stop()
    await spread(nodes[1], [0, 1, 1])
    await nodes[1].drained()
    for (const target of ['a', 'b']) expect(arrivals(api, target)).toEqual(ascending(sequences))
  }, 120_000)

  test('has a revocation or an edit in effect on every node when its request returns, and shows all from any', async () => {
    const [api, state] = [await startApi(), await server.database()]
    const config = clusterConfig(state.url, api, ['a', 'b', 'c'])
    const nodes = await startNodes(config, 3)
    expect(nodes[1].stdout).toContain('with TOKEN set to one from "courier token create"')
    const everywhere = (ask) => Promise.all(nodes.map(async (node) => (await ask(node)).status))

    const { id, token } = (await nodes[0].admin('POST', '/api-tokens', { name: 'passing' })).json
    const withToken = (node) => node.send('PUT', '/shop/orders/1', {}, { token })
    expect(await everywhere(withToken)).toEqual([202, 202, 202])
    await nodes[1].admin('POST', `/api-tokens/${id}/revoke`)
    expect(await everywhere(withToken)).toEqual([401, 401, 401])

    const made = await nodes[0].admin('POST', '/api-agent/inbound/collections', { id: 'extra', name: 'extra' })
    const endpoint = { id: 'notes', collectionId: 'extra', name: 'notes', path: '/notes/{id}', bindings: [ID, NOTE] }
    await nodes[1].admin('POST', '/api-agent/inbound/endpoints', endpoint)
    const own = structuredClone(config)
    Object.assign(own.pipelines[0].source.config, {
      inboundCollection: ['shop', 'extra'],
      inboundPort: Number(new URL(nodes[2].url).port),
    })
    writeConfig(nodes[2].dir, own)
    expect([made.status, await courier(nodes[2].dir, 'reload')]).toMatchObject([201, { code: 0 }])
    const withoutNote = (node) => node.send('POST', '/extra/notes/1', {})
    expect(await everywhere(withoutNote)).toEqual([202, 202, 202])
    await nodes[0].admin('PUT', '/api-agent/inbound/endpoints/notes', {
      ...endpoint,
      bindings: [ID, { ...NOTE, required: true }],
    })
    expect(await everywhere(withoutNote)).toEqual([400, 400, 400])

    await spread(nodes[0], [1, 1, 1])
    for (const node of nodes) {
      await expect
        .poll(async () => (await node.entities()).map(({ counts, lag }) => [counts.delivered, lag]))
        .toEqual(Array(3).fill([3, 0]))
      const { code, stdout } = await courier(node.dir, 'status', '--check')
      expect([code, stdout.match(/streaming/g).length, stdout.match(/accepting/g).length]).toEqual([0, 3, 3])
      expect(stdout).toContain(`/${node.child.pid} (this one)`)
    }
  })

  test("takes in a drained single machine's backup, and goes on with its tokens, checkpoints and idempotency keys", async () => {
    const [api, state] = [await startApi(), await server.database()]
    const from = await server.database('CREATE TABLE items (id int PRIMARY KEY, n int); INSERT INTO items VALUES (1)')
    const to = await server.database()
    const config = clusterConfig(state.url, api)
    config.pipelines.push({
      name: 'copy',
      source: postgresSource(from),
      targets: [postgresTarget(to, sameTables('items'))],
    })
    config.pipelines[0].source.config.retainHours = 1
    const { cluster: _, ...single } = config
    const dir = writeConfig(tempDir(), single)
    const old = await runHub(dir)
    const first = await sendUntilAccepted(() => old, 1)
    await old.drained()
    await old.drained('copy')
    await old.admin('POST', '/pipelines/p/pause')
    const second = await sendUntilAccepted(() => old, 2)
    await courier(dir, 'backup', 'early.backup')
    await old.admin('POST', '/pipelines/p/resume')
    await old.drained()
    await old.kill('SIGTERM')
    await to.query('UPDATE items SET n = 7')
    await from.query('INSERT INTO items VALUES (2)')

    writeConfig(dir, config)
    const inCluster = (...args) => launch(process.execPath, [CLI, ...args], { cwd: dir, env: CLUSTER_ENV }).exited
    expect(await inCluster('run')).toMatchObject({
      code: 2,
      stderr: expect.stringContaining("holds a single machine's rows"),
    })
    expect((await courier(dir, 'backup', 'drained.backup')).code).toBe(0)
    renameSync(join(dir, 'data'), join(dir, 'old-data'))
    expect((await inCluster('restore', 'early.backup')).stderr).toMatch(
      /undelivered rows: 1 of shop.replace for p\/api\/main/,
    )
    const { stderr } = await inCluster('restore', 'drained.backup')
    expect(stderr).toMatch(/shop.replace in p has 2 delivered rows that "retainHours" keeps/)
    expect(await inCluster('restore', 'drained.backup', ...stderr.trim().split(' ').slice(-2))).toMatchObject({
      code: 0,
    })
    expect((await inCluster('restore', 'drained.backup', '--force')).stderr).toMatch(/holds a hub already/)

    const nodes = [await runHub(dir, { env: CLUSTER_ENV })]
    while (nodes.length < 3) nodes.push(await runHub(writeConfig(tempDir(), config), { env: CLUSTER_ENV }))
    const { token } = readJson(dir, 'client-token.json')
    const client = { send: (method, path, body, options) => nodes[2].send(method, path, body, { ...options, token }) }
    expect(await sendUntilAccepted(() => client, 1)).toBe(first)
    const third = await sendUntilAccepted(() => client, 3)
    await nodes[1].drained()
    expect(api.calls.map(({ headers }) => Number(headers['courier-position']))).toEqual([first, second, third])
    // A new snapshot would have overwritten the first item.
    await expect.poll(() => to.query('SELECT n FROM items ORDER BY id')).toEqual([{ n: '7' }, { n: null }])
    expect((await nodes[1].admin('GET', '/users', undefined, readJson(dir, 'old-data/admin.json').token)).status).toBe(
      200,
    )
    expect((await inCluster('backup', 'cluster.backup')).stderr).toMatch(/pg_dump/)
  })
})
