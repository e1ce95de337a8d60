import { join } from 'node:path'
import { describe, expect, test } from 'vitest'
import { startApi } from '../../support/api.js'
import { seeded, sql, tempDir, until } from '../../support/basics.js'
import { httpSource, httpTarget, ID, onePipeline, sqliteSource, sqliteTarget } from '../../support/configs.js'
import { startHub } from '../../support/hub.js'
import { openPair } from '../../support/pairs.js'
import { mapperOf, planOf, tableOf } from '../../support/plans.js'
import { lacksPostgres, usePostgres } from '../../support/postgres.js'

const LINES = { order_id: 'id', line: { expr: 'int(item.n)' }, sku: { expr: 'item.sku' } }
const linesOf = (...skus) => skus.map((sku) => ({ n: sku.charCodeAt(0), sku }))
const VERSION = { name: 'v', type: 'NUMBER', scale: 0 }
const BODY = [ID, VERSION, { name: 'lines', type: 'JSON', required: false }]
const WEBHOOKS = httpSource([
  { name: 'put', httpVerb: 'PUT', path: '/orders/{id}', bindings: BODY },
  { name: 'remove', httpVerb: 'DELETE', path: '/orders/{id}', bindings: [ID] },
])
const PARENTS = 'CREATE TABLE orders (id bigint PRIMARY KEY, v bigint);'

const stored = async (target, columns = 'order_id, sku') =>
  (await target.rows(`SELECT ${columns} FROM lines ORDER BY order_id, sku`)).map((row) => Object.values(row).join(':'))

describe.skipIf(lacksPostgres('each'))('each', () => {
  const server = usePostgres()

  async function webhooksInto(to, { schema = undefined, lines = {}, delivery = {} } = {}) {
    const dir = tempDir()
    const { target } = await openPair({ from: 'sqlite', to }, server, dir)
    if (schema) await target.run(schema)
    const [parents, children] = ['orders', 'lines'].map((name) => `${target.schema}.${name}`)
    const entities = [
      { source: 'shop.put', target: children, each: 'lines', columns: LINES, ...lines },
      { source: 'shop.put', target: parents, version: 'v', columns: { v: 'v' } },
      { source: 'shop.remove', target: parents, version: 'v' },
      { source: 'shop.remove', target: children, each: 'lines', columns: { order_id: 'id' } },
    ]
    const hub = await startHub(onePipeline(WEBHOOKS, [target.asTarget(entities, delivery)]), { dir })
    await hub.drained()
    return { hub, target, put: (id, v, items) => hub.send('PUT', `/shop/orders/${id}`, { v, lines: items }) }
  }

  const child = (more) =>
    `${PARENTS} CREATE TABLE lines (order_id bigint NOT NULL REFERENCES orders, line bigint, sku text${more})`
  test.each([
    ['sqlite', 'a new table', {}],
    ['postgres', 'a new table with a key', { lines: { key: ['order_id', 'line'] } }],
    ['sqlite', 'a table with no key', { schema: child('') }],
    ['postgres', 'a table with its own ids', { schema: child(', id serial PRIMARY KEY, UNIQUE (order_id, line)') }],
  ])('webhooks in any order leave the newest lines in %s, in %s', async (to, _table, options) => {
    const { hub, target, put } = await webhooksInto(to, options)
    const random = seeded(19)
    const model = new Map([1, 2, 3].map((id) => [id, { v: -1, skus: [], exists: false }]))
    for (let round = 0; round < 4; round++) {
      // While it is paused, changes gather into one batch.
      if (round % 2 === 1) await hub.admin('POST', '/pipelines/p/pause')
      for (let step = 0; step < 12; step++) {
        const id = 1 + random.below(3)
        const [order, v] = [model.get(id), 5 * round + random.below(10)]
        const skus = random() < 0.15 ? null : ['a', 'b', 'c', 'd'].filter(() => random() < 0.5)
        if (random() < 0.15) {
          await hub.send('DELETE', `/shop/orders/${id}`)
          order.skus = []
          continue
        }
        await put(id, v, skus && linesOf(...skus))
        if (v >= order.v) Object.assign(order, { v, skus: skus ?? order.skus })
      }
      await hub.admin('POST', '/pipelines/p/resume')
      await hub.drained()
      expect(await stored(target)).toEqual([...model].flatMap(([id, { skus }]) => skus.map((sku) => `${id}:${sku}`)))
    }
  })

  test('a bad line parks its order too, and a line that stays keeps its row', async () => {
    const schema = child(", id INTEGER PRIMARY KEY AUTOINCREMENT CHECK (sku <> 'x'), UNIQUE (order_id, line)")
    const { hub, target, put } = await webhooksInto('sqlite', { schema, delivery: { onRejected: 'park' } })
    await hub.admin('POST', '/pipelines/p/pause')
    await put(1, 1, linesOf('a', 'b'))
    await put(2, 1, linesOf('a', 'x'))
    await put(3, 1, linesOf('a', 'a'))
    await put(4, 1, { n: 1 })
    await put(1, 2, linesOf('b'))
    await hub.admin('POST', '/pipelines/p/resume')
    await expect.poll(() => stored(target, 'id, sku')).toEqual(['2:b'])
    const parked = await hub.parked('db')
    expect([parked.length, parked.map(({ reason }) => reason).join()]).toEqual([
      6,
      expect.stringMatching(/CHECK.*Item 1 of "lines".*same.*not a list/),
    ])
    await hub.admin('POST', '/pipelines/p/agents/db/parked/replay', {})
    await until(async () => (await hub.parked('db')).every(({ state }) => state === 'rejected'))
    expect(await target.rows('SELECT id FROM orders')).toEqual([{ id: 1n }])
  })

  test("an array's rows follow their parent's snapshot, key and filter, and verify refuses them", async () => {
    const dir = tempDir()
    const { source, target } = await openPair({ from: 'postgres', to: 'sqlite' }, server, dir)
    await source.run(
      "CREATE TABLE t (id int PRIMARY KEY, tags text[], shown bool DEFAULT true); INSERT INTO t VALUES (1, '{a,b}'), (2, '{c}')",
    )
    const entity = { source: 'public.t', target: 'main.lines', each: 'tags', filter: 'shown', extraRows: 'keep' }
    const config = (sku) =>
      onePipeline(source.asSource, [target.asTarget([{ ...entity, columns: { order_id: 'id', sku } }], {})])
    const hub = await startHub(config('item'), { dir })
    const holds = (...rows) => expect.poll(() => stored(target, 'order_id, "index", sku')).toEqual(rows)
    await holds('1:0:a', '1:1:b', '2:0:c')
    await source.run("UPDATE t SET id = 3, tags = NULL WHERE id = 1; UPDATE t SET id = 4, tags = '{d,c}' WHERE id = 2")
    await holds('3:0:a', '3:1:b', '4:1:c', '4:0:d')
    await source.run('UPDATE t SET shown = false WHERE id = 3')
    await holds('4:1:c', '4:0:d')
    await hub.admin('POST', '/pipelines/p/agents/db/verify', { repair: true, prune: { 'main.lines': 9 } })
    const reportOf = async () => (await hub.admin('GET', '/pipelines/p/agents/db/verify')).json[0].report
    expect((await until(reportOf)).error).toMatch(/can't be verified, since "each"/)
    await hub.hub.reload({ config: config({ expr: 'upper(item)' }) })
    await hub.failing(/courier resync/)
    await hub.admin('POST', '/pipelines/p/agents/db/resync', {})
    await holds('4:1:C', '4:0:D')
    await hub.drained()
  })
})

test('a resync passes over no waiting list that its copy would lack', async () => {
  const dir = tempDir()
  const source = (text) => sql(join(dir, 'source.db'), text)
  source(`CREATE TABLE t (id INTEGER PRIMARY KEY, tags TEXT); INSERT INTO t VALUES (1, '["a"]'), (2, '["b"]')`)
  const target = sqliteTarget([{ source: 'main.t', target: 'main.tags', each: 'tags' }])
  const hub = await startHub(onePipeline(sqliteSource(), [target]), { dir })
  await hub.drained()
  await hub.admin('POST', '/pipelines/p/pause')
  source(`UPDATE t SET tags = iif(id = 1, '[]', '["c"]'); UPDATE t SET tags = NULL`)
  await hub.admin('POST', '/pipelines/p/agents/db/resync', {})
  await hub.admin('POST', '/pipelines/p/resume')
  await hub.drained()
  expect(sql(join(dir, 'target.db'), 'SELECT id, item FROM tags')).toEqual([{ id: 2, item: 'c' }])
})

test('a resync under a foreign key deletes a filtered parent with its children, and ends green', async () => {
  const dir = tempDir()
  const [source, copy] = ['source.db', 'target.db'].map((file) => (text) => sql(join(dir, file), text))
  source(`CREATE TABLE t (id INTEGER PRIMARY KEY, n INTEGER, tags TEXT);
    INSERT INTO t VALUES (1, 1, '["a"]'), (2, 1, '["b"]')`)
  copy(`CREATE TABLE t (id INTEGER PRIMARY KEY, n INTEGER, tags TEXT);
    CREATE TABLE tags (id INTEGER REFERENCES t, item TEXT, PRIMARY KEY (id, item))`)
  const target = sqliteTarget([
    { source: 'main.t', target: 'main.t', filter: 'n > 0' },
    { source: 'main.t', target: 'main.tags', each: 'tags', filter: 'n > 0 && item != ""' },
  ])
  target.config.applyAs = 'application'
  const hub = await startHub(onePipeline(sqliteSource(), [target]), { dir })
  await hub.drained()
  await hub.admin('POST', '/pipelines/p/pause')
  source('UPDATE t SET n = 0 WHERE id = 1')
  await hub.admin('POST', '/pipelines/p/agents/db/resync', {})
  await hub.admin('POST', '/pipelines/p/resume')
  await hub.drained()
  expect((await hub.entities()).map(({ state }) => state)).toEqual(['streaming', 'streaming'])
  expect(copy('SELECT id, item FROM t LEFT JOIN tags USING (id)')).toEqual([{ id: 2, item: 'b' }])
})

test('an API gets a request for each item, each with its own Idempotency-Key', async () => {
  const api = await startApi()
  const entity = {
    source: 'shop.put',
    target: 'crm.orders',
    each: 'lines',
    filter: 'index != 1',
    columns: { id: { expr: 'item.n' }, note: { expr: 'item.sku' } },
  }
  await expect(startHub(onePipeline(WEBHOOKS, [httpTarget(api, [entity])]))).rejects.toThrow(
    /would stay at the API.*"operations: \[Insert, Update\]"/,
  )
  const hub = await startHub(
    onePipeline(WEBHOOKS, [httpTarget(api, [{ ...entity, operations: ['Insert', 'Update'] }])]),
  )
  await hub.send('PUT', '/shop/orders/1', { v: 1, lines: linesOf('a', 'b', 'c') })
  await expect.poll(() => api.calls.map(({ url, json }) => url + json().note)).toEqual(['/orders/97a', '/orders/99c'])
  expect(new Set(api.calls.map(({ headers }) => headers['idempotency-key'])).size).toBe(2)
})

test('with no before-image, an item that has no id from the API yet is created', async () => {
  const api = await startApi(() => ({ body: JSON.stringify({ id: `r${api.calls.length}` }) }))
  const dir = tempDir()
  const source = (text) => sql(join(dir, 'source.db'), text)
  source(`CREATE TABLE t (id INTEGER PRIMARY KEY, lines TEXT); INSERT INTO t VALUES (1, '[7]')`)
  const endpoint = { routes: { Insert: { httpVerb: 'POST', pathTemplate: '/orders' } }, remoteId: { field: 'id' } }
  const entity = { source: 'main.t', target: 'crm.orders', each: 'lines', columns: { id: 'item', note: 'item' } }
  entity.operations = ['Insert', 'Update']
  const hub = await startHub(onePipeline(sqliteSource(), [httpTarget(api, [entity], { endpoint })]), { dir })
  await hub.drained()
  source(`UPDATE t SET lines = NULL; UPDATE t SET lines = '[7, 8]'`)
  await expect
    .poll(() => api.calls.map(({ method, url }) => `${method} ${url}`))
    .toEqual(['POST /orders', 'PUT /orders/r1', 'POST /orders'])
})

const TABLE = tableOf({ tags: 'text[]', note: 'text' })
const DATABASE = { evolves: true, compares: true }

test('with a before-image, an API is told which items have gone and which are new', () => {
  const source = { ...TABLE, deleteCarries: ['id', 'tags'] }
  const map = mapperOf(
    { each: 'tags', columns: { id: 'item' } },
    source,
    { ...TABLE, columns: [{ name: 'id', type: 'text' }] },
    {},
  )
  const sent = (change) => map(change, false).map(({ op, before, after = before }) => `${op} ${after.id}`)
  const [before, after] = [
    ['a', 'b'],
    ['b', 'c'],
  ].map((tags) => ({ id: '1', tags }))
  expect(sent({ op: 'Update', before, after })).toEqual(['Delete a', 'Update b', 'Insert c'])
  expect(sent({ op: 'Update', before, after: { id: '1', tags: null } })).toEqual(['Delete a', 'Delete b'])
  expect(map({ op: 'Update', after }, false)[0].rejection).toMatch(/an item that has gone would stay at the API/)
  expect(sent({ op: 'Delete', before })).toEqual(['Delete a', 'Delete b'])
})

test('a new item is no Insert where "operations" leaves those out', () => {
  const config = { each: 'tags', columns: { id: 'item' }, operations: ['Update'] }
  const map = mapperOf(config, TABLE, { ...TABLE, columns: [{ name: 'id', type: 'text' }] }, {})
  const change = { op: 'Update', before: { id: '1', tags: [] }, after: { id: '1', tags: ['a'] } }
  expect(map(change, false).map(({ op }) => op)).toEqual(['Update'])
})

test('a parent that fails its part of a filter on items loses its children, although its change has no list', () => {
  const map = mapperOf(
    { each: 'tags', filter: 'item != "a" && (note == "paid" || id < 0)' },
    TABLE,
    undefined,
    DATABASE,
  )
  const childrenOf = (after, more = {}) =>
    map({ op: 'Update', after: { id: '1', ...after }, ...more })[0]?.children.rows
  expect(childrenOf({ note: 'open', tags: null })).toEqual([])
  expect(childrenOf({ note: 'open' }, { superseded: true })).toEqual([])
  expect(childrenOf({ note: 'paid', tags: null })).toBeUndefined()
  expect(childrenOf({}, { superseded: true })).toBeUndefined()
  expect(childrenOf({ note: 'paid', tags: ['a', 'b'] })).toMatchObject([{ item: 'b' }])
})

test('a partial Update with no list leaves the children, and one that lacks what they need is rejected', () => {
  const map = mapperOf(
    { each: 'tags', columns: { note: 'note' } },
    { ...TABLE, partialUpdates: true },
    undefined,
    DATABASE,
  )
  expect(map({ op: 'Update', after: { id: '1', note: 'x' } })).toEqual([])
  expect(map({ op: 'Update', after: { id: '1', tags: [] } })[0].rejection).toMatch(/without "note"/)
  expect(map({ op: 'Update', after: { id: '1', tags: ['a'], note: 'x' } })[0].children).toMatchObject({
    key: ['id', 'index'],
    rows: [{ id: '1', index: '0', item: 'a', note: 'x' }],
  })
})

test.each([
  [{ each: 'id' }, undefined, /needs a JSON or array column/],
  [{ each: 'tag' }, undefined, /Did you mean "tags"/],
  [{ each: 'tags', extraRows: 'delete' }, undefined, /can't tell which rows are extra/],
  [{ each: 'tags', version: 'index' }, undefined, /follow the "version" of their parent/],
  [{ each: 'tags', key: ['id'] }, undefined, /All items of a row would get the same "id"/],
  [{ each: 'tags', columns: { id: 'item' } }, undefined, /needs a column that holds its parent's "id"/],
  [
    { each: 'tags', key: ['id', 'index'] },
    tableOf({ index: 'integer' }),
    /no primary key or unique index on \[id, index\]/,
  ],
])('%j is refused', (config, target, message) => {
  expect(planOf(config, TABLE, target, DATABASE).errors[0].message).toMatch(message)
})
