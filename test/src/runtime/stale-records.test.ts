import { join } from 'node:path'
import { expect, test } from 'vitest'
import { startApi } from '../../support/api.js'
import { sql, tempDir } from '../../support/basics.js'
import { httpTarget, NOTE, onePipeline, sqliteSource } from '../../support/configs.js'
import { startHub } from '../../support/hub.js'

const ID = { name: 'id', location: 'PATH' }
const withNote = (...bindings) => ({ endpoint: { bindings: [ID, ...bindings] } })

/** Starts a hub that sends three rows to an API, and returns a function that reloads it with other settings. */
async function sending(first = {}, respond = undefined) {
  const [api, dir] = [await startApi(respond), tempDir()]
  sql(join(dir, 'source.db'), 'CREATE TABLE t (id INTEGER PRIMARY KEY, note TEXT)')
  sql(join(dir, 'source.db'), "INSERT INTO t VALUES (1, 'a'), (2, 'b'), (3, 'c')")
  const config = ({ entity, endpoint }) =>
    onePipeline(sqliteSource(), [
      httpTarget(api, [{ source: 'main.t', target: 'crm.orders', ...entity }], { endpoint }),
    ])
  const hub = await startHub(config(first), { dir })
  return { api, ...hub, change: (next) => hub.hub.reload({ config: config(next) }) }
}

test.each([
  ['a changed rule', {}, { entity: { columns: { note: { apply: ['upper'] } } } }, '"note" changed'],
  ['a wider filter', { entity: { filter: [{ column: 'id', op: 'gt', value: 1 }] } }, {}, 'The filter changed'],
  [
    'one more operation',
    { entity: { operations: ['Insert'] } },
    { entity: { operations: ['Insert', 'Update'] } },
    'Updates',
  ],
  ['a snapshot that is turned on', { entity: { snapshot: false } }, {}, '"snapshot" became true'],
  ['another field', {}, withNote({ ...NOTE, field: 'remark' }), '"note" changed'],
  ['a new default', {}, withNote(NOTE, { name: 'origin', defaultValue: 'shop' }), 'A default value changed'],
  ['another path', {}, { endpoint: { pathTemplate: '/v2/orders/{id}' } }, 'The address of the records changed'],
])('%s leaves an entity diverged until the printed resync has sent its rows', async (_, before, after, cause) => {
  const hub = await sending(before)
  await hub.drained()
  const sent = hub.api.calls.length
  await hub.change(after)
  expect(await hub.failing(new RegExp(cause))).toContain('"courier resync p/api crm.orders"')
  expect((await hub.entities())[0].state).toBe('diverged')
  await hub.admin('POST', '/pipelines/p/agents/api/resync', {})
  await hub.drained()
  expect(hub.api.calls.slice(sent).map(({ url }) => url.at(-1))).toEqual(['1', '2', '3'])
})

test.each([['main'], ['other']])('a narrower filter in the lane "%s" can only be accepted', async (lane) => {
  const hub = await sending()
  await hub.drained()
  await hub.change({ entity: { lane, filter: 'id < 3' } })
  expect(await hub.failing(/may have rows that the source no longer has/)).not.toContain('resync')
  await hub.admin('POST', '/pipelines/p/agents/api/accept', {})
  await hub.drained()
})

test.each([
  ['white space', { entity: { filter: 'id<=3' } }, { entity: { filter: ' id <= 3' } }],
  [
    "a binding's name",
    {},
    { ...withNote({ ...NOTE, name: 'remark', field: 'note' }), entity: { columns: { remark: 'note' } } },
  ],
  ['a header', {}, { endpoint: { headers: [{ name: 'x-key', valueTemplate: 'rotated' }] } }],
])('a change to %s alone leaves the entity streaming', async (_, before, after) => {
  const hub = await sending(before)
  await hub.drained()
  await hub.change(after)
  await hub.drained()
  expect(hub.api.calls).toHaveLength(3)
})

test('a path that is corrected before any row has arrived needs no resync', async () => {
  const hub = await sending({ entity: { snapshot: false }, endpoint: { pathTemplate: '/order/{id}' } }, ({ url }) =>
    url.startsWith('/orders/') ? 204 : 404,
  )
  await hub.drained()
  sql(join(hub.dir, 'source.db'), "UPDATE t SET note = 'new' WHERE id = 1")
  await hub.failing(/404/)
  await hub.change({ entity: { snapshot: false } })
  await hub.drained()
  expect(hub.api.accepted().map(({ url }) => url)).toEqual(['/orders/1'])
})
