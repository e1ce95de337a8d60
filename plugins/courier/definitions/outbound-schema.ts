import type { SettingsOf } from '../../../sdk/index.js'
import { tlsSchema } from '../../http/tls.js'
import { bodyType, collectionId, binding as commonBinding, described, force } from './common.js'
import { answers, batch, remoteId, routeBatch, status } from './outbound-responses.js'

const secret = { type: 'string', minLength: 1, writeOnly: true } as const
const httpVerb = { enum: ['GET', 'POST', 'PUT', 'PATCH', 'DELETE', 'HEAD', 'OPTIONS'] } as const
const spellings = { method: 'httpVerb', path: 'pathTemplate' } as const

const contentType = { type: 'string', pattern: '^[!-~][ -~]*$' } as const

const binding = {
  ...commonBinding,
  properties: {
    ...commonBinding.properties,
    whenNull: {
      enum: ['sendNull', 'sendEmpty', 'omit', 'omitOnInsert'],
      description: 'What NULL becomes in a body. Default: `null` in JSON, and left out of a form.',
    },
    style: {
      enum: ['deepObject', 'repeat', 'comma'],
      description: 'How a form or a query holds a dotted name, an array or a JSON value.',
    },
  },
} as const

const route = {
  type: 'object',
  'x-aliases': spellings,
  additionalProperties: false,
  properties: {
    httpVerb,
    pathTemplate: { type: 'string' },
    bodyType,
    contentType,
    bindings: { type: 'array', items: { type: 'string' } },
    batch: routeBatch,
  },
} as const

const endpoint = {
  type: 'object',
  'x-aliases': spellings,
  required: ['name'],
  additionalProperties: false,
  properties: {
    ...described,
    httpVerb: { ...httpVerb, default: 'POST', description: 'The verb.' },
    pathTemplate: {
      type: 'string',
      description: 'After the base URL. Takes `{binding}` and `{__operation}`. Default: `/` and the name.',
    },
    bodyType: { ...bodyType, description: 'Default: JSON for POST, PUT and PATCH, and else NONE.' },
    headers: {
      type: 'array',
      default: [],
      items: {
        type: 'object',
        'x-aliases': { value: 'valueTemplate' },
        required: ['name'],
        additionalProperties: false,
        properties: {
          name: { type: 'string' },
          valueTemplate: { type: 'string', writeOnly: true, default: '' },
          description: described.description,
        },
      },
      description: 'More headers, each with a `name` and a `valueTemplate`. The values count as secrets.',
    },
    contentType: {
      ...contentType,
      description: "A `Content-Type` in place of the body type's own, such as `application/merge-patch+json`.",
    },
    bindings: { type: 'array', items: binding, default: [], description: 'The columns. PATH bindings are the key.' },
    operationField: {
      type: ['string', 'null'],
      minLength: 1,
      description:
        'The field that holds Insert, Update or Delete. `null` leaves it out. Default: `operation` in JSON, and none in a form.',
    },
    whenAbsent: {
      enum: ['sendNull', 'omit'],
      description: 'What becomes of an optional BODY binding that nothing supplies. Default: `omit` for PATCH.',
    },
    routes: {
      type: 'object',
      'x-aliases': {
        insert: 'Insert',
        update: 'Update',
        delete: 'Delete',
        INSERT: 'Insert',
        UPDATE: 'Update',
        DELETE: 'Delete',
      },
      additionalProperties: false,
      properties: { Insert: route, Update: route, Delete: route },
      description:
        'Another `httpVerb`, `pathTemplate`, `bodyType`, `contentType`, `bindings` or `batch` for each operation.',
    },
    remoteId,
    batch,
    answers,
  },
} as const

export const outboundEndpointSchema = {
  ...endpoint,
  required: ['name', 'collectionId'],
  properties: { ...endpoint.properties, collectionId },
} as const

export const outboundCollectionSchema = {
  type: 'object',
  required: ['name', 'baseUrl'],
  additionalProperties: false,
  properties: {
    ...described,
    baseUrl: { type: 'string', description: 'An http or https URL, which may have a path.' },
    auth: {
      type: 'object',
      'x-shorthand': 'type',
      required: ['type'],
      additionalProperties: false,
      properties: {
        type: {
          enum: ['None', 'Basic', 'Bearer', 'ApiKey', 'OAuth2'],
          'x-null': 'None',
          description: 'The kind of credential.',
        },
        username: { type: 'string', description: 'Basic: the user name.' },
        password: { type: 'string', writeOnly: true, description: 'Basic: the password.' },
        token: { ...secret, description: 'Bearer: the token.' },
        location: { enum: ['HEADER', 'QUERY'], description: 'ApiKey: where the key is sent. Default: HEADER.' },
        name: { type: 'string', minLength: 1, description: 'ApiKey: the header or parameter.' },
        value: { ...secret, description: 'ApiKey: the key.' },
        tokenUrl: { type: 'string', description: 'OAuth2: the token endpoint.' },
        grant: {
          enum: ['client_credentials', 'refresh_token'],
          description: 'OAuth2: the grant type. Default: client_credentials.',
        },
        refreshToken: { ...secret, description: 'OAuth2: the first token of the grant `refresh_token`.' },
        clientAuth: {
          enum: ['basic', 'body'],
          description: "OAuth2: where the client's id and secret go. Default: whichever works.",
        },
        clientId: { type: 'string', minLength: 1, description: "OAuth2: the client's id." },
        clientSecret: { ...secret, description: "OAuth2: the client's secret." },
        scope: { type: 'string', description: 'OAuth2: the scopes to ask for.' },
        params: {
          type: 'object',
          additionalProperties: secret,
          description: 'OAuth2: more fields for the token request.',
        },
        refreshOn: {
          ...status,
          type: ['integer', 'array'],
          items: status,
          description: 'OAuth2: the statuses that mean an expired token. Default: 401.',
        },
      },
      description: 'The credential.',
    },
    sign: {
      type: 'object',
      required: ['secret'],
      additionalProperties: false,
      properties: { secret: { ...secret, description: 'Base64 text, usually after `whsec_`.' } },
      description: 'Adds Standard Webhooks headers.',
    },
    tls: tlsSchema,
  },
} as const

export const timeoutSettings = {
  connectTimeoutMs: {
    type: 'integer',
    minimum: 1,
    maximum: 3600000,
    default: 10000,
    description: 'The time limit for connecting, TLS included.',
  },
  requestTimeoutMs: {
    type: 'integer',
    minimum: 1,
    maximum: 3600000,
    default: 30000,
    description: 'The time limit for a request and its whole response.',
  },
} as const

export const targetSettingsSchema = {
  type: 'object',
  additionalProperties: false,
  properties: {
    outboundCollection: { type: 'string', description: 'The one collection that this agent may call. Default: all.' },
    ...timeoutSettings,
    maxResponseKb: {
      type: 'integer',
      minimum: 1,
      maximum: 262144,
      description: 'How much of a response is read, after decompression. Default: 8192.',
    },
    courier: {
      type: 'object',
      additionalProperties: false,
      default: {},
      description: 'Collections and endpoints.',
      properties: {
        force,
        collections: {
          type: 'array',
          default: [],
          items: {
            ...outboundCollectionSchema,
            properties: {
              ...outboundCollectionSchema.properties,
              endpoints: { type: 'array', items: endpoint, default: [] },
            },
          },
        },
      },
    },
  },
} as const

export type OutboundBinding = SettingsOf<typeof binding>
export type OutboundEndpoint = SettingsOf<typeof outboundEndpointSchema>
export type OutboundCollection = SettingsOf<typeof outboundCollectionSchema>
export type TargetSettings = SettingsOf<typeof targetSettingsSchema>
