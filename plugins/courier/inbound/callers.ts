import type { Caller } from '../../../sdk/index.js'
import type { InboundCollection } from '../definitions/inbound.js'

/** The blocklist always wins. */
export function mayCall(collection: InboundCollection, { tokenIds, collections }: Caller): boolean {
  const listed = (ids: readonly string[]): boolean => ids.some((id) => tokenIds.includes(id))
  if (listed(collection.blockedTokenIds)) return false
  if (!collection.allowlist || listed(collection.allowedTokenIds)) return true
  return collections.some((name) => name === collection.name || name === collection.id)
}
