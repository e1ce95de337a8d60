/** Decides, with no I/O, which of the tables that a target's patterns match are followed. */
import { type Table, type TableId, tableId } from '../../../sdk/index.js'
import { matchesSource, namedEntities, patternEntity, writesTable } from '../../config/patterns.js'
import type {
  EntitySpec,
  GuardedTable,
  Matches,
  PipelineSpec,
  TargetSpec,
  UnfollowedTable,
} from '../../config/setup.js'
import { locationsOf } from '../../config/shared-tables.js'
import { findTarget, planEntities } from '../../mapping/plan.js'
import { columnNames, excludedTables, excludedTwin } from './excluded-tables.js'
import { exposureOf, guardedTable, hidesAny, resembles } from './hidden-columns.js'
import { goneNote, note, parkedNote, twinNote } from './notes.js'

/** What the hub knows of a target from before. The set and the maps are by entity id. */
export interface History {
  /** Its entities as they were last applied, named ones included. */
  readonly entities: readonly EntitySpec[]
  readonly matches: Matches | undefined
  /** Those that may have delivered rows. Such an entity is never set aside while its table exists, or it would miss Deletes. */
  readonly started: ReadonlySet<string>
  /** The columns that their source tables had when they were last mapped. */
  readonly columns: ReadonlyMap<string, readonly string[]>
  /** The errors of those that can't start, and hold up their lanes. */
  readonly blocking: ReadonlyMap<string, string>
}

export interface Selection {
  readonly pipeline: PipelineSpec
  readonly target: TargetSpec
  readonly history: History
  /** The hub's `masking.columns`. */
  readonly masks: readonly string[]
}

const entitiesFor = (target: TargetSpec, tables: readonly TableId[]): EntitySpec[] =>
  [...new Set(tables)].flatMap((table) => patternEntity(target, table) ?? [])

const earlierNote = ({ matches }: History, entity: EntitySpec): UnfollowedTable | undefined =>
  matches?.unfollowed.find(({ source, target }) => source === entity.source && target === entity.target)

/** While the source can't list its tables, what was known stands. */
export function selectBlind({ target, history }: Selection, outage: string): Matches {
  const followed = entitiesFor(
    target,
    history.entities.map(({ source }) => source),
  ).map(({ source }) => source)
  const known = (history.matches?.unfollowed ?? []).filter(
    ({ source, cause }) => cause !== 'unreachable' && patternEntity(target, source),
  )
  // With no entity to show the source's error, the status would be green.
  const unreachable = (followed.length > 0 ? [] : (target.patterns ?? [])).map((pattern) =>
    note(pattern, 'unreachable', `The source's tables can't be listed yet: ${outage}`),
  )
  return {
    followed,
    unfollowed: [...known, ...unreachable],
    preexisting: history.matches?.preexisting ?? {},
    excluded: history.matches?.excluded,
  }
}

/** Whether `select` would look at the target's tables. Most of the time nothing is new, and they need not be read. */
export function needsTargetTables(selection: Selection, sourceTables: readonly Table[]): boolean {
  const { present, vanished } = candidates(selection, sourceTables)
  return (
    vanished.length > 0 ||
    present.some(({ entity, table }) => !selection.history.started.has(entity.id) && !table.refusal)
  )
}

/** `targetTables` is undefined if the target can't be reached. `parked` are the entities that have parked rows. */
export function select(
  selection: Selection,
  sourceTables: readonly Table[],
  targetTables: readonly Table[] | undefined,
  parked: ReadonlySet<string>,
): Matches {
  const { target, history } = selection
  const { present, vanished } = candidates(selection, sourceTables)
  const followed: EntitySpec[] = []
  const unfollowed: UnfollowedTable[] = []
  const tableOf = ({ target: id }: EntitySpec): Table | undefined =>
    findTarget({ spec: target, tables: targetTables ?? [] }, id)
  const keepsOldRows = (entity: EntitySpec): boolean => !targetTables || tableOf(entity) !== undefined

  const guarded = guardedTables(selection)
  const excluded = excludedTables(target, sourceTables, history.matches?.excluded)

  for (const entity of vanished) {
    if (parked.has(entity.id)) {
      followed.push(entity)
      unfollowed.push(parkedNote(selection, entity))
    } else if (keepsOldRows(entity)) {
      const gone = goneNote(selection, entity, false)
      unfollowed.push({ ...gone, guarded: guarded.find(({ source }) => source === entity.source) })
    }
  }
  for (const { entity, table } of present) {
    if (history.started.has(entity.id)) {
      followed.push(entity)
      continue
    }
    const isBack = earlierNote(history, entity)?.cause === 'gone' && keepsOldRows(entity)
    const refusal = isBack
      ? goneNote(selection, entity, true)
      : (sourceNote(selection, entity, table, sourceTables) ?? targetNote(selection, entity, table, targetTables))
    // The suspicion goes with any note, so that it outlasts the other table's entity and its note.
    const exposure = exposureNote(selection, entity, table, guarded, sourceTables)
    const twin = excludedTwin(table, sourceTables, history.matches, excluded)
    if (refusal) unfollowed.push({ ...refusal, guarded: exposure?.guarded })
    else if (exposure) unfollowed.push(exposure)
    else if (twin) unfollowed.push(twinNote(entity, twin, 'is excluded'))
    else followed.push(entity)
  }

  const order = new Map(history.matches?.followed.map((table, place) => [table, place]))
  const asBefore = (a: EntitySpec, b: EntitySpec): number =>
    (order.get(a.source) ?? order.size) - (order.get(b.source) ?? order.size)
  const toCopy = (entity: EntitySpec): Table | undefined =>
    history.started.has(entity.id) ? undefined : tableOf(entity)
  return {
    followed: parentsFirst(followed.sort(asBefore), toCopy).map(({ source }) => source),
    unfollowed,
    preexisting: preexisting(selection, sourceTables.map(tableId)),
    excluded,
  }
}

interface Candidates {
  readonly present: readonly { readonly entity: EntitySpec; readonly table: Table }[]
  /** Those that were followed, and whose table the source no longer has. */
  readonly vanished: readonly EntitySpec[]
}

function candidates({ pipeline, target, history }: Selection, sourceTables: readonly Table[]): Candidates {
  const source = locationsOf(pipeline.source)
  // Within one database, `public.* -> public.copy_*` would go on to copy its own copies.
  const local = pipeline.targets.filter((other) => locationsOf(other).some((location) => source.includes(location)))
  const isOutput = (entity: EntitySpec): boolean =>
    !history.started.has(entity.id) && local.some((other) => writesTable(other, entity.source))
  const present = sourceTables.flatMap((table) => {
    const entity = patternEntity(target, tableId(table))
    return entity && !isOutput(entity) ? { entity, table } : []
  })
  // Where tables come from the configuration, removing one is a person's change, which goes through the data-loss check.
  if (!pipeline.source.role.evolves) return { present, vanished: [] }
  const ids = new Set(sourceTables.map(tableId))
  const gone = (history.matches?.unfollowed ?? []).filter(({ cause }) => cause === 'gone')
  const missing = [...history.entities.filter(({ id }) => history.started.has(id)), ...gone].filter(
    ({ source }) => !ids.has(source),
  )
  const vanished = entitiesFor(target, missing.map(({ source }) => source).sort())
  return {
    present,
    vanished: vanished.filter((entity) =>
      missing.some((known) => known.source === entity.source && known.target === entity.target),
    ),
  }
}

function sourceNote(
  { target, history }: Selection,
  entity: EntitySpec,
  table: Table,
  sourceTables: readonly Table[],
): UnfollowedTable | undefined {
  if (table.refusal) return note(entity, 'refused', table.refusal)
  // Under a new name, the pattern would send what the table's own entity holds back.
  const guarded = namedEntities(target).filter(
    ({ id, columns, otherColumns, filter }) =>
      history.started.has(id) && (columns || otherColumns === 'skip' || filter.length > 0),
  )
  const tableOf = ({ source }: EntitySpec): Table | undefined => sourceTables.find((other) => tableId(other) === source)
  const renamed = guarded.find((other) => !tableOf(other))
  if (renamed) {
    const reason = `It may be ${renamed.source} under a new name, which has rules of its own. Give that entity its table's present name, or remove it.`
    return note(entity, 'refused', reason)
  }
  // So it would for a partition that is detached, or a copy that is made before a migration.
  const isNew = !history.matches?.followed.includes(entity.source)
  const twin = isNew ? guarded.find((other) => columnNames(tableOf(other)) === columnNames(table)) : undefined
  return twin && twinNote(entity, twin.source, 'has rules of its own')
}

/** The tables whose entities hide columns, and those that did until their table went. */
function guardedTables({ history, masks }: Selection): GuardedTable[] {
  const running = history.entities
    .filter(({ id }) => history.started.has(id))
    .map((entity) => guardedTable(entity, history.columns.get(entity.id) ?? [], masks))
  const gone = history.matches?.unfollowed.flatMap(({ cause, guarded }) => (cause === 'gone' && guarded) || []) ?? []
  return [...running.filter(hidesAny), ...gone]
}

function exposureNote(
  { history, masks }: Selection,
  entity: EntitySpec,
  { columns }: Table,
  guarded: readonly GuardedTable[],
  sourceTables: readonly Table[],
): UnfollowedTable | undefined {
  if (history.matches?.followed.includes(entity.source)) return undefined
  const table = guardedTable(
    entity,
    columns.map(({ name }) => name),
    masks,
  )
  const isGone = ({ source }: GuardedTable): boolean =>
    source === entity.source || !sourceTables.some((other) => tableId(other) === source)
  const earlier = earlierNote(history, entity)?.guarded ?? []
  for (const former of [earlier, guarded.filter((other) => isGone(other) || resembles(table, other))].flat()) {
    const reason = exposureOf(table, former)
    if (reason) return { ...note(entity, 'refused', reason), guarded: former }
  }
  return undefined
}

function targetNote(
  { pipeline, target, history }: Selection,
  entity: EntitySpec,
  table: Table,
  targetTables: readonly Table[] | undefined,
): UnfollowedTable | undefined {
  const earlier = earlierNote(history, entity)
  // A table that was never checked gets its start position now, and is checked once the target is back.
  if (!targetTables) return earlier?.cause === 'unfit' || earlier?.cause === 'failed' ? earlier : undefined
  const [plan] = planEntities(
    { spec: pipeline.source, tables: [table] },
    { spec: { ...target, entities: [entity] }, tables: targetTables },
  )
  const faults = [...(plan?.errors ?? []), ...(plan?.unplaced ?? [])]
  if (faults.length > 0) return note(entity, 'unfit', faults.map(({ message }) => message).join(' '))
  const error = history.blocking.get(entity.id)
  // Once a table is set aside, the foreign keys to it stop others too, with advice that would only hide its own cause.
  const words = error?.toLowerCase().split(/\.?\s+|,/) ?? []
  const root = history.matches?.unfollowed.find(
    (other) => other.target !== entity.target && other.cause !== 'gone' && words.includes(other.target.toLowerCase()),
  )
  if (root)
    return note(
      entity,
      'failed',
      `It depends on ${root.source}, which is not followed. Fix that one, and then run "courier reload".`,
    )
  if (error) return note(entity, 'failed', `${error.replace(/\.?$/, '.')} Then run "courier reload".`)
  return earlier?.cause === 'failed' ? earlier : undefined
}

/** Where the target's foreign keys run, a child that is copied before its parent has every row parked. */
function parentsFirst(
  entities: readonly EntitySpec[],
  tableOf: (entity: EntitySpec) => Table | undefined,
): EntitySpec[] {
  const unvisited = new Set(entities)
  const visit = (entity: EntitySpec): EntitySpec[] => {
    if (!unvisited.delete(entity)) return []
    const parents = tableOf(entity)?.references?.map((id) => id.toLowerCase()) ?? []
    return [...entities.filter(({ target }) => parents.includes(target.toLowerCase())).flatMap(visit), entity]
  }
  return entities.flatMap(visit)
}

function preexisting({ target, history }: Selection, tables: readonly TableId[]): Matches['preexisting'] {
  const entries = (target.patterns ?? [])
    .filter(({ snapshot }) => !snapshot)
    .map((pattern) => {
      const known = history.matches?.preexisting[pattern.source] ?? tables
      return [pattern.source, known.filter((table) => tables.includes(table) && matchesSource(pattern, table))]
    })
  return Object.fromEntries(entries)
}
