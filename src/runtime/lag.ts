import type { Backlog, Cursor, Position } from '../../sdk/index.js'
import { readerName } from './checkpoints.js'
import type { EntityStatus } from './status.js'
import type { TargetLanes } from './target-lanes.js'

/** For a source that dates no change, or dates it too late after a clock's step: when each entity was first seen to have changes waiting at its present position. */
const firstSeen = new WeakMap<object, Map<string, { readonly position: Position; readonly at: number }>>()

function seenWaiting({ pipeline }: TargetLanes, name: string, position: Position): number {
  const seen = firstSeen.get(pipeline.checkpoints) ?? new Map()
  firstSeen.set(pipeline.checkpoints, seen)
  if (seen.get(name)?.position !== position) seen.set(name, { position, at: Date.now() })
  return seen.get(name).at
}

/** Adds what only the source can tell to the statuses of one lane's entities, which come in the order of the configuration. */
export async function withLag(target: TargetLanes, name: string, statuses: EntityStatus[]): Promise<EntityStatus[]> {
  const { spec, pipeline, options } = target
  const [reader, lane] = [readerName(spec.name, name), target.lane(name)]
  const checkpoint = lane?.checkpoint ?? pipeline.checkpoints.saved.get(reader)
  const entities = spec.entities.filter((entity) => entity.lane === name)
  const cursors = entities.map(
    ({ id, source: table }): Cursor => ({ reader, table, position: checkpoint?.[id]?.position ?? '' }),
  )
  const readAt = new Map<string, number>()
  for (const { destination, change, parked, readAt: at } of lane?.unfinishedJobs ?? [])
    if (change.position && !parked && !readAt.has(destination.entity)) readAt.set(destination.entity, at)

  // A source that can't be reached has no lag to give, and the lane's error says why.
  const source = options.cluster?.outage() ? undefined : pipeline.source.agent.current
  const backlogs = await source?.backlog?.(cursors, false).catch(() => undefined)
  const isReading = lane !== undefined && statuses.every(({ state }) => state === 'streaming')
  const isUndated = (backlog: Backlog): boolean => backlog.since === undefined && Boolean(backlog.rows ?? backlog.bytes)
  const asks = !isReading && backlogs?.some(isUndated)
  const unread = asks ? await source?.waitingSince?.(cursors).catch(() => undefined) : []

  return statuses.map((status, index) => {
    const [{ id = '' } = {}, backlog] = [entities[index], backlogs?.[index]]
    // A source that only measures its log can't tell whether the bytes are this table's, but a lane that is reading can.
    const waits = backlog && (backlog.rows === undefined ? isUndated(backlog) && !unread : backlog.rows > 0)
    const seenAt = waits ? seenWaiting(target, `${reader}/${id}`, cursors[index]?.position ?? '') : undefined
    const since = Math.min(...[backlog?.since, unread?.[index], readAt.get(id), seenAt].flatMap((time) => time ?? []))
    const isKnown = (backlog?.rows ?? backlog?.bytes) !== undefined || (isReading && source && !source.backlog)
    return {
      ...status,
      node: lane ? options.cluster?.name : options.cluster?.holderOf(target.leaseOf(name)),
      lag: backlog?.rows,
      lagBytes: backlog?.bytes,
      lagSeconds: Number.isFinite(since)
        ? Math.max(1, Math.ceil((Date.now() - since) / 100)) / 10
        : isKnown
          ? 0
          : undefined,
    }
  })
}
