import { join } from 'node:path'
import { expect, test } from 'vitest'
import { entityMask } from '../../../src/common/masking.js'
import { sql, tempDir, until } from '../../support/basics.js'
import { onePipeline, sqliteSource, sqliteTarget } from '../../support/configs.js'
import { startHub } from '../../support/hub.js'

async function parkedAndPreviewed(entities, columns) {
  const dir = tempDir()
  sql(
    join(dir, 'source.db'),
    `CREATE TABLE t (id INTEGER PRIMARY KEY, email TEXT, cards TEXT);
     INSERT INTO t VALUES (1, 'ada@example.com', '["4111-2222"]')`,
  )
  const target = sqliteTarget(entities, { delivery: { onRejected: 'park' } })
  const hub = await startHub(onePipeline(sqliteSource(), [target], { masking: { columns } }), { dir })
  const parked = await until(async () => (await hub.parked('db')).length > 0 && hub.parked('db'))
  const { json } = await hub.admin('POST', '/pipelines/p/agents/db/preview', {})
  expect(json).toHaveLength(entities.length)
  return JSON.stringify([parked, json, hub.logs])
}

const cards = (rule) => ({ source: 'main.t', target: 'main.cards', each: 'cards', columns: { card: rule } })

test("a column that is masked under its parent's name for it is hidden in the children's rows too", async () => {
  const parent = { source: 'main.t', target: 'main.people', columns: { contact: 'email' } }
  const shown = await parkedAndPreviewed([parent, cards({ expr: 'int(item)' })], ['people.contact'])
  expect(shown).toContain('4111-2222')
  expect(shown).not.toContain('ada@example.com')
})

test("a function's error is hidden if it reads a masked column, in whatever form it quotes that", async () => {
  const entities = [cards({ call: (card) => BigInt(card.replace('-', 'x')), from: 'item' })]
  const shown = await parkedAndPreviewed(entities, ['t.cards'])
  expect(shown).toContain('Its function threw: ********')
  expect(shown).not.toContain('4111')
  expect(await parkedAndPreviewed(entities, ['t.email'])).toContain('Cannot convert 4111x2222')
})

/** The column `email` is masked only as `contact`, its name in another target. */
async function maskedElsewhere(entity) {
  const dir = tempDir()
  sql(join(dir, 'source.db'), "CREATE TABLE t (email TEXT PRIMARY KEY); INSERT INTO t VALUES ('ada@example.com')")
  const people = { source: 'main.t', target: 'main.people', columns: { contact: 'email' } }
  const targets = [
    sqliteTarget([{ source: 'main.t', target: 'main.copy', ...entity }], { config: { path: 'copy.db' } }),
    sqliteTarget([people], { name: 'other', config: { path: 'other.db' } }),
  ]
  return startHub(onePipeline(sqliteSource(), targets, { masking: { columns: ['people.contact'] } }), { dir })
}

test("a column that is masked under another target's name for it is hidden in a lane's error", async () => {
  const hub = await maskedElsewhere({ columns: { email: 'email', number: { call: BigInt, from: 'email' } } })
  const error = await until(async () => (await hub.entities()).find((entity) => entity.error)?.error)
  expect(error).toContain('********')
  expect(JSON.stringify([await hub.entities(), hub.logs])).not.toContain('ada@example.com')
})

test("a key that is masked under another target's name for it is hidden in a verify report", async () => {
  const running = await maskedElsewhere({})
  await running.drained()
  sql(join(running.dir, 'copy.db'), "INSERT INTO copy VALUES ('bob@example.com')")
  const [{ extra }] = await running.hub.verify('p', 'db')
  expect(extra.keys).toEqual([{ email: '********' }])
})

test('a column is known as an input however column() is written', () => {
  const entity = { source: 's.t', target: 's.u', columns: { secret: { expr: '"a b".column() + column("c d")' } } }
  expect(['a b', 'c d', 'e'].filter(entityMask(['secret'], entity))).toEqual(['a b', 'c d'])
})
