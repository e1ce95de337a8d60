import { cpSync } from 'node:fs'
import Sqlite from 'better-sqlite3'
import { expect, test } from 'vitest'
import { NEVER } from '../../../sdk/kit/index.js'
import { sql } from '../../support/basics.js'
import { rebuild, sqliteAgent } from '../../support/sqlite-reader.js'

const COLUMNS = '(id INTEGER PRIMARY KEY, a TEXT, v INT)'
const SCHEMA = `CREATE TABLE t ${COLUMNS}; INSERT INTO t VALUES (1, 'x', 10), (2, 'y', 20)`
const NOTHING = { changes: [] }
const anything = (cause) => ({ cause: expect.stringMatching(cause), effects: ['removed', 'added', 'altered'] })
const altered = (column, cause) => ({ cause: expect.stringMatching(cause), effects: ['altered'], column })
const triggersOf = (path) => sql(path, "SELECT name, sql FROM sqlite_master WHERE type = 'trigger'")
const dropTriggers = (path) => triggersOf(path).map(({ name }) => `DROP TRIGGER ${name};`)
const manyRows = (count, select) =>
  `WITH RECURSIVE n(i) AS (VALUES (10) UNION SELECT i + 1 FROM n LIMIT ${count}) INSERT INTO t SELECT ${select} FROM n`

async function reviewAfter(migrate, schema = SCHEMA) {
  const agent = await sqliteAgent(schema)
  const reader = await agent.reader()
  await agent.whileStopped(() => (typeof migrate === 'string' ? agent.run(migrate) : migrate(agent.path)))
  return { agent, reader, found: await reader.review() }
}

test.each([
  'VACUUM; ANALYZE; REINDEX; VACUUM',
  "CREATE INDEX i ON t (a); INSERT INTO t VALUES (3, 'z', 30)",
  'DELETE FROM t WHERE id = 2; CREATE UNIQUE INDEX i ON t (a)',
  'ALTER TABLE t ADD b TEXT; ALTER TABLE t ADD c TEXT DEFAULT NULL; UPDATE t SET v = 1',
  `ALTER TABLE t ADD b TEXT; ${manyRows(50_001, 'i, NULL, NULL, NULL')}`,
  'DELETE FROM t; ALTER TABLE t ADD b DEFAULT 7',
  'ALTER TABLE t RENAME TO u; ALTER TABLE u RENAME TO t',
  'ALTER TABLE t RENAME a TO b; ALTER TABLE t RENAME b TO a',
  'CREATE TABLE u (a); ALTER TABLE u ADD b DEFAULT 1; ALTER TABLE u DROP a; CREATE TRIGGER own AFTER INSERT ON t BEGIN SELECT 1; END',
])('nothing is reported after %s', async (statements) => {
  expect((await reviewAfter(statements)).found).toEqual(NOTHING)
})

test.each([
  ['ALTER TABLE t ADD b INT DEFAULT 7', [altered('b', /"b" was added, with a default/)]],
  ['ALTER TABLE t ADD b INT AS (v * 2)', [altered('b', /generated/)]],
  [`ALTER TABLE t ADD b TEXT; ${manyRows(50_001, 'i, NULL, NULL, i')}`, [altered('b', /added and filled/)]],
  [
    "CREATE UNIQUE INDEX i ON t (a); REPLACE INTO t VALUES (3, 'x', 30)",
    [{ cause: expect.stringMatching(/unique index i was made/), effects: ['removed'] }],
  ],
  [
    'ALTER TABLE t ADD w INT; UPDATE t SET w = v * 100; ALTER TABLE t RENAME v TO _courier_drop; ALTER TABLE t RENAME w TO v',
    [altered('v', /took the name of another/)],
  ],
  ['ALTER TABLE t DROP a; ALTER TABLE t ADD a TEXT', [altered('a', /took the name/)]],
])('%s is reported once to each reader', async (statements, changes) => {
  const agent = await sqliteAgent(SCHEMA)
  const readers = [await agent.reader('one'), await agent.reader('two')]
  await agent.whileStopped(() => agent.run(statements))
  for (const reader of readers) {
    expect(await reader.review()).toEqual({ changes })
    expect(await reader.review()).toEqual(NOTHING)
  }
  expect(await (await agent.reader('late')).review()).toEqual(NOTHING)
})

test('a definition that was edited in sqlite_master is reported', async () => {
  const edit = (path) => {
    const db = new Sqlite(path).unsafeMode()
    const version = db.pragma('schema_version', { simple: true })
    db.exec(`PRAGMA writable_schema = ON; PRAGMA schema_version = ${version + 1};
      UPDATE sqlite_master SET sql = replace(replace(sql, 'v * 2', 'v * 3'), 'DEFAULT 7', 'DEFAULT 8') WHERE name = 't'`)
    db.close()
  }
  const { found } = await reviewAfter(edit, `${SCHEMA}; ALTER TABLE t ADD g AS (v * 2); ALTER TABLE t ADD d DEFAULT 7`)
  expect(found).toEqual({ changes: [altered('g', /redefined/), altered('d', /redefined/)] })
})

test('a rename is no change, and waiting changes come under the new name', async () => {
  const { reader, found } = await reviewAfter(
    `UPDATE t SET a = 'old' WHERE id = 1; ALTER TABLE t RENAME a TO "b ""c"""; ALTER TABLE t RENAME id TO k; DELETE FROM t WHERE k = 2`,
    `${SCHEMA}; ALTER TABLE t ADD g TEXT AS (upper(a)); CREATE UNIQUE INDEX i ON t (lower(a)) WHERE a > ''`,
  )
  expect(found).toEqual({ changes: [], renamed: { id: 'k', a: 'b "c"' } })
  expect(await reader.read()).toEqual([
    {
      op: 'Update',
      before: { k: '1', 'b "c"': 'x', v: '10', g: 'X' },
      after: { k: '1', 'b "c"': 'old', v: '10', g: 'OLD' },
    },
    { op: 'Delete', before: { k: '2', 'b "c"': 'y', v: '20', g: 'Y' } },
  ])
})

test('columns that swap their names keep their own values', async () => {
  const { reader, found } = await reviewAfter(
    "INSERT INTO t VALUES (3, 'z', 30); ALTER TABLE t RENAME a TO x; ALTER TABLE t RENAME v TO a; ALTER TABLE t RENAME x TO v",
  )
  expect(found).toEqual({ changes: [altered('v', /took/), altered('a', /took/)], renamed: { a: 'v', v: 'a' } })
  expect(await reader.read()).toEqual([{ op: 'Insert', after: { id: '3', v: 'z', a: '30' } }])
})

test("an added column's first values arrive, and never in another row that had the same key", async () => {
  const { reader, found } = await reviewAfter(`ALTER TABLE t ADD note TEXT; UPDATE t SET note = 'of ' || a;
    DELETE FROM t WHERE id = 1; INSERT INTO t VALUES (1, 'bob', 0, 'of bob')`)
  expect(found).toEqual(NOTHING)
  const [one, two] = [
    { id: '1', a: 'x', v: '10' },
    { id: '2', a: 'y', v: '20' },
  ]
  expect(await reader.read()).toEqual([
    { op: 'Update', before: one, after: one },
    { op: 'Update', before: two, after: { ...two, note: 'of y' } },
    { op: 'Delete', before: one },
    { op: 'Insert', after: { id: '1', a: 'bob', v: '0', note: 'of bob' } },
  ])
})

test.each([
  ['a rebuild', (path) => rebuild(path, COLUMNS, 'id, a, v * 100'), /dropped and made again/],
  [
    'a rebuild that restores the triggers',
    (path) => rebuild(path, COLUMNS, 'id, a, v * 100', { triggers: true }),
    /made again/,
  ],
  [
    'such a rebuild and a VACUUM',
    (path) => {
      rebuild(path, COLUMNS, 'id, a, v * 100', { triggers: true })
      sql(path, 'VACUUM')
    },
    /made again/,
  ],
  [
    'a trigger that skips the others',
    (path) => sql(path, 'CREATE TRIGGER own AFTER INSERT ON t BEGIN SELECT RAISE(IGNORE); END'),
    /RAISE/,
  ],
  ['one dropped trigger', (path) => sql(path, dropTriggers(path)[0]), /triggers were dropped/],
  [
    'a load with the triggers taken off',
    (path) =>
      sql(
        path,
        `${dropTriggers(path).join('')} UPDATE t SET v = 0; ${triggersOf(path)
          .map((row) => row.sql)
          .join(';')}`,
      ),
    /triggers were altered/,
  ],
])('%s is reported, and the changes before it are still delivered', async (_what, migrate, cause) => {
  const { agent, reader, found } = await reviewAfter((path) => {
    sql(path, 'DELETE FROM t WHERE id = 2')
    migrate(path)
  })
  expect(found).toEqual({ changes: [anything(cause)] })
  agent.run("INSERT INTO t VALUES (3, 'z', 30)")
  expect((await reader.read()).map(({ op }) => op)).toEqual(['Delete', 'Insert'])
  expect(await reader.review()).toEqual(NOTHING)
})

test.each([
  ['a new key', (path) => rebuild(path, '(id INT, a TEXT, v INT, PRIMARY KEY (id, a))', '*'), /made again/],
  ['a new type', (path) => rebuild(path, '(id INTEGER PRIMARY KEY, a TEXT, v TEXT)', '*'), /made again/],
  [
    'another table',
    (path) => sql(path, `ALTER TABLE t RENAME TO u; CREATE TABLE t ${COLUMNS}; DELETE FROM u`),
    /renamed/,
  ],
])('%s loses the reader its place, until it takes a new one', async (_what, migrate, cause) => {
  const { agent, reader, found } = await reviewAfter(migrate)
  expect(found).toEqual({ changes: [anything(cause)], lost: true })
  expect(await reader.review()).toEqual(found)
  await expect(reader.read()).rejects.toThrow(/were not captured.*resync/)
  await reader.anchor()
  agent.run("INSERT INTO t VALUES (3, 'z', 30)")
  expect([await reader.review(), (await reader.read()).length]).toEqual([NOTHING, 1])
})

test('a key that is a unique index is watched too', async () => {
  const schema =
    "CREATE TABLE t (a TEXT NOT NULL, b TEXT NOT NULL); CREATE UNIQUE INDEX k ON t (a); INSERT INTO t VALUES ('x', 'y')"
  const { agent, reader, found } = await reviewAfter('DROP INDEX k', schema)
  expect(found).toEqual({ changes: [], lost: true })
  await expect(reader.read()).rejects.toThrow(/no primary key/)
  agent.run("INSERT INTO t VALUES ('x', 'z'); DELETE FROM t WHERE b = 'z'; CREATE UNIQUE INDEX k ON t (a)")
  expect(await reader.review()).toEqual({ changes: [anything(/index k was made again/)] })
  agent.run('DROP INDEX k; CREATE UNIQUE INDEX k ON t (a, b)')
  expect(await reader.review()).toEqual({ changes: [anything(/key became \(a, b\)/)] })
})

test('a restored file is reported, although a paused reader has held up every trim', async () => {
  const agent = await sqliteAgent(SCHEMA)
  const [paused, reader] = [await agent.reader('paused'), await agent.reader()]
  await agent.source.commit([paused.cursor, reader.cursor])
  await agent.whileStopped(() => cpSync(agent.path, `${agent.path}.copy`))
  agent.run('DELETE FROM t')
  await reader.read()
  await agent.source.commit([paused.cursor, reader.cursor])
  await agent.whileStopped(() => {
    cpSync(`${agent.path}.copy`, agent.path)
    agent.run(manyRows(10, 'i, NULL, NULL'))
  })
  expect(await reader.review()).toEqual({ changes: [anything(/restored/)], lost: true })
})

test('a cursor that the log was trimmed past is lost, whatever else has changed', async () => {
  const agent = await sqliteAgent(SCHEMA)
  const [old, reader] = [await agent.reader(), await agent.reader()]
  agent.run('DELETE FROM t WHERE id = 1; ALTER TABLE t ADD b DEFAULT 7')
  await reader.review()
  await reader.read()
  await agent.source.commit([reader.cursor])
  expect(await old.review()).toEqual({ changes: [], lost: true })
  await expect(old.read()).rejects.toThrow(/doesn't hold position/)
})

test('a cursor with no state is told at its second review, and never streams past a gap before', async () => {
  const agent = await sqliteAgent(SCHEMA)
  const reader = await agent.reader()
  reader.cursor.state = undefined
  rebuild(agent.path, COLUMNS, '*')
  await expect(reader.read()).rejects.toThrow(/were not captured/)
  expect(await reader.review()).toEqual(NOTHING)
  expect(await reader.review()).toEqual({ changes: [anything(/made again/)] })
})

test('the stream goes on through another anchor and a VACUUM, and ends at a new column', async () => {
  const agent = await sqliteAgent(`${SCHEMA}; CREATE TABLE u (id INTEGER PRIMARY KEY)`, 5)
  const reader = await agent.reader()
  const stream = agent.source.changes([reader.cursor], NEVER)[Symbol.asyncIterator]()
  for (const step of [
    () => agent.source.anchor('r', 'main.t', NEVER),
    () => agent.source.anchor('r', 'main.u', NEVER),
    () => agent.run('VACUUM'),
  ]) {
    await step()
    agent.run('UPDATE t SET v = v + 1')
    expect((await stream.next()).value.changes).toHaveLength(2)
  }
  agent.run('ALTER TABLE t ADD b')
  expect((await stream.next()).done).toBe(true)
})

test('REPLACE by rowid is logged, and VACUUM does not move a snapshot that pages by rowid', async () => {
  const agent = await sqliteAgent(`CREATE TABLE t (k TEXT PRIMARY KEY, n INT); ${manyRows(2500, 'NULL, i')};
    DELETE FROM t WHERE n < 500; INSERT INTO t (rowid, k) VALUES (1, 'a')`)
  const reader = await agent.reader()
  agent.run("REPLACE INTO t (rowid, k) VALUES (1, 'b')")
  expect((await reader.read()).map(({ op }) => op)).toEqual(['Delete', 'Insert'])
  let count = 0
  for await (const { rows } of agent.source.snapshot('main.t', undefined, NEVER)) {
    count += rows.length
    agent.run('VACUUM')
  }
  expect(count).toBe(agent.run('SELECT n FROM t').length)
})

test('a snapshot stops when a column is renamed under it', async () => {
  const agent = await sqliteAgent(`${SCHEMA}; ${manyRows(1500, 'i, NULL, NULL')}`)
  const pages = agent.source.snapshot('main.t', undefined, NEVER)[Symbol.asyncIterator]()
  await pages.next()
  agent.run('ALTER TABLE t RENAME a TO b')
  await expect(pages.next()).rejects.toThrow(/was altered/)
})
