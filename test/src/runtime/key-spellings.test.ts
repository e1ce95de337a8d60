import { describe, expect, test } from 'vitest'
import { onePipeline, sqliteTarget } from '../../support/configs.js'
import { startHub } from '../../support/hub.js'
import { lacksPostgres, postgresSource, usePostgres } from '../../support/postgres.js'

const UUID = 'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'
/** Each type, with a value as a trace shows it, and other ways to write that. */
const KEYS = {
  uuid: [UUID, UUID.replaceAll('-', ''), `{${UUID.toUpperCase()}}`],
  bytea: ['3q2+7w==', '\\xdeadbeef', 'DEADBEEF', "X'DEADBEEF'", '0xdeadbeef'],
  'char(5)': ['ab   ', 'ab'],
  timestamp: ['2027-01-01T10:00:00.5', '2027-01-01 10:00:00.500'],
  timestamptz: ['2027-01-01T09:00:00.25Z', '2027-01-01 10:00:00.25+01', '2027-01-01 14:30:00.250 +0530'],
}

describe.skipIf(lacksPostgres('keys as people write them'))('keys as people write them', () => {
  const server = usePostgres()

  test('each spelling is traced and sent again, and so is the key that a trace shows', async () => {
    const tables = Object.entries(KEYS).map(([type, spellings], place) => ({ name: `t${place}`, type, spellings }))
    const database = await server.database()
    for (const { name, type, spellings } of tables) {
      await database.query(`CREATE TABLE ${name} (id ${type} PRIMARY KEY)`)
      await database.query(`INSERT INTO ${name} VALUES ($1)`, [spellings[1]])
    }
    const entities = tables.map(({ name }) => ({ source: `public.${name}`, target: `main.${name}` }))
    const { hub, drained } = await startHub(onePipeline(postgresSource(database), [sqliteTarget(entities)]))
    await drained()
    for (const { name, spellings } of tables) {
      const table = `public.${name}`
      for (const id of spellings) {
        expect(await hub.resync('p', 'db', { table, key: { id } }), id).toMatchObject({ rows: 1 })
        const { changes } = await hub.trace('p', { table, key: { id } })
        expect(changes.at(-1), id).toMatchObject({ key: { id: spellings[0] }, state: 'delivered' })
      }
    }
    await expect(hub.trace('p', { table: 'public.t1', key: { id: 'dead beef' } })).rejects.toThrow(/in hex or Base64/)
  })
})
