import { API_VERSION, definePlugin } from '../../sdk/index.js'
import { withSession } from '../../sdk/kit/postgres.js'
import { addColumnsSql, SQL_TARGET_SETTINGS } from '../../sdk/sql/index.js'
import { asSource, asTarget, columnType, readTables } from './catalog.js'
import { cleanup } from './cleanup.js'
import { locate } from './locate.js'
import { firstRows } from './snapshot.js'
import { openSource, preflightSource } from './source.js'
import { openTarget, preflightTarget } from './target.js'

const duration = { type: 'integer', minimum: 10, maximum: 3600000 } as const

const connection = {
  url: {
    type: 'string',
    writeOnly: true,
    'x-file-parameters': ['sslrootcert', 'sslcrl', 'sslcert', 'sslkey'],
    description:
      '`postgres://user:password@host:5432/database`. What it leaves out comes from the `PG*` variables, as in libpq.',
  },
  timeoutMs: {
    ...duration,
    default: 60000,
    description: 'How long the hub waits for a response from the server before it replaces the connection.',
  },
} as const

/** PostgreSQL as a source, through logical replication, and as a target. */
export default definePlugin({
  name: 'postgres',
  apiVersion: API_VERSION,
  source: {
    settings: {
      type: 'object',
      additionalProperties: false,
      properties: {
        ...connection,
        checkIntervalMs: {
          ...duration,
          default: 5000,
          description:
            'How often the source looks for migrations of its tables, and checks that they are still published.',
        },
      },
    },
    evolves: true,
    clusters: true,
    locate,
    discover: async (settings) => (await withSession(settings, readTables)).map(asSource),
    advise: preflightSource,
    sample: firstRows,
    open: async (settings, host) => openSource(settings, host),
    cleanup,
  },
  target: {
    settings: { type: 'object', additionalProperties: false, properties: { ...connection, ...SQL_TARGET_SETTINGS } },
    evolves: true,
    clusters: true,
    serial: true,
    versions: true,
    compares: true,
    locate,
    addColumns: (table, columns) => addColumnsSql(table, columns, columnType),
    discover: async (settings) => (await withSession(settings, readTables)).map(asTarget),
    advise: preflightTarget,
    open: async (settings, host) => openTarget(settings, host),
  },
})
