import { existsSync } from 'node:fs'
import type { Logger } from 'pino'
import type { ExampleRequest } from '../sdk/index.js'
import { oneAtATime } from '../sdk/kit/index.js'
import { Access } from './access/access.js'
import { servesCli, writeAdminFile } from './access/admin-file.js'
import { SignIn } from './access/sign-in.js'
import { adminHandler } from './admin/app.js'
import type { Transport } from './admin/client/connection.js'
import { Operations } from './admin/client/operations.js'
import { inProcess } from './admin/in-process.js'
import type { Control } from './admin/route.js'
import { type AdminServer, startAdminServer } from './admin/server.js'
import { keepBalanced } from './cluster/balancer.js'
import { ClusterNode } from './cluster/node.js'
import type { Force } from './common/consent.js'
import { createLog, type LogOptions, Secrets } from './common/log.js'
import { HubMetrics } from './common/metrics.js'
import { Refusal } from './common/refusal.js'
import type { Loaded, Setup } from './config/setup.js'
import { type ConfigSource, masterKeyOf } from './config/source.js'
import type { ApplyContext } from './reconcile/apply.js'
import { loadSetup } from './reconcile/check.js'
import { Configurator } from './reconcile/configurator.js'
import { Follower } from './reconcile/follower.js'
import { PatternWatcher } from './reconcile/patterns/watcher.js'
import type { RuntimeEventMap } from './runtime/events.js'
import { NOT_RUNNING, Runtime } from './runtime/runtime.js'
import type { HubStatus } from './runtime/status.js'
import { DataDir } from './store/local/data-dir.js'
import { ClusterState } from './store/postgres/state.js'
import type { State } from './store/state.js'

export type HubOptions = ConfigSource & { readonly log?: LogOptions | undefined }

export interface StartOptions {
  /** Apply the configuration although rows would be lost or delivered out of order. A refusal's `consent` limits that to what it listed. */
  readonly force?: Force | undefined
  /** Go on past damaged or missing data, without the rows that it held. */
  readonly acceptLoss?: boolean | undefined
}

export interface ListenerInfo {
  readonly pipeline: string
  readonly url: string
  /** A request that would be accepted, with the file of a token that may send it. */
  readonly example?: (ExampleRequest & { readonly tokenFile: string | undefined }) | undefined
}

export type HubListener<Name extends keyof RuntimeEventMap> = (event: RuntimeEventMap[Name]) => void

/** It never exits the process or installs a signal handler, and after `stop` it leaves nothing open. */
export interface Hub extends Operations {
  /** Returns once the listeners accept. If it throws, nothing is left running. */
  start(options?: StartOptions): Promise<void>
  /** Reads the file again, or takes a new `config` object. If it throws, nothing has changed. Returns its warnings. */
  reload(options?: { readonly force?: Force | undefined; readonly config?: object }): Promise<string[]>
  status(): Promise<HubStatus>
  /**
   * Calls `listener` when an entity's `state` changes, or a row is `parked`, in a lane that runs in this hub. It may be added
   * before `start`, and stays through `stop`. Returns a function that removes it.
   * @example
   * hub.on('parked', ({ target, key, reason }) => console.warn(target, key, reason))
   */
  on<Name extends keyof RuntimeEventMap>(name: Name, listener: HubListener<Name>): () => void
  stop(): Promise<void>
  readonly listeners: readonly ListenerInfo[]
  readonly adminUrl: string | undefined
  readonly log: Logger
}

/** Throws a ConfigError unless the configuration fits its schemas. Nothing runs until `start`. */
export async function createHub(options: HubOptions): Promise<Hub> {
  return new CoreHub(options, await loadSetup(options))
}

class CoreHub extends Operations implements Hub {
  readonly log: Logger
  readonly #secrets = new Secrets()
  /** Starting, stopping and every change between them go one at a time. */
  readonly #mutex = oneAtATime()
  readonly #configurator: Configurator
  #state: State | undefined
  #cluster: ClusterNode | undefined
  #follower: Follower | undefined
  #patterns: PatternWatcher | undefined
  #started: ApplyContext | undefined
  #admin: AdminServer | undefined
  /** Each adds one listener to a runtime. */
  readonly #subscriptions = new Set<(runtime: Runtime) => void>()
  #transport: Transport | undefined
  /** The token in admin.json. */
  #cliToken: string | undefined

  constructor(
    private readonly options: HubOptions,
    loaded: Loaded,
  ) {
    super((...request) => this.#call(...request))
    this.#configurator = new Configurator(options, loaded, this.#secrets)
    this.log = createLog(options.log ?? {}, this.#secrets.redact)
  }

  get adminUrl(): string | undefined {
    return this.#admin?.url
  }

  get listeners(): ListenerInfo[] {
    return (this.#started?.runtime.pipelines ?? []).flatMap(({ spec, listener }) => {
      if (!listener?.url) return []
      const request = listener.example?.()
      const { tokens } = spec.source
      const token = tokens.find(({ collections }) => request && collections.includes(request.collection)) ?? tokens[0]
      // In a cluster, another node may have made the token.
      const tokenFile = token && existsSync(token.outputFile) ? token.outputFile : undefined
      return {
        pipeline: spec.name,
        url: listener.url,
        example: request && { ...request, tokenFile },
      }
    })
  }

  start({ force = false, acceptLoss = false }: StartOptions = {}): Promise<void> {
    return this.#mutex(async () => {
      if (this.#state) throw new Error('The hub is running already.')
      try {
        const started = await this.#open(acceptLoss)
        const first = async (): Promise<void> => {
          await this.#writeAdminFile(started)
          await this.#configurator.start(started, force)
          const rematch = (from: Setup, next: Setup): Promise<void> =>
            this.#change((hub) => this.#configurator.rematch(hub, from, next))
          this.#patterns = new PatternWatcher(started, rematch, this.#secrets.redact)
        }
        const cluster = this.#cluster
        if (!cluster) return await first()
        await cluster.exclusively(first)
        this.#follower = new Follower(cluster, started, this.#configurator, this.#secrets.redact)
        this.#follower.keepUp({
          between: (task) => this.#mutex(async () => (this.#started === started ? task() : undefined)),
          change: (task) => this.#change(task),
          awaitsChange: () => this.#lostCliToken(started),
        })
        await keepBalanced(cluster, () => started.runtime.targets.flatMap(({ placements }) => placements))
      } catch (error) {
        await this.#close()
        throw this.#withoutSecrets(error)
      }
    })
  }

  async #open(acceptLoss: boolean): Promise<ApplyContext> {
    const { log } = this
    const { dataDir, cluster, admin, secrets } = this.#configurator.own.setup
    const masterKey = masterKeyOf(this.options)
    this.#secrets.add([...secrets, masterKey ?? ''])
    if (cluster) {
      const state = await ClusterState.open(cluster, dataDir, masterKey)
      this.#state = state
      this.#cluster = new ClusterNode(state, cluster.leaseMs, log)
    } else this.#state = await DataDir.open(dataDir, { masterKey, acceptLoss, log })
    const [state, node] = [this.#state, this.#cluster]
    const access = await (node?.loadAccess() ?? Access.load(state.store))
    const [{ redact }, metrics] = [this.#secrets, new HubMetrics()]
    const runtime = new Runtime({ state, access, log, metrics, redact, acceptLoss, cluster: node })
    const started = { runtime, state, access, log, cluster: node, plugins: this.options.plugins ?? [] }
    this.#started = started
    for (const subscribe of this.#subscriptions) subscribe(runtime)
    const control: Control = {
      runtime,
      state,
      access,
      metrics,
      cluster: node,
      signIn: new SignIn(access),
      servesConsole: admin.enabled,
      change: (task) => this.#change(() => task(runtime)),
      reload: (options) => this.reload(options),
      edit: (force, edit) => this.#change(() => this.#configurator.edit(started, force, edit)),
      acceptGone: (...table) => this.#change(() => this.#configurator.acceptGone(started, ...table)),
      document: () => this.#configurator.document,
    }
    const handler = adminHandler(control, log, redact)
    this.#admin = admin.enabled ? await startAdminServer(admin, handler) : undefined
    if (this.#admin) runtime.protectAdminPort(this.#admin.port)
    this.#transport = inProcess(handler, access, this.#admin?.url)
    return started
  }

  async #call(...request: Parameters<Transport>): ReturnType<Transport> {
    // A call right after `start` was called waits for it.
    if (!this.#started?.runtime.setup) await this.#mutex(async () => {})
    if (!this.#transport) throw new Refusal('CONFLICT', NOT_RUNNING)
    return this.#transport(...request)
  }

  #lostCliToken({ access }: ApplyContext): boolean {
    return this.#cliToken !== undefined && !servesCli(access, this.#cliToken)
  }

  async #writeAdminFile({ access, cluster, state }: ApplyContext): Promise<void> {
    const { dataDir } = this.#configurator.own.setup
    if (this.#admin) this.#cliToken = await writeAdminFile(access, dataDir, this.#admin, cluster && state)
  }

  reload({ force = false, config }: { force?: Force | undefined; config?: object } = {}): Promise<string[]> {
    return this.#change(async (started) => {
      const renewTls = await this.#admin?.readKeystore()
      const warnings = await this.#configurator.reload(started, force, config)
      renewTls?.()
      await this.#writeAdminFile(started)
      this.log.info('The configuration was reloaded.')
      return warnings
    })
  }

  async status(): Promise<HubStatus> {
    return (await this.#started?.runtime.status()) ?? { trouble: NOT_RUNNING, pipelines: [] }
  }

  on<Name extends keyof RuntimeEventMap>(name: Name, listener: HubListener<Name>): () => void {
    const subscribe = ({ events }: Runtime): void => events.on(name, listener)
    this.#subscriptions.add(subscribe)
    if (this.#started) subscribe(this.#started.runtime)
    return () => {
      if (this.#subscriptions.delete(subscribe)) this.#started?.runtime.events.off(name, listener)
    }
  }

  stop(): Promise<void> {
    return this.#mutex(() => this.#close())
  }

  /** The cluster's lease is taken before this hub's mutex, which must stay free to follow the node that has the lease. */
  async #change<T>(task: (started: ApplyContext) => Promise<T>): Promise<T> {
    // A start that is under way has them the other way round.
    if (this.#cluster) await this.#mutex(async () => {})
    const mutex = (): Promise<T> =>
      this.#mutex(async () => {
        const started = this.#started
        if (!started) throw new Refusal('CONFLICT', NOT_RUNNING)
        await this.#follower?.catchUp()
        const result = await task(started)
        // Revoking or rotating it, or removing or demoting its owner, must not lock the CLI out.
        if (this.#lostCliToken(started)) await this.#writeAdminFile(started)
        return result
      })
    return (this.#cluster?.exclusively(mutex) ?? mutex()).catch((error) => Promise.reject(this.#withoutSecrets(error)))
  }

  #withoutSecrets(error: unknown): unknown {
    if (!(error instanceof Error)) return error
    const message = this.#secrets.redact(error.message)
    const losses = error instanceof Refusal && { losses: error.losses?.map(this.#secrets.redact) }
    return message === error.message ? error : Object.assign(error, { message, stack: message }, losses)
  }

  async #close(): Promise<void> {
    const [runtime, admin, cluster, state] = [this.#started?.runtime, this.#admin, this.#cluster, this.#state]
    this.#started =
      this.#admin =
      this.#cluster =
      this.#follower =
      this.#state =
      this.#transport =
      this.#cliToken =
        undefined
    await Promise.all([this.#patterns?.stop(), runtime?.close()])
    await cluster?.leave()
    await admin?.close()
    await state?.close()
  }
}
