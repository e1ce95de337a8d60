import { API_VERSION, definePlugin } from '../../sdk/index.js'
import { addColumnsSql, preflightSqlTarget, SQL_TARGET_SETTINGS, sqlTarget } from '../../sdk/sql/index.js'
import { asSource, asTarget, discoverTables, type SqliteTable } from './catalog.js'
import { cleanup } from './cleanup.js'
import { Connection } from './connection.js'
import { sqliteDialect } from './dialect.js'
import { loadDriver } from './driver.js'
import { locate } from './locate.js'
import { firstRows } from './snapshot.js'
import { openSource } from './source.js'
import { declaredType } from './values.js'

const path = { type: 'string', format: 'path', minLength: 1, description: 'The database file.' } as const

/** Loads the driver even when the file doesn't exist yet, so that the hub stops before it accepts a row. */
function discover(path: string): Promise<SqliteTable[]> {
  loadDriver()
  return discoverTables(path)
}

/** SQLite as a source, through triggers, and as a target. */
export default definePlugin({
  name: 'sqlite',
  apiVersion: API_VERSION,
  source: {
    settings: {
      type: 'object',
      required: ['path'],
      additionalProperties: false,
      properties: {
        path,
        pollIntervalMs: {
          type: 'integer',
          minimum: 1,
          maximum: 3600000,
          default: 50,
          description: 'How often the source reads its change log.',
        },
      },
    },
    evolves: true,
    locate,
    discover: async (settings) => (await discover(settings.path)).map(asSource),
    sample(settings, table) {
      const connection = new Connection(settings.path, 'look')
      return firstRows(connection, table).finally(() => connection.close())
    },
    open: openSource,
    cleanup,
  },
  target: {
    settings: {
      type: 'object',
      required: ['path'],
      additionalProperties: false,
      properties: { path, ...SQL_TARGET_SETTINGS },
    },
    evolves: true,
    serial: true,
    versions: true,
    compares: true,
    locate,
    addColumns: (table, columns) => addColumnsSql(table, columns, declaredType),
    discover: async (settings) => (await discover(settings.path)).map(asTarget),
    async advise(settings, { outlines }) {
      const connection = new Connection(settings.path, 'look')
      const faults = await preflightSqlTarget(sqliteDialect(connection), settings, outlines).finally(() =>
        connection.close(),
      )
      return { faults, warnings: [] }
    },
    async open(settings, host) {
      const connection = new Connection(settings.path, 'create')
      return { ...sqlTarget(sqliteDialect(connection), settings, host), close: async () => connection.close() }
    },
  },
})
