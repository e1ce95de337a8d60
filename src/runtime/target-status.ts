import type { TargetSpec } from '../config/setup.js'
import { withLag } from './lag.js'
import { type EntityStatus, laneStatus, startingStatus, type UnfollowedStatus } from './status.js'
import type { TargetLanes } from './target-lanes.js'

/** The entities of these lanes, wherever they run. It never throws: with the database away, it tells what it knows. */
export async function targetStatus(
  target: TargetLanes,
  lanes = target.laneNames,
): Promise<{ paused: boolean; entities: EntityStatus[] }> {
  const { cluster } = target.options
  const asks = cluster && !cluster.outage() && lanes.some((name) => !target.lane(name))
  const [paused] = asks
    ? await Promise.all([target.isPausedInStore(), target.pipeline.checkpoints.read()]).catch(() => [target.paused])
    : [target.paused]
  const all = lanes.map(async (name) => {
    const lane = target.lane(name)
    return withLag(target, name, lane ? laneStatus(lane) : await reportedStatus(target, name, paused === true))
  })
  return { paused: paused === true, entities: (await Promise.all(all)).flat() }
}

/** `failure` says why its patterns can't take up new tables, if they can't. */
export function unfollowedStatus(
  { name, patterns = [], matches }: TargetSpec,
  failure: string | undefined,
): UnfollowedStatus[] {
  const failing = failure === undefined ? [] : patterns.map((pattern) => ({ ...pattern, reason: failure }))
  return [...(matches?.unfollowed ?? []), ...failing].map(({ source, target, reason }) => ({
    agent: name,
    source,
    target,
    reason,
  }))
}

async function reportedStatus(target: TargetLanes, lane: string, paused: boolean): Promise<EntityStatus[]> {
  const { cluster } = target.options
  const lease = target.leaseOf(lane)
  const outage = cluster?.outage()
  const report = outage ? undefined : await cluster?.leases.reportOf<EntityStatus[]>(lease).catch(() => undefined)
  return target.spec.entities
    .filter((entity) => entity.lane === lane)
    .map((entity) => {
      const known = report?.find(({ source, target }) => source === entity.source && target === entity.target)
      const status = known ?? startingStatus(target.spec.name, entity)
      if (outage) return { ...status, state: 'error', error: outage }
      const runs = cluster?.holderOf(lease) !== undefined && status.state !== 'paused'
      return runs && !paused
        ? status
        : { ...status, state: paused ? 'paused' : 'starting', error: undefined, failing: undefined }
    })
}
