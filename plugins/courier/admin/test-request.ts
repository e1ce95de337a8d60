import { randomUUID } from 'node:crypto'
import {
  type AdminRoute,
  type Database,
  type RouteContext,
  type SettingsOf,
  tableId,
  type Write,
} from '../../../sdk/index.js'
import { errorMessage, MASK, redactor, valueText } from '../../../sdk/kit/index.js'
import type { HttpRequest } from '../../http/messages.js'
import { assemble, idOf, OPERATIONS } from '../definitions/common.js'
import {
  type Called,
  type OutboundCollection,
  type OutboundEndpoint,
  timeoutSettings,
} from '../definitions/outbound.js'
import { idBindingOf } from '../definitions/request-shape.js'
import { Api } from '../target/api.js'
import type { Outcome } from '../target/outcomes.js'
import { Sender } from '../target/sender.js'

export interface TestResult {
  readonly at: string
  readonly operation: string
  readonly durationMs: number
  readonly request?: {
    readonly method: string
    readonly url: string
    readonly headers: [string, string][]
    readonly body?: string | undefined
  }
  readonly response?: { readonly status: number; readonly contentType: string | undefined; readonly body: string }
  readonly outcome?: Outcome['class']
  /** Why no response came. */
  readonly error?: string
}

const HIDDEN = '••••'
const KEPT = 50
const SHOWN_CHARACTERS = 8000
const HISTORY_FORMAT = 1
const TIMEOUTS = {
  connectTimeoutMs: timeoutSettings.connectTimeoutMs.default,
  requestTimeoutMs: timeoutSettings.requestTimeoutMs.default,
}

export const testSchema = {
  type: 'object',
  additionalProperties: false,
  properties: {
    operation: { enum: OPERATIONS, default: 'Insert' },
    values: { type: 'object', additionalProperties: { type: ['string', 'boolean', 'null'] }, default: {} },
  },
} as const

function findEndpoint({ resources, params }: RouteContext): { called: Called; endpoint: OutboundEndpoint } | undefined {
  const all = assemble<OutboundCollection, OutboundEndpoint>('outbound', resources)
  return all
    .flatMap((called) => called.endpoints.map((endpoint) => ({ called, endpoint })))
    .find(({ endpoint }) => idOf(endpoint) === params.id)
}

function notFound({ params }: RouteContext): Response {
  const problem = {
    title: 'Not Found',
    status: 404,
    code: 'NOT_FOUND',
    detail: `There is no outbound endpoint "${params.id}".`,
  }
  return Response.json(problem, { status: 404, headers: { 'content-type': 'application/problem+json' } })
}

const historyOf = (id = ''): { gt: string; lte: string } => {
  const prefix = `h/${encodeURIComponent(id)}/`
  return { gt: prefix, lte: `${prefix}~` }
}

/** Drops an endpoint's test requests, so that a later endpoint with its id doesn't show them. */
export async function forgetHistory(id: string, context: Pick<RouteContext, 'database'>): Promise<void> {
  const database = await context.database('history', HISTORY_FORMAT)
  const keys = await database.keys(historyOf(id))
  if (keys.length > 0) await database.write(keys.map((key) => [key, null] as const))
}

export const testRequestRoutes: AdminRoute[] = [
  {
    method: 'POST',
    path: '/api-agent/endpoints/:id/test',
    access: 'write',
    summary: 'Render sample `values` as a change would be, send the request, and keep the result.',
    body: testSchema,
    async handle(_request, context) {
      const found = findEndpoint(context)
      if (!found) return notFound(context)
      const { operation, values } = context.body as SettingsOf<typeof testSchema>
      const table = tableId({ schema: found.called.collection.name, name: found.endpoint.name })
      const image = operation === 'Delete' ? { before: values } : { after: values }
      const write: Write = { id: `test:${randomUUID()}`, source: table, table, key: [], op: operation, ...image }
      const personal = Object.entries(values).flatMap(([name, value]) =>
        value !== null && context.isMasked(table, name) ? valueText(value) : [],
      )
      const result = await send(found.called, found.endpoint, write, context, personal)
      await remember(await context.database('history', HISTORY_FORMAT), context, result)
      return Response.json(result)
    },
  },
  {
    method: 'GET',
    path: '/api-agent/endpoints/:id/history',
    access: 'read',
    summary: `The latest ${KEPT} test requests of an endpoint, newest first.`,
    async handle(_request, context) {
      if (!findEndpoint(context)) return notFound(context)
      const database = await context.database('history', HISTORY_FORMAT)
      const entries = await database.read({ ...historyOf(context.params.id), maxBytes: 16 << 20 })
      return Response.json(
        entries
          .slice(-KEPT)
          .reverse()
          .map(([, value]) => JSON.parse(Buffer.from(value).toString())),
      )
    },
  },
]

async function send(
  called: Called,
  endpoint: OutboundEndpoint,
  write: Write,
  context: RouteContext,
  personal: string[],
): Promise<TestResult> {
  const started = performance.now()
  const stamp = (): Pick<TestResult, 'at' | 'operation' | 'durationMs'> => ({
    at: new Date().toISOString(),
    operation: write.op,
    durationMs: Math.round(performance.now() - started),
  })
  let api: Api | undefined
  const maskPersonal = redactor(personal)
  const shown = (text: string): string =>
    maskPersonal(api?.redact(text) ?? text)
      .replaceAll(MASK, HIDDEN)
      .slice(0, SHOWN_CHARACTERS)
      .toWellFormed()
  try {
    api = await Api.open(called, TIMEOUTS, context)
    // A test knows no stored ids, so the value of the id binding is taken as the API's own.
    const id = (write.before ?? write.after)?.[idBindingOf(endpoint)?.name ?? ''] ?? null
    const { call, classify } = new Sender(endpoint, api).single({
      ...write,
      assignedId: id === null ? null : valueText(id),
    })
    const exchange = await api.send(call)
    const { request, response } = exchange
    const contentType = response.header('content-type')
    return {
      ...stamp(),
      request: describe(request, called.collection, endpoint, shown),
      response: {
        status: response.status,
        contentType: contentType && shown(contentType),
        body: shown(response.text()),
      },
      outcome: classify(exchange),
    }
  } catch (error) {
    return { ...stamp(), error: shown(errorMessage(error)) }
  } finally {
    await api?.close()
  }
}

function describe(
  { method, origin, path, headers, body }: HttpRequest,
  { auth }: OutboundCollection,
  endpoint: OutboundEndpoint,
  shown: (text: string) => string,
): NonNullable<TestResult['request']> {
  const inQuery = auth?.type === 'ApiKey' && auth.location === 'QUERY'
  const hidden = [
    'authorization',
    'webhook-signature',
    auth?.name ?? '',
    ...endpoint.headers.map(({ name }) => name),
  ].map((name) => name.toLowerCase())
  const pairs = headers.flatMap((name, index): [string, string][] => {
    if (index % 2 === 1) return []
    return [
      [
        name,
        hidden.includes(name.toLowerCase())
          ? HIDDEN
          : shown(Buffer.from(headers[index + 1] ?? '', 'latin1').toString()),
      ],
    ]
  })
  return {
    method,
    url: shown(origin + (inQuery ? path.replace(/[^=]*$/, HIDDEN) : path)),
    headers: pairs,
    body: body && shown(body),
  }
}

async function remember(database: Database, context: RouteContext, result: TestResult): Promise<void> {
  const range = historyOf(context.params.id)
  const surplus = (await database.keys(range)).slice(0, -(KEPT - 1))
  const key = `${range.gt}${result.at}/${String(process.hrtime.bigint()).padStart(20, '0')}`
  await database.write([...surplus.map((old) => [old, null] as const), [key, Buffer.from(JSON.stringify(result))]])
}
