import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import { describe, expect, test } from 'vitest'
import { ROOT } from '../support/basics.js'
import { startMirror } from '../support/mirror.js'
import { lacksPostgres, usePostgres } from '../support/postgres.js'

const PLAIN = 'CREATE TABLE t (id int PRIMARY KEY, region int); INSERT INTO t VALUES (1), (2)'
const PARTS = `CREATE TABLE t (id int PRIMARY KEY, v int) PARTITION BY RANGE (id); CREATE TABLE a PARTITION OF t FOR VALUES FROM (0) TO (10);
  CREATE TABLE b PARTITION OF t FOR VALUES FROM (10) TO (20); INSERT INTO t VALUES (1), (11)`

describe.skipIf(lacksPostgres('PostgreSQL migrations'))("An exact mirror follows PostgreSQL's own migrations", () => {
  const server = usePostgres()
  const start = (source) => startMirror(['postgres', 'postgres'], server, { source, entity: { extraRows: 'delete' } })

  test('of partitions, running and stopped', async () => {
    const mirror = await start(PARTS)
    await mirror.source.run('ALTER TABLE t DETACH PARTITION a; UPDATE a SET v = 1')
    await mirror.isEqual()
    await mirror.source.run('ALTER TABLE t ATTACH PARTITION a FOR VALUES FROM (0) TO (10); TRUNCATE b')
    await mirror.isEqual()
    await mirror.whileStopped(async () => {
      await mirror.source.run('CREATE TABLE c PARTITION OF t DEFAULT; INSERT INTO t VALUES (30)')
      await mirror.source.run('DROP TABLE c; INSERT INTO t VALUES (2)')
    })
    await mirror.isEqual()
  })

  test('a partition that is unlogged for a while', async () => {
    const mirror = await start(PARTS)
    await mirror.source.run('ALTER TABLE b SET UNLOGGED; INSERT INTO t VALUES (12)')
    await mirror.source.run(/Run (ALTER .*? SET LOGGED)/.exec(await mirror.hub.failing(/public.b .* is unlogged/))[1])
    await mirror.isEqual()
  })

  test('a table that is replaced by a rename, which is then no longer published', async () => {
    const mirror = await start(PLAIN)
    await mirror.source.run(
      `ALTER TABLE t RENAME TO old; CREATE TABLE t (LIKE old INCLUDING ALL); INSERT INTO t VALUES (2, 2), (3, 3)`,
    )
    await mirror.isEqual()
    await expect
      .poll(() => mirror.source.rows('SELECT tablename FROM pg_publication_tables'))
      .toEqual([{ tablename: 't' }])
  })

  test('the documented change of key', async () => {
    const mirror = await start(PLAIN)
    const page = readFileSync(join(ROOT, 'docs/reference/postgres.md'), 'utf8')
    const steps = /## Changing a key.*?```sql\n(.*?)\n```/s.exec(page)[1].replaceAll('orders', 't').split('\n')
    for (const step of steps) {
      await mirror.source.run(step)
      if (step.includes('DROP')) await mirror.hub.failing(/has no primary key/)
    }
    await mirror.source.run('INSERT INTO t VALUES (1, 2)')
    await mirror.isEqual()
  })
})
