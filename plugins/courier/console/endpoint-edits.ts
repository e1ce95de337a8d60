/** The edits that touch several of an endpoint's settings at once. They are pure. */
import type { ProposedBindings } from '../admin/proposals.js'
import { isReservedName, sameName, wireName } from '../definitions/common.js'
import type { BindingDraft, Direction, EndpointDraft } from './model.js'

// Symbols travel with a binding through the draft's edits, and JSON leaves them out.
/** The user is typing this binding's first name, so no sender knows it by any other. */
const UNNAMED = Symbol('unnamed')
/** A placeholder in the path has added it, and it goes again with that placeholder. */
const FROM_PATH = Symbol('from the path')
/** The name that other settings know it by, while its own is empty or taken. */
const KNOWN_AS = Symbol('known as')

type Marked = BindingDraft & { [UNNAMED]?: true; [FROM_PATH]?: true; [KNOWN_AS]?: string | undefined }

export const blankBinding = (): Marked => ({ name: '', [UNNAMED]: true })

/** Renames a column. Its name on the wire stays, and the settings that refer to it follow. */
export function renameBinding(
  direction: Direction,
  endpoint: EndpointDraft,
  index: number,
  name: string,
): EndpointDraft {
  const bindings: readonly Marked[] = endpoint.bindings ?? []
  const old = bindings[index] as Marked
  // Under `remoteId`, a PATH binding's `field` asks for our own key to be sent.
  const hasNoWireName = old[UNNAMED] || (old.location === 'PATH' && typeof endpoint.remoteId === 'object')
  const field = hasNoWireName ? old.field : wireName(old)
  const from = old[KNOWN_AS] ?? old.name
  const isFree = name !== '' && !bindings.some((other) => other !== old && (other[KNOWN_AS] ?? other.name) === name)
  const renamed = { ...old, name, field: field === name ? undefined : field, [KNOWN_AS]: isFree ? undefined : from }
  const changed = { ...endpoint, bindings: bindings.with(index, renamed) }
  return isFree && from !== '' ? withReferences(direction, changed, from, name) : changed
}

function withReferences(direction: Direction, endpoint: EndpointDraft, from: string, to: string): EndpointDraft {
  const follow = (value: unknown, key: string): unknown => {
    if (typeof value === 'string') {
      if (/^(keyBindings|operationBinding|dedupeBinding|bindings?)$/.test(key)) return value === from ? to : value
      return key === 'pathTemplate' && direction === 'outbound' ? value.replaceAll(`{${from}}`, () => `{${to}}`) : value
    }
    if (Array.isArray(value)) return value.map((item) => (typeof item === 'string' ? follow(item, key) : item))
    if (value?.constructor !== Object) return value
    return Object.fromEntries(Object.entries(value as object).map(([inner, item]) => [inner, follow(item, inner)]))
  }
  return follow(endpoint, '') as EndpointDraft
}

/** A saved endpoint's path defaults to its name, so a rename writes the old one down. Its URL then stays. */
export function renameEndpoint(
  direction: Direction,
  endpoint: EndpointDraft,
  saved: string | undefined,
  name: string,
): EndpointDraft {
  const key = pathKeyOf(direction)
  return { ...endpoint, name, ...(saved !== undefined && { [key]: endpoint[key] ?? `/${saved}` }) }
}

export const pathKeyOf = (direction: Direction): 'path' | 'pathTemplate' =>
  direction === 'inbound' ? 'path' : 'pathTemplate'

/** Gives each placeholder of the path a PATH binding, as the path is typed. */
export function withPath(direction: Direction, endpoint: EndpointDraft, path: string): EndpointDraft {
  const names = new Set([...path.matchAll(/\{([A-Za-z_][\w.-]*)\}/g)].map((match) => match[1] as string))
  const placedAs = (bound: BindingDraft): string => (direction === 'inbound' ? wireName(bound) : bound.name)
  const kept = (endpoint.bindings ?? []).filter((bound: Marked) => !bound[FROM_PATH] || names.has(placedAs(bound)))
  const added = [...names]
    .filter((name) => !isReservedName(name) && !kept.some((bound) => placedAs(bound) === name || bound.name === name))
    .map((name): Marked => ({ name, location: 'PATH', [FROM_PATH]: true }))
  return { ...endpoint, [pathKeyOf(direction)]: path || undefined, bindings: [...added, ...kept] }
}

/** Adds the proposed bindings that the endpoint lacks. Only a first set has a key or required ones, since senders may not know of later ones. */
export function withProposal(
  endpoint: EndpointDraft,
  { bindings, bulk, keyBindings }: ProposedBindings,
): EndpointDraft {
  const { bindings: own = [] } = endpoint
  const fresh = bindings.filter(
    (one) => !own.some((other) => sameName(other.name, one.name) || wireName(other) === wireName(one)),
  )
  const takesKey =
    keyBindings.length > 0 && !endpoint.keyBindings?.length && fresh.some(({ name }) => name === keyBindings[0])
  const isFirst = own.every(({ location }) => location === 'PATH')
  return {
    ...endpoint,
    ...(bulk && { bulk }),
    ...(takesKey && isFirst && !endpoint.path?.endsWith('}') && { keyBindings: [...keyBindings] }),
    bindings: [...own, ...(isFirst ? fresh : fresh.map((one) => ({ ...one, required: false })))],
  }
}

export const COMPANION_SUFFIXES = ['-update', '-delete'] as const

/** For an endpoint that only inserts keyed rows: those that update and delete the same rows, with the key in their paths. */
export function companionEndpoints(endpoint: EndpointDraft): EndpointDraft[] {
  const { collectionId, name, keyBindings = [], bindings = [], httpVerb = 'POST', operation = 'CREATE' } = endpoint
  const isSpecial = endpoint.poll ?? endpoint.table ?? endpoint.when ?? endpoint.operationBinding
  if (keyBindings.length === 0 || httpVerb !== 'POST' || operation !== 'CREATE' || isSpecial) return []
  const moved = keyBindings.flatMap((key) => bindings.filter((one) => one.name === key && one.location !== 'PATH'))
  const path = (endpoint.path ?? `/${name}`).replace(/\/$/, '') + moved.map((one) => `/{${one.name}}`).join('')
  const all = bindings.map(
    (one): BindingDraft => (moved.includes(one) ? { ...one, location: 'PATH', field: undefined } : one),
  )
  const [update, remove] = COMPANION_SUFFIXES.map((suffix) => ({
    collectionId,
    name: name + suffix,
    path,
    keyBindings,
  }))
  return [
    {
      ...update,
      collectionId,
      httpVerb: 'PUT',
      bindings: all,
      ...(String(endpoint.bodyType) !== 'CSV' && { bodyType: endpoint.bodyType }),
    },
    { ...remove, collectionId, httpVerb: 'DELETE', bindings: all.filter(({ location }) => location === 'PATH') },
  ]
}
