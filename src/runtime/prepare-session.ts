import { isDeepStrictEqual } from 'node:util'
import { type Source, type Table, tableId } from '../../sdk/index.js'
import type { EntitySpec } from '../config/setup.js'
import { pacer } from '../delivery/pace.js'
import { relate } from '../delivery/relations.js'
import { StoredPosition } from '../delivery/stored-position.js'
import { expectCascades } from './cascades.js'
import type { EntityCheckpoint, LaneCheckpoint } from './checkpoints.js'
import { mirrors, reviewOf } from './entity-checkpoints.js'
import { TargetReplaced } from './lane-errors.js'
import type { LaneOptions } from './lane-options.js'
import type { SessionOptions } from './lane-session.js'
import { prepareEntities } from './prepare-entities.js'

interface Start {
  readonly source: Source
  /** The source's tables. */
  readonly tables: readonly Table[]
  /** It is changed in place. */
  readonly checkpoint: LaneCheckpoint
  readonly stop: AbortSignal
  /** Gives up writes. */
  readonly abort: AbortSignal
}

type Ready =
  'context' | 'target' | 'stored' | 'destinations' | 'stillMapped' | 'isUnchanged' | 'wasAltered' | 'expectCascades'

export async function sourceIsAsFound({ source, entities }: LaneOptions, found: readonly Table[]): Promise<boolean> {
  const { role, settings, resources } = source.spec
  const sources = new Set(entities.map((entity) => entity.source))
  const own = (all: readonly Table[]): Table[] => all.filter((table) => sources.has(tableId(table)))
  return !role.evolves || isDeepStrictEqual(own(await role.discover(settings, resources)), own(found))
}

/** Opens and prepares a lane's target, and throws unless that is the one which the lane was writing. */
export async function prepareSession(
  lane: LaneOptions,
  { source, tables, checkpoint, stop, abort }: Start,
): Promise<Pick<SessionOptions, Ready>> {
  const { pipeline, name, reader, entities, lease, parking } = lane
  const { spec, agent } = lane.target
  const target = await agent.get()
  const copies = source.snapshot !== undefined
  const refetcher: Source['refetcher'] = (table) => source.refetcher?.(table)
  const canCopy = copies || entities.every((entity) => refetcher(entity.source))
  const remedies = { target: `${pipeline}/${spec.name}`, canCopy }
  const tracked = new Map(entities.map(({ id }) => [id, checkpoint[id] as EntityCheckpoint]))
  const prepared = await prepareEntities(lane, {
    sourceTables: tables,
    target,
    checkpoints: checkpoint,
    copies,
    async hasRows(table) {
      for await (const { rows } of source.snapshot?.(table, undefined, stop) ?? []) if (rows.length > 0) return true
      return false
    },
    refetcher,
    reviews: source.review !== undefined,
    whenGone: (gone) => new TargetReplaced(gone, 'table', remedies),
  })
  const destinations = relate(prepared.destinations, entities)
  parking.keySpaceOf = (entity) => destinations.get(entity)?.keySpace ?? ''

  const context = { lane: name, signal: abort, epoch: lease?.epoch, pace: pacer(lane.target.rateLimiter, stop) }
  const stored = target.receipt && (await StoredPosition.read(target, context, tracked, parking))
  const lacking = stored?.diverged()
  if (lacking?.entities.length) {
    const stopped = entities.filter(({ id }) => lacking.entities.includes(id))
    throw new TargetReplaced(stopped, lacking.position, remedies)
  }
  await parking.remove(stored?.resume() ?? [])

  // The changes from before a migration may not fit the table any more, and the repair brings newer rows anyway.
  const isWhollyRepaired = (entity: EntitySpec): boolean =>
    mirrors(entity) &&
    entity.snapshot &&
    entity.operations.includes('Update') &&
    destinations.get(entity.id)?.plan.independent === true
  for (const entity of prepared.unsettled.filter(isWhollyRepaired)) {
    const position = await source.anchor(reader, entity.source, stop)
    ;(tracked.get(entity.id) as EntityCheckpoint).supersededUntil = position
  }

  const cascading = (entity: EntitySpec): boolean =>
    expectCascades({ entities, destinations, checkpoints: tracked, tables: prepared.tables }, entity)
  // A resync leaves out the Updates that moved a row away from its parent, and then the parent's Delete takes it along.
  for (const entity of entities) {
    const { position, supersededUntil = '' } = tracked.get(entity.id) as EntityCheckpoint
    if (supersededUntil > position) cascading(entity)
  }

  const stillMapped = (): Promise<boolean> => sourceIsAsFound(lane, tables)
  return {
    context,
    target,
    stored,
    destinations,
    stillMapped,
    expectCascades: cascading,

    async isUnchanged(id) {
      const entity = tracked.get(id) as EntityCheckpoint
      const review = await reviewOf({ source, reader, signal: stop }, entity)
      const isQuiet = !review || (review.changes.length === 0 && Object.keys(review.renamed ?? {}).length === 0)
      return isQuiet && !entity.noticed && stillMapped()
    },

    async wasAltered() {
      const waiting = entities.filter(({ id }) => {
        const { divergences, accepted } = tracked.get(id) as EntityCheckpoint
        return accepted?.length || divergences?.some(({ remedy }) => remedy === 'alter')
      })
      if (waiting.length === 0) return false
      const names = new Set(waiting.map(({ target }) => target.toLowerCase()))
      const theirs = (all: readonly Table[]): Table[] => all.filter((table) => names.has(tableId(table).toLowerCase()))
      const now = await spec.role.discover(spec.settings, spec.resources).catch(() => prepared.tables)
      return !isDeepStrictEqual(theirs(now), theirs(prepared.tables))
    },
  }
}
