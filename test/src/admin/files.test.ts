import { existsSync, mkdirSync, symlinkSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { startApi } from '../../support/api.js'
import { sql, tempDir } from '../../support/basics.js'
import { startHub } from '../../support/hub.js'

const TABLE = 'CREATE TABLE items (id INTEGER PRIMARY KEY)'
const copyTo = (path, name = 'p') => ({
  name,
  source: { plugin: 'sqlite', config: { path: 'app.db' } },
  targets: [
    { name: 'db', plugin: 'sqlite', config: { path }, entities: [{ source: 'main.items', target: 'main.items' }] },
  ],
})

async function hubWith(config = {}) {
  const [dir, outside] = [tempDir(), tempDir()]
  sql(join(dir, 'app.db'), TABLE)
  mkdirSync(join(dir, 'files'))
  const hub = await startHub({ admin: { port: 0 }, ...config }, { dir })
  await hub.hub.users.add({ name: 'mia', role: 'MANAGER' })
  const { token } = await hub.hub.tokens.create({ name: 'mia', owner: 'mia', permissionScopes: ['gluesync.api'] })
  return { ...hub, outside, asManager: (method, path, body) => hub.admin(method, path, body, token) }
}

test('a manager may name databases beside the configuration and anything under ./files, and no other file', async () => {
  const { asManager, dir, outside } = await hubWith()
  symlinkSync(outside, join(dir, 'files/out'))
  symlinkSync(join(outside, 'new.db'), join(dir, 'dangling.db'))
  symlinkSync('out/../escaped.db', join(dir, 'files/sideways'))
  symlinkSync('data/master.key', join(dir, 'key.db'))
  const refused = [join(outside, 'a.db'), '../a.db', 'courier.yaml', 'sub/a.db', 'data/a.db', 'files-2/a', 'files/../a']
  for (const path of [...refused, 'files/out/a.db', 'dangling.db', 'files/sideways', 'key.db']) {
    const added = await asManager('POST', '/pipelines', copyTo(path))
    expect(added.json, path).toMatchObject({
      status: 403,
      detail: expect.stringMatching(/^pipeline "p", targets.0.config.path: /),
    })
    expect((await asManager('POST', '/discovery', { plugin: 'sqlite', role: 'target', config: { path } })).status).toBe(
      403,
    )
    expect((await asManager('POST', '/preview', { pipeline: copyTo(path) })).status).toBe(403)
    expect((await asManager('POST', '/cleanup', { plugin: 'sqlite', config: { path } })).status).toBe(403)
  }
  expect(existsSync(join(outside, 'new.db'))).toBe(false)
  for (const [index, path] of ['copy.db', 'Copy2.SQLITE', join(dir, 'copy.sqlite3'), 'files/any.name'].entries())
    expect((await asManager('POST', '/pipelines', copyTo(path, `p${index}`))).status, path).toBe(201)
})

test("keystores, a URL's certificate files and token files are confined too", async () => {
  const { asManager, outside } = await hubWith()
  const { host } = new URL((await startApi()).url)
  const file = join(outside, 'key.pem')
  const source = (plugin, config, more = {}) => ({ name: 'p', source: { plugin, config, ...more } })
  const statusOf = async (path, body) => (await asManager('POST', path, body)).status
  for (const query of [`sslrootcert=${file}`, `sslmode=require&sslkey=${file}`, `?sslcert=${file}`, `%73slcrl=${file}`])
    expect(await statusOf('/pipelines', source('postgres', { url: `postgres://${host}/a?${query}` })), query).toBe(403)
  expect(await statusOf('/pipelines', source('courier', { inboundTlsKeystorePath: file }))).toBe(403)
  expect(
    await statusOf('/api-agent/collections', {
      name: 'c',
      baseUrl: `https://${host}`,
      tls: { keystorePath: file },
    }),
  ).toBe(403)
  expect(await statusOf('/pipelines', source('courier', {}, { tokens: [{ name: 't', outputFile: file }] }))).toBe(400)
  expect(await statusOf('/api-tokens', { name: 't', outputFile: file })).toBe(400)
  expect(existsSync(file)).toBe(false)
})

test('allowPaths adds files, but never the data folder, and a stored pipeline outlives its permission', async () => {
  const outside = tempDir()
  const hub = await hubWith({ allowPaths: [outside, '.'] })
  const pipeline = copyTo(join(outside, 'copy'))
  expect((await hub.asManager('POST', '/pipelines', copyTo('data/a.db'))).json.detail).toMatch(/hub's own files/)
  expect((await hub.asManager('POST', '/pipelines', pipeline)).status).toBe(201)

  const { admin, drained } = await hub.restart({ admin: { port: 0 } })
  await drained()
  pipeline.targets[0].delivery = { rateLimit: 100 }
  expect((await admin('PUT', '/pipelines/p', pipeline)).status).toBe(200)
  expect((await admin('POST', '/pipelines', { ...pipeline, name: 'q' })).status).toBe(403)
})
