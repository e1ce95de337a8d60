import { describe, expect, test } from 'vitest'
import { seeded, until } from '../support/basics.js'
import { expectEqual, linesUnder, startMirror } from '../support/mirror.js'
import { series } from '../support/model/statements.js'
import { PAIRS } from '../support/pairs.js'
import { lacksPostgres, usePostgres } from '../support/postgres.js'

const TABLE = 'CREATE TABLE t (id integer NOT NULL PRIMARY KEY, v text, n integer)'
const filled = (rows) => `${TABLE}; ${series(rows)} INSERT INTO t SELECT i, 'row ' || i, i % 7 FROM series`
const DAMAGE = "DELETE FROM t WHERE id = 2; UPDATE t SET v = NULL WHERE id = 3; INSERT INTO t VALUES (900, 'stray', 0)"

/** Through the admin API, which costs no process. */
async function verified({ hub }, body = {}) {
  const { json, status } = await hub.admin('POST', '/pipelines/p/agents/db/verify', body)
  expect(status, json.detail).toBe(200)
  return until(async () => {
    const [{ report, pending }] = (await hub.admin('GET', '/pipelines/p/agents/db/verify')).json
    return !pending && report.id === json.id && report
  })
}
const counts = ({ missing, differing, extra }) => [missing.count, differing.count, extra.count]

describe.skipIf(lacksPostgres('verify'))('verify', () => {
  const server = usePostgres()
  const [SQLITE, , FROM_POSTGRES, POSTGRES] = PAIRS

  describe.each(PAIRS)('$name', (dialects) => {
    test('it lists each kind of difference, and the commands that status prints clear them', async () => {
      const mirror = await startMirror(dialects, server, { source: filled(10) })
      await mirror.target.run(DAMAGE)
      const found = await mirror.cli('verify', 'p')
      expect(found.code).toBe(1)
      expect(found.stdout).toMatch(
        /10 rows compared, 1 missing, 1 differing, 1 extra\.\n {2}missing: id=2\n {2}differing: id=3\n {2}extra: id=900/,
      )
      await mirror.reaches('diverged')

      const repaired = await verified(mirror, { repair: true })
      expect(repaired).toMatchObject({
        missing: { repaired: 1 },
        differing: { repaired: 1 },
        extra: { count: 1, repaired: 0 },
      })
      const { error, counts: written } = await mirror.reaches('diverged')
      expect(written.delivered).toBe(12)
      expect(found.stdout).toContain(/"courier verify [^"]+"/.exec(error)[0])
      expect((await mirror.follow(error, 'verify')).stderr).toMatch(/deleting 1 row that only \w+\.t has/)
      await mirror.isEqual()
    })

    test('it raises no false alarm under writes, and its repair overwrites no newer change', async () => {
      const mirror = await startMirror(dialects, server, { source: filled(12_000), entity: { extraRows: 'delete' } })
      const random = seeded(1)
      let writes = true
      const writing = (async () => {
        for (let next = 20_000; writes; next++) {
          const id = () => 1 + random.below(12_000)
          await mirror.source.transaction(`UPDATE t SET n = n + 1 WHERE id = ${id()}; DELETE FROM t WHERE id = ${id()};
            INSERT INTO t VALUES (${-next}, 'new', 0); UPDATE t SET id = ${next} WHERE id = ${id()}`)
          await new Promise((resolve) => setTimeout(resolve, 1))
        }
      })()
      try {
        expect(counts(await verified(mirror))).toEqual([0, 0, 0])
        // It may lose a deadlock against the hub's own write.
        await until(() => mirror.target.run("UPDATE t SET v = 'wrong' WHERE id % 2 = 0").then(() => true))
        expect((await verified(mirror, { repair: true })).differing.repaired).toBeGreaterThan(1000)
      } finally {
        writes = false
        await writing
      }
      await mirror.isEqual()
    })
  })

  test('a prune deletes nothing if it finds more rows than were shown', async () => {
    const mirror = await startMirror(SQLITE, server, { source: filled(3) })
    await mirror.target.run('INSERT INTO t (id) VALUES (8), (9)')
    const report = await verified(mirror, { repair: true, prune: { 'main.t': 1 } })
    expect(report.error).toMatch(/2 extra rows.*None was deleted/)
    expect(await mirror.target.rows('SELECT id FROM t')).toHaveLength(5)
  })

  test('it compares through the filter and the column rules, and masks a masked key', async () => {
    const entity = {
      filter: [{ column: 'n', op: 'lt', value: 3 }],
      columns: { label: { from: 'v', apply: ['upper'] } },
    }
    const mirror = await startMirror(FROM_POSTGRES, server, {
      source: filled(10),
      entity,
      more: { masking: { columns: ['id'] } },
    })
    expect(counts(await verified(mirror))).toEqual([0, 0, 0])
    await mirror.target.run("UPDATE t SET label = 'row 1' WHERE id = 1; INSERT INTO t VALUES (4, 'ROW 4')")
    const report = await verified(mirror)
    expect(counts(report)).toEqual([0, 1, 1])
    expect(report.extra.keys).toEqual([{ id: '********' }])
  })

  test('values and keys that the target spells its own way are no difference', async () => {
    const mirror = await startMirror(PAIRS[1], server, {
      source: `CREATE TABLE t (id text NOT NULL, at text NOT NULL, price numeric, doc text, code text, ok boolean, PRIMARY KEY (id, at));
        INSERT INTO t VALUES ('A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11', '2026-01-01T10:00:00+02:00', 1.5, '{"b":1,  "a":2}', 'x', 1)`,
      existing:
        'CREATE TABLE t (id uuid, at timestamp, price numeric(9,3), doc jsonb, code char(4), ok boolean, PRIMARY KEY (id, at))',
      entity: { extraRows: 'delete' },
    })
    expect(await verified(mirror, { repair: true })).toMatchObject({
      rows: 1,
      differing: { count: 0 },
      extra: { count: 0 },
    })
    expect(await mirror.target.rows('SELECT FROM t')).toHaveLength(1)
  })

  test('a prune finds a SQLite key of any storage class', async () => {
    const mirror = await startMirror(SQLITE, server, {
      source: "CREATE TABLE t (id NOT NULL PRIMARY KEY); INSERT INTO t VALUES (5), ('6')",
    })
    await mirror.target.run("INSERT INTO t VALUES ('5'), (6), (1.5), (x'00ff'), (9007199254740993)")
    expect((await verified(mirror, { repair: true, prune: { 'main.t': 5 } })).extra.repaired).toBe(5)
    expect(await mirror.target.rows('SELECT id FROM t ORDER BY 1')).toEqual([{ id: 5n }, { id: '6' }])
  })

  test('a row with a higher version, and the rows of an archive, are no difference', async () => {
    const mirror = await startMirror(POSTGRES, server, {
      source: filled(3),
      entity: { version: 'n', extraRows: 'keep' },
    })
    await mirror.target.run(
      "UPDATE t SET n = 9, v = 'newer' WHERE id = 1; UPDATE t SET n = 0 WHERE id = 2; INSERT INTO t VALUES (7)",
    )
    const report = await verified(mirror)
    expect(counts(report)).toEqual([0, 1, 0])
    expect(report.newer).toBe(1)
    expect(report.notChecked).toEqual({ extra: '"extraRows" is keep' })
  })

  test('keys that the two databases sort differently are all found, and only the stray one is deleted', async () => {
    const mirror = await startMirror(PAIRS[1], server, {
      source: `CREATE TABLE t (id text NOT NULL PRIMARY KEY COLLATE NOCASE);
        ${series(3000)} INSERT INTO t SELECT char(65 + i % 26 + 32 * (i % 3 = 0)) || i FROM series`,
      existing: 'CREATE TABLE t (id text COLLATE "C" PRIMARY KEY)',
      entity: { extraRows: 'delete' },
    })
    await mirror.target.run("INSERT INTO t VALUES ('m stray')")
    expect(counts(await verified(mirror, { repair: true }))).toEqual([0, 0, 1])
    await expectEqual(mirror)
  })

  test('a repair swaps unique values back', async () => {
    const table = 'CREATE TABLE t (id integer NOT NULL PRIMARY KEY, v text UNIQUE)'
    const mirror = await startMirror(POSTGRES, server, {
      source: `${table}; INSERT INTO t VALUES (1, 'a'), (2, 'b')`,
      existing: table,
    })
    await mirror.target.run("DELETE FROM t; INSERT INTO t VALUES (1, 'b'), (2, 'a')")
    await verified(mirror, { repair: true })
    await mirror.isEqual()
  })

  test('it is refused while the target is paused', async () => {
    const mirror = await startMirror(SQLITE, server, { source: filled(1) })
    await mirror.hub.admin('POST', '/pipelines/p/pause')
    expect(await mirror.cli('verify', 'p/db')).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('courier resume p/db'),
    })
  })

  describe.each([SQLITE, POSTGRES])('where foreign keys run, $name', (dialects) => {
    const schema = `CREATE TABLE t (id integer NOT NULL PRIMARY KEY);
      CREATE TABLE orders (id integer NOT NULL PRIMARY KEY, t integer REFERENCES t ON DELETE CASCADE);
      CREATE TABLE lines (id integer NOT NULL PRIMARY KEY, o integer REFERENCES orders ON DELETE CASCADE)`
    const tables = ['t', 'orders', 'lines']
    const source = `${schema}; INSERT INTO t VALUES (1), (2); INSERT INTO orders VALUES (10, 1); INSERT INTO lines VALUES (100, 10)`
    async function start() {
      const mirror = await startMirror(dialects, server, {
        source,
        existing: schema,
        tables,
        config: { applyAs: 'application' },
      })
      await allEqual(mirror)
      return mirror
    }
    const allEqual = (mirror) =>
      mirror.reaches('streaming', () => Promise.all(tables.map((name) => expectEqual(mirror, name))))

    test("a resync of one table loses none of its children's rows", async () => {
      const mirror = await start()
      await mirror.hub.admin('POST', '/pipelines/p/pause')
      await mirror.source.run('UPDATE orders SET t = 2; DELETE FROM t WHERE id = 1')
      await mirror.hub.admin('POST', '/pipelines/p/agents/db/resync', { table: `${mirror.source.schema}.orders` })
      await mirror.hub.admin('POST', '/pipelines/p/resume')
      await allEqual(mirror)
    })

    test('the rows that a prune cascades to come back', async () => {
      const mirror = await start()
      await mirror.target.run('INSERT INTO t VALUES (9); UPDATE orders SET t = 9')
      const table = `${mirror.target.schema}.t`
      await verified(mirror, { table, repair: true, prune: { [table]: 1 } })
      await allEqual(mirror)
    })
  })

  describe.each([SQLITE, POSTGRES])('resync, $name', (dialects) => {
    test('it delivers the Deletes that wait, and keeps a row that came back', async () => {
      const mirror = await startMirror(dialects, server, { source: filled(6), entity: { extraRows: 'report' } })
      await mirror.hub.admin('POST', '/pipelines/p/pause')
      await mirror.source.run(
        "DELETE FROM t WHERE id < 3; INSERT INTO t VALUES (2, 'back', 0); UPDATE t SET id = 30 WHERE id = 3",
      )
      await mirror.hub.admin('POST', '/pipelines/p/agents/db/resync', {})
      await mirror.hub.admin('POST', '/pipelines/p/resume')
      await mirror.isEqual()
    })

    test('it goes on reporting extra rows for an entity that lets no Insert through', async () => {
      const existing = `${TABLE}; INSERT INTO t (id) VALUES (9)`
      const entity = { operations: ['Update', 'Delete'] }
      const mirror = await startMirror(dialects, server, { source: filled(1), existing, entity, state: 'diverged' })
      await mirror.hub.admin('POST', '/pipelines/p/agents/db/resync', {})
      await mirror.reaches('diverged')
    })

    test('it reports the rows that only the target has, and --prune deletes them', async () => {
      const mirror = await startMirror(dialects, server, { source: filled(6) })
      await mirror.target.run(DAMAGE)
      await mirror.hub.admin('POST', '/pipelines/p/agents/db/resync', {})
      expect((await mirror.reaches('diverged')).error).toMatch(/1 row that the source no longer has/)
      expect(await linesUnder(mirror.target, 't')).toHaveLength(7)
      expect(await mirror.cli('resync', 'p/db', '--prune')).toMatchObject({
        code: 0,
        stderr: expect.stringContaining('deleting 1 row'),
      })
      await expectEqual(mirror)
    })
  })
})
