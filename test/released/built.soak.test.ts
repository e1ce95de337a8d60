// A replication slot can't be kept in a fixture, so these tests build the release from the repository's history and run it.
import { execFileSync, spawnSync } from 'node:child_process'
import { mkdtempSync, readdirSync, readFileSync, rmSync, symlinkSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { afterAll, beforeAll, describe, expect, test } from 'vitest'
import { loadSetup } from '../../src/reconcile/check.js'
import { resourceErrors } from '../../src/reconcile/inspect.js'
import { startApi } from '../support/api.js'
import { ROOT, tempDir, until } from '../support/basics.js'
import { CLUSTER_ENV } from '../support/cluster.js'
import { httpSource, httpTarget, onePipeline, orderEndpoints } from '../support/configs.js'
import { lacksPostgres, postgresSource, postgresTarget, sameTables, usePostgres } from '../support/postgres.js'
import { CLI, courier, runHub, writeConfig } from '../support/process.js'

const RELEASE = '892701a'
const isInHistory = spawnSync('git', ['cat-file', '-e', `${RELEASE}^{commit}`], { cwd: ROOT }).status === 0

describe.skipIf(!isInHistory || lacksPostgres('the upgrade of a cluster'))(`after ${RELEASE}`, () => {
  const postgres = usePostgres()
  let checkout

  beforeAll(() => {
    checkout = mkdtempSync(join(tmpdir(), 'courier-'))
    const archive = execFileSync('git', ['archive', RELEASE], { cwd: ROOT, maxBuffer: 1 << 28 })
    execFileSync('tar', ['-x', '-C', checkout], { input: archive })
    symlinkSync(join(ROOT, 'node_modules'), join(checkout, 'node_modules'))
    execFileSync(join(ROOT, 'node_modules/.bin/tsup'), ['--no-dts'], { cwd: checkout })
  })
  afterAll(() => rmSync(checkout, { recursive: true, force: true }))

  test("a cluster's queued and parked rows, tokens, slots and positions go on whole", async () => {
    const ITEMS = 'CREATE TABLE items (id int PRIMARY KEY, price numeric, note text)'
    const [state, source, copy] = [
      await postgres.database(),
      await postgres.database(ITEMS),
      await postgres.database(ITEMS),
    ]
    let statusOf = (url) => (url === '/orders/2' ? 422 : 204)
    const api = await startApi(({ url }) => statusOf(url))
    const entities = [{ source: 'shop.replace', target: 'crm.orders' }]
    const config = onePipeline(
      httpSource(orderEndpoints().slice(1, 2)),
      [httpTarget(api, entities, { delivery: { onRejected: 'park' } })],
      { cluster: { postgres: state.url } },
    )
    config.pipelines.push({
      name: 'feed',
      source: postgresSource(source),
      targets: [postgresTarget(copy, sameTables('items'))],
    })
    const dir = writeConfig(tempDir(), config)
    const put = async ({ send }, id, note) =>
      (await send('PUT', `/shop/orders/${id}`, { note }, { headers: { 'idempotency-key': note } })).json.sequence
    const itemsIn = (database) => database.query('SELECT * FROM items ORDER BY id')
    await source.query("INSERT INTO items VALUES (1, 1.50, 'copied'), (2, 2, 'to be deleted')")

    const old = await runHub(dir, { env: CLUSTER_ENV, cli: join(checkout, 'dist/cli.js') })
    for (const [id, note] of [
      [1, 'delivered'],
      [2, 'parked'],
      [2, 'held'],
    ])
      await put(old, id, note)
    await until(async () => (await old.parked()).length === 2)
    await source.query("INSERT INTO items VALUES (3, 9999999999999999.99, 'streamed')")
    await until(async () => (await itemsIn(copy)).length === 3)
    statusOf = () => 503
    const queued = await put(old, 3, 'queued')
    await put(old, 4, 'last')
    const tried = await until(() => api.calls.find(({ url }) => url === '/orders/3'))
    const parked = (await old.parked()).map(({ id }) => id)
    await old.kill('SIGTERM')
    await source.query("DELETE FROM items WHERE id = 2; UPDATE items SET note = 'Zoë 🚚' WHERE id = 1")

    statusOf = () => 204
    const hub = await runHub(dir, { env: CLUSTER_ENV, cli: CLI })
    await until(() => api.accepted().length === 3)
    expect(await put(hub, 3, 'queued')).toBe(queued)
    expect((await hub.parked()).map(({ id }) => id)).toEqual(parked)
    await hub.admin('POST', '/pipelines/p/agents/api/parked/replay', {})
    await until(() => api.accepted().length === 5)
    expect(api.accepted().map((call) => call.json().note)).toEqual(['delivered', 'queued', 'last', 'parked', 'held'])
    expect(api.accepted()[1].headers['idempotency-key']).toBe(tried.headers['idempotency-key'])
    await expect.poll(() => itemsIn(copy)).toEqual(await itemsIn(source))
    expect(await source.query('SELECT slot_name FROM pg_replication_slots')).toHaveLength(1)
    await until(async () => (await courier(dir, 'status', '--check')).code === 0)
  })

  test('the configurations in its docs are still valid', async () => {
    const pages = ['README.md', ...readdirSync(join(checkout, 'docs')).map((name) => `docs/${name}`)]
    const snippets = pages
      .filter((page) => page.endsWith('.md'))
      .flatMap((page) => [...readFileSync(join(checkout, page), 'utf8').matchAll(/```yaml\n([^`]+)```/g)])
    const value = (name) => (/DATABASE/.test(name) ? 'postgres://db.example.com/shop' : 'https://example.com')
    const env = new Proxy({}, { get: (_, name) => value(name) })
    expect(snippets.length).toBeGreaterThan(5)
    for (const [, text] of snippets) {
      const dir = writeConfig(tempDir(), text.startsWith(' ') ? `pipelines:\n${text}` : text)
      const { setup } = await loadSetup({ configFile: join(dir, 'courier.yaml'), env })
      expect(
        resourceErrors(setup, () => undefined),
        text,
      ).toEqual([])
    }
  })
})
