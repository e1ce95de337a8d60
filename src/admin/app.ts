import { STATUS_CODES } from 'node:http'
import { getConnInfo } from '@hono/node-server/conninfo'
import { Hono } from 'hono'
import { errorKind, type Logger, type Plugin } from '../../sdk/index.js'
import { errorCode, errorMessage, type Redact } from '../../sdk/kit/index.js'
import type { Force } from '../common/consent.js'
import { type Losses, REFUSALS, Refusal } from '../common/refusal.js'
import type { Principal } from '../config/access-model.js'
import { ConfigError } from '../config/document.js'
import { accessRoutes } from './access-routes.js'
import { cleanupRoutes } from './cleanup-routes.js'
import { consoleFiles } from './console-files.js'
import { deliveryRoutes } from './delivery-routes.js'
import { draftRoutes } from './draft-routes.js'
import { readGiven } from './given-settings.js'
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

/** A call from the embedding program names its own principal, which no request can. */
interface Bindings {
  readonly trusted?: Principal
}

export type App = Hono<{ Bindings: Bindings }>

/** The admin API as one function. A reload can bring plugins, and with them routes. */
export function adminHandler(control: Control, log: Logger, redact: Redact): App['fetch'] {
  let current: { plugins: Plugin[]; app: App } | undefined
  return (...args) => {
    const plugins = [...(control.runtime.setup?.plugins.values() ?? [])]
    if (
      plugins.length !== current?.plugins.length ||
      plugins.some((plugin, index) => plugin !== current?.plugins[index])
    )
      current = { plugins, app: createApp(control, plugins, log, redact) }
    return current.app.fetch(...args)
  }
}

/** Every route but `/healthz` comes from `routesOf`, where it can't be declared without its access level. */
function createApp(control: Control, plugins: Iterable<Plugin>, log: Logger, redact: Redact): App {
  const app: App = new Hono()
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
      const { trusted } = context.env
      const caller = trusted ?? (route.isFile ? undefined : authorize(context, route, control))
      const text = (): Promise<string> => boundedText(context.req.raw, caller ? MAX_BODY_BYTES : MAX_SIGN_IN_BYTES)
      const result = await route.handle({
        ...control,
        principal: caller as Principal,
        caller,
        address: (!trusted && getConnInfo(context).remote.address) || '',
        request: context.req.raw,
        text,
        body: route.body && readGiven(control, route.body, await jsonObject({ text })).value,
        params: context.req.param(),
        param: (name) => context.req.param(name) ?? '',
        query: (name) => context.req.query(name),
        force: forceOf(context.req.query('force')),
      })
      if (result instanceof Response) return result
      return result === undefined ? context.body(null, 204) : context.json(result, route.status ?? 200)
    })
  }

  app.notFound(() => problem(404, 'NOT_FOUND', 'There is no such route. /openapi.json lists them.'))
  app.onError((error) => {
    const detail = redact(errorMessage(error))
    if (error instanceof Refusal) {
      const { code, losses, consent } = error
      return problem(REFUSALS[code], code, detail, { losses: losses?.map(redact), consent })
    }
    if (error instanceof ConfigError) return problem(400, error.code, detail)
    if (errorKind(error) === 'invalid') return problem(400, 'CONFIG_INVALID', detail)
    log.error(`An admin request failed: ${detail}`)
    // After a failed write the store is opened again, and then the disk's error is the cause of that failure.
    if ([error, error.cause].some((one) => errorCode(one) === 'LEVEL_IO_ERROR'))
      return problem(
        503,
        'STORAGE_UNAVAILABLE',
        `The store can't be written. If its disk is full, make room and try again. ${detail}`,
      )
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

const forceOf = (given = 'false'): Force => (/^(true|false)$/i.test(given) ? given.toLowerCase() === 'true' : given)

/** RFC 9457. */
function problem(status: number, code: string, detail: string, losses?: Partial<Losses>): Response {
  const headers = {
    'content-type': 'application/problem+json',
    ...(status === 401 && { 'www-authenticate': 'Bearer' }),
  }
  return new Response(JSON.stringify({ title: STATUS_CODES[status], status, code, detail, ...losses }), {
    status,
    headers,
  })
}
