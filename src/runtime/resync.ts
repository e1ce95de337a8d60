import type { Review } from '../../sdk/index.js'
import type { LaneCheckpoint } from './checkpoints.js'
import { mirrors, resynced, reviewOf } from './entity-checkpoints.js'
import type { LaneOptions } from './lane-options.js'

/** While their lane is stopped: sets the entities up for a new copy. `save` makes their new checkpoints durable. */
export async function resyncEntities(
  { entities, reader, parking, source: { agent }, target }: LaneOptions,
  checkpoint: Readonly<LaneCheckpoint>,
  ids: readonly string[],
  signal: AbortSignal,
  save: (changed: LaneCheckpoint) => Promise<void>,
): Promise<void> {
  const options = { source: await agent.get(), reader, signal }
  const chosen = entities.filter(({ id }) => ids.includes(id))
  // A new start position may replace what the source has lost, and that would hide the loss from a later review.
  const reviews = new Map<string, Review | undefined>()
  for (const { id } of chosen) reviews.set(id, checkpoint[id] && (await reviewOf(options, checkpoint[id])))
  const changed: LaneCheckpoint = {}
  const compares = target.spec.role.compares === true
  for (const entity of chosen)
    changed[entity.id] = await resynced(options, entity, checkpoint[entity.id], reviews.get(entity.id), compares)

  // All that wait share one end, so that none gets a change from after its own before its copy.
  const waiting = Object.entries({ ...checkpoint, ...changed }).filter(
    ([, { copyAfter = '', position }]) => copyAfter > position,
  )
  const end = waiting
    .map(([, { copyAfter }]) => copyAfter)
    .sort()
    .at(-1)
  for (const [id, entity] of waiting) {
    const supersededUntil = entity.supersededUntil === entity.copyAfter ? end : entity.supersededUntil
    changed[id] = { ...entity, copyAfter: end, supersededUntil }
  }
  await save(changed)

  // Their replay keeps only the removals, since the copy is newer than the rest.
  const mirrored = chosen.filter(mirrors).map(({ id }) => id)
  const parked = parking.entries().flatMap(({ number, entity }) => (mirrored.includes(entity) ? number : []))
  await parking.update(parked, { state: 'held' })
}
