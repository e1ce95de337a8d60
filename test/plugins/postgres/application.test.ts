import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import { describe, expect, onTestFinished, test } from 'vitest'
import postgres from '../../../plugins/postgres/index.js'
import { lsnOf, lsnText } from '../../../plugins/postgres/lsn.js'
import { checkConfig } from '../../../src/index.js'
import { ROOT, tempDir, until } from '../../support/basics.js'
import { onePipeline, sqliteTarget } from '../../support/configs.js'
import { lacksPostgres, postgresSource, query, startPostgres, usePostgres } from '../../support/postgres.js'
import { readerOf, startedReader } from '../../support/postgres-reader.js'

const FULL =
  'CREATE TABLE t (id int PRIMARY KEY, n int); ALTER TABLE t REPLICA IDENTITY FULL; INSERT INTO t VALUES (1, 1)'
const generated = (kind) => `ALTER TABLE t ADD twice int GENERATED ALWAYS AS (2 * n) ${kind}`
const adviceOf = (refusal) => /Run (ALTER .*)\.$/.exec(refusal)[1]

describe.skipIf(lacksPostgres('Published tables'))("A published table and the application's statements", () => {
  const server = usePostgres()

  async function warningsFor(database, ...names) {
    const entities = names.map((name) => ({ source: `public.${name}`, target: `main.${name}` }))
    const config = onePipeline(postgresSource(database), [sqliteTarget(entities)])
    return (await checkConfig({ config, baseDir: tempDir() })).warnings.join('\n')
  }

  test.each([
    ['from the start', `${FULL}; ${generated('STORED')}`, []],
    ['that is added later', FULL, [generated('STORED')]],
  ])('a full identity works with a stored column %s', async (_when, schema, later) => {
    const reader = await startedReader(server, schema)
    await reader.run(later, 'UPDATE t SET n = 2')
    expect((await reader.drain()).changes).toMatchObject([{ after: { n: '2', twice: '4' } }])
    await reader.run('DELETE FROM t')
    const [{ before }] = (await reader.drain()).changes
    expect(Object.keys(before)).toEqual((await reader.table()).deleteCarries)
  })

  test('the publication and slot of an earlier release are brought up to date, with no alarm', async ({ skip }) => {
    const reader = await readerOf(server, `${FULL}; ${generated('STORED')}`, { checkIntervalMs: 500 })
    skip(reader.version < 18, 'It needs PostgreSQL 18.')
    await reader.start()
    const [{ pubname: name }] = await reader.query('SELECT pubname FROM pg_publication')
    await reader.run(
      `SELECT pg_drop_replication_slot('${name}')`,
      `DROP PUBLICATION ${name}; CREATE PUBLICATION ${name} FOR TABLE t WITH (publish_via_partition_root = true)`,
      `SELECT pg_create_logical_replication_slot('${name}', 'pgoutput')`,
    )
    const [{ lsn }] = await reader.query(`SELECT lpad(to_hex((pg_current_wal_lsn() - '0/0')::bigint), 16, '0') AS lsn`)
    Object.assign(reader.cursor, { position: `${lsn}-0000000000`, state: undefined })
    await reader.review()
    await reader.run('INSERT INTO t VALUES (2, 5)')
    await until(() => reader.query('UPDATE t SET n = 2 WHERE id = 1'))
    expect(await reader.drain()).toMatchObject({
      changes: [{ after: { twice: '10' } }, { after: { twice: '4' } }],
      silent: [],
    })
    expect(await reader.query(`SELECT failover FROM pg_replication_slots WHERE slot_name = '${name}'`)).toEqual([
      { failover: 't' },
    ])
  })

  test('a virtual column in a full identity is refused before it is published', async ({ skip }) => {
    const reader = await readerOf(server, FULL)
    skip(reader.version < 18, 'It needs PostgreSQL 18.')
    await reader.run(generated('VIRTUAL'))
    await expect(reader.start()).rejects.toThrow('the virtual column "twice"')
    await reader.run('UPDATE t SET n = 2', adviceOf((await reader.table()).refusal))
    await reader.start()
    await reader.run('UPDATE t SET n = 3')
    expect((await reader.drain()).changes).toMatchObject([{ after: { twice: '6' } }])
    expect((await reader.table()).deleteRemedy).toMatch(/^Replace the virtual column/)
  })

  test('check warns of a virtual column, and one that is added anyway ends the publishing', async ({ skip }) => {
    const reader = await startedReader(server, FULL)
    skip(reader.version < 18, 'It needs PostgreSQL 18.')
    expect(await warningsFor(reader, 't')).toContain('must be STORED')
    await reader.run(generated('VIRTUAL'))
    await until(() => reader.query('UPDATE t SET n = 2'))
    expect(await reader.review()).toMatchObject({
      lost: true,
      changes: [{ effects: ['removed', 'added', 'altered'] }, {}],
    })
  })

  test('check warns of a partitioned table with no primary key, if an entity reads it', async () => {
    const partition = (name, bounds) =>
      `CREATE TABLE ${name} PARTITION OF t ${bounds}; ALTER TABLE ${name} REPLICA IDENTITY FULL`
    const reader = await startedReader(
      server,
      `CREATE TABLE t (id int NOT NULL UNIQUE) PARTITION BY LIST (id); ALTER TABLE t REPLICA IDENTITY FULL;
       ${partition('a', 'FOR VALUES IN (1)')}; CREATE TABLE keyed (id int PRIMARY KEY) PARTITION BY LIST (id)`,
    )
    expect(await warningsFor(reader, 't')).toContain('public.t has no primary key, and a new partition')
    expect(await warningsFor(reader, 'keyed')).not.toContain('new partition')
    await reader.run(partition('b', 'DEFAULT'), 'INSERT INTO t VALUES (2)', 'DELETE FROM t')
    expect(await reader.drain()).toMatchObject({ changes: [{ op: 'Insert' }, { op: 'Delete' }], silent: [] })
  })

  const ORDERS = 'CREATE TABLE t (id int PRIMARY KEY, region int); INSERT INTO t VALUES (1), (2)'

  test.each([[true], [false]])(
    'the documented change of key loses no change, with reviews meanwhile: %s',
    async (reviews) => {
      const reader = await startedReader(server, ORDERS)
      const page = readFileSync(join(ROOT, 'docs/reference/postgres.md'), 'utf8')
      const steps = /## Changing a key.*?```sql\n(.*?)\n```/s.exec(page)[1].replaceAll('orders', 't').split('\n')
      for (const [index, step] of steps.entries()) {
        await reader.run(step, index === 1 ? 'DELETE FROM t WHERE id = 2' : [])
        if (reviews) await reader.review()
      }
      expect((await reader.drain()).changes).toEqual([
        { op: 'Delete', before: { id: '2', region: null } },
        { op: 'Update', before: { id: '1', region: null }, after: { id: '1', region: '1' } },
      ])
    },
  )

  test('a table that has lost its key says how to make its UPDATEs work again', async () => {
    const reader = await startedReader(server, ORDERS)
    await reader.run('ALTER TABLE t DROP CONSTRAINT t_pkey')
    await expect(reader.query('UPDATE t SET region = 1')).rejects.toThrow('replica identity')
    await reader.run(
      adviceOf((await reader.table()).refusal),
      'INSERT INTO t VALUES (1, 7)',
      'DELETE FROM t WHERE region = 7',
    )
    await reader.run('ALTER TABLE t ADD PRIMARY KEY (id)')
    // That Delete takes the other row with its id from a target.
    expect((await reader.drain()).silent).toMatchObject([{ cause: expect.stringContaining('no key') }])
  })

  test('a slot is kept on a standby, which has the changes after a failover', async ({ skip }) => {
    const reader = await startedReader(server, ORDERS)
    skip(reader.version < 17, 'It needs PostgreSQL 17.')
    await reader.query("SELECT pg_create_physical_replication_slot('standby', true)")
    const standby = await startPostgres(
      { primary_slot_name: 'standby', hot_standby_feedback: 'on', sync_replication_slots: 'on' },
      server,
    )
    onTestFinished(() => standby.remove())
    const onStandby = (sql) => query(standby.url(reader.name), sql)
    const own = 'FROM pg_replication_slots WHERE database = current_database()'
    // A standby keeps a slot only once the slot needs nothing from before the standby was made.
    await until(async () => {
      await reader.run('SELECT pg_log_standby_snapshot()')
      await reader.drain()
      const lsn = lsnText(lsnOf(reader.cursor.position))
      await reader.run(`SELECT pg_replication_slot_advance(slot_name, '${lsn}') ${own}`)
      return (await onStandby(`SELECT ${own} AND NOT temporary`)).length
    })
    await reader.run('INSERT INTO t VALUES (3)')
    expect(await reader.source.backlog([reader.cursor], true)).toMatchObject([{ rows: 1 }])
    await until(async () => (await onStandby('SELECT FROM t WHERE id = 3')).length)
    standby.control('promote')

    const promoted = await reader.host.openSource(postgres, { url: standby.url(reader.name) })
    onTestFinished(() => promoted.close())
    expect(await promoted.review(reader.cursor, reader.signal)).toEqual({ state: expect.any(String), changes: [] })
    for await (const { changes } of promoted.changes([reader.cursor], reader.signal)) {
      if (changes.length > 0) return expect(changes).toMatchObject([{ after: { id: '3' } }])
    }
    expect.unreachable()
  })
})
