export const ID = { name: 'id', location: 'PATH', type: 'NUMBER', precision: 19, scale: 0 }
export const NOTE = { name: 'note', type: 'TEXT', required: false }
export const QUICK = { retry: { minMs: 5, maxMs: 50 } }

/** POST, PUT and DELETE on /shop/orders/{id}. */
export function orderEndpoints(bindings = [NOTE]) {
  return [
    { name: 'create', httpVerb: 'POST', path: '/orders/{id}', bindings: [ID, ...bindings] },
    { name: 'replace', httpVerb: 'PUT', path: '/orders/{id}', bindings: [ID, ...bindings] },
    { name: 'remove', httpVerb: 'DELETE', path: '/orders/{id}', bindings: [ID] },
  ]
}

export const orderEntities = (target, more = {}) =>
  ['create', 'replace', 'remove'].map((name) => ({ source: `shop.${name}`, target, ...more }))

/** Any port, and in the project `threads` more than one thread. */
export const LISTENER = {
  inboundPort: 0,
  ...(process.env.COURIER_TEST_SERVER_THREADS && { serverThreads: Number(process.env.COURIER_TEST_SERVER_THREADS) }),
}

export function httpSource(endpoints = orderEndpoints(), settings = {}, collection = {}) {
  return {
    plugin: 'courier',
    tokens: [{ name: 'client', outputFile: 'client-token.json' }],
    config: { ...LISTENER, ...settings, courier: { collections: [{ name: 'shop', endpoints, ...collection }] } },
  }
}

export const sqliteSource = (path = 'source.db') => ({ plugin: 'sqlite', config: { path, pollIntervalMs: 5 } })

export function sqliteTarget(entities, { path = 'target.db', delivery = {}, name = 'db', config = {} } = {}) {
  return { name, plugin: 'sqlite', config: { path, ...config }, delivery: { ...QUICK, ...delivery }, entities }
}

/** PUT /orders/{id} on `api`, as the table crm.orders. */
export function httpTarget(
  api,
  entities,
  { endpoint = {}, collection = {}, delivery = {}, settings = {}, name = 'api' } = {},
) {
  const bindings = [{ name: 'id', location: 'PATH' }, NOTE]
  const endpoints = [{ name: 'orders', httpVerb: 'PUT', pathTemplate: '/orders/{id}', bindings, ...endpoint }]
  return {
    name,
    plugin: 'courier',
    config: { ...settings, courier: { collections: [{ name: 'crm', baseUrl: api.url, endpoints, ...collection }] } },
    delivery: { ...QUICK, ...delivery },
    entities,
  }
}

export function onePipeline(source, targets = [], more = {}) {
  return { admin: { port: 0 }, shutdownTimeoutMs: 2000, pipelines: [{ name: 'p', source, targets }], ...more }
}
