import { join } from 'node:path'
import { expect, test } from 'vitest'
import { sql, tempDir } from '../../../support/basics.js'
import { onePipeline, sqliteSource, sqliteTarget } from '../../../support/configs.js'
import { startHub } from '../../../support/hub.js'

const EMPTY = { admin: { port: 0 }, pipelines: [] }

test('proposed bindings take their sample whole, under readable names, with its key', async () => {
  const { admin } = await startHub(EMPTY)
  await admin('POST', '/api-tokens', { name: 't', permissionScopes: ['gluesync.https_agent'] })
  await admin('POST', '/api-agent/inbound/collections', { name: 'shop' })
  const propose = async (body, name = 'orders') =>
    (await admin('POST', `/api-agent/inbound/bindings?name=${name}`, body)).json
  const body = `{"$id": "x", "id": 7, "имя": "a", "größe": 1, "$": 1, "pi": 3.14159265358979323846, "ratio": 0.123456,
    "big": 1234567890123456789012345678901234567890, "long": 0.${'3'.repeat(70)}}`
  const { bindings, keyBindings, notes } = await propose(body)
  const endpoint = { collectionId: 'shop', name: 'orders', bindings, keyBindings }
  const { rows, key } = (await admin('POST', '/api-agent/inbound/preview', { endpoint, body })).json
  expect(rows[0].row).toMatchObject({
    id_2: 'x',
    id: '7',
    imya: 'a',
    grosse: '1',
    pi: '3.14159265358979323846',
    ratio: 0.123456,
    big: '1234567890123456789012345678901234567890',
    long: `0.${'3'.repeat(70)}`,
  })
  expect([key, notes]).toEqual([['id'], [expect.stringContaining('"body" holds the whole body')]])

  expect((await propose('{"id": 7, "count": 7}')).bindings.map(({ scale }) => scale)).toEqual([0, undefined])

  const keys = async (...given) => (await propose(...given)).keyBindings
  expect(await keys('{"customer_id": 1, "orderId": 2}')).toEqual(['orderId'])
  expect(await keys('{"customer_id": 1}')).toEqual([])
  expect(await keys('[{"id": 1}, {"id": 1}]')).toEqual([])
  expect((await propose('[{"a": null}, {"a": 1.125, "b": true}]')).bindings).toEqual([
    { name: 'a', type: 'NUMBER', precision: 38, scale: 3, required: false },
    { name: 'b', type: 'BOOLEAN', required: false },
  ])
})

test('an unsaved outbound endpoint shows each request, and no secret', async () => {
  const { admin } = await startHub(EMPTY)
  const auth = { type: 'Bearer', token: 'crm-secret' }
  await admin('POST', '/api-agent/collections', { name: 'crm', baseUrl: 'https://crm.example', auth })
  const endpoint = {
    collectionId: 'crm',
    name: 'people',
    pathTemplate: '/people/{id}',
    bindings: [{ name: 'id', location: 'PATH' }, { name: 'name' }],
    headers: [{ name: 'X-Key', valueTemplate: 'header-secret' }],
    routes: { Delete: { httpVerb: 'DELETE' } },
  }
  const { json, text } = await admin('POST', '/api-agent/preview', { endpoint, values: { id: 'a/b' } })
  expect(json.map(({ request }) => [request.method, request.url, request.body])).toEqual([
    ['POST', 'https://crm.example/people/a%2Fb', expect.stringContaining('"operation":"Insert"')],
    ['POST', 'https://crm.example/people/a%2Fb', expect.stringContaining('"name":"example"')],
    ['DELETE', 'https://crm.example/people/a%2Fb', undefined],
  ])
  expect(json[0].request.headers).toContainEqual(['authorization', 'Bearer ********'])
  expect(text).not.toContain('-secret')
  const wrong = await admin('POST', '/api-agent/preview', { endpoint: { ...endpoint, pathTemplate: '/{nope}' } })
  expect(wrong.json.detail).toMatch(/^endpoint\.\w+.*nope/)
})

test('an unsaved pipeline is previewed, or refused with the place of its error, and nothing is saved', async () => {
  const dir = tempDir()
  sql(join(dir, 'source.db'), 'CREATE TABLE t (id INTEGER PRIMARY KEY, cents INTEGER); INSERT INTO t VALUES (1, 250)')
  const { admin } = await startHub(EMPTY, { dir })
  const preview = async (expr) => {
    const entity = { source: 'main.t', target: 'main.t', columns: { price: { expr } } }
    const [pipeline] = onePipeline(sqliteSource(), [sqliteTarget([entity])]).pipelines
    return (await admin('POST', '/preview', { pipeline })).json
  }
  expect((await preview('decimal(cents) / 100'))[0].rows[0].results[0].row).toMatchObject({ price: '2.5' })
  expect((await preview('cent + 1')).detail).toMatch(/targets\.0\.entities\.0\.columns\.price.*cent/)
  expect((await admin('GET', '/pipelines')).json).toEqual([])
})

test('an unsaved collection is validated, discovered and previewed, and stays unsaved', async () => {
  const { admin } = await startHub(EMPTY)
  const validate = (endpoint) =>
    admin('POST', '/api-agent/bundles', {
      direction: 'inbound',
      collection: { name: 'shop' },
      endpoints: [endpoint],
      validateOnly: true,
    })
  const endpoint = { name: 'orders', bindings: ['id'] }
  expect((await validate({ ...endpoint, path: '/{nope}' })).json.detail).toMatch(/^endpoints\.0\.path: .*nope/)
  expect((await validate(endpoint)).status).toBe(204)

  const source = { plugin: 'courier', config: { courier: { collections: [{ name: 'shop', endpoints: [endpoint] }] } } }
  expect((await admin('POST', '/discovery', { ...source, role: 'source' })).json).toMatchObject([{ name: 'orders' }])
  const [pipeline] = onePipeline(source, [sqliteTarget([{ source: 'shop.orders', target: 'main.orders' }])]).pipelines
  expect((await admin('POST', '/preview', { pipeline })).json).toMatchObject([{ source: 'shop.orders' }])
  expect((await admin('POST', '/pipelines', pipeline)).json.detail).toContain('by itself')
  expect((await admin('GET', '/api-agent/inbound/collections')).json).toEqual([])
})

test('a collection is added with all of its endpoints or none, also under the old name of a renamed one', async () => {
  const { admin } = await startHub(EMPTY)
  const collection = { name: 'crm', baseUrl: 'https://crm.example' }
  const add = (...endpoints) => admin('POST', '/api-agent/bundles', { direction: 'outbound', collection, endpoints })
  expect((await add({ name: 'a' }, { name: 'b', pathTemplate: '/{nope}' })).status).toBe(400)
  expect((await add({ name: 'a' })).json).toEqual({ id: 'crm' })
  expect((await add({ name: 'a' })).status).toBe(409)
  await admin('PUT', '/api-agent/collections/crm', { ...collection, name: 'old' })
  expect((await add({ name: 'a', headers: [{ name: 'X-Key', value: '********' }] })).json).toEqual({ id: 'crm-2' })
  expect((await admin('GET', '/api-agent/endpoints/crm-2.a')).json.missingSecrets).toHaveLength(1)
})
