import type { Context } from 'hono'
import { getCookie } from 'hono/cookie'
import { Refusal } from '../common/refusal.js'
import { adminDenial, type Principal, reaches } from '../config/access-model.js'
import type { Control, Route } from './route.js'
import { cookieName } from './session-routes.js'

/** Another site's page can't send this header without a preflight, and no preflight is granted. */
const CONSOLE_HEADER = 'x-courier-console'

/** Who is calling. Throws unless they may use the route, and is undefined only for a route that anyone may use. */
export function authorize(
  context: Context,
  route: Route,
  { state, access, cluster }: Pick<Control, 'state' | 'access' | 'cluster'>,
): Principal | undefined {
  const { req } = context
  const bearer = /^Bearer +(\S+)$/i.exec(req.header('authorization') ?? '')?.[1]
  const secret = bearer ?? getCookie(context, cookieName(state.hubId))
  // SameSite alone would let in a page on another port of the same host.
  const fromConsole =
    req.header(CONSOLE_HEADER) !== undefined && (req.header('sec-fetch-site') ?? 'same-origin') === 'same-origin'
  if (!bearer && !fromConsole && (secret !== undefined || (route.access === 'anyone' && route.method !== 'GET'))) {
    throw new Refusal('FORBIDDEN', 'Only the console itself may sign in or use its cookie.')
  }
  const principal = secret ? access.authenticate(secret) : 'Send a bearer token.'
  if (route.access === 'anyone')
    return typeof principal === 'string' || principal.token.kind === 'link' ? undefined : principal
  if (typeof principal === 'string') throw new Refusal('UNAUTHORIZED', principal)
  const denial = adminDenial(principal, route.access)
  if (denial) throw new Refusal('FORBIDDEN', denial)
  // A node that has lost its database may have missed a revocation. It serves only status routes, which show the outage.
  const away = route.access === 'monitor' ? undefined : cluster?.outage()
  if (away) throw new Refusal('CLUSTER_UNAVAILABLE', away)
  const pipeline = (!route.wholeHub && req.param('pipeline')) || ''
  if (!route.filtersByScope && !reaches(principal.token, pipeline, req.param('agent'))) {
    throw new Refusal('FORBIDDEN', 'The token is scoped to other pipelines or agents.')
  }
  return principal
}
