import { createWriteStream } from 'node:fs'
import { join } from 'node:path'
import { pipeline } from 'node:stream/promises'
import { expect, onTestFinished, test } from 'vitest'
import { createHub, restore } from '../../src/index.js'
import { startApi } from '../support/api.js'
import { sql, tempDir, until } from '../support/basics.js'
import { httpTarget, onePipeline, sqliteSource, sqliteTarget } from '../support/configs.js'
import { LOCAL_EGRESS } from '../support/hub.js'

/** A hub with no admin port, not yet started, that sends two orders to a copy and to an API that rejects the first. */
async function embedded() {
  const dir = tempDir()
  sql(join(dir, 'source.db'), 'CREATE TABLE orders (id INTEGER PRIMARY KEY, note TEXT)')
  sql(join(dir, 'source.db'), "INSERT INTO orders VALUES (1, 'bad'), (2, 'good')")
  const behaviour = { rejects: true }
  const api = await startApi(({ url }) => (behaviour.rejects && url === '/orders/1' ? { status: 422 } : undefined))
  const targets = [
    sqliteTarget([{ source: 'main.orders', target: 'main.orders' }]),
    httpTarget(api, [{ source: 'main.orders', target: 'crm.orders' }], { delivery: { onRejected: 'park' } }),
  ]
  const config = onePipeline(sqliteSource(), targets, { admin: { enabled: false } })
  const hub = await createHub({ config, baseDir: dir, env: LOCAL_EGRESS, log: { level: 'silent' } })
  onTestFinished(() => hub.stop())
  return { hub, dir, config, behaviour }
}

test('listeners hear of states and parked rows, from before the start and through a restart, until they are removed', async () => {
  const { hub, behaviour } = await embedded()
  const [states, parked] = [[], []]
  const remove = hub.on('state', ({ agent, state }) => agent === 'db' && states.push(state))
  hub.on('parked', (event) => parked.push(event))
  await hub.start()
  await until(() => parked.length > 0 && states.at(-1) === 'streaming')
  expect(parked).toMatchObject([
    { pipeline: 'p', agent: 'api', target: 'crm.orders', reason: expect.stringMatching(/422/) },
  ])
  await hub.stop()
  await hub.start()
  await hub.pause('p', 'db')
  await until(() => states.at(-1) === 'paused')
  remove()
  await hub.resume('p')
  behaviour.rejects = false
  await hub.parked.replay('p', 'api')
  await until(async () =>
    (await hub.pipelines())[0].entities.every(({ state, parked }) => state === 'streaming' && !parked),
  )
  expect(states.at(-1)).toBe('paused')
})

test("the CLI's operations work with no admin port, and throw the API's codes", async () => {
  const { hub, dir, config } = await embedded()
  await expect(hub.pause('p')).rejects.toMatchObject({ code: 'CONFLICT' })
  await hub.start()
  await until(() => sql(join(dir, 'target.db'), 'SELECT * FROM orders').length === 2)
  sql(join(dir, 'target.db'), "INSERT INTO orders VALUES (9, 'stray')")
  await expect(hub.verify('p', 'db', { repair: true, prune: () => false })).rejects.toThrow('Nothing was deleted.')
  expect(await hub.verify('p', undefined, { repair: true, prune: true })).toMatchObject([
    { agent: 'p/db', extra: { count: 1, repaired: 1 } },
  ])
  expect(await hub.discover('p', 'source')).toMatchObject([{ name: 'orders' }])
  expect(await hub.preview('p', 'api', { row: { id: 7 } })).toMatchObject([{ target: 'crm.orders' }])
  expect(await hub.cleanup()).toMatchObject({ unused: [] })
  expect(await hub.metrics()).toMatch(/^courier_changes_total/m)
  expect(await hub.export()).toMatch(/main\.orders/)
  await expect(hub.accept('p', 'bd')).rejects.toMatchObject({ code: 'NOT_FOUND' })
  await expect(hub.tokens.create({ name: 't', expiresInDays: -1 })).rejects.toMatchObject({ code: 'BAD_REQUEST' })
  await expect(hub.users.signInLink()).rejects.toThrow(/serves no console/)

  const { id } = await hub.tokens.create({ name: 'devices' })
  await pipeline(await hub.backup(), createWriteStream(join(dir, 'hub.backup')))
  await hub.stop()
  const source = {
    config: { ...config, dataDir: 'restored' },
    baseDir: dir,
    env: LOCAL_EGRESS,
    log: { level: 'silent' },
  }
  await restore(source, join(dir, 'hub.backup'))
  const again = await createHub(source)
  onTestFinished(() => again.stop())
  await again.start()
  expect(await again.tokens.list()).toMatchObject([{ id, state: 'active' }])
})
