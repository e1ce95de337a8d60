import { join } from 'node:path'
import { expect, test } from 'vitest'
import { sql, tempDir } from '../../support/basics.js'
import { onePipeline, sqliteSource, sqliteTarget } from '../../support/configs.js'
import { startHub } from '../../support/hub.js'
import { follows, notFollowed, tables } from '../../support/patterns.js'

const PEOPLE =
  "CREATE TABLE people (id integer PRIMARY KEY, name text, ssn text); INSERT INTO people VALUES (1, 'a', 'secret')"
const RENAME = 'ALTER TABLE people RENAME TO persons; ALTER TABLE persons RENAME ssn TO tax_id'

const configOf = (columns, masks = [], exclude = undefined) => ({
  ...onePipeline(sqliteSource(), [sqliteTarget([{ source: 'main.*', target: 'main.*', columns, exclude }])]),
  masking: { columns: masks },
})

async function start(config) {
  const dir = tempDir()
  const [source, target] = ['source.db', 'target.db'].map((name) => (text) => sql(join(dir, name), text))
  source(PEOPLE)
  const hub = await startHub(config, { dir })
  await follows(hub, 'main.people')
  return { hub, source, target }
}

test('a column that is left out stays out when it is renamed with its table, also after the old copy is dropped', async () => {
  const { hub: first, source, target } = await start(configOf({ ssn: null }))
  await first.hub.stop()
  source(RENAME)
  let hub = await first.restart()
  const refusal = /hidden "ssn" would come through as "tax_id". .* set it to null/
  await notFollowed(hub, { 'main.people': /dropped or renamed/, 'main.persons': refusal })
  target('DROP TABLE people')
  hub = await hub.restart()
  await notFollowed(hub, { 'main.persons': refusal })
  hub = await hub.restart()
  await notFollowed(hub, { 'main.persons': refusal })
  await hub.hub.reload({ config: configOf({ ssn: null, tax_id: null }) })
  await follows(hub, 'main.persons')
  expect(target('SELECT * FROM persons')).toEqual([{ id: 1, name: 'a' }])
})

test.each([
  ['a masked column is renamed with its table', RENAME, 'ssn', 'tax_id'],
  ['the table that a mask names is renamed', 'ALTER TABLE people RENAME TO persons', 'people.ssn', 'persons.ssn'],
])('the new table waits for a mask when %s', async (_, migration, mask, added) => {
  const { hub: first, source } = await start(configOf(undefined, [mask]))
  await first.hub.stop()
  source(migration)
  const hub = await first.restart()
  await notFollowed(hub, { 'main.people': /dropped or renamed/, 'main.persons': /add it to "masking.columns"/ })
  await hub.hub.reload({ config: configOf(undefined, [mask, added]) })
  await follows(hub, 'main.persons')
})

test("a migration's copy of a table is refused while the old one is still there, and an unlike table is not", async () => {
  const { hub: first, source } = await start(configOf({ ssn: null }))
  await first.hub.stop()
  source(`CREATE TABLE persons (id integer PRIMARY KEY, name text, tax_id text); ${tables('other')}`)
  const hub = await first.restart()
  await notFollowed(hub, { 'main.persons': /may be main.people/ })
  await follows(hub, 'main.other', 'main.people')
})

test('an excluded table is not copied under a new name, but flows once it is no longer excluded', async () => {
  const config = configOf(undefined, [], ['secret*', 'keys'])
  const { hub, source } = await start(config)
  source(`${tables('secrets')}; CREATE TABLE keys (id integer PRIMARY KEY, pem text)`)
  await hub.hub.reload({ config })
  source('ALTER TABLE secrets RENAME TO old_secrets')
  await hub.hub.reload({ config: configOf(undefined, [], ['secret*']) })
  await notFollowed(hub, { 'main.old_secrets': /columns of main.secrets, which is excluded/ })
  await follows(hub, 'main.keys', 'main.people')
})
