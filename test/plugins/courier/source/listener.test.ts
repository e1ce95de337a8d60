import { createHmac } from 'node:crypto'
import { brotliCompressSync, deflateSync, gzipSync } from 'node:zlib'
import { sign } from '@octokit/webhooks-methods'
import { Webhook } from 'standardwebhooks'
import Stripe from 'stripe'
import { expect, test } from 'vitest'
import { MemoryHost } from '../../../../sdk/testing/index.js'
import { until } from '../../../support/basics.js'
import { ID, orderEndpoints } from '../../../support/configs.js'
import { call } from '../../../support/hub.js'
import { openInbound } from '../../../support/inbound.js'
import { head, rawConnection } from '../../../support/sockets.js'

const EVENTS = [{ name: 'events', bindings: [{ name: 'text', type: 'TEXT' }] }]

/** A host whose queue writes go through `around`. */
async function hostWith(around) {
  const host = new MemoryHost()
  const database = await host.database('queue', 1)
  const { write } = database
  database.write = (entries) => around(() => write(entries))
  return { host, database }
}

test('no 202 leaves, and no reader sees a row, before its write returns; those that wait share the next', async () => {
  const held = []
  const hold = () => new Promise((resolve) => held.push(resolve) > 2 && resolve())
  const { host } = await hostWith((write) => write().then(hold))
  const { send, changes } = await openInbound(EVENTS, { host })
  let [responded, asked] = [0, 0]
  const { authorize } = host
  host.authorize = (token) => ++asked && authorize.call(host, token)
  const post = (text) => send('POST', '/shop/events', { text }).finally(() => responded++)
  const first = post('first')
  await until(() => held.length === 1)
  const rest = Array.from({ length: 50 }, (_, n) => post(`row ${n}`))
  await until(() => asked === 51)
  await send('GET', '/healthz')
  expect([responded, await changes()]).toEqual([0, []])
  held[0]()
  expect((await first).status).toBe(202)
  await until(() => held.length === 2)
  expect(responded).toBe(1)
  held[1]()
  expect(new Set((await Promise.all(rest)).map(({ json }) => json.sequence)).size).toBe(50)
  // A thread may still have been passing a few rows on when the second write began.
  expect(held.length).toBeLessThanOrEqual(process.env.COURIER_TEST_SERVER_THREADS ? 10 : 2)
})

test('a write that fails gives 503, even if it reached the disk, and acceptance resumes by itself', async () => {
  let failing = true
  const { host } = await hostWith((write) => write().then(() => failing && Promise.reject(new Error('EIO'))))
  const { send, changes } = await openInbound(EVENTS, { host })
  const post = (text) => send('POST', '/shop/events', { text }, { 'idempotency-key': text })
  const refused = await post('unsure')
  expect([refused.status, refused.headers.get('retry-after'), (await send('GET', '/healthz')).status]).toEqual([
    503,
    '5',
    503,
  ])
  failing = false
  await until(async () => (await send('GET', '/healthz')).status === 200)
  expect([(await post('unsure')).status, (await post('next')).status]).toEqual([202, 202])
  expect((await changes()).map(({ after }) => after.text)).toEqual(['unsure', 'next'])
})

test('a new queue numbers its rows above the clock and above every saved cursor, and keys plain POSTs by them', async () => {
  const readings = { name: 'readings', path: '/devices/{id}/readings', bindings: [ID] }
  const { send, source, changes } = await openInbound([readings])
  const { sequence } = (await send('POST', '/shop/devices/1/readings')).json
  expect(sequence).toBeGreaterThan((Date.now() - 60_000) * 1000)
  expect((await changes())[0].after).toEqual({ id: '1', _seq: String(sequence) })
  await source.commit([{ reader: 'r', table: 'shop.gone', position: '5000000000000000' }])
  expect((await send('POST', '/shop/devices/1/readings')).json.sequence).toBe(5_000_000_000_000_001)
})

test('paths, verbs and tokens get their statuses, as problem documents and in metrics', async () => {
  const { send, url, host, changes, close, metric } = await openInbound(
    [...orderEndpoints(), { name: 'named', path: '/files:put/{name}', bindings: [{ name: 'name', location: 'PATH' }] }],
    {
      settings: { inboundPathPrefix: 'api-inbound/' },
    },
  )
  expect((await send('POST', '/api-inbound/shop/files:put/a%2Fb%20%25%3F;c/')).status).toBe(202)
  expect((await changes())[0].after.name).toBe('a/b %?;c')
  expect((await send('POST', '/shop/orders/1')).json).toEqual({
    title: 'Not Found',
    status: 404,
    code: 'NOT_FOUND',
    detail: expect.any(String),
  })
  expect((await send('POST', '/api-inbound/shop/files:put/%ff')).status).toBe(400)
  const wrongVerb = await send('GET', '/api-inbound/shop/orders/1')
  expect([wrongVerb.status, wrongVerb.headers.get('allow'), wrongVerb.headers.get('content-type')]).toEqual([
    405,
    'POST, PUT, DELETE',
    'application/problem+json',
  ])
  for (const token of [undefined, 'other'])
    expect((await call(`${url}/api-inbound/shop/orders/1`, { token })).status).toBe(401)
  expect((await call(`${url}/api-inbound/shop/openapi.json`, { method: 'GET' })).status).toBe(401)
  expect((await send('GET', '/api-inbound/shop/openapi.json')).json).toMatchObject({
    servers: [{ url: '/api-inbound/shop' }],
    paths: { '/orders/{id}': { put: { parameters: [{ name: 'id', in: 'path', required: true }] } } },
  })
  expect(await metric('http_source_requests_total', { endpoint: 'shop.create', status: '401' })).toBe(2)
  expect(await metric('http_source_requests_total', { endpoint: '(unmatched)', status: '404' })).toBe(1)
  expect(await metric('http_source_queue_lag', { endpoint: 'shop.named' })).toBe(1)
  await close()
  expect(host.lines.map(({ message }) => message)).toEqual([
    'Refused in the last minute: 1 × 400 BAD_URL, 3 × 401 UNAUTHORIZED, 1 × 404 NOT_FOUND, 1 × 405 METHOD_NOT_ALLOWED.',
  ])
})

test('a body is invited only after the token and the length have passed', async () => {
  const { url, host } = await openInbound(EVENTS, { settings: { maxBodyKb: 1 } })
  const ask = async (token, length) => {
    const connection = await rawConnection(url)
    connection.socket.write(
      head('POST', '/shop/events', {
        authorization: `Bearer ${token}`,
        expect: '100-continue',
        'content-length': length,
      }),
    )
    return connection.status()
  }
  expect([await ask('other', 10), await ask(host.token, 1025), await ask(host.token, 1024)]).toEqual([401, 413, 100])
})

test('compressed bodies are inflated up to the limit', async () => {
  const { send, changes } = await openInbound(EVENTS, { settings: { maxBodyKb: 1 } })
  for (const [encoding, compress] of [
    ['gzip', gzipSync],
    ['Deflate', deflateSync],
    ['br', brotliCompressSync],
  ]) {
    const post = async (body) => (await send('POST', '/shop/events', body, { 'content-encoding': encoding })).status
    expect([
      await post(compress(`{"text":"${encoding}"}`)),
      await post(compress(' '.repeat(1025))),
      await post(Buffer.from('{"text":1}')),
    ]).toEqual([202, 413, 400])
  }
  expect((await send('POST', '/shop/events', '{}', { 'content-encoding': 'zstd' })).status).toBe(415)
  expect(await changes()).toHaveLength(3)
})

test.each([
  [{ maxInFlight: 2 }, 10],
  [{ maxInFlightMb: 0.001 }, 520],
])('past %j a request gets 503 until another ends', async (settings, sentBytes) => {
  const { url, host, send } = await openInbound(EVENTS, { settings })
  const start = head('POST', '/shop/events', { authorization: `Bearer ${host.token}`, 'content-length': 900 })
  const status = async () => (await send('POST', '/shop/events', { text: 'x' })).status
  let stalled = []
  await until(async () => {
    // Beside a request of this loop, a stalled one may be the one that is refused.
    for (stalled = stalled.filter(({ received }) => received === ''); stalled.length < 2; ) {
      stalled.push(await rawConnection(url))
      stalled.at(-1).socket.write(start + ' '.repeat(sentBytes))
    }
    return (await status()) === 503
  })
  stalled[0].socket.destroy()
  await expect.poll(status).toBe(202)
})

test('a request that takes too long gets 408', async () => {
  const { url, host } = await openInbound(EVENTS, { settings: { requestTimeoutMs: 300 } })
  const [inBody, inHeaders] = [await rawConnection(url), await rawConnection(url)]
  inBody.socket.write(
    `${head('POST', '/shop/events', { authorization: `Bearer ${host.token}`, 'content-length': 9 })}{`,
  )
  inHeaders.socket.write('POST /shop/events HTTP/1.1\r\n')
  expect([await inBody.status(), await inHeaders.status()]).toEqual([408, 408])
  expect(inBody.received).toContain('REQUEST_TIMEOUT')
})

test('connections past the limit are closed, until another ends', async () => {
  const { url, metric } = await openInbound(EVENTS, { settings: { maxConnections: 3 } })
  async function connect() {
    const connection = await rawConnection(url)
    connection.socket.write(head('GET', '/healthz', {}))
    await until(() => connection.received || connection.socket.destroyed)
    return connection
  }
  const connections = []
  while (connections.length < 7) connections.push(await connect())
  expect(connections.map(({ received }) => received !== '')).toEqual([true, true, true, false, false, false, false])
  expect(await metric('http_source_requests_total', { status: '503' })).toBe(4)
  connections[0].socket.destroy()
  await expect.poll(async () => (await connect()).received).toContain('200 OK')
})

test('a full backlog or a nearly full disk gives 503, until there is room', async () => {
  const { host, database } = await hostWith((write) => write())
  const endpoints = ['a', 'b', 'c'].map((name) => ({ ...EVENTS[0], name }))
  const { send, source, metric } = await openInbound(endpoints, {
    host,
    settings: { maxEndpointBacklogMb: 0.01, maxBacklogMb: 0.02 },
  })
  const post = (name) => send('POST', `/shop/${name}`, { text: 'x'.repeat(11_000) })
  const { sequence } = (await post('a')).json
  expect([(await post('a')).json.code, (await post('b')).status, (await post('c')).json.code]).toEqual([
    'BACKLOG_FULL',
    202,
    'BACKLOG_FULL',
  ])
  await source.commit([{ reader: 'r', table: 'shop.a', position: String(sequence) }])
  expect(await metric('http_source_read_checkpoint', { endpoint: 'shop.a' })).toBe(sequence)
  expect((await send('POST', '/shop/a', { text: '' })).status).toBe(202)
  for (const [freeMb, status] of [
    [255, 503],
    [257, 200],
  ]) {
    database.freeBytes = async () => freeMb * 2 ** 20
    await expect.poll(async () => (await send('GET', '/healthz')).status).toBe(status)
  }
})

test('a duplicate gets the first response and adds no row, concurrently and across a restart, until its window ends', async () => {
  const endpoints = [{ ...EVENTS[0], bulk: true }]
  let inbound = await openInbound(endpoints)
  const post = (text) => inbound.send('POST', '/shop/events', [{ text }, { text }], { 'idempotency-key': 'one' })
  const responses = await Promise.all(Array.from({ length: 20 }, () => post('a')))
  await inbound.close()
  inbound = await openInbound(endpoints, { host: inbound.host })
  expect(new Set([...responses, await post('a')].map(({ text }) => text))).toEqual(
    new Set([`{"sequence":${responses[0].json.sequence},"count":2}`]),
  )
  expect((await post('b')).status).toBe(422)
  expect(await inbound.changes()).toHaveLength(2)

  const authorization = inbound.host.authorize(inbound.host.token)
  inbound.host.authorize = () => ({ ...authorization, tokenIds: ['another caller'] })
  expect((await post('b')).status).toBe(202)
  await inbound.close()
  inbound = await openInbound(endpoints, { host: inbound.host, settings: { dedupeWindowHours: 1e-5 } })
  await expect.poll(async () => (await post('c')).status).toBe(202)
})

const BODY = '{"text": "é 🚚"}\n'
const now = () => Math.floor(Date.now() / 1000)
const SECRET = `whsec_${Buffer.from('the secret of the test').toString('base64')}`
const SIGNERS = {
  github: async () => ({ 'x-hub-signature-256': await sign(SECRET, BODY) }),
  stripe: (timestamp) => ({
    'stripe-signature': Stripe.webhooks.generateTestHeaderString({ payload: BODY, secret: SECRET, timestamp }),
  }),
  'standard-webhooks': (timestamp) => ({
    'webhook-id': 'msg_1',
    'webhook-timestamp': String(timestamp),
    'webhook-signature': `v1,b2xk ${new Webhook(SECRET).sign('msg_1', new Date(timestamp * 1000), BODY)}`,
  }),
  hmac: () => ({ 'x-signed': `v0=${createHmac('sha512', SECRET).update(BODY).digest('base64')}` }),
}

test.each(Object.keys(SIGNERS))(
  "a %s signature from the sender's library passes, and one changed byte fails",
  async (scheme) => {
    const own = scheme === 'hmac' ? { header: 'X-Signed', algorithm: 'SHA512', encoding: 'base64', prefix: 'v0=' } : {}
    const { url, send, changes } = await openInbound(EVENTS, {
      collection: { verify: { scheme, secret: ['whsec_b3RoZXI=', SECRET], ...own } },
    })
    const post = async (body, headers) => (await call(`${url}/shop/events`, { body, headers })).status
    const headers = await SIGNERS[scheme](now())
    expect(await post(BODY, headers)).toBe(202)
    for (const index of Buffer.from(BODY).keys()) {
      const changed = Buffer.from(BODY)
      changed[index] ^= 1
      expect(await post(changed, headers)).toBe(401)
    }
    expect((await send('POST', '/shop/events', BODY)).status).toBe(401)
    const timed = scheme === 'stripe' || scheme === 'standard-webhooks'
    for (const offset of timed ? [-330, 330] : [])
      expect(await post(BODY, await SIGNERS[scheme](now() + offset))).toBe(401)
    expect(await changes()).toHaveLength(1)
  },
)

test('endpoints share a route by "when", and the sample request fits the first', async () => {
  const { send, changes, listener, host, metric } = await openInbound([
    {
      name: 'big',
      path: '/in/{id}',
      when: { field: 'size.n', equals: [2, 3] },
      bindings: [ID, { name: 'at', type: 'TIMESTAMP', location: 'QUERY' }, 'items.1.sku'],
    },
    { name: 'ping', path: '/in/{id}', when: { header: 'X-Kind', equals: 'ping' }, bindings: [ID] },
  ])
  const { url, ...sample } = listener.example()
  expect((await call(url, { ...sample, token: host.token })).status).toBe(202)
  expect((await send('POST', '/shop/in/1', { size: { n: 1 } }, { 'x-kind': 'ping' })).status).toBe(202)
  expect((await send('POST', '/shop/in/1', '{"size":{"n":2.0}}')).json.code).toBe('BAD_VALUES')
  expect(await send('POST', '/shop/in/1', {})).toMatchObject({ status: 200, json: { ignored: true } })
  expect((await changes()).map(({ table }) => table)).toEqual(['shop.big', 'shop.ping'])
  expect(await metric('http_source_requests_total', { status: '200' })).toBe(1)
})
