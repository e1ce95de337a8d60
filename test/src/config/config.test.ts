import { mkdirSync, readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { Ajv } from 'ajv'
import { expect, test } from 'vitest'
import { parse } from 'yaml'
import { checkConfig, configJsonSchema, createHub } from '../../../src/index.js'
import { loadSetup } from '../../../src/reconcile/check.js'
import { ROOT, sql, tempDir } from '../../support/basics.js'
import {
  httpSource,
  httpTarget,
  ID,
  onePipeline,
  orderEndpoints,
  orderEntities,
  sqliteTarget,
} from '../../support/configs.js'
import { writeConfig } from '../../support/process.js'

const QUICKSTART = readFileSync(join(ROOT, 'examples/quickstart/courier.yaml'), 'utf8')
const env = { CRM_HOST: '127.0.0.1:9', CRM_URL: 'http://127.0.0.1:9', CRM_TOKEN: 'canary-token' }
const sourceOf = (text, dir = tempDir()) => ({ configFile: join(writeConfig(dir, text), 'courier.yaml'), env })
const errorsIn = async (text) =>
  (await checkConfig(sourceOf(text))).faults.map((line) => line.replace(/^\S*courier\.yaml:/, ''))
const errorsOf = async (config, baseDir = tempDir()) => (await checkConfig({ config, baseDir })).faults.join('\n')

test('a file with lone CRs is read whole, and an empty one is refused', async () => {
  const text = '# A comment\nadmin:\n  port: x\n'
  expect(await errorsIn(text.replaceAll('\n', '\r'))).toEqual([expect.stringMatching(/^3:3 "port"/)])
  for (const empty of ['', '# A comment\n']) await expect(errorsIn(empty)).rejects.toThrow('It is empty')
})

test('all validation errors come together, with line and column', async () => {
  const text = QUICKSTART.replace('inboundPort', 'inboundPrt')
    .replace('CRM_TOKEN', 'UNSET')
    .replace('admin: { port: 0 }', 'admin: { port: x }')
  expect(await errorsIn(text)).toEqual([
    '2:10 "port" must be a whole number.',
    '9:9 Unknown key "inboundPrt". Did you mean "inboundPort"?',
    '42:39 The environment variable UNSET is not set.',
  ])
})

test.each([
  'admin:\n  tls: { keystorePath: a, keystorePassword: canary: x }}',
  'admin:\n  tls:\n    keystorePassword: "canary\\q"',
  'admin:\n  tls:\n    keystorePassword: *canary',
  'admin:\n  tls:\n    keystorePassword: !canary x',
  'admin:\n  tls:\n    keystorePassword: |canary',
  'admin:\n  tls:\n    keystorePassword: [canary]',
  QUICKSTART.replace('${env:CRM_URL}', 'http://user:canary@[bad'),
])('a validation error never quotes a secret: %#', async (text) => {
  await expect(createHub(sourceOf(text)).then((hub) => hub.start())).rejects.toSatisfy(
    ({ code, message }) => code === 'CONFIG_INVALID' && !message.includes('canary'),
  )
})

test('a file is read as people save and spell it', async () => {
  const dir = tempDir()
  const settingsOf = async (text) =>
    (await loadSetup(sourceOf(text, dir))).setup.pipelines.map(({ source, targets }) => [
      source.settings,
      targets[0].settings,
    ])
  writeFileSync(join(dir, 'token.txt'), '\uFEFFcanary-token\r\n')
  const other = `\uFEFF${QUICKSTART}\n\n`
    .replaceAll('httpVerb: POST', 'method: post')
    .replaceAll('type: NUMBER', 'type: Number')
    .replace('pathTemplate:', 'path:')
    .replace('required: false', 'required: False')
    .replace('${env:CRM_TOKEN}', '${file:token.txt}')
    .replaceAll('\n', '\r\n')
  expect(await settingsOf(other)).toEqual(await settingsOf(QUICKSTART))
  expect(await settingsOf(JSON.stringify(parse(QUICKSTART), null, '\t'))).toEqual(await settingsOf(QUICKSTART))
})

test('numbers keep their digits, and other ${…} stays as it is', async () => {
  const text = QUICKSTART.replace('"${env:CRM_TOKEN}"', '0123').replace(
    '{ name: customer.email, required: false }',
    () => '{ name: a, default: 9999999999999999.99, description: "${HOME} $${env:CRM_URL}" }',
  )
  const [intake, publish] = (await loadSetup(sourceOf(text))).setup.pipelines
  expect(publish.targets[0].settings.courier.collections[0].auth.token).toBe('0123')
  expect(intake.source.settings.courier.collections[0].endpoints[0].bindings[2]).toMatchObject({
    defaultValue: '9999999999999999.99',
    description: '${HOME} ${env:CRM_URL}',
  })
})

test('the schema for editors takes the examples and refuses a typo', async () => {
  const validate = new Ajv({ strict: false }).compile(await configJsonSchema())
  for (const example of ['quickstart', 'github-issues', 'stripe-events']) {
    expect(
      validate(parse(readFileSync(join(ROOT, 'examples', example, 'courier.yaml'), 'utf8'))) || validate.errors,
    ).toBe(true)
  }
  expect(validate(parse(QUICKSTART.replace('inboundPort', 'inboundPrt')))).toBe(false)
})

test.each([
  [
    'export default { name: "x", apiVersion: 7, source: {} }',
    /Plugin ".\/mine.js" has apiVersion 7, and this hub has 1/,
  ],
  ['export default { name: "x", source: {} }', /Plugin ".\/mine.js" has no apiVersion. Add "apiVersion: 1"/],
  ['export const plugin = {}', /Plugin ".\/mine.js" must have a plugin as its default export/],
  [
    'export default { name: "x", apiVersion: 1, source: { settings: {} } }',
    /Plugin ".\/mine.js" needs a function in "source.discover"/,
  ],
  ['throw new Error("no licence")', /Plugin ".\/mine.js" failed to load: no licence/],
  [undefined, /Plugin ".\/mine.js" failed to load: Cannot find module/],
])('a plugin that fails to load is named: %s', async (code, message) => {
  const dir = join(tempDir(), 'with-a-plugin')
  mkdirSync(dir)
  if (code) writeFileSync(join(dir, 'mine.js'), code)
  expect(await errorsOf(onePipeline({ plugin: './mine.js' }), dir)).toMatch(message)
})

test('a file that is named like a package gets its relative path suggested', async () => {
  const dir = tempDir()
  const config = onePipeline({ plugin: 'csv.js' })
  expect(await errorsOf(config, dir)).not.toContain('./csv.js')
  writeFileSync(join(dir, 'csv.js'), '')
  expect(await errorsOf(config, dir)).toContain('write "./csv.js"')
})

test('a folder is no plugin, and a template with no quotes gets one hint', async () => {
  expect(await errorsOf(onePipeline({ plugin: './' }))).toMatch(/is a folder. Name its main file/)
  const { faults } = await errorsIn('a:\n  template: {first} {last}\n').catch((error) => error)
  expect(faults).toEqual([expect.stringMatching(/:2:.*Quote a value that starts with "\{"/)])
})

test('a plugin that is not installed is named, beside those that are built in', async () => {
  expect(await errorsOf(onePipeline({ plugin: 'sqllite' }))).toMatch(/Plugin "sqllite" was not found.*sqlite/)
})

test.each([
  [{ bindings: ['a', 'A'] }, /differ in more than case/],
  [{ bindings: ['_seq'] }, /reserved/],
  [{ path: '/x/{id}' }, /\{id\} has no PATH binding/],
  [{ bindings: [ID] }, /has no \{id\} in the path/],
  [{ path: '/x{id}', bindings: [ID] }, /one whole \{placeholder\}/],
  [{ keyBindings: ['a'], bindings: [{ name: 'a', required: false }] }, /can't be optional/],
  [{ httpVerb: 'PUT' }, /needs a key/],
  [{ operationBinding: 'op', bindings: ['op'] }, /needs a key/],
  [{ bodyType: 'NONE', bindings: ['a'] }, /in the BODY/],
  [{ bindings: [{ name: 'c', location: 'HEADER', field: 'COOKIE' }] }, /credentials/],
  [
    { bindings: [{ name: 'amount', type: 'NUMBER', default: 12.345 }] },
    /binding "amount": 12.345 has 3 decimal places, 2 allowed. Raise "scale"./,
  ],
  [{ bindings: [{ name: 'a', scale: 1 }] }, /"scale" is for NUMBER/],
  [{ path: '/orders/{other}', bindings: [{ ...ID, name: 'other' }] }, /takes POST \/orders\/\{id\} too/],
  [{ dedupeBinding: 'a', bindings: [{ name: 'a', default: 'x' }] }, /can have no default/],
  [{ httpVerb: 'PUT', path: '/x/{id}', bulk: true, bindings: [ID, 'a'] }, /would have one key/],
  [{ when: { header: 'X-Event:', equals: 'a' } }, /is not a header name/],
  [{ operation: 'execute' }, /Stored-procedure/],
])('the inbound endpoint %j is refused', async (endpoint, message) => {
  expect(await errorsOf(onePipeline(httpSource([...orderEndpoints(), { name: 'x', ...endpoint }])))).toMatch(message)
})

test.each([
  [{ ...httpSource(), tokens: [] }, /no active token can call it/],
  [httpSource(undefined, {}, { allowlistEnabled: true, allowedTokenIds: ['tok_other'] }), /collections: \[shop\]/],
  [httpSource(undefined, {}, { verify: { scheme: 'github', secret: 'sssh-secret' } }), /takes POST only/],
  [httpSource(undefined, { serverThreads: 200 }), /serverThreads.*64/],
  [httpSource(undefined, { inboundBindHost: '0.0.0.0' }), /in the clear/],
])('an inbound source is refused: %#', async (source, message) => {
  expect(await errorsOf(onePipeline(source))).toMatch(message)
})

test.each([
  [{ endpoint: { pathTemplate: '/x/{id}/{nope}' } }, /\{nope\} has no binding/],
  [{ endpoint: { httpVerb: 'DELETE' } }, /in the BODY/],
  [{ endpoint: { routes: { Delete: { httpVerb: 'DELETE', path: '/orders' } } } }, /which row is meant/],
  [{ endpoint: { pathTemplate: '/', bindings: ['operation'] } }, /"operationField"/],
  [{ endpoint: { pathTemplate: '/', bindings: ['a', 'a.b'] } }, /both "a" and "a.b"/],
  [{ endpoint: { headers: [{ name: 'host', value: 'x' }] } }, /belongs to the transport/],
  [{ collection: { baseUrl: 'https://a:b@example.com' } }, /user name or password/],
  [{ collection: { auth: { type: 'basic', token: 'sssh-secret' } } }, /Basic needs "username"[\s\S]*takes no "token"/],
])('an outbound definition is refused: %j', async (options, message) => {
  expect(await errorsOf(onePipeline(httpSource(), [httpTarget({ url: 'https://example.com' }, [], options)]))).toMatch(
    message,
  )
})

test.each([
  ['(id PRIMARY KEY)', {}, /no place for "note".*ALTER TABLE "main"."orders" ADD COLUMN "note" TEXT;/],
  ['(id PRIMARY KEY)', { columns: { remark: 'note' } }, /no column "remark".*ADD COLUMN "remark" TEXT;/],
  ['(id PRIMARY KEY, note)', { columns: { note: 'noet' } }, /no column "noet". Did you mean "note"/],
  ['(id PRIMARY KEY, note, owner NOT NULL)', {}, /Nothing is mapped to "owner"/],
  ['(code TEXT PRIMARY KEY, id, note)', {}, /Nothing is mapped to "code", the key/],
  ['(id, note)', {}, /no primary key or unique index/],
  [
    '(id PRIMARY KEY, note)',
    { filter: [{ column: 'id', op: 'gt', value: 'x' }] },
    /not a value for the decimal column/,
  ],
  ['(id, note TEXT PRIMARY KEY)', {}, /Delete from shop.remove|Nothing is mapped to "note"/],
])('a mapping onto %s with %j is refused', async (columns, entity, message) => {
  const dir = tempDir()
  sql(join(dir, 'target.db'), `CREATE TABLE orders ${columns}`)
  expect(await errorsOf(onePipeline(httpSource(), [sqliteTarget(orderEntities('main.orders', entity))]), dir)).toMatch(
    message,
  )
})

test("a default doesn't stand in for a column that a Delete lacks", async () => {
  const tenant = { name: 'tenant', location: 'QUERY', default: 'main' }
  const source = httpSource([{ name: 't', path: '/t/{id}', operationBinding: 'op', bindings: [ID, 'op', 'tenant'] }])
  const to = (columns) =>
    onePipeline(source, [
      httpTarget({ url: 'https://example.com' }, [{ source: 'shop.t', target: 'crm.orders', columns }], {
        endpoint: { bindings: [{ name: 'id', location: 'PATH' }, tenant] },
      }),
    ])
  expect(await errorsOf(to({}))).toMatch(/doesn't carry "tenant"/)
  expect(await errorsOf(to({ tenant: null }))).toBe('')
})

test('a PATCH can be mapped only to a PATCH, and be filtered only on its key', async () => {
  const source = httpSource([{ ...orderEndpoints()[0], httpVerb: 'PATCH' }])
  const entity = { source: 'shop.create', target: 'crm.orders' }
  const to = (more, endpoint = {}) =>
    onePipeline(source, [httpTarget({ url: 'https://example.com' }, [{ ...entity, ...more }], { endpoint })])
  expect(await errorsOf(to({}))).toMatch(/Send them with PATCH/)
  expect(await errorsOf(to({ filter: [{ column: 'note', op: 'notNull' }] }, { httpVerb: 'PATCH' }))).toMatch(
    /can't be filtered on/,
  )
  expect(await errorsOf(to({}, { httpVerb: 'PATCH' }))).toBe('')
})

test('check points out what may block later, and allows for a table that another pipeline creates', async () => {
  const dir = tempDir()
  expect(await checkConfig(sourceOf(QUICKSTART, dir))).toEqual({
    faults: [],
    outages: [],
    warnings: [expect.stringContaining('will be waited for')],
  })
  sql(join(dir, 'shop.db'), 'CREATE TABLE orders (id INTEGER PRIMARY KEY, total DECIMAL NOT NULL, email TEXT NOT NULL)')
  expect((await checkConfig(sourceOf(QUICKSTART, dir))).warnings.join('\n')).toMatch(
    /"email" of main.orders is required, but may get NULL[\s\S]*"id" .* narrower/,
  )
})

test('check points out a local API that the egress rule would refuse', async () => {
  const config = onePipeline(httpSource(), [httpTarget({ url: 'http://127.0.0.1:9' }, [])])
  expect((await checkConfig({ config, baseDir: tempDir(), env: {} })).warnings).toEqual([
    expect.stringContaining('allowEgress: ["127.0.0.1:9"]'),
  ])
})

test('"plugin: http" is told which plugin speaks HTTP', async () => {
  const config = { pipelines: [{ name: 'p', source: { plugin: 'http' } }] }
  const { faults } = await checkConfig({ config, baseDir: tempDir() })
  expect(faults).toEqual([expect.stringContaining('HTTP in either direction is "courier"')])
})
