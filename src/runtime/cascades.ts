import { type Table, tableId } from '../../sdk/index.js'
import type { EntitySpec } from '../config/setup.js'
import type { PreparedEntity } from '../delivery/job.js'
import type { EntityCheckpoint } from './checkpoints.js'
import { assess, merged, mergedDivergences } from './divergence.js'

interface Lane {
  readonly entities: readonly EntitySpec[]
  readonly destinations: ReadonlyMap<string, PreparedEntity>
  readonly checkpoints: ReadonlyMap<string, EntityCheckpoint>
  /** The target's tables. */
  readonly tables: readonly Table[]
}

/**
 * Where the target's foreign keys run, a Delete or a change of key that the source didn't make at that moment can cascade to
 * other rows than it did there. This puts a repair on record for every table below `parent`'s, and returns whether there is any.
 */
export function expectCascades({ entities, destinations, checkpoints, tables }: Lane, parent: EntitySpec): boolean {
  if (destinations.get(parent.id)?.plan.independent) return false
  const below = new Set<string>()
  const visit = (id: string): void => {
    for (const table of tables) {
      const child = tableId(table).toLowerCase()
      if (below.has(child) || !table.references?.some((other) => other.toLowerCase() === id)) continue
      below.add(child)
      visit(child)
    }
  }
  visit(parent.target.toLowerCase())
  const change = { cause: `changes to ${parent.target} may have cascaded`, effects: ['added', 'altered'] } as const
  const children = entities.filter(({ target }) => below.has(target.toLowerCase()))
  for (const child of children) {
    const { mapper } = destinations.get(child.id) as PreparedEntity
    const checkpoint = checkpoints.get(child.id) as EntityCheckpoint
    // Under `each` they go with their parent anyway, and the copy that follows brings the rest.
    if (mapper.replacesChildren && child.source === parent.source && checkpoint.snapshot) continue
    const compares = mapper.output.key.length > 0 && !mapper.unverifiable
    const { repairCauses, divergences } = assess(child, mapper, [change], { compares, copies: true })
    checkpoint.repairCauses = merged(checkpoint.repairCauses, repairCauses)
    checkpoint.divergences = mergedDivergences(checkpoint.divergences, divergences)
  }
  return children.length > 0
}
