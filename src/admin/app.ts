import { STATUS_CODES } from 'node:http'
import { type Context, Hono } from 'hono'
import { errorMessage, readSettings } from '../../sdk/kit/index.js'
import { adminObjection, type Principal, reaches } from '../access/model.js'
import { ConfigError } from '../config/document.js'
import { REFUSALS, Refusal } from '../refusal.js'
import { accessRoutes } from './access-routes.js'
import { deliveryRoutes } from './delivery-routes.js'
import { hubRoutes } from './hub-routes.js'
import type { Control, Route } from './route.js'

export const ROUTES: readonly Route[] = [...hubRoutes, ...deliveryRoutes, ...accessRoutes]

const MAX_BODY_BYTES = 16 << 20

/** Every route but `/healthz` comes from ROUTES, where it can't be declared without its access level. */
export function createApp(control: Control): Hono {
  const { services } = control.runtime
  const app = new Hono()
  app.get('/healthz', (context) => {
    const up = control.runtime.trouble() === undefined
    return context.json({ status: up ? 'ok' : 'unavailable' }, up ? 200 : 503)
  })

  for (const route of ROUTES) {
    app.on(route.method, route.path, async (context) => {
      const principal = authorize(context, route, control)
      const result = await route.handle({
        ...control,
        principal,
        body: route.body && readBody(route.body, await boundedText(context.req.raw)),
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
  const pipeline = context.req.param('pipeline') ?? ''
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

function readBody(schema: NonNullable<Route['body']>, text: string): unknown {
  let given: unknown
  try {
    given = text.trim() === '' ? {} : JSON.parse(text)
  } catch {
    // The parser's own message would quote the body, which may hold a secret.
    throw new Refusal('BAD_REQUEST', 'The body is not JSON.')
  }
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
