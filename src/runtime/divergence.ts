/** Decides what a change with no event means for an entity, and words the result. It does no I/O. */
import type { SilentChange } from '../../sdk/index.js'
import { shellWord } from '../../sdk/kit/index.js'
import type { EntitySpec } from '../config/setup.js'
import type { Mapper } from '../mapping/mapper.js'
import type { Divergence } from './checkpoints.js'

export type Effect = SilentChange['effects'][number]

/** A change to the mapping moves no row in or out of the filter, unless its `effects` say so. */
export type Noticed = SilentChange & { readonly ofMapping?: boolean }

export const ALL_EFFECTS: readonly Effect[] = ['removed', 'added', 'altered']
/** A table that is truncated every minute must not grow its checkpoint. */
const MAX_CAUSES = 20

export interface Abilities {
  /** The hub can compare the target with the source, and repair it. */
  readonly compares: boolean
  /** The source has snapshots. */
  readonly copies: boolean
}

/** The effects that reach the target through this entity. */
function effectsOn(entity: EntitySpec, mapper: Mapper, { effects, column, ofMapping }: Noticed): Effect[] {
  const selects = column === undefined ? entity.filter.length > 0 && !ofMapping : mapper.selectors.includes(column)
  if (column !== undefined && !selects && !mapper.inputs.includes(column)) return []
  const operations = { removed: 'Delete', added: 'Insert', altered: 'Update' } as const
  return (selects && effects.includes('altered') ? ALL_EFFECTS : effects).filter(
    (effect) => entity.operations.includes(operations[effect]) && (effect !== 'removed' || entity.extraRows !== 'keep'),
  )
}

/** Sorts changes into those that a repair puts right, and those that need a person. */
export function assess(
  entity: EntitySpec,
  mapper: Mapper,
  changes: readonly Noticed[],
  { compares, copies }: Abilities,
): { repairCauses: string[]; divergences: Divergence[] } {
  const repairable = { removed: compares && !entity.sharesTable, added: compares && entity.snapshot, altered: compares }
  const outcome = { repairCauses: [] as string[], divergences: [] as Divergence[] }
  for (const change of changes) {
    const { cause } = change
    for (const effect of effectsOn(entity, mapper, change)) {
      if (repairable[effect]) outcome.repairCauses.push(cause)
      else if (effect !== 'removed')
        outcome.divergences.push({
          cause,
          remedy: copies && entity.operations.includes('Insert') ? 'resync' : 'accept',
        })
      else
        outcome.divergences.push({
          cause: `${cause}, so the target may have rows that the source no longer has`,
          remedy: 'accept',
        })
    }
  }
  return outcome
}

/** Without duplicates, and undefined for none. */
export function merged<T>(...lists: (readonly T[] | undefined)[]): T[] | undefined {
  const all = new Map(lists.flatMap((list) => list ?? []).map((item) => [JSON.stringify(item), item]))
  return all.size > 0 ? [...all.values()] : undefined
}

/** As `merged`, but only the newest few of each remedy. */
export function mergedDivergences(...lists: (readonly Divergence[] | undefined)[]): Divergence[] | undefined {
  return merged(...lists)?.filter(
    ({ remedy }, place, all) =>
      remedy === 'alter' || all.slice(place).filter((later) => later.remedy === remedy).length <= MAX_CAUSES,
  )
}

/** A command's arguments for one table, as a shell takes them. `target` is `PIPELINE/TARGET`. */
export function subjectOf(target: string, table: string): string {
  return `${target} ${shellWord(table)}`
}

/** A clause that begins with a table's name keeps its spelling. */
export const sentence = (clause: string): string =>
  `${clause.replace(/^[a-z](?=[a-z]* )/, (letter) => letter.toUpperCase())}${clause.endsWith(';') ? '' : '.'}`

export function describeDivergences(divergences: readonly Divergence[], subject: string): string {
  const commands = {
    resync: `To send the rows again, run "courier resync ${subject}".`,
    repair: `To put that right, run "courier verify ${subject} --repair".`,
    prune: `To delete what is extra, run "courier verify ${subject} --repair --prune".`,
    accept: "The hub can't tell which rows are wrong, so check them in the target.",
    alter: '',
  }
  const remedies = [...new Set(divergences.map(({ remedy }) => remedy))]
  const parts = remedies.flatMap((remedy) => [
    ...divergences
      .filter((one) => one.remedy === remedy)
      .flatMap(({ cause, advice = '' }) => [sentence(cause), advice]),
    commands[remedy],
  ])
  return [...parts, `To go on as things are, run "courier accept ${subject}".`].filter(Boolean).join(' ')
}
