/** Keeps a pattern from copying or showing a hidden column of a table that comes back under other names. It does no I/O. */
import { entityMask } from '../../common/masking.js'
import type { EntitySpec, GuardedTable } from '../../config/setup.js'
import { list } from '../../mapping/columns.js'
import { hides } from '../../runtime/mapping-changes.js'

export function guardedTable(entity: EntitySpec, columns: readonly string[], masks: readonly string[]): GuardedTable {
  const withheld = columns.filter((name) => hides(entity, name))
  return { source: entity.source, columns, withheld, masked: columns.filter(entityMask(masks, entity)) }
}

export const hidesAny = ({ withheld, masked }: GuardedTable): boolean => withheld.length + masked.length > 0

const has = (names: readonly string[], name: string): boolean =>
  names.some((other) => other.toLowerCase() === name.toLowerCase())

/** Whether the table has the other's columns, but for the names of the hidden ones, as a migration's copy of it would. */
export function resembles(table: GuardedTable, { columns, withheld, masked }: GuardedTable): boolean {
  const isAccountedFor = (name: string): boolean => has([...table.columns, ...withheld, ...masked], name)
  return table.columns.length === columns.length && columns.every(isAccountedFor)
}

/** Why `table` can't be followed if it may be `former` under a new name, or undefined if it would hide as much. */
export function exposureOf(table: GuardedTable, former: GuardedTable): string | undefined {
  const added = table.columns.filter((name) => !has(former.columns, name))
  const kinds = [
    { before: former.withheld, now: table.withheld, remedy: 'set it to null under the pattern\'s "columns"' },
    { before: former.masked, now: [...table.masked, ...table.withheld], remedy: 'add it to "masking.columns"' },
  ]
  for (const { before, now, remedy } of kinds) {
    const lost = before.filter((name) => !has(table.columns, name))
    const open = added.filter((name) => !has(now, name))
    const mayBeRenamed = added.length - open.length < lost.length
    const exposed = [
      ...before.filter((name) => has(table.columns, name) && !has(now, name)),
      ...(mayBeRenamed ? open : []),
    ]
    if (exposed.length === 0) continue
    return `It may be ${former.source} under a new name, whose hidden ${list(before)} would come through as ${list(exposed)}. If a column has those values, ${remedy}. If none has, give the table an entity of its own.`
  }
  return undefined
}
