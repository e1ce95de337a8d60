import type { Hint, Hints, Values } from '../../../src/console/index.js'

/** A setting that applies only while the one named `key` beside it has one of these values. */
const only =
  (key: string, ...values: unknown[]) =>
  (label: string, more: Hint = {}): Hint => ({
    label,
    when: (siblings: Values) => values.includes(siblings[key]),
    ...more,
  })

const basic = only('type', 'Basic')
const bearer = only('type', 'Bearer')
const apiKey = only('type', 'ApiKey')
const oauth = only('type', 'OAuth2')
const hmac = only('scheme', 'hmac')
const unexplained = { help: '' }

const CREDENTIALS: Hints = {
  auth: { label: 'Send a credential', help: '', initial: { type: 'Bearer' } },
  'auth.type': {
    label: 'Kind of credential',
    help: '',
    options: { Basic: 'User name and password', Bearer: 'Bearer token', ApiKey: 'API key', OAuth2: 'OAuth 2' },
  },
  'auth.username': basic('User name', unexplained),
  'auth.password': basic('Password', unexplained),
  'auth.token': bearer('Token', unexplained),
  'auth.location': apiKey('Send the key in', {
    help: '',
    options: { '': 'A header (default)', HEADER: 'A header', QUERY: 'The query' },
  }),
  'auth.name': apiKey('Name of the header or parameter', unexplained),
  'auth.value': apiKey('API key', unexplained),
  'auth.tokenUrl': oauth('Token URL', unexplained),
  'auth.grant': oauth('Grant', {
    help: '',
    options: { client_credentials: 'Client credentials', refresh_token: 'Refresh token' },
  }),
  'auth.refreshToken': {
    label: 'First refresh token',
    help: '',
    when: ({ type, grant }) => type === 'OAuth2' && grant === 'refresh_token',
  },
  'auth.clientAuth': oauth("Send the client's secret in", {
    help: '',
    options: { '': 'Whichever works', basic: 'A header', body: 'The body' },
  }),
  'auth.clientId': oauth('Client id', unexplained),
  'auth.clientSecret': oauth('Client secret', unexplained),
  'auth.scope': oauth('Scope', unexplained),
  'auth.params': oauth('More fields for the token request', unexplained),
  'auth.refreshOn': oauth('Statuses that mean an expired token', { help: 'Default: 401.', item: 'a status' }),
  sign: 'Sign each request',
  'sign.secret': 'Signing secret',
  tls: { label: 'Use client certificates or private authorities', help: '' },
  baseUrl: { help: 'An http or https URL, which may have a path.' },
}

export const SENDERS: Readonly<Record<string, string>> = {
  github: 'GitHub',
  stripe: 'Stripe',
  slack: 'Slack',
  zoom: 'Zoom',
  shopify: 'Shopify',
  paddle: 'Paddle',
  meta: 'Meta',
  twilio: 'Twilio',
  discord: 'Discord',
  msgraph: 'Microsoft Graph',
  'standard-webhooks': 'Standard Webhooks',
  hmac: 'Another sender, with an HMAC',
}

const SIGNATURES: Hints = {
  verify: { label: 'Take signed webhooks', help: 'Requests then need a valid signature, and no token.' },
  scheme: { label: 'Sender', help: '', options: SENDERS },
  'verify.secret': { label: 'Signing secret', help: 'A request that any of these has signed is taken.' },
  verifyToken: only('scheme', 'meta')('Verify token'),
  publicUrl: only('scheme', 'twilio')('Public URL'),
  'verify.header': hmac('Signature header', unexplained),
  'verify.algorithm': hmac('Hash', { help: '', options: { '': 'sha256 (default)' } }),
  'verify.encoding': hmac('Encoding', { help: '', options: { '': 'hex (default)' } }),
  'verify.prefix': hmac('Text before the signature'),
  'verify.signed': hmac('What is signed'),
  'verify.timestampHeader': hmac('Timestamp header'),
  'verify.idHeader': hmac('Delivery id header'),
}

export const LOCATIONS = { BODY: 'Body', PATH: 'Path', QUERY: 'Query', HEADER: 'Header' }

const BINDINGS: Hints = {
  field: 'Field',
  'bindings.field': 'On the wire',
  location: 'Location',
  maxLength: only('type', 'STRING', undefined)('Most characters', { help: 'Default: 255.' }),
  precision: only('type', 'NUMBER')('Most digits', { help: 'Default: 18.' }),
  scale: only('type', 'NUMBER')('Decimal places', { help: 'Default: 2.' }),
  'bindings.format': only('type', 'TIMESTAMP')('Time format', {
    help: '',
    options: {
      '': 'RFC 3339 (default)',
      rfc3339: 'RFC 3339',
      epochSeconds: 'Seconds since 1970',
      epochMillis: 'Milliseconds since 1970',
    },
  }),
  defaultValue: 'Default value',
  whenNull: {
    label: 'NULL is',
    options: {
      sendNull: 'Sent as null',
      sendEmpty: 'Sent as empty text',
      omit: 'Left out',
      omitOnInsert: 'Left out of an Insert',
    },
  },
  style: {
    label: 'Lists and objects are sent as',
    options: { deepObject: 'a[b]=1', repeat: 'a=1&a=2', comma: 'a=1,2' },
  },
}

const INBOUND: Hints = {
  keyBindings: 'Key',
  operation: {
    label: 'What a request does',
    options: { CREATE: 'Inserts', UPDATE: 'Updates', DELETE: 'Deletes', READ: 'Reads a row', LIST: 'Lists rows' },
  },
  operationBinding: 'Binding that holds the operation',
  dedupeBinding: 'Binding that identifies a request',
  bulk: 'A request may hold many rows',
  when: 'Take only matching requests',
  'when.header': 'Header to look at',
  'when.field': 'Or the body field',
  'when.equals': { label: 'It must be one of', help: '' },
  respond: { label: 'Send a response of your own', help: 'It is sent once the rows are on disk.' },
  csv: { label: 'Say how CSV files are written', help: '', when: ({ bodyType }) => bodyType === 'CSV' },
  skipLines: 'Lines above the header',
  decimal: { label: 'Decimal mark', options: { '.': 'Point', ',': 'Comma' } },
  dateOrder: { label: 'Order of a date', options: { DMY: 'Day, month, year', MDY: 'Month, day, year' } },
  table: {
    label: 'Run against a database table',
    help: 'A SQL endpoint reads and writes the table at once, and queues nothing.',
  },
  'table.agent': 'Database agent',
  'table.name': 'Table',
  maxRows: 'Most rows',
  responseFields: { label: 'Columns in a response', help: 'Default: all.', item: 'a column' },
  poll: {
    label: 'Fetch rows from an API',
    help: "The collection's base URL is polled, and the endpoint takes no requests.",
    initial: { every: '5m' },
  },
  every: 'Poll every',
  'poll.items': 'Field that lists the items',
  next: 'Say how to reach the next page',
  'next.field': 'Cursor field',
  'next.header': 'Cursor header',
  lastItem: "Cursor field of a page's last item",
  'next.param': 'Cursor parameter',
  'next.page': 'Page number parameter',
  'next.offset': 'Offset parameter',
  'next.first': 'First page or offset',
  'next.more': 'Field that says more follow',
  since: 'Ask only for what has changed',
  'since.binding': 'Binding with the time of change',
  'since.param': 'Time parameter',
  'since.start': 'Start from',
  'since.overlap': 'Read back by',
  'poll.overlap': { label: 'Read back by', when: () => false },
  'poll.headers': { label: 'Request headers', item: 'a header' },
}

const route = (operation: string): Hint => ({ label: `${operation} has its own request` })
const ROUTE_BATCH: Hint = {
  label: 'Batches',
  options: { '': "As the endpoint's", false: 'None', own: 'Of another shape' },
}
const ROUTE_BINDINGS: Hint = { label: 'Send only these bindings', all: 'Send all bindings' }

const OUTBOUND: Hints = {
  httpVerb: 'Verb',
  pathTemplate: 'Path',
  headers: { label: 'Headers', help: 'A value may hold `{binding}`, and is kept secret.', item: 'a header' },
  'headers.name': 'Header name',
  'headers.description': { when: () => false },
  valueTemplate: 'Header value',
  operationField: {
    label: 'Field for the operation',
    help: 'It holds Insert, Update or Delete. Default: `operation` in JSON, and none in a form.',
  },
  whenAbsent: {
    label: 'An optional binding with no value is',
    help: 'Default: left out of a PATCH.',
    options: { sendNull: 'Sent as null', omit: 'Left out' },
  },
  routes: { label: 'Send each operation its own way', help: '' },
  Insert: route('Insert'),
  Update: route('Update'),
  Delete: route('Delete'),
  'Insert.batch': ROUTE_BATCH,
  'Update.batch': ROUTE_BATCH,
  'Delete.batch': ROUTE_BATCH,
  'Insert.bindings': ROUTE_BINDINGS,
  'Update.bindings': ROUTE_BINDINGS,
  'Delete.bindings': ROUTE_BINDINGS,
  remoteId: {
    label: 'Ids of records',
    help: 'An API that assigns its own ids needs them in later Updates and Deletes.',
    options: { '': 'Not stated', false: 'The API takes our keys', own: 'The API assigns them' },
  },
  'remoteId.field': 'Response field with the id',
  'remoteId.header': 'Or the response header',
  lookup: 'Look up records that exist already',
  'lookup.field': 'Field with the results',
  'lookup.match': 'Field that equals our key',
  idField: 'Field with the id',
  batch: 'Send rows in batches',
  maxKb: 'Largest body (KiB)',
  'batch.format': { label: 'Format', options: { array: 'A JSON array', ndjson: 'A line for each row' } },
  envelope: 'Field that holds the array',
  fields: { label: 'Constants beside the array', help: '' },
  keyField: { label: "Field for each item's idempotency key", help: 'Default: `idempotencyKey`.' },
  itemField: 'Field that wraps each item',
  action: 'Line before each item',
  idsParameter: 'Parameter that lists the ids',
  results: 'Read a result for each row',
  'results.field': 'Field with the results',
  'results.errors': 'Field with the failures',
  'results.match': { label: "Fields that name a result's row", item: 'a field' },
  'results.status': "Field with a result's status",
  answers: {
    label: 'Response rules',
    help: 'The first rule that matches decides, before the usual reading of the status.',
    item: 'a rule',
  },
  'answers.status': { label: 'If the status is one of', item: 'a status' },
  'answers.field': 'If this field',
  'answers.equals': 'Equals',
  'answers.contains': 'If the body contains',
  'answers.response': {
    label: 'If it is this response',
    help: 'An error gives this name to a response that could not be read.',
  },
  outcome: {
    label: 'Then the row',
    options: {
      delivered: 'Is delivered',
      rejected: 'Is rejected',
      retry: 'Is tried again',
      conflict: 'Conflicts with a record',
      missing: 'Has no record there',
    },
  },
}

/** The labels of collections and endpoints. */
export const DEFINITION_HINTS: Hints = {
  name: { help: '' },
  description: { help: '' },
  tags: { help: '', item: 'a tag' },
  bodyType: { label: 'Body', options: { FORM_URLENCODED: 'Form', NONE: 'None', CSV: 'CSV file' } },
  ...CREDENTIALS,
  ...SIGNATURES,
  ...BINDINGS,
  ...INBOUND,
  ...OUTBOUND,
}

/** The labels of a source's and a target's settings. */
export const AGENT_HINTS: Hints = {
  inboundPort: 'Port',
  inboundBindHost: 'Address',
  inboundPathPrefix: 'Path prefix',
  inboundCollection: 'Collections to serve',
  inboundTlsKeystorePath: 'TLS keystore file',
  inboundTlsKeystorePassword: 'Keystore password',
  inboundTlsKeyAlias: 'Key alias',
  inboundAllowPlainHttp: 'Allow plain HTTP',
  outboundCollection: 'Only this collection',
}
