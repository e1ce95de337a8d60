import { renameSync } from 'node:fs'
import { join } from 'node:path'
import { describe, expect, test } from 'vitest'
import { sql, tempDir, until } from '../../support/basics.js'
import { onePipeline, sqliteSource, sqliteTarget } from '../../support/configs.js'
import { startHub } from '../../support/hub.js'
import { tables } from '../../support/patterns.js'
import { lacksPostgres, postgresSource, usePostgres } from '../../support/postgres.js'

const LOSS = /another database would lose 1 undelivered row of \w+\.t -> main\.t/
const fromFile = (path) => onePipeline(sqliteSource(path), [sqliteTarget([{ source: 'main.t', target: 'main.t' }])])
const arrives = ({ dir }) => until(() => sql(join(dir, 'target.db'), 'SELECT id FROM t WHERE id = 2').length === 1)

async function withWaitingRow(config, dir, run) {
  const hub = await startHub(config, { dir })
  await hub.drained()
  await hub.hub.pause('p')
  await run("INSERT INTO t VALUES (2, 'waits')")
  return hub
}

test('a source is not pointed at another file while rows wait, by a reload or at start, but its file may move', async () => {
  const dir = tempDir()
  for (const file of ['old.db', 'other.db']) sql(join(dir, file), tables('t'))
  let hub = await withWaitingRow(fromFile('old.db'), dir, (text) => sql(join(dir, 'old.db'), text))
  await expect(hub.hub.reload({ config: fromFile('other.db') })).rejects.toThrow(LOSS)
  await expect(hub.restart(fromFile('other.db'))).rejects.toThrow(LOSS)
  renameSync(join(dir, 'old.db'), join(dir, 'moved.db'))
  hub = await hub.restart(fromFile('moved.db'))
  await hub.hub.resume('p')
  await arrives(hub)
})

describe.skipIf(lacksPostgres('a moved source'))('on PostgreSQL', () => {
  const server = usePostgres()

  test('a source is pointed at another database only once its rows are delivered', async () => {
    const [old, other] = await Promise.all([server.database(tables('t')), server.database(tables('t'))])
    const from = (db) => onePipeline(postgresSource(db), [sqliteTarget([{ source: 'public.t', target: 'main.t' }])])
    const hub = await withWaitingRow(from(old), tempDir(), old.query)
    await expect(hub.hub.reload({ config: from(other) })).rejects.toThrow(LOSS)
    await hub.hub.resume('p')
    await arrives(hub)
    await until(() => hub.hub.reload({ config: from(other) }).then(() => true))
  })
})
