import { invalid, type Resource, type Vault } from '../../../sdk/index.js'
import { idOf, ofKind } from '../definitions/common.js'
import type { OutboundEndpoint } from '../definitions/outbound.js'
import { remoteIdOf, requestShapeOf } from '../definitions/request-shape.js'

/**
 * Assigned ids are stored under the endpoint's id, which by default changes with its name. After a rename, the first copy would
 * then create every record a second time. So this notes which endpoints create records at a URL, and throws for a new one that
 * seems to replace one of them. An `id` of its own says what is meant, and a lookup finds the records anyway.
 */
export async function claimInsertRoute(
  endpoint: OutboundEndpoint,
  baseUrl: string,
  resources: readonly Resource[],
  vault: Vault,
): Promise<void> {
  const remoteId = remoteIdOf(endpoint)
  if (!remoteId) return
  const [id, name] = [idOf(endpoint), `courier/id-owners/${baseUrl}${requestShapeOf(endpoint, 'Insert').template}`]
  const owners = (await vault.read<string[]>(name)) ?? []
  if (owners.includes(id)) return
  const defined = ofKind(resources, 'outbound-endpoint')
  const former = owners.findLast((owner) => !defined.some((other) => other.id === owner))
  if (former !== undefined && endpoint.id === undefined && !remoteId.lookup) {
    throw invalid(
      `The endpoint "${endpoint.name}" has the Insert route of ${former}, which is gone, and would create that one's records again. If it was renamed, give it id: ${JSON.stringify(former)} to keep the stored ids. If its records are new, give it id: ${JSON.stringify(id)}.`,
    )
  }
  await vault.update<string[]>(name, (known = []) => [...new Set([...known, id])])
}
