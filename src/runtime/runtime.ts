import { isDeepStrictEqual } from 'node:util'
import type { Logger } from 'pino'
import type { EgressSettings, Host } from '../../sdk/index.js'
import { type Redact, suggest } from '../../sdk/kit/index.js'
import type { ClusterNode } from '../cluster/node.js'
import type { HubMetrics } from '../common/metrics.js'
import { Refusal } from '../common/refusal.js'
import { type PipelineSpec, pipelineKey, type Setup } from '../config/setup.js'
import type { State } from '../store/state.js'
import { AgentHosts, type AgentHostsOptions } from './agent-hosts.js'
import { Deadlines } from './deadlines.js'
import { RuntimeEvents } from './events.js'
import { HistorySweeper } from './history/sweeper.js'
import { addLaneGauges } from './lane-gauges.js'
import { PendingConfiguration } from './pending-configuration.js'
import { Pipeline, type PipelineOptions } from './pipeline.js'
import { currentStates, type HubStatus } from './status.js'
import { TableFinder } from './table-access.js'
import { TargetControl } from './target-control.js'
import type { TargetLanes } from './target-lanes.js'

export const NOT_RUNNING = 'The hub is not running.'

export interface RuntimeOptions {
  readonly state: State
  readonly access: AgentHostsOptions['access']
  readonly log: Logger
  readonly metrics: HubMetrics
  readonly redact: Redact
  readonly acceptLoss: boolean
  readonly cluster?: ClusterNode | undefined
}

/** The running pipelines, and the settings that apply to all of them. */
export class Runtime {
  /** Absent until the first configuration is applied. */
  setup: Setup | undefined
  readonly deadlines = new Deadlines()
  readonly pending = new PendingConfiguration()
  readonly events: RuntimeEvents
  readonly history: HistorySweeper
  readonly #cluster: ClusterNode | undefined
  readonly #tables: TableFinder
  readonly #pipelineOptions: PipelineOptions
  #pipelines: Pipeline[] = []
  #egress: EgressSettings = { allowLocal: false, allow: [] }
  #maskedColumns: readonly string[] = []

  constructor({ state, access, log, metrics, redact, acceptLoss, cluster }: RuntimeOptions) {
    const maskedColumns = (): readonly string[] => this.#maskedColumns
    const hosts = new AgentHosts({
      state,
      access,
      log,
      metrics,
      acceptLoss,
      cluster: cluster?.forAgents,
      egress: () => this.#egress,
      masks: () => this.#maskedColumns.length > 0,
      pending: () => this.pending.signal,
      findTable: (agent, table) => this.#findTable(agent, table),
    })
    const [{ hubId }, { store }, { deadlines }] = [state, cluster ?? state, this]
    this.#cluster = cluster
    this.#tables = new TableFinder(state.sealer, maskedColumns)
    this.events = new RuntimeEvents(() => this.targets.flatMap(({ lanes }) => lanes.flatMap(currentStates)), log)
    this.history = new HistorySweeper(state.store, () => this.#pipelines.map(({ prefix }) => prefix), log)
    const { events, history } = this
    this.#pipelineOptions = {
      hubId,
      store,
      cluster,
      hosts,
      deadlines,
      log,
      metrics,
      redact,
      maskedColumns,
      events,
      history,
    }
    addLaneGauges(metrics, cluster, () => this.#pipelines)
  }

  get egress(): EgressSettings {
    return this.#egress
  }

  get maskedColumns(): readonly string[] {
    return this.#maskedColumns
  }

  /** Adds the hub's own admin port to the destinations that the egress rule refuses. */
  protectAdminPort(adminPort: number): void {
    this.#egress = { ...this.#egress, adminPort }
  }

  /** Reads a pipeline's checkpoints. It runs only once it is passed to `adopt`. */
  loadPipeline(spec: PipelineSpec): Promise<Pipeline> {
    return Pipeline.load(spec, this.#pipelineOptions)
  }

  #findTable(fullName: string, table: string): ReturnType<Host['table']> {
    const [name = '', agent = ''] = fullName.split('/')
    const { spec, source } = this.pipeline(name)
    const found = spec.source.name === agent ? { spec: spec.source, agent: source } : this.target(name, agent)
    return this.#tables.find(found.spec, found.agent, table)
  }

  get running(): Setup {
    if (!this.setup) throw this.#notRunning()
    return this.setup
  }

  get pipelines(): readonly Pipeline[] {
    return this.#pipelines
  }

  get targets(): TargetLanes[] {
    return this.#pipelines.flatMap(({ targets }) => targets)
  }

  #notRunning(): Refusal {
    return new Refusal('CONFLICT', this.unavailableReason() ?? NOT_RUNNING)
  }

  find(key: string): Pipeline | undefined {
    return this.#pipelines.find(({ spec }) => pipelineKey(spec) === key)
  }

  /** Switches to a new configuration. Returns whether the egress rule has changed, in which case every target must restart. */
  adopt(setup: Setup, egress: EgressSettings, pipelines: Pipeline[]): boolean {
    const before = this.#egress
    this.setup = setup
    this.#pipelines = pipelines
    this.#maskedColumns = setup.masking.columns
    this.history.start(setup.history)
    this.#egress = { ...egress, ...(before.adminPort !== undefined && { adminPort: before.adminPort }) }
    return !isDeepStrictEqual(before, this.#egress)
  }

  pipeline(name: string): Pipeline {
    const found = this.#pipelines.find(({ spec }) => spec.name === name)
    if (found) return found
    if (!this.setup) throw this.#notRunning()
    const known = this.#pipelines.map(({ spec }) => spec.name)
    throw new Refusal('NOT_FOUND', `There is no pipeline "${name}".${suggest(name, known)}`)
  }

  target(pipeline: string, name: string): TargetLanes {
    const { targets } = this.pipeline(pipeline)
    const found = targets.find(({ spec }) => spec.name === name)
    if (found) return found
    const known = targets.map(({ spec }) => spec.name)
    throw new Refusal('NOT_FOUND', `"${pipeline}" has no target "${name}".${suggest(name, known)}`)
  }

  async setPaused(paused: boolean, pipeline: string, target?: string): Promise<void> {
    const targets = target === undefined ? this.pipeline(pipeline).targets : [this.target(pipeline, target)]
    await Promise.all(targets.map(async (lanes) => (await TargetControl.of(lanes)).setPaused(paused)))
  }

  /** Why input can't be accepted, if it can't. */
  unavailableReason(): string | undefined {
    const away = this.#cluster?.unavailableReason()
    if (away || !this.setup) return away ?? NOT_RUNNING
    return this.#pipelines.map((pipeline) => pipeline.unavailableReason()).find((trouble) => trouble !== undefined)
  }

  async status(): Promise<HubStatus> {
    return {
      trouble: this.unavailableReason(),
      nodes: this.#cluster?.nodes(),
      pipelines: await Promise.all(this.#pipelines.map((pipeline) => pipeline.status())),
    }
  }

  async close(): Promise<void> {
    this.setup = undefined
    this.events.close()
    await this.history.close()
    const closing = this.#pipelines
    const closeAll = (): Promise<void> => this.deadlines.each(closing, (pipeline, deadline) => pipeline.close(deadline))
    await closeAll()
    this.#pipelines = []
    // A SQL endpoint's request that was still under way may have opened an agent again.
    await closeAll()
  }
}
