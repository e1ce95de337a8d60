import { type Column, type Fault, type LaneOutline, type Table, type TableId, tableId } from '../../sdk/index.js'
import { suggest } from '../../sdk/kit/index.js'
import type { EntitySpec, SourceSpec, TargetSpec } from '../config/setup.js'
import { compileEach } from './each.js'
import { idOfErrors } from './id-of.js'
import { compileMapper, type Mapper } from './mapper.js'
import { type MatchedMapping, matchMapping } from './match.js'
import { allowedOperations, operationErrors, withAllowedOperations } from './operations.js'
import { keylessCopy, type MappingReport, validateMapping } from './validate.js'
import { laneError, onlyClears, versionedParents } from './validate-each.js'

export interface EntityPlan extends MappingReport {
  readonly entity: EntitySpec
  /** Set while the source's table is waited for. */
  readonly awaited?: Fault
  /** Absent when there are errors, or the table is waited for. */
  readonly mapping?: {
    readonly mapper: Mapper
    /** The target's table as it is, or as it is to be created. */
    readonly table: Table
    readonly exists: boolean
    /** The table that the hub would create today for all entities that write it, whether or not it exists. */
    readonly wanted: Table
  }
}

export interface Discovered<Spec> {
  readonly spec: Spec
  readonly tables: readonly Table[]
}

/** Pure. Checks and compiles all entities of a target together, since several may create one table. */
export function planEntities(
  source: Discovered<SourceSpec>,
  target: Discovered<TargetSpec>,
  hasRun = (_entity: EntitySpec): boolean => false,
): EntityPlan[] {
  const asOffered = source.spec.plugin === target.spec.plugin ? (table: Table) => table : withoutNativeDetail
  const sources = new Map(source.tables.map((table) => [tableId(table), asOffered(table)]))
  const plans = new Map<EntitySpec, EntityPlan>()
  const allMatched: MatchedMapping[] = []
  for (const entity of target.spec.entities) {
    const from = sources.get(entity.source)
    const to = findTarget(target, entity.target)
    if (from && (to || (target.spec.role.evolves && entity.targetName.schema))) {
      const matched = withAllowedOperations(
        matchMapping(entity, from, to, hasRun(entity), target.spec.role.compares === true),
      )
      allMatched.push({
        ...matched,
        errors: [...matched.errors, ...idOfErrors(entity, target.spec.entities, target.tables)],
      })
      continue
    }
    const error = from ? noTable(entity, 'target', target) : noTable(entity, 'source', source)
    const awaited = !from && source.spec.role.evolves && !entity.source.startsWith('.')
    plans.set(entity, {
      entity,
      unplaced: [],
      warnings: [],
      ...(awaited ? { errors: [], awaited: error } : { errors: [error] }),
    })
  }

  const parentOf = (child: EntitySpec): Mapper | undefined => {
    const parent = versionedParents(child, target.spec.entities).find(({ lane }) => lane === child.lane)
    return parent && plans.get(parent)?.mapping?.mapper
  }
  const writers = new Map<string, MatchedMapping[]>()
  for (const matched of allMatched) {
    const table = matched.entity.target.toLowerCase()
    writers.set(table, [...(writers.get(table) ?? []), matched])
  }
  for (const siblings of writers.values()) {
    for (const plan of planTable(siblings, target.spec, hasRun, parentOf)) {
      // The hub adds a database's new columns to a table that it created.
      const follows = source.spec.role.evolves && plan.mapping?.table.created
      // The lane refuses such a copy. It is no error here, since an entity that has had its copy goes on.
      const { entity, mapping } = plan
      const copies = source.spec.role.evolves && target.spec.role.compares && entity.snapshot
      if (copies && mapping?.mapper.output.key.length === 0 && !mapping.mapper.replacesChildren)
        plan.warnings.push({ path: entity.path, message: keylessCopy(entity) })
      plans.set(plan.entity, follows ? { ...plan, unplaced: [] } : plan)
    }
  }
  return target.spec.entities.flatMap((entity) => plans.get(entity) ?? [])
}

/** Plans the entities that write one table. */
function planTable(
  siblings: readonly MatchedMapping[],
  { role, entities }: TargetSpec,
  hasRun: (entity: EntitySpec) => boolean,
  parentOf: (child: EntitySpec) => Mapper | undefined,
): EntityPlan[] {
  const replaces = role.compares === true
  const asNew = siblings.map((each) =>
    each.target ? matchMapping(each.entity, each.sourceTable, undefined, false, replaces) : each,
  )
  return siblings.map((matched) => {
    const { entity, sourceTable, target } = matched
    const report = validateMapping(matched, role, siblings)
    report.errors.push(...[...operationErrors(matched, siblings)].map((message) => ({ path: entity.path, message })))
    const apart = laneError(entity, entities)
    if (apart) report.errors.push({ path: entity.path, message: apart })
    const conflicting =
      target || onlyClears(matched)
        ? undefined
        : siblings.find((other) => !onlyClears(other) && !sameNames(other.key, matched.key))
    if (conflicting) {
      const message = `${entity.target} can't be created: this entity gives it the key (${matched.key.join(', ')}) and ${conflicting.entity.source} gives it (${conflicting.key.join(', ')}). Map them onto the same columns.`
      report.errors.push({ path: entity.path, message })
    }
    if (report.errors.length > 0) return { entity, ...report }
    const created = tableToCreate(asNew.find((other) => !onlyClears(other)) ?? asNew[0] ?? matched, asNew)
    const wanted = target ? { ...created, schema: target.schema, name: target.name } : created
    const table = target ?? wanted
    // Matched again against the new table, so that the first run maps, or fails, exactly as every later one does.
    const final = target ? matched : matchMapping(entity, sourceTable, table, hasRun(entity), replaces)
    if (final.errors.length > 0) return { entity, ...report, errors: [...final.errors] }
    const allowed = { ...final, entity: { ...entity, operations: allowedOperations(entity, target) } }
    const mapper = final.each
      ? compileEach(allowed, final.each, table, () => parentOf(entity))
      : compileMapper(allowed, table)
    return { entity, ...report, mapping: { mapper, table, exists: target !== undefined, wanted } }
  })
}

/** What the entities of one lane send, as far as their mappings are valid. */
export function laneOutline(source: SourceSpec, { entities }: TargetSpec, plans: readonly EntityPlan[]): LaneOutline {
  return {
    others: entities.flatMap(({ lane, target }) => (lane === plans[0]?.entity.lane ? [] : target)),
    fromDatabase: source.role.evolves === true,
    inputs: plans.flatMap(({ mapping }) => mapping?.mapper.output ?? []),
  }
}

function withoutNativeDetail(table: Table): Table {
  return { ...table, columns: table.columns.map(({ native: _native, ...column }) => column) }
}

/** A database would take `Orders` for its `orders`, or make a confusing twin: so the existing one is meant. */
export function findTarget({ spec, tables }: Discovered<TargetSpec>, id: TableId): Table | undefined {
  const exact = tables.find((table) => tableId(table) === id)
  if (exact || !spec.role.evolves) return exact
  return tables.find((table) => tableId(table).toLowerCase() === id.toLowerCase())
}

function noTable(entity: EntitySpec, side: 'source' | 'target', { spec, tables }: Discovered<{ name: string }>): Fault {
  const id = entity[side]
  const message = id.startsWith('.')
    ? `Write "${id.slice(1)}" as schema.table.${suggest(id.slice(1), tables.map(tableId))}`
    : `The ${side} "${spec.name}" has no table ${id}.${suggest(id, tables.map(tableId)) || ' It has none at all, or is not there.'}`
  return { path: [...entity.path, side], message }
}

function sameNames(a: readonly string[], b: readonly string[]): boolean {
  const sorted = (names: readonly string[]): string => JSON.stringify(names.map((name) => name.toLowerCase()).sort())
  return sorted(a) === sorted(b)
}

/** Only the key is required: a row may come from an entity that doesn't map the other columns. */
function tableToCreate({ entity, key }: MatchedMapping, siblings: readonly MatchedMapping[]): Table {
  const columns = new Map<string, Column>()
  for (const { column } of siblings.flatMap(({ rules }) => rules)) {
    const known = columns.get(column.name.toLowerCase())
    columns.set(column.name.toLowerCase(), known ? widest(known, column) : column)
  }
  const keyNames = key.map((name) => columns.get(name.toLowerCase())?.name ?? name)
  return {
    ...entity.targetName,
    columns: [...columns.values()].map((column) => ({ ...column, nullable: !keyNames.includes(column.name) })),
    key: keyNames,
    partialUpdates: true,
  }
}

function widest(a: Column, b: Column): Column {
  const { name, nullable } = a
  const sameSize = a.maxLength === b.maxLength && a.precision === b.precision && a.scale === b.scale
  if (a.array !== b.array) return { name, nullable, type: 'text' }
  if (a.type === b.type)
    return sameSize && a.nativeType === b.nativeType ? a : { name, nullable, type: a.type, array: a.array }
  const numeric = [a, b].every(({ type }) => type === 'integer' || type === 'decimal' || type === 'float')
  return { name, nullable, type: numeric ? 'decimal' : 'text', array: a.array }
}
