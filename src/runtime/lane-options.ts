import type { Logger, Metrics, Source, Target } from '../../sdk/index.js'
import type { RateLimiter, Redact } from '../../sdk/kit/index.js'
import type { Lease } from '../cluster/leases.js'
import type { EntitySpec, SourceSpec, TargetSpec } from '../config/setup.js'
import type { Parking } from '../delivery/parking.js'
import type { Store } from '../store/store.js'
import type { Checkpoints } from './checkpoints.js'
import type { RuntimeEvents } from './events.js'
import type { HistorySweeper } from './history/sweeper.js'
import type { LazyAgent } from './lazy-agent.js'

export interface LaneOptions {
  readonly pipeline: string
  readonly name: string
  readonly reader: string
  readonly sourceId: string
  /** Begins the pipeline's keys in the store. */
  readonly prefix: string
  /** The two specs take up new definitions while the lane runs, as long as its own stay the same. */
  readonly source: { spec: SourceSpec; readonly agent: LazyAgent<Source> }
  readonly target: { readonly spec: TargetSpec; readonly agent: LazyAgent<Target>; readonly rateLimiter: RateLimiter }
  readonly entities: readonly EntitySpec[]
  /** Those of all the pipeline's targets, whose masks apply to the rows that they share. */
  readonly allEntities: readonly EntitySpec[]
  readonly checkpoints: Checkpoints
  readonly parking: Parking
  /** In a cluster, it takes writes only while the lease lasts. */
  readonly store: Store
  /** In a cluster. */
  readonly lease: Lease | undefined
  readonly history: HistorySweeper
  readonly events: RuntimeEvents
  readonly log: Logger
  readonly metrics: Metrics
  readonly redact: Redact
  maskedColumns(): readonly string[]
  isPaused(): boolean
  commit(): Promise<void>
}
