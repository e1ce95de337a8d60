import type { Backlog, Cursor } from '../../sdk/index.js'
import { errorMessage } from '../../sdk/kit/index.js'
import type { Owner } from '../config/stored.js'
import type { Lane } from './lane.js'
import type { Outcome, WriteRecord } from './write-log.js'

export interface HubStatus {
  /** Why input can't be accepted, if it can't. */
  readonly trouble?: string | undefined
  readonly pipelines: readonly PipelineStatus[]
}

export interface PipelineStatus {
  readonly name: string
  /** What the file owns is read-only in the admin API. */
  readonly owner: Owner
  readonly source: {
    readonly name: string
    readonly plugin: string
    /** Where it listens, if it does. */
    readonly url?: string | undefined
    readonly trouble?: string | undefined
  }
  readonly targets: readonly { readonly name: string; readonly plugin: string; readonly paused: boolean }[]
  readonly entities: readonly EntityStatus[]
}

export interface EntityStatus {
  readonly agent: string
  readonly lane: string
  readonly source: string
  readonly target: string
  readonly state: 'starting' | 'snapshot' | 'streaming' | 'paused' | 'error'
  readonly error?: string | undefined
  readonly snapshot?: { readonly rows: number; readonly total?: number | undefined } | undefined
  /** Changes that wait at the source. Absent when it can't tell. */
  readonly lag?: number | undefined
  /** From a source that measures its log in place of counting changes. */
  readonly lagBytes?: number | undefined
  /** Parked and held rows. */
  readonly parked: number
  /** Since the hub started. */
  readonly counts: Readonly<Record<Outcome, number>>
  /** The latest 100, newest last. */
  readonly writes: readonly WriteRecord[]
}

export async function laneStatus(lane: Lane): Promise<EntityStatus[]> {
  const { entities, reader, source, target, parking, redact } = lane.options
  const cursors = entities.map(
    ({ id, source: table }): Cursor => ({ reader, table, position: lane.checkpoint[id]?.position ?? '' }),
  )
  // A source that can't be reached has no lag to give, and the lane's error says why.
  const backlogs: Backlog[] | undefined = await source.slot.current?.backlog?.(cursors, false).catch(() => undefined)
  const paused = lane.options.isPaused()
  const parked = parking.entries()
  const troubles = [
    ...(lane.trouble ? [lane.trouble] : []),
    ...lane.blockages.map(({ job, error }) => ({ entity: job.route.entity, message: redact(errorMessage(error)) })),
  ]

  return entities.map((entity, index) => {
    const checkpoint = lane.checkpoint[entity.id]
    const own = troubles.find((trouble) => trouble.entity === undefined || trouble.entity === entity.id)
    const behind = lane.trouble || target.spec.delivery.concurrency === 1 ? troubles[0] : undefined
    const error = own?.message ?? (behind && `Waiting behind ${behind.entity}.`)
    const running = !checkpoint?.checked ? 'starting' : checkpoint.snapshot ? 'snapshot' : 'streaming'
    const log = lane.logs.get(entity.id)
    return {
      agent: target.spec.name,
      lane: entity.lane,
      source: entity.source,
      target: entity.target,
      state: paused ? 'paused' : error ? 'error' : running,
      error: paused ? undefined : error,
      snapshot: checkpoint?.snapshot && { rows: checkpoint.snapshot.rows, total: checkpoint.snapshot.total },
      lag: backlogs?.[index]?.rows,
      lagBytes: backlogs?.[index]?.bytes,
      parked: parked.filter((entry) => entry.entity === entity.id).length,
      counts: { delivered: 0, filtered: 0, parked: 0, failed: 0, ...log?.counts },
      writes: (log?.records ?? []).map((record) => ({
        ...record,
        durationMs: Math.round(record.durationMs * 10) / 10,
      })),
    }
  })
}
