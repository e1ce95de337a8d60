import { brotliCompressSync, deflateRawSync, deflateSync, gzipSync } from 'node:zlib'
import { expect, onTestFinished, test, vi } from 'vitest'
import { parse } from 'yaml'
import courier from '../../../../plugins/courier/index.js'
import { retryAfterMs } from '../../../../plugins/http/headers.js'
import { MemoryHost } from '../../../../sdk/testing/index.js'
import { startApi } from '../../../support/api.js'

const ID = { name: 'id', location: 'PATH' }
const REFUSES = { status: 200, field: 'ok', equals: false, outcome: 'rejected' }

/** Opens the target anew for each write, as a restart would. Returns 'delivered', or the error. */
async function writer(respond = undefined) {
  const [api, host] = [await startApi(respond), new MemoryHost()]
  async function write(endpoint, change = {}, { settings = {}, pace = undefined } = {}) {
    const endpoints = [{ name: 'e', pathTemplate: '/rows/{id}', operationField: null, bindings: [ID], ...endpoint }]
    const target = await host.openTarget(courier, {
      ...settings,
      courier: { collections: [{ name: 'c', baseUrl: api.url, endpoints }] },
    })
    await target.prepare({ schema: 'c', name: 'e' }, [])
    const whole = { id: '1', source: 's.t', table: 'c.e', key: ['id'], op: 'Insert', after: { id: '1' }, ...change }
    return target
      .write([whole], { lane: 'main', signal: new AbortController().signal, pace })
      .then(
        () => 'delivered',
        (error) => error,
      )
      .finally(() => target.close())
  }
  return { api, write }
}

test.each([
  ['gzip', gzipSync],
  ['deflate', deflateSync],
  ['deflate', deflateRawSync],
  ['br', brotliCompressSync],
])('rules see through %s', async (encoding, compress) => {
  const { write } = await writer(
    (_, response) => response.setHeader('content-encoding', encoding).end(compress('{"ok":false}')) && null,
  )
  expect(await write({ answers: [REFUSES] })).toMatchObject({
    kind: 'rejected',
    message: expect.stringContaining('{"ok":false}'),
  })
})

test('a long success is read, and one past the limit is sent again only once the limit is raised', async () => {
  const { write, api } = await writer(() => ({ body: { padding: 'x'.repeat(200_000), ok: true } }))
  const within = (maxResponseKb) => write({ answers: [REFUSES] }, {}, { settings: { maxResponseKb } })
  for (const _ of [1, 2]) expect((await within(64)).message).toMatch(/^Stopped.*longer than the limit.*maxResponseKb/)
  expect([api.calls.length, await within(undefined), api.calls.length]).toEqual([1, 'delivered', 2])
})

test.each([
  ['delivered', 1],
  ['retry', 2],
])('after a success that breaks off, a rule with the outcome %s lets the row pass', async (outcome, calls) => {
  const { write, api } = await writer(({ socket }, response) => response.write('{"ok":', () => socket.end()) && null)
  expect((await write({ answers: [REFUSES] })).message).toMatch(/^Stopped.*did not arrive whole/)
  api.respond = () => 204
  expect([await write({ answers: [{ status: 200, outcome }, REFUSES] }), api.calls.length]).toEqual([
    'delivered',
    calls,
  ])
})

test('the other route waits for the rate limit and for Retry-After', async () => {
  const { write, api } = await writer(({ method }) =>
    method === 'POST' ? { status: 409, headers: { 'retry-after': '7' } } : 204,
  )
  const paced = []
  const pace = async (ms) => void paced.push([api.calls.length, ms])
  expect([await write({ routes: { Update: { httpVerb: 'PUT' } } }, {}, { pace }), paced]).toEqual([
    'delivered',
    [[1, 7000]],
  ])
})

test.each(['Sun, 06 Nov 2033 08:49:37 GMT', 'Sunday, 06-Nov-33 08:49:37 GMT', 'Sun Nov  6 08:49:37 2033'])(
  'Retry-After: %s is read in GMT',
  (date) => {
    vi.stubEnv('TZ', 'Asia/Tokyo')
    onTestFinished(() => void vi.unstubAllEnvs())
    expect(Date.now() + retryAfterMs(date)).toBeCloseTo(Date.UTC(2033, 10, 6, 8, 49, 37), -6)
  },
)

test.each([
  [{ httpVerb: 'PATCH' }, '{"empty":null}'],
  [{ httpVerb: 'PATCH', whenAbsent: 'sendNull' }, '{"unmapped":null,"empty":null}'],
  [{ httpVerb: 'PUT' }, '{"unmapped":null,"empty":null}'],
  [{ httpVerb: 'PUT', whenAbsent: 'omit' }, '{"empty":null}'],
  [{ bodyType: 'FORM', operationField: undefined }, ''],
  [{ bodyType: 'FORM', operationField: 'op' }, 'op=Insert'],
])('%j sends %s', async (endpoint, body) => {
  const { write, api } = await writer()
  const bindings = [{ name: 'unmapped' }, { name: 'empty' }, { name: 'hidden', whenNull: 'omit' }].map((one) => ({
    ...one,
    required: false,
  }))
  await write({ ...endpoint, bindings: [ID, ...bindings] }, { after: { id: '1', empty: null, hidden: null } })
  expect(api.calls[0].body).toBe(body)
})

test('forms and queries nest, repeat and list', async () => {
  const { write, api } = await writer()
  const bindings = [
    ID,
    { name: 'metadata.plan', style: 'deepObject' },
    { name: 'items', type: 'JSON', style: 'deepObject' },
    { name: 'note', required: false, whenNull: 'sendNull' },
    { name: 'tag', location: 'QUERY', style: 'repeat' },
    { name: 'ids', location: 'QUERY', type: 'JSON', style: 'comma' },
  ]
  const after = {
    id: '1',
    'metadata.plan': 'pro',
    items: '[{"price":1.50}]',
    note: null,
    tag: ['a', 'b'],
    ids: '[1,2]',
  }
  await write({ bodyType: 'FORM', bindings }, { after })
  expect([api.calls[0].url, decodeURI(api.calls[0].body)]).toEqual([
    '/rows/1?tag=a&tag=b&ids=1,2',
    'metadata[plan]=pro&items[0][price]=1.50&note=',
  ])
})

test.each([
  [{ ok: false, error: 'channel_not_found' }],
  [{ Status: 'FAILED' }],
  [{ data: null, errors: [{ message: 'No "id".' }] }],
  [{ error: { code: 17 } }],
  [[{ success: 'false' }]],
  [{ errcode: 40013 }],
  [{ data: { save: { userErrors: [{ field: 'id' }] } } }],
])('a 200 with %j stops its row, and each printed rule decides it', async (body) => {
  for (const outcome of ['rejected', 'delivered']) {
    const { write, api } = await writer(() => ({ body }))
    const { message } = await write({})
    expect([(await write({})).message, api.calls.length]).toEqual([expect.stringContaining('not sent again'), 1])
    const rules = [...message.matchAll(/add (\{ status: 200.*?outcome: \w+ \})/g)].map(([, rule]) => parse(rule))
    const result = await write({ answers: rules.filter((rule) => rule.outcome === outcome) })
    expect([result.kind ?? result, api.calls.length]).toEqual([outcome, outcome === 'rejected' ? 2 : 1])
  }
})

test.each([
  [{ ok: true, error: null, errors: [], failed: false }],
  [{ id: '1', status: 'failed' }],
  [{ ok: true, error: 'none' }],
  ['No error.'],
])('a 200 with %j, which reports no failure or echoes a binding, delivers its row', async (body) => {
  const { write } = await writer(() => ({ body }))
  expect(await write({ bindings: [ID, 'status'] }, { after: { id: '1', status: 'failed' } })).toBe('delivered')
})

test("a field with a binding's name reports a failure if the request had another value there", async () => {
  const { write, api } = await writer(() => ({ body: { status: 'error' } }))
  const send = () => write({ bindings: [ID, 'status'] }, { after: { id: '1', status: 'open' } })
  const messages = [(await send()).message, (await send()).message]
  expect([messages, api.calls.length]).toEqual([
    Array(2).fill(expect.stringContaining('"status" reports a failure')),
    1,
  ])
})

test('a 404 delivers a Delete only once some request to its path has succeeded', async () => {
  const { write } = await writer(({ method, url }) => (method === 'PUT' || url === '/old/2' ? 204 : 404))
  const routed = (pathTemplate) => ({ httpVerb: 'PUT', routes: { Delete: { httpVerb: 'DELETE', pathTemplate } } })
  const remove = (path, id, more) =>
    write({ ...routed(path), ...more }, { op: 'Delete', after: undefined, before: { id } })
  const refusal = { kind: 'rejected', message: expect.stringContaining('has never deleted a record') }
  expect(await remove('/rows/{id}', '1')).toMatchObject(refusal)
  await write(routed('/rows/{id}'))
  expect(await remove('/rows/{id}', '1')).toBe('delivered')
  expect(await remove('/old/{id}', '1')).toMatchObject(refusal)
  expect([await remove('/old/{id}', '2'), await remove('/old/{id}', '1')]).toEqual(['delivered', 'delivered'])
  expect(await remove('/row/{id}', '1', { answers: [{ status: 404, outcome: 'missing' }] })).toBe('delivered')
})

test('the wider printed rule rejects every failure with that field, and passes a success', async () => {
  const { write, api } = await writer(() => ({ body: { errors: [{ message: `Failure ${api.calls.length}` }] } }))
  const answers = [parse(/\{ status: 200, contains: .*? \}/.exec((await write({})).message)[0])]
  expect(await write({ answers })).toMatchObject({ kind: 'rejected', message: expect.stringContaining('Failure 2') })
  api.respond = () => ({ body: { data: 'No errors.' } })
  expect(await write({ answers })).toBe('delivered')
})
