import type { Sample } from '../sdk/index.js'
import type { Services } from './host.js'
import type { EntityStatus } from './pipeline/status.js'
import type { TargetLanes } from './pipeline/target-lanes.js'
import { targetStatus } from './pipeline/target-status.js'

/** Each node reports the lanes that it runs, so a cluster's series add up. */
export function addLaneGauges({ metrics, cluster }: Services, targets: () => TargetLanes[]): void {
  const { gauge } = metrics.scope({})
  const labelsOf = ({ link, spec }: TargetLanes, lane: string): Record<string, string> => ({
    pipeline: link.name,
    agent: spec.name,
    lane,
  })
  const each = (figureOf: (entity: EntityStatus) => number | undefined) => async (): Promise<Sample[]> => {
    const all = targets().map(async (target) => {
      const { entities } = await targetStatus(
        target,
        target.lanes.map(({ options }) => options.name),
      )
      return entities.flatMap((entity) => {
        const value = figureOf(entity)
        const labels = { ...labelsOf(target, entity.lane), entity: `${entity.source} -> ${entity.target}` }
        return value === undefined ? [] : { labels, value }
      })
    })
    return (await Promise.all(all)).flat()
  }
  gauge(
    'courier_lag_rows',
    'Changes that wait at the source.',
    each(({ lag }) => lag),
  )
  gauge(
    'courier_parked_rows',
    'Parked and held rows.',
    each(({ parked }) => parked),
  )
  gauge('courier_lane_blocked', '1 while a lane is failing.', () =>
    targets().flatMap((target) =>
      target.lanes.map((lane) => ({
        labels: labelsOf(target, lane.options.name),
        value: Number(!target.paused && (lane.trouble !== undefined || lane.blockages.length > 0)),
      })),
    ),
  )
  if (!cluster) return
  gauge('courier_cluster_nodes', 'The nodes that accept rows, as this one sees them.', () => [
    { value: cluster.outage() ? 0 : cluster.nodes().filter(({ trouble }) => !trouble).length },
  ])
}
