import { hideMasked } from '../common/masking.js'
import { withoutThrown } from '../mapping/computed.js'
import type { Job } from './job.js'

/**
 * Hides the masked values of one entity's jobs in an error. `isMasked` is the entity's mask. What a rule makes of a masked
 * column is hidden too, since the target quotes that and not the source's value.
 */
export function hideMaskedJobs(message: string, jobs: readonly Job[], isMasked: (column: string) => boolean): string {
  const origins = jobs[0]?.destination.mapper.origins ?? {}
  const isDerived = (column: string): boolean =>
    Object.hasOwn(origins, column) && origins[column]?.some(isMasked) === true
  const changes = jobs.map(({ change }) => change)
  const writes = jobs
    .flatMap((job) => job.writes)
    .flatMap((write) => [write, ...(write.children?.rows ?? []).map((after) => ({ after }))])
  const own = withoutThrown(message, Object.keys(origins), isDerived)
  return hideMasked(hideMasked(own, changes, isMasked), writes, isDerived)
}
