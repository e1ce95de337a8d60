import { type Alteration, type Column, type Table, type Target, tableId } from '../../sdk/index.js'
import type { EntitySpec } from '../config/setup.js'
import { findColumn } from '../mapping/columns.js'
import type { Mapper } from '../mapping/mapper.js'
import { isGenerated } from '../mapping/match.js'
import type { EntityPlan } from '../mapping/plan.js'
import type { Divergence, EntityCheckpoint } from './checkpoints.js'
import { ruleFor, typeText } from './mapping-changes.js'

export interface EntityTables {
  readonly plan: EntityPlan
  readonly checkpoint: EntityCheckpoint
  readonly source: Table
  /** The target's table as it is. */
  readonly table: Table
  /** What the entity would send to a table that the hub created today. */
  wanted(): Mapper | undefined
}

/** An alteration that the table needs and the hub didn't make. */
export interface Outstanding extends Divergence {
  readonly alteration: Alteration
}

/**
 * Has the target follow the changes to its source's columns and key. It makes one alteration at most, since that changes what
 * else is needed, and then returns undefined.
 */
export async function followColumns(target: Target, tables: EntityTables): Promise<Outstanding[] | undefined> {
  const { table, plan } = tables
  const outstanding: Outstanding[] = []
  for (const alteration of alterationsOf(tables)) {
    const advice = await target.alter?.(table, alteration)
    if (advice)
      outstanding.push({ alteration, cause: causeOf(plan.entity, table, alteration), remedy: 'alter', advice })
    else if (table.created && alteration.kind !== 'widen') return undefined
  }
  return outstanding
}

function* alterationsOf({ plan, checkpoint, source, table, wanted }: EntityTables): Generator<Alteration> {
  const { entity, mapping, unplaced } = plan
  const { renamed = {}, mapped } = checkpoint
  const keyChanged = mapped?.sourceKey !== undefined && String(mapped.sourceKey) !== String(source.key)
  const lacks = ({ name, synthetic }: Column): boolean =>
    !synthetic && !findColumn(table, name) && !isGenerated(table, name)
  const wantsMore = table.created ? (mapping?.wanted.columns.some(lacks) ?? true) : unplaced.length > 0
  const ideal = wantsMore || keyChanged ? wanted() : undefined
  const key = ideal?.output.key.map((name) => findColumn(table, name)?.name ?? name) ?? []
  const isRead = (input: string): boolean => mapping?.mapper.inputs.includes(input) === true

  const renames = Object.entries(renamed).flatMap(([old, to]) => {
    const [from, column] = [findColumn(table, old)?.name, findColumn(source, to)]
    const isByName = [old, to].every((name) => ruleFor(entity, name) === undefined)
    const isCopied = entity.otherColumns !== 'skip' || source.key.includes(to)
    const follows = from && column && lacks(column) && !findColumn(source, old) && isByName && isCopied && !isRead(to)
    return follows ? { kind: 'rename' as const, from, to } : []
  })
  yield* renames
  for (const column of ideal?.output.columns.filter(lacks) ?? []) {
    const inputs = ideal?.origins[column.name] ?? []
    const isPlaced = renames.some(({ to }) => to === column.name) || (!table.created && inputs.every(isRead))
    if (!isPlaced && (wantsMore || key.includes(column.name))) yield { kind: 'add', column }
  }

  const types = new Map(Object.entries(mapped?.outputs ?? {}).map(([name, { type }]) => [name, type]))
  for (const column of mapped?.outputs ? ((mapping?.mapper ?? ideal)?.output.columns ?? []) : []) {
    const name = findColumn(table, column.name)?.name ?? ''
    const former = Object.keys(renamed).find((from) => renamed[from] === name)
    const type = types.get(name) ?? (table.created ? '' : types.get(former ?? name))
    if (name && type !== undefined && type !== typeText(column)) yield { kind: 'widen', column: { ...column, name } }
  }

  const used = mapping?.mapper.output.key
  const isKey = (names: readonly string[]): boolean => String([...names].sort()) === String([...key].sort())
  if (!keyChanged || key.length === 0 || used?.length === 0 || isKey(used ?? table.key)) return
  // While the old key still works, a repair under it fills the new key's columns, and no row needs to go.
  const mayDelete = !mapping && entity.extraRows === 'delete' && entity.snapshot && entity.operations.length === 3
  yield { kind: 'key', key, mayDelete }
}

function causeOf({ source }: EntitySpec, table: Table, alteration: Alteration): string {
  switch (alteration.kind) {
    case 'add':
      return `the column "${alteration.column.name}" of ${source} has no place in the target's ${tableId(table)}`
    case 'widen':
      return `the column "${alteration.column.name}" of ${source} has become wider than in the target's ${tableId(table)}`
    case 'rename':
      return `the column "${alteration.from}" of ${source} was renamed to "${alteration.to}"`
    case 'key':
      return `the key of ${source} is now (${alteration.key.join(', ')}), and that of the target's ${tableId(table)} is not`
  }
}
