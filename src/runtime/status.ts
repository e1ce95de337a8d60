import { errorKind, type Operation, type SourceNote } from '../../sdk/index.js'
import type { NodeStatus } from '../cluster/node.js'
import type { EntitySpec } from '../config/setup.js'
import type { Owner } from '../config/stored.js'
import type { FailingJob } from '../delivery/scheduler.js'
import { type EntityCheckpoint, isRepairing } from './checkpoints.js'
import { describeDivergences, subjectOf } from './divergence.js'
import type { EntityState, StateEvent } from './events.js'
import type { Lane } from './lane.js'
import type { ShownKey } from './row-keys.js'
import { waitingBehind } from './waiting-behind.js'
import type { ChangeOutcome, WriteRecord } from './write-log.js'

/** An entity that has had no write for this long, beside one that fails, counts as held up. */
const STALLED_MS = 5000

export interface HubStatus {
  /** Why input can't be accepted, if it can't. */
  readonly trouble?: string | undefined
  readonly pipelines: readonly PipelineStatus[]
  /** Only in a cluster. */
  readonly nodes?: readonly NodeStatus[] | undefined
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
    /** Why it can't accept input, or else the first of its notes that needs attention. */
    readonly trouble?: string | undefined
    /** Absent if there are none. */
    readonly notes?: readonly SourceNote[]
  }
  readonly targets: readonly { readonly name: string; readonly plugin: string; readonly paused: boolean }[]
  readonly entities: readonly EntityStatus[]
  /** Why a person should look at it, as sentences. Empty while all is well. */
  readonly attention: readonly string[]
  /** Absent if there are none. */
  readonly unfollowed?: readonly UnfollowedStatus[]
}

/** A table that a pattern matches, and that no entity delivers. */
export interface UnfollowedStatus extends Pick<EntityStatus, 'agent' | 'source' | 'target'> {
  /** What is wrong, and what to do. */
  readonly reason: string
}

export interface EntityStatus {
  readonly agent: string
  readonly lane: string
  readonly source: string
  readonly target: string
  /** In a cluster: the node that runs its lane, if one does. */
  readonly node?: string | undefined
  readonly state: EntityState
  /** Why it is in the state `error` or `diverged`, and what to do. */
  readonly error?: string | undefined
  /** The row that fails now. A MONITOR gets no `key`. */
  readonly failing?: FailingRow | undefined
  /** `secondsLeft` is an estimate, from the pace so far. */
  readonly snapshot?:
    | { readonly rows: number; readonly total?: number | undefined; readonly secondsLeft?: number | undefined }
    | undefined
  /** How many source rows a running `verify` or repair has compared. */
  readonly compared?: number | undefined
  /** Changes that wait at the source. Absent when it can't tell. */
  readonly lag?: number | undefined
  /** The age of the oldest undelivered change, or 0 if none waits. Absent when the source can't be asked. */
  readonly lagSeconds?: number | undefined
  /** From a source that measures its log in place of counting changes. */
  readonly lagBytes?: number | undefined
  /** Parked and held rows. */
  readonly parked: number
  /** Since the hub started. */
  readonly counts: Readonly<Record<ChangeOutcome, number>>
  /** The latest 100, newest last. */
  readonly writes: readonly WriteRecord[]
}

export interface FailingRow {
  readonly op: Operation
  /** Absent for a row of a snapshot or a repair. */
  readonly position?: string | undefined
  readonly key?: ShownKey | undefined
  readonly tries: number
  /** That of the target's last response. */
  readonly status?: number | undefined
}

export function startingStatus(agent: string, { lane, source, target }: EntitySpec): EntityStatus {
  const counts = { delivered: 0, filtered: 0, parked: 0, failed: 0 }
  return { agent, lane, source, target, state: 'starting', parked: 0, counts, writes: [] }
}

function runningState(lane: Lane, checkpoint: EntityCheckpoint | undefined): EntityStatus['state'] {
  if (!checkpoint?.checked) return 'starting'
  if (checkpoint.snapshot) return 'snapshot'
  if (checkpoint.noticed || isRepairing(checkpoint)) return 'repairing'
  if (checkpoint.divergences) return 'diverged'
  return lane.hasCheckedTables ? 'streaming' : 'starting'
}

interface LaneEntityState extends Pick<EntityStatus, 'state' | 'error'> {
  readonly entity: EntitySpec
  readonly failing: FailingJob | undefined
}

/** The failure that holds up an entity which has none of its own, if any does. */
function holderOf(lane: Lane, failingJobs: readonly FailingJob[], entity: string): string | undefined {
  if (lane.failure) return lane.failure.entities[0]
  if (lane.options.target.spec.delivery.concurrency === 1) return failingJobs[0]?.job.destination.entity
  // Rejected rows let the other keys flow until the window is full. An outage counts until this entity's own write succeeds.
  const deliveredAt = lane.logs.get(entity)?.deliveredAt ?? 0
  const holds = ({ error, since }: FailingJob): boolean =>
    errorKind(error) === 'rejected'
      ? lane.isFull && Date.now() - deliveredAt > STALLED_MS
      : Math.max(since, Date.now() - STALLED_MS) >= deliveredAt
  return failingJobs.find(holds)?.job.destination.entity
}

function laneStates(lane: Lane): LaneEntityState[] {
  const { entities, target, pipeline } = lane.options
  const paused = lane.options.isPaused()
  const { failure, failingJobs } = lane
  return entities.map((entity) => {
    if (paused) return { entity, state: 'paused', failing: undefined }
    const checkpoint = lane.checkpoint[entity.id]
    const failing = failingJobs.find(({ job }) => job.destination.entity === entity.id)
    const isBlamed = failure && (failure.entities.length === 0 || failure.entities.includes(entity.id))
    const own = isBlamed ? failure.message : failing && lane.describe([failing.job], failing.error)
    const holder = own === undefined ? holderOf(lane, failingJobs, entity.id) : undefined
    const error = own ?? (holder && waitingBehind(holder))
    const running = runningState(lane, checkpoint)
    const subject = subjectOf(`${pipeline}/${target.spec.name}`, entity.target)
    const divergence = checkpoint?.divergences && describeDivergences(checkpoint.divergences, subject)
    const errors = [
      error?.replace(/(?<![.;])$/, divergence ? '.' : ''),
      (error || running === 'diverged') && divergence,
    ]
    return { entity, failing, state: error ? 'error' : running, error: errors.filter(Boolean).join(' ') || undefined }
  })
}

export function currentStates(lane: Lane): Omit<StateEvent, 'previous'>[] {
  const { pipeline, name, target } = lane.options
  return laneStates(lane).map(({ entity, state, error }) => ({
    pipeline,
    agent: target.spec.name,
    lane: name,
    source: entity.source,
    target: entity.target,
    state,
    error,
  }))
}

/** All but the lag, which only the source can tell. */
export function laneStatus(lane: Lane): EntityStatus[] {
  const { target, parking } = lane.options
  const parked = parking.counts()
  return laneStates(lane).map(({ entity, state, error, failing: { job } = {} }) => {
    const snapshot = lane.checkpoint[entity.id]?.snapshot
    const log = lane.logs.get(entity.id)
    return {
      ...startingStatus(target.spec.name, entity),
      state,
      error,
      failing: job && {
        op: job.change.op,
        position: job.change.position || undefined,
        key: lane.keyOf(job),
        tries: job.tries,
        status: job.status,
      },
      compared: lane.comparedRows(entity.id),
      snapshot: snapshot && {
        rows: snapshot.rows,
        total: snapshot.total,
        secondsLeft: state === 'snapshot' ? lane.snapshotSecondsLeft(entity.id) : undefined,
      },
      parked: parked.get(entity.id) ?? 0,
      ...(log && { counts: { ...log.counts } }),
      writes: (log?.records ?? []).map((record) => ({
        ...record,
        durationMs: Math.round(record.durationMs * 10) / 10,
      })),
    }
  })
}

/** A status as a MONITOR may see it. */
export function withoutKeys(status: PipelineStatus): PipelineStatus {
  const entities = status.entities.map(({ failing, ...rest }) => ({
    ...rest,
    failing: failing && { ...failing, key: undefined },
  }))
  return { ...status, entities }
}
