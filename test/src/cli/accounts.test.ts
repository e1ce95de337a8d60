import { expect, test } from 'vitest'
import { readJson, tempDir } from '../../support/basics.js'
import { httpSource, onePipeline, orderEntities, sqliteTarget } from '../../support/configs.js'
import { call } from '../../support/hub.js'
import { courier, runHub, writeConfig } from '../../support/process.js'

const CONSOLE = { 'x-courier-console': '1' }
const advised = ({ stderr }) => /again with (--force \S+)/.exec(stderr)[1].split(' ')

test('a link signs in as another user, and a reset password replaces the old one and lifts its lock', async () => {
  const { dir, admin } = await runHub(writeConfig(tempDir(), { admin: { port: 0 } }))
  const { url } = readJson(dir, 'data/admin.json')
  const signIn = (body) => call(`${url}/session`, { body, headers: CONSOLE })
  await admin('POST', '/users', { name: 'ada', role: 'MANAGER', password: 'the old password' })
  const code = (await courier(dir, 'console', '--user', 'ada')).stdout.trim().split('#code=')[1]
  const headers = { ...CONSOLE, cookie: (await signIn({ code })).headers.get('set-cookie').split(';')[0] }
  const whoAmI = async () => (await call(`${url}/session`, { method: 'GET', headers })).json.user?.name
  expect(await whoAmI()).toBe('ada')
  expect((await call(`${url}/sign-in-links`, { body: { user: 'admin' }, headers })).status).toBe(403)

  await Promise.all(Array.from({ length: 5 }, () => signIn({ name: 'ada', password: 'a guess' })))
  const password = (await courier(dir, 'user', 'reset-password', 'ada')).stdout.trim()
  expect(await whoAmI()).toBeUndefined()
  expect((await signIn({ name: 'ada', password: 'the old password' })).status).toBe(401)
  expect((await signIn({ name: 'ada', password })).status).toBe(204)
})

test("revoking the CLI's own token warns first, and neither that nor its rotation locks the CLI out", async () => {
  const { dir, admin } = await runHub(writeConfig(tempDir(), { admin: { port: 0 } }))
  const own = async () => (await admin('GET', '/api-tokens')).json.findLast(({ state }) => state === 'active').id
  const [id, { token }] = [await own(), readJson(dir, 'data/admin.json')]
  const warned = await courier(dir, 'token', 'revoke', id)
  expect(warned).toMatchObject({ code: 1, stderr: expect.stringMatching(/the CLI reads from admin.json/) })
  expect((await admin('GET', '/users', undefined, token)).status).toBe(200)
  expect((await courier(dir, 'token', 'revoke', id, ...advised(warned))).code).toBe(0)
  expect((await admin('GET', '/users', undefined, token)).status).toBe(401)
  await admin('POST', `/api-tokens/${await own()}/rotate`, { overlapHours: 0 })
  expect((await admin('GET', '/users')).status).toBe(200)
})

test("a refusal's id forces only what it listed, and a bare --force prints what it loses", async () => {
  const targets = ['a', 'b'].map((name) => ({
    ...sqliteTarget(orderEntities('main.orders'), { name, path: `${name}.db` }),
    startPaused: true,
  }))
  const { dir, send } = await runHub(writeConfig(tempDir(), onePipeline(httpSource(), targets)))
  await send('POST', '/shop/orders/1', {})
  writeConfig(dir, onePipeline(httpSource(), targets.slice(1)))
  const consent = advised(await courier(dir, 'reload'))
  writeConfig(dir, onePipeline(httpSource(), []))
  expect(await courier(dir, 'reload', ...consent)).toMatchObject({ code: 1, stderr: expect.stringMatching(/p\/b/) })
  writeConfig(dir, onePipeline(httpSource(), targets.slice(1)))
  expect((await courier(dir, 'reload', ...consent)).code).toBe(0)
  writeConfig(dir, onePipeline(httpSource(), []))
  expect(await courier(dir, 'reload', '--force')).toMatchObject({
    code: 0,
    stderr: expect.stringMatching(/^Forced: .* p\/b would lose 1 undelivered row/),
  })
})
