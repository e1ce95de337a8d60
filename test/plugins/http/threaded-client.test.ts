import { expect, onTestFinished, test } from 'vitest'
import { BufferedResponse } from '../../../plugins/http/response.js'
import { ThreadedClient } from '../../../plugins/http/threaded-client.js'
import { startApi } from '../../support/api.js'
import { lacks, tempDir, until } from '../../support/basics.js'
import { makeAuthority } from '../../support/keystores.js'

/** A client whose own share is taken up by requests that get no response, so that `send` uses the thread. */
async function busyClient(respond, settings = {}) {
  const api = await startApi((call, response) => (call.url === '/hang' ? null : respond(call, response)))
  const egress = { allowLocal: false, allow: [api.host] }
  const client = new ThreadedClient({ connectTimeoutMs: 5000, requestTimeoutMs: 50_000, egress, ...settings })
  onTestFinished(() => client.close())
  const send = (path, more = {}, signal = undefined) =>
    client.send({ origin: api.url, method: 'PUT', path, headers: [], ...more }, signal)
  const hung = Array.from({ length: 16 }, () => send('/hang').catch((error) => error))
  await until(async () => !((await send('/probe')) instanceof BufferedResponse))
  return { api, client, send, hung }
}

test('the sending thread passes requests and responses on unchanged', async () => {
  const { api, send } = await busyClient(({ body }) => ({ status: 429, headers: { 'Retry-After': '7' }, body }))
  const bodies = Array.from({ length: 100 }, (_, index) => `{"n":${index},"text":"é😀"}`)
  const responses = await Promise.all(bodies.map((body) => send('/rows?a=%2F', { headers: ['x-one', '1'], body })))
  expect(responses.map((response) => [response.status, response.header('retry-after'), response.text()])).toEqual(
    bodies.map((body) => [429, '7', body]),
  )
  expect(api.calls.at(-1)).toMatchObject({ method: 'PUT', url: '/rows?a=%2F', headers: { 'x-one': '1' } })

  const refused = await send('/rows', { body: 'why', statusOnly: true })
  api.respond = () => ({ status: 201, body: '{"ok":false}' })
  const created = await send('/rows', { statusOnly: true })
  expect([refused.text(), refused.header('retry-after'), created.status, created.text()]).toEqual([
    'why',
    '7',
    201,
    '{"ok":false}',
  ])
})

test('it keeps the egress rule, and refuses a header that holds a line break', async () => {
  const { send } = await busyClient(() => 204)
  const other = await startApi()
  await expect(send('/rows', { origin: other.url })).rejects.toThrow(/is refused/)
  await expect(send('/rows', { headers: ['x-one', '1\nx-two\n2'] })).rejects.toThrow(/invalid x-one header/)
  expect(other.connections).toBe(0)
})

test('an abort ends its own requests in the thread, and no others', async () => {
  const held = []
  const { api, send } = await busyClient(({ url }, response) => (url === '/held' ? held.push(response) && null : 204))
  const [first, second] = [new AbortController(), new AbortController()]
  const givenUp = send('/hang', { body: 'given up' }, first.signal).catch((error) => error.message)
  const kept = send('/held', {}, second.signal)
  const { socket } = await until(() => held.length === 1 && api.calls.find(({ body }) => body === 'given up'))
  first.abort()
  expect(await givenUp).toBe('The request was given up.')
  await until(() => socket.destroyed)
  held[0].writeHead(201).end()
  expect((await kept).status).toBe(201)
})

test('closing fails what is under way, and ends the thread', async () => {
  const { client, send, hung } = await busyClient(() => 204)
  const inThread = send('/hang').catch((error) => error)
  await client.close()
  expect((await Promise.all([...hung, inThread])).every((outcome) => outcome instanceof Error)).toBe(true)
  expect(process.report.getReport().workers).toEqual([])
})

test.skipIf(lacks('TLS in the sending thread', 'openssl'))('it trusts a private authority there too', async () => {
  const { ca, server } = makeAuthority(tempDir())
  const secure = await startApi(() => 201, { tls: server })
  const { send } = await busyClient(() => 204, { tls: { ca }, egress: { allowLocal: true, allow: [] } })
  const response = await send('/rows', { origin: secure.url })
  expect([response.status, response instanceof BufferedResponse]).toEqual([201, false])
})
