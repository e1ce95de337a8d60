import { hash } from 'node:crypto'
import type { Placement } from '../../../sdk/index.js'
import { wireName } from '../definitions/common.js'
import type { OutboundBinding, OutboundEndpoint } from '../definitions/outbound.js'
import { pathPatternOf, requestShapeOf } from '../definitions/request-shape.js'

/** The hub stores these unencrypted, and a path or a default may hold a secret. */
const digestOf = (parts: unknown[]): string => hash('sha256', JSON.stringify(parts), 'base64url').slice(0, 12)

/** Pure. A binding's name is left out, since the API never sees it. */
export function placementOf(endpoint: OutboundEndpoint, baseUrl: string): Placement {
  const [insert, update] = [requestShapeOf(endpoint, 'Insert'), requestShapeOf(endpoint, 'Update')]
  const inPath = endpoint.bindings.filter(({ location }) => location === 'PATH')
  function placeOf(bound: OutboundBinding): string {
    const { location, type, defaultValue, whenNull, style } = bound
    const name = location === 'PATH' ? inPath.indexOf(bound) : wireName(bound)
    const routes = [insert, update].map(({ body, query, headers }) =>
      [...body, ...query, ...headers].some((other) => other.name === bound.name),
    )
    return digestOf([location, name, type === 'TEXT' ? 'STRING' : type, defaultValue, whenNull, style, routes])
  }
  return {
    table: digestOf([baseUrl, pathPatternOf(endpoint, 'Insert')]),
    columns: Object.fromEntries(endpoint.bindings.map((bound) => [bound.name, placeOf(bound)])),
  }
}
