import { join } from 'node:path'
import { expect, test } from 'vitest'
import { readJson, sql } from '../../../support/basics.js'
import { httpSource, ID, NOTE, onePipeline, sqliteTarget } from '../../../support/configs.js'
import { startHub } from '../../../support/hub.js'
import { openInbound } from '../../../support/inbound.js'

const orders = (bindings, entities = []) =>
  onePipeline(httpSource([{ name: 'orders', path: '/orders/{id}', bindings: [ID, ...bindings] }]), [
    sqliteTarget(entities),
  ])
const entity = (columns = undefined) => [{ source: 'shop.orders', target: 'main.orders', columns }]
const rowsIn = (dir) => sql(join(dir, 'target.db'), 'SELECT * FROM orders ORDER BY id')

test.each([
  ['its field', NOTE, { ...NOTE, name: 'comment', field: 'note' }],
  ['its place', NOTE, { ...NOTE, name: 'comment' }],
  ['its id', { ...NOTE, id: 'n' }, { id: 'n', name: 'comment' }],
])('rows that no entity reads yet follow a binding that keeps %s, across a restart', async (kept, was, is) => {
  const first = await startHub(orders([was]))
  await first.send('POST', '/shop/orders/1', { note: 'old' })
  const refusal = await first.hub.reload({ config: orders([is]) }).catch((error) => error)
  expect(refusal.message).toEqual(
    kept === 'its place'
      ? expect.stringContaining('"note" in 1 undelivered row would be delivered as "comment"')
      : undefined,
  )
  if (refusal.consent) await first.hub.reload({ config: orders([is]), force: refusal.consent })
  await first.send('POST', '/shop/orders/2', { note: 'new', comment: 'new' })
  const { dir, drained } = await first.restart(orders([is], entity()))
  await drained()
  expect(rowsIn(dir).map(({ comment }) => comment)).toEqual(['old', 'new'])
})

test.each([
  ['note', { ...NOTE, type: 'STRING' }],
  ['comment', { ...NOTE, name: 'comment', field: 'note' }],
])('a start that is refused leaves the queued values to "%s"', async (name, is) => {
  const first = await startHub(orders([NOTE]))
  await first.send('POST', '/shop/orders/1', { note: 'old' })
  await expect(first.restart(orders([{ ...NOTE, name: 'comment', type: 'STRING' }]))).rejects.toThrow('would lose')
  const { dir, drained } = await first.restart(orders([is], entity()))
  await drained()
  expect(rowsIn(dir)).toMatchObject([{ [name]: 'old' }])
})

test('a binding replaces another of its type with no question once the rows are delivered', async () => {
  const { hub, send, admin, dir, drained } = await startHub(orders([NOTE], entity()))
  await drained()
  await admin('POST', '/pipelines/p/agents/db/pause')
  await send('POST', '/shop/orders/1', { note: 'old' })
  const config = orders(
    [{ ...NOTE, name: 'email' }],
    [...entity({ id: 'id', note: null }), { source: 'shop.orders', target: 'main.mails' }],
  )
  await expect(hub.reload({ config })).rejects.toThrow('Let those rows be delivered first')
  await admin('POST', '/pipelines/p/agents/db/resume')
  await drained()
  await hub.reload({ config })
  expect(rowsIn(dir)).toMatchObject([{ note: 'old' }])
})

test('a new binding that takes a renamed one’s name gets none of its values', async () => {
  const { hub, send, dir, drained } = await startHub(orders([NOTE]))
  await send('POST', '/shop/orders/1', { note: 'old' })
  const bindings = [
    { ...NOTE, field: 'remark' },
    { ...NOTE, name: 'comment', field: 'note' },
  ]
  await hub.reload({ config: orders(bindings) })
  await send('POST', '/shop/orders/2', { note: 'a', remark: 'b' })
  await hub.reload({ config: orders(bindings, entity()) })
  await drained()
  expect(rowsIn(dir)).toMatchObject([
    { note: null, comment: 'old' },
    { note: 'b', comment: 'a' },
  ])
})

test('a rename that would drop a column matched by name is refused, and the advice delivers the queued rows', async () => {
  const total = { name: 'total', type: 'NUMBER' }
  const columns = { total: { from: 'total' } }
  const { hub, send, admin, dir, drained } = await startHub(orders([NOTE, total], entity()))
  await drained()
  await hub.reload({ config: orders([NOTE, total], entity(columns)) })
  await drained()
  expect((await admin('POST', '/pipelines/p/agents/db/pause')).status).toBeLessThan(300)
  await send('POST', '/shop/orders/1', { note: 'kept', total: 1 })
  const renamed = [{ ...NOTE, name: 'comment' }, total]
  await expect(hub.reload({ config: orders(renamed, entity(columns)) })).rejects.toThrow('note: { from: comment }')
  await hub.reload({ config: orders(renamed, entity({ ...columns, note: { from: 'comment' } })) })
  await admin('POST', '/pipelines/p/agents/db/resume')
  await drained()
  expect(rowsIn(dir)).toMatchObject([{ note: 'kept' }])
})

test('a binding is not removed or replaced while rows that no entity reads hold its values', async () => {
  const { hub, send } = await startHub(orders([NOTE]))
  await send('POST', '/shop/orders/1', { note: 'old' })
  for (const bindings of [[], [{ ...NOTE, name: 'phone', id: 'other' }]])
    await expect(hub.reload({ config: orders(bindings) })).rejects.toThrow('would lose the values of 1 undelivered row')
})

const routed = (name, equals, more = {}) => ({
  name,
  path: '/in',
  when: { field: 'type', equals },
  bindings: ['type'],
  ...more,
})

test('an endpoint that would keep nothing, or never get a request, is refused', async () => {
  await expect(openInbound([{ name: 'bare' }])).rejects.toThrow(/field: \$.*"table"/)
  await expect(openInbound([routed('a', 'x'), routed('b', ['y', 1]), routed('c', ['x', '1'])])).rejects.toThrow(
    '"c": it would never get a request, since "a" and "b"',
  )
})

test('a route that chooses by a field refuses an array, reads each endpoint’s kind of body, and counts what it ignores', async () => {
  const { send, host } = await openInbound([routed('json', 'x'), routed('form', 'x', { bodyType: 'FORM' })])
  const statuses = []
  for (const body of [[{ type: 'x' }], '{"type":', { type: 'x' }, 'type=x', { type: 'y' }])
    statuses.push((await send('POST', '/shop/in', body)).status)
  expect(statuses).toEqual([400, 400, 202, 202, 200])
  await expect.poll(() => host.metric('http_source_ignored_total')).toBe(1)
})

function withTokens(tokens, collections) {
  const endpoints = [{ name: 'in', bindings: [NOTE] }]
  return onePipeline({
    plugin: 'courier',
    tokens: tokens.map((token) => ({ ...token, outputFile: `${token.name}.json` })),
    config: { inboundPort: 0, courier: { collections: collections.map((each) => ({ ...each, endpoints })) } },
  })
}
const reach = ({ send, dir }, name, paths) =>
  Promise.all(paths.map(async (path) => (await send('POST', `/${path}/in`, {}, readJson(dir, `${name}.json`))).status))

test('a token is confined to its collections, and one with none joins only the allowlists that would be empty', async () => {
  const collections = [{ name: 'shop', allowlist: true }, { name: 'billing' }, { name: 'empty', allowlist: true }]
  const hub = await startHub(withTokens([{ name: 'narrow', collections: ['shop'] }, { name: 'wide' }], collections))
  expect(await reach(hub, 'narrow', ['shop', 'billing', 'empty'])).toEqual([202, 403, 403])
  expect(await reach(hub, 'wide', ['shop', 'billing', 'empty'])).toEqual([403, 202, 202])
})

test('a declared token gains nothing that a stored token names, and loses nothing to a later one', async () => {
  const config = (...names) =>
    withTokens(
      [{ name: 'wide' }],
      names.map((name) => ({ name, allowlist: true })),
    )
  const hub = await startHub(config('shop'))
  await hub.admin('POST', '/api-tokens', { name: 'made', collections: ['shop', 'secret'] })
  await hub.hub.reload({ config: config('shop', 'secret') })
  expect(await reach(hub, 'wide', ['shop', 'secret'])).toEqual([202, 403])
})
