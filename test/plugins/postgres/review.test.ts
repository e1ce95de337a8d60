import { describe, expect, test } from 'vitest'
import { lacksPostgres, usePostgres } from '../../support/postgres.js'
import { readerOf, startedReader } from '../../support/postgres-reader.js'

const PLAIN = `CREATE TYPE mood AS ENUM ('good', 'bad'); CREATE TYPE pair AS (a int, m mood);
  CREATE TABLE t (id int PRIMARY KEY, k int NOT NULL, v int, s varchar(9), at timestamp, moods mood[], p pair);
  INSERT INTO t VALUES (1, 1, 1, 'a', now(), '{good}', '(1,good)')`
/** It has no table for large values, which would tell a rewrite from a VACUUM FULL. */
const NARROW =
  'CREATE TABLE t (id int PRIMARY KEY, v int); INSERT INTO t VALUES (1, 1); ALTER TABLE t ADD w int DEFAULT 1'
const partitioned = (type) => `CREATE TABLE t (id int PRIMARY KEY, v ${type}) PARTITION BY RANGE (id);
  CREATE TABLE a PARTITION OF t FOR VALUES FROM (0) TO (10); CREATE TABLE b PARTITION OF t FOR VALUES FROM (10) TO (20);
  CREATE TABLE idle PARTITION OF t FOR VALUES FROM (90) TO (99); INSERT INTO t VALUES (1), (11)`
const PARTS = partitioned('int')
const CREATE_C = 'CREATE TABLE c PARTITION OF t FOR VALUES FROM (20) TO (30)'
const LIKE_C = 'CREATE TABLE c (LIKE t)'
const ATTACH_C = 'ALTER TABLE t ATTACH PARTITION c FOR VALUES FROM (20) TO (30)'
const ALL = 'removed,added,altered'
const onPublication = (action) =>
  `DO $$ BEGIN EXECUTE format($f$${action}$f$, (SELECT pubname FROM pg_publication)); END $$`

const summaryOf = (silent) => [...new Set(silent.map(({ effects, column }) => column ?? String(effects)))]

describe.skipIf(lacksPostgres('PostgreSQL reviews'))('A review of a PostgreSQL table', () => {
  const server = usePostgres()

  test.each([
    ['TRUNCATE', PLAIN, ['TRUNCATE t'], ['removed']],
    ['a default', PLAIN, ['ALTER TABLE t ADD x int DEFAULT 7', 'ALTER TABLE t ALTER x DROP DEFAULT'], ['x']],
    ['a default that VACUUM FULL wrote out', PLAIN, ['ALTER TABLE t ADD x int DEFAULT 7', 'VACUUM FULL t'], ['x']],
    ['a serial', PLAIN, ['ALTER TABLE t ADD x serial'], ['x']],
    ['an identity', PLAIN, ['ALTER TABLE t ADD x int GENERATED ALWAYS AS IDENTITY'], ['x']],
    ['a generated column', PLAIN, ['ALTER TABLE t ADD x int GENERATED ALWAYS AS (v + 1) STORED'], ['x']],
    ['USING with the same type', PLAIN, ['ALTER TABLE t ALTER v TYPE int USING v * 100', 'VACUUM FULL t'], ['v']],
    ['USING on a narrow table', NARROW, ['ALTER TABLE t ALTER w TYPE int USING 2'], ['w']],
    ['USING on the key', PLAIN, ['ALTER TABLE t ALTER id TYPE int USING id + 1'], [ALL]],
    ['a new type with no rewrite', PLAIN, ['ALTER TABLE t ALTER at TYPE timestamptz'], ['at']],
    [
      'a swap',
      PLAIN,
      ['ALTER TABLE t ADD x int; UPDATE t SET x = 5; ALTER TABLE t DROP v; ALTER TABLE t RENAME x TO v'],
      ['v'],
    ],
    ['a renamed enum value', PLAIN, ["ALTER TYPE mood RENAME VALUE 'good' TO 'fine'"], ['moods', 'p']],
    ['a field of a composite type', PLAIN, ['ALTER TYPE pair ADD ATTRIBUTE z int'], ['p']],
    ['a wider key', PLAIN, ['ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (id, k)'], [ALL]],
    [
      'another identity',
      PLAIN,
      ['CREATE UNIQUE INDEX u ON t (k); ALTER TABLE t REPLICA IDENTITY USING INDEX u'],
      [ALL],
    ],
    [
      'options of the publication that were put back',
      PLAIN,
      ["insert'", "insert, update, delete, truncate'"].map((to) =>
        onPublication(`ALTER PUBLICATION %s SET (publish = '${to})`),
      ),
      [ALL],
    ],
    ['a detached partition', PARTS, ['ALTER TABLE t DETACH PARTITION a'], ['removed']],
    ['a dropped partition', PARTS, ['DROP TABLE a'], ['removed']],
    ['a truncated partition', PARTS, ['TRUNCATE a'], ['removed']],
    ['a truncated root', PARTS, ['TRUNCATE t', 'INSERT INTO t VALUES (2)'], ['removed']],
    ['a refilled partition', PARTS, ['TRUNCATE a', 'INSERT INTO t VALUES (2)', 'VACUUM FULL a'], ['removed']],
    ['an attached partition', PARTS, [LIKE_C, 'INSERT INTO c VALUES (21)', ATTACH_C], ['added']],
    [
      'a partition that was filled and attached in one transaction',
      PARTS,
      [`BEGIN; ${LIKE_C}; SAVEPOINT s; INSERT INTO c VALUES (21); RELEASE s; ${ATTACH_C}; COMMIT`],
      ['added'],
    ],
    [
      'an attached tree',
      PARTS,
      [
        `${LIKE_C} PARTITION BY HASH (id); CREATE TABLE d PARTITION OF c FOR VALUES WITH (MODULUS 1, REMAINDER 0)`,
        'INSERT INTO c VALUES (21)',
        ATTACH_C,
      ],
      ['added'],
    ],
    [
      'a partition that was detached for a while',
      PARTS,
      [
        'ALTER TABLE t DETACH PARTITION a',
        'UPDATE a SET v = 1',
        'ALTER TABLE t ATTACH PARTITION a FOR VALUES FROM (0) TO (10)',
      ],
      ['removed', 'added'],
    ],
    ['a partition that came and went', PARTS, [CREATE_C, 'INSERT INTO t VALUES (21)', 'DROP TABLE c'], ['removed']],
    ['a new partition that was emptied', PARTS, [CREATE_C, 'INSERT INTO t VALUES (21)', 'TRUNCATE c'], ['removed']],
    [
      'an empty partition that was filled and emptied',
      PARTS,
      ['INSERT INTO t VALUES (91)', 'TRUNCATE idle'],
      ['removed'],
    ],
    [
      'an empty partition that was filled and dropped',
      PARTS,
      ['INSERT INTO t VALUES (91)', 'DROP TABLE idle'],
      ['removed'],
    ],
    ...['int', 'text'].map((type) => [
      `a partition with ${type} that was unlogged for a while`,
      partitioned(type),
      ['ALTER TABLE a SET UNLOGGED', 'INSERT INTO t VALUES (2)', 'ALTER TABLE a SET LOGGED'],
      [ALL],
    ]),
    ['a default on partitions', PARTS, ['ALTER TABLE t ADD x int DEFAULT 7'], ['x']],
    ['USING on partitions', PARTS, ['ALTER TABLE t ALTER v TYPE int USING 1'], ['v', 'removed']],
  ])('reports %s, once', async (_what, schema, statements, expected) => {
    const reader = await startedReader(server, schema)
    await reader.run(statements)
    const { silent, lost } = await reader.drain()
    expect([summaryOf(silent), lost]).toEqual([expected, undefined])
    expect((await reader.drain()).silent).toEqual([])
  })

  const MAINTENANCE = ['VACUUM FULL t', 'REINDEX TABLE t', 'REINDEX TABLE CONCURRENTLY t', 'ANALYZE t']
  const ADDITIONS = ['CREATE INDEX ON t (v)', 'GRANT SELECT (v), UPDATE ON t TO PUBLIC', 'ALTER TABLE t ADD x int']

  test.each([
    [
      'maintenance',
      PLAIN,
      ['ALTER TABLE t ALTER v SET NOT NULL', ...ADDITIONS, ...MAINTENANCE, 'CLUSTER t USING t_pkey'],
    ],
    ['maintenance of a narrow table', NARROW, [...ADDITIONS, ...MAINTENANCE]],
    ['maintenance of partitions', PARTS, [...ADDITIONS, ...MAINTENANCE]],
    ['a widening', PLAIN, ['ALTER TABLE t ALTER s TYPE varchar(20)', 'ALTER TABLE t ALTER s TYPE text']],
    ['a default for new rows', PLAIN, ['ALTER TABLE t ADD x int DEFAULT NULL', 'ALTER TABLE t ALTER x SET DEFAULT 7']],
    ['a new enum value', PLAIN, ["ALTER TYPE mood ADD VALUE 'so so'", 'ALTER TYPE mood RENAME TO humour']],
    ['a dropped column', PLAIN, ['UPDATE t SET v = 2', 'ALTER TABLE t DROP v']],
    ['a full identity', PLAIN, ['ALTER TABLE t REPLICA IDENTITY FULL', 'UPDATE t SET v = 2']],
    ['a name that came back', PLAIN, ['ALTER TABLE t RENAME TO u', 'ALTER TABLE u RENAME TO t']],
    ['a default on an empty table', 'CREATE TABLE t (id int PRIMARY KEY)', ['ALTER TABLE t ADD x int DEFAULT 7']],
    ['a new partition', PARTS, [`${CREATE_C}; INSERT INTO t VALUES (21)`, 'INSERT INTO t VALUES (22), (91)']],
    ['a partition that was attached empty', PARTS, [`${LIKE_C}; ${ATTACH_C}`, 'INSERT INTO t VALUES (21)']],
    ['an empty table that was attached', PARTS, [LIKE_C, ATTACH_C]],
    ['an unused partition that was dropped', PARTS, ['DROP TABLE idle', 'ALTER TABLE a RENAME TO z']],
  ])('reports nothing for %s', async (_what, schema, statements) => {
    const reader = await startedReader(server, schema)
    await reader.run(statements)
    expect((await reader.drain()).silent).toEqual([])
  })

  test('knows a partition that has got rows since from an empty one', async () => {
    const reader = await startedReader(server, PARTS, { checkIntervalMs: 60_000 })
    await reader.run('INSERT INTO t VALUES (91)', 'DELETE FROM idle', 'VACUUM idle', 'INSERT INTO t VALUES (92)')
    expect((await reader.drain()).changes).toHaveLength(3)
    await reader.run('VACUUM FULL t')
    expect((await reader.drain()).silent).toEqual([])
    await reader.run('TRUNCATE idle')
    expect((await reader.review()).changes).toEqual([
      { cause: expect.stringContaining('the partition public.idle was truncated'), effects: ['removed'] },
    ])
  })

  test('reports a new expression', async ({ skip }) => {
    const reader = await startedReader(server, `${PARTS}; ALTER TABLE t ADD g int GENERATED ALWAYS AS (id + 1) STORED`)
    skip(reader.version < 17, 'It needs PostgreSQL 17.')
    await reader.run(CREATE_C)
    expect((await reader.drain()).silent).toEqual([])
    for (const table of ['t', 'a']) {
      await reader.run(`ALTER TABLE ${table} ALTER g SET EXPRESSION AS (id + ${table === 't' ? 2 : 3})`)
      expect(summaryOf((await reader.drain()).silent)).toContain('g')
    }
  })

  test('reports a column that takes the name of one that was dropped long before', async () => {
    const reader = await startedReader(server, NARROW)
    await reader.run('ALTER TABLE t DROP v')
    await reader.drain()
    await reader.drain()
    await reader.run('ALTER TABLE t ADD v int')
    expect(summaryOf((await reader.drain()).silent)).toEqual(['v'])
  })

  test.each([
    ['made again', `DROP TABLE t; ${NARROW}`],
    ['replaced by a rename', `ALTER TABLE t RENAME TO old; ALTER INDEX t_pkey RENAME TO old_pkey; ${NARROW}`],
    ['taken out of the publication', onPublication('ALTER PUBLICATION %s DROP TABLE t')],
    [
      'put back in the publication',
      onPublication('ALTER PUBLICATION %1$s DROP TABLE t; ALTER PUBLICATION %1$s ADD TABLE t'),
    ],
    ['published with a row filter', onPublication('ALTER PUBLICATION %s SET TABLE t WHERE (id > 5)')],
    ['published in part', onPublication("ALTER PUBLICATION %s SET (publish = 'insert')")],
    ['left with no publication', onPublication('DROP PUBLICATION %s')],
  ])('has lost a table that was %s, and a new start position brings it back', async (_what, statement) => {
    const reader = await startedReader(server, NARROW)
    await reader.run(statement)
    const { changes, lost } = await reader.review()
    expect([summaryOf(changes), lost]).toEqual([[ALL], true])
    expect(await reader.start()).toEqual({ changes: [] })
    await reader.run('UPDATE t SET v = 2')
    expect(await reader.drain()).toMatchObject({ changes: [{ after: { v: '2' } }], silent: [] })
  })

  test('reports nothing beside a slot that is gone, as only a whole copy would do', async () => {
    const reader = await startedReader(server, NARROW)
    await reader.run(
      'ALTER TABLE t ADD x int DEFAULT 7',
      'SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE database = current_database()',
    )
    expect(await reader.review()).toEqual({ changes: [], lost: true })
  })

  test('reports nothing without a state', async () => {
    const reader = await startedReader(server, NARROW)
    await reader.run('UPDATE t SET w = 2', 'ALTER TABLE t DROP v', 'ALTER TABLE t ADD x int DEFAULT 7')
    reader.cursor.state = undefined
    const { changes, silent } = await reader.drain()
    expect([changes, silent]).toEqual([[{ op: 'Update', after: { id: '1', w: '2' } }], []])
  })

  test('the stream outlasts a new start position, and ends at a migration that has no row event', async () => {
    const { source, cursor, signal, run, start } = await startedReader(server, NARROW)
    const ids = []
    const reading = (async () => {
      for await (const { changes } of source.changes([{ ...cursor }], signal))
        ids.push(...changes.map(({ after }) => after.id))
    })()
    await run('INSERT INTO t VALUES (2)')
    await expect.poll(() => ids).toEqual(['2'])
    await start()
    await run('INSERT INTO t VALUES (3)')
    await expect.poll(() => ids).toEqual(['2', '3'])
    await run('ALTER TABLE t ALTER v TYPE int USING v * 100')
    await reading
  })

  test('a truncate has its own position between changes, and comes again from before that', async () => {
    const reader = await startedReader(server, NARROW)
    await reader.run('INSERT INTO t VALUES (2); TRUNCATE t; INSERT INTO t VALUES (3)')
    const { batches } = await reader.drain()
    const [first, second] = batches.flatMap(({ changes }) => changes.map(({ position }) => position))
    const [{ position }] = batches.flatMap(({ silent = [] }) => silent)
    expect([first < position, position < second]).toEqual([true, true])
    expect(await reader.host.metric('courier_source_truncates_total')).toBe(1)
    reader.cursor.position = first
    expect((await reader.drain()).silent).toEqual([{ cause: 'the table was truncated', effects: ['removed'] }])
    reader.cursor.position = position
    expect((await reader.drain()).silent).toEqual([])
  })

  const rename = (from, to) => `ALTER TABLE t RENAME ${from} TO ${to}`

  test.each([
    [
      'two renames',
      [rename('v', 'x'), 'UPDATE t SET x = 3', rename('x', 'y')],
      { v: 'y' },
      [
        { y: '2', w: '1' },
        { y: '3', w: '1' },
      ],
    ],
    [
      'a swap of names',
      [rename('v', 'x'), rename('w', 'v'), rename('x', 'w')],
      { v: 'w', w: 'v' },
      [{ w: '2', v: '1' }],
    ],
    [
      'a new column under the old name',
      [rename('v', 'x'), 'ALTER TABLE t ADD v int'],
      { v: 'x' },
      [{ x: '2', w: '1' }],
    ],
    [
      'a rename onto a dropped column',
      ['ALTER TABLE t DROP v', 'UPDATE t SET w = 3', rename('w', 'v')],
      { w: 'v' },
      [{ v: '1' }, { v: '3' }],
    ],
    [
      'a replacement of another type',
      ["ALTER TABLE t ADD x text; UPDATE t SET x = 'new'; ALTER TABLE t DROP w", rename('x', 'w')],
      {},
      [{ v: '2' }, { v: '2', w: 'new' }],
    ],
  ])('earlier changes come under the present names after %s', async (_what, statements, renamed, rows) => {
    const reader = await startedReader(server, NARROW)
    await reader.run('UPDATE t SET v = 2', statements)
    expect((await reader.review()).renamed ?? {}).toEqual(renamed)
    expect((await reader.drain()).changes).toEqual(rows.map((row) => ({ op: 'Update', after: { id: '1', ...row } })))
  })

  test("a value that may be a dropped column's is left out, and reported", async () => {
    const reader = await startedReader(server, NARROW)
    await reader.run('ALTER TABLE t DROP w, ADD x int', 'UPDATE t SET x = 3', rename('x', 'y'))
    const { changes, silent } = await reader.drain()
    expect([changes[0].after, summaryOf(silent)]).toEqual([{ id: '1', v: '1' }, ['y']])
  })

  test('a Delete that lacks the present key is reported, and not given', async () => {
    const reader = await startedReader(server, NARROW)
    await reader.run('DELETE FROM t', 'ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (id, v)')
    expect((await reader.review()).changes[0].cause).toBe('the key changed from (id) to (id, v)')
    const { changes, silent } = await reader.drain()
    expect([changes, summaryOf(silent)]).toEqual([[], [ALL]])
  })

  test("an old row doesn't have NULL for what its partition didn't log at the time", async () => {
    const reader = await startedReader(server, `${PARTS}; UPDATE t SET v = 5; ALTER TABLE t REPLICA IDENTITY FULL`)
    const { deleteRemedy } = await reader.table()
    await reader.run('DELETE FROM a', deleteRemedy.replace('Run ', ''), 'DELETE FROM b')
    expect((await reader.table()).deleteCarries).toEqual(['id', 'v'])
    expect((await reader.drain()).changes.map(({ before }) => before)).toEqual([{ id: '1' }, { id: '11', v: '5' }])
  })

  const KEYED_BY_INDEX = `${PARTS.replace('PRIMARY KEY', 'NOT NULL UNIQUE')}; ${['t', 'a', 'b', 'idle'].map((name) => `ALTER TABLE ${name} REPLICA IDENTITY FULL`).join(';')}`

  test.each([
    ['an unlogged partition', PARTS, 'ALTER TABLE b SET UNLOGGED', /The partition public.b of public.t is unlogged/],
    [
      'a partition with no identity',
      PARTS,
      'ALTER TABLE b REPLICA IDENTITY NOTHING',
      /partition public.b .* no replica/,
    ],
    ['a new partition with no key', KEYED_BY_INDEX, CREATE_C, /partition public.c .* no replica identity/],
    ['no identity', NARROW, 'ALTER TABLE t REPLICA IDENTITY NOTHING', /public.t has no replica identity/],
    ['a child', NARROW, 'CREATE TABLE child () INHERITS (t)', /public.child inherits from public.t/],
    [
      'row-level security',
      `${NARROW}; CREATE ROLE app LOGIN REPLICATION; ALTER TABLE t OWNER TO app; ALTER TABLE t ENABLE ROW LEVEL SECURITY;
        DO $$ BEGIN EXECUTE format('GRANT CREATE ON DATABASE %I TO app', current_database()); END $$`,
      'ALTER TABLE t FORCE ROW LEVEL SECURITY',
      /Row-level security/,
    ],
  ])('%s ends the stream and is refused, until the advice is followed', async (_what, schema, statement, message) => {
    const reader = await startedReader(server, schema, { user: schema.includes('ROLE') ? 'app' : 'postgres' })
    await reader.run('CREATE TABLE other ()')
    const stream = reader.source.changes([{ ...reader.cursor }], reader.signal)
    await stream.next()
    await reader.run(statement)
    for await (const _ of stream);
    await expect(reader.drain()).rejects.toThrow(message)
    const { refusal } = await reader.table()
    await reader.run(
      /[Rr]un (ALTER .*)\.$/.exec(refusal)[1].replace('<this user>', 'app'),
      'UPDATE t SET v = 9 WHERE id = 1',
    )
    expect((await reader.drain()).changes).toMatchObject([{ after: { v: '9' } }])
  })

  test('several tables are reviewed in one call, and their stream ends when any is altered', async () => {
    const schema = `${NARROW}; CREATE TABLE u (id int PRIMARY KEY, v int)`
    const { source, signal, run } = await readerOf(server, schema, { checkIntervalMs: 600_000 })
    const starts = []
    for (const table of ['public.t', 'public.u'])
      starts.push({ reader: 'lane', table, position: await source.anchor('lane', table, signal) })
    const cursors = (await source.reviewAll(starts, signal)).map(({ state }, index) => ({ ...starts[index], state }))
    await run('CREATE TABLE other ()')
    const stream = source.changes(cursors, signal)
    await stream.next()
    await run(
      'UPDATE t SET v = 2; INSERT INTO u VALUES (1, 1); ALTER TABLE u RENAME v TO x; INSERT INTO u VALUES (2, 2)',
    )
    for await (const { changes } of stream) expect(changes.map(({ after }) => after.id)).not.toContain('2')
    expect((await source.reviewAll(cursors, signal)).map(({ renamed }) => renamed)).toEqual([undefined, { v: 'x' }])
  })

  test('a foreign partition is refused by name', async () => {
    const reader = await readerOf(
      server,
      `CREATE FOREIGN DATA WRAPPER none; CREATE SERVER far FOREIGN DATA WRAPPER none;
       CREATE TABLE t (id int) PARTITION BY LIST (id); CREATE FOREIGN TABLE f PARTITION OF t DEFAULT SERVER far`,
    )
    await expect(reader.start()).rejects.toThrow('The partition public.f of public.t is a foreign table')
  })
})
