import { inspect } from 'node:util'
import fc from 'fast-check'
import { describe, expect, test } from 'vitest'
import { tempDir } from '../support/basics.js'
import { caughtUp, MARKERS } from '../support/caught-up.js'
import { httpSource, ID, onePipeline } from '../support/configs.js'
import { startHub } from '../support/hub.js'
import { hubConfig, openPair, PAIRS } from '../support/pairs.js'
import { lacksPostgres, postgresTarget, usePostgres } from '../support/postgres.js'
import { courier, writeConfig } from '../support/process.js'
import { postgresValues } from '../support/values/postgres.js'
import { anySettings, applySettings, oddSettings } from '../support/values/settings.js'
import { sqliteValues } from '../support/values/sqlite.js'

const VALUES = { sqlite: sqliteValues, postgres: postgresValues }
const NANOSECONDS = '2026-01-01T00:00:00.123456789Z'

describe.skipIf(lacksPostgres('values'))('values in a table that the hub creates', () => {
  const server = usePostgres()

  /** A pair whose source has the table `t`. `start` runs the hub, and its `sync` returns the number of parked rows. */
  async function openCopy(dialects, schema, settings = { source: {}, target: {} }) {
    const dir = tempDir()
    const pair = await openPair(dialects, server, dir)
    for (const role of ['source', 'target']) {
      await applySettings(pair[role], settings[role])
      await pair[role].run(MARKERS)
    }
    await pair.source.run(schema)
    async function start() {
      const hub = await startHub(hubConfig(pair.pipeline(['t', 'markers'], { onRejected: 'park' })), { dir })
      const sync = async () => (await caughtUp(hub, pair, { allowParked: true }))[0].parked
      await sync()
      return { sync, stop: () => hub.hub.stop() }
    }
    return { ...pair, start }
  }

  /** Copies each cell in a row of its own, by snapshot and by stream, and describes those that did not arrive intact. */
  async function damagedCells(dialects, cells, settings) {
    const { setUp, columns, placeholder, mayReject, isSame } = VALUES[dialects.from]
    const definitions = columns.map((type, column) => `c${column} ${type}`)
    const schema = `${setUp}; CREATE TABLE t (id integer PRIMARY KEY, ${definitions})`
    const { source, target, start } = await openCopy(dialects, schema, settings)
    async function insertFrom(first) {
      await source.run('BEGIN')
      for (const [index, { column, value }] of cells.entries())
        await source.run(`INSERT INTO t (id, c${column}) VALUES (${first + index}, ${placeholder})`, [value])
      await source.run('COMMIT')
    }
    await insertFrom(0)
    const hub = await start()
    await insertFrom(cells.length)
    const parked = await hub.sync()
    await hub.stop()

    const copies = new Map((await target.rows('SELECT * FROM t')).map((row) => [Number(row.id), row]))
    const typeOf = columns.map((_, column) => `pg_typeof((NULL::t).c${column}) AS c${column}`)
    const [types] = target.dialect === 'postgres' ? await target.rows(`SELECT ${typeOf}`) : [{}]
    const damaged = new Map()
    for (const row of await source.rows('SELECT * FROM t ORDER BY id')) {
      const id = Number(row.id)
      const { column } = cells[id % cells.length]
      const cell = { column, stored: row[`c${column}`] }
      const copy = { dialect: target.dialect, value: copies.get(id)?.[`c${column}`], type: types[`c${column}`] }
      if (copies.has(id) ? await isSame(cell, copy, source) : mayReject(cell, target.dialect)) continue
      const result = copies.has(id) ? `became ${inspect(copy.value)}` : 'did not arrive'
      const line = `${columns[column] || 'no type'}: ${inspect(cell.stored)} ${result}`
      damaged.set(line, new Set(damaged.get(line)).add(id < cells.length ? 'snapshot' : 'stream'))
    }
    const missing = 2 * cells.length - copies.size
    return [
      ...[...damaged].map(([line, ways]) => `${line}, by ${[...ways].join(' and ')}`),
      ...(parked === missing ? [] : [`${missing} rows are missing, but ${parked} are parked`]),
    ]
  }

  describe.each(PAIRS)('$name', (dialects) => {
    const { from, to } = dialects
    const { awkward, arbitrary, mayReject } = VALUES[from]

    // From SQLite to PostgreSQL, finding the rejected rows takes some 2,000 transactions, which a busy machine slows severalfold.
    test('a value arrives unchanged, or is parked if the target has no place for it', {
      timeout: 240_000,
    }, async () => {
      expect(await damagedCells(dialects, awkward)).toEqual([])
    })

    test('no setting of either database changes a value', async () => {
      // Each rejection costs the lane several writes, and the test above covers those.
      const fitting = awkward.filter(({ column, value }) => !mayReject({ column, stored: value }, to))
      const cells = fc.array(arbitrary, { minLength: 40, maxLength: 40 })
      const settings = fc.record({ source: anySettings(from), target: anySettings(to) })
      const property = fc.asyncProperty(cells, settings, async (more, chosen) => {
        expect(await damagedCells(dialects, [...fitting, ...more], chosen)).toEqual([])
      })
      const examples = [[[], { source: oddSettings(from), target: oddSettings(to) }]]
      // A failure names the damaged values, so there is no need to shrink it.
      await fc.assert(property, { seed: 7, numRuns: 2, examples, endOnFailure: true, includeErrorInReport: true })
    })
  })

  test('the SQLite REAL 5.94 * 1.1 in a NUMERIC(10,2) column stays a REAL, and below 20', async () => {
    const { source, target, start } = await openCopy(
      { from: 'sqlite', to: 'sqlite' },
      'CREATE TABLE t (id integer PRIMARY KEY, v NUMERIC(10,2)); INSERT INTO t VALUES (1, 5.94 * 1.1)',
    )
    const hub = await start()
    await source.run('INSERT INTO t VALUES (2, 5.94 * 1.1)')
    await hub.sync()
    expect(await target.rows('SELECT v, typeof(v) AS class, v > 20 AS above FROM t')).toEqual(
      Array(2).fill({ v: 5.94 * 1.1, class: 'real', above: 0n }),
    )
  })

  test.for(['sqlite', 'postgres'])("SQLite text that isn't UTF-8 keeps its bytes in %s, or is parked", async (to) => {
    const insert = (...rows) =>
      `INSERT INTO t VALUES ${rows.map((row) => `(${row.map((hex) => `CAST(x'${hex}' AS TEXT)`)})`)}`
    // The last row of each holds a real U+FFFD, which is valid. It sorts before the bytes FE and FF, so a snapshot that
    // resumes from a decoded key never ends.
    const [copied, streamed] = ['61', '62'].map((first) => [
      [`${first}FE`, '31'],
      [`${first}FF`, '32'],
      [first, 'E9'],
      [`${first}EFBFBD`, 'EFBFBD'],
    ])
    const { source, target, start } = await openCopy(
      { from: 'sqlite', to },
      `CREATE TABLE t (k TEXT NOT NULL PRIMARY KEY, v TEXT); ${insert(...copied)}`,
    )
    const hub = await start()
    await source.run(insert(...streamed))
    const parked = await hub.sync()

    const hex = (name) => (to === 'sqlite' ? `hex(${name})` : `upper(encode(convert_to(${name}, 'UTF8'), 'hex'))`)
    const arrived = (await target.rows(`SELECT ${hex('k')} AS k, ${hex('v')} AS v FROM t`)).map(Object.values)
    expect([...copied, ...streamed]).toEqual(expect.arrayContaining(arrived))
    expect(arrived).toEqual(expect.arrayContaining([copied.at(-1), streamed.at(-1)]))
    expect(arrived.length + parked).toBe(8)
  })

  describe('a time with nanoseconds, sent over HTTP to PostgreSQL', () => {
    async function events(bindings, delivery = {}) {
      const database = await server.database()
      const source = httpSource([{ name: 'events', httpVerb: 'PUT', path: `/events/{${bindings[0].name}}`, bindings }])
      const target = postgresTarget(database, [{ source: 'shop.events', target: 'public.events' }], { delivery })
      return { database, config: onePipeline(source, [target]) }
    }
    const AT = { name: 'at', type: 'TIMESTAMP' }

    test('is stored to the microsecond', async () => {
      const { database, config } = await events([ID, AT], { onRejected: 'park' })
      const hub = await startHub(config)
      expect((await hub.send('PUT', '/shop/events/1', { at: NANOSECONDS })).status).toBe(202)
      await hub.drained()
      expect(await database.query('SELECT at FROM events')).toEqual([
        { at: expect.stringMatching(/^2026-01-01 00:00:00\.12345[67]\+00$/) },
      ])
    })

    test('makes `check` say that it will be', async () => {
      const { config } = await events([ID, AT])
      const { code, stdout, stderr } = await courier(writeConfig(tempDir(), config), 'check')
      expect({ code, output: stdout + stderr }).toEqual({ code: 0, output: expect.stringMatching(/microsecond/) })
    })

    test('is rejected in a key, where two times could become one', async () => {
      const { database, config } = await events([{ ...AT, location: 'PATH' }], { onRejected: 'park' })
      const hub = await startHub(config)
      for (const at of [NANOSECONDS, '2026-01-02T00:00:00.123456000Z']) await hub.send('PUT', `/shop/events/${at}`, {})
      await hub.drained()
      expect(await hub.parked('db')).toHaveLength(1)
      expect(await database.query('SELECT at FROM events')).toEqual([{ at: '2026-01-02 00:00:00.123456+00' }])
    })
  })
})
