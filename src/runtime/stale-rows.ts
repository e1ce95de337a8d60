/** How the rows that a target has already may differ from what a new mapping would have given them. It does no I/O. */
import type { Operation } from '../../sdk/index.js'
import type { EntitySpec } from '../config/setup.js'
import type { Mapper } from '../mapping/mapper.js'
import type { EntityCheckpoint, MappingRecord } from './checkpoints.js'
import { ALL_EFFECTS, type Effect, type Noticed } from './divergence.js'

type Sign = readonly [applies: boolean, cause: string, ...effects: Effect[]]

const changesOf = (signs: readonly Sign[]): Noticed[] =>
  signs.flatMap(([applies, cause, ...effects]) => (applies ? { cause, effects, ofMapping: true } : []))

/** The JSON of a rule or a condition, with no white space in its expression but that within quotes. */
function spelling(part: unknown): string {
  const tight = (text: string): string => text.replace(/("(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')|\s+/gs, '$1')
  if (typeof part === 'string') return tight(part)
  return JSON.stringify(part, (key, value) => (key === 'expr' && typeof value === 'string' ? tight(value) : value))
}

const snapshotSign = (old: MappingRecord | undefined, now: MappingRecord): Sign => [
  old?.snapshot === false && now.snapshot === true,
  '"snapshot" became true',
  'added',
]

/** For a database target. `hadRows` is whether its table had rows before the entity's first copy. */
export function mappingChanges(
  checkpoint: EntityCheckpoint,
  now: MappingRecord,
  mapper: Mapper,
  hadRows: boolean,
): Noticed[] {
  const { mapped: old } = checkpoint
  const reselects = old?.outputs !== undefined && old.selection !== now.selection
  return changesOf([
    [hadRows, 'the table had rows before its first copy', 'removed'],
    [
      old !== undefined && old.extraRows !== 'delete' && now.extraRows === 'delete',
      '"extraRows" became delete',
      'removed',
    ],
    [reselects, 'the filter, the operations or the key changed', ...ALL_EFFECTS],
    snapshotSign(old, now),
    ...ruleSigns(checkpoint, now, mapper),
  ])
}

/** For a target that can't be read back. There it matters which way a filter has moved. */
export function sentRowChanges(
  entity: EntitySpec,
  checkpoint: EntityCheckpoint,
  now: MappingRecord,
  mapper: Mapper,
): Noticed[] {
  const { mapped: old, isUnsent } = checkpoint
  if (!old?.selection) return []
  const [filter, operations]: [unknown, string[]] = JSON.parse(old.selection)
  const [before, after] = [[filter].flat().map(spelling), [entity.filter].flat().map(spelling)]
  const gained = (operation: Operation): boolean =>
    entity.operations.includes(operation) && !operations.includes(operation)
  const ofSentRows: Sign[] = [
    [gained('Update'), 'the entity has begun to send Updates', 'altered'],
    [old.place !== undefined && old.place !== now.place, 'the address of the records changed', 'added', 'altered'],
    [now.defaults?.some((one) => old.defaults?.includes(one) === false) ?? false, 'a default value changed', 'altered'],
    ...ruleSigns(checkpoint, now, mapper),
  ]
  const changes = changesOf([
    [after.some((one) => !before.includes(one)), 'the filter changed', 'removed'],
    [before.some((one) => !after.includes(one)), 'the filter changed', 'added'],
    [gained('Insert'), 'the entity has begun to send Inserts', 'added'],
    [gained('Delete'), 'the entity has begun to send Deletes', 'removed'],
    snapshotSign(old, now),
    ...(isUnsent ? [] : ofSentRows),
  ])
  // With `snapshot: false`, the rows that exist already are not wanted.
  const isWanted = (effect: Effect): boolean => entity.snapshot || effect !== 'added'
  return changes.map((change) => ({ ...change, effects: change.effects.filter(isWanted) }))
}

function ruleSigns({ mapped: old, renamed = {} }: EntityCheckpoint, now: MappingRecord, mapper: Mapper): Sign[] {
  if (!old?.outputs) return []
  // A column that has been mapped since it appeared has missed nothing, unless its source reports a default.
  const isNew = (input: string): boolean =>
    !old.sourceColumns?.includes(input) && !Object.values(renamed).includes(input)
  // A column is known by its place where the target gives one, and else by its name.
  const byPlace = old.place !== undefined && now.place !== undefined
  const earlier = new Map(
    Object.entries(old.outputs).map(([name, { rule, place }]) => [byPlace ? place : name, spelling(JSON.parse(rule))]),
  )
  return Object.entries(now.outputs ?? {}).map(([name, { rule, place }]) => {
    const [inputs = [], was] = [mapper.origins[name], earlier.get(byPlace ? place : name)]
    const isPlainNew =
      !Object.hasOwn(old.outputs ?? {}, name) && inputs.length === 1 && inputs.every(isNew) && rule.endsWith(',{}]')
    const effects = mapper.output.key.includes(name) ? ALL_EFFECTS : (['altered'] as const)
    return [was !== spelling(JSON.parse(rule)) && !isPlainNew, `the mapping of "${name}" changed`, ...effects]
  })
}
