/** Notices about the other entities that write, or should write, an entity's target table. */
import type { JSX } from 'preact'
import { append, type List } from '../drafts/cursor.js'
import { isSame } from '../drafts/merge.js'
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

/** Returns the tables that hold the updates and deletes of an entity's rows. */
function useCompanionTables({ entity, plugin, tables }: Props): Table[] {
  const { companionsOf } = findPlugin(useOptions().plugins, plugin) ?? {}
  const from = findTable(tables, entity.source)
  return (from && companionsOf?.(from, tables)) ?? []
}

/** Offers to map the tables that hold the same rows' updates and deletes. */
export function Companions(props: Props): JSX.Element | null {
  const { entity, entities } = props
  const missing = useCompanionTables(props).filter(
    (table) => !entities.value?.some((other) => findTable([table], other.source)),
  )
  if (missing.length === 0) return null
  const added = missing.map((table) => companionEntity(entity, table))
  return (
    <p class="notice warn bar">
      Changes to these rows come through {sources(added)}, which no table here takes.
      <EditButton text="Map them here too" onClick={() => append(entities, ...added)} />
    </p>
  )
}

const mappingOf = ({ target, columns, filter = [] }: EntityDraft): unknown => [shownName(target), columns ?? {}, filter]

/** Warns when a row's updates would go to another table or column than its insert, or bypass a rule such as a hash. */
export function MappedApart(props: Props): JSX.Element | null {
  const { entity, entities } = props
  const tables = useCompanionTables(props)
  const whole = (entities.value ?? []).filter(({ each }) => each === undefined)
  // With rows that go to several tables, there is no telling which entities belong together.
  const isAlone = ({ source }: EntityDraft): boolean =>
    whole.filter((other) => isSame(other.source, source)).length === 1
  const alike = (other: EntityDraft): EntityDraft => {
    const table = findTable(tables, other.source)
    return table && whole.includes(other) && isAlone(other) ? { ...other, ...companionEntity(entity, table) } : other
  }
  const apart = whole.filter((other) => !isSame(mappingOf(other), mappingOf(alike(other))))
  if (apart.length === 0 || !whole.includes(entity) || !isAlone(entity)) return null
  return (
    <p class="notice warn bar">
      Changes to these rows come through {sources(apart)}, with another table, other columns or another filter.
      <EditButton text="Map them like this one" onClick={() => entities.set(entities.value?.map(alike))} />
    </p>
  )
}

/** Warns when a column that this entity leaves out would still reach its table through another. */
export function StillCopied(props: Props): JSX.Element | null {
  const { entity, entities, tables } = props
  const companions = useCompanionTables(props)
  const leftOut = pairsIn(entity.columns).flatMap(({ name, value }) => (value === null ? name : []))
  const copiedBy = (other: EntityDraft): string[] => {
    const table =
      leftOut.length > 0 && shownName(other.target) === shownName(entity.target) && findTable(tables, other.source)
    // `MappedApart` speaks for the companions.
    return table && !companions.includes(table)
      ? impliedColumns(other, table).filter((name) => leftOut.includes(name))
      : []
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
