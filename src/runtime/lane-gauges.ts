import type { Sample } from '../../sdk/index.js'
import type { ClusterNode } from '../cluster/node.js'
import type { HubMetrics } from '../common/metrics.js'
import { ENTITY_STATES } from './events.js'
import type { Pipeline } from './pipeline.js'
import type { EntityStatus } from './status.js'
import type { TargetLanes } from './target-lanes.js'
import { targetStatus, unfollowedStatus } from './target-status.js'

/** Each node reports the lanes that it runs, so a cluster's series add up. */
export function addLaneGauges(
  metrics: HubMetrics,
  cluster: ClusterNode | undefined,
  pipelines: () => readonly Pipeline[],
): void {
  const targets = (): TargetLanes[] => pipelines().flatMap((pipeline) => pipeline.targets)
  const { gauge } = metrics.scope({})
  const labelsOf = ({ pipeline, spec }: TargetLanes, lane: string): Record<string, string> => ({
    pipeline: pipeline.name,
    agent: spec.name,
    lane,
  })
  const sampleOf = (target: TargetLanes, entity: EntityStatus, value: number): Sample => ({
    labels: { ...labelsOf(target, entity.lane), entity: `${entity.source} -> ${entity.target}` },
    value,
  })
  // A scrape reads all gauges in one tick, so they share one status, and the sources are asked once.
  let reading: Promise<[TargetLanes, EntityStatus][]> | undefined
  const entities = (): Promise<[TargetLanes, EntityStatus][]> => {
    reading ??= Promise.all(
      targets().map(async (target) => {
        const own = await targetStatus(
          target,
          target.lanes.map(({ options }) => options.name),
        )
        return own.entities.map((entity): [TargetLanes, EntityStatus] => [target, entity])
      }),
    ).then((all) => all.flat())
    queueMicrotask(() => (reading = undefined))
    return reading
  }
  const ofEach = (name: string, help: string, read: (entity: EntityStatus) => number | undefined): void =>
    gauge(name, help, async () =>
      (await entities()).flatMap(([target, entity]) => {
        const value = read(entity)
        return value === undefined ? [] : sampleOf(target, entity, value)
      }),
    )
  ofEach('courier_lag_rows', 'Changes that wait at the source.', ({ lag }) => lag)
  ofEach('courier_lag_seconds', 'The age of the oldest undelivered change.', ({ lagSeconds }) => lagSeconds)
  ofEach('courier_parked_rows', 'Parked and held rows.', ({ parked }) => parked)
  ofEach('courier_entity_diverged', '1 while an entity is diverged.', ({ state }) => Number(state === 'diverged'))
  gauge('courier_entity_state', "1 for an entity's present state, and 0 for the others.", async () =>
    (await entities()).flatMap(([target, entity]) =>
      ENTITY_STATES.map((state) => {
        const { labels, value } = sampleOf(target, entity, Number(entity.state === state))
        return { labels: { ...labels, state }, value }
      }),
    ),
  )
  gauge('courier_paused', '1 while a target is paused.', () =>
    targets()
      .filter(({ lanes }) => lanes.length > 0)
      .map(({ pipeline, spec, paused }) => ({
        labels: { pipeline: pipeline.name, agent: spec.name },
        value: Number(paused),
      })),
  )
  gauge('courier_lane_blocked', '1 while a lane is failing.', () =>
    targets().flatMap((target) =>
      target.lanes.map((lane) => ({
        labels: labelsOf(target, lane.options.name),
        value: Number(!target.paused && (lane.failure !== undefined || lane.failingJobs.length > 0)),
      })),
    ),
  )
  gauge('courier_unfollowed_tables', 'Tables that a pattern matches, and that are not followed.', () =>
    pipelines().flatMap(({ spec, patternFailure }) =>
      spec.targets
        .filter(({ patterns }) => patterns)
        .map((target) => ({
          labels: { pipeline: spec.name, agent: target.name },
          value: unfollowedStatus(target, patternFailure).length,
        })),
    ),
  )
  if (!cluster) return
  gauge('courier_cluster_nodes', 'The nodes that accept rows, as this one sees them.', () => [
    { value: cluster.outage() ? 0 : cluster.nodes().filter(({ trouble }) => !trouble).length },
  ])
}
