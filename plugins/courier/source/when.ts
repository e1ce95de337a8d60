/** Chooses among the endpoints that share a route. */
import { plainDecimal } from '../../../sdk/kit/index.js'
import { fieldReader, isJsonObject, JsonNumber, plainText } from '../../http/json.js'
import { bodyTypeOf, type InboundEndpoint } from '../definitions/inbound.js'
import { Problem } from './problem.js'
import type { InboundRequest } from './request.js'

export const NOT_ONE_OBJECT = new Problem(
  'BAD_BODY',
  'This route chooses its endpoint by "when.field", so the body must be one JSON object. Send each item in a request of its own.',
)

/** Whether a request is for this endpoint, among those that share its route. */
export function compileWhen(endpoint: InboundEndpoint): (request: InboundRequest) => boolean {
  const { when } = endpoint
  if (!when) return () => true
  const wanted = new Set<unknown>([when.equals].flat().map(String))
  const { header, field = '' } = when
  if (header !== undefined) return (request) => wanted.has(request.header(header.toLowerCase()))
  if (bodyTypeOf(endpoint) !== 'JSON') return (request) => wanted.has(request.form.get(field))
  const find = fieldReader(field)
  const readsArrays = /^\d+(\.|$)/.test(field)
  return (request) => {
    if (!readsArrays && !isJsonObject(request.json)) throw NOT_ONE_OBJECT
    const found = find(request.json)
    if (found instanceof JsonNumber && wanted.has(plainDecimal(found.text))) return true
    return found !== undefined && wanted.has(plainText(found))
  }
}
