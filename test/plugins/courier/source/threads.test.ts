import { availableParallelism } from 'node:os'
import { join } from 'node:path'
import { describe, expect, onTestFinished, test } from 'vitest'
import courier from '../../../../plugins/courier/index.js'
import { MemoryHost } from '../../../../sdk/testing/index.js'
import { startApi } from '../../../support/api.js'
import { freePort, readJson, tempDir, until } from '../../../support/basics.js'
import { arrivals, ascending, CLUSTER_ENV, clusterConfig } from '../../../support/cluster.js'
import { httpSource, ID, onePipeline } from '../../../support/configs.js'
import { startHub } from '../../../support/hub.js'
import { openInbound } from '../../../support/inbound.js'
import { lacksPostgres, usePostgres } from '../../../support/postgres.js'
import { head, rawConnection } from '../../../support/sockets.js'

const EVENTS = [{ name: 'events', bindings: [{ name: 'text', type: 'TEXT' }] }]
const TWO = { serverThreads: 2 }
const MASKING = { masking: { columns: ['email'] } }

/** Lists the threads that start from now on, and have not ended. */
function watchThreads() {
  const threads = new Set()
  const started = (worker) => threads.add(worker.on('exit', () => threads.delete(worker)))
  process.on('worker', started)
  onTestFinished(() => void process.off('worker', started))
  return threads
}

/** The statuses of enough requests at once that every thread takes some. */
const statusesOf = async (send) => [
  ...new Set((await Promise.all(Array.from({ length: 24 }, send))).map(({ status }) => status)),
]

function post(token, text) {
  const body = JSON.stringify({ text })
  return head('POST', '/shop/events', { authorization: `Bearer ${token}`, 'content-length': body.length }) + body
}

test('threads that die under load are replaced, and each 202 has its row once', async () => {
  const threads = watchThreads()
  const { send, changes, host, metric, listener } = await openInbound(EVENTS, { settings: TWO })
  const accepted = new Map()
  let [next, running] = [0, true]
  const clients = Array.from({ length: 16 }, async () => {
    while (running) {
      const text = String(next++)
      const attempt = () => send('POST', '/shop/events', { text }, { 'idempotency-key': text })
      accepted.set(await until(async () => (await attempt()).json.sequence), text)
    }
  })
  for (const count of [1, 2]) {
    const goal = accepted.size + 100
    await until(() => accepted.size > goal)
    await Promise.all([...threads].slice(0, count).map((thread) => thread.terminate()))
    if (count === 2) expect(listener.trouble()).toMatch(/No listener thread is running/)
    await expect.poll(() => metric('http_source_threads')).toBe(2)
  }
  running = false
  await Promise.all(clients)
  expect(new Map((await changes()).map(({ position, after }) => [Number(position), after.text]))).toEqual(accepted)
  expect(host.lines.filter(({ message }) => message.includes('is replaced'))).toHaveLength(3)
  expect(listener.trouble()).toBeUndefined()
})

test('what a dead thread held no longer counts against the limits', async () => {
  const threads = watchThreads()
  const { url, host, send } = await openInbound(EVENTS, { settings: { acceptors: 2, maxInFlight: 1 } })
  const stalled = await rawConnection(url)
  const headers = { authorization: `Bearer ${host.token}`, expect: '100-continue', 'content-length': 9 }
  stalled.socket.write(head('POST', '/shop/events', headers))
  expect(await stalled.status()).toBe(100)
  expect(await statusesOf(() => send('POST', '/shop/events', { text: 'x' }))).toEqual([503])
  await Promise.all([...threads].map((thread) => thread.terminate()))
  await expect.poll(async () => (await send('POST', '/shop/events', { text: 'x' })).status).toBe(202)
})

test.skipIf(availableParallelism() >= 64)(
  'more threads than cores draw a warning, which its advice clears',
  async () => {
    const warnings = async (serverThreads) => {
      const settings = new MemoryHost().configure(courier, 'source', { serverThreads })
      return (await courier.source.advise(settings, { resources: [] } as never)).warnings
    }
    const [warning] = await warnings(64)
    expect(await warnings(Number(/"serverThreads" is 64.* Set it to (\d+)/.exec(warning)[1]))).toEqual([])
  },
)

test('where no process can be started, threads are refused with the reason, and the port is free for one thread', async () => {
  const { execPath } = process
  onTestFinished(() => void Object.assign(process, { execPath }))
  process.execPath = join(tempDir(), 'missing')
  const inboundPort = await freePort()
  await expect(startHub(onePipeline(httpSource(EVENTS, { inboundPort, ...TWO })))).rejects.toThrow(
    /ENOENT.*Remove "serverThreads"/,
  )
  const { send } = await startHub(onePipeline(httpSource(EVENTS, { inboundPort })))
  expect((await send('POST', '/shop/events', { text: 'x' })).status).toBe(202)
})

describe.each([1, 2])('with serverThreads: %i', (serverThreads) => {
  test('requests that one connection sends without waiting keep their order', async () => {
    const { url, host, changes } = await openInbound(EVENTS, { settings: { serverThreads } })
    const texts = Array.from({ length: 40 }, (_, n) => `${n} `.repeat(n % 5 === 0 ? 30_000 : 1))
    const connection = await rawConnection(url)
    connection.socket.write(texts.map((text) => post(host.token, text)).join(''))
    expect(await connection.status(39)).toBe(202)
    expect((await changes()).map(({ after }) => Number.parseInt(after.text, 10))).toEqual([...texts.keys()])
  })

  test('closing lets a request finish, refuses new connections, and leaves no thread', async () => {
    const threads = watchThreads()
    const { url, host, listener, changes } = await openInbound(EVENTS, { settings: { serverThreads } })
    const connection = await rawConnection(url)
    const headers = { authorization: `Bearer ${host.token}`, expect: '100-continue', 'content-length': 12 }
    connection.socket.write(head('POST', '/shop/events', headers))
    await connection.status()
    const closed = listener.close(new AbortController().signal)
    await until(() => rawConnection(url).then(({ socket }) => void socket.destroy(), Boolean))
    connection.socket.write('{"text":"x"}')
    await closed
    expect([await connection.status(1), (await changes()).length, threads.size]).toEqual([202, 1, 0])
    expect(await host.metric('http_source_requests_total', { status: '202' })).toBe(1)
  })

  test('a revocation, a new endpoint and a mask hold for the very next request', async () => {
    const config = (endpoints, more = {}) => onePipeline(httpSource(endpoints, { serverThreads }), [], more)
    const { hub, send, admin, dir } = await startHub(config(EVENTS))
    const all = (path, body, options = {}) => statusesOf(() => send('POST', path, body, options))
    expect(await all('/shop/events', { text: '****' })).toEqual([202])
    await hub.reload({ config: config([...EVENTS, { name: 'more', path: '/more/{id}', bindings: [ID] }], MASKING) })
    expect([await all('/shop/more/1'), await all('/shop/events', { text: '****' })]).toEqual([[202], [400]])
    const scrape = (await admin('GET', '/metrics')).text
    expect(scrape).toMatch(/http_source_requests_total\{[^}]*endpoint="shop.more",status="202"\} 24\n/)

    await admin('POST', `/api-tokens/${readJson(dir, 'client-token.json').tokenId}/revoke?force=true`)
    expect(await all('/shop/events', { text: 'x' })).toEqual([401])
  })

  test('a verdict is kept no longer than its lease', async () => {
    const host = new MemoryHost()
    const verdict = host.authorize(host.token)
    const lease = { revision: new Int32Array(new SharedArrayBuffer(4)), seen: 0, until: 0 }
    host.authorize = () => ({ ...verdict, lease })
    const { send } = await openInbound(EVENTS, { host, settings: { serverThreads } })
    const all = () => statusesOf(() => send('POST', '/shop/events', { text: 'x' }))
    expect(await all()).toEqual([202])
    host.authorize = () => ({ allowed: false, status: 401, reason: 'The token is expired.' })
    expect(await all()).toEqual([401])
  })
})

describe.skipIf(lacksPostgres('listener threads in a cluster'))('in a cluster', () => {
  const postgres = usePostgres()

  test('threads queue rows in the order of their sequences', async () => {
    const [{ url }, api] = [await postgres.database(), await startApi()]
    const config = clusterConfig(url, api)
    Object.assign(config.pipelines[0].source.config, TWO)
    const { send, drained } = await startHub(config, { env: CLUSTER_ENV })
    const put = (_, id) => until(async () => (await send('PUT', `/shop/orders/${id}`, { note: 'x' })).json.sequence)
    const sequences = await Promise.all(Array.from({ length: 40 }, put))
    await drained()
    await expect.poll(() => arrivals(api, 'api')).toEqual(ascending(sequences))
  })
})
