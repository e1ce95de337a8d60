import { rmSync } from 'node:fs'
import { join } from 'node:path'
import pg from 'pg'
import { describe, expect, test } from 'vitest'
import { filesUnder, readJson, sql, tempDir, until } from '../../../support/basics.js'
import { startNodes } from '../../../support/cluster.js'
import { httpSource, onePipeline, sqliteTarget } from '../../../support/configs.js'
import { startHub } from '../../../support/hub.js'
import { lacksPostgres, postgresSource, postgresTarget, usePostgres } from '../../../support/postgres.js'
import { head, rawConnection } from '../../../support/sockets.js'

const TABLE = `peo"ple; DROP TABLE x --`
const ODD = `a'b") OR (1=1`
const schemaWith = (decimal, json) => `CREATE TABLE "peo""ple; DROP TABLE x --"
  (id text PRIMARY KEY, email text UNIQUE, city text, "a'b"") OR (1=1" text, credit ${decimal} CHECK (credit >= 0), extra ${json}, vip boolean DEFAULT false)`

function endpointsOn(agent) {
  const table = { agent, name: TABLE }
  return [
    {
      name: 'list',
      method: 'GET',
      path: '/people',
      table,
      maxRows: 3,
      responseFields: ['id', 'email'],
      bindings: ['city', 'email'].map((name) => ({ name, location: 'QUERY', required: false })),
    },
    { name: 'add', path: '/people', table },
    ...['GET', 'POST', 'PATCH', 'DELETE'].map((method) => ({ name: method, method, path: '/people/{id}', table })),
    { name: 'lost', method: 'GET', table: { agent, name: 'nowhere' } },
  ]
}

function sqlEndpoints(start) {
  test('rows are created, read, updated and deleted, with names and values staying text', async () => {
    const { send } = await start()
    const id = `1' OR '1'='1`
    const path = `/shop/people/${encodeURIComponent(id)}`
    const body = `{"email":"a@b.c",${JSON.stringify(ODD)}:"'); DELETE --","credit":9999999999999999.99,"extra":{"n":1.10}}`
    const shown = `{"id":"${id}","email":"********","city":null,${JSON.stringify(ODD)}:"'); DELETE --","credit":9999999999999999.99,"extra":{"n":1.10},"vip":false}`
    expect(await send('POST', path, body)).toMatchObject({ status: 201, text: shown })
    expect((await send('POST', '/shop/people', { id: 'other' })).status).toBe(201)
    expect(await send('GET', path)).toMatchObject({ status: 200, text: shown })
    expect((await send('PATCH', path, { id, city: 'Paris', vip: true })).json).toMatchObject({
      city: 'Paris',
      vip: true,
      extra: { n: 1.1 },
    })

    const refusals = [
      [409, 'POST', path, {}],
      [409, 'PATCH', '/shop/people/other', { email: 'a@b.c' }],
      [400, 'PATCH', path, shown],
      [400, 'PATCH', path, { 'city" = 1 --': 'x' }],
      [400, 'PATCH', path, { id: 'moved' }],
      [400, 'PATCH', path, { credit: 'plenty' }],
      [400, 'PATCH', path, { credit: -1 }],
      [404, 'PATCH', '/shop/people/nobody', { city: 'x' }],
      [204, 'DELETE', path],
      [404, 'DELETE', path],
      [404, 'GET', path],
      [200, 'GET', '/shop/people/other'],
    ]
    for (const [status, ...request] of refusals)
      expect((await send(...request)).status, JSON.stringify(request)).toBe(status)
  })

  test('a list pages by key, filters by equality and keeps masked columns masked, for a viewer too', async () => {
    const { send, admin, logs } = await start()
    for (const id of 'gfedcba')
      await send('POST', `/shop/people/${id}`, { email: `${id}@b.c`, city: id === 'c' ? "' OR 1=1 --" : 'Rome' })
    await admin('POST', '/users', { name: 'vera', role: 'VIEWER' })
    const { token } = (await admin('POST', '/api-tokens', { name: 'v', owner: 'vera' })).json
    const list = async (query) => (await send('GET', `/shop/people?${query}`, undefined, { token })).json
    const first = await list('city=Rome&_=1')
    expect(first.items).toEqual([...'abd'].map((id) => ({ id, email: '********' })))
    expect(await list(`city=Rome&cursor=${first.next}`)).toEqual({
      items: [...'efg'].map((id) => ({ id, email: '********' })),
      next: null,
    })
    expect((await list(`city=${encodeURIComponent("' OR 1=1 --")}&limit=1`)).items).toEqual([
      { id: 'c', email: '********' },
    ])
    for (const query of ['limit=4', 'limit=x', 'cursor=forged', 'email=a@b.c', 'City=Rome', 'vip=true'])
      expect((await list(query)).status, query).toBe(400)
    expect((await send('DELETE', '/shop/people/a', undefined, { token })).status).toBe(403)
    expect((await send('GET', '/shop/lost')).json.code).toBe('TABLE_UNAVAILABLE')
    await expect.poll(() => logs.join()).toContain('has no table nowhere')
  })

  test('a duplicate write gets the first response and is not run again, concurrently and across a restart', async () => {
    let hub = await start()
    const under = (key, method, id, body = undefined) =>
      hub.send(method, `/shop/people/${id}`, body, { headers: { 'idempotency-key': key } })
    expect((await under('a', 'POST', 1, { credit: -1 })).status).toBe(400)
    const [first, ...others] = await Promise.all(Array.from({ length: 10 }, () => under('a', 'POST', 1, { credit: 1 })))
    expect(first).toMatchObject({ status: 201, json: { id: '1' } })
    for (const other of others) expect(other).toMatchObject({ status: 201, text: first.text })
    await under('a', 'PATCH', 1, { city: 'Rome' })
    await under('b', 'PATCH', 1, { city: 'Oslo' })

    hub = await hub.restart()
    expect(await under('a', 'POST', 1, { credit: 1 })).toMatchObject({ status: 201, text: first.text })
    expect((await under('a', 'PATCH', 1, { city: 'Rome' })).json.city).toBe('Rome')
    expect((await under('a', 'GET', 1)).json.city).toBe('Oslo')
    expect((await under('a', 'POST', 1, { credit: 2 })).json.code).toBe('IDEMPOTENCY_KEY_REUSED')
    expect((await under('a', 'POST', 2, { credit: 1 })).json.code).toBe('IDEMPOTENCY_KEY_REUSED')
    for (const [key, status] of [
      ['a', 204],
      ['a', 204],
      ['b', 404],
    ])
      expect((await under(key, 'DELETE', 1)).status).toBe(status)
    expect((await under('a', 'GET', 1)).status).toBe(404)
  })
}

const masking = { columns: ['*.email'] }

describe('on a SQLite target of the same pipeline', () =>
  sqlEndpoints(() => {
    const dir = tempDir()
    sql(join(dir, 'target.db'), schemaWith('DECIMAL BLOB', 'JSON TEXT'))
    return startHub(onePipeline(httpSource(endpointsOn('db')), [sqliteTarget([])], { masking }), { dir })
  }))

describe('duplicates, on a table that numbers its own rows,', () => {
  const configWith = (settings) =>
    onePipeline(httpSource([{ name: 't', table: { agent: 'db', name: 't' } }], settings), [sqliteTarget([])])
  const add = async ({ send }, key = 'a', body = { note: 'x' }) => {
    const { status, json } = await send('POST', '/shop/t', body, { headers: { 'idempotency-key': key } })
    return json.id ?? status
  }
  function start() {
    const dir = tempDir()
    sql(join(dir, 'target.db'), 'CREATE TABLE t (id INTEGER PRIMARY KEY, note text)')
    return startHub(configWith({}), { dir })
  }

  test('add no row until the window has passed', async () => {
    let hub = await start()
    expect([await add(hub), await add(hub)]).toEqual([1, 1])
    hub = await hub.restart(configWith({ dedupeWindowHours: 0.0001 }))
    await expect.poll(() => add(hub)).toBe(2)
  })

  test('get no refusal that was meant for another body', async () => {
    const hub = await start()
    for (let key = 1; key <= 20; key++) {
      const [, id] = await Promise.all([add(hub, `${key}`, { nope: 1 }), add(hub, `${key}`)])
      expect(id).toBe(key)
    }
  })

  test("are stored with the row, so they outlast the hub's own copy", async () => {
    let hub = await start()
    expect([await add(hub, 'a'), await add(hub, 'b')]).toEqual([1, 2])
    await hub.hub.stop()
    rmSync(filesUnder(join(hub.dir, 'data/agents/p/source/sql-repeats')).find((path) => path.endsWith('.log')))
    hub = await (await hub.restart(configWith({}), { acceptLoss: true })).restart()
    expect([await add(hub, 'a'), await add(hub, 'c'), await add(hub, 'c')]).toEqual([1, 3, 3])
  })
})

describe.skipIf(lacksPostgres('SQL endpoints on PostgreSQL'))('on a PostgreSQL source of another pipeline', () => {
  const server = usePostgres()
  test('a list of JSON lists stays one, and bad Base64 or an overflow is refused', async () => {
    const database = await server.database('CREATE TABLE t (id int PRIMARY KEY, j jsonb[], b bytea, f float8)')
    const endpoint = { name: 'add', path: '/t', table: { agent: 'other/source', name: 't' } }
    const config = onePipeline(httpSource([endpoint]))
    config.pipelines.push({ name: 'other', source: postgresSource(database) })
    const { send } = await startHub(config)
    expect((await send('POST', '/shop/t', { id: 1, j: [[1, 2], [3]] })).json.j).toEqual([[1, 2], [3]])
    for (const body of ['{"id":2,"b":"A"}', '{"id":2,"f":1e400}'])
      expect((await send('POST', '/shop/t', body)).status).toBe(400)
  })

  test('more requests than connections are all served, also just after a column’s type has changed', async () => {
    const database = await server.database('CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 0)')
    const table = { agent: 'db', name: 't' }
    const source = httpSource(['GET', 'PATCH'].map((method) => ({ name: method, method, path: '/t/{id}', table })))
    const { send } = await startHub(onePipeline(source, [postgresTarget(database, [])]))
    const one = (_, place) => (place % 2 ? send('GET', '/shop/t/1') : send('PATCH', '/shop/t/1', { n: 0 }))
    const texts = async () => new Set((await Promise.all(Array.from({ length: 40 }, one))).map(({ text }) => text))
    expect(await texts()).toEqual(new Set(['{"id":1,"n":0}']))
    await database.query('ALTER TABLE t ALTER n TYPE bigint')
    expect(await texts()).toEqual(new Set(['{"id":1,"n":0}']))
  })

  async function patching() {
    const database = await server.database(
      'CREATE TABLE t (id int PRIMARY KEY, n numeric(10, 4), q int); INSERT INTO t VALUES (1, 0, 0)',
    )
    const source = httpSource([{ name: 't', method: 'PATCH', path: '/t/{id}', table: { agent: 'db', name: 't' } }])
    const { send } = await startHub(onePipeline(source, [postgresTarget(database, [])]))
    const patch = (body, headers) => send('PATCH', '/shop/t/1', body, { headers })
    await patch({ q: 1 })
    return { database, patch }
  }

  test.each([[{}], [{ 'idempotency-key': 'k' }]])(
    'a value is checked against a type that has just changed (%j)',
    async (headers) => {
      const { database, patch } = await patching()
      await database.query('ALTER TABLE t ALTER q TYPE text')
      expect((await patch({ q: '007' }, headers)).json.q).toBe('007')
      await database.query('ALTER TABLE t ALTER n TYPE numeric(10, 2)')
      expect((await patch({ n: 1.2345 })).status).toBe(400)
    },
  )

  test('a write gives up on a locked row, and leaves it as it was', async () => {
    const { database, patch } = await patching()
    const holder = new pg.Client(database.url)
    await holder.connect()
    await holder.query('BEGIN; SELECT FROM t FOR UPDATE')
    const { status } = await patch({ q: 2 }).finally(() => holder.end())
    expect([status, await database.query('SELECT q::text FROM t')]).toEqual([503, [{ q: '1' }]])
  })

  test('a request that ends during a stop gets its response, and leaves no connection open', async () => {
    const database = await server.database('CREATE TABLE t (id serial PRIMARY KEY)')
    const source = httpSource([{ name: 't', table: { agent: 'db', name: 't' } }])
    const { hub, dir } = await startHub(
      onePipeline(source, [postgresTarget(database, [])], { shutdownTimeoutMs: 30_000 }),
    )
    const connection = await rawConnection(hub.listeners[0].url)
    const authorization = `Bearer ${readJson(dir, 'client-token.json').token}`
    connection.socket.write(head('POST', '/shop/t', { authorization, expect: '100-continue', 'content-length': 2 }))
    await connection.status()
    const stopping = hub.stop()
    await until(() => hub.listeners.length === 0)
    connection.socket.write('{}')
    expect(await connection.status(1)).toBe(201)
    await stopping
    await expect
      .poll(() => database.query('SELECT count(*) FROM pg_stat_activity WHERE datname = current_database()'))
      .toEqual([{ count: '1' }])
  })

  test('a duplicate is known to every node of a cluster', async () => {
    const database = await server.database('CREATE TABLE t (id serial PRIMARY KEY)')
    const source = httpSource([{ name: 't', table: { agent: 'db', name: 't' } }])
    const shared = { cluster: { postgres: (await server.database()).url } }
    const nodes = await startNodes(onePipeline(source, [postgresTarget(database, [])], shared), 2)
    for (const { send } of nodes)
      expect((await send('POST', '/shop/t', {}, { headers: { 'idempotency-key': 'a' } })).json).toEqual({ id: 1 })
  })

  sqlEndpoints(async () => {
    const config = onePipeline(httpSource(endpointsOn('other/source')), [], { masking })
    config.pipelines.push({
      name: 'other',
      source: postgresSource(await server.database(schemaWith('numeric(18, 2)', 'json'))),
    })
    return startHub(config)
  })
})
