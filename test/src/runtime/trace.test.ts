import { join } from 'node:path'
import { expect, test } from 'vitest'
import { startApi } from '../../support/api.js'
import { sql, tempDir, until } from '../../support/basics.js'
import {
  httpSource,
  httpTarget,
  onePipeline,
  orderEntities,
  sqliteSource,
  sqliteTarget,
} from '../../support/configs.js'
import { startHub } from '../../support/hub.js'
import { courier, runHub, writeConfig } from '../../support/process.js'

const toApi = (api, delivery = {}, more = {}, entity = {}) =>
  onePipeline(httpSource(), [httpTarget(api, orderEntities('crm.orders', entity), { delivery })], more)
const statesOf = async ({ hub }, query) => (await hub.trace('p', query)).changes.map(({ state }) => state)

async function tokenOf({ hub }, role) {
  await hub.users.add({ name: role.toLowerCase(), role })
  return (await hub.tokens.create({ name: role, owner: role.toLowerCase(), permissionScopes: ['gluesync.api_read'] }))
    .token
}

test('a change is traced from waiting through its tries to delivered, and still after a restart', async () => {
  const api = await startApi(() => 503)
  let running = await startHub(toApi(api))
  await running.drained()
  await running.hub.pause('p')
  const before = new Date().toISOString()
  const { sequence } = (await running.send('PUT', '/shop/orders/4711', { note: 'secret note' })).json
  await running.send('PUT', '/shop/orders/4712', {})
  for (const query of [{ key: { id: 4711 } }, { key: { ID: '04711' } }, { sequence }]) {
    expect((await running.hub.trace('p', query)).changes).toMatchObject([
      {
        agent: 'api',
        source: 'shop.replace',
        key: { id: '4711' },
        state: 'waiting',
        tries: 0,
        reason: 'Its target is paused.',
      },
    ])
  }
  await running.hub.resume('p')
  await until(async () => (await running.hub.trace('p', { sequence })).changes[0].tries > 1)
  expect((await running.entities())[1].failing).toMatchObject({ key: { id: '4711' } })
  api.respond = () => 201
  await running.drained()

  running = await running.restart()
  const { changes, notes } = await running.hub.trace('p', { key: { id: 4711 } })
  const tries = api.calls.filter(({ url }) => url.endsWith('4711')).length
  expect([changes, notes]).toMatchObject([[{ state: 'delivered', op: 'Update', status: 201, tries }], []])
  const [{ acceptedAt, readAt, at }] = changes
  expect([before, acceptedAt, readAt, at]).toEqual([before, acceptedAt, readAt, at].sort())
  expect((await running.hub.trace('p', { sequence })).changes).toEqual(changes)
  expect(await running.hub.trace('p', { key: { id: 1 } })).toEqual({
    changes: [],
    notes: [expect.stringContaining('The history goes back to')],
  })
})

test('parked, held, discarded and replayed changes are told apart', async () => {
  const api = await startApi(({ body }) => (body.includes('bad') ? 422 : 204))
  const running = await startHub(toApi(api, { onRejected: 'park' }))
  for (const note of ['good', 'bad', 'later']) await running.send('PUT', '/shop/orders/1', { note })
  const key = { key: { id: 1 } }
  await expect.poll(() => statesOf(running, key)).toEqual(['delivered', 'parked', 'held'])
  const [, { parkedId }] = (await running.hub.trace('p', key)).changes
  await running.hub.parked.discard('p', 'api', [parkedId])
  await expect.poll(() => statesOf(running, key)).toEqual(['delivered', 'discarded', 'delivered'])
})

test('a database row is traced through its copy, the filter, a change of key and the backlog', async () => {
  const dir = tempDir()
  const run = (text) => sql(join(dir, 'source.db'), text)
  run('CREATE TABLE t (shop TEXT, id INTEGER, n INTEGER, PRIMARY KEY (shop, id))')
  run("INSERT INTO t VALUES ('a', 1, 1), ('a', 2, -1)")
  const target = sqliteTarget([{ source: 'main.t', target: 'main.t', filter: 'n > 0' }])
  const running = await startHub(onePipeline(sqliteSource(), [target]), { dir })
  await running.drained()
  run('UPDATE t SET id = 3 WHERE id = 1')
  await expect.poll(() => statesOf(running, { key: { id: 1, shop: 'a' } })).toEqual(['delivered', 'delivered'])
  expect(await statesOf(running, { key: { id: 2, shop: 'a' } })).toEqual(['filtered'])
  await running.hub.pause('p')
  run('DELETE FROM t WHERE id = 3')
  expect((await running.hub.trace('p', { key: { shop: 'a', id: 3 } })).changes).toMatchObject([
    { op: 'Update', state: 'delivered', key: { shop: 'a', id: '3' } },
    { op: 'Delete', state: 'waiting' },
  ])
  await expect(running.hub.trace('p', { key: { id: 3 } })).rejects.toThrow('The keys are: main.t (shop, id).')
  await expect(running.hub.trace('p', { key: { id: 'x', shop: 'a' } })).rejects.toThrow(
    'is not a value for the integer',
  )
  await expect(running.hub.trace('p', {})).rejects.toThrow('Give either a key')
})

test('the history holds no value and no masked key, a viewer cannot guess one, and a monitor sees no key', async () => {
  const api = await startApi(({ url }) => (url.endsWith('/5') ? 503 : 204))
  const running = await startHub(toApi(api, {}, { masking: { columns: ['id'] } }))
  const { sequence } = (await running.send('PUT', '/shop/orders/987654321', { note: 'private' })).json
  await running.drained()
  expect((await running.hub.trace('p', { key: { id: 987654321 } })).changes).toMatchObject([
    { state: 'delivered', key: { id: '********' } },
  ])
  const [viewer, monitor] = [await tokenOf(running, 'VIEWER'), await tokenOf(running, 'MONITOR')]
  const get = (path, token) => running.admin('GET', `/pipelines/p${path}`, undefined, token)
  expect((await get('/trace?key=id%3D987654321', viewer)).status).toBe(403)
  expect((await get(`/trace?sequence=${sequence}`, viewer)).json.changes).toMatchObject([{ key: { id: '********' } }])
  expect((await get(`/trace?sequence=${sequence}`, monitor)).status).toBe(403)
  await running.send('PUT', '/shop/orders/5', {})
  await running.failing(/503/)
  for (const path of ['', '/entities-status']) {
    expect((await get(path, viewer)).text).toContain('"key":{')
    expect((await get(path, monitor)).text).not.toContain('"key":{')
  }
  const history = await storedHistory(running)
  expect(history).toContain('"hashed":true')
  expect(history).not.toMatch(/987654321|private/)
})

/** Stops the hub, and returns all of its history as text. */
async function storedHistory({ hub, dir }) {
  await hub.stop()
  const { ClassicLevel } = await import('classic-level')
  const level = new ClassicLevel(join(dir, 'data/store'))
  const entries = await level.iterator().all()
  await level.close()
  return entries.flatMap(([key, value]) => (key.includes('/history/') ? value : [])).join()
}

test('past maxMb the oldest part of the history goes, and "hours: 0" deletes all of it', async () => {
  const dir = tempDir()
  const run = (text) => sql(join(dir, 'source.db'), text)
  run('CREATE TABLE t (id TEXT PRIMARY KEY)')
  const config = onePipeline(sqliteSource(), [sqliteTarget([{ source: 'main.t', target: 'main.t' }])], {
    history: { maxMb: 1 },
  })
  let running = await startHub(config, { dir })
  await running.drained()
  for (let round = 0; round < 4; round++) {
    run(`WITH RECURSIVE n(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i < 999)
      INSERT INTO t SELECT printf('%d-%0400d', ${round}, i) FROM n`)
    await expect
      .poll(() => statesOf(running, { key: { id: `${round}-${'999'.padStart(400, '0')}` } }))
      .toEqual(['delivered'])
  }
  await expect.poll(() => statesOf(running, { key: { id: `0-${'0'.repeat(400)}` } })).toEqual([])
  running = await running.restart({ ...config, history: { hours: 0 } })
  expect((await running.hub.trace('p', { sequence: 1 })).notes).toEqual([expect.stringContaining('The history is off')])
  await running.drained()
  expect(await storedHistory(running)).toBe('')
})

test('the command prints a line for each change, and the history comes through a backup', async () => {
  const api = await startApi()
  const running = await runHub(writeConfig(tempDir(), toApi(api)))
  const { sequence } = (await running.send('POST', '/shop/orders/7', {})).json
  await running.drained()
  const { stdout } = await courier(running.dir, 'trace', 'p', '--key', 'id=7')
  expect(stdout).toMatch(
    new RegExp(`api +shop.create -> crm.orders +Insert id=7 +${sequence} +\\S+Z +delivered +\\S+Z +1 `),
  )
  expect(await courier(running.dir, 'trace', 'p', '--key', '7')).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('COLUMN=VALUE'),
  })

  const [file, dir] = [join(tempDir(), 'hub.backup'), writeConfig(tempDir(), toApi(api))]
  await courier(running.dir, 'backup', file)
  await courier(dir, 'restore', file)
  await runHub(dir)
  expect((await courier(dir, 'trace', 'p/api', '--sequence', String(sequence))).stdout).toBe(stdout)
})
