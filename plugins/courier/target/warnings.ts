import { type PreflightContext, type Table, tableId } from '../../../sdk/index.js'
import { OPERATIONS, wireName } from '../definitions/common.js'
import type { Called, OutboundEndpoint, TargetSettings } from '../definitions/outbound.js'
import { differ, remoteIdOf, requestShapeOf } from '../definitions/request-shape.js'

const SHOWN = 5

const some = (names: readonly string[]): string =>
  names.slice(0, SHOWN).join(', ') + (names.length > SHOWN ? ` and ${names.length - SHOWN} more` : '')

/** What `courier check` says of endpoints that would send more, or less, than their user may think. */
export function* endpointWarnings(
  { id, collection, endpoints }: Called,
  settings: TargetSettings,
  { outlines }: Pick<PreflightContext, 'outlines'>,
): Generator<string> {
  const isInFile = settings.courier.collections.some((own) => (own.id ?? own.name) === id)
  const inputs = outlines.flatMap((outline) => outline.inputs)
  const unused: string[] = []
  for (const endpoint of endpoints) {
    const table = tableId({ schema: collection.name, name: endpoint.name })
    const own = inputs.filter((input) => tableId(input) === table)
    const extra = !isInFile && isEarlierImport(endpoint) ? unsupplied(endpoint, own) : []
    if (extra.length > 0 && own.length === 0) unused.push(endpoint.name)
    else if (extra.length > 0)
      yield `${table} looks imported by an earlier release, and sends a default or null for ${some(extra)}, which nothing maps. Import it again, or remove those defaults and set "whenAbsent: omit". To keep it as it is, set "whenAbsent: sendNull".`
    if (
      endpoint.pathTemplate === undefined &&
      !OPERATIONS.every((operation) => endpoint.routes?.[operation]?.pathTemplate !== undefined)
    )
      yield `${table} has no "pathTemplate", so it calls /${endpoint.name} under its base URL. Gluesync would call the base URL itself. Set "pathTemplate" to /${endpoint.name} or to "".`
    const stale = unclearedFields(endpoint, own)
    if (stale.length > 0)
      yield `${table} leaves NULL out of its form, so the API keeps the old value when ${some(stale)} becomes NULL. Give each binding "whenNull: sendNull" to send an empty value, or "whenNull: omit" to keep it so.`
    if (own.length > 0 && !sendsLookupKey(endpoint))
      yield `${table} looks records up by "${remoteIdOf(endpoint)?.lookup?.match}", but its Insert sends no such field, so the lookup may never find one. Give the PATH binding that name as its "field".`
  }
  if (unused.length > 0)
    yield `These endpoints of "${collection.name}" look imported by an earlier release, and would send defaults or nulls for what nothing maps: ${some(unused)}. Import the collection again before you use them.`
}

/** An import has always set these three, and now sets `whenAbsent` too. */
const isEarlierImport = ({ operationField, bodyType, pathTemplate, whenAbsent }: OutboundEndpoint): boolean =>
  operationField === null && bodyType !== undefined && pathTemplate !== undefined && whenAbsent === undefined

function unsupplied(endpoint: OutboundEndpoint, inputs: readonly Table[]): string[] {
  const isMapped = (name: string): boolean =>
    inputs.length > 0 && inputs.every(({ columns }) => columns.some((column) => column.name === name))
  const nulled = OPERATIONS.map((operation) => requestShapeOf(endpoint, operation))
    .filter(({ bodyType, omitsAbsent }) => bodyType === 'JSON' && !omitsAbsent)
    .flatMap(({ body }) => body.filter(({ required }) => !required))
  return endpoint.bindings
    .filter((bound) => !isMapped(bound.name) && ((bound.defaultValue ?? null) !== null || nulled.includes(bound)))
    .map(({ name }) => `"${name}"`)
}

/** A form has no null, and only the API knows whether an empty value clears a field. A PUT clears what it leaves out. */
function unclearedFields(endpoint: OutboundEndpoint, inputs: readonly Table[]): string[] {
  const { verb, bodyType, body } = requestShapeOf(endpoint, 'Update')
  const merges = verb === 'PATCH' || (verb === 'POST' && differ(endpoint, 'Insert', 'Update'))
  if (!merges || bodyType !== 'FORM_URLENCODED' || endpoint.whenAbsent === 'sendNull') return []
  const mayBeNull = (name: string): boolean =>
    inputs.some(({ columns }) => columns.some((column) => column.name === name && column.nullable))
  return body
    .filter(({ name, required, whenNull }) => !required && !whenNull && mayBeNull(name))
    .map(({ name }) => `"${name}"`)
}

function sendsLookupKey(endpoint: OutboundEndpoint): boolean {
  const match = remoteIdOf(endpoint)?.lookup?.match
  // An API may spell a field differently in requests and responses.
  const stem = (name: string): string =>
    String(
      name
        .toLowerCase()
        .split(/[.[\]]/)
        .findLast(Boolean),
    ).replace(/[_-]/g, '')
  const { body, query, headers } = requestShapeOf(endpoint, 'Insert')
  return match === undefined || [...body, ...query, ...headers].some((bound) => stem(wireName(bound)) === stem(match))
}
