import { type Table, type TableId, type Target, tableId } from '../../sdk/index.js'
import { errorMessage, NEVER } from '../../sdk/kit/index.js'
import type { EntitySpec, SourceSpec, TargetSpec } from '../config/setup.js'
import type { PreparedEntity } from '../delivery/job.js'
import type { Mapper } from '../mapping/mapper.js'
import { type EntityPlan, findTarget, laneOutline, planEntities } from '../mapping/plan.js'
import { keylessCopy } from '../mapping/validate.js'
import type { Divergence, EntityCheckpoint, LaneCheckpoint, MappingRecord } from './checkpoints.js'
import { assess, merged, mergedDivergences, sentence } from './divergence.js'
import { followColumns, type Outstanding } from './follow-columns.js'
import { blaming, EntityError } from './lane-errors.js'
import { droppedButRequired, exposedColumns, lostColumns, recordOf } from './mapping-changes.js'
import { mappingChanges, sentRowChanges } from './stale-rows.js'

interface LaneSpec {
  readonly entities: readonly EntitySpec[]
  readonly source: { readonly spec: SourceSpec }
  readonly target: { readonly spec: TargetSpec }
  maskedColumns(): readonly string[]
}

export interface Preparation {
  readonly sourceTables: readonly Table[]
  readonly target: Target
  /** They are changed in place, and only once every table is prepared. */
  readonly checkpoints: LaneCheckpoint
  /** The source has snapshots. */
  readonly copies: boolean
  /** Whether a table of such a source has any row now. */
  hasRows(table: TableId): Promise<boolean>
  /** The source tells a renamed column from a dropped one. */
  readonly reviews: boolean
  /** Set by a source that has none, for the tables that it can fetch again. */
  refetcher?(table: string): (() => Promise<void>) | undefined
  /** Makes the error for entities whose table has gone with their rows in it. */
  whenGone(entities: readonly EntitySpec[]): Error
}

export interface Prepared {
  readonly destinations: Map<string, PreparedEntity>
  /** The entities that have just come to need a repair. */
  readonly unsettled: readonly EntitySpec[]
  /** The target's tables as they were found. */
  readonly tables: readonly Table[]
}

/** Checks a lane's mappings against the tables as they are now, and has the target prepare each of its own. */
export async function prepareEntities(lane: LaneSpec, preparation: Preparation): Promise<Prepared> {
  const { sourceTables, target, checkpoints, copies, reviews } = preparation
  const { entities, source } = lane
  const { spec } = lane.target
  const present = new Map(sourceTables.map((table) => [tableId(table), table]))
  for (const entity of entities) {
    const checkpoint = checkpoints[entity.id]
    const from = present.get(entity.source)
    const exposed = checkpoint && from ? exposedColumns(entity, checkpoint, from, lane.maskedColumns()) : []
    if (exposed.length > 0) throw new EntityError(entity.id, exposed.join(' '))
  }
  const { tables, all, outstanding } = await planAndFollow(lane, preparation)
  const plans = all.filter(({ entity }) => entities.includes(entity))

  // All are checked before any is prepared, since the target checks each table against what the whole lane sends.
  const checked = plans.map((plan) => {
    const { entity, errors, unplaced, awaited, mapping } = plan
    const checkpoint = checkpoints[entity.id]
    const from = present.get(entity.source)
    const drifts = source.spec.role.evolves && checkpoint?.checked
    const problems = [...(awaited ? [awaited] : errors), ...(drifts ? [] : unplaced)].map(({ message }) => message)
    const follows = reviews && target.alter !== undefined
    if (drifts && from && !follows && !isUncopied(checkpoint)) problems.push(...lostColumns(entity, checkpoint, from))
    const pending = outstanding.get(entity) ?? []
    if (mapping && checkpoint && from && problems.length === 0)
      return { entity, checkpoint, from, pending, unplaced, ...mapping }
    const remedies = pending.map(({ cause, advice }) => `${sentence(cause)} ${advice}`)
    const table = findTarget({ spec, tables }, entity.target)
    if (checkpoint && from && table) remedies.push(...droppedButRequired(entity, checkpoint, from, table))
    throw new EntityError(entity.id, [...remedies, ...problems].join(' '))
  })

  const outline = laneOutline(source.spec, spec, plans)
  const destinations = new Map<string, PreparedEntity>()
  const [occupied, keyless] = [new Set<EntitySpec>(), new Set<EntitySpec>()]
  for (const { entity, checkpoint, mapper } of checked) {
    const isKeyless = target.comparer !== undefined && mapper.output.key.length === 0 && !mapper.replacesChildren
    if (isKeyless && checkpoint.snapshot && entity.snapshot) throw new EntityError(entity.id, keylessCopy(entity))
    if (isKeyless && checkpoint.snapshot) keyless.add(entity)
  }
  const outputs = new Map<TableId, Table[]>()
  for (const output of all.flatMap(({ mapping }) => mapping?.mapper.output ?? []))
    outputs.set(tableId(output), [...(outputs.get(tableId(output)) ?? []), output])
  const inputsOf = (table: Table): Table[] => outputs.get(tableId(table)) ?? []
  const wanted = checked.map(({ table }) => ({ table, inputs: inputsOf(table) }))
  // After a failure each is prepared alone, which tells whose failure it is.
  const together = wanted.length > 1 ? await target.prepareAll?.(wanted, outline).catch(() => undefined) : undefined
  for (const [index, { entity, checkpoint, mapper, table, exists }] of checked.entries()) {
    const plan = together?.[index] ?? (await target.prepare(table, inputsOf(table), outline).catch(blaming(entity.id)))
    if (mapper.replacesChildren && !plan.replacesChildren)
      throw new EntityError(entity.id, `Plugin "${spec.specifier}" can't replace a row's children. Remove "each".`)
    destinations.set(entity.id, { entity: entity.id, mapper, plan, sharesPlugin: source.spec.plugin === spec.plugin })
    const { key } = mapper.output
    const isFirst = exists && copies && !checkpoint.checked && !entity.sharesTable && key.length > 0
    for await (const ids of (isFirst && target.comparer?.(tableId(table), key).ids(NEVER)) || []) {
      if (ids.length > 0) occupied.add(entity)
      break
    }
  }

  const unsettled: EntitySpec[] = []
  for (const { entity, checkpoint, from, pending, unplaced, mapper, table } of checked) {
    const compares = copies && target.comparer !== undefined && mapper.output.key.length > 0
    const { placement, repeatsActions } = (destinations.get(entity.id) as PreparedEntity).plan
    const record = recordOf(entity, mapper, from, table, placement)
    const resends = copies && !repeatsActions
    const sent = resends && !compares ? sentRowChanges(entity, checkpoint, record, mapper) : []
    // An empty table has no row that could be missing or out of date.
    const isStale = sent.length > 0 && (await preparation.hasRows(entity.source))
    const own = compares ? mappingChanges(checkpoint, record, mapper, occupied.has(entity)) : isStale ? sent : []
    const refetch = target.comparer && preparation.refetcher?.(entity.source)
    if (refetch && mappingChanges(checkpoint, record, mapper, false).length > 0) await refetch()
    // A copy that has yet to begin brings all that is missing or different.
    const changes = own.flatMap((change) =>
      !isUncopied(checkpoint)
        ? change
        : change.effects.includes('removed')
          ? { ...change, effects: ['removed'] as const }
          : [],
    )
    const { repairCauses, divergences } = assess(entity, mapper, [...(checkpoint.noticed ?? []), ...changes], {
      compares: compares && mapper.unverifiable === undefined,
      copies: resends,
    })
    const unfit =
      pending.length > 0
        ? pending.map(({ alteration: _alteration, ...divergence }) => divergence)
        : unplaced.map(({ message }): Divergence => ({ cause: message.replace(/\.$/, ''), remedy: 'alter' }))
    const accepted = checkpoint.accepted?.filter((cause) => unfit.some((one) => one.cause === cause))
    // The entity has `snapshot: false`. Its copy is the one that was just refused, or else one that a person has asked for.
    if (keyless.has(entity) && !checkpoint.checked) checkpoint.snapshot = undefined
    else if (keyless.has(entity))
      divergences.push({
        cause: `${entity.target} has no key, so its copy may have left duplicate rows`,
        remedy: 'accept',
      })
    // A copy's place is a value of the key.
    const { sourceKey = from.key } = checkpoint.mapped ?? {}
    if (checkpoint.snapshot && String(sourceKey) !== String(from.key)) checkpoint.snapshot = { rows: 0 }
    if (repairCauses.length > 0) unsettled.push(entity)
    Object.assign(checkpoint, {
      checked: true,
      mapped: keepingOutstanding(record, checkpoint.mapped, pending),
      noticed: undefined,
      renamed: pending.some(({ alteration }) => alteration.kind === 'rename') ? checkpoint.renamed : undefined,
      accepted,
      repairCauses: merged(checkpoint.repairCauses, repairCauses)?.slice(-5),
      divergences: mergedDivergences(
        checkpoint.divergences?.filter(({ remedy }) => remedy !== 'alter'),
        divergences,
        unfit.filter(({ cause }) => !accepted?.includes(cause)),
      ),
    } satisfies Partial<EntityCheckpoint>)
  }
  return { destinations, unsettled, tables }
}

const isUncopied = ({ snapshot }: EntityCheckpoint): boolean => snapshot !== undefined && !snapshot.resumeAt

/** Plans the target's entities, and again after each change that the target makes to a table. */
async function planAndFollow(
  { entities, source, target: { spec } }: LaneSpec,
  { sourceTables, target, checkpoints, whenGone }: Preparation,
): Promise<{ tables: Table[]; all: EntityPlan[]; outstanding: Map<EntitySpec, Outstanding[]> }> {
  const hasPassed = ({ id, columns = {} }: EntitySpec): boolean =>
    checkpoints[id]?.mapped?.columns === JSON.stringify(columns)
  const planFor = (tables: readonly Table[]): EntityPlan[] =>
    planEntities({ spec: source.spec, tables: sourceTables }, { spec, tables }, hasPassed)
  const present = new Map(sourceTables.map((table) => [tableId(table), table]))
  for (let before = ''; ; ) {
    const tables = await spec.role.discover(spec.settings, spec.resources)
    const all = planFor(tables)
    const plans = all.filter(({ entity }) => entities.includes(entity))
    const gone = plans.filter(
      ({ entity, mapping }) => mapping?.exists === false && checkpoints[entity.id]?.written !== undefined,
    )
    // A target that lists no table and knows no DDL may simply keep no definitions.
    const listsTables = tables.length > 0 || spec.role.addColumns !== undefined
    if (listsTables && gone.length > 0) throw whenGone(gone.map(({ entity }) => entity))

    let ideal: EntityPlan[] | undefined
    const outstanding = new Map<EntitySpec, Outstanding[]>()
    let altered = false
    for (const plan of source.spec.role.evolves && target.alter ? plans : []) {
      const { entity } = plan
      const checkpoint = checkpoints[entity.id]
      const from = present.get(entity.source)
      const table = findTarget({ spec, tables }, entity.target)
      if (!checkpoint || !from || !table || !(table.created || checkpoint.checked)) continue
      const wanted = (): Mapper | undefined => {
        ideal ??= planFor([])
        return ideal.find((other) => other.entity === entity)?.mapping?.mapper
      }
      const left = await followColumns(target, { plan, checkpoint, source: from, table, wanted }).catch((error) => {
        throw new EntityError(
          entity.id,
          `${entity.target} can't be altered to follow its source: ${errorMessage(error)}`,
        )
      })
      outstanding.set(entity, left ?? [])
      altered = left === undefined
      if (altered) break
    }
    const now = JSON.stringify(tables)
    if (!altered) return { tables, all, outstanding }
    if (now === before)
      throw new Error("The target's plugin reports that it has altered a table, but the table is unchanged.")
    before = now
  }
}

/** What the table has yet to follow stays on record as it was, so that it is asked for again. */
function keepingOutstanding(
  record: MappingRecord,
  old: MappingRecord | undefined,
  pending: readonly Outstanding[],
): MappingRecord {
  const outputs = { ...record.outputs }
  for (const { alteration } of pending) {
    const name = alteration.kind === 'widen' ? alteration.column.name : ''
    const output = outputs[name]
    if (output) outputs[name] = { ...output, type: old?.outputs?.[name]?.type ?? '' }
  }
  const keyWaits = pending.some(({ alteration }) => alteration.kind === 'key')
  return { ...record, outputs, sourceKey: keyWaits ? old?.sourceKey : record.sourceKey }
}
