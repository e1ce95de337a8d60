import { join } from 'node:path'
import { describe, expect, test } from 'vitest'
import { sql, tempDir } from '../support/basics.js'
import { httpSource, onePipeline, sqliteTarget } from '../support/configs.js'
import { startHub } from '../support/hub.js'
import { lacksPostgres, postgresSource, useCluster } from '../support/postgres.js'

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
    const first = await list('city=Rome')
    expect(first.items).toEqual([...'abd'].map((id) => ({ id, email: '********' })))
    expect(await list(`city=Rome&cursor=${first.next}`)).toEqual({
      items: [...'efg'].map((id) => ({ id, email: '********' })),
      next: null,
    })
    expect((await list(`city=${encodeURIComponent("' OR 1=1 --")}&limit=1`)).items).toEqual([
      { id: 'c', email: '********' },
    ])
    for (const query of ['limit=4', 'limit=x', 'cursor=forged', 'email=a@b.c'])
      expect((await list(query)).status, query).toBe(400)
    expect((await send('DELETE', '/shop/people/a', undefined, { token })).status).toBe(403)
    expect((await send('GET', '/shop/lost')).json.code).toBe('TABLE_UNAVAILABLE')
    expect(logs.join()).toContain('has no table nowhere')
  })
}

const masking = { columns: ['*.email'] }

describe('on a SQLite target of the same pipeline', () =>
  sqlEndpoints(() => {
    const dir = tempDir()
    sql(join(dir, 'target.db'), schemaWith('DECIMAL BLOB', 'JSON TEXT'))
    return startHub(onePipeline(httpSource(endpointsOn('db')), [sqliteTarget([])], { masking }), { dir })
  }))

describe.skipIf(lacksPostgres('SQL endpoints on PostgreSQL'))('on a PostgreSQL source of another pipeline', () => {
  const cluster = useCluster()
  test('a list of JSON lists stays one, and bad Base64 or an overflow is refused', async () => {
    const database = await cluster.database('CREATE TABLE t (id int PRIMARY KEY, j jsonb[], b bytea, f float8)')
    const endpoint = { name: 'add', path: '/t', table: { agent: 'other/source', name: 't' } }
    const config = onePipeline(httpSource([endpoint]))
    config.pipelines.push({ name: 'other', source: postgresSource(database) })
    const { send } = await startHub(config)
    expect((await send('POST', '/shop/t', { id: 1, j: [[1, 2], [3]] })).json.j).toEqual([[1, 2], [3]])
    for (const body of ['{"id":2,"b":"A"}', '{"id":2,"f":1e400}'])
      expect((await send('POST', '/shop/t', body)).status).toBe(400)
  })

  sqlEndpoints(async () => {
    const config = onePipeline(httpSource(endpointsOn('other/source')), [], { masking })
    config.pipelines.push({
      name: 'other',
      source: postgresSource(await cluster.database(schemaWith('numeric(18, 2)', 'json'))),
    })
    return startHub(config)
  })
})
