import { expect, test } from 'vitest'
import { startApi } from '../../support/api.js'
import { tempDir } from '../../support/basics.js'
import { httpSource, httpTarget, onePipeline, orderEntities } from '../../support/configs.js'
import { startHub } from '../../support/hub.js'
import { courier, runHub, writeConfig } from '../../support/process.js'

const toApi = (api, delivery = {}) =>
  onePipeline(httpSource(), [httpTarget(api, orderEntities('crm.orders'), { delivery })])

test('parked rows page, filter by table and key, and name their table, time and holder', async () => {
  const api = await startApi(({ body }) => (body.includes('bad') ? 422 : 204))
  const { hub, send, parked } = await startHub(toApi(api, { onRejected: 'park' }))
  for (const id of [1, 2, 3]) await send('POST', `/shop/orders/${id}`, { note: 'bad' })
  await send('PUT', '/shop/orders/2', { note: 'held' })
  await send('DELETE', '/shop/orders/2')
  await expect.poll(parked).toHaveLength(5)
  const list = (options) => hub.parked.list('p', 'api', options)
  expect(await list({ offset: 1, limit: 2 })).toMatchObject({
    total: 5,
    items: [{ key: { id: '2' } }, { key: { id: '3' } }],
  })
  const { items } = await list({ key: { id: 2 } })
  expect(items).toMatchObject([
    { table: 'shop.create', target: 'crm.orders', state: 'rejected', tries: 1, parkedAt: expect.stringMatching(/Z$/) },
    { table: 'shop.replace', state: 'held', heldBy: items[0].id },
    { table: 'shop.remove', state: 'held', heldBy: items[0].id },
  ])
  expect((await list({ table: 'shop.remove' })).total).toBe(1)
  await expect(list({ table: 'shop.remov' })).rejects.toThrow('"shop.remove"')
  await expect(list({ limit: 5000 })).rejects.toThrow('from 1 to 1000')
})

test('in retry mode, a replay that is rejected again is parked again, and the lane flows', async () => {
  const api = await startApi(({ body }) => (body.includes('bad') ? 422 : 204))
  const { hub, send, parked, failing, drained } = await startHub(toApi(api))
  await send('PUT', '/shop/orders/1', { note: 'bad' })
  await failing(/422/)
  await hub.parked.add('p', 'api')
  const [{ tries }] = await parked()
  await hub.parked.replay('p', 'api')
  await send('PUT', '/shop/orders/2', { note: 'free' })
  await drained()
  expect(await parked()).toMatchObject([{ state: 'rejected', tries: tries + 1 }])
  expect(api.accepted()).toHaveLength(1)
})

test('an outage parks no row by hand, but the advised --force does, and its failed replay blocks nothing', async () => {
  const api = await startApi(({ body }) => (body.includes('poison') ? 500 : 204))
  const running = await runHub(writeConfig(tempDir(), toApi(api)))
  await running.send('PUT', '/shop/orders/1', { note: 'poison' })
  await running.failing(/500/)
  const { code, stderr } = await courier(running.dir, 'parked', 'add', 'p/api')
  expect([code, await running.parked()]).toEqual([1, []])
  await courier(running.dir, .../run "courier (.*)"/.exec(stderr)[1].split(' '))
  await running.drained()
  await running.admin('POST', '/pipelines/p/agents/api/parked/replay', {})
  await running.send('PUT', '/shop/orders/2', { note: 'free' })
  await running.drained()
  expect((await courier(running.dir, 'parked', 'list', 'p/api', '--key', 'id=1')).stdout).toMatch(
    /^\d+ {2}aside .*\n.*Z .*500/,
  )
})

test('a row that is being replayed into an outage is listed as retrying', async () => {
  const api = await startApi(() => 422)
  const { hub, send, parked, failing } = await startHub(toApi(api, { onRejected: 'park' }))
  await send('PUT', '/shop/orders/1', {})
  await expect.poll(parked).toHaveLength(1)
  api.respond = () => 503
  await hub.parked.replay('p', 'api')
  await failing(/503/)
  expect(await parked()).toMatchObject([{ state: 'retrying' }])
})
