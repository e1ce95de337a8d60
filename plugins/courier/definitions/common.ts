import type { DeclaredResource, Fault, Operation, Resource } from '../../../sdk/index.js'

const BINDING_TYPES = ['STRING', 'NUMBER', 'TEXT', 'FLOAT', 'BOOLEAN', 'JSON', 'TIMESTAMP'] as const
export type BindingType = (typeof BINDING_TYPES)[number]

export const OPERATIONS: readonly Operation[] = ['Insert', 'Update', 'Delete']

/** A `field` that stands for the whole body. */
export const WHOLE_BODY = '$'

export const described = {
  id: { type: 'string', minLength: 1, description: 'Its id in the admin API. Default: made from its name.' },
  name: { type: 'string', minLength: 1, maxLength: 200, description: 'The name by which entities refer to it.' },
  description: { type: 'string', description: 'A note for readers.' },
  tags: { type: 'array', items: { type: 'string' }, description: 'Labels for readers.' },
} as const

export const collectionId = { type: 'string', description: 'The id of its collection.' } as const

export const force = {
  type: 'boolean',
  description:
    'Applies a change to these definitions although it breaks entities of another pipeline. It never loses rows.',
} as const

export const bodyType = {
  enum: ['JSON', 'FORM_URLENCODED', 'NONE'],
  'x-aliases': { FORM: 'FORM_URLENCODED' },
} as const

export const binding = {
  type: 'object',
  'x-shorthand': 'name',
  'x-aliases': { default: 'defaultValue' },
  required: ['name'],
  additionalProperties: false,
  properties: {
    ...described,
    name: {
      type: 'string',
      pattern: '^[A-Za-z_][A-Za-z0-9_.-]*$',
      maxLength: 200,
      description: 'The column: letters, digits and "_.-", not starting with a digit. In a JSON body, dots nest.',
    },
    location: {
      enum: ['BODY', 'PATH', 'QUERY', 'HEADER'],
      default: 'BODY',
      description: 'The part of the request that holds the value.',
    },
    type: { enum: BINDING_TYPES, default: 'STRING', description: "The value's type." },
    // Gluesync's bootstrapper reads null here as false.
    required: { type: 'boolean', default: true, 'x-null': false, description: 'Whether it must have a value.' },
    defaultValue: { type: ['string', 'number', 'boolean', 'null'], description: 'Used when the value is absent.' },
    field: {
      type: 'string',
      minLength: 1,
      description: 'Its name in the request, if that is not `name`. `$` is the whole body.',
    },
  },
} as const

export interface Named {
  readonly id?: string | undefined
  readonly name: string
}

export const isReservedName = (name: string): boolean => /^(_seq|__proto__|__operation)$/i.test(name)

export const wireName = (bound: { name: string; field?: string | undefined }): string => bound.field ?? bound.name

/** Gluesync also writes a placeholder with a dollar sign before its brace. */
export const plainTemplate = (template: string): string => template.replace(/\$(?=\{[A-Za-z_][\w.-]*\})/g, '')

/** The names in a template's braces. */
export function placeholdersOf(template: string): string[] {
  return [...template.matchAll(/\{([^{}]*)\}/g)].map((match) => match[1] ?? '')
}

export function idOf({ id, name, collectionId }: Named & { collectionId?: string }): string {
  return id ?? (collectionId === undefined ? name : `${collectionId}.${name}`)
}

/** The names or ids of the collections that a source serves: `inboundCollection`, or else those of its own block. */
export function servedNames(settings: {
  inboundCollection?: string | string[] | undefined
  courier?: { collections?: readonly Named[] } | undefined
}): string[] {
  return [settings.inboundCollection ?? settings.courier?.collections?.map(({ name }) => name) ?? []].flat()
}

/** A `courier` block as resources: each collection, and each endpoint with its `collectionId`. */
export function declare(
  direction: 'inbound' | 'outbound',
  collections: readonly (Named & { endpoints: readonly Named[] })[],
): DeclaredResource[] {
  return collections.flatMap(({ endpoints, ...collection }, index) => {
    const collectionId = idOf(collection)
    const path = ['courier', 'collections', index]
    return [
      { kind: `${direction}-collection`, id: collectionId, value: collection, path },
      ...endpoints.map((endpoint, place) => ({
        kind: `${direction}-endpoint`,
        id: idOf({ ...endpoint, collectionId }),
        value: { ...endpoint, collectionId },
        path: [...path, 'endpoints', place],
      })),
    ]
  })
}

/**
 * Returns a function that derives something from a list of resources once. Each resource is checked against the same list, so
 * a search through it for each would take quadratic time.
 */
function onceForList<T>(derive: (all: readonly Resource[]) => T): (all: readonly Resource[]) => T {
  const known = new WeakMap<readonly Resource[], { length: number; derived: T }>()
  return (all) => {
    const kept = known.get(all)
    if (kept?.length === all.length) return kept.derived
    const derived = derive(all)
    known.set(all, { length: all.length, derived })
    return derived
  }
}

export function groupBy<Item>(items: readonly Item[], keyOf: (item: Item) => string): Map<string, Item[]> {
  const groups = new Map<string, Item[]>()
  for (const item of items) {
    const key = keyOf(item)
    if (!groups.get(key)?.push(item)) groups.set(key, [item])
  }
  return groups
}

const byKind = onceForList((all) => groupBy(all, ({ kind }) => kind))

export function ofKind<Definition>(resources: readonly Resource[], kind: string): readonly Resource<Definition>[] {
  return (byKind(resources).get(kind) ?? []) as Resource<Definition>[]
}

export interface Assembled<Collection, Endpoint> {
  readonly id: string
  readonly collection: Collection
  readonly endpoints: readonly Endpoint[]
}

/** Each collection with its endpoints, in order. */
export function assemble<Collection, Endpoint extends { collectionId: string }>(
  direction: 'inbound' | 'outbound',
  resources: readonly Resource[],
): Assembled<Collection, Endpoint>[] {
  const endpoints = ofKind<Endpoint>(resources, `${direction}-endpoint`).map(({ value }) => value)
  const byCollection = groupBy(endpoints, ({ collectionId }) => collectionId)
  return ofKind<Collection>(resources, `${direction}-collection`).map(({ id, value }) => ({
    id,
    collection: value,
    endpoints: byCollection.get(id) ?? [],
  }))
}

interface ApiAddress {
  readonly baseUrl?: string | undefined
  readonly auth?: { readonly tokenUrl?: string | undefined } | undefined
}

/** The origins that a collection's credential is sent to, or an endpoint's header values. Undefined if it calls no API. */
export function originsOf(
  { kind, value }: Resource<ApiAddress | { readonly collectionId: string }>,
  all: readonly Resource[],
): string | undefined {
  const parents = ofKind<ApiAddress>(all, kind.replace('endpoint', 'collection'))
  const urls =
    'collectionId' in value
      ? [parents.find(({ id }) => id === value.collectionId)?.value.baseUrl]
      : [value.baseUrl, value.auth?.tokenUrl]
  const origins = new Set(urls.flatMap((url) => (url && URL.canParse(url) ? new URL(url).origin : [])))
  return [...origins].join(' and ') || undefined
}

/** By table id: each endpoint, with its collection and whatever else is `shared` by all. */
export function definitionsByTable<Named extends { name: string }>(
  all: readonly Assembled<Named, Named>[],
  shared?: unknown,
): Map<string, unknown> {
  return new Map(
    all.flatMap(({ collection, endpoints }) =>
      endpoints.map((endpoint) => [`${collection.name}.${endpoint.name}`, [shared, collection, endpoint]] as const),
    ),
  )
}

/**
 * Returns a function that lists the resources which come before the given one, and have its kind and its key. So a clash is
 * reported once.
 */
export function earlierAlike<Definition>(
  keyOf: (definition: Definition) => string,
): (resource: Resource<Definition>, all: readonly Resource[]) => Definition[] {
  const indexOf = onceForList(() => new Map<string, Map<string, Resource<Definition>[]>>())
  return ({ kind, id, value }, all) => {
    const index = indexOf(all)
    const groups = index.get(kind) ?? groupBy(ofKind<Definition>(all, kind), (other) => keyOf(other.value))
    index.set(kind, groups)
    const alike = groups.get(keyOf(value)) ?? []
    const place = alike.findIndex((other) => other.id === id)
    return alike.slice(0, place < 0 ? undefined : place).map((other) => other.value)
  }
}

const earlierNamesakes = earlierAlike<Named & { collectionId?: string }>(({ collectionId, name }) =>
  JSON.stringify([collectionId, name.toLowerCase()]),
)

export const sameName = (a: string, b: string): boolean => a.toLowerCase() === b.toLowerCase()

/** What holds for any collection or endpoint, in either direction. */
export function* namingErrors(
  resource: Resource<Named & { collectionId?: string; bindings?: readonly Named[] }>,
  all: readonly Resource[],
): Generator<Fault> {
  const { name, collectionId, bindings = [] } = resource.value
  const [twin] = earlierNamesakes(resource, all)
  if (twin)
    yield { path: ['name'], message: `"${name}" is taken by "${twin.name}". Names must differ in more than case.` }
  const parents = ofKind(all, resource.kind.replace('endpoint', 'collection'))
  if (collectionId !== undefined && !parents.some(({ id }) => id === collectionId)) {
    yield { path: ['collectionId'], message: `There is no collection with the id "${collectionId}".` }
  }
  const seen = new Map<string, string>()
  for (const [index, bound] of bindings.entries()) {
    const other = seen.get(bound.name.toLowerCase())
    seen.set(bound.name.toLowerCase(), bound.name)
    const path = ['bindings', index]
    if (other)
      yield { path, message: `binding "${bound.name}": "${other}" has that name. Names must differ in more than case.` }
    if (isReservedName(bound.name)) {
      yield {
        path,
        message: `binding "${bound.name}": that name is reserved. Choose another, and put this one in "field".`,
      }
    }
  }
}
