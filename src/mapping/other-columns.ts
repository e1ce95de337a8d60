/** What becomes of the source columns that an entity's `columns` doesn't mention. */
import type { Column, TargetRole } from '../../sdk/index.js'
import type { EntitySpec } from '../config/setup.js'
import { findColumn, list } from './columns.js'
import { type MatchedMapping, matchMapping } from './match.js'
import { isGenerated } from './source-columns.js'

const names = (columns: readonly Column[]): string => list(columns.map(({ name }) => name))

/** With `otherColumns` left out, any `columns` accepts that an existing table has no place for the rest. */
const wantsAll = ({ entity }: MatchedMapping): boolean =>
  entity.otherColumns ? entity.otherColumns === 'match' : entity.columns === undefined

/** The unused columns, less those that both tables compute. */
export function uncopiedColumns({ target, unused }: MatchedMapping): Column[] {
  return unused.filter(({ name, generated }) => !(generated && target && isGenerated(target, name)))
}

/** The columns that are copied only because the existing table has their name. A new table would lack them. */
export function matchedOnlyInExisting({ entity, sourceTable, rules }: MatchedMapping): Column[] {
  const columns = matchMapping(entity, sourceTable, undefined).rules.map(({ column }) => column)
  return rules.map(({ column }) => column).filter(({ name }) => !findColumn({ columns }, name))
}

export function* unplacedColumns(matched: MatchedMapping, role: TargetRole): Generator<string> {
  const { entity, target } = matched
  if (!target || !role.evolves || !wantsAll(matched)) return
  const uncopied = uncopiedColumns(matched)
  for (const { name } of uncopied.filter(({ name }) => isGenerated(target, name))) {
    yield `${entity.target} computes "${name}" itself, and ${entity.source} doesn't. To leave the source's values out, set it to null under "columns".`
  }
  const lacking = uncopied.filter(({ name }) => !isGenerated(target, name))
  if (lacking.length === 0) return
  const statement = role.addColumns?.(target, lacking)
  yield `${entity.target} has no place for ${names(lacking)}. Set what you don't want to null under "columns", or add the rest${statement ? `: ${statement}` : '.'}`
}

/** Lists the columns whose fate depends on whether the table exists. An API's tables always do. */
export function* otherColumnWarnings(matched: MatchedMapping, role: TargetRole): Generator<string> {
  const { entity, target } = matched
  if (!role.evolves || !entity.columns || entity.otherColumns === 'skip') return
  if (entity.otherColumns === 'match') {
    const chance = target ? matchedOnlyInExisting(matched) : []
    if (chance.length > 0)
      yield `A new ${entity.target} would lack ${names(chance)}, since a rule reads it. To copy it there too, name it under "columns".`
    return
  }
  const uncopied = uncopiedColumns(matched)
  if (uncopied.length === 0 || matched.operations.every((operation) => operation === 'Delete')) return
  // Under "skip", the columns that now match by name would stop being written.
  const skipsAlike = hasRules(entity) && matchedOnlyInExisting(matched).length === 0
  const accept = skipsAlike ? 'set "otherColumns: skip"' : 'set them to null under "columns"'
  yield `These columns of ${entity.source} will not be copied to ${entity.target}: ${names(uncopied)}. To copy them, set "otherColumns: match". To leave them out, ${accept}.`
}

export const hasRules = ({ columns }: EntitySpec): boolean => Object.values(columns ?? {}).some((rule) => rule !== null)
