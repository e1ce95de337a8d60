import type { SettingsOf } from '../../sdk/index.js'
import { accessSchema } from './access-schema.js'

const name = {
  type: 'string',
  pattern: '^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}$',
  description: 'A name of up to 64 letters, digits and "_.-", starting with a letter or digit.',
} as const

const scalar = { type: ['string', 'number', 'boolean'] } as const

const tableName = (description: string) =>
  ({
    type: ['string', 'object'],
    minLength: 1,
    required: ['schema', 'table'],
    additionalProperties: false,
    properties: { schema: { type: 'string' }, table: { type: 'string' } },
    description,
  }) as const

const columnRule = {
  type: ['object', 'null'],
  'x-shorthand': 'from',
  additionalProperties: false,
  properties: {
    from: {
      type: ['string', 'array'],
      items: { type: 'string' },
      description: 'A source column. For `call`, a list of them.',
    },
    expr: { type: 'string', minLength: 1, description: 'A CEL expression.' },
    // It has no type, since a program that embeds the hub may give the function itself.
    call: { description: 'A function that a module exports: `./shape.js#tier`.' },
    type: {
      enum: ['text', 'integer', 'decimal', 'float', 'boolean', 'json', 'binary', 'date', 'timestamp', 'timestamptz'],
      description:
        "The type of what a `call` returns, or an `expr` takes out of JSON. Default: the target column's, or text.",
    },
    apply: {
      type: 'array',
      items: { enum: ['trim', 'lower', 'upper', 'sha256'] },
      description: 'Functions to apply, in order.',
    },
    ifNull: { ...scalar, description: 'What stands in for NULL.' },
    template: { type: 'string', description: 'Text with source columns in braces: `"{first} {last}"`.' },
    value: { type: ['string', 'number', 'boolean', 'null'], description: 'A constant.' },
    idOf: {
      type: 'string',
      minLength: 1,
      description:
        "Another entity's target table. The value is a key there, and the [id that the API gave it](http-ids.md#children) is sent.",
    },
  },
} as const

const condition = {
  type: 'object',
  required: ['column', 'op'],
  additionalProperties: false,
  properties: {
    column: { type: 'string', description: 'A source column.' },
    op: { enum: ['eq', 'ne', 'lt', 'le', 'gt', 'ge', 'in', 'isNull', 'notNull'], description: 'The comparison.' },
    value: { type: ['string', 'number', 'boolean', 'array'], items: scalar },
  },
} as const

export const entitySchema = {
  type: 'object',
  required: ['source', 'target'],
  additionalProperties: false,
  properties: {
    source: tableName(
      'The source table: `schema.table`, or `{ schema, table }`. A `*` in the first form makes a pattern.',
    ),
    target: tableName('The target table, written the same way.'),
    exclude: {
      type: 'array',
      items: { type: 'string', minLength: 1 },
      description: 'For a pattern: the tables to leave out, as `table` or `schema.table`, with `*`.',
    },
    columns: {
      type: 'object',
      additionalProperties: columnRule,
      description:
        'For each target column: a source column, a [rule](configuration.md#columns), or `null` to leave it unmapped.',
    },
    each: {
      type: 'string',
      minLength: 1,
      description: 'A JSON or array column, whose items become [child rows](mapping.md#child-rows).',
    },
    key: {
      type: 'array',
      minItems: 1,
      uniqueItems: true,
      items: { type: 'string', minLength: 1 },
      description: "The target columns that identify a row. Default: the table's key, or for a new table the source's.",
    },
    otherColumns: {
      type: 'string',
      enum: ['match', 'skip'],
      description:
        "`match` copies the source columns that `columns` doesn't mention by name, and `skip` leaves them out.",
    },
    operations: {
      type: 'array',
      minItems: 1,
      items: { enum: ['Insert', 'Update', 'Delete'] },
      default: ['Insert', 'Update', 'Delete'],
      description: 'The kinds of change to deliver. Default: all, or Delete for an endpoint that only deletes.',
    },
    filter: {
      type: ['array', 'string'],
      minLength: 1,
      items: condition,
      default: [],
      description: 'The rows to deliver: an [expression](mapping.md), or conditions that must all hold.',
    },
    snapshot: { type: 'boolean', default: true, description: 'Copy the existing rows first, as Inserts.' },
    version: {
      type: 'string',
      description: 'For database targets: a target column. A change with a lower value never overwrites the row.',
    },
    extraRows: {
      type: 'string',
      enum: ['report', 'delete', 'keep'],
      default: 'report',
      description:
        'What to do with [target rows that the source lacks](verify.md#extra-rows), as after a `TRUNCATE`: `report` (the default), `delete` or `keep`.',
    },
    lane: {
      ...name,
      default: 'main',
      description: `Entities in one lane are delivered in one order. ${name.description}`,
    },
  },
} as const

const deliverySchema = {
  type: 'object',
  additionalProperties: false,
  default: {},
  properties: {
    concurrency: {
      type: 'integer',
      minimum: 1,
      maximum: 1024,
      default: 1,
      description:
        'How many writes each lane may have under way. At 1 all changes stay in order, and above 1 those with the same key do.',
    },
    rateLimit: {
      type: 'number',
      exclusiveMinimum: 0,
      description: 'The most writes a second to this target, retries included.',
    },
    retry: {
      type: 'object',
      additionalProperties: false,
      default: {},
      properties: {
        minMs: { type: 'integer', minimum: 1, maximum: 3600000, default: 200, description: 'The first wait.' },
        maxMs: { type: 'integer', minimum: 1, maximum: 3600000, default: 30000, description: 'The longest wait.' },
      },
      description: 'The backoff between tries: from `minMs` (200) to `maxMs` (30000).',
    },
    onRejected: {
      enum: ['retry', 'park'],
      default: 'retry',
      description: 'Whether a rejected row blocks its lane and is retried, or is parked so that other rows go on.',
    },
    maxParked: {
      type: 'integer',
      minimum: 1,
      default: 10000,
      description: 'The most parked and held rows in a lane. At this number, the next one blocks the lane.',
    },
  },
} as const

export const tokensSchema = {
  type: 'array',
  description: 'Tokens that may call this source. Each is made once and kept across restarts.',
  items: {
    type: 'object',
    required: ['name', 'outputFile'],
    additionalProperties: false,
    properties: {
      name: { type: 'string', minLength: 1, description: "The token's name." },
      outputFile: {
        type: 'string',
        format: 'path',
        minLength: 1,
        description:
          'Where it is written (mode 0600), as JSON with `token`, `tokenId`, `name`, `pipelineId` and `agentId`.',
      },
      expiresInDays: {
        type: 'number',
        exclusiveMinimum: 0,
        maximum: 36500,
        description: 'How many days after its creation it expires.',
      },
      collections: {
        type: 'array',
        items: { type: 'string' },
        default: [],
        description: 'The collections that it is limited to. It is added to their allowlists.',
      },
      description: { type: 'string', description: 'A note for people, which the hub ignores.' },
    },
  },
} as const

const agent = {
  plugin: { type: 'string', minLength: 1, description: "A built-in name, an npm package or a file's relative path." },
  config: { type: 'object', default: {}, description: "The plugin's settings." },
} as const

const target = {
  type: 'object',
  required: ['name', 'plugin'],
  additionalProperties: false,
  properties: {
    name,
    ...agent,
    delivery: deliverySchema,
    startPaused: {
      type: 'boolean',
      description: 'When the target is first added, it is paused until `courier resume`.',
    },
    entities: { type: 'array', items: entitySchema, default: [] },
  },
} as const

export const pipelineSchema = {
  type: 'object',
  required: ['name', 'source'],
  additionalProperties: false,
  properties: {
    name,
    source: {
      type: 'object',
      required: ['plugin'],
      additionalProperties: false,
      properties: { name: { ...name, default: 'source' }, ...agent, tokens: tokensSchema },
    },
    targets: { type: 'array', items: target, default: [] },
  },
} as const

const clusterSchema = {
  type: 'object',
  required: ['postgres'],
  additionalProperties: false,
  description: 'Makes the hub a node of a [cluster](cluster.md).',
  properties: {
    postgres: {
      type: 'string',
      minLength: 1,
      writeOnly: true,
      description:
        'The database that holds the store and the queues: `postgres://user:password@primary,standby/database`.',
    },
    leaseMs: {
      type: 'integer',
      minimum: 1000,
      maximum: 600000,
      default: 5000,
      description:
        "How long a node that stops responding keeps its lanes. It is also the timeout of each statement in the cluster's database.",
    },
  },
} as const

export const hubSchema = {
  type: 'object',
  additionalProperties: false,
  properties: {
    $schema: { type: 'string' },
    dataDir: {
      type: 'string',
      minLength: 1,
      default: './data',
      description: 'The folder for queues, checkpoints and tokens.',
    },
    admin: {
      type: 'object',
      additionalProperties: false,
      default: {},
      properties: {
        enabled: { type: 'boolean', default: true, description: 'Whether the admin API is served. The CLI needs it.' },
        host: { type: 'string', minLength: 1, default: '127.0.0.1', description: 'The address to listen on.' },
        port: {
          type: 'integer',
          minimum: 0,
          maximum: 65535,
          default: 1717,
          description: 'The port to listen on. 0 takes any free one.',
        },
        tls: {
          type: 'object',
          required: ['keystorePath'],
          additionalProperties: false,
          description: 'A keystore: `keystorePath`, `keystorePassword` and `keyAlias`.',
          properties: {
            keystorePath: { type: 'string', format: 'path', description: 'A PKCS12, JKS or PEM file.' },
            keystorePassword: { type: 'string', writeOnly: true, description: 'Its password.' },
            keyAlias: { type: 'string', description: 'Which key, if it holds several.' },
          },
        },
        allowPlainHttp: { type: 'boolean', default: false, description: 'Listen beyond loopback without TLS.' },
      },
    },
    cluster: clusterSchema,
    allowEgress: {
      type: 'array',
      items: {
        type: 'string',
        pattern: '^(\\[[0-9A-Fa-f:.]+\\]|[^\\s:/@]+):\\d{1,5}$',
        description: 'Write it as host:port, such as 127.0.0.1:9000.',
      },
      default: [],
      description: 'Local destinations, as `host:port`, that HTTP targets may call.',
    },
    allowPaths: {
      type: 'array',
      items: { type: 'string', format: 'path', minLength: 1 },
      default: [],
      description: 'More files and folders that settings given through the admin API may [name](access.md#files).',
    },
    proxy: {
      type: 'string',
      minLength: 1,
      description:
        'The URL of a [proxy](http-target.md#proxies) for outbound HTTP, or `env` for `HTTPS_PROXY`, `HTTP_PROXY` and `NO_PROXY`.',
    },
    masking: {
      description: 'The columns whose values the hub [never shows](configuration.md#masking).',
      type: 'object',
      additionalProperties: false,
      default: {},
      properties: {
        columns: {
          type: 'array',
          items: { type: 'string', minLength: 1 },
          default: [],
          description: '`table.column` or `column` patterns, with `*`, whose values are shown as `********`.',
        },
      },
    },
    history: {
      description: 'How much [history](trace.md#the-history) the hub keeps for `courier trace`.',
      type: 'object',
      additionalProperties: false,
      default: {},
      properties: {
        hours: {
          type: 'number',
          minimum: 0,
          maximum: 87600,
          default: 24,
          description:
            'How long [`trace`](trace.md) remembers keys and outcomes. 0 turns the history off, and deletes it.',
        },
        maxMb: { type: 'number', minimum: 1, default: 256, description: 'Past this size, the oldest part goes first.' },
      },
    },
    shutdownTimeoutMs: {
      type: 'integer',
      minimum: 0,
      maximum: 3600000,
      default: 10000,
      description: 'How long requests and writes may take to finish when the hub or a lane stops.',
    },
    pipelines: { type: 'array', items: { type: 'object' }, default: [], description: 'The pipelines.' },
    resources: {
      type: 'object',
      additionalProperties: { type: 'object', additionalProperties: { type: 'array', items: { type: 'object' } } },
      default: {},
      description:
        "Collections and endpoints that are defined outside any agent's `config`, by plugin and kind. `courier export` writes those of the console here.",
    },
    access: accessSchema,
  },
} as const

export type HubConfig = SettingsOf<typeof hubSchema>
export type PipelineConfig = SettingsOf<typeof pipelineSchema>
export type EntityConfig = SettingsOf<typeof entitySchema>
export type DeliverySettings = SettingsOf<typeof deliverySchema>
export type DeclaredToken = SettingsOf<typeof tokensSchema>[number]
export type ColumnRule = NonNullable<SettingsOf<typeof columnRule>>
export type Condition = SettingsOf<typeof condition>
