import { join } from 'node:path'
import { expect, test } from 'vitest'
import { checkConfig } from '../../../src/index.js'
import { startApi } from '../../support/api.js'
import { sql, tempDir, until } from '../../support/basics.js'
import {
  httpSource,
  httpTarget,
  ID,
  NOTE,
  onePipeline,
  orderEntities,
  sqliteSource,
  sqliteTarget,
} from '../../support/configs.js'
import { startHub } from '../../support/hub.js'

/** A copy into a table of the user's, which has no place for the source's `secret`. */
async function itemsCopy() {
  const dir = tempDir()
  sql(join(dir, 'source.db'), 'CREATE TABLE items (id INTEGER PRIMARY KEY, secret TEXT)')
  sql(join(dir, 'target.db'), 'CREATE TABLE items (id INTEGER PRIMARY KEY)')
  const leavingOut = (...names) => {
    const columns = Object.fromEntries(names.map((name) => [name, null]))
    return onePipeline(sqliteSource(), [
      sqliteTarget([{ source: 'main.items', target: 'main.items', columns, otherColumns: 'match' }]),
    ])
  }
  const hub = await startHub(leavingOut('secret'), { dir })
  await hub.drained()
  return { ...hub, leavingOut }
}

test("a reload that would leave a running entity's column with no place is refused, as check refuses it", async () => {
  const { hub, dir, leavingOut } = await itemsCopy()
  const config = leavingOut()
  const { faults } = await checkConfig({ config, baseDir: dir })
  expect(faults).toEqual([expect.stringMatching(/secret/)])
  const refusal = await hub.reload({ config }).catch((error) => error)
  expect(refusal).toMatchObject({ code: 'WOULD_BREAK', losses: faults })
  await hub.reload({ config, force: refusal.consent })
})

test('a column that the database has gained refuses a reload of the same file, but not a start', async () => {
  const { hub, dir, leavingOut, restart } = await itemsCopy()
  sql(join(dir, 'source.db'), 'ALTER TABLE items ADD COLUMN email TEXT')
  await expect(hub.reload()).rejects.toMatchObject({ losses: [expect.stringMatching(/email/)] })
  const again = await restart()
  await again.hub.reload({ config: leavingOut('secret', 'email') })
  await again.drained()
})

test('a mistyped table is refused where running entities would wait for it, and is a warning in a lane of its own', async () => {
  const { hub, leavingOut } = await itemsCopy()
  const adding = (lane) => {
    const config = leavingOut('secret')
    config.pipelines[0].targets[0].entities.push({ source: 'main.itmes', target: 'main.other', lane })
    return { config }
  }
  await expect(hub.reload(adding('main'))).rejects.toMatchObject({
    losses: [expect.stringMatching(/no table main.itmes.*running entities of its lane would wait/)],
  })
  expect(await hub.reload(adding('own'))).toEqual([expect.stringMatching(/no table main.itmes.*will be waited for/)])
})

test('a reload that takes a running destination out of allowEgress is refused, and a new one outside it is named', async () => {
  const [api, other] = [await startApi(), await startApi()]
  const configWith = (to, allowEgress) =>
    onePipeline(httpSource(), [httpTarget(to, orderEntities('crm.orders'))], { allowEgress })
  const { hub } = await startHub(configWith(api, [api.host]), { env: {} })
  await expect(hub.reload({ config: configWith(api, []) })).rejects.toMatchObject({
    losses: [expect.stringContaining(`${api.host} is refused`)],
  })
  expect(await hub.reload({ config: configWith(other, [api.host]) })).toContainEqual(
    expect.stringContaining(`${other.host} is refused`),
  )
})

test('an agent that is out of reach refuses a reload under new settings, and only warns under its old ones', async () => {
  // It speaks HTTP, so no PostgreSQL session comes about.
  const { host } = new URL((await startApi()).url)
  const target = { name: 'db', plugin: 'postgres', config: { url: `postgres://${host}/none` }, entities: [] }
  const { hub } = await startHub(onePipeline(httpSource(), []))
  const config = onePipeline(httpSource(), [target])
  const refusal = await hub.reload({ config }).catch((error) => error)
  expect(refusal).toMatchObject({ losses: [expect.stringMatching(/p\/db: /)] })
  await hub.reload({ config, force: refusal.consent })
  config.pipelines[0].source.config.maxInFlight = 7
  expect(await hub.reload({ config })).toEqual([expect.stringMatching(/p\/db: /)])
})

test.each([
  [{ inboundPort: 8101 }, { inboundPort: 8101 }, /"b" can't listen on port 8101, since the pipeline "a" does/],
  [
    { inboundPort: 8101, inboundBindHost: 'localhost' },
    { inboundPort: 8101, inboundBindHost: '0.0.0.0', inboundAllowPlainHttp: true },
    /"a" does/,
  ],
  [{ inboundPort: 0 }, { inboundPort: 1717 }, /since the admin API does/],
  [{ inboundPort: 8101 }, { inboundPort: 8101, inboundBindHost: '127.0.0.2' }, undefined],
  [{ inboundPort: 0 }, { inboundPort: 0 }, undefined],
])('check compares the listeners %j and %j', async (a, b, error) => {
  const pipelines = Object.entries({ a, b }).map(([name, config]) => ({ name, source: { plugin: 'courier', config } }))
  const { faults } = await checkConfig({ config: { pipelines }, baseDir: tempDir() })
  expect(faults).toEqual(error ? [expect.stringMatching(error)] : [])
})

test('a changed definition restarts its own lane, while a write of another lane of that target stays under way', async () => {
  let release
  const released = new Promise((resolve) => {
    release = resolve
  })
  const api = await startApi(({ url }) => (url.startsWith('/slow') ? released : undefined))
  const configWith = (path, bindings) => {
    const inbound = (name, more = []) => ({ name, path: `/${name}/{id}`, bindings: [ID, ...more] })
    const outbound = (name, prefix) => ({
      name,
      httpVerb: 'PUT',
      pathTemplate: `/${prefix}/{id}`,
      bindings: [{ name: 'id', location: 'PATH' }],
    })
    const collections = [
      { name: 'crm', baseUrl: api.url, endpoints: [outbound('slow', 'slow'), outbound('quick', path)] },
    ]
    const entities = ['slow', 'quick'].map((name) => ({ source: `shop.${name}`, target: `crm.${name}`, lane: name }))
    const target = { name: 'api', plugin: 'courier', config: { courier: { collections } }, entities }
    return onePipeline(httpSource([inbound('slow'), inbound('quick', bindings)]), [target], { shutdownTimeoutMs: 0 })
  }
  const { hub, send, drained } = await startHub(configWith('old'))
  await send('POST', '/shop/slow/1')
  await send('POST', '/shop/quick/1')
  await until(() => api.calls.length === 2)
  await until(async () => (await hub.status()).pipelines[0].entities[1].counts.delivered === 1)
  await hub.reload({ config: configWith('new', [NOTE]) })
  await send('POST', '/shop/quick/2', {})
  await until(() => api.calls.length === 3)
  release()
  await drained()
  expect(api.calls.map(({ url }) => url).sort()).toEqual(['/new/2', '/old/1', '/slow/1'])
})
