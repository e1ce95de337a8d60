import type { Logger } from 'pino'
import type { Target } from '../../sdk/index.js'
import { RateLimiter } from '../../sdk/kit/index.js'
import type { LanePlacement } from '../cluster/balancer.js'
import type { Lease } from '../cluster/leases.js'
import type { ClusterNode } from '../cluster/node.js'
import type { HubMetrics } from '../common/metrics.js'
import type { SourceSpec, TargetSpec } from '../config/setup.js'
import type { Job } from '../delivery/job.js'
import { Parking } from '../delivery/parking.js'
import type { Store } from '../store/store.js'
import type { AgentHosts } from './agent-hosts.js'
import { readerName } from './checkpoints.js'
import type { Deadlines } from './deadlines.js'
import { Lane } from './lane.js'
import type { LaneOptions } from './lane-options.js'
import { LazyAgent } from './lazy-agent.js'
import { type EntityStatus, laneStatus } from './status.js'

/** What a target's lanes get from their pipeline. */
export type PipelineContext = Pick<
  LaneOptions,
  'sourceId' | 'prefix' | 'allEntities' | 'source' | 'checkpoints' | 'commit'
> & {
  readonly name: string
}

/** What a target's lanes get from the hub. */
export interface TargetOptions extends Pick<LaneOptions, 'redact' | 'maskedColumns' | 'history' | 'events'> {
  readonly store: Store
  readonly cluster: ClusterNode | undefined
  readonly hosts: AgentHosts
  readonly deadlines: Deadlines
  readonly log: Logger
  readonly metrics: HubMetrics
}

export const pausedKey = (prefix: string, target: string): string => `${prefix}paused/${target}/`
export const leaseName = (pipeline: string, target: string, lane: string): string =>
  `${pipeline}/${readerName(target, lane)}`
export const laneNamesOf = ({ entities }: Pick<TargetSpec, 'entities'>): string[] => [
  ...new Set(entities.map(({ lane }) => lane)),
]

export function lazyTarget(hosts: AgentHosts, pipeline: string, of: { readonly spec: TargetSpec }): LazyAgent<Target> {
  return new LazyAgent(
    () => hosts.create(pipeline, of.spec),
    (host) => of.spec.role.open(of.spec.settings, host),
  )
}

function resumeLogs({ logs }: Lane, statuses: readonly EntityStatus[]): void {
  for (const entity of statuses) logs.get(`${entity.source} -> ${entity.target}`)?.resume(entity)
}

/** A target agent with its lanes. In a cluster, a lane is here only while this node has its lease. */
export class TargetLanes {
  readonly lanes: Lane[] = []
  /** Those of all its lanes, wherever they run. */
  readonly laneNames: readonly string[]
  readonly agent: LazyAgent<Target>
  paused = false
  readonly #arrivals = new WeakMap<Lease, Promise<void>>()
  /** The lanes that wait for new definitions. */
  readonly #suspended = new Set<string>()
  #lastParked = 0
  #closed = false

  private constructor(
    public spec: TargetSpec,
    readonly pipeline: PipelineContext,
    readonly options: TargetOptions,
    readonly rateLimiter: RateLimiter,
  ) {
    this.agent = lazyTarget(options.hosts, pipeline.name, this)
    this.laneNames = laneNamesOf(spec)
  }

  /** It keeps the rate limiter of the target that it replaces: a reload doesn't end a `Retry-After`. */
  static async load(
    spec: TargetSpec,
    context: PipelineContext,
    options: TargetOptions,
    replaced?: TargetLanes,
  ): Promise<TargetLanes> {
    const target = new TargetLanes(spec, context, options, replaced?.rateLimiter ?? new RateLimiter(undefined))
    target.rateLimiter.rateLimit = spec.delivery.rateLimit
    if (options.cluster) return target
    target.paused = await target.isPausedInStore()
    for (const name of target.laneNames) target.lanes.push(await target.#loadLane(name, undefined))
    // The counts are since the hub started, so a change of configuration must not wipe them.
    const earlier = replaced?.lanes.flatMap(laneStatus) ?? []
    for (const lane of target.lanes) resumeLogs(lane, earlier)
    return target
  }

  get pausedKey(): string {
    return pausedKey(this.pipeline.prefix, this.spec.name)
  }

  async isPausedInStore(): Promise<boolean> {
    return (await this.options.store.get(this.pausedKey)) === true
  }

  leaseOf(lane: string): string {
    return leaseName(this.pipeline.name, this.spec.name, lane)
  }

  lane(name: string): Lane | undefined {
    return this.lanes.find(({ options }) => options.name === name)
  }

  /** A rate limit is kept by one node, so the lanes that share one stay together. */
  get placements(): LanePlacement[] {
    return this.laneNames.map((lane) => ({
      name: this.leaseOf(lane),
      group: this.leaseOf(this.spec.delivery.rateLimit === undefined ? lane : ''),
      start: (lease) => {
        const arrival = this.#arrivals.get(lease) ?? this.#startLane(lane, lease)
        this.#arrivals.set(lease, arrival)
        return arrival.catch((error) => {
          this.#arrivals.delete(lease)
          throw error
        })
      },
    }))
  }

  /** The lane's last node has stopped by now, so what the store holds of it is whole. */
  async #startLane(name: string, lease: Lease): Promise<void> {
    const { pipeline, options } = this
    await pipeline.checkpoints.read()
    const paused = await this.isPausedInStore()
    const reported = await options.cluster?.leases.reportOf<EntityStatus[]>(lease.name)
    const lane = await this.#loadLane(name, lease)
    if (this.#closed || !lease.isUsable) return
    resumeLogs(lane, reported ?? [])
    this.paused = paused
    this.lanes.push(lane)
    lease.report = () => laneStatus(lane)
    lease.vacate = async () => {
      await options.deadlines.run((deadline) => lane.stop(deadline))
      this.lanes.splice(this.lanes.indexOf(lane), 1)
    }
    if (!this.#suspended.has(name)) lane.start()
  }

  async loadParking(name: string, store = this.options.store): Promise<Parking> {
    const [place, { length }] = [this.laneNames.indexOf(name), this.laneNames]
    // From the clock, so that a number which a person has seen never comes to mean another row. Each lane has its own
    // share of the numbers, since lanes on different nodes can't take turns.
    const nextNumber = (): number => {
      const least = Math.max(this.#lastParked + 1, Date.now())
      this.#lastParked = least + ((place + length - (least % length)) % length)
      return this.#lastParked
    }
    // Only now are the mapped values at hand, which the reason may quote.
    const redact = (cause: string, job: Job): string =>
      this.lane(name)?.describe([job], cause) ?? this.options.redact(cause)
    const limits = { maxParked: this.spec.delivery.maxParked, redact, nextNumber }
    const reader = readerName(this.spec.name, name)
    const parking = await Parking.load(store, this.pipeline.prefix, reader, limits)
    parking.keySpaceOf = (entity) => this.pipeline.checkpoints.saved.get(reader)?.[entity]?.keySpace ?? ''
    return parking
  }

  async #loadLane(name: string, lease: Lease | undefined): Promise<Lane> {
    const { spec, pipeline, options } = this
    const parking = await this.loadParking(name, lease?.store)
    this.#lastParked = Math.max(this.#lastParked, parking.lastNumber)
    const labels = { pipeline: pipeline.name, agent: spec.name }
    return new Lane({
      ...pipeline,
      pipeline: pipeline.name,
      name,
      reader: readerName(spec.name, name),
      target: this,
      entities: spec.entities.filter(({ lane }) => lane === name),
      parking,
      store: lease?.store ?? options.store,
      lease,
      redact: options.redact,
      history: options.history,
      events: options.events,
      log: options.log.child({ ...labels, lane: name }),
      metrics: options.metrics.scope(labels),
      maskedColumns: options.maskedColumns,
      isPaused: () => this.paused,
    })
  }

  start(): void {
    for (const lane of this.lanes) lane.start()
  }

  /** Stops these lanes until `redefine`. In a cluster, one that comes to this node meanwhile waits too. */
  async suspend(names: Iterable<string>, deadline: AbortSignal): Promise<void> {
    for (const name of names) this.#suspended.add(name)
    await Promise.all(this.#suspendedLanes.map((lane) => lane.stop(deadline)))
  }

  get #suspendedLanes(): Lane[] {
    return this.lanes.filter(({ options }) => this.#suspended.has(options.name))
  }

  /** Takes the agents' new settings and resources, with the entities as they were, and starts the suspended lanes. */
  async redefine(source: SourceSpec, { settings, resources }: TargetSpec): Promise<void> {
    this.pipeline.source.spec = source
    this.spec = { ...this.spec, settings, resources }
    // One that is still opening has the old ones.
    if (this.spec.role.definitions)
      await (await this.agent.get().catch(() => undefined))?.redefine?.(settings, resources)
    for (const lane of this.#suspendedLanes) {
      lane.failure = undefined
      lane.start()
    }
    this.#suspended.clear()
  }

  async close(deadline: AbortSignal): Promise<void> {
    this.#closed = true
    await Promise.all(this.lanes.map((lane) => lane.stop(deadline)))
    await this.agent.close()
  }
}
