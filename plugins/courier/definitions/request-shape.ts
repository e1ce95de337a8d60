import type { Operation } from '../../../sdk/index.js'
import { isRecord } from '../../../sdk/kit/index.js'
import { placeholdersOf, WHOLE_BODY, wireName } from './common.js'
import type { OutboundBinding, OutboundEndpoint } from './outbound-schema.js'

export const OPERATION_PLACEHOLDER = '__operation'
const OPERATION_FIELD = 'operation'
/** In a batch, which may be cut differently after a restart, each item carries its own key in this field. */
const ITEM_KEY_FIELD = 'idempotencyKey'

export type BatchShape = NonNullable<OutboundEndpoint['batch']>
export type RemoteId = Exclude<OutboundEndpoint['remoteId'], boolean | undefined>

/** How one operation is sent. */
export interface RequestShape {
  readonly verb: OutboundEndpoint['httpVerb']
  readonly template: string
  readonly bodyType: NonNullable<OutboundEndpoint['bodyType']>
  readonly contentType: string | undefined
  /** Absent if each row goes alone. */
  readonly batch: BatchShape | undefined
  /** The body's fields for the operation and for a batch item's key, where it has them. */
  readonly operationField: string | undefined
  readonly keyField: string | undefined
  readonly omitsAbsent: boolean
  /** The bindings that each part of the request holds, beside those that templates place. */
  readonly body: readonly OutboundBinding[]
  readonly query: readonly OutboundBinding[]
  readonly headers: readonly OutboundBinding[]
  /** PATH bindings that the path lacks. They go in the body. */
  readonly displaced: readonly OutboundBinding[]
}

export const remoteIdOf = ({ remoteId }: OutboundEndpoint): RemoteId | undefined =>
  typeof remoteId === 'object' ? remoteId : undefined

const asPath = (written: string): string => (written === '' || /^[/?]/.test(written) ? written : `/${written}`)

const templateOf = ({ routes, pathTemplate, name }: OutboundEndpoint, operation: Operation): string =>
  asPath(routes?.[operation]?.pathTemplate ?? pathTemplate ?? `/${name}`)

/** The batch's settings with the route's over them, whether or not the route's request can hold a batch. */
export function batchSettingsOf({ batch, routes }: OutboundEndpoint, operation: Operation): BatchShape | undefined {
  const own = routes?.[operation]?.batch
  return batch && own !== false ? { ...batch, ...(isRecord(own) && own) } : undefined
}

/** The names in braces in all text values of a batch's `action`. */
export function placeholdersIn(action: unknown): string[] {
  if (typeof action === 'string') return placeholdersOf(action)
  return typeof action === 'object' && action !== null ? Object.values(action).flatMap(placeholdersIn) : []
}

/** A route's path with the names of its placeholders taken out. */
export const pathPatternOf = (endpoint: OutboundEndpoint, operation: Operation): string =>
  templateOf(endpoint, operation).replace(/\$?\{[^{}]*\}/g, '{}')

export const placedBy = (endpoint: OutboundEndpoint, operation: Operation): string[] => [
  ...placeholdersOf(templateOf(endpoint, operation)),
  ...placeholdersIn(batchSettingsOf(endpoint, operation)?.action),
]

/** The PATH binding that names a record. Where the Insert's path lacks one that a later route has, it is that one. */
export function idBindingOf(endpoint: OutboundEndpoint): OutboundBinding | undefined {
  const key = endpoint.bindings.filter(({ location }) => location === 'PATH')
  const lacking = key.filter(({ name }) => !placedBy(endpoint, 'Insert').includes(name))
  const later = [...placedBy(endpoint, 'Update'), ...placedBy(endpoint, 'Delete')]
  return lacking.findLast(({ name }) => later.includes(name)) ?? lacking.at(-1) ?? key.at(-1)
}

export function requestShapeOf(endpoint: OutboundEndpoint, operation: Operation): RequestShape {
  const own = endpoint.routes?.[operation]
  const verb = own?.httpVerb ?? endpoint.httpVerb
  const takesBody = verb === 'POST' || verb === 'PUT' || verb === 'PATCH'
  const bodyType =
    own?.bodyType ?? (own?.httpVerb && !takesBody ? 'NONE' : (endpoint.bodyType ?? (takesBody ? 'JSON' : 'NONE')))
  const settings = batchSettingsOf(endpoint, operation)
  const isBatched = bodyType === 'JSON' || (bodyType === 'NONE' && (settings?.action ?? settings?.idsParameter))
  const batch = isBatched ? settings : undefined

  const placed = placedBy(endpoint, operation)
  const inHeaders = endpoint.headers.flatMap(({ valueTemplate }) => placeholdersOf(valueTemplate))
  const at = (location: OutboundBinding['location'], taken: readonly string[]): OutboundBinding[] =>
    endpoint.bindings.filter(
      ({ name, location: where }) =>
        where === location && !taken.includes(name) && (where === 'PATH' || (own?.bindings?.includes(name) ?? true)),
    )
  const id = idBindingOf(endpoint)
  const isAssigned = remoteIdOf(endpoint) !== undefined
  const isElsewhere =
    (isAssigned && operation === 'Insert') || (bodyType === 'NONE' && batch?.idsParameter !== undefined)
  // The API's id goes under the binding's name, so its `field` is free to hold our own key, unless a route lists the binding.
  const holdsOwnKey =
    isAssigned && id?.field && !Object.values(endpoint.routes ?? {}).some((route) => route.bindings?.includes(id.name))
  const displaced = at('PATH', placed)
    .filter((bound) => !(isElsewhere && bound === id))
    .map((bound) => (holdsOwnKey && bound === id ? { ...bound, field: bound.name } : bound))
  const repeated = at('PATH', []).filter(({ name }) => placed.includes(name) && own?.bindings?.includes(name))
  const ownKey: OutboundBinding[] = holdsOwnKey && operation !== 'Delete' ? [{ ...id, location: 'BODY' }] : []
  const body = bodyType === 'NONE' ? [] : [...displaced, ...repeated, ...ownKey, ...at('BODY', [])]
  const hasFields = bodyType !== 'NONE' && !body.some((bound) => wireName(bound) === WHOLE_BODY)
  const { operationField = bodyType === 'JSON' ? OPERATION_FIELD : null, whenAbsent } = endpoint
  const { keyField = ITEM_KEY_FIELD } = batch ?? { keyField: null }
  return {
    verb,
    template: templateOf(endpoint, operation),
    bodyType,
    contentType: own?.contentType ?? endpoint.contentType,
    batch,
    operationField: (hasFields && operationField) || undefined,
    keyField: (hasFields && keyField) || undefined,
    omitsAbsent: whenAbsent ? whenAbsent === 'omit' : verb === 'PATCH',
    body,
    query: at('QUERY', placed),
    headers: at('HEADER', inHeaders),
    displaced,
  }
}

/** Whether two operations go to different routes. */
export function differ(endpoint: OutboundEndpoint, a: Operation, b: Operation): boolean {
  const [left, right] = [a, b].map((operation) => {
    const { verb, template, batch } = requestShapeOf(endpoint, operation)
    return JSON.stringify([verb, template, batch?.action])
  })
  return left !== right
}

/** Whether nothing in a Delete's request says that it is one. */
export function deleteLooksLikeUpdate(endpoint: OutboundEndpoint): boolean {
  const { verb, operationField } = requestShapeOf(endpoint, 'Delete')
  const named = [
    ...placedBy(endpoint, 'Delete'),
    ...endpoint.headers.flatMap((one) => placeholdersOf(one.valueTemplate)),
  ]
  const isMarked = verb === 'DELETE' || operationField !== undefined || named.includes(OPERATION_PLACEHOLDER)
  return !isMarked && !(differ(endpoint, 'Delete', 'Update') && differ(endpoint, 'Delete', 'Insert'))
}
