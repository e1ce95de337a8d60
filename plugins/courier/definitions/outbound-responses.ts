/** The settings of an outbound endpoint that shape a batch and read a response. */

const name = { type: 'string', minLength: 1 } as const
export const status = { type: 'integer', minimum: 200, maximum: 599 } as const

export const answers = {
  type: 'array',
  default: [],
  items: {
    type: 'object',
    required: ['outcome'],
    additionalProperties: false,
    properties: {
      status: { ...status, type: ['integer', 'array'], items: status },
      field: name,
      equals: { type: ['string', 'number', 'boolean', 'null'] },
      contains: name,
      response: name,
      outcome: { enum: ['delivered', 'rejected', 'retry', 'conflict', 'missing'] },
    },
    dependencies: { field: ['equals'], equals: ['field'] },
  },
  description:
    'Rules `{ status, field, equals, contains, response, outcome }` that override how a response is classified.',
} as const

/** A route may override these. */
const batchShape = {
  envelope: { ...name, description: 'The field that holds the array.' },
  fields: { type: 'object', description: 'Constants beside the `envelope`, such as `{ allOrNone: false }`.' },
  keyField: {
    type: ['string', 'null'],
    minLength: 1,
    description: "The field for each item's own idempotency key. `null` leaves it out. Default: `idempotencyKey`.",
  },
  itemField: { ...name, description: "The field that wraps each item's values, such as `doc`." },
  action: {
    type: 'object',
    description: 'For NDJSON: a line before each item. Its text values take `{binding}`.',
  },
  idsParameter: {
    ...name,
    description: "For a request with no body: the query parameter that lists the rows' ids, with commas.",
  },
} as const

export const routeBatch = { type: ['object', 'boolean'], additionalProperties: false, properties: batchShape } as const

export const batch = {
  type: 'object',
  additionalProperties: false,
  properties: {
    maxRows: { type: 'integer', minimum: 1, maximum: 10000, default: 100, description: 'The most rows in a request.' },
    maxKb: { type: 'integer', minimum: 1, maximum: 16384, default: 1024, description: 'The largest body.' },
    format: { enum: ['array', 'ndjson'], default: 'array', description: 'A JSON array, or a line for each row.' },
    ...batchShape,
    results: {
      type: 'object',
      additionalProperties: false,
      properties: {
        field: { ...name, description: 'The field that lists the results. Default: the whole response.' },
        errors: {
          ...name,
          description: 'A second list, of failures. Its items are rejected unless a rule says otherwise.',
        },
        match: {
          type: ['string', 'array'],
          minLength: 1,
          minItems: 1,
          items: name,
          description:
            "The fields that name a result's row, by its `keyField` or its id. Default: results are in order.",
        },
        status: { ...name, description: "The field that holds a result's own HTTP status." },
        answers: { ...answers, description: "Rules like the endpoint's `answers`, applied to each result." },
      },
      dependencies: { errors: ['match'] },
      description: 'How to read a result for each item.',
    },
  },
  description: 'Sends consecutive rows with the same verb, URL and headers as one request.',
} as const

export const remoteId = {
  type: ['object', 'boolean'],
  additionalProperties: false,
  properties: {
    field: { ...name, description: "The field of the Insert's response, or of its batch result, that holds the id." },
    header: {
      ...name,
      description:
        'The header that holds the id, in place of `field`. If it is a URL or a path, the id is its last segment.',
    },
    lookup: {
      type: 'object',
      'x-aliases': { path: 'pathTemplate' },
      required: ['pathTemplate', 'match'],
      additionalProperties: false,
      properties: {
        pathTemplate: { ...name, description: 'A GET that finds the record. Here `{binding}` is your own key.' },
        field: { ...name, description: 'The field that holds the results. Default: the whole response.' },
        match: { ...name, description: 'The field of a result that must equal your key.' },
        idField: {
          ...name,
          description: 'The field of a result that holds its id. Default: `remoteId.field`, or `id`.',
        },
      },
      description: 'Finds a record that exists already.',
    },
  },
  description: 'Keeps the [ids that the API assigns](http-ids.md). `false` says that its paths take your own keys.',
} as const
