import { join } from 'node:path'
import { expect, test } from 'vitest'
import { startApi } from '../../support/api.js'
import { sql, tempDir, until } from '../../support/basics.js'
import { startHub } from '../../support/hub.js'

const ENDPOINT = '/api-agent/inbound/endpoints/shop.people'
const binding = (name) => ({ name, type: name === 'email' ? 'TEXT' : 'STRING' })
const endpoint = (...names) => ({
  collectionId: 'shop',
  name: 'people',
  path: '/people/{id}',
  bindings: [{ ...binding('id'), location: 'PATH' }, ...names.map(binding)],
})

/** A paused pipeline from an endpoint with `id` and `phone` to a table with those columns. */
async function pausedHub() {
  const dir = tempDir()
  sql(join(dir, 'target.db'), 'CREATE TABLE people (id TEXT PRIMARY KEY, phone TEXT)')
  const hub = await startHub({ admin: { port: 0 } }, { dir })
  const { admin } = hub
  const { token } = (await admin('POST', '/api-tokens', { name: 'sender' })).json
  await admin('POST', '/api-agent/inbound/collections', { name: 'shop' })
  expect((await admin('POST', '/api-agent/inbound/endpoints', endpoint('phone'))).text).toMatch(/"shop.people"/)
  const pipeline = {
    name: 'p',
    source: { plugin: 'courier', config: { inboundPort: 0, inboundCollection: 'shop' } },
    targets: [
      {
        name: 'db',
        plugin: 'sqlite',
        config: { path: 'target.db' },
        startPaused: true,
        entities: [{ source: 'shop.people', target: 'main.people' }],
      },
    ],
  }
  expect((await admin('POST', '/pipelines', pipeline)).json).toMatchObject({ targets: [{ paused: true }] })
  let sent = 0
  const send = async () =>
    expect((await hub.send('POST', `/shop/people/${++sent}`, { phone: '555' }, { token })).status).toBe(202)
  return { ...hub, pipeline, send }
}

test('a refusal lists what would break and what would be lost, and its consent covers both', async () => {
  const { admin, send } = await pausedHub()
  await send()
  const refused = await admin('PUT', ENDPOINT, endpoint('email'))
  expect(refused.json).toMatchObject({
    code: 'WOULD_BREAK',
    losses: [expect.stringMatching(/email/), expect.stringMatching(/"phone".*1 undelivered row\./)],
  })
  expect((await admin('PUT', `${ENDPOINT}?force=${refused.json.consent}`, endpoint('email'))).status).toBe(200)
})

test('a consent does not cover a loss that has come up since, or another change', async () => {
  const { admin, send } = await pausedHub()
  const first = (await admin('PUT', ENDPOINT, endpoint('email'))).json
  expect(first.losses).toEqual([expect.stringMatching(/email/)])
  expect((await admin('PUT', `${ENDPOINT}?force=${first.consent}`, endpoint('phone', 'fax'))).status).toBe(409)
  await send()
  const second = (await admin('PUT', `${ENDPOINT}?force=${first.consent}`, endpoint('email'))).json
  expect(second.losses).toHaveLength(2)
  expect((await admin('GET', ENDPOINT)).text).toMatch(/phone/)
  expect((await admin('PUT', `${ENDPOINT}?force=TRUE`, endpoint('email'))).status).toBe(200)
})

test('more rows than were shown refuse again, and then steady traffic no longer does', async () => {
  const { admin, send } = await pausedHub()
  const remove = async (consent) => {
    await send()
    return admin('DELETE', `/pipelines/p?force=${consent}`)
  }
  const first = (await remove('')).json
  expect(first.losses).toEqual([expect.stringMatching(/lose 1 undelivered row\.$/)])
  const second = (await remove(first.consent)).json
  expect(second.losses).toEqual([expect.stringMatching(/lose 2 undelivered rows\. More are still arriving/)])
  expect((await remove(second.consent)).status).toBe(204)
})

test('a save over a version that is no longer current gets 412, also when only a secret has changed', async () => {
  const { admin, pipeline, hub, dir } = await pausedHub()
  const { url } = await startApi()
  const crm = (token) => ({ name: 'crm', baseUrl: url, auth: { type: 'Bearer', token } })
  await admin('POST', '/api-agent/collections', crm('first secret'))
  const { token } = await hub.tokens.create({ name: 'editor', permissionScopes: ['gluesync.api'] })
  const send = (method, path, tag, body) =>
    fetch(hub.adminUrl + path, {
      method,
      headers: { authorization: `Bearer ${token}`, 'if-match': tag },
      body: JSON.stringify(body),
    })
  const slower = (rateLimit) => ({ ...pipeline, targets: [{ ...pipeline.targets[0], delivery: { rateLimit } }] })
  for (const [path, read, one, other] of [
    ['/api-agent/collections/crm', '', crm('second secret'), crm('third secret')],
    ['/pipelines/p', '/config', slower(5), slower(6)],
  ]) {
    const tag = (await admin('GET', path + read)).headers.get('etag')
    const both = await Promise.all([send('PUT', path, tag, one), send('PUT', path, `W/${tag}`, other)])
    expect(both.map(({ status }) => status).sort()).toEqual([200, 412])
    expect((await send('DELETE', path, tag)).status).toBe(412)
    const current = both.find(({ ok }) => ok).headers.get('etag')
    expect((await admin('GET', path)).headers.get('etag')).toBe(current)
    expect((await send('DELETE', path, `"other", ${current}`)).status).toBe(204)
  }
  expect(sql(join(dir, 'target.db'), 'SELECT * FROM people')).toEqual([])
})

test('an export keeps a target paused, and a restart does not pause a resumed one', async () => {
  const { hub, send, restart, dir } = await pausedHub()
  await send()
  expect(await hub.export()).toMatch(/startPaused: true/)
  await hub.resume('p')
  expect(await hub.export()).not.toMatch(/startPaused/)
  await until(() => sql(join(dir, 'target.db'), 'SELECT * FROM people').length === 1)
  expect((await (await restart()).hub.status()).pipelines[0].targets).toMatchObject([{ paused: false }])
})

test("a renamed endpoint's old name is free", async () => {
  const { admin } = await startHub({ admin: { port: 0 } })
  await admin('POST', '/api-tokens', { name: 'sender' })
  await admin('POST', '/api-agent/inbound/collections', { name: 'shop' })
  await admin('POST', '/api-agent/inbound/endpoints', endpoint())
  expect((await admin('POST', '/api-agent/inbound/endpoints', endpoint())).status).toBe(409)
  await admin('PUT', ENDPOINT, { ...endpoint(), name: 'staff', path: '/staff/{id}' })
  expect((await admin('POST', '/api-agent/inbound/endpoints', endpoint())).json).toMatchObject({ id: 'shop.people-2' })
})
