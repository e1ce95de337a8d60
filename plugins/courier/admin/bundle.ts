/** Saves a collection with its endpoints, all or none. */
import type { AdminRoute, Resource, RouteContext, SettingsOf } from '../../../sdk/index.js'
import { type Named, ofKind } from '../definitions/common.js'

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
  direction: 'inbound' | 'outbound',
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

const bundleSchema = {
  type: 'object',
  required: ['direction', 'collection'],
  additionalProperties: false,
  properties: {
    direction: { enum: ['inbound', 'outbound'] },
    collection: { type: 'object' },
    endpoints: { type: 'array', items: { type: 'object' }, default: [] },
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
    const { direction, collection, endpoints } = context.body as SettingsOf<typeof bundleSchema>
    const name = String(collection.name ?? '')
    const own = endpoints.map(({ id: _id, ...endpoint }) => ({ ...endpoint, collectionId: name }))
    const [id] = await createCollections(context, direction, [{ ...collection, name }], own)
    return Response.json({ id }, { status: 201 })
  },
}
