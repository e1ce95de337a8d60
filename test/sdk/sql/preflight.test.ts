import { describe, expect, test } from 'vitest'
import { checkConfig } from '../../../src/index.js'
import { tempDir } from '../../support/basics.js'
import { onePipeline } from '../../support/configs.js'
import { startHub } from '../../support/hub.js'
import { openPair, PAIRS } from '../../support/pairs.js'
import { follows, notFollowed, tables } from '../../support/patterns.js'
import { lacksPostgres, usePostgres } from '../../support/postgres.js'

const [SQLITE, TO_POSTGRES] = PAIRS
const family = (action) => `CREATE TABLE a (id integer PRIMARY KEY);
  CREATE TABLE b (id integer PRIMARY KEY, a integer REFERENCES a ON DELETE CASCADE);
  CREATE TABLE c (id integer PRIMARY KEY, b integer REFERENCES b ${action})`

describe.skipIf(lacksPostgres('what a database target refuses'))('what a database target refuses', () => {
  const server = usePostgres()

  async function open(dialects, sourceSchema, targetSchema) {
    const dir = tempDir()
    const { source, target } = await openPair(dialects, server, dir)
    await source.run(sourceSchema)
    await target.run(targetSchema)
    function configOf(lanes, config = {}) {
      const entities = Object.entries(lanes).map(([name, lane]) => ({
        source: `main.${name}`,
        target: `${target.schema}.${name}`,
        lane,
      }))
      const agent = target.asTarget(entities, {})
      return onePipeline(source.asSource, [{ ...agent, config: { ...agent.config, ...config } }])
    }
    const errorsOf = async (...args) => (await checkConfig({ config: configOf(...args), baseDir: dir })).outages
    return { dir, target, configOf, errorsOf }
  }

  test.for([
    [SQLITE, 'CREATE VIEW t AS SELECT 1 AS id'],
    [
      TO_POSTGRES,
      'CREATE TABLE root (id integer, note text) PARTITION BY RANGE (id); CREATE TABLE t PARTITION OF root DEFAULT',
    ],
  ])('check names a target that is no ordinary table: %#', async ([dialects, schema]) => {
    const { errorsOf } = await open(dialects, tables('t'), schema)
    expect(await errorsOf({ t: 'main' })).toEqual([expect.stringContaining('is a view, a partition')])
  })

  test.for([SQLITE, TO_POSTGRES])('deletions may not cascade into another lane, $name', async (dialects) => {
    const { dir, configOf, errorsOf } = await open(dialects, family(''), family('ON DELETE CASCADE'))
    const [apart, application] = [{ a: 'one', c: 'two' }, { applyAs: 'application' }]
    const refusal = /Deletions from \w+\.a cascade to \w+\.c, which another lane writes/
    expect(await errorsOf(apart, application)).toEqual([expect.stringMatching(refusal)])
    expect(await errorsOf({ a: 'one', c: 'one' }, application)).toEqual([])
    expect(await errorsOf(apart, { applyAs: 'replica' })).toEqual([])
    await (await startHub(configOf(apart, application), { dir })).failing(refusal)
  })

  test.for([SQLITE, TO_POSTGRES])("a foreign key that doesn't cascade may join two lanes, $name", async (dialects) => {
    const { errorsOf } = await open(dialects, family(''), family(''))
    expect(await errorsOf({ a: 'one', b: 'one', c: 'two' }, { applyAs: 'application' })).toEqual([])
  })

  test('under a pattern, the tables that are joined to one which lacks a GRANT point to that one', async () => {
    const schema = 'CREATE TABLE a (id integer PRIMARY KEY); CREATE TABLE b (id integer PRIMARY KEY REFERENCES a)'
    const grants = 'CREATE ROLE joined LOGIN; GRANT ALL ON SCHEMA public TO joined; GRANT ALL ON a, b TO joined'
    const { dir, target, configOf } = await open(TO_POSTGRES, `${schema}; ${tables('z')}`, `${schema}; ${grants}`)
    const config = configOf({ '*': 'main' }, { url: server.url(target.name, 'joined') })
    const hub = await startHub(config, { dir })
    const reasons = await notFollowed(hub, { 'main.a': /GRANT/, 'main.b': /^It depends on main.a/ })
    await target.run(/GRANT.*;/.exec(reasons['main.a'])[0])
    await hub.hub.reload({ config })
    await follows(hub, 'main.a', 'main.b', 'main.z')
  })
})
