import { isArrayStep } from '../../http/json-layout.js'
import { groupBy, placeholdersOf, WHOLE_BODY, wireName } from '../definitions/common.js'
import { DEFAULT_SIZES, DEFAULT_TIMESTAMP_FORMAT } from '../definitions/defaults.js'
import {
  basePathOf,
  bodyTypeOf,
  type InboundBinding,
  type InboundCollection,
  type InboundEndpoint,
  pathOf,
  responseFieldsOf,
  type Served,
  sqlOperationOf,
} from '../definitions/inbound.js'
import { acceptedStatuses } from './senders/sender.js'

type Schema = Record<string, unknown>

const RESPONSES = {
  202: {
    description: 'The row is on disk.',
    content: {
      'application/json': {
        schema: {
          type: 'object',
          required: ['sequence'],
          properties: { sequence: { type: 'integer' }, count: { type: 'integer' } },
        },
      },
    },
  },
  default: {
    description: 'Refused. Only after a 503 may the row have been stored all the same.',
    content: { 'application/problem+json': {} },
  },
}

/** A collection as an OpenAPI 3.1 document. */
export function describeCollection({ collection, endpoints }: Served, prefix: string): object {
  const paths: Record<string, Schema> = {}
  for (const sharing of groupBy(endpoints, (endpoint) => `${endpoint.httpVerb} ${pathOf(endpoint)}`).values()) {
    const endpoint = sharing[0] as InboundEndpoint
    const path = pathOf(endpoint) || '/'
    paths[path] = { ...paths[path], [endpoint.httpVerb.toLowerCase()]: describeRoute(collection, sharing) }
  }
  return {
    openapi: '3.1.0',
    info: { title: collection.name, description: collection.description, version: '1' },
    servers: [{ url: `${prefix}/${basePathOf(collection)}` }],
    paths,
    ...(!collection.verify && {
      security: [{ token: [] }],
      components: { securitySchemes: { token: { type: 'http', scheme: 'bearer' } } },
    }),
  }
}

function describeRoute(collection: InboundCollection, sharing: readonly InboundEndpoint[]): Schema {
  const outside = sharing.flatMap(({ bindings }) => bindings).filter(({ location }) => location !== 'BODY')
  const parameters = outside.map((bound) => ({
    name: wireName(bound),
    in: bound.location.toLowerCase(),
    required: bound.location === 'PATH' || (sharing.length === 1 && isNeeded(bound)),
    schema: valueSchema(bound),
  }))
  const [first] = sharing
  const unbound = first?.table
    ? placeholdersOf(pathOf(first)).filter((name) => !parameters.some((known) => known.name === name))
    : []
  const paging = first?.table && sqlOperationOf(first) === 'LIST' ? ['limit', 'cursor'] : []
  for (const name of [...unbound, ...paging]) {
    const inPath = unbound.includes(name)
    parameters.push({ name, in: inPath ? 'path' : 'query', required: inPath, schema: { type: 'string' } })
  }
  const content: Record<string, { schema: Schema }> = {}
  for (const endpoint of sharing.filter((candidate) => bodyTypeOf(candidate) !== 'NONE')) {
    if (bodyTypeOf(endpoint) === 'CSV') {
      const file = { type: 'string', contentMediaType: 'text/csv' }
      content['text/csv'] = { schema: file }
      content['multipart/form-data'] = { schema: { type: 'object', required: ['file'], properties: { file } } }
      continue
    }
    const type = bodyTypeOf(endpoint) === 'JSON' ? 'application/json' : 'application/x-www-form-urlencoded'
    const [known, schema] = [content[type]?.schema, bodySchema(endpoint)]
    content[type] = { schema: known ? { anyOf: [known, schema] } : schema }
  }
  return {
    operationId: sharing.map(({ name }) => name).join('_'),
    description: sharing[0]?.description,
    tags: sharing[0]?.tags,
    parameters: [...new Map(parameters.map((parameter) => [`${parameter.in} ${parameter.name}`, parameter])).values()],
    requestBody: Object.keys(content).length > 0 ? { content } : undefined,
    responses: first?.table
      ? {
          '2XX': { description: 'The row, or for a list `items` and `next`.', content: rowContent(first) },
          default: RESPONSES.default,
        }
      : queuedResponses(collection, sharing),
  }
}

function queuedResponses(collection: InboundCollection, sharing: readonly InboundEndpoint[]): Schema {
  const responses: Record<string, Schema> = {}
  const stored = RESPONSES[202]
  for (const endpoint of sharing)
    for (const status of acceptedStatuses(collection, endpoint))
      responses[status] = status === 202 && !endpoint.respond ? stored : { description: stored.description }
  const [first] = sharing
  if (first?.when) {
    // A request that no endpoint takes gets what its sender or the route's first endpoint asks for, or else a 200.
    const [usual = 202] = acceptedStatuses(collection, first)
    const status = usual === 202 && !first.respond ? 200 : usual
    const ignored = 'it matched no "when" and was ignored.'
    responses[status] = {
      description: responses[status] ? `The row is on disk, or ${ignored}` : `Nothing is stored: ${ignored}`,
    }
  }
  return { ...responses, default: RESPONSES.default }
}

function rowContent(endpoint: InboundEndpoint): Schema | undefined {
  const fields = responseFieldsOf(endpoint)?.map(({ name, type, description }) => {
    const schema = type && valueSchema({ name, type, location: 'BODY', required: false })
    return [name, { type: schema?.type, description }]
  })
  const row = fields && { type: 'object', properties: Object.fromEntries(fields) }
  const list = { type: 'object', properties: { items: { type: 'array', items: row }, next: {} } }
  return row && { 'application/json': { schema: sqlOperationOf(endpoint) === 'LIST' ? list : row } }
}

function bodySchema(endpoint: InboundEndpoint): Schema {
  const nests = bodyTypeOf(endpoint) === 'JSON'
  const fields = endpoint.bindings
    .filter((bound) => bound.location === 'BODY' && wireName(bound) !== WHOLE_BODY)
    .map((bound) => ({ bound, steps: nests ? wireName(bound).split('.') : [wireName(bound)] }))
  const row = nested(fields, endpoint.httpVerb !== 'PATCH')
  return endpoint.bulk ? { anyOf: [row, { type: 'array', items: row }] } : row
}

function nested(fields: readonly { bound: InboundBinding; steps: readonly string[] }[], requires: boolean): Schema {
  const leaf = fields.find(({ steps }) => steps.length === 0)
  if (leaf) return valueSchema(leaf.bound)
  const names = [...new Set(fields.map(({ steps: [first = ''] }) => first))]
  const under = (name: string): typeof fields =>
    fields.filter(({ steps }) => steps[0] === name).map(({ bound, steps }) => ({ bound, steps: steps.slice(1) }))
  if (names.length > 0 && names.every(isArrayStep)) {
    const length = Math.max(...names.map(Number)) + 1
    const item = (index: number): Schema =>
      names.includes(String(index)) ? nested(under(String(index)), requires) : {}
    return { type: 'array', prefixItems: Array.from({ length }, (_, index) => item(index)) }
  }
  return {
    type: 'object',
    required: names.filter((name) => requires && under(name).some(({ bound }) => isNeeded(bound))),
    properties: Object.fromEntries(names.map((name) => [name, nested(under(name), requires)])),
  }
}

function isNeeded({ required, defaultValue = null }: InboundBinding): boolean {
  return required && defaultValue === null
}

function valueSchema(bound: InboundBinding): Schema {
  const {
    type,
    required,
    description,
    maxLength,
    scale,
    format = DEFAULT_TIMESTAMP_FORMAT,
  } = { ...DEFAULT_SIZES, ...bound }
  const schemas: Record<InboundBinding['type'], Schema> = {
    STRING: { type: 'string', maxLength },
    TEXT: { type: 'string' },
    NUMBER: { type: scale === 0 ? 'integer' : 'number' },
    FLOAT: { type: 'number', format: 'double' },
    BOOLEAN: { type: 'boolean' },
    JSON: {},
    TIMESTAMP: format === 'rfc3339' ? { type: 'string', format: 'date-time' } : { type: 'number' },
  }
  const schema = schemas[type]
  return { ...schema, description, ...(!required && type !== 'JSON' && { type: [schema.type, 'null'] }) }
}
