import { describe, expect, test } from 'vitest'
import { startApi } from '../support/api.js'
import { tempDir, until } from '../support/basics.js'
import { httpTarget, onePipeline } from '../support/configs.js'
import { startHub } from '../support/hub.js'
import { expectEqual, linesUnder, startMirror } from '../support/mirror.js'
import { PAIRS } from '../support/pairs.js'
import { lacksPostgres, postgresSource, query, usePostgres } from '../support/postgres.js'

const TABLE = 'CREATE TABLE t (id integer NOT NULL, v integer, note text, PRIMARY KEY (id))'
const FILLED = `${TABLE}; INSERT INTO t VALUES (1, 1, 'a'), (2, 2, 'b'), (3, 3, 'c')`
const sqlIn = (error) => /Run (ALTER .*?;)(?= To| The|$)/.exec(error)[1]

describe.skipIf(lacksPostgres('migrations'))('a source that is migrated', () => {
  const server = usePostgres()
  const FROM_POSTGRES = PAIRS.filter(({ from }) => from === 'postgres')
  const POSTGRES = PAIRS.at(-1)

  describe.each(PAIRS)('$name', (dialects) => {
    test('a created table follows added and renamed columns', async () => {
      const mirror = await startMirror(dialects, server, { source: FILLED })
      await mirror.source.run('ALTER TABLE t ADD COLUMN seven integer DEFAULT 7')
      await mirror.isEqual()
      await mirror.whileStopped(() =>
        mirror.source.run(
          "UPDATE t SET note = 'old name'; ALTER TABLE t RENAME COLUMN note TO remark; INSERT INTO t VALUES (4, 4, 'new name', 8)",
        ),
      )
      await mirror.isEqual()
      expect(Object.keys((await mirror.target.rows('SELECT * FROM t'))[0])).toEqual(['id', 'v', 'remark', 'seven'])
    })

    test('an existing table diverges, goes on streaming, and is filled in once the printed statement has run', async () => {
      const mirror = await startMirror(dialects, server, { source: FILLED, existing: TABLE })
      for (const [migration, statement] of [
        ['ALTER TABLE t ADD COLUMN more text', /ADD COLUMN "more"/],
        ['ALTER TABLE t RENAME COLUMN more TO less', /RENAME COLUMN "more" TO "less"/],
      ]) {
        const column = migration.split(' ').at(migration.includes('ADD') ? -2 : -1)
        await mirror.source.run(`${migration}; UPDATE t SET ${column} = '${column}', v = v + 10`)
        const [newest] = await mirror.source.rows('SELECT max(v) AS v FROM t')
        const streamed = async () =>
          expect(String((await mirror.target.rows('SELECT max(v) AS v FROM t'))[0].v)).toBe(String(newest.v))
        const { error } = await mirror.reaches('diverged', streamed)
        expect(error).toMatch(statement)
        await mirror.target.run(sqlIn(error))
        await mirror.isEqual()
      }
    })
  })

  describe.each(FROM_POSTGRES)('$name', (dialects) => {
    test.each([
      ['a rewritten column', 'ALTER TABLE t ALTER v TYPE int USING v * 100'],
      ['a wider type', "ALTER TABLE t ALTER v TYPE text; INSERT INTO t VALUES (5, '007', 'e')"],
      [
        'a column swapped for another',
        'ALTER TABLE t ADD w int; UPDATE t SET w = -v; ALTER TABLE t DROP v; ALTER TABLE t RENAME w TO v',
      ],
      ['a dropped column', 'ALTER TABLE t DROP note; UPDATE t SET v = 0'],
      [
        'a longer key',
        "ALTER TABLE t ADD k int NOT NULL DEFAULT 0, DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (id, k); INSERT INTO t VALUES (1, 9, 'z', 1)",
      ],
    ])('a created table follows %s by itself', async (_, migration) => {
      const mirror = await startMirror(dialects, server, { source: FILLED })
      await mirror.whileStopped(async () => {
        await mirror.source.run('UPDATE t SET v = v + 1')
        await mirror.source.run(migration)
      })
      await mirror.isEqual()
    })
  })

  test.each([
    ['report', 'diverged', 4],
    ['delete', 'streaming', 1],
    ['keep', 'streaming', 4],
  ])('after a TRUNCATE under extraRows: %s, the entity is %s', async (extraRows, state, rows) => {
    const mirror = await startMirror(POSTGRES, server, { source: FILLED, entity: { extraRows } })
    await mirror.source.run("TRUNCATE t; INSERT INTO t VALUES (9, 9, 'z')")
    const { error } = await mirror.reaches(state, async () => {
      const lines = await linesUnder(mirror.target, 't')
      expect([lines.length, lines.at(-1)]).toEqual([rows, 'id=9 note=z v=9'])
    })
    if (state !== 'diverged') return
    expect(error).toMatch(/truncated, and the target has 3 rows that the source no longer has/)
    expect((await mirror.cli('status', '--check')).code).toBe(1)
    await mirror.whileStopped(() => {})
    await mirror.follow((await mirror.reaches('diverged')).error, 'accept')
    await mirror.reaches('streaming')
    expect(await linesUnder(mirror.target, 't')).toHaveLength(4)
  })

  test('an existing table is asked to widen a column and to change its key, and is never altered', async () => {
    const mirror = await startMirror(POSTGRES, server, { source: FILLED, existing: TABLE })
    for (const migration of [
      'ALTER TABLE t ALTER v TYPE bigint',
      "ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (id, v); INSERT INTO t VALUES (1, 5000000000, 'twin')",
    ]) {
      await mirror.source.run(migration)
      await mirror.target.run(sqlIn((await mirror.reaches('diverged')).error))
      await mirror.isEqual()
    }
  })

  test('the same DROP and RENAME on both sides stops nothing', async () => {
    const mirror = await startMirror(POSTGRES, server, { source: FILLED, existing: TABLE })
    await mirror.source.run('UPDATE t SET v = 5')
    for (const end of [mirror.source, mirror.target])
      await end.run('ALTER TABLE t DROP note; ALTER TABLE t RENAME id TO key')
    await mirror.source.run('INSERT INTO t VALUES (4, 4)')
    await mirror.isEqual()
  })

  test('a dropped column that the target requires is named, and the lane goes on once the target lets it go', async () => {
    const mirror = await startMirror(POSTGRES, server, {
      source: FILLED,
      existing: TABLE.replace('text', 'text NOT NULL'),
    })
    await mirror.source.run('ALTER TABLE t DROP note; INSERT INTO t VALUES (4, 4)')
    await mirror.hub.failing(/no longer has "note", so drop it in public.t too/)
    await mirror.target.run('ALTER TABLE t DROP note')
    await mirror.isEqual()
  })

  test('a column with no place can be accepted, and a skipped one asks for nothing', async () => {
    const mirror = await startMirror(POSTGRES, server, { source: FILLED, existing: TABLE })
    await mirror.source.run('ALTER TABLE t ADD more int DEFAULT 1')
    await mirror.follow((await mirror.reaches('diverged')).error, 'accept')
    await mirror.whileStopped(() => {})
    await mirror.reaches('streaming')
    await mirror.whileStopped(() => mirror.source.run('ALTER TABLE t ADD most int DEFAULT 1; UPDATE t SET v = 0'), {
      columns: { v: {}, note: {} },
      otherColumns: 'skip',
    })
    await mirror.reaches('streaming', async () =>
      expect(await mirror.target.rows('SELECT FROM t WHERE v = 0')).toHaveLength(3),
    )
  })

  test.each([
    [
      'excluded',
      { entity: { columns: { note: null } } },
      /write "secret" in place of "note"/,
      [{ columns: { secret: null } }],
    ],
    [
      'masked',
      { more: { masking: { columns: ['note'] } } },
      /add its new name to "masking.columns"/,
      [{}, { masking: { columns: ['secret'] } }],
    ],
  ])('renaming an %s column stops the entity until the configuration names it', async (_, settings, advice, fixed) => {
    const mirror = await startMirror(POSTGRES, server, { source: FILLED, ...settings })
    await mirror.source.run("ALTER TABLE t RENAME note TO secret; INSERT INTO t VALUES (4, 4, 'hidden')")
    expect((await mirror.reaches('error')).error).toMatch(advice)
    expect(JSON.stringify(await mirror.target.rows('SELECT * FROM t'))).not.toMatch(/secret|hidden/)
    await mirror.whileStopped(() => {}, ...fixed)
    await mirror.reaches('streaming', async () => expect(await mirror.target.rows('SELECT FROM t')).toHaveLength(4))
  })

  test('dropping an excluded column stops nothing', async () => {
    const mirror = await startMirror(POSTGRES, server, { source: FILLED, entity: { columns: { note: null } } })
    for (const migration of ['DROP note', 'ADD more int DEFAULT 1']) {
      await mirror.source.run(`ALTER TABLE t ${migration}; UPDATE t SET v = v + 1`)
      await mirror.isEqual()
    }
  })

  test('an excluded column that is copied to a new one and dropped stops the entity', async () => {
    const mirror = await startMirror(POSTGRES, server, { source: FILLED, entity: { columns: { note: null } } })
    await mirror.source.run('ALTER TABLE t ADD secret text; UPDATE t SET secret = note; ALTER TABLE t DROP note')
    expect((await mirror.reaches('error')).error).toMatch(/lost the hidden column "note" and gained "secret"/)
    await mirror.whileStopped(() => mirror.source.run('DELETE FROM t WHERE id > 1'), { columns: { secret: null } })
    await mirror.reaches('streaming', async () => expect(await linesUnder(mirror.target, 't')).toEqual(['id=1 v=1']))
  })

  test('a reloaded table whose old rows hold its unique values goes on streaming, and the prune lets the new rows in', async () => {
    const table = 'CREATE TABLE t (id integer PRIMARY KEY, name text UNIQUE)'
    const mirror = await startMirror(POSTGRES, server, {
      source: `${table}; INSERT INTO t VALUES (1, 'a')`,
      existing: table,
    })
    await mirror.source.run("TRUNCATE t; INSERT INTO t VALUES (2, 'a')")
    await mirror.reaches('diverged')
    await mirror.source.run("INSERT INTO t VALUES (3, 'b')")
    const { error } = await mirror.reaches('diverged', async () =>
      expect(await linesUnder(mirror.target, 't')).toContain('id=3 name=b'),
    )
    await mirror.follow(error, 'verify')
    await mirror.isEqual()
  })

  test.each([
    ['delete', 'streaming', 'new'],
    ['report', 'diverged', 'c'],
  ])(
    'a row that comes back from a TRUNCATE with a lower version, under extraRows: %s',
    async (extraRows, state, note) => {
      const mirror = await startMirror(POSTGRES, server, { source: FILLED, entity: { extraRows, version: 'v' } })
      await mirror.source.run("DELETE FROM t WHERE id < 3; TRUNCATE t; INSERT INTO t VALUES (3, 0, 'new')")
      await mirror.reaches(state, async () =>
        expect(await mirror.target.rows('SELECT note FROM t')).toEqual([{ note }]),
      )
    },
  )

  test('rows that a table had before its first copy are reported', async () => {
    const existing = `${TABLE}; INSERT INTO t VALUES (1, 0, 'old'), (7, 7, 'stray')`
    const mirror = await startMirror(PAIRS[0], server, { source: FILLED, existing, state: 'diverged' })
    await mirror.follow((await mirror.reaches('diverged')).error, 'verify')
    await mirror.isEqual()
  })

  test('a changed column rule and a changed filter reach the rows that exist', async () => {
    const entity = { columns: { note: {}, v: {} }, extraRows: 'delete' }
    const mirror = await startMirror(PAIRS[0], server, { source: FILLED, entity })
    const columns = { note: { apply: ['upper'] }, v: {} }
    await mirror.whileStopped(() => {}, { ...entity, columns, filter: [{ column: 'v', op: 'gt', value: 1 }] })
    await mirror.reaches('streaming', async () =>
      expect(await linesUnder(mirror.target, 't')).toEqual(['id=2 note=B v=2', 'id=3 note=C v=3']),
    )
    await mirror.whileStopped(() => {}, entity)
    await mirror.reaches('streaming', () => expectEqual(mirror))
  })

  test('at an API, rewritten values ask for a resync, and rows that have gone can only be accepted', async () => {
    const [api, database] = [await startApi(), await server.database()]
    await query(database.url, FILLED)
    const target = httpTarget(api, [{ source: 'public.t', target: 'crm.orders' }])
    const hub = await startHub(onePipeline(postgresSource(database), [target]), { dir: tempDir() })
    const state = async () => (await hub.entities())[0].state
    await hub.drained()

    await query(database.url, "ALTER TABLE t ALTER v TYPE int USING v * 2; UPDATE t SET note = 'x' WHERE id = 1")
    await until(() => api.calls.length === 4)
    await query(database.url, 'ALTER TABLE t ALTER note TYPE text USING upper(note)')
    expect(await hub.failing(/"courier resync p\/api crm.orders"/)).not.toMatch(/"v"/)
    expect(await state()).toBe('diverged')
    await hub.admin('POST', '/pipelines/p/agents/api/resync', {})
    await hub.drained()
    expect(api.calls.slice(4).map(({ body }) => JSON.parse(body).note)).toEqual(['X', 'B', 'C'])

    await query(database.url, 'TRUNCATE t')
    expect(await hub.failing(/truncated/)).not.toMatch(/resync/)
    await hub.admin('POST', '/pipelines/p/agents/api/accept', {})
    await hub.drained()

    const entities = [{ ...target.entities[0], columns: { note: { apply: ['lower'] } } }]
    entities[0].filter = [{ column: 'v', op: 'gt', value: 2 }]
    // The table is empty, so no record is out of date.
    await (await hub.restart(onePipeline(postgresSource(database), [{ ...target, entities }]))).drained()
  })
})
