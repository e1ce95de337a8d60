import { rmSync } from 'node:fs'
import { join } from 'node:path'
import { describe, expect, onTestFinished, test } from 'vitest'
import courier from '../../../../plugins/courier/index.js'
import { Queue } from '../../../../plugins/courier/queue/queue.js'
import { MemoryHost } from '../../../../sdk/testing/index.js'
import { checkConfig } from '../../../../src/index.js'
import { startApi } from '../../../support/api.js'
import { sql, tempDir, until } from '../../../support/basics.js'
import { clusterAccess } from '../../../support/cluster.js'
import { onePipeline, sqliteTarget } from '../../../support/configs.js'
import { startHub } from '../../../support/hub.js'
import { lacksPostgres, usePostgres } from '../../../support/postgres.js'

const TOKEN = 'sssh-poll-token'
const CURSOR = { field: 'next', param: 'at' }
const SINCE = { binding: 'updated_at', param: 'since' }
const at = (minute) => new Date(Date.UTC(2020, 0, 1, 12, minute)).toISOString().replace('.000', '')
const contact = (id, minute = id, name = `n${id}`) => ({ id, name, updated_at: at(minute) })
const queryOf = ({ url }) => Object.fromEntries(new URL(url, 'http://localhost').searchParams)

/** Gives two contacts to a page, newest first, in every style of paging at once. `intercept` may respond in its place. */
async function startCrm(contacts = [1, 2, 3, 4, 5].map((id) => contact(id))) {
  const crm = await startApi(async (call) => {
    const query = queryOf(call)
    const intercepted = await crm.intercept?.(query, call)
    if (intercepted) return intercepted
    const all = crm.contacts
      .filter(({ updated_at }) => updated_at > (query.since ?? ''))
      .sort((a, b) => b.updated_at.localeCompare(a.updated_at))
    const start = query.page
      ? (query.page - 1) * 2
      : query.after
        ? all.findIndex(({ id }) => id === Number(query.after)) + 1
        : Number(query.at ?? atob(query.token ?? ''))
    const next = start + 2 < all.length ? start + 2 : null
    const url = next && `/v2/contacts?${new URLSearchParams({ ...query, at: next })}`
    const headers = next ? { link: `</v2/contacts>; rel="first", <${url}>; rel="next"` } : {}
    return {
      headers,
      body: { data: all.slice(start, start + 2), next, url, token: next && btoa(next), more: next !== null },
    }
  })
  return Object.assign(crm, { contacts })
}

function settingsFor(crm, poll, collection = {}) {
  const bindings = [{ name: 'id', type: 'NUMBER', scale: 0 }, 'name', { name: 'updated_at', type: 'TIMESTAMP' }]
  const endpoints = [
    { name: 'contacts', keyBindings: ['id'], bindings, poll: { every: '20ms', items: 'data', ...poll } },
  ]
  return {
    courier: {
      collections: [
        { name: 'crm', baseUrl: `${crm.url}/v2`, auth: { type: 'Bearer', token: TOKEN }, endpoints, ...collection },
      ],
    },
  }
}

async function openPoll(crm, poll, { host = new MemoryHost(), collection = {} } = {}) {
  host.egress = { allowLocal: true, allow: [] }
  const source = await host.openSource(courier, settingsFor(crm, poll, collection))
  const listener = await source.listen()
  let closing
  const close = () => (closing ??= listener.close(AbortSignal.abort()).then(() => source.close()))
  onTestFinished(close)
  const note = async () => (await source.notes())[0]
  const cursors = [{ reader: 'r', table: 'crm.contacts', position: '0000000000000000' }]
  return {
    host,
    listener,
    close,
    note,
    failing: (pattern) => until(async () => pattern.test((await note()).text) && note()),
    /** Waits for that many more passes to end. */
    async passes(count) {
      for (let left = count; left > 0; left--) {
        const before = (await note()).at
        await until(async () => (await note()).at !== before)
      }
    },
    async queued() {
      const [{ rows }] = await source.backlog(cursors)
      const all = []
      for await (const { changes } of rows > 0 ? source.changes(cursors, new AbortController().signal) : [])
        if (all.push(...changes) >= rows) break
      return all.map(({ op, after }) => `${op} ${after.id}`)
    },
  }
}

const FIRST_PASS = [5, 4, 3, 2, 1].map((id) => `Insert ${id}`)

test.each([
  CURSOR,
  undefined,
  { field: 'url' },
  { page: 'page' },
  { offset: 'at' },
  { lastItem: 'id', param: 'after', more: 'more' },
])('with next: %j, a new item is an Insert, a changed one an Update and any other nothing', async (next) => {
  const crm = await startCrm()
  const { passes, queued, listener } = await openPoll(crm, { next })
  await passes(1)
  crm.contacts[0] = contact(1, 1, 'changed')
  await passes(3)
  expect(await queued()).toEqual([...FIRST_PASS, 'Update 1'])
  expect([listener.url, crm.calls[0].headers.authorization]).toEqual([undefined, `Bearer ${TOKEN}`])
})

test('a pass that breaks off goes on from its page after a restart, and only then does "since" advance', async () => {
  const crm = await startCrm()
  crm.intercept = ({ at }) => at === '2' && { status: 500, body: `no ${TOKEN}` }
  const first = await openPoll(crm, { next: CURSOR, since: SINCE })
  expect(await first.failing(/returned 500/)).toMatchObject({
    needsAttention: true,
    text: expect.not.stringContaining(TOKEN),
  })
  await first.close()
  crm.intercept = undefined
  crm.calls.length = 0
  const { passes, queued, note } = await openPoll(crm, { next: CURSOR, since: SINCE }, first)
  await passes(3)
  expect(crm.calls[0].url).toBe('/v2/contacts?at=2')
  expect(crm.calls.map(queryOf).find(({ since }) => since).since).toBe(at(0))
  // One has the newest item's time, and one was committed late.
  crm.contacts.push(contact(6, 5), contact(7, 1))
  await passes(2)
  expect((await queued()).sort()).toEqual([...FIRST_PASS, 'Insert 6', 'Insert 7'].sort())
  expect((await note()).needsAttention).toBe(false)
})

test('an item from the future doesn’t carry "since" with it', async () => {
  const crm = await startCrm([{ ...contact(1), updated_at: '2999-01-01T00:00:00Z' }])
  await (await openPoll(crm, { since: SINCE })).passes(2)
  expect(Date.parse(queryOf(crm.calls.at(-1)).since)).toBeLessThan(Date.now())
})

test.each([{ page: 'page' }, undefined, { field: 'url' }, CURSOR, { field: 'token', param: 'token' }])(
  'with next: %j, an item that a shifting page hides is found before "since" passes it',
  async (next) => {
    const crm = await startCrm([1, 2, 3, 4, 5].map((id) => contact(id, id * 100)))
    crm.intercept = ({ page, at, token = '' }) =>
      void ((page ?? at ?? atob(token)) === '2' && crm.contacts.length === 5 && crm.contacts.pop())
    const { queued } = await openPoll(crm, { next, since: SINCE })
    await until(() => crm.calls.some((call) => queryOf(call).since))
    expect(await queued()).toContain('Insert 3')
  },
)

test.each([
  [{ next: CURSOR }, { data: [], next: 'same' }, /round in a loop/],
  [{ next: { page: 'p' } }, { data: [contact(1)] }, /round in a loop/],
  [{}, { ok: false }, /no list in "data". Its fields are ok/],
  [{}, '<html>', /not JSON/],
  [{}, { data: null, error: 'busy' }, /"error" reports a failure/],
  [{ next: { page: 'p' } }, { data: [], success: false }, /"success" reports a failure/],
  [{}, { data: [contact(1)], has_more: true }, /"has_more" shows that more pages follow. Set "poll.next"/],
  [{}, { data: [contact(1)], meta: { total: 2 } }, /"meta.total" shows that more/],
  [{ next: CURSOR }, { data: [contact(1)], nextCursor: 'b' }, /"nextCursor" shows .* no "next"/],
  [{ next: { page: 'p' } }, { data: [], first: false }, /"poll.next.first"/],
  [{}, { data: [{ id: 1 }] }, /item 0, binding "name": It is missing/],
  [{ next: { field: 'next' } }, { data: [], next: 'abc' }, /"poll.next.param"/],
  [{ maxResponseKb: 1 }, { data: [], pad: 'x'.repeat(2000) }, /"poll.maxResponseKb"/],
])('a page that can’t be used shows as the error: %#', async (poll, body, message) => {
  const crm = await startCrm()
  crm.intercept = () => ({ body })
  expect(await (await openPoll(crm, poll)).failing(message)).toMatchObject({ needsAttention: true, at: undefined })
})

test.each([
  [undefined, { total: 1, next: null, links: { next: { href: null } }, errors: [] }],
  [undefined, { has_more: false, links: { next: '/more' } }],
  [{ header: 'Link' }, { total: 9, next: 'tomorrow' }],
  [CURSOR, { total: 9 }],
  [CURSOR, { next: null, next_page: 2 }],
  [
    { page: 'p', first: 1, more: 'more' },
    { more: false, previous: '/none' },
  ],
])('with next: %j, a page with %j is the whole list', async (next, around) => {
  const crm = await startCrm()
  crm.intercept = () => ({ body: { data: [contact(1)], ...around } })
  const { passes, queued } = await openPoll(crm, { next })
  await passes(1)
  expect(await queued()).toEqual(['Insert 1'])
})

test('another origin gets no credential, not even one that the API echoes in its link', async () => {
  const [crm, other] = [await startCrm(), await startCrm([contact(9)])]
  crm.intercept = () => ({ body: { data: [], url: `${other.url}/rest?key=${TOKEN}` } })
  const collection = { auth: { type: 'ApiKey', location: 'QUERY', name: 'key', value: TOKEN } }
  const { passes, queued } = await openPoll(
    crm,
    { next: { field: 'url' }, headers: { 'X-Tenant': TOKEN } },
    { collection },
  )
  await passes(1)
  expect([await queued(), crm.calls[0].url, crm.calls[0].headers['x-tenant']]).toEqual([
    ['Insert 9'],
    `/v2/contacts?key=${TOKEN}`,
    TOKEN,
  ])
  expect(JSON.stringify(other.calls.map(({ url, headers }) => [url, headers]))).not.toContain(TOKEN)
})

test('a key in the path’s query is hidden in errors, and sent to no other origin', async () => {
  const [crm, other] = [await startCrm(), await startCrm()]
  const [endpoint] = settingsFor(crm, {}).courier.collections[0].endpoints
  const collection = { endpoints: [{ ...endpoint, path: '/contacts?api_key=sssh-in-path&limit=2' }] }
  crm.intercept = (_query, { url }) => ({ status: 500, body: `no ${url}` })
  const { failing, passes } = await openPoll(crm, {}, { collection })
  expect((await failing(/returned 500/)).text).not.toContain('sssh-in-path')
  crm.intercept = (_query, { url }) => ({ headers: { link: `<${other.url}${url}>; rel="next"` }, body: { data: [] } })
  await passes(1)
  expect(queryOf(crm.calls.at(-1))).toEqual({ api_key: 'sssh-in-path', limit: '2' })
  expect(other.calls[0].url).toBe('/v2/contacts?limit=2')
})

test('Retry-After holds across a restart', async () => {
  const crm = await startCrm()
  crm.intercept = () => ({ status: 429, headers: { 'retry-after': '3600' } })
  const first = await openPoll(crm, {})
  await first.failing(/429/)
  await first.close()
  await openPoll(crm, {}, first)
  await (await openPoll(await startCrm(), {})).passes(3)
  expect(crm.calls).toHaveLength(1)
})

test('a changed filter, and a resync of a changed or lost table, fetch the items again', async () => {
  const crm = await startCrm()
  const config = (filter) =>
    onePipeline({ plugin: 'courier', config: settingsFor(crm, { next: CURSOR, since: { ...SINCE, overlap: '0' } }) }, [
      sqliteTarget([{ source: 'crm.contacts', target: 'main.contacts', filter }]),
    ])
  const first = await startHub(config('id > 3'))
  const file = join(first.dir, 'target.db')
  const holds = (ids) =>
    until(() => String(sql(file, 'SELECT id FROM contacts ORDER BY id').map(({ id }) => id)) === ids)
  await holds('4,5')
  await until(() => crm.calls.some((call) => queryOf(call).since))
  await first.drained()
  await first.hub.reload({ config: config('id < 5') })
  await holds('1,2,3,4')
  sql(file, 'DELETE FROM contacts')
  expect((await first.admin('POST', '/pipelines/p/agents/db/resync', {})).status).toBe(200)
  await holds('1,2,3,4')

  await first.drained()
  await first.hub.stop()
  for (const suffix of ['', '-wal', '-shm']) rmSync(file + suffix, { force: true })
  const { hub, admin } = await first.restart(config('id < 5'))
  await until(async () => JSON.stringify(await hub.status()).includes('courier resync p/db main.contacts'))
  await admin('POST', '/pipelines/p/agents/db/resync', { table: 'main.contacts' })
  await holds('1,2,3,4')
})

test('check warns of a time as the cursor, which may skip equal times', async () => {
  const settings = settingsFor(await startCrm(), { next: { lastItem: 'updated_at', param: 'before' } })
  const config = onePipeline({ plugin: 'courier', config: settings })
  expect((await checkConfig({ config, baseDir: tempDir() })).warnings.join()).toContain('is paged by a time')
})

test('a hub polls under the egress rule, fills an entity that is added later, and check says what isn’t seen', async () => {
  const crm = await startCrm()
  const config = (tables, more = { allowEgress: [crm.host] }) =>
    onePipeline(
      { plugin: 'courier', config: settingsFor(crm, { next: CURSOR, since: { ...SINCE, overlap: '0' } }) },
      [sqliteTarget(tables.map((name) => ({ source: 'crm.contacts', target: `main.${name}` })))],
      more,
    )
  expect(await checkConfig({ config: config(['a']), baseDir: tempDir() })).toEqual({
    faults: [],
    outages: [],
    warnings: [expect.stringContaining("deletions aren't seen")],
  })
  const { hub, dir, drained, admin } = await startHub(config(['a'], {}), { env: {} })
  await until(async () => /allowEgress/.test((await hub.status()).pipelines[0].source.trouble))
  expect([hub.listeners, crm.calls]).toEqual([[], []])
  const filled = (table) => until(() => sql(join(dir, 'target.db'), `SELECT id FROM ${table}`).length === 5)
  await hub.reload({ config: config(['a']) })
  await filled('a')
  await drained()
  await until(async () => /queue_lag\S* 0/.test((await admin('GET', '/metrics')).text))
  await hub.reload({ config: config(['a', 'b']) })
  await filled('b')
})

test.each([
  [{ every: '60' }, {}, /with a unit/],
  [{ next: { page: 'p', offset: 'o' } }, {}, /exactly one/],
  [{ since: { binding: 'name', param: 's' } }, {}, /TIMESTAMP/],
  [{}, { baseUrl: undefined }, /needs a "baseUrl"/],
])('%j %j is refused', (poll, collection, message) => {
  expect(() =>
    new MemoryHost().configure(courier, 'source', settingsFor({ url: 'http://localhost' }, poll, collection)),
  ).toThrow(message)
})

describe.skipIf(lacksPostgres('polling in a cluster'))('in a cluster', () => {
  const server = usePostgres()
  test('a single machine’s progress moves in, and a page whose cursor has moved is not stored', async () => {
    const crm = await startCrm()
    const alone = await openPoll(crm, { next: CURSOR })
    await alone.passes(1)
    await alone.close()
    const host = Object.assign(alone.host, { cluster: await clusterAccess(await server.database()) })
    const node = await openPoll(crm, { next: CURSOR }, { host })
    await node.passes(2)
    expect(await node.queued()).toEqual([])

    const queue = await Queue.open(host, {
      maxEndpointBacklogMb: 1,
      maxBacklogMb: 1,
      minFreeDiskMb: 0,
      dedupeWindowHours: 1,
    })
    onTestFinished(() => queue.close())
    const stale = { key: 'c/crm.contacts', expected: '{}', value: '{}', items: [] }
    expect(await queue.appendPage('crm.contacts', ['"Insert",{"id":"9"}'], stale)).toBe(false)
    expect(await node.queued()).toEqual([])
  })

  test('one node polls, and another goes on from its page', async () => {
    const [database, crm] = [await server.database(), await startCrm()]
    const node = async () => {
      const host = Object.assign(new MemoryHost(), { id: 'hub/p/source', cluster: await clusterAccess(database) })
      return openPoll(crm, { next: CURSOR, since: SINCE }, { host })
    }
    crm.intercept = ({ at }) => at === '2' && new Promise(() => {})
    const first = await node()
    await until(() => crm.calls.length === 2)
    const second = await node()
    await (await openPoll(await startCrm(), {})).passes(3)
    expect(crm.calls).toHaveLength(2)
    crm.intercept = undefined
    await first.close()
    await second.passes(2)
    expect([queryOf(crm.calls[2]), await second.queued()]).toEqual([{ at: '2' }, FIRST_PASS])
  })
})

test('check warns of a key in the path’s query, and doesn’t quote it', async () => {
  const settings = settingsFor(await startCrm(), {})
  settings.courier.collections[0].endpoints[0].path = '/contacts?api_key=sssh-in-path'
  const { warnings } = await checkConfig({
    config: onePipeline({ plugin: 'courier', config: settings }),
    baseDir: tempDir(),
  })
  expect(warnings.join()).toContain('has "api_key" in its "path"')
  expect(warnings.join()).not.toContain('sssh-in-path')
})
