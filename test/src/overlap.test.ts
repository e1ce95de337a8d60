import { join } from 'node:path'
import { expect, test } from 'vitest'
import sqlite from '../../plugins/sqlite/index.js'
import { rejected } from '../../sdk/index.js'
import { sql, tempDir } from '../support/basics.js'
import { onePipeline, sqliteSource, sqliteTarget } from '../support/configs.js'
import { startHub } from '../support/hub.js'

const SCHEMA = `CREATE TABLE users (id INTEGER PRIMARY KEY);
  CREATE TABLE profiles (id INTEGER PRIMARY KEY REFERENCES users);
  CREATE TABLE photos (id INTEGER PRIMARY KEY REFERENCES profiles)`

/** Copies three tables that share their ids. A row comes into each just after the snapshot of `users`, the first. */
async function copyUnderAWrite(tables, beforeWrite = () => {}) {
  const dir = tempDir()
  const [source, target] = [join(dir, 'source.db'), join(dir, 'target.db')]
  for (const path of [source, target]) sql(path, SCHEMA)
  const wrapped = (role, change) => ({
    ...role,
    open: (...args) => role.open(...args).then((agent) => ({ ...agent, ...change(agent) })),
  })
  const plugin = {
    ...sqlite,
    source: wrapped(sqlite.source, (agent) => ({
      async *snapshot(table, ...rest) {
        yield* agent.snapshot(table, ...rest)
        if (table === 'main.users')
          sql(source, 'INSERT INTO users VALUES (1); INSERT INTO profiles VALUES (1); INSERT INTO photos VALUES (1)')
      },
    })),
    target: wrapped(sqlite.target, (agent) => ({
      async write(writes, context) {
        beforeWrite(writes)
        await agent.write(writes, context)
      },
    })),
  }
  const entities = tables.map((name) => ({ source: `main.${name}`, target: `main.${name}` }))
  const hub = await startHub(onePipeline(sqliteSource(), [sqliteTarget(entities)]), { dir, plugins: [plugin] })
  return { ...hub, photos: () => sql(target, 'SELECT id FROM photos') }
}

test.each([
  ['users', 'profiles', 'photos'],
  ['users', 'photos', 'profiles'],
])('a child that was copied before its parent came does not hold the parent back: %s, %s, %s', async (...tables) => {
  const hub = await copyUnderAWrite(tables)
  await expect.poll(hub.photos).toEqual([{ id: 1 }])
  await expect.poll(() => hub.parked('db')).toEqual([])
})

test('a restart while the overlap is being settled blocks nothing', async () => {
  let phase = 'overlap'
  const hub = await copyUnderAWrite(['users', 'profiles', 'photos'], (writes) => {
    if (phase === 'settling') throw new Error('The target is away.')
    if (phase !== 'overlap' || !writes.some(({ table }) => table === 'main.users')) return
    if (writes.length === 1) phase = 'settling'
    throw rejected('Another row has its address for now.')
  })
  await hub.failing(/is away/)
  await hub.hub.stop()
  phase = 'restarted'
  await hub.restart()
  await expect.poll(hub.photos).toEqual([{ id: 1 }])
})
