import { STATUS_CODES } from 'node:http'
import { type Context, Hono } from 'hono'
import { errorKind, type Plugin } from '../../sdk/index.js'
import { errorMessage, readSettings } from '../../sdk/kit/index.js'
import { adminObjection, type Principal, reaches } from '../access/model.js'
import { ConfigError } from '../config/document.js'
import { REFUSALS, Refusal } from '../refusal.js'
import { accessRoutes } from './access-routes.js'
import { deliveryRoutes } from './delivery-routes.js'
import { hubRoutes } from './hub-routes.js'
import { pipelineRoutes } from './pipeline-routes.js'
import { pluginRoutes } from './plugin-routes.js'
import { type Control, jsonObject, type Route } from './route.js'

export function routesOf(plugins: Iterable<Plugin>): Route[] {
  return [
    ...hubRoutes,
    ...pipelineRoutes,
    ...deliveryRoutes,
    ...accessRoutes,
    ...[...new Set(plugins)].flatMap(pluginRoutes),
  ]
}

const MAX_BODY_BYTES = 16 << 20

/** Every route but `/healthz` comes from `routesOf`, where it can't be declared without its access level. */
export function createApp(control: Control, plugins: Iterable<Plugin>): Hono {
  const { services } = control.runtime
  const app = new Hono()
  app.get('/healthz', (context) => {
    const up = control.runtime.trouble() === undefined
    return context.json({ status: up ? 'ok' : 'unavailable' }, up ? 200 : 503)
  })

  for (const route of routesOf(plugins)) {
    app.on(route.method, route.path, async (context) => {
      const principal = authorize(context, route, control)
      const text = (): Promise<string> => boundedText(context.req.raw)
      const result = await route.handle({
        ...control,
        principal,
        request: context.req.raw,
        text,
        body: route.body && checked(route.body, await jsonObject({ text })),
        params: context.req.param(),
        param: (name) => context.req.param(name) ?? '',
        query: (name) => context.req.query(name),
        force: context.req.query('force')?.toLowerCase() === 'true',
      })
      if (result instanceof Response) return result
      context.header('cache-control', 'no-store')
      return result === undefined ? context.body(null, 204) : context.json(result, route.status ?? 200)
    })
  }

  app.notFound(() => problem(404, 'NOT_FOUND', 'There is no such route.'))
  app.onError((error) => {
    const detail = services.redact(errorMessage(error))
    if (error instanceof Refusal) return problem(REFUSALS[error.code], error.code, detail)
    if (error instanceof ConfigError) return problem(400, error.code, detail)
    if (errorKind(error) === 'invalid') return problem(400, 'CONFIG_INVALID', detail)
    services.log.error(`An admin request failed: ${detail}`)
    return problem(500, 'INTERNAL', detail)
  })
  return app
}

function authorize(context: Context, route: Route, { runtime }: Control): Principal {
  const secret = /^Bearer +(\S+)$/i.exec(context.req.header('authorization') ?? '')?.[1]
  const principal = secret ? runtime.services.access.authenticate(secret) : 'Send a bearer token.'
  if (typeof principal === 'string') throw new Refusal('UNAUTHORIZED', principal)
  const objection = adminObjection(principal, route.access)
  if (objection) throw new Refusal('FORBIDDEN', objection)
  const pipeline = (!route.wholeHub && context.req.param('pipeline')) || ''
  if (!route.filtersByScope && !reaches(principal.token, pipeline, context.req.param('agent'))) {
    throw new Refusal('FORBIDDEN', 'The token is scoped to other pipelines or agents.')
  }
  return principal
}

async function boundedText({ body }: Request): Promise<string> {
  const chunks: Uint8Array[] = []
  let bytes = 0
  for await (const chunk of body ?? []) {
    chunks.push(chunk)
    bytes += chunk.length
    if (bytes > MAX_BODY_BYTES) throw new Refusal('TOO_LARGE', 'A request may hold up to 16 MiB.')
  }
  return new TextDecoder().decode(Buffer.concat(chunks))
}

function checked(schema: NonNullable<Route['body']>, given: unknown): unknown {
  const { value, faults } = readSettings(schema, given, '.')
  if (faults.length > 0) throw new Refusal('BAD_REQUEST', faults.map(({ message }) => message).join(' '))
  return value
}

/** RFC 9457. */
function problem(status: number, code: string, detail: string): Response {
  const headers = {
    'content-type': 'application/problem+json',
    ...(status === 401 && { 'www-authenticate': 'Bearer' }),
  }
  return new Response(JSON.stringify({ title: STATUS_CODES[status], status, code, detail }), { status, headers })
}
