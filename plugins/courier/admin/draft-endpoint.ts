import { type CheckContext, type Fault, invalid, type Resource } from '../../../sdk/index.js'
import { idOf, type Named, ofKind } from '../definitions/common.js'

/**
 * Puts an unsaved endpoint through the checks of a save, and returns its collection. `resources` holds the collections and
 * this endpoint alone. Each line of an error starts with its path in the request's body.
 */
export function validatedParent<Collection, Endpoint extends Named & { collectionId: string }>(
  direction: 'inbound' | 'outbound',
  endpoint: Endpoint,
  stored: readonly Resource[],
  check: (resource: Resource<Endpoint>, context: CheckContext) => Fault[],
): { parent: Collection; resources: Resource[] } {
  const resource = { kind: `${direction}-endpoint`, id: idOf(endpoint), value: endpoint }
  const parents = ofKind<Collection>(stored, `${direction}-collection`)
  const resources = [...parents, resource]
  const errors = check(resource, { resources })
  const parent = parents.find(({ id }) => id === endpoint.collectionId)
  if (parent && errors.length === 0) return { parent: parent.value, resources }
  throw invalid(errors.map(({ path, message }) => `${['endpoint', ...path].join('.')}: ${message}`).join('\n'))
}
