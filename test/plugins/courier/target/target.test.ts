import { once } from 'node:events'
import { createServer } from 'node:net'
import { Webhook } from 'standardwebhooks'
import { expect, onTestFinished, test } from 'vitest'
import courier from '../../../../plugins/courier/index.js'
import { MemoryHost } from '../../../../sdk/testing/index.js'
import { startApi } from '../../../support/api.js'
import { until } from '../../../support/basics.js'

const ID = { name: 'id', location: 'PATH' }
const optional = (name, more = {}) => ({ name, required: false, ...more })

/** The HTTP Target in the in-memory host. `write` returns 'delivered', or the error. */
async function openOutbound(
  endpoint,
  { respond = undefined, collection = () => ({}), settings = {}, host = new MemoryHost() } = {},
) {
  const api = await startApi(respond)
  const endpoints = [{ name: 'e', httpVerb: 'PUT', pathTemplate: '/rows/{id}', bindings: [ID], ...endpoint }]
  const target = await host.openTarget(courier, {
    ...settings,
    courier: { collections: [{ name: 'c', baseUrl: `${api.url}/v1/`, endpoints, ...collection(api) }] },
  })
  onTestFinished(() => target.close())
  const plan = await target.prepare({ schema: 'c', name: 'e' }, [])
  const complete = (change) => ({
    id: 'source:1',
    source: 's.t',
    table: 'c.e',
    key: ['id'],
    op: 'Insert',
    after: { id: '1' },
    ...change,
  })
  const write = (...changes) =>
    target
      .write((changes.length > 0 ? changes : [{}]).map(complete), {
        lane: 'main',
        signal: new AbortController().signal,
      })
      .then(
        () => 'delivered',
        (error) => error,
      )
  return { api, plan, write, complete, last: () => api.calls.at(-1) }
}

test('each type has its form in a JSON body, and dots nest', async () => {
  const types = {
    s: 'STRING',
    list: 'STRING',
    bytes: 'TEXT',
    'n.0': 'NUMBER',
    'n.2': 'FLOAT',
    'deep.yes': 'BOOLEAN',
    'deep.json': 'JSON',
    at: 'TIMESTAMP',
  }
  const { write, last } = await openOutbound({
    bindings: [ID, ...Object.entries(types).map(([name, type]) => ({ name, type }))],
  })
  const after = {
    id: '1',
    s: 1.5,
    list: ['a', null],
    bytes: new Uint8Array([0, 255]),
    'n.0': '1.50',
    'n.2': 1e21,
    'deep.yes': 't',
    'deep.json': '{"a":\n1.0}',
    at: '2030-01-01 00:00:00',
  }
  await write({ after, position: '007' })
  expect(last()).toMatchObject({
    method: 'PUT',
    url: '/v1/rows/1',
    headers: {
      'content-type': 'application/json',
      'courier-position': '007',
      'idempotency-key': expect.stringMatching(/^[0-9a-f]{64}$/),
    },
    body: '{"s":"1.5","list":["a",null],"bytes":"AP8=","n":[1.50,null,1000000000000000000000],"deep":{"yes":true,"json":{"a": 1.0}},"at":"2030-01-01T00:00:00","operation":"Insert"}',
  })
  for (const bad of [
    { 'n.0': 'abc' },
    { 'n.2': Number.NaN },
    { 'deep.yes': '2' },
    { 'deep.json': '1,"x":2' },
    { s: null },
  ]) {
    expect(await write({ after: { ...after, ...bad } })).toMatchObject({
      kind: 'rejected',
      message: expect.stringContaining(`"${Object.keys(bad)}"`),
    })
  }
})

test('defaults, NULLs, Deletes and partial Updates each follow their rule', async () => {
  const bindings = [
    ID,
    optional('a', { default: 'x' }),
    { name: 'b' },
    optional('q', { location: 'QUERY', default: 'd' }),
    optional('h', { location: 'HEADER' }),
  ]
  const { write, last } = await openOutbound({ httpVerb: 'PATCH', bindings, operationField: 'op' })
  const sent = async (change) => (await write(change)) === 'delivered' && [last().url, last().body, last().headers.h]
  expect(await sent({ after: { id: '1', b: '' } })).toEqual([
    '/v1/rows/1?q=d',
    '{"a":"x","b":"","op":"Insert"}',
    undefined,
  ])
  expect(await sent({ after: { id: '1', a: null, b: '', q: null, h: 'v' } })).toEqual([
    '/v1/rows/1',
    '{"a":null,"b":"","op":"Insert"}',
    'v',
  ])
  expect(await sent({ op: 'Delete', after: undefined, before: { id: '2' } })).toEqual([
    '/v1/rows/2?q=d',
    '{"op":"Delete"}',
    undefined,
  ])
  expect(await sent({ op: 'Update', partial: true, after: { id: '3', a: null } })).toEqual([
    '/v1/rows/3?q=d',
    '{"a":null,"op":"Update"}',
    undefined,
  ])
})

test('a partial Update carries all of an array, or none of it', async () => {
  const { write, api } = await openOutbound({
    httpVerb: 'PATCH',
    operationField: null,
    bindings: [ID, 'a', 'tags.0', 'tags.1'],
  })
  const patch = (values) => write({ op: 'Update', partial: true, after: { id: '1', ...values } })
  expect(await patch({ 'tags.1': 'y' })).toMatchObject({
    kind: 'rejected',
    message: expect.stringContaining('"tags.0"'),
  })
  for (const values of [{ a: 'x' }, { 'tags.0': 'x', 'tags.1': 'y' }]) await patch(values)
  expect(api.calls.map(({ body }) => body)).toEqual(['{"a":"x"}', '{"tags":["x","y"]}'])
})

test('a response that is too long to be searched is not taken for a success', async () => {
  const answers = [{ status: 200, contains: 'FAILED', outcome: 'rejected' }]
  const { write, api } = await openOutbound({ answers }, { settings: { maxResponseKb: 64 } })
  const outcomes = []
  for (const body of ['fine', 'FAILED', `${'é'.repeat(40_000)} FAILED`]) {
    api.respond = () => ({ body })
    outcomes.push((await write()).kind)
  }
  expect(outcomes).toEqual([undefined, 'rejected', 'unavailable'])
})

test("no value can change the request's shape", async () => {
  const { write, last, api } = await openOutbound({
    pathTemplate: '/rows/{id}/{__operation}?v=2&of={id}',
    bodyType: 'FORM',
    headers: [{ name: 'X-Note', value: 'said {note}' }],
    bindings: [ID, { name: 'note', location: 'HEADER' }, { name: 'text', field: 'a b' }],
  })
  const row = { id: 'a/b c?#%', note: 'é 🚚', text: 'x&y=z+' }
  await write({ after: row })
  expect([last().url, last().body, Buffer.from(last().headers['x-note'], 'latin1').toString()]).toEqual([
    '/v1/rows/a%2Fb%20c%3F%23%25/Insert?v=2&of=a%2Fb%20c%3F%23%25',
    'a%20b=x%26y%3Dz%2B',
    'said é 🚚',
  ])
  await write({ after: { ...row, id: '%2e%2e' } })
  expect(last().url).toMatch(/^\/v1\/rows\/%252e%252e\//)
  for (const bad of [
    { id: '..' },
    { id: '.' },
    { id: '' },
    { id: '\ud800' },
    { note: 'a\r\nX-Admin: 1' },
    { note: 'a\0' },
  ]) {
    expect(await write({ after: { ...row, ...bad } })).toMatchObject({ kind: 'rejected' })
  }
  expect(api.calls).toHaveLength(2)
})

test('the idempotency key is the same for the same change, and differs for any other', async () => {
  const { write, api } = await openOutbound({ bindings: [ID, optional('a'), optional('b')] })
  const row = (values) => ({ after: { id: '1', ...values } })
  const changes = [
    {},
    { id: 'source:2' },
    { source: 's.u' },
    { op: 'Update' },
    { op: 'Update', before: { id: '1' } },
    ...[null, 'null', '', 1, '1'].map((a) => row({ a })),
    row({ b: '' }),
  ]
  for (const change of [...changes, ...changes]) await write(change)
  const keys = api.calls.map(({ headers }) => headers['idempotency-key'])
  expect([new Set(keys).size, keys.slice(changes.length)]).toEqual([changes.length, keys.slice(0, changes.length)])
})

test('responses are classified by the table, after the rules of the endpoint', async () => {
  const answers = [
    { status: 200, field: 'ok', equals: false, outcome: 'rejected' },
    { status: [418], outcome: 'delivered' },
  ]
  const { write, api } = await openOutbound({ answers, routes: { Delete: { method: 'DELETE' } } })
  const outcomeOf = async (response, change = {}) => {
    api.respond = () => response
    const result = await write(change)
    return result.kind ?? result
  }
  const expected = {
    delivered: [200, 201, 207, 418],
    rejected: [400, 409, 413, 422],
    unavailable: [301, 304, 401, 403, 404, 408, 410, 429, 500, 503],
  }
  for (const [outcome, statuses] of Object.entries(expected))
    for (const status of statuses) expect(await outcomeOf(status), String(status)).toBe(outcome)
  for (const status of [404, 410])
    expect(await outcomeOf(status, { op: 'Delete', before: { id: '1' } })).toBe('delivered')
  expect([
    await outcomeOf({ body: { ok: false } }),
    await outcomeOf({ body: { ok: true } }),
    await outcomeOf({ body: '{"ok":fa' }),
  ]).toEqual(['rejected', 'delivered', 'unavailable'])
  // That row is now stopped, so the rest are other changes.
  api.respond = () => ({ status: 503, headers: { 'retry-after': new Date(Date.now() + 60_000).toUTCString() } })
  expect(await write({ id: 'source:2' })).toMatchObject({ overloaded: true, retryAfterMs: expect.closeTo(56_000, -4) })
  api.respond = () => ({ status: 413, headers: { 'retry-after': '60' } })
  expect(await write({ id: 'source:2' })).toMatchObject({ kind: 'rejected', retryAfterMs: 60_000 })
})

test('with routes, a 409 and a 404 go by the other route, once and under a key of their own', async () => {
  const routes = { Insert: { httpVerb: 'POST', pathTemplate: '/rows' } }
  const { write, api } = await openOutbound(
    { routes, operationField: null },
    { respond: ({ method }) => (method === 'POST' ? 409 : 404) },
  )
  expect([(await write()).kind, (await write({ op: 'Update' })).kind]).toEqual(['unavailable', 'rejected'])
  expect(api.calls.map(({ method, url, body }) => `${method} ${url} ${body}`)).toEqual([
    ...['POST /v1/rows {"id":"1"}', 'PUT /v1/rows/1 {}'],
    ...['PUT /v1/rows/1 {}', 'POST /v1/rows {"id":"1"}'],
  ])
  expect(new Set(api.calls.map(({ headers }) => headers['idempotency-key'])).size).toBe(4)
})

test.each([
  [{ envelope: 'rows' }, 'application/json', (body) => JSON.parse(body).rows],
  [
    { format: 'ndjson' },
    'application/x-ndjson',
    (body) =>
      body
        .trimEnd()
        .split('\n')
        .map((line) => JSON.parse(line)),
  ],
])('a batch with %j gives each item its own key, however it is cut', async (batch, type, itemsOf) => {
  const { write, last, plan, complete, api } = await openOutbound({
    pathTemplate: '/{to}',
    bindings: ['id', { name: 'to', location: 'QUERY' }],
    batch: { ...batch, maxKb: 1 },
  })
  const [a, b, elsewhere, unfit] = ['x', 'x', 'y', null].map((to, id) => ({
    id: `source:${id}`,
    after: { id: String(id), to },
  }))
  await write(a, b)
  const both = itemsOf(last().body)
  expect([last().headers['content-type'], both.map(({ id }) => id)]).toEqual([type, ['0', '1']])
  expect(
    1024 - plan.maxBytes + plan.bytesOf(complete(a)) + plan.bytesOf(complete(b)) - Buffer.byteLength(last().body),
  ).toBeOneOf([0, 1])
  await write(b)
  expect(itemsOf(last().body)).toEqual([both[1]])
  expect(new Set([a, b, elsewhere, unfit].map((change) => plan.batchKey(complete(change)))).size).toBe(3)
  api.respond = () => 207
  expect((await write(a, b)).message).toMatch(/^Stopped/)
})

test.each([
  [
    { type: 'Basic', username: 'ada', password: 'pä:ss' },
    { headers: { authorization: `Basic ${Buffer.from('ada:pä:ss').toString('base64')}` } },
  ],
  [{ type: 'Bearer', token: 'abc' }, { headers: { authorization: 'Bearer abc' } }],
  [{ type: 'ApiKey', name: 'X-Key', value: 'abc' }, { headers: { 'x-key': 'abc' } }],
  [{ type: 'ApiKey', location: 'query', name: 'key', value: 'a&b' }, { url: '/v1/rows/1?key=a%26b' }],
])('%j is sent, beside a signature that the Standard Webhooks library accepts', async (auth, expected) => {
  const secret = `whsec_${Buffer.from('a signing secret').toString('base64')}`
  const { write, last } = await openOutbound({}, { collection: () => ({ auth, sign: { secret } }) })
  await write()
  expect(last()).toMatchObject(expected)
  expect(new Webhook(secret).verify(last().body, last().headers)).toEqual({ operation: 'Insert' })
  expect(last().headers['webhook-id']).toBe(last().headers['idempotency-key'])
})

test.each(['header', 'form'])(
  'one OAuth2 refresh serves all requests, after a 403 and before expiry, with the secret in the %s',
  async (place) => {
    let [issued, valid, life] = [0, 1, 3600]
    const respond = ({ url, headers, body }) => {
      if (url !== '/token') return headers.authorization === `Bearer access-${valid}` ? 204 : 403
      const given =
        place === 'form'
          ? body.includes('client_secret=a+secret')
          : headers.authorization === `Basic ${btoa('id:a%20secret')}`
      return given && body.startsWith('grant_type=client_credentials&scope=w&audience=crm')
        ? { body: { access_token: `access-${++issued}`, expires_in: life } }
        : 401
    }
    const auth = (api) => ({
      type: 'OAuth2',
      tokenUrl: `${api.url}/token`,
      clientId: 'id',
      clientSecret: 'a secret',
      scope: 'w',
      params: { audience: 'crm' },
      refreshOn: 403,
    })
    const { write } = await openOutbound({}, { respond, collection: (api) => ({ auth: auth(api) }) })
    const wave = async () =>
      new Set((await Promise.all(Array.from({ length: 10 }, () => write()))).map((result) => result.kind ?? result))
    expect([await wave(), issued]).toEqual([new Set(['delivered']), 1])
    valid = 2
    life = 0.2
    expect([await wave(), await write(), issued]).toEqual([new Set(['unavailable']), 'delivered', 2])
    await until(async () => (await write()) && issued === 3)
  },
)

test('a request that dies on a reused socket goes again at once, and one on a new socket does not', async () => {
  const served = new Set()
  const { write, api } = await openOutbound(
    {},
    { respond: ({ socket }) => (served.size < served.add(socket).size ? 204 : socket.resetAndDestroy() && null) },
  )
  for (let count = 0; count < 5; count++) expect(await write()).toBe('delivered')
  api.respond = ({ socket }) => socket.destroy() && null
  api.calls.length = 0
  expect([(await write()).kind, api.calls.length, (await write()).kind, api.calls.length]).toEqual([
    'unavailable',
    2,
    'unavailable',
    3,
  ])
})

test('a dripped response times out, a huge one is cut off, and a redirect is not followed', async () => {
  const { write, api } = await openOutbound({}, { settings: { requestTimeoutMs: 500, maxResponseKb: 16 } })
  api.respond = (_call, response) => {
    const drip = setInterval(() => response.write('.'), 20)
    response.on('close', () => clearInterval(drip))
    return null
  }
  expect(await write()).toMatchObject({
    kind: 'unavailable',
    overloaded: true,
    message: expect.stringContaining('within 500 ms'),
  })
  api.respond = () => ({ body: 'x'.repeat(256 << 10) })
  expect(await write()).toBe('delivered')
  api.respond = () => ({ status: 500, body: 'x'.repeat(256 << 10) })
  expect((await write()).message.length).toBeLessThan(400)
  api.respond = () => ({ status: 307, headers: { location: '/elsewhere' } })
  expect((await write()).message).toContain('redirects are not followed')
  expect(api.calls.map(({ url }) => url)).toEqual(Array(4).fill('/v1/rows/1'))
})

test('a stalled TLS handshake ends at the deadline, and leaves no socket', async () => {
  const sockets = new Set()
  const silent = createServer((socket) =>
    sockets.add(socket.resume().on('close', () => sockets.delete(socket))),
  ).listen(0, '127.0.0.1')
  await once(silent, 'listening')
  onTestFinished(() => void silent.close())
  const { write } = await openOutbound(
    {},
    {
      settings: { requestTimeoutMs: 200, connectTimeoutMs: 3_600_000 },
      collection: () => ({ baseUrl: `https://127.0.0.1:${silent.address().port}` }),
    },
  )
  expect((await write()).message).toContain('within 200 ms')
  await expect.poll(() => sockets.size).toBe(0)
})

test('by default a loopback API is refused before any connection', async () => {
  await expect(
    openOutbound({}, { host: new MemoryHost({ egress: { allowLocal: false, allow: [] } }) }),
  ).rejects.toThrow(/is a loopback address/)
})
