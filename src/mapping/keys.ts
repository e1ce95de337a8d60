/** Chooses the target columns that address a row. */
import { type Table, tableId } from '../../sdk/index.js'
import type { EntitySpec } from '../config/setup.js'
import { findColumn } from './columns.js'
import { INDEX } from './items.js'
import type { CompiledRule } from './rule.js'

/** The target column that is an unchanged copy of this source column, if there is one. */
export const copyOf = (rules: readonly CompiledRule[], input: string): string | undefined =>
  rules.find(({ plain, inputs }) => plain && inputs[0] === input)?.column.name

/** The name as its rule spells it, if a rule writes this target column. */
export const findRule = (rules: readonly CompiledRule[], name: string): string | undefined =>
  findColumn({ columns: rules.map(({ column }) => column) }, name)?.name

/** The target column whose rule is just `index`, as in `line: index`, if there is one. */
export function indexColumn({ columns = {} }: EntitySpec, rules: readonly CompiledRule[]): string | undefined {
  const namesIndex = (name: string): boolean => {
    const [, rule] = Object.entries(columns).find(([written]) => written.toLowerCase() === name.toLowerCase()) ?? []
    return (rule?.expr?.trim() ?? rule?.from) === INDEX
  }
  return rules.find(
    ({ column, inputs }) => inputs.join() === INDEX && column.type === 'integer' && namesIndex(column.name),
  )?.column.name
}

/** The target's primary key or unique index on the columns of the entity's `key`. Throws if it has none. */
export function chosenKey(target: Table, chosen: readonly string[]): readonly string[] {
  const keys = [target.key, ...(target.uniqueKeys ?? [])].filter((key) => key.length > 0)
  const found = keys.find((key) => key.length === chosen.length && key.every((name) => chosen.includes(name)))
  if (found) return found
  const known = keys.map((key) => `[${key.join(', ')}]`).join(' or ')
  throw new Error(
    `${tableId(target)} has no primary key or unique index on [${chosen.join(', ')}]. Add one, or ${known ? `set "key" to ${known}` : 'remove "key"'}.`,
  )
}

/** The primary key where it is mapped, or else a unique index on the mapped key. For items, any that is mapped will do. */
export function existingKey(
  target: Table,
  mapped: ReadonlySet<string>,
  mappedKey: readonly string[],
  ofItems: boolean,
): readonly string[] {
  if (target.key.length > 0 && target.key.every((name) => mapped.has(name))) return target.key
  const isMappedKey = (key: readonly string[]): boolean =>
    ofItems
      ? key.every((name) => mapped.has(name))
      : key.length === mappedKey.length && key.every((name) => mappedKey.includes(name))
  const filledIn = target.key.every((name) => mapped.has(name) || findColumn(target, name)?.hasDefault)
  return target.uniqueKeys?.find(isMappedKey) ?? (filledIn ? [] : target.key)
}
