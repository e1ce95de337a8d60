import { copyFileSync, readdirSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { previewConfig } from '../../../src/index.js'
import { startApi } from '../../support/api.js'
import { ROOT, sql, tempDir } from '../../support/basics.js'
import {
  httpSource,
  httpTarget,
  onePipeline,
  orderEntities,
  sqliteSource,
  sqliteTarget,
} from '../../support/configs.js'
import { startHub } from '../../support/hub.js'
import { lacksPostgres, postgresSource, usePostgres } from '../../support/postgres.js'
import { courier, launch, runHub, writeConfig } from '../../support/process.js'

const ROWS =
  'CREATE TABLE t (id integer PRIMARY KEY, n integer, pin integer); INSERT INTO t VALUES (1, 9, 1), (2, 4, 4711), (3, 0, 1)'
const ENTITY = { filter: 'n < 9', columns: { note: { expr: 'string(decimal(10) / n)' }, code: { expr: 'pin + 1' } } }

async function toApi(source, table) {
  const api = await startApi()
  const bindings = [{ name: 'id', location: 'PATH' }, 'note', { name: 'code', type: 'NUMBER' }]
  const endpoint = { bindings, headers: [{ name: 'X-Key', valueTemplate: 'header-secret' }] }
  const collection = { auth: { type: 'Bearer', token: 'token-secret' } }
  const target = httpTarget(api, [{ source: table, target: 'crm.orders', ...ENTITY }], { endpoint, collection })
  return { api, config: onePipeline(source, [target], { masking: { columns: ['t.pin'] } }) }
}

test('preview shows real rows and their requests with no hub, hides what is masked or secret, and changes nothing', async () => {
  const dir = tempDir()
  sql(join(dir, 'source.db'), ROWS)
  const { api, config } = await toApi(sqliteSource(), 'main.t')
  const { code, stdout } = await courier(writeConfig(dir, config), 'preview', 'p/api')
  expect(stdout).toMatch(/id +2 +note +2\.5\n.*code +\*{8}\n/)
  expect(stdout).toContain(`PUT ${api.url}/orders/2\n`)
  expect(stdout).toContain('{"note":"2.5","code":"********"')
  expect(stdout).toMatch(/Rejected: The rule for "note" failed: It divides by zero.*Nothing would be sent/s)
  expect(stdout).not.toMatch(/471|secret/)
  expect([code, api.calls, readdirSync(dir).sort()]).toEqual([1, [], ['courier.yaml', 'source.db']])
})

test('the admin API previews a given row with every digit, and says what is wrong with a bad one', async () => {
  const entities = orderEntities('main.orders')
  const hub = await startHub(onePipeline(httpSource(), [sqliteTarget(entities)]))
  const preview = async (body) => (await hub.admin('POST', '/pipelines/p/agents/db/preview', body)).json
  expect(await preview({ table: 'shop.create', row: '{"id": 9007199254740993}' })).toMatchObject([
    { target: 'main.orders', rows: [{ results: [{ op: 'Insert', row: { id: '9007199254740993', note: null } }] }] },
  ])
  expect((await preview({ table: 'shop.remove', row: { id: 1 } }))[0].rows[0].results[0].op).toBe('Delete')
  for (const [body, detail] of [
    [{}, /has no rows to read/],
    [{ row: {} }, /Name the table/],
    [{ table: 'shop.creat' }, /Did you mean "shop.create"/],
    [{ table: 'shop.create', row: '{id' }, /not JSON/],
    [{ table: 'shop.create', row: { nte: 1 } }, /Did you mean "note"/],
    [{ table: 'shop.create', row: { id: 'x' } }, /"id" is not of the type decimal/],
  ])
    expect((await preview(body)).detail).toMatch(detail)
})

const lacking = lacksPostgres('preview')
const server = lacking ? undefined : usePostgres()
test.skipIf(lacking)("preview reads PostgreSQL's rows, and makes no slot or publication", async () => {
  const database = await server.database()
  await database.query(ROWS)
  const { config } = await toApi(postgresSource(database), 'public.t')
  const [{ rows }] = await previewConfig({ config, baseDir: tempDir() }, { pipeline: 'p', target: 'api' })
  expect(rows.map(({ row }) => row.id)).toEqual(['2', '3', '1'])
  expect(await database.query('SELECT 1 FROM pg_publication UNION SELECT 1 FROM pg_replication_slots')).toEqual([])
})

test("the Shopify example leaves each order's newest lines, whatever the order of its webhooks", async () => {
  const [dir, example] = [tempDir(), join(ROOT, 'examples/shopify-orders')]
  copyFileSync(join(example, 'courier.yaml'), join(dir, 'courier.yaml'))
  const env = { PORT: '0', ADMIN_PORT: '0', SHOPIFY_SECRET: 'example' }
  const hub = await runHub(dir, { env })
  const { stdout } = await launch(process.execPath, [join(example, 'send.js'), hub.url], { env }).exited
  expect(stdout.match(/ 202$/gm)).toHaveLength(6)
  await hub.drained('shopify')
  const rowsOf = (query) => sql(join(dir, 'shop.db'), query).map((row) => Object.values(row).join(' '))
  expect(rowsOf('SELECT id, paid, total FROM orders')).toEqual(['1 1 59.95'])
  expect(rowsOf('SELECT * FROM order_lines ORDER BY line_id')).toEqual(['1 11 MUG 3 9.95', '1 13 POT 1 30.1'])
})

test("a child's request shows that its parent's id is the API's, and not ours", async () => {
  const [dir, api] = [tempDir(), await startApi()]
  copyFileSync(join(ROOT, 'examples/crm/courier.yaml'), join(dir, 'courier.yaml'))
  sql(join(dir, 'shop.db'), readFileSync(join(ROOT, 'examples/crm/schema.sql'), 'utf8'))
  const source = { configFile: join(dir, 'courier.yaml'), env: { ADMIN_PORT: '0', CRM_HOST: api.host } }
  const [{ rows }] = await previewConfig(source, { pipeline: 'shop', target: 'crm', table: 'main.contacts' })
  expect(JSON.parse(rows[0].results[0].request.body)).toMatchObject({ customer: 'ASSIGNED-ID-OF-501' })
})
