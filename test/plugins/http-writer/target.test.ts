import { join } from 'node:path'
import { expect, onTestFinished, test } from 'vitest'
import plugin from '../../../plugins/http-writer/index.js'
import { conformance, MemoryHost } from '../../../sdk/testing/index.js'
import { startApi } from '../../support/api.js'
import { sql, tempDir } from '../../support/basics.js'
import { onePipeline, QUICK, sqliteSource } from '../../support/configs.js'
import { asTest } from '../../support/conformance.js'
import { startHub } from '../../support/hub.js'

conformance(asTest(test), {
  plugin,
  target: {
    async create() {
      const rows = new Map()
      const api = await startApi(({ url, headers, json }) =>
        headers['x-key'] === 'the-right-key' ? void rows.set(url, json()) : { status: 401, body: headers },
      )
      const withKey = (key) => ({ urlTemplate: `${api.url}/\${id}`, verb: 'put', headers: { 'X-Key': key } })
      return {
        settings: withKey('the-right-key'),
        failingSettings: withKey('a-wrong-key'),
        table: { schema: 'http', name: 'operations' },
        adapt: (row) => ({ keys: `{"id":${row.id}}`, body: JSON.stringify(row) }),
        read: () => [...rows.values()],
      }
    },
  },
})

test('an outbox table drives an API by its Inserts alone, under the egress rule and with parking', async () => {
  const api = await startApi(({ url }) => (url === '/r/bad' ? 404 : api.calls.length === 1 ? 403 : 204))
  const dir = tempDir()
  const outbox = join(dir, 'source.db')
  sql(outbox, 'CREATE TABLE outbox (id INTEGER PRIMARY KEY, keys TEXT, queryparams TEXT, headers TEXT, body TEXT)')
  const target = {
    ...{
      name: 'api',
      plugin: 'http-writer',
      config: { urlTemplate: `${api.url}/r/\${to}`, verb: 'post' },
      delivery: { ...QUICK, onRejected: 'park' },
    },
    entities: [{ source: 'main.outbox', target: 'http.operations' }],
  }
  const config = onePipeline(sqliteSource(), [target])
  const hub = await startHub(config, { dir, env: {} })
  await hub.drained()
  sql(
    outbox,
    `INSERT INTO outbox VALUES (1, '{"to":"a"}', '{"x":1}', '{"X-A":"b"}', '{}'), (2, '{"to":"bad"}', NULL, '', NULL), (3, 'not json', NULL, NULL, NULL)`,
  )
  sql(outbox, "UPDATE outbox SET id = 9, body = 'sent' WHERE id = 1; DELETE FROM outbox WHERE id = 9")
  await hub.failing(/is a loopback address/)
  await hub.hub.reload({ config: { ...config, allowEgress: [api.host] } })
  await hub.drained()
  expect(api.calls.map(({ url }) => url)).toEqual(['/r/a?x=1', '/r/a?x=1', '/r/bad'])
  expect(api.calls[1]).toMatchObject({
    body: '{}',
    headers: { 'x-a': 'b', 'idempotency-key': api.calls[0].headers['idempotency-key'] },
  })
  expect(await hub.parked()).toMatchObject([
    { reason: expect.stringContaining('404') },
    { reason: expect.stringContaining('describes no request: "keys" is not JSON') },
  ])
})

test('a key in the path of the URL shows in no error, also when the API echoes it', async () => {
  const api = await startApi(({ url }) => ({ status: 500, body: `No hook ${url.split('/')[2]} at ${url}` }))
  const urlTemplate = `${api.url}/hooks/canary-hook-key/\${id}/short`
  const target = await new MemoryHost().openTarget(plugin, { urlTemplate, verb: 'post' })
  onTestFinished(() => target.close())
  const write = {
    id: '1',
    source: 's.t',
    table: 'http.operations',
    key: [],
    op: 'Insert',
    after: { keys: '{"id":"42"}' },
  }
  const error = await target
    .write([write], { lane: 'main', signal: new AbortController().signal })
    .catch((thrown) => thrown)
  expect(error.message).toBe(`POST ${api.url}********42******** returned 500: No hook ******** at ********42********`)
})

test('a 200 that says "ok": false rejects its row, and a changed rule asks for no request again', async () => {
  const api = await startApi(({ url, body }) => ({ body: url === '/echo' ? body : { ok: url === '/good' } }))
  const dir = tempDir()
  sql(join(dir, 'source.db'), 'CREATE TABLE outbox (id INTEGER PRIMARY KEY, keys TEXT, body TEXT)')
  sql(
    join(dir, 'source.db'),
    `INSERT INTO outbox VALUES (1, '{"to":"good"}', '{}'), (2, '{"to":"bad"}', '{}'), (3, '{"to":"echo"}', '{"ok":false}')`,
  )
  const config = (columns) =>
    onePipeline(sqliteSource(), [
      {
        name: 'api',
        plugin: 'http-writer',
        config: { urlTemplate: `${api.url}/\${to}`, verb: 'post' },
        delivery: { ...QUICK, onRejected: 'park' },
        entities: [{ source: 'main.outbox', target: 'http.operations', columns }],
      },
    ])
  const hub = await startHub(config(undefined), { dir })
  await hub.drained()
  expect(await hub.parked()).toMatchObject([{ key: { id: '2' }, reason: expect.stringContaining('{"ok":false}') }])
  await (await hub.restart(config({ body: { apply: ['lower'] } }))).drained()
  expect(api.calls).toHaveLength(3)
})

test.each([
  [{ data: null, errors: [{ message: 'No.' }] }, 'rejected'],
  [{ jsonrpc: '2.0', id: 1, error: { code: -32602 } }, 'rejected'],
  [{ status: 'failed' }, 'rejected'],
  [{ id: 'pay_1', status: 'failed' }, undefined],
])('a 200 with %j is %s', async (body, kind) => {
  const api = await startApi(() => ({ body }))
  const target = await new MemoryHost().openTarget(plugin, { urlTemplate: api.url, verb: 'post' })
  onTestFinished(() => target.close())
  const write = { id: '1', source: 's.t', table: 'http.operations', key: [], op: 'Insert', after: { body: '{}' } }
  const result = await target.write([write], { signal: new AbortController().signal }).catch((error) => error)
  expect(result.kind).toBe(kind)
})
