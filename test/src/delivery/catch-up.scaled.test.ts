import { join } from 'node:path'
import Sqlite from 'better-sqlite3'
import { expect, onTestFinished, test } from 'vitest'
import sqlite from '../../../plugins/sqlite/index.js'
import { rejected } from '../../../sdk/index.js'
import { scaled, seeded, sql, tempDir, until } from '../../support/basics.js'
import { onePipeline, sqliteSource, sqliteTarget } from '../../support/configs.js'
import { startHub } from '../../support/hub.js'

const TABLES = ['a', 'b', 'c']
const SCHEMA = `CREATE TABLE a (id INTEGER PRIMARY KEY, parent INT, code INT UNIQUE);
  CREATE TABLE b (id INTEGER PRIMARY KEY, parent INT REFERENCES a ON DELETE CASCADE, code INT UNIQUE);
  CREATE TABLE c (id INTEGER PRIMARY KEY, parent INT REFERENCES b ON DELETE CASCADE, code INT UNIQUE)`

const wrapped = (role, change) => ({
  ...role,
  open: (...args) => role.open(...args).then((agent) => ({ ...agent, ...change(agent) })),
})

/**
 * Copies the three tables while an application writes. `write(db, moment)` is called at `start`, before the copy of each
 * table under that table's name, and at the `end` of the last one.
 */
async function copyUnderWrites(write, { tables = TABLES, maxRows = 1000, beforeWrite = () => {}, existing = '' } = {}) {
  const dir = tempDir()
  const [source, target] = [join(dir, 'source.db'), join(dir, 'target.db')]
  for (const path of [source, target]) sql(path, SCHEMA)
  if (existing) sql(target, existing)
  const db = new Sqlite(source)
  onTestFinished(() => void db.close())
  db.pragma('synchronous = OFF')
  write(db, 'start')
  const plugin = {
    ...sqlite,
    source: wrapped(sqlite.source, (agent) => ({
      async *snapshot(table, ...rest) {
        write(db, table.slice('main.'.length))
        yield* agent.snapshot(table, ...rest)
        if (table === `main.${tables.at(-1)}`) write(db, 'end')
      },
    })),
    target: wrapped(sqlite.target, (agent) => ({
      prepare: async (...args) => ({ ...(await agent.prepare(...args)), maxRows }),
      async write(writes, context) {
        beforeWrite(writes)
        await agent.write(writes, context)
      },
    })),
  }
  const entities = tables.map((name) => ({ source: `main.${name}`, target: `main.${name}` }))
  const hub = await startHub(onePipeline(sqliteSource(), [sqliteTarget(entities)]), { dir, plugins: [plugin] })
  const rowsIn = (path) => TABLES.map((name) => sql(path, `SELECT * FROM ${name} ORDER BY id`))
  async function expectEqual(running = hub) {
    await running.drained()
    await until(async () => (await running.parked('db')).length === 0)
    expect(rowsIn(target)).toEqual(rowsIn(source))
  }
  return { ...hub, expectEqual }
}

const script = (steps) => (db, moment) => db.exec(steps[moment] ?? '')
const ONE_ID = 'INSERT INTO a VALUES (1, 0, 1); INSERT INTO b VALUES (1, 1, 1); INSERT INTO c VALUES (1, 1, 1)'

test.each([
  ['a child with the id of its parent is copied first', { b: ONE_ID }],
  ['a grandchild with that id is copied before the child', { c: ONE_ID }, ['a', 'c', 'b']],
  [
    'a change just after the copy needs a parked row',
    { b: 'INSERT INTO a VALUES (1, 0, 1); INSERT INTO b VALUES (2, 1, 1)', end: 'INSERT INTO c VALUES (3, 2, 1)' },
  ],
  [
    'a row leaves a parent whose Delete cascades',
    {
      start:
        'INSERT INTO a VALUES (1, 0, 1), (2, 0, 2); INSERT INTO b VALUES (3, 1, 1); INSERT INTO c VALUES (4, 3, 1)',
      b: `UPDATE b SET code = 2; UPDATE b SET code = 3; UPDATE b SET parent = 2, code = 4;
        DELETE FROM a WHERE id = 1; INSERT INTO b VALUES (5, 2, 3)`,
    },
  ],
  [
    'two rows swap a unique value',
    {
      start: 'INSERT INTO a VALUES (1, 0, 1), (2, 0, 2); INSERT INTO b VALUES (7, 1, 1)',
      a: 'UPDATE a SET code = 3 WHERE id = 1; UPDATE a SET code = 1 WHERE id = 1; INSERT INTO a VALUES (3, 0, 3)',
      b: 'UPDATE a SET code = 0 WHERE id = 1; UPDATE a SET code = 1 WHERE id = 2; UPDATE a SET code = 2 WHERE id = 1',
    },
  ],
  ['tables are emptied before their copy', { start: ONE_ID, a: 'UPDATE c SET code = 2', b: 'DELETE FROM b' }],
])('the target ends equal to the source when %s', async (_what, steps, tables) => {
  // One at a time, or a batch's deferred keys would hide what a longer history shows.
  await (await copyUnderWrites(script(steps), { tables, maxRows: 1 })).expectEqual()
})

test('a restart while rows parked during catch-up are being resolved blocks nothing', async () => {
  let phase = 'catch-up'
  function beforeWrite(writes) {
    if (phase === 'resolving') throw new Error('The target is away.')
    if (phase !== 'catch-up' || !writes.some(({ table }) => table === 'main.a')) return
    if (writes.length === 1) phase = 'resolving'
    throw rejected('Another row has its code for now.')
  }
  const hub = await copyUnderWrites(script({ b: ONE_ID }), { beforeWrite })
  await hub.failing(/is away/)
  await hub.hub.stop()
  phase = 'restarted'
  await hub.expectEqual(await hub.restart())
})

test("a repair waits for the catch-up's parked rows, and takes no row whose move is parked for an extra one", async () => {
  let refusals = 0
  function beforeWrite(writes) {
    if (writes.some(({ op }) => op === 'Update') && refusals++ === 0)
      throw rejected('Another row has its code for now.')
  }
  // A table that has rows before its first copy gets a repair, which is then due when the catch-up ends.
  const row = 'INSERT INTO a VALUES (1, 0, 1)'
  const steps = { start: row, b: 'UPDATE a SET id = 2' }
  await (await copyUnderWrites(script(steps), { beforeWrite, existing: row })).expectEqual()
  expect(refusals).toBe(2)
})

test.each(Array.from({ length: scaled({ quick: 6, soak: 40 }) }, (_, seed) => seed + 1))(
  'the target ends equal to the source under random inserts, moves, swaps and cascades: seed %i',
  async (seed) => {
    const random = seeded(seed)
    let next = 1
    function statement(db, onlyInserts) {
      const anyIn = (name) => random.pick(db.prepare(`SELECT id FROM ${name}`).pluck().all()) ?? -1
      const depth = random.below(3)
      const table = TABLES[depth]
      const [id, other, parent, code] = [
        anyIn(table),
        anyIn(table),
        depth && anyIn(TABLES[depth - 1]),
        random.below(12),
      ]
      const codeOf = (row) => db.prepare(`SELECT code FROM ${table} WHERE id = ?`).pluck().get(row) ?? null
      const setCode = (row, value) => `UPDATE ${table} SET code = ${value} WHERE id = ${row};`
      // With even seeds, ids are used again and in all tables.
      const insert = `INSERT INTO ${table} VALUES (${seed % 2 === 0 ? random.below(10) : next++}, ${parent}, ${code})`
      if (onlyInserts) return insert
      return random.pick([
        insert,
        insert,
        setCode(id, code),
        `UPDATE ${table} SET parent = ${parent} WHERE id = ${id}`,
        `DELETE FROM ${table} WHERE id = ${id}`,
        setCode(id, -1) + setCode(other, codeOf(id)) + setCode(id, codeOf(other)),
      ])
    }
    const hub = await copyUnderWrites((db, moment) => {
      for (let left = moment === 'start' ? 20 : 8; left > 0; left--) {
        const text = statement(db, moment === 'start')
        try {
          db.transaction(() => db.exec(text)).immediate()
        } catch (error) {
          if (!error.code.startsWith('SQLITE_CONSTRAINT')) throw error
        }
      }
    })
    await hub.expectEqual()
  },
)
