import type { TokenInfo } from '../config/access-model.js'
import type { PipelineSpec } from '../config/setup.js'

/**
 * A declared token that names no collection joins those allowlists of its source that would otherwise be empty. This returns them.
 * An allowlist is not empty if a `stored` token names it, even a revoked one, since revoking a token must not let others in.
 * Once the declared token (`own`) has joined an allowlist, it stays on it when such a token is made later.
 */
export function joinedAllowlists(
  { source }: PipelineSpec,
  collections: readonly string[],
  stored: readonly TokenInfo[] = [],
  own?: TokenInfo,
): string[] | undefined {
  if (collections.length > 0) return undefined
  const joined = (source.role.emptyAllowlists?.(source.settings) ?? []).filter((names) => {
    const isIn = (list: readonly string[] = []): boolean => list.some((name) => names.includes(name))
    if (source.tokens.some((declared) => isIn(declared.collections))) return false
    return isIn(own?.joins) || !stored.some((token) => !token.outputFile && isIn(token.collections))
  })
  return joined.length > 0 ? joined.flat() : undefined
}
