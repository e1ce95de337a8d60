import { describe, expect, test } from 'vitest'
import { startMirror } from '../support/mirror.js'
import { series } from '../support/model/statements.js'
import { PAIRS } from '../support/pairs.js'
import { lacksPostgres, usePostgres } from '../support/postgres.js'

const [SQLITE, TO_POSTGRES, FROM_POSTGRES, POSTGRES] = PAIRS
const MERGED = /1 row that stands for several source rows/

describe.skipIf(lacksPostgres('signs of a wrong target'))('signs of a wrong target', () => {
  const server = usePostgres()
  const insert = (...keys) => `INSERT INTO t VALUES ${keys.map((key) => `(${key}, 'same')`)}`

  describe.each([
    ['a number and its text', TO_POSTGRES, '', '5', "'5'"],
    ['two spellings of a time', TO_POSTGRES, 'DATETIME', "'2030-01-02 03:04:05'", "'2030-01-02T03:04:05.000'"],
    ['arrays that differ only in their bounds', FROM_POSTGRES, 'integer[]', "'{1,2}'", "'[0:1]={1,2}'"],
  ])('%s as two keys', (_, dialects, type, first, second) => {
    const table = `CREATE TABLE t (k ${type} NOT NULL PRIMARY KEY, v text)`

    test('are reported after the first copy', async () => {
      const source = `${table}; ${insert(first, second)}`
      const mirror = await startMirror(dialects, server, { source, state: 'diverged' })
      expect((await mirror.reaches('diverged')).error).toMatch(MERGED)
    })

    test('are reported when the stream brings the second, until one is deleted', async () => {
      const mirror = await startMirror(dialects, server, { source: `${table}; ${insert(first)}` })
      await mirror.source.run(`${insert(second)}; UPDATE t SET v = 'other' WHERE k = ${second}`)
      const { error } = await mirror.reaches('diverged')
      expect(error).toMatch(MERGED)
      await mirror.source.run(`DELETE FROM t WHERE k = ${second}`)
      await mirror.follow(error, 'verify')
      await mirror.reaches('streaming')
      expect(await mirror.target.rows('SELECT v FROM t')).toEqual([{ v: 'same' }])
    })
  })

  test('a repair fails on keys that are one in the target, also where they are pages apart', async () => {
    const mirror = await startMirror(SQLITE, server, {
      source: `CREATE TABLE t (k TEXT NOT NULL PRIMARY KEY, v text);
        ${series(1500)} INSERT INTO t SELECT 'K' || (10000 + i), 'upper' FROM series; INSERT INTO t VALUES ('k10001', 'lower')`,
      existing: 'CREATE TABLE t (k TEXT NOT NULL COLLATE NOCASE PRIMARY KEY, v text)',
      state: 'diverged',
    })
    expect(await mirror.cli('verify', 'p', '--repair')).toMatchObject({
      code: 1,
      stdout: expect.stringMatching(
        /1501 rows compared, 1 differing\.\n {2}differing: k=K10001\n.*several source rows/,
      ),
    })
    expect((await mirror.reaches('diverged')).error).toMatch(MERGED)
  })

  test("a target key that holds only part of the source's is reported once two rows share it", async () => {
    const mirror = await startMirror(SQLITE, server, {
      source: `CREATE TABLE t (k integer NOT NULL, v text NOT NULL, PRIMARY KEY (k, v)); ${insert(1)}`,
      existing: 'CREATE TABLE t (k integer PRIMARY KEY, v text)',
    })
    await mirror.source.run("INSERT INTO t VALUES (1, 'other')")
    expect((await mirror.reaches('diverged')).error).toMatch(MERGED)
  })

  describe.each([SQLITE, POSTGRES])('a table that is emptied by hand, $name', (dialects) => {
    const source = `CREATE TABLE t (id integer NOT NULL PRIMARY KEY, v text); ${insert(1, 2, 3)}`

    test('is filled again, although the stream goes on writing it, and also after a stop', async () => {
      const mirror = await startMirror(dialects, server, { source })
      // A streamed row shows that the session after the copy has had its first look.
      await mirror.source.run(insert(4))
      await mirror.isEqual()
      await mirror.target.run('DELETE FROM t')
      await mirror.source.run(insert(5))
      await mirror.isEqual()
      await mirror.whileStopped(async () => {
        await mirror.target.run('DELETE FROM t')
        await mirror.source.run(insert(6))
      })
      await mirror.isEqual()
    })
  })

  describe('a table with no key', () => {
    const keyless = {
      source: `CREATE TABLE t (id integer NOT NULL PRIMARY KEY, v text); ${insert(1, 2)}`,
      existing: 'CREATE TABLE t (id integer, v text)',
      entity: { operations: ['Insert'] },
      state: 'error',
    }

    test('gets no first copy until it has one', async () => {
      const mirror = await startMirror(SQLITE, server, keyless)
      expect((await mirror.reaches('error')).error).toMatch(/could duplicate some. Add one, or set "snapshot: false"/)
      await mirror.target.run('CREATE UNIQUE INDEX t_id ON t (id)')
      await mirror.isEqual()
    })

    test('gets the new rows under "snapshot: false", and is diverged after a resync', async () => {
      const mirror = await startMirror(SQLITE, server, keyless)
      await mirror.whileStopped(() => mirror.source.run(insert(3)), { operations: ['Insert'], snapshot: false })
      await mirror.reaches('streaming', async () =>
        expect(await mirror.target.rows('SELECT id FROM t')).toEqual([{ id: 3n }]),
      )
      await mirror.hub.admin('POST', '/pipelines/p/agents/db/resync', {})
      expect((await mirror.reaches('diverged')).error).toMatch(/may have left duplicate rows/)
    })
  })
})
