/** Saves a collection with its endpoints, all or none. */
import {
  type AdminRoute,
  type Fault,
  invalid,
  type Resource,
  type RouteContext,
  type SettingsOf,
} from '../../../sdk/index.js'
import { readSettings } from '../../../sdk/kit/index.js'
import { idOf, type Named, ofKind } from '../definitions/common.js'
import { inboundCollectionSchema, inboundEndpointSchema } from '../definitions/inbound.js'
import { outboundCollectionSchema, outboundEndpointSchema } from '../definitions/outbound.js'
import { checkInboundCollection, checkInboundEndpoint } from '../source/validate.js'
import { checkOutboundEndpoint } from '../target/validate.js'
import { checkOutboundCollection } from '../target/validate-collection.js'

type Direction = 'inbound' | 'outbound'

const KINDS = {
  'inbound-collection': [inboundCollectionSchema, checkInboundCollection],
  'inbound-endpoint': [inboundEndpointSchema, checkInboundEndpoint],
  'outbound-collection': [outboundCollectionSchema, checkOutboundCollection],
  'outbound-endpoint': [outboundEndpointSchema, checkOutboundEndpoint],
} as const

/** Returns the name, unless something that has been renamed still has it as its id. One with the same name is refused on saving. */
function freeId(resources: readonly Resource[], kind: string, name: string): string {
  const others = ofKind<Named>(resources, kind)
  let id = name
  for (let count = 2; others.some((other) => other.id === id && other.value.name !== name); count++)
    id = `${name}-${count}`
  return id
}

/** Adds collections, and endpoints whose `collectionId` is the name of one of those. Returns the collections' ids. */
export async function createCollections(
  { resources, create }: RouteContext,
  direction: Direction,
  collections: readonly Named[],
  endpoints: readonly { readonly collectionId: string }[],
): Promise<string[]> {
  const kind = `${direction}-collection`
  const ids = new Map(collections.map(({ name }) => [name, freeId(resources, kind, name)]))
  await create([
    ...collections.map((value) => ({ kind, value: { ...value, id: ids.get(value.name) } })),
    ...endpoints.map((value) => ({
      kind: `${direction}-endpoint`,
      value: { ...value, collectionId: ids.get(value.collectionId) },
    })),
  ])
  return [...ids.values()]
}

/** Throws what saving would, except that no token needs to exist yet. A line starts with its path in the collection. */
function validateBundle(
  stored: readonly Resource[],
  direction: Direction,
  collection: Named,
  endpoints: readonly object[],
): void {
  // An id that no name can have lets a namesake be reported as one.
  const id = `${collection.name} (new)`
  const given = [
    { kind: `${direction}-collection` as const, value: collection, at: [] },
    ...endpoints.map((value, index) => ({
      kind: `${direction}-endpoint` as const,
      value: { ...value, collectionId: collection.name },
      at: ['endpoints', index],
    })),
  ]
  const refuse = (errorsOfEach: readonly (readonly Fault[])[]): void => {
    const lines = errorsOfEach.flatMap((errors, index) =>
      errors.map(({ path, message }) => `${[...(given[index]?.at ?? []), ...path].join('.')}: ${message}`),
    )
    if (lines.length > 0) throw invalid(lines.join('\n'))
  }
  const read = given.map(({ kind, value }) => ({ kind, ...readSettings(KINDS[kind][0], value, '.') }))
  refuse(read.map(({ errors }) => errors))
  const added = read.map(({ kind, value }, index) => {
    const own = { ...(value as Named), ...(index === 0 ? { id } : { collectionId: id }) }
    return { kind, id: idOf(own), value: own }
  })
  const resources = [...stored, ...added]
  refuse(added.map((resource) => KINDS[resource.kind][1](resource as Resource<never>, { resources })))
}

const bundleSchema = {
  type: 'object',
  required: ['direction', 'collection'],
  additionalProperties: false,
  properties: {
    direction: { enum: ['inbound', 'outbound'] },
    collection: { type: 'object' },
    endpoints: { type: 'array', items: { type: 'object' }, default: [] },
    validateOnly: { type: 'boolean', default: false, description: 'Save nothing, and return 204 if it is valid.' },
  },
} as const

export const bundleRoute: AdminRoute = {
  method: 'POST',
  path: '/api-agent/bundles',
  access: 'write',
  summary:
    'Add a `collection` with its `endpoints`, all or none. A secret that is sent as its mask is yet to be entered.',
  body: bundleSchema,
  async handle(_request, context) {
    const { direction, collection, endpoints, validateOnly } = context.body as SettingsOf<typeof bundleSchema>
    const name = String(collection.name ?? '')
    const own = endpoints.map(({ id: _id, ...endpoint }) => ({ ...endpoint, collectionId: name }))
    if (validateOnly) {
      validateBundle(context.resources, direction, { ...collection, name }, own)
      return new Response(null, { status: 204 })
    }
    const [id] = await createCollections(context, direction, [{ ...collection, name }], own)
    return Response.json({ id }, { status: 201 })
  },
}
