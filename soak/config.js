/** The `courier.yaml` of one hub process. */
import { REQUEST_TIMEOUT_MS } from './api.js'
import { TOKEN_FILE } from './canary.js'

const NUMBER = { type: 'NUMBER', precision: 19, scale: 0 }
const VALUES = [
  { name: 'n', ...NUMBER, required: false },
  { name: 'amount', ...NUMBER, required: false },
  { name: 'note', type: 'TEXT', required: false },
]
const ROW = { keyBindings: ['id'], bindings: [{ name: 'id', ...NUMBER }, ...VALUES] }
const MAPPING = { columns: { id: 'id', n: 'n', amount: 'amount', note: 'note' }, otherColumns: 'skip' }
const PLANTED = new URL('planted.js', import.meta.url).pathname

const calling = (api) => ({ baseUrl: `http://${api.host}`, auth: { type: 'Bearer', token: '${env:API_TOKEN}' } })

function httpSource({ port, isKilled }, revision) {
  // Threads make a start dearer, and a process whose memory is watched must keep the same number.
  const serverThreads = isKilled && revision % 3 > 0 ? 1 : 2
  const endpoints = [{ name: 'rows', bulk: true, operationBinding: 'op', ...ROW, bindings: [...ROW.bindings, 'op'] }]
  const verify = { scheme: 'hmac', secret: '${env:SIGNING_SECRET}', header: 'X-Signature', idHeader: 'Idempotency-Key' }
  const collections = [
    { name: 'bearer', endpoints },
    { name: 'signed', verify, endpoints },
  ]
  return {
    plugin: 'courier',
    tokens: [{ name: 'client', outputFile: TOKEN_FILE }],
    config: { inboundPort: port, serverThreads, maxInFlight: 4096 + revision, courier: { collections } },
  }
}

function pollSource(api) {
  const poll = {
    every: '500ms',
    items: 'data',
    next: { field: 'next', param: 'cursor' },
    since: { binding: 'at', param: 'since', overlap: '1s' },
    requestTimeoutMs: REQUEST_TIMEOUT_MS,
  }
  const bindings = [...ROW.bindings, { name: 'at', type: 'TIMESTAMP' }]
  const endpoints = [{ name: 'rows', path: '/feed', poll, ...ROW, bindings }]
  return { plugin: 'courier', config: { courier: { collections: [{ name: 'feed', ...calling(api), endpoints }] } } }
}

function apiTarget(api, { kind, concurrency }, tables, delivery) {
  const endpoint = {
    name: 'rows',
    httpVerb: 'PUT',
    pathTemplate: `/rows/${kind}/{id}`,
    routes: { Delete: { httpVerb: 'DELETE' } },
    bindings: [
      { name: 'id', location: 'PATH', type: 'NUMBER' },
      ...VALUES.map(({ precision, scale, ...rest }) => rest),
    ],
  }
  const collections = [{ name: kind, ...calling(api), endpoints: [endpoint] }]
  return {
    name: 'api',
    plugin: 'courier',
    config: { requestTimeoutMs: REQUEST_TIMEOUT_MS, courier: { collections } },
    delivery: { ...delivery, concurrency },
    entities: tables.map((source) => ({ source, target: `${kind}.rows`, ...MAPPING })),
  }
}

function pipelineOf(flow, { api, revision, planted }, hub) {
  const { kind, database, copies } = flow
  const tables = { http: ['bearer.rows', 'signed.rows'], poll: ['feed.rows'] }[kind] ?? [`${database.schema}.rows`]
  // Each revision changes every target, so that a reload stops and starts every lane.
  const delivery = { retry: { minMs: 20, maxMs: 500 + (revision % 100) } }
  const source = {
    http: () => httpSource(hub, revision),
    poll: () => pollSource(api),
    sqlite: () => ({ ...database.agent, ...(planted && { plugin: PLANTED }) }),
    postgres: () => database.agent,
  }[kind]()
  const copyTargets = copies.map(({ database: { dialect, schema, agent }, table, hasJournal }) => ({
    name: dialect,
    plugin: agent.plugin,
    config: { ...agent.config, ...(hasJournal && { applyAs: 'application' }) },
    delivery,
    entities: [
      ...tables.map((source) => ({ source, target: `${schema}.${table}`, ...MAPPING })),
      ...(database
        ? [{ source: `${database.schema}.migrating`, target: `${schema}.${table}_migrating`, extraRows: 'delete' }]
        : []),
    ],
  }))
  return { name: kind, source, targets: [apiTarget(api, flow, tables, delivery), ...copyTargets] }
}

export function configOf(deployment, hub) {
  const { api, flows, store } = deployment
  return {
    admin: { port: 0 },
    allowEgress: [api.host],
    shutdownTimeoutMs: 2000,
    ...(store && { cluster: { postgres: store.agent.config.url, leaseMs: 1500 } }),
    pipelines: flows.map((flow) => pipelineOf(flow, deployment, hub)),
  }
}
