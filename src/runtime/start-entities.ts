import { type Review, type Source, type Table, tableId } from '../../sdk/index.js'
import type { LaneCheckpoint } from './checkpoints.js'
import { cursorOf, firstCheckpoint, reviewed, reviewOf } from './entity-checkpoints.js'
import { blaming, EntityError } from './lane-errors.js'
import type { LaneOptions } from './lane-options.js'
import { sourceIsAsFound } from './prepare-session.js'
import { hasOwnKey, keyColumnsOf } from './row-keys.js'

interface Start {
  readonly source: Source
  readonly checkpoint: Readonly<LaneCheckpoint>
  readonly signal: AbortSignal
  readonly saveEveryMs: number
  /** Stores these entities' new checkpoints, and then puts them into `checkpoint`. */
  save(changed: LaneCheckpoint): Promise<void>
}

/**
 * Gives each new entity its start position, and takes in what the source reports of the others. Returns the source's tables.
 * This needs no target, so one that is down or paused still gets every change from now on. A start position is saved before
 * the first snapshot row is read, and until then the source keeps all of the table's changes.
 */
export async function startEntities(lane: LaneOptions, start: Start): Promise<Table[]> {
  const { source, checkpoint, signal, saveEveryMs } = start
  const { role, settings, resources } = lane.source.spec
  const options = { source, reader: lane.reader, signal }
  const tables = await role.discover(settings, resources)
  const reviews = await reviewKnown(lane, start)
  // The reviews and the tables must show the same moment, or a renamed column could pass for a new one.
  if (source.review && !(await sourceIsAsFound(lane, tables))) return startEntities(lane, start)
  const present = new Map(tables.map((table) => [tableId(table), table]))
  // Each save writes the whole lane, so one for each entity would grow with the square of their number.
  let unsaved: LaneCheckpoint = {}
  let savedAt = performance.now()
  const save = async (): Promise<void> => {
    if (Object.keys(unsaved).length > 0) await start.save(unsaved)
    unsaved = {}
    savedAt = performance.now()
  }
  try {
    for (const entity of lane.entities) {
      const [known, table] = [checkpoint[entity.id], present.get(entity.source)]
      if (!table || (known && table.refusal)) continue
      if (table.refusal) throw new EntityError(entity.id, table.refusal)
      const starting = known ? reviewed(options, known, reviews.get(entity.id)) : firstCheckpoint(options, entity)
      const started = await starting.catch(blaming(entity.id))
      const keyed = { ...started, key: (!hasOwnKey(table) && started.key) || keyColumnsOf(table) }
      if (JSON.stringify(keyed) !== JSON.stringify(known)) unsaved[entity.id] = keyed
      if (performance.now() - savedAt >= saveEveryMs) await save()
    }
  } finally {
    await save()
  }
  return tables
}

/** Returns the review of each entity that has a checkpoint, by its id. */
async function reviewKnown(
  { entities, reader }: LaneOptions,
  { source, checkpoint, signal }: Start,
): Promise<Map<string, Review | undefined>> {
  const known = entities.flatMap(({ id }) => (checkpoint[id] ? { id, entity: checkpoint[id] } : []))
  const cursors = known.map(({ entity }) => cursorOf(reader, entity))
  // After a failure each is reviewed alone, which tells whose failure it is.
  const all = cursors.length > 1 ? await source.reviewAll?.(cursors, signal).catch(() => undefined) : undefined
  const reviews = new Map<string, Review | undefined>()
  for (const [index, { id, entity }] of known.entries())
    reviews.set(id, all?.[index] ?? (await reviewOf({ source, reader, signal }, entity)?.catch(blaming(id))))
  return reviews
}
