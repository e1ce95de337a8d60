/** Notices about the other entities that write, or should write, an entity's target table. */
import type { JSX } from 'preact'
import { append, type List } from '../drafts/cursor.js'
import { pairsIn } from '../drafts/unfinished.js'
import { EditButton } from '../parts/inputs.js'
import { findPlugin, useOptions } from '../plugin.js'
import type { Table } from '../types.js'
import { companionEntity, impliedColumns, withRules } from './column-rules.js'
import { type EntityDraft, findTable, shownName } from './model.js'

interface Props {
  readonly entity: EntityDraft
  readonly entities: List<EntityDraft>
  /** The source's plugin and tables. */
  readonly plugin: string
  readonly tables: readonly Table[]
}

const sources = (entities: readonly EntityDraft[]): string =>
  entities.map(({ source }) => shownName(source)).join(' and ')

/** Offers to map the tables that hold the same rows' updates and deletes. */
export function Companions({ entity, entities, plugin, tables }: Props): JSX.Element | null {
  const { companionsOf } = findPlugin(useOptions().plugins, plugin) ?? {}
  const from = findTable(tables, entity.source)
  const isMapped = (table: Table): boolean => entities.value?.some((other) => findTable([table], other.source)) ?? false
  const missing = (from && companionsOf?.(from, tables).filter((table) => !isMapped(table))) ?? []
  if (missing.length === 0) return null
  const added = missing.map((table) => companionEntity(entity, table))
  return (
    <p class="notice warn bar">
      Changes to these rows come through {sources(added)}, which no table here takes.
      <EditButton text="Map them here too" onClick={() => append(entities, ...added)} />
    </p>
  )
}

/** Warns when a column that this entity leaves out would still reach its table through another. */
export function StillCopied({ entity, entities, tables }: Props): JSX.Element | null {
  const leftOut = pairsIn(entity.columns).flatMap(({ name, value }) => (value === null ? name : []))
  const copiedBy = (other: EntityDraft): string[] => {
    const table =
      leftOut.length > 0 && shownName(other.target) === shownName(entity.target) && findTable(tables, other.source)
    return table ? impliedColumns(other, table).filter((name) => leftOut.includes(name)) : []
  }
  const others = (entities.value ?? []).filter((other) => copiedBy(other).length > 0)
  if (others.length === 0) return null
  const withoutThem = (other: EntityDraft): EntityDraft => {
    const added = copiedBy(other).map((name) => ({ name, value: null }))
    return added.length > 0
      ? withRules(other, [...pairsIn(other.columns), ...added], findTable(tables, other.source))
      : other
  }
  return (
    <p class="notice warn bar">
      This table still gets {[...new Set(others.flatMap(copiedBy))].join(', ')} from {sources(others)}.
      <EditButton text="Leave that out there too" onClick={() => entities.update((all) => all?.map(withoutThem))} />
    </p>
  )
}
