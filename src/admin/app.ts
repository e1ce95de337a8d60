import { STATUS_CODES } from 'node:http'
import { getConnInfo } from '@hono/node-server/conninfo'
import { Hono } from 'hono'
import { errorKind, type Logger, type Plugin } from '../../sdk/index.js'
import { errorMessage, type Redact, readSettings } from '../../sdk/kit/index.js'
import { REFUSALS, Refusal } from '../common/refusal.js'
import type { Principal } from '../config/access-model.js'
import { ConfigError } from '../config/document.js'
import { accessRoutes } from './access-routes.js'
import { cleanupRoutes } from './cleanup-routes.js'
import { consoleFiles } from './console-files.js'
import { deliveryRoutes } from './delivery-routes.js'
import { draftRoutes } from './draft-routes.js'
import { authorize } from './guard.js'
import { hubRoutes } from './hub-routes.js'
import { withOpenApi } from './openapi.js'
import { pipelineRoutes } from './pipeline-routes.js'
import { pluginRoutes } from './plugin-routes.js'
import { previewRoutes } from './preview-routes.js'
import { type Control, jsonObject, type Route } from './route.js'
import { sessionRoutes } from './session-routes.js'
import { verifyRoutes } from './verify-routes.js'

function routesOf(plugins: Iterable<Plugin>): Route[] {
  const own = [
    hubRoutes,
    sessionRoutes,
    pipelineRoutes,
    deliveryRoutes,
    verifyRoutes,
    previewRoutes,
    draftRoutes,
    cleanupRoutes,
    accessRoutes,
    consoleFiles,
  ].flat()
  return withOpenApi([...own, ...[...new Set(plugins)].flatMap(pluginRoutes)])
}

const MAX_BODY_BYTES = 16 << 20
const MAX_SIGN_IN_BYTES = 8 << 10

/** Every route but `/healthz` comes from `routesOf`, where it can't be declared without its access level. */
export function createApp(control: Control, plugins: Iterable<Plugin>, log: Logger, redact: Redact): Hono {
  const app = new Hono()
  app.use(async (context, next) => {
    await next()
    context.header('cache-control', 'no-store')
    context.header('x-content-type-options', 'nosniff')
  })
  app.get('/healthz', (context) => {
    const up = control.runtime.unavailableReason() === undefined
    return context.json({ status: up ? 'ok' : 'unavailable' }, up ? 200 : 503)
  })

  for (const route of routesOf(plugins)) {
    app.on(route.method, route.path, async (context) => {
      const caller = route.isFile ? undefined : authorize(context, route, control)
      const text = (): Promise<string> => boundedText(context.req.raw, caller ? MAX_BODY_BYTES : MAX_SIGN_IN_BYTES)
      const result = await route.handle({
        ...control,
        principal: caller as Principal,
        caller,
        address: getConnInfo(context).remote.address ?? '',
        request: context.req.raw,
        text,
        body: route.body && checked(route.body, await jsonObject({ text })),
        params: context.req.param(),
        param: (name) => context.req.param(name) ?? '',
        query: (name) => context.req.query(name),
        force: context.req.query('force')?.toLowerCase() === 'true',
      })
      if (result instanceof Response) return result
      return result === undefined ? context.body(null, 204) : context.json(result, route.status ?? 200)
    })
  }

  app.notFound(() => problem(404, 'NOT_FOUND', 'There is no such route.'))
  app.onError((error) => {
    const detail = redact(errorMessage(error))
    if (error instanceof Refusal) return problem(REFUSALS[error.code], error.code, detail)
    if (error instanceof ConfigError) return problem(400, error.code, detail)
    if (errorKind(error) === 'invalid') return problem(400, 'CONFIG_INVALID', detail)
    log.error(`An admin request failed: ${detail}`)
    return problem(500, 'INTERNAL', detail)
  })
  return app
}

async function boundedText({ body }: Request, limit: number): Promise<string> {
  const chunks: Uint8Array[] = []
  let bytes = 0
  for await (const chunk of body ?? []) {
    chunks.push(chunk)
    bytes += chunk.length
    if (bytes > limit) throw new Refusal('TOO_LARGE', `This request may hold up to ${limit >> 10} KiB.`)
  }
  return new TextDecoder().decode(Buffer.concat(chunks))
}

function checked(schema: NonNullable<Route['body']>, given: unknown): unknown {
  const { value, errors } = readSettings(schema, given, '.')
  if (errors.length > 0)
    throw new Refusal(
      'BAD_REQUEST',
      errors.map(({ path, message }) => (path.length > 1 ? `${path.join('.')}: ${message}` : message)).join('\n'),
    )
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
