import { writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { startApi } from '../../support/api.js'
import { readJson, sql, tempDir } from '../../support/basics.js'
import { httpSource, httpTarget, onePipeline, orderEntities, sqliteSource } from '../../support/configs.js'
import { call, startHub } from '../../support/hub.js'

const ROLES = ['MONITOR', 'VIEWER', 'MANAGER', 'SUPER_ADMIN']
const CONSOLE = { 'x-courier-console': '1' }
const PASSWORD = 'a long password'

/** The least role for each route, written apart from the code. The first that matches counts. */
const RULES = [
  [/^(GET \/(|healthz|console\.js|console\.css)|\w+ \/session)$/, 'anyone'],
  [/^GET \/(metrics|nodes|openapi\.json|pipelines|pipelines\/{pipeline}(\/entities-status|\/agents)?)$/, 'MONITOR'],
  [/^PUT \/session\/password$/, 'MONITOR'],
  [/^GET \/backup$/, 'SUPER_ADMIN'],
  [/^GET \/export$/, 'MANAGER'],
  [/^GET \/(plugins|stored|users|api-tokens|api-agent\/.*|pipelines\/{pipeline}\/.*)$/, 'VIEWER'],
  [/^POST \/api-agent\/inbound\/(preview|bindings)$/, 'VIEWER'],
  [
    /^(POST|PUT|DELETE) \/(pipelines|users|api-tokens|api-agent|cleanup|discovery|preview|reload|sign-in-links)\b/,
    'MANAGER',
  ],
]

async function hubWithSecrets() {
  const collection = { auth: { type: 'Bearer', token: 'crm-secret' } }
  const endpoint = { headers: [{ name: 'X-Key', value: 'header-secret' }] }
  const config = onePipeline(httpSource(), [
    httpTarget(await startApi(), orderEntities('crm.orders'), { collection, endpoint }),
  ])
  config.pipelines.push({ name: 'other', source: sqliteSource() })
  const dir = tempDir()
  sql(join(dir, 'source.db'), 'CREATE TABLE items (id INTEGER PRIMARY KEY)')
  const hub = await startHub(config, { dir })
  return { ...hub, ...readJson(hub.dir, 'data/admin.json') }
}

test('every route has a rule, keeps it for each role and scope, and returns no secret', async () => {
  const { admin, url, token, dir } = await hubWithSecrets()
  const callers = [{ name: 'nobody' }]
  for (const role of ROLES) {
    await admin('POST', '/users', { name: role, role, password: PASSWORD })
    for (const scope of ['gluesync.api', 'gluesync.api_read', 'gluesync.https_agent']) {
      for (const pipelineId of [undefined, 'p', 'other']) {
        const scopes = pipelineId ? [{ pipelineId }] : []
        const name = `${role} ${scope} ${pipelineId}`
        const made = await admin('POST', '/api-tokens', { name, owner: role, permissionScopes: [scope], scopes })
        if (made.status === 201) callers.push({ name, role, scope, pipelineId, token: made.json.token })
      }
    }
  }
  expect(callers.length).toBeGreaterThan(24)
  const secrets = ['crm-secret', 'header-secret', PASSWORD, 'scrypt', token, readJson(dir, 'client-token.json').token]
  const { paths } = (await admin('GET', '/openapi.json')).json
  const errors = []
  for (const [template, methods] of Object.entries(paths)) {
    for (const method of Object.keys(methods).map((name) => name.toUpperCase())) {
      const route = `${method} ${template}`
      const least = RULES.find(([pattern]) => pattern.test(route))?.[1]
      if (!least) errors.push(`${route} has no rule`)
      const known = { pipeline: 'p', agent: 'api', id: template.includes('endpoints') ? 'crm.orders' : 'crm' }
      const path = template.replace(/{(\w+)}/g, (_, name) => known[name] ?? 'nobody')
      for (const { name, role, scope, pipelineId, token: own } of least ? callers : []) {
        const body = method === 'GET' ? undefined : {}
        const { status, text } = await call(url + path, { method, token: own, body, headers: CONSOLE })
        const changes = ROLES.indexOf(least) >= 2
        const underPipeline =
          pipelineId === 'p' && template.includes('{pipeline}') && route !== 'PUT /pipelines/{pipeline}'
        const allowed =
          least === 'anyone' ||
          (ROLES.indexOf(role) >= ROLES.indexOf(least) &&
            (scope === 'gluesync.api' || (scope === 'gluesync.api_read' && !changes)) &&
            (!pipelineId || underPipeline || /^GET \/(pipelines|openapi\.json)$/.test(route)))
        if (allowed === (status === 401 || status === 403) || status === 500)
          errors.push(`${route}: ${status} for ${name}`)
        if (template !== '/backup' && secrets.some((secret) => text.includes(secret))) errors.push(`${route} leaks`)
      }
    }
  }
  expect(errors).toEqual([])
  const scoped = callers.find(({ name }) => name === 'MANAGER gluesync.api other').token
  expect((await admin('GET', '/pipelines', undefined, scoped)).json).toMatchObject([{ name: 'other' }])
}, 120_000)

test("a link signs in once, and its cookie counts only on the console's own requests", async () => {
  const { admin, url } = await hubWithSecrets()
  const code = (await admin('POST', '/sign-in-links')).json.url.split('#code=')[1]
  const signIn = (headers) => call(`${url}/session`, { body: { code }, headers })
  expect((await admin('GET', '/pipelines', undefined, code)).status).toBe(403)
  expect((await signIn({})).status).toBe(403)
  const set = (await signIn(CONSOLE)).headers.get('set-cookie')
  expect(set).toMatch(/HttpOnly; SameSite=Strict/)
  expect((await signIn(CONSOLE)).status).toBe(401)

  const cookie = set.split(';')[0]
  const pause = async (headers) => (await call(`${url}/pipelines/p/pause`, { headers: { cookie, ...headers } })).status
  const from = (site) => pause({ ...CONSOLE, 'sec-fetch-site': site })
  expect([await pause({}), await from('cross-site'), await from('same-site'), await from('same-origin')]).toEqual([
    403, 403, 403, 204,
  ])
  const preflight = await call(`${url}/pipelines`, { method: 'OPTIONS', headers: { origin: 'http://127.0.0.1:1' } })
  expect(preflight.headers.get('access-control-allow-origin')).toBeNull()
  await call(`${url}/session`, { method: 'DELETE', headers: { cookie, ...CONSOLE } })
  expect(await pause(CONSOLE)).toBe(401)
})

test('guesses at a password stop after five, also when they are sent together', async () => {
  const { admin, url } = await hubWithSecrets()
  await admin('POST', '/users', { name: 'ada', role: 'VIEWER', password: PASSWORD })
  const signIn = async (password) =>
    (await call(`${url}/session`, { body: { name: 'ada', password }, headers: CONSOLE })).status
  expect(await signIn(PASSWORD)).toBe(204)
  const statuses = await Promise.all(Array.from({ length: 8 }, (_, index) => signIn(`guess ${index}`)))
  expect(statuses.sort()).toEqual([401, 401, 401, 401, 401, 429, 429, 429])
  expect(await signIn(PASSWORD)).toBe(429)
})

test("the CLI's token is replaced at the next start when its owner was demoted", async () => {
  const hub = await hubWithSecrets()
  await hub.admin('POST', '/users', { name: 'ada', role: 'SUPER_ADMIN' })
  await hub.admin('PUT', '/users/admin', { role: 'VIEWER' })
  expect((await (await hub.restart()).admin('POST', '/pipelines/p/pause')).status).toBe(204)
})

test('a token file that holds another token than the store is pointed out', async () => {
  const hub = await hubWithSecrets()
  const { tokenId } = readJson(hub.dir, 'client-token.json')
  writeFileSync(join(hub.dir, 'client-token.json'), '{"token":"newer","tokenId":"unknown"}')
  expect((await hub.restart()).logs.join()).toMatch(new RegExp(`is not in .*courier token rotate ${tokenId}`))
})
