import pg from 'pg'
import { describe, expect, test } from 'vitest'
import { httpSource, onePipeline, orderEndpoints, orderEntities } from '../../support/configs.js'
import { startHub } from '../../support/hub.js'
import { lacksPostgres, postgresSource, postgresTarget, sameTables, usePostgres } from '../../support/postgres.js'
import { mirror, ODD_SETTINGS } from '../../support/postgres-mirror.js'

describe.skipIf(lacksPostgres('PostgreSQL as a target'))('PostgreSQL as a target', () => {
  const server = usePostgres(ODD_SETTINGS)

  test("a target's trigger sees the rows that came before its own", async () => {
    const schema = 'CREATE TABLE t (id int PRIMARY KEY, n int); CREATE TABLE rates (id int PRIMARY KEY)'
    const hub = await mirror(server, schema, {
      tables: ['t', 'rates'],
      applyAs: 'application',
      targetSchema: `${schema}; CREATE FUNCTION seen() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.n = (SELECT count(*) FROM rates); RETURN NEW; END';
        CREATE TRIGGER seen BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION seen()`,
    })
    await hub.source.query(
      [1, 2, 3].map((id) => `INSERT INTO t VALUES (${id}, ${id - 1}); INSERT INTO rates VALUES (${id})`).join(';'),
    )
    await hub.expectEqual()
  })

  test('in a batch that spans many tables, only the row that breaks a constraint is parked, with its own error', async () => {
    const names = Array.from({ length: 20 }, (_, index) => `t${index}`)
    const schema = names.map((name) => `CREATE TABLE ${name} (id int PRIMARY KEY, n int)`).join(';')
    const source = await server.database(schema)
    const target = await server.database(`${schema}; ALTER TABLE t7 ADD CONSTRAINT small CHECK (n < 2)`)
    const db = postgresTarget(target, [{ source: 'public.*', target: 'public.*' }], {
      delivery: { onRejected: 'park' },
    })
    const hub = await startHub(onePipeline(postgresSource(source), [db]))
    await hub.drained()
    await source.query(names.map((name) => `INSERT INTO ${name} VALUES (1, 1), (2, 2)`).join(';'))
    const count = `SELECT (${names.map((name) => `(SELECT count(*) FROM ${name})`).join(' + ')})::text AS rows`
    await expect.poll(() => target.query(count)).toEqual([{ rows: '39' }])
    expect(await hub.parked('db')).toMatchObject([{ table: 'public.t7', reason: expect.stringContaining('"small"') }])
  })

  test('a replayed change of key that cascades to a later child is repaired', async () => {
    const schema = `CREATE TABLE a (id int PRIMARY KEY, v text); CREATE TABLE b (id int PRIMARY KEY, p int REFERENCES a ON UPDATE CASCADE);
      INSERT INTO a VALUES (1, 'good')`
    const source = await server.database(schema)
    const target = await server.database(`${schema}; ALTER TABLE a ADD CONSTRAINT fine CHECK (v <> 'bad')`)
    const settings = { config: { applyAs: 'application' }, delivery: { onRejected: 'park' } }
    const hub = await startHub(
      onePipeline(postgresSource(source), [postgresTarget(target, sameTables('a', 'b'), settings)]),
    )
    await hub.drained()
    for (const statement of [
      "UPDATE a SET v = 'bad'",
      'UPDATE a SET id = 3',
      "INSERT INTO a VALUES (1, 'new')",
      'INSERT INTO b VALUES (2, 1)',
    ])
      await source.query(statement)
    await expect.poll(() => target.query('SELECT b::text FROM b')).toEqual([{ b: '(2,1)' }])
    await target.query('ALTER TABLE a DROP CONSTRAINT fine')
    await hub.admin('POST', '/pipelines/p/agents/db/parked/replay', {})
    await expect.poll(() => hub.parked('db')).toEqual([])
    await hub.drained()
    expect(await target.query('SELECT b::text FROM b')).toEqual([{ b: '(2,1)' }])
  })

  test('turning "snapshot" on copies the rows that were left out', async () => {
    const schema = 'CREATE TABLE t (id int PRIMARY KEY)'
    const [source, target] = [
      await server.database(`${schema}; INSERT INTO t VALUES (1)`),
      await server.database(schema),
    ]
    const config = (snapshot) =>
      onePipeline(postgresSource(source), [postgresTarget(target, [{ ...sameTables('t')[0], snapshot }])])
    const first = await startHub(config(false))
    await first.drained()
    await (await first.restart(config(true))).drained()
    expect(await target.query('SELECT t::text FROM t')).toEqual([{ t: '(1)' }])
  })

  test('a change of key with a lower version is passed over', async () => {
    const schema = 'CREATE TABLE t (id int PRIMARY KEY, v int)'
    const [source, target] = [await server.database(schema), await server.database(schema)]
    const entities = [{ source: 'public.t', target: 'public.t', version: 'v' }]
    await (await startHub(onePipeline(postgresSource(source), [postgresTarget(target, entities)]))).drained()
    await source.query('INSERT INTO t VALUES (1, 5), (2, 5); UPDATE t SET id = id + 10, v = 2 + 2 * id')
    await expect
      .poll(() => target.query('SELECT t::text FROM t ORDER BY id'))
      .toEqual([{ t: '(1,5)' }, { t: '(12,6)' }])
  })

  test('an interval, a time or a name that would be cut rejects its row', async () => {
    const target = await server.database('CREATE TABLE orders (id int PRIMARY KEY, i interval(0), t time, n name)')
    const bindings = ['i', 't', 'n'].map((name) => ({ name, required: false }))
    const db = postgresTarget(target, orderEntities('public.orders').slice(0, 1), { delivery: { onRejected: 'park' } })
    const hub = await startHub(onePipeline(httpSource(orderEndpoints(bindings)), [db]))
    const bodies = [
      { i: '1.6 seconds' },
      { i: 'PT1.6S' },
      { t: '10:00+05' },
      { n: 'é'.repeat(32) },
      { i: '1.5 days', t: '10:00+00', n: 'a' },
    ]
    for (const [id, body] of bodies.entries()) await hub.send('POST', `/shop/orders/${id}`, body)
    await hub.drained()
    expect([(await hub.parked('db')).length, await target.query('SELECT id FROM orders')]).toEqual([4, [{ id: '4' }]])
  })

  test('an interval column with fields takes only what it keeps whole', async () => {
    const target = await server.database(
      'CREATE TABLE orders (id int PRIMARY KEY, d interval day, m interval day to minute, y interval year)',
    )
    const bindings = ['d', 'm', 'y'].map((name) => ({ name, required: false }))
    const db = postgresTarget(target, orderEntities('public.orders').slice(0, 1), { delivery: { onRejected: 'park' } })
    const hub = await startHub(onePipeline(httpSource(orderEndpoints(bindings)), [db]))
    const whole = [
      { d: 'P1M3D', m: 'P1DT2H3M', y: 'P2Y' },
      { d: '3 days', m: 'PT0S', y: '1 year' },
    ]
    const cut = [{ d: 'P3DT1H' }, { d: '1.5 days' }, { m: 'PT3M0.5S' }, { y: 'P1Y2M' }]
    for (const [id, body] of [...whole, ...cut].entries()) await hub.send('POST', `/shop/orders/${id}`, body)
    await hub.drained()
    expect([(await hub.parked('db')).length, await target.query('SELECT d, m, y FROM orders ORDER BY id')]).toEqual([
      4,
      [
        { d: '+0-1 +3 +0:00:00', m: '1 2:03:00', y: '2-0' },
        { d: '3 0:00:00', m: '0', y: '1-0' },
      ],
    ])
  })

  test.each(['PATCH', 'PUT'])('%s keeps its order for a key that is spelled in two ways', async (httpVerb) => {
    const id = 'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'
    const target = await server.database(
      `CREATE TABLE t (id uuid PRIMARY KEY, note text); INSERT INTO t VALUES ('${id}')`,
    )
    const source = httpSource([
      { name: 't', httpVerb, path: '/t/{id}', bindings: [{ name: 'id', location: 'PATH' }, 'note'] },
    ])
    const { hub, send, drained } = await startHub(
      onePipeline(source, [postgresTarget(target, [{ source: 'shop.t', target: 'public.t' }])]),
    )
    for (const spellings of [
      [id.toUpperCase(), id],
      [id, id.toUpperCase(), id],
    ]) {
      await hub.pause('p')
      for (const [index, key] of spellings.entries()) await send(httpVerb, `/shop/t/${key}`, { note: index + 1 })
      await hub.resume('p')
      await drained()
      expect(await target.query('SELECT note FROM t')).toEqual([{ note: String(spellings.length) }])
    }
  })

  test('the table of positions goes with the last target that uses it, unless it is being read or another role made it', async () => {
    const target = await server.database()
    await target.query(`CREATE ROLE guest LOGIN; GRANT ALL ON SCHEMA public TO guest`)
    const into = (name, url = target.url) => postgresTarget({ url }, orderEntities(`public.${name}`), { name })
    const positions = async () => (await target.query("SELECT to_regclass('_courier_positions') AS name"))[0].name
    const { hub, drained } = await startHub(onePipeline(httpSource()))
    const keep = (...targets) => hub.reload({ config: onePipeline(httpSource(), targets) }).then(() => drained())
    await keep(into('a'), into('b'))
    await keep(into('a'))
    expect(await target.query('SELECT count(*) FROM _courier_positions')).toEqual([{ count: '1' }])
    await keep()
    expect(await positions()).toBeNull()

    await keep(into('a'))
    const dump = new pg.Client(target.url)
    await dump.connect()
    await dump.query('BEGIN; SELECT FROM _courier_positions')
    await keep().finally(() => dump.end())
    expect(await target.query('SELECT count(*) FROM _courier_positions')).toEqual([{ count: '0' }])

    await keep(into('a'))
    await target.query('GRANT ALL ON _courier_positions TO guest')
    const guest = into('c', server.url(target.name, 'guest'))
    await keep(into('a'), guest)
    await keep(guest)
    await keep()
    expect(await target.query('SELECT count(*) FROM _courier_positions')).toEqual([{ count: '0' }])
  })

  test('a value that a column would round or cut rejects its row, and a lower version is passed over', async () => {
    const target = await server.database(
      'CREATE TABLE orders (id int PRIMARY KEY, n numeric(4, 1), s varchar(2), at timestamp(3), tags int[], v int)',
    )
    const bindings = Object.entries({ n: 'NUMBER', s: 'STRING', at: 'TIMESTAMP', tags: 'JSON', v: 'NUMBER' }).map(
      ([name, type]) => ({ name, type, required: false }),
    )
    const entities = orderEntities('public.orders')
      .slice(0, 1)
      .map((entity) => ({ ...entity, version: 'v' }))
    const hub = await startHub(
      onePipeline(httpSource(orderEndpoints(bindings)), [
        postgresTarget(target, entities, { delivery: { onRejected: 'park' } }),
      ]),
    )
    await hub.hub.pause('p')
    const invalid = [
      { n: 1.25 },
      { n: 1000 },
      { s: 'ab ' },
      { at: '2030-01-01T00:00:00.0001Z' },
      { tags: { a: 1 } },
      { v: 1.5 },
    ]
    for (const [id, body] of invalid.entries()) await hub.send('POST', `/shop/orders/${id}`, body)
    await hub.send('POST', '/shop/orders/9', {
      n: '1.20',
      s: '🚚🚚',
      at: '2030-01-01T02:00:00.1230+02:00',
      tags: [1, null],
      v: 2,
    })
    await hub.send('POST', '/shop/orders/9', { s: 'no', v: 1 })
    await hub.hub.resume('p')
    await hub.drained()
    expect(await hub.parked('db')).toHaveLength(invalid.length)
    expect(await target.query('SELECT to_json(orders) FROM orders')).toEqual([
      { to_json: '{"id":9,"n":1.2,"s":"🚚🚚","at":"2030-01-01T00:00:00.123","tags":[1,null],"v":2}' },
    ])
  })
})
