import { type Column, invalid, type Operation, type Resource, type SettingsOf, type Table } from '../../../sdk/index.js'
import { suggest } from '../../../sdk/kit/index.js'
import {
  type Assembled,
  assemble,
  binding,
  bodyType,
  collectionId,
  described,
  force,
  plainTemplate,
  servedNames,
} from './common.js'
import { csvSchema } from './csv.js'
import { DEFAULT_SIZES } from './defaults.js'
import { outboundCollectionSchema } from './outbound-schema.js'
import { pollSchema } from './poll.js'
import { respondSchema, verifySchema } from './webhooks.js'

const outbound = outboundCollectionSchema.properties
const names = { type: 'array', items: { type: 'string' } } as const
const scalar = { type: ['string', 'number', 'boolean'] } as const

const inboundBindingSchema = {
  ...binding,
  properties: {
    ...binding.properties,
    maxLength: { type: 'integer', minimum: 1, description: 'STRING: the most code points. Default: 255.' },
    precision: { type: 'integer', minimum: 1, maximum: 1000, description: 'NUMBER: the most digits. Default: 18.' },
    scale: {
      type: 'integer',
      minimum: 0,
      maximum: 1000,
      description: 'NUMBER: how many of those are decimals. Default: 2.',
    },
    format: {
      enum: ['rfc3339', 'epochSeconds', 'epochMillis'],
      description: 'TIMESTAMP: how the request writes it. Default: `rfc3339`.',
    },
  },
} as const

const endpoint = {
  type: 'object',
  'x-aliases': { method: 'httpVerb', pathTemplate: 'path' },
  required: ['name'],
  additionalProperties: false,
  properties: {
    ...described,
    httpVerb: {
      enum: ['POST', 'PUT', 'PATCH', 'DELETE', 'GET'],
      default: 'POST',
      description: 'The verb. GET needs `table`.',
    },
    operation: {
      enum: ['CREATE', 'UPDATE', 'DELETE', 'READ', 'LIST'],
      'x-refused': { EXECUTE: 'Stored-procedure (EXECUTE) routes are not supported. Remove this endpoint.' },
      description: 'Default: CREATE for POST, UPDATE for PUT and PATCH, DELETE for DELETE, and READ or LIST for GET.',
    },
    path: {
      type: 'string',
      description: 'After the base path, with whole-segment `{placeholders}`. Default: `/` and the name.',
    },
    bodyType: {
      ...bodyType,
      enum: [...bodyType.enum, 'CSV'],
      description: 'How the body is parsed. Default: JSON, or NONE for a DELETE with no BODY binding.',
    },
    bindings: { type: 'array', items: inboundBindingSchema, default: [], description: "The row's columns." },
    keyBindings: {
      ...names,
      description: "The bindings that form the row's key. Default: the PATH bindings, or else `_seq`.",
    },
    operationBinding: { type: 'string', description: 'A STRING binding that holds Insert, Update or Delete.' },
    when: {
      type: 'object',
      required: ['equals'],
      additionalProperties: false,
      properties: {
        header: { type: 'string', minLength: 1, description: 'A header to look at.' },
        field: { type: 'string', minLength: 1, description: 'A body field to look at.' },
        equals: {
          type: ['string', 'number', 'boolean', 'array'],
          items: scalar,
          minItems: 1,
          description: 'A value, or a list of values.',
        },
      },
      description: 'Takes only matching requests, so that endpoints can share a route.',
    },
    bulk: { type: 'boolean', default: false, description: 'The body may be a JSON array or NDJSON.' },
    table: {
      type: 'object',
      required: ['agent', 'name'],
      additionalProperties: false,
      properties: {
        agent: {
          type: 'string',
          minLength: 1,
          description: 'A database agent: `NAME` in this pipeline, or `PIPELINE/NAME`.',
        },
        name: { type: 'string', minLength: 1, description: 'Its table, with the schema where that is needed.' },
      },
      description: '`{ agent, name }` makes it a SQL endpoint, which queues nothing.',
    },
    maxRows: { type: 'integer', minimum: 1, maximum: 10000, description: 'LIST: the largest `limit`. Default: 200.' },
    responseFields: {
      type: 'array',
      items: {
        type: ['string', 'object'],
        required: ['name'],
        additionalProperties: false,
        properties: {
          name: { type: 'string' },
          type: { enum: binding.properties.type.enum },
          description: described.description,
        },
      },
      description:
        'SQL endpoints: the columns that a response holds, as names or as `{ name, type, description }` for `openapi.json`. Default: all.',
    },
    dedupeBinding: {
      type: 'string',
      description: 'A binding that identifies each request, in place of `Idempotency-Key`.',
    },
    csv: csvSchema,
    respond: respondSchema,
    poll: pollSchema,
  },
} as const

export const inboundEndpointSchema = {
  ...endpoint,
  required: ['name', 'collectionId'],
  properties: { ...endpoint.properties, collectionId },
} as const

export const inboundCollectionSchema = {
  type: 'object',
  'x-aliases': { allowlistEnabled: 'allowlist' },
  required: ['name'],
  additionalProperties: false,
  properties: {
    ...described,
    basePath: { type: 'string', description: "The start of the URL's path. Default: the name." },
    allowlist: {
      type: 'boolean',
      description: 'Only listed tokens may call it. Default: on if `allowedTokenIds` has any.',
    },
    allowedTokenIds: {
      ...names,
      default: [],
      description: 'The tokens on the allowlist, in addition to those that name this collection.',
    },
    blockedTokenIds: { ...names, default: [], description: 'Tokens that may never call it.' },
    verify: verifySchema,
    baseUrl: {
      ...outbound.baseUrl,
      description: 'For endpoints with `poll`: an http or https URL, which may have a path.',
    },
    auth: { ...outbound.auth, description: 'For endpoints with `poll`: the credential, as in HTTP Target.' },
    tls: { ...outbound.tls, description: 'For endpoints with `poll`: certificates, as in HTTP Target.' },
  },
} as const

export const inboundBlockSchema = {
  type: 'object',
  additionalProperties: false,
  default: {},
  description: 'Collections, endpoints and tokens.',
  properties: {
    force,
    collections: {
      type: 'array',
      default: [],
      items: {
        ...inboundCollectionSchema,
        properties: {
          ...inboundCollectionSchema.properties,
          endpoints: { type: 'array', items: endpoint, default: [] },
        },
      },
    },
  },
} as const

export type InboundBinding = SettingsOf<typeof inboundBindingSchema>
export type InboundEndpoint = SettingsOf<typeof inboundEndpointSchema>
export type InboundCollection = SettingsOf<typeof inboundCollectionSchema>
export type ResponseField = Pick<InboundBinding, 'name'> & Partial<Pick<InboundBinding, 'type' | 'description'>>
export type Served = Assembled<InboundCollection, InboundEndpoint>

export const SEQUENCE_COLUMN = '_seq'

export const basePathOf = ({ basePath, name }: Pick<InboundCollection, 'basePath' | 'name'>): string =>
  (basePath ?? name).replace(/^\/+|\/+$/g, '')

/** With a leading slash and no trailing one, so the collection's own root is empty. */
export function pathOf({ path, name }: InboundEndpoint): string {
  return plainTemplate(`/${path ?? name}`)
    .replace(/^\/+/, '/')
    .replace(/\/$/, '')
}

/** Undefined for all columns. */
export function responseFieldsOf({ responseFields }: InboundEndpoint): ResponseField[] | undefined {
  const fields = responseFields as readonly (string | ResponseField)[] | undefined
  return fields?.length ? fields.map((field) => (typeof field === 'string' ? { name: field } : field)) : undefined
}

export function bodyTypeOf({
  bodyType,
  httpVerb,
  bindings,
}: InboundEndpoint): NonNullable<InboundEndpoint['bodyType']> {
  return (
    bodyType ??
    ((httpVerb === 'DELETE' || httpVerb === 'GET') && !bindings.some(({ location }) => location === 'BODY')
      ? 'NONE'
      : 'JSON')
  )
}

/** Whether one request may give several rows. */
export const isBulk = ({ bulk, bodyType }: InboundEndpoint): boolean => bulk || bodyType === 'CSV'

/** What a request does, unless an operation binding says. */
export function operationOf({ operation, httpVerb }: InboundEndpoint): Operation {
  const kind = operation ?? httpVerb
  return kind === 'CREATE' || kind === 'POST' ? 'Insert' : kind === 'DELETE' ? 'Delete' : 'Update'
}

export function sqlOperationOf(endpoint: InboundEndpoint): NonNullable<InboundEndpoint['operation']> {
  const byVerb = {
    POST: 'CREATE',
    PUT: 'UPDATE',
    PATCH: 'UPDATE',
    DELETE: 'DELETE',
    GET: pathOf(endpoint).includes('{') ? 'READ' : 'LIST',
  } as const
  return endpoint.operation ?? byVerb[endpoint.httpVerb]
}

/** The key's bindings. None means that rows are keyed by `_seq`. */
export function keyOf(endpoint: InboundEndpoint): readonly string[] {
  if (endpoint.keyBindings?.length) return endpoint.keyBindings
  // Keyed by its path, each POST to /devices/{id}/readings would overwrite the last, and so would each item of a bulk.
  const plain = operationOf(endpoint) === 'Insert' && endpoint.operationBinding === undefined
  if (plain && (isBulk(endpoint) || !pathOf(endpoint).endsWith('}'))) return []
  return endpoint.bindings.filter(({ location }) => location === 'PATH').map(({ name }) => name)
}

function columnOf(bound: InboundBinding): Column {
  const { name, type, required, maxLength, precision, scale } = { ...DEFAULT_SIZES, ...bound }
  const column = { name, nullable: !required }
  switch (type) {
    case 'STRING':
      return { ...column, type: 'text', maxLength, nativeType: `VARCHAR(${maxLength})` }
    case 'NUMBER':
      return { ...column, type: 'decimal', precision, scale, nativeType: `NUMERIC(${precision},${scale})` }
    case 'TEXT':
      return { ...column, type: 'text', nativeType: 'TEXT' }
    case 'FLOAT':
      return { ...column, type: 'float', nativeType: 'DOUBLE PRECISION' }
    case 'BOOLEAN':
      return { ...column, type: 'boolean', nativeType: 'BOOLEAN' }
    case 'JSON':
      return { ...column, type: 'json', nativeType: 'JSON' }
    case 'TIMESTAMP':
      return { ...column, type: 'timestamptz', nativeType: 'TIMESTAMP WITH TIME ZONE' }
  }
}

export function inboundTable(collection: InboundCollection, endpoint: InboundEndpoint): Table {
  const { name, bindings, operationBinding, httpVerb } = endpoint
  const key = keyOf(endpoint)
  const columns = bindings.map((bound) => ({
    ...columnOf(bound),
    ...(bound.name === operationBinding && { synthetic: true }),
  }))
  const operations: Operation[] = operationBinding
    ? ['Insert', 'Update', 'Delete']
    : endpoint.poll
      ? ['Insert', 'Update']
      : [operationOf(endpoint)]
  const sequence: Column = {
    name: SEQUENCE_COLUMN,
    type: 'decimal',
    precision: 18,
    scale: 0,
    nativeType: 'NUMERIC(18,0)',
    nullable: false,
    synthetic: true,
  }
  const alwaysSent = bindings.filter(({ required, defaultValue }) => required || (defaultValue ?? null) !== null)
  return {
    schema: collection.name,
    name,
    columns: key.length > 0 ? columns : [sequence, ...columns],
    key: key.length > 0 ? key : [SEQUENCE_COLUMN],
    operations,
    partialUpdates: httpVerb === 'PATCH' && operations.includes('Update'),
    deleteCarries: operationBinding ? key : alwaysSent.map((bound) => bound.name),
  }
}

/** The collections that a source serves: those that `inboundCollection` names, or else those of its own block. */
export function servedCollections(
  settings: { inboundCollection?: string | string[] | undefined; courier: { collections: { name: string }[] } },
  resources: readonly Resource[],
): Served[] {
  const all = assemble<InboundCollection, InboundEndpoint>('inbound', resources)
  const served = servedNames(settings).map((name) => {
    const found =
      all.find(({ id, collection }) => collection.name === name || id === name) ??
      all.find(({ collection }) => basePathOf(collection) === basePathOf({ name }))
    if (found) return found
    const known = all.map(({ collection }) => collection.name)
    throw invalid(
      `"inboundCollection" names "${name}", and there is no such inbound collection.${suggest(name, known)}`,
    )
  })
  return [...new Set(served)]
}
