import { spawnSync } from 'node:child_process'
import { cpSync, existsSync, rmSync } from 'node:fs'
import { join } from 'node:path'
import Sqlite from 'better-sqlite3'
import { expect, onTestFinished, test } from 'vitest'
import sqlite from '../../../plugins/sqlite/index.js'
import { MemoryHost } from '../../../sdk/testing/index.js'
import { lacks, seeded, sql, tempDir } from '../../support/basics.js'
import {
  httpSource,
  ID,
  NOTE,
  onePipeline,
  orderEndpoints,
  orderEntities,
  sqliteSource,
  sqliteTarget,
} from '../../support/configs.js'
import { startHub } from '../../support/hub.js'

/** Copies tables of source.db to target.db. */
async function mirror(schema, { tables = ['t'], targetSchema = '', entity = {}, applyAs = undefined } = {}) {
  const dir = tempDir()
  const [source, target] = [join(dir, 'source.db'), join(dir, 'target.db')]
  sql(source, schema)
  if (targetSchema) sql(target, targetSchema)
  const config = onePipeline(sqliteSource(), [
    sqliteTarget(
      tables.map((name) => ({ source: `main.${name}`, target: `main.${name}`, ...entity })),
      { config: { applyAs } },
    ),
  ])
  const hub = await startHub(config, { dir })
  await hub.drained()
  const expectEqual = async (query = 'SELECT * FROM t ORDER BY 1, 2') =>
    expect.poll(() => sql(target, query)).toEqual(sql(source, query))
  return { ...hub, config, source, target, expectEqual }
}

async function intake(
  targetSchema,
  { endpoints = orderEndpoints(), entities = orderEntities('main.orders'), delivery = {} } = {},
) {
  const dir = tempDir()
  const target = join(dir, 'target.db')
  if (targetSchema) sql(target, targetSchema)
  return {
    ...(await startHub(onePipeline(httpSource(endpoints), [sqliteTarget(entities, { delivery })]), { dir })),
    target,
  }
}

/** Resumes a paused hub twice from the same data folder, as after a restore, or a crash before anything was saved. */
async function twiceFromOneCopy(hub, finish) {
  await hub.hub.stop()
  const [data, copy] = [join(hub.dir, 'data'), join(hub.dir, 'copy')]
  cpSync(data, copy, { recursive: true })
  for (const _run of ['first', 'second']) {
    rmSync(data, { recursive: true })
    cpSync(copy, data, { recursive: true })
    const again = await hub.restart()
    await again.hub.resume('p')
    await finish(again)
    await again.hub.stop()
  }
}

test.each([
  ['a unique column', 'CREATE TABLE t (id INTEGER PRIMARY KEY, a TEXT UNIQUE, b TEXT)'],
  [
    'NOCASE, without rowid',
    'CREATE TABLE t (id INT, a TEXT COLLATE NOCASE PRIMARY KEY, b TEXT, UNIQUE (id, b)) WITHOUT ROWID',
  ],
  [
    'an expression',
    'CREATE TABLE t (id INTEGER PRIMARY KEY, a TEXT, b TEXT); CREATE UNIQUE INDEX "i(" ON t (lower(a) DESC, /* , */ b || \')\') WHERE id > 2',
  ],
  [
    "the application's own triggers",
    "CREATE TABLE t (id INTEGER PRIMARY KEY, a TEXT UNIQUE, b TEXT); CREATE TRIGGER touch AFTER UPDATE OF a ON t BEGIN UPDATE t SET b = b || '+' WHERE id = NEW.id; END",
  ],
])('REPLACE, IGNORE, upserts and key changes are all captured, with %s', async (_what, schema) => {
  const { source, expectEqual } = await mirror(schema)
  const db = new Sqlite(source)
  const random = seeded(7)
  for (let round = 0; round < 30; round++) {
    db.pragma(`recursive_triggers = ${round % 2}`)
    for (let step = 0; step < 15; step++) {
      const [id, other, a, b] = [random.below(8), random.below(8), random.pick([...'abcdABCD']), random.pick([...'xy'])]
      const statements = [
        `INSERT OR REPLACE INTO t VALUES (${id}, '${a}', '${b}')`,
        `INSERT OR IGNORE INTO t VALUES (${id}, '${a}', '${b}')`,
        `INSERT INTO t VALUES (${id}, '${a}', '${b}') ON CONFLICT DO NOTHING`,
        `UPDATE OR REPLACE t SET a = '${a}' WHERE id = ${id}`,
        `UPDATE OR REPLACE t SET id = ${other} WHERE id = ${id}`,
        `UPDATE OR IGNORE t SET b = '${b}', id = ${other} WHERE id = ${id}`,
        `DELETE FROM t WHERE id = ${id}`,
      ]
      db.exec(random.pick(statements))
    }
    await expectEqual('SELECT * FROM t ORDER BY 1, 2 COLLATE BINARY')
  }
  db.close()
})

test.skipIf(lacks('writes from the sqlite3 shell', 'sqlite3'))(
  'writes from the sqlite3 shell arrive, exact, and the log is trimmed',
  async () => {
    const name = 'a "b"; --'
    const { source, expectEqual } = await mirror(
      `CREATE TABLE "a ""b""; --" ("the 'id'" TEXT PRIMARY KEY, i INTEGER, r REAL, b BLOB, constructor TEXT)`,
      { tables: [name] },
    )
    const insert = `INSERT INTO "a ""b""; --" VALUES ('k', 9223372036854775807, 0.1 + 0.2, x'00ff', 'a' || char(0) || 'b'), ('', NULL, 9e999, x'', '')`
    expect(spawnSync('sqlite3', ['-cmd', '.timeout 5000', source, insert]).status).toBe(0)
    await expectEqual('SELECT "the \'id\'", i || \'\', r, b, hex(constructor) FROM "a ""b""; --" ORDER BY 1')
    const [{ log }] = sql(source, "SELECT name AS log FROM sqlite_master WHERE name GLOB '_courier_*_log'")
    await expect.poll(() => sql(source, `SELECT * FROM ${log}`)).toEqual([])
  },
)

test('lag is exact for each table of a long log, as it grows and as it drains', async () => {
  const dir = tempDir()
  const source = join(dir, 'source.db')
  sql(source, 'CREATE TABLE t (id INTEGER PRIMARY KEY); CREATE TABLE u (id INTEGER PRIMARY KEY)')
  const agent = await new MemoryHost({ baseDir: dir }).openSource(sqlite, { path: source })
  onTestFinished(() => agent.close())
  await agent.anchor('r', 'main.t')
  const start = Number(await agent.anchor('r', 'main.u'))
  const at = (table, passed) => ({ reader: 'r', table, position: String(start + passed).padStart(16, '0') })
  const random = seeded(4)
  const log = []
  for (let [round, passed] = [0, 0]; round < 12; round++) {
    const [table, count] = [random.pick(['t', 't', 'u']), random.below(9000)]
    sql(
      source,
      `WITH RECURSIVE n(i) AS (VALUES (1) UNION SELECT i + 1 FROM n LIMIT ${count}) INSERT INTO ${table} SELECT NULL FROM n`,
    )
    log.push(...Array(count).fill(`main.${table}`))
    passed += random.below((log.length - passed) / 4)
    await agent.commit([at('main.t', passed), at('main.u', passed)])
    for (const ahead of [passed, passed + random.below(log.length - passed), log.length]) {
      const expected = ['main.t', 'main.u'].map((name) => {
        const rows = log.slice(ahead).filter((logged) => logged === name).length
        return rows === 0 ? { rows } : { rows, oldest: at(name, log.indexOf(name, ahead) + 1).position }
      })
      expect(await agent.backlog([at('main.t', ahead), at('main.u', ahead)], false)).toMatchObject(expected)
    }
  }
})

test('a snapshot pages through a composite key that holds NULLs', async () => {
  const fill =
    'WITH RECURSIVE n(i) AS (VALUES (1) UNION SELECT i + 1 FROM n LIMIT 3000) INSERT INTO t SELECT nullif(i % 2, 0), iif(i % 3, i, NULL), i FROM n'
  const { expectEqual } = await mirror(`CREATE TABLE t (a INT, b INT, n INT, PRIMARY KEY (a, b)); ${fill}`, {
    targetSchema: 'CREATE TABLE t (a INT, b INT, n INTEGER PRIMARY KEY)',
  })
  await expectEqual('SELECT * FROM t ORDER BY n')
})

test('an added column flows with no action, and a renamed one that has no place is reported', async () => {
  const hub = await mirror('CREATE TABLE t (id INTEGER PRIMARY KEY, a TEXT)', {
    targetSchema: 'CREATE TABLE t (id INTEGER PRIMARY KEY, a TEXT, b TEXT)',
  })
  sql(hub.source, "ALTER TABLE t ADD b TEXT; INSERT INTO t VALUES (1, 'a', 'b')")
  await hub.expectEqual('SELECT id, a, b FROM t')
  const restarted = await hub.restart()
  await restarted.drained()
  sql(hub.source, 'ALTER TABLE t RENAME a TO renamed')
  await restarted.failing(/renamed/)
})

test('a source waits for its file without creating it, and leaves nothing behind when it is removed', async () => {
  const config = onePipeline(sqliteSource(), [sqliteTarget([{ source: 'main.t', target: 'main.t' }])])
  const { hub, dir, failing, drained } = await startHub(config)
  await failing(/has no table main.t/)
  expect(existsSync(join(dir, 'source.db'))).toBe(false)
  sql(
    join(dir, 'source.db'),
    'CREATE TABLE t (id INTEGER PRIMARY KEY); CREATE TRIGGER mine AFTER INSERT ON t BEGIN SELECT 1; END',
  )
  await drained()
  await hub.reload({ config: { ...config, pipelines: [] } })
  const names = (file) =>
    sql(join(dir, file), "SELECT name FROM sqlite_master WHERE name NOT GLOB 'sqlite_*'").map(({ name }) => name)
  expect([names('source.db'), names('target.db')]).toEqual([['t', 'mine'], ['t']])
})

test('as an application, a key change sets off no delete, and a snapshot gets past foreign keys in the wrong order', async () => {
  const schema = `CREATE TABLE t (id INTEGER PRIMARY KEY, a TEXT);
    CREATE TABLE child (id INTEGER PRIMARY KEY, parent INT REFERENCES t ON DELETE CASCADE ON UPDATE CASCADE);`
  const hub = await mirror(`${schema} INSERT INTO t VALUES (1, 'a'); INSERT INTO child VALUES (7, 1)`, {
    tables: ['child', 't'],
    targetSchema: schema,
    applyAs: 'application',
  })
  await hub.expectEqual('SELECT * FROM child')
  sql(hub.target, 'INSERT INTO child VALUES (8, 1)')
  sql(
    hub.source,
    'WITH RECURSIVE n(i) AS (VALUES (10) UNION SELECT i + 1 FROM n LIMIT 1500) INSERT INTO child SELECT i, 1 FROM n',
  )
  sql(hub.source, 'UPDATE t SET id = 2; DELETE FROM child')
  await expect.poll(() => sql(hub.target, 'SELECT * FROM child')).toEqual([{ id: 8, parent: 2 }])
})

test('a batch that was applied before a crash is not applied again', async () => {
  const hub = await intake('CREATE TABLE orders (id, note)', { entities: orderEntities('main.orders').slice(0, 1) })
  await hub.hub.pause('p')
  for (const id of [1, 2]) await hub.send('POST', `/shop/orders/${id}`, {})
  await twiceFromOneCopy(hub, async (again) => {
    await again.drained()
  })
  expect(sql(hub.target, 'SELECT id FROM orders')).toEqual([{ id: 1 }, { id: 2 }])
})

test('a value that the column would change, and a broken constraint, reject just that row', async () => {
  const endpoints = orderEndpoints([{ name: 'total', type: 'NUMBER' }])
  const hub = await intake('CREATE TABLE orders (id INTEGER PRIMARY KEY, total NUMERIC CHECK (total > 0))', {
    endpoints,
    delivery: { onRejected: 'park' },
  })
  await hub.hub.pause('p')
  for (const [id, total] of ['1.5', '9999999999999999.99', '2', '-1', '3'].entries())
    await hub.send('POST', `/shop/orders/${id}`, { total })
  await hub.hub.resume('p')
  await hub.drained()
  expect(sql(hub.target, 'SELECT total FROM orders').map(({ total }) => total)).toEqual([1.5, 2, 3])
  expect((await hub.parked('db')).map(({ reason }) => reason)).toEqual([
    expect.stringMatching(/would change/),
    expect.stringMatching(/CHECK/),
  ])
})

test('a PATCH sets only what it carries, and a lower version never overwrites', async () => {
  const bindings = [ID, NOTE, { name: 'at', type: 'TIMESTAMP' }, { name: 'state', default: 'new' }]
  const endpoints = ['PUT', 'PATCH'].map((httpVerb) => ({ name: httpVerb, httpVerb, path: '/orders/{id}', bindings }))
  const hub = await intake('', {
    endpoints,
    entities: endpoints.map(({ name }) => ({ source: `shop.${name}`, target: 'main.orders', version: 'at' })),
  })
  await hub.send('PUT', '/shop/orders/1', { note: 'kept', state: 'paid', at: '2030-01-01T10:00:00Z' })
  await hub.send('PUT', '/shop/orders/1', { note: 'older', at: '2030-01-01T11:59:59.9+02:00' })
  await hub.send('PATCH', '/shop/orders/1', { at: '2030-01-01T10:00:00.001Z' })
  await hub.send('PATCH', '/shop/orders/2', { note: 'no such row' })
  await hub.drained()
  expect(sql(hub.target, 'SELECT * FROM orders')).toEqual([
    { id: 1, note: 'kept', state: 'paid', at: '2030-01-01T10:00:00.001Z' },
  ])
  expect((await hub.admin('GET', '/metrics')).text).toMatch(/courier_target_unapplied_total\{.*\} 2/)
})

test('a version that comes as text is ordered as its column is', async () => {
  const hub = await intake('CREATE TABLE orders (id PRIMARY KEY, v INTEGER)', {
    endpoints: orderEndpoints(['v']),
    entities: orderEntities('main.orders', { version: 'v' }).slice(0, 1),
  })
  for (const v of [9, 10, 2]) await hub.send('POST', '/shop/orders/1', { v })
  await hub.drained()
  expect(sql(hub.target, 'SELECT v FROM orders')).toEqual([{ v: 10 }])
})

test('the items of a bulk POST stay rows of their own, whatever its path', async () => {
  const hub = await intake('', {
    endpoints: [{ ...orderEndpoints()[0], bulk: true }],
    entities: orderEntities('main.orders').slice(0, 1),
  })
  await hub.send('POST', '/shop/orders/1', [{ note: 'a' }, { note: 'b' }])
  await hub.drained()
  expect(sql(hub.target, 'SELECT note FROM orders ORDER BY _seq')).toEqual([{ note: 'a' }, { note: 'b' }])
})

test('a replay that was applied before a crash is not applied again', async () => {
  const hub = await intake(
    "CREATE TABLE orders (id, note); CREATE TRIGGER no BEFORE INSERT ON orders BEGIN SELECT RAISE(ABORT, 'no'); END",
    {
      entities: orderEntities('main.orders').slice(0, 1),
      delivery: { onRejected: 'park' },
    },
  )
  await hub.send('POST', '/shop/orders/1', {})
  await hub.drained()
  await hub.hub.pause('p')
  await hub.admin('POST', '/pipelines/p/agents/db/parked/replay')
  sql(hub.target, 'DROP TRIGGER no')
  await twiceFromOneCopy(hub, async (again) => {
    await expect.poll(() => again.parked('db')).toEqual([])
  })
  expect(sql(hub.target, 'SELECT id FROM orders')).toEqual([{ id: 1 }])
})

test("another program's lock stalls delivery, and never the listener", async () => {
  const hub = await intake('CREATE TABLE orders (pk INTEGER PRIMARY KEY, id INT UNIQUE, note TEXT)')
  await hub.drained()
  const other = new Sqlite(hub.target).exec('BEGIN EXCLUSIVE')
  // The lock is held by this very thread, so a hub that waited for it would never respond.
  for (const note of 'abc') expect((await hub.send('PUT', '/shop/orders/5', { note })).status).toBe(202)
  other.exec('COMMIT').close()
  await hub.drained()
  expect(sql(hub.target, 'SELECT * FROM orders')).toEqual([{ pk: 1, id: 5, note: 'c' }])
})

test('a restored source file is reported, however much is written to it afterwards', async () => {
  const hub = await mirror('CREATE TABLE t (id INTEGER PRIMARY KEY, a DATETIME)')
  await hub.hub.stop()
  cpSync(hub.source, `${hub.source}.copy`)
  let running = await hub.restart()
  sql(hub.source, 'INSERT INTO t VALUES (1, 1700000000), (2, NULL)')
  await hub.expectEqual()
  await running.hub.stop()
  cpSync(`${hub.source}.copy`, hub.source)
  sql(hub.source, 'INSERT INTO t (id) VALUES (11), (12), (13)')
  running = await hub.restart()
  expect(await running.failing(/restored/)).toContain('--prune')
})

test('a transaction whose deferred keys hold only at its end passes, although it is longer than a batch', async () => {
  const schema = `CREATE TABLE t (id INTEGER PRIMARY KEY, a TEXT);
    CREATE TABLE child (id INTEGER PRIMARY KEY, parent INT REFERENCES t DEFERRABLE INITIALLY DEFERRED)`
  const hub = await mirror(schema, { tables: ['t', 'child'], targetSchema: schema })
  const children =
    'WITH RECURSIVE n(i) AS (VALUES (1) UNION SELECT i + 1 FROM n LIMIT 2500) INSERT INTO child SELECT i, 1 FROM n'
  sql(hub.source, `BEGIN; ${children}; INSERT INTO t VALUES (1, 'last'); COMMIT; INSERT INTO t VALUES (2, 'next')`)
  await hub.expectEqual()
  await hub.expectEqual('SELECT count(*) FROM child')
})

test('a row that was parked after a backup is parked again after the restore', async () => {
  const hub = await intake("CREATE TABLE orders (id PRIMARY KEY, note CHECK (note != 'bad'))", {
    delivery: { onRejected: 'park' },
  })
  await hub.hub.pause('p')
  for (const [id, note] of ['good', 'bad', 'good'].entries()) await hub.send('POST', `/shop/orders/${id}`, { note })
  await twiceFromOneCopy(hub, async (again) => {
    await again.drained()
    expect(await again.parked('db')).toMatchObject([{ after: { note: 'bad' } }])
  })
})
