/** What can be wrong with an entity that has `each`. */
import type { EntitySpec } from '../config/setup.js'
import { list } from './columns.js'
import { isItemName } from './items.js'
import type { MatchedMapping } from './match.js'
import { hasBeforeImage } from './source-columns.js'

/** It only deletes a parent's children, so it needs no key but the parent's. */
export const onlyClears = ({ each, operations }: MatchedMapping): boolean =>
  each?.replaces === true && operations.every((operation) => operation === 'Delete')

/** The entities whose `version` an entity's children could follow. `all` are those of its target. */
export const versionedParents = (entity: EntitySpec, all: readonly EntitySpec[]): EntitySpec[] =>
  all.filter(({ source, version, each }) => source === entity.source && version !== undefined && each === undefined)

export function laneError(entity: EntitySpec, all: readonly EntitySpec[]): string | undefined {
  const parents = entity.each === undefined ? [] : versionedParents(entity, all)
  const [first] = parents
  if (!first || parents.some(({ lane }) => lane === entity.lane)) return undefined
  return `These children can't follow the version of ${first.target}, which the lane "${first.lane}" writes. Put both entities in one lane.`
}

/** Whether an API is to be sent a Delete for an item that leaves its list. */
export const removesItems = ({ entity, key }: MatchedMapping): boolean =>
  key.length > 0 && entity.operations.includes('Delete')

export function unknownItemsError({ entity, sourceTable: { deleteRemedy } }: MatchedMapping): string {
  const accept = 'set "operations: [Insert, Update]" to accept that'
  return `An Update from ${entity.source} doesn't tell what "${entity.each}" held before, so an item that has gone would stay at the API. ${deleteRemedy ? `${deleteRemedy}, or` : 'Send the list in one request without "each", or'} ${accept}.`
}

export function* eachErrors(matched: MatchedMapping): Generator<string> {
  const { entity, sourceTable, each, rules, key, operations } = matched
  if (!each) return
  const { column, parentKey, replaces } = each
  const ruleOf = (name: string) => rules.find((rule) => rule.column.name === name)
  const carried = sourceTable.deleteCarries ?? sourceTable.key
  if (entity.version !== undefined)
    yield `Children follow the "version" of their parent's entity. Set it there, and remove it here.`
  if (key.length > 0 && !onlyClears(matched) && !key.some((name) => ruleOf(name)?.inputs.some(isItemName) ?? true))
    yield `All items of a row would get the same ${list(key)}, the key of ${entity.target}. Map a column of the key from item or index.`
  if (!replaces) {
    if (removesItems(matched) && operations.includes('Update') && !hasBeforeImage(sourceTable, column.name))
      yield unknownItemsError(matched)
    else if (operations.includes('Delete') && !carried.includes(column.name))
      yield `A Delete from ${entity.source} doesn't carry "${column.name}", so its items are unknown. ${sourceTable.deleteRemedy ?? 'Make it a required binding'}, or leave Delete out of "operations".`
    return
  }
  const isMadeUp = sourceTable.key.some((name) => sourceTable.columns.find((one) => one.name === name)?.synthetic)
  if (sourceTable.key.length === 0 || (isMadeUp && operations.some((operation) => operation !== 'Insert')))
    yield `${entity.source} has no key by which to tell whose children a row of ${entity.target} is. Give it one.`
  const fromParentKey = (name: string): boolean =>
    ruleOf(name)?.inputs.every((input) => sourceTable.key.includes(input)) === true
  const lacking = parentKey.filter((name) => !fromParentKey(name))
  if (lacking.length > 0)
    yield `${entity.target} needs a column that holds its parent's ${list(lacking)}. Map one under "columns", as in parent_${lacking[0]}: ${lacking[0]}.`
}
