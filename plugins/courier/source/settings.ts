import type { SettingsOf } from '../../../sdk/index.js'
import { DEFAULT_HOST, DEFAULT_PORT } from '../definitions/defaults.js'
import { inboundBlockSchema } from '../definitions/inbound.js'

const count = { type: 'integer', minimum: 1 } as const
const amount = { type: 'number', exclusiveMinimum: 0 } as const
const threads = { ...count, maximum: 64 } as const

export const sourceSettingsSchema = {
  type: 'object',
  additionalProperties: false,
  properties: {
    inboundPort: {
      type: 'integer',
      minimum: 0,
      maximum: 65535,
      default: DEFAULT_PORT,
      description: 'The port to listen on. 0 takes any free port.',
    },
    inboundBindHost: { type: 'string', minLength: 1, default: DEFAULT_HOST, description: 'The address to listen on.' },
    inboundPathPrefix: {
      type: 'string',
      pattern: '^/?([\\w.~-]+/?)?(?:(?<=/)[\\w.~-]+/?)*$',
      description: 'Goes before every base path, such as `/api-inbound`.',
    },
    inboundCollection: {
      type: ['string', 'array'],
      items: { type: 'string' },
      description:
        'The collection to serve, by name, id or base path, or a list. Default: those of its `courier` block.',
    },
    inboundTlsKeystorePath: {
      type: 'string',
      format: 'path',
      minLength: 1,
      description: 'A PKCS12, JKS or PEM file. Read again on reload.',
    },
    inboundTlsKeystorePassword: { type: 'string', writeOnly: true, description: 'Its password.' },
    inboundTlsKeyAlias: { type: 'string', description: 'Which key, if it holds several.' },
    inboundAllowPlainHttp: { type: 'boolean', default: false, description: 'Listen beyond loopback without TLS.' },
    serverThreads: {
      ...threads,
      default: 1,
      description: 'How many threads take requests. Use at most one for each core.',
    },
    acceptors: {
      ...threads,
      description: "Gluesync's setting for the same. The larger of the two applies.",
    },
    maxBodyKb: {
      ...count,
      maximum: 65536,
      description:
        'A body that is larger, before or after decompression, gets a 413. Default: 1024, and 25600 for most signed collections.',
    },
    requestTimeoutMs: {
      ...count,
      maximum: 3600000,
      default: 30000,
      description: 'A request that takes longer to arrive gets a 408.',
    },
    minBodyBytesPerSecond: {
      type: 'integer',
      minimum: 0,
      default: 1024,
      description: 'A body that arrives more slowly gets a 408, after 5 seconds.',
    },
    maxInFlight: { ...count, default: 4096, description: 'The most requests under way. More get a 503.' },
    maxInFlightMb: { ...amount, default: 256, description: 'The most memory for their bodies. More get a 503.' },
    maxEndpointBacklogMb: {
      ...amount,
      default: 2048,
      description: 'The most queued data for one endpoint. More gets a 503.',
    },
    maxBacklogMb: { ...amount, default: 8192, description: 'The most queued data in all. More gets a 503.' },
    minFreeDiskMb: {
      type: 'number',
      minimum: 0,
      default: 256,
      description: 'With less free disk space, requests get a 503.',
    },
    maxConnections: { ...count, default: 10000, description: 'Further connections are closed at once.' },
    acceptQueueSize: { ...count, default: 1024, description: 'Connections that may wait to be accepted.' },
    dedupeWindowHours: { ...amount, default: 24, description: 'How long a duplicate is recognised, at least.' },
    retainHours: {
      type: 'number',
      minimum: 0,
      maximum: 87600,
      default: 0,
      description:
        'How long after their acceptance delivered rows are kept for `resync --since`, while the limits leave room.',
    },
    courier: inboundBlockSchema,
  },
  dependencies: {
    inboundTlsKeystorePassword: ['inboundTlsKeystorePath'],
    inboundTlsKeyAlias: ['inboundTlsKeystorePath'],
  },
} as const

export type SourceSettings = SettingsOf<typeof sourceSettingsSchema>

/** Node can't pass a connection to another thread, so each thread that accepts also serves. */
export const threadCount = ({ serverThreads, acceptors = 1 }: SourceSettings): number =>
  Math.max(serverThreads, acceptors)
