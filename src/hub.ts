import { existsSync } from 'node:fs'
import { isDeepStrictEqual } from 'node:util'
import type { Logger } from 'pino'
import type { ExampleRequest, Path } from '../sdk/index.js'
import { errorMessage, oneAtATime } from '../sdk/kit/index.js'
import { Access } from './access/access.js'
import { writeAdminFile } from './access/token-files.js'
import { type AdminServer, startAdminServer } from './admin/server.js'
import { readApplied } from './applied.js'
import { keepBalanced } from './cluster/balancer.js'
import { ClusterNode } from './cluster/node.js'
import { digestOfFile, documentOf, NODE_KEYS, type SharedFile, shareFile } from './cluster/shared-file.js'
import { ClusterState } from './cluster/state.js'
import { loadSetup } from './config/check.js'
import { type ConfigDocument, ConfigError } from './config/document.js'
import { describeFaults } from './config/inspect.js'
import { resolveSetup } from './config/resolve.js'
import type { Loaded, Setup } from './config/setup.js'
import { allowsLocalEgress, type ConfigSource } from './config/source.js'
import type { Edit, Stored } from './config/stored.js'
import { Services } from './host.js'
import { createLog, type LogOptions, Secrets } from './log.js'
import { HubMetrics } from './metrics.js'
import type { HubStatus } from './pipeline/status.js'
import { Refusal } from './refusal.js'
import { Runtime } from './runtime.js'
import { DataDir } from './state/data-dir.js'
import type { State } from './state/state.js'
import type { Candidate } from './vet.js'

export type HubOptions = ConfigSource & { readonly log?: LogOptions | undefined }

export interface StartOptions {
  /** Apply the configuration although rows would be stranded or delivered out of order. */
  readonly force?: boolean | undefined
  /** Go on past damaged or missing data, without the rows that it held. */
  readonly acceptLoss?: boolean | undefined
}

export interface ListenerInfo {
  readonly pipeline: string
  readonly url: string
  /** A request that would be accepted, with the file of a token that may send it. */
  readonly example?: (ExampleRequest & { readonly tokenFile: string | undefined }) | undefined
}

/** It never exits the process or installs a signal handler, and after `stop` it leaves nothing open. */
export interface Hub {
  /** Returns once the listeners accept. If it throws, nothing is left running. */
  start(options?: StartOptions): Promise<void>
  /** Reads the file again, or takes a new `config` object. If it throws, nothing has changed. */
  reload(options?: { readonly force?: boolean | undefined; readonly config?: object }): Promise<void>
  status(): Promise<HubStatus>
  /** Stops delivery, across restarts. Intake goes on. */
  pause(pipeline: string, target?: string): Promise<void>
  resume(pipeline: string, target?: string): Promise<void>
  stop(): Promise<void>
  readonly listeners: readonly ListenerInfo[]
  readonly adminUrl: string | undefined
  readonly log: Logger
}

/** Throws a ConfigError unless the configuration fits its schemas. Nothing runs until `start`. */
export async function createHub(options: HubOptions): Promise<Hub> {
  return new CoreHub(options, await loadSetup(options))
}

const OUTDATED_FILE =
  "The cluster has moved on from this node's configuration file, and the node runs the cluster's. To make this file the cluster's again: courier reload"

class CoreHub implements Hub {
  readonly log: Logger
  readonly #secrets = new Secrets()
  /** Starting, stopping and every change between them go one at a time. */
  readonly #inTurn = oneAtATime()
  #state: State | undefined
  #cluster: ClusterNode | undefined
  #runtime: Runtime | undefined
  #admin: AdminServer | undefined
  #catchingUp: Promise<unknown> | undefined
  /** The configuration that runs. In a cluster it may be another node's file. */
  #document: ConfigDocument

  constructor(
    private options: HubOptions,
    private loaded: Loaded,
  ) {
    this.#document = loaded.document
    this.log = createLog(options.log ?? {}, this.#secrets.redact)
  }

  get adminUrl(): string | undefined {
    return this.#admin?.url
  }

  get listeners(): ListenerInfo[] {
    return (this.#runtime?.pipelines ?? []).flatMap(({ spec, listener }) => {
      if (!listener) return []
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
    return this.#inTurn(async () => {
      if (this.#state) throw new Error('The hub is running already.')
      try {
        const runtime = await this.#open(acceptLoss)
        const first = async (): Promise<void> => {
          await this.#writeAdminFile(runtime)
          const { file, stored } = await readApplied(runtime.services.state)
          // A node that merely restarts must not undo a change that was made on another.
          const outdated = !force && file?.replaced.includes(digestOfFile(this.loaded))
          if (outdated) this.log.warn(OUTDATED_FILE)
          await this.#apply(runtime, this.loaded, outdated ? file : this.#shared(this.loaded, file), { stored, force })
        }
        const cluster = this.#cluster
        if (!cluster) return await first()
        await cluster.exclusively(first)
        cluster.membership.each(() => cluster.isBehind && this.#catchUpSoon(cluster))
        await keepBalanced(cluster, () => runtime.targets.flatMap(({ seats }) => seats))
      } catch (error) {
        await this.#close()
        throw this.#withoutSecrets(error)
      }
    })
  }

  async #open(acceptLoss: boolean): Promise<Runtime> {
    const { log } = this
    const { dataDir, cluster, admin, secrets } = this.loaded.setup
    const masterKey = this.#env.COURIER_MASTER_KEY
    this.#secrets.add([...secrets, masterKey ?? ''])
    if (cluster) {
      const state = await ClusterState.open(cluster, dataDir, masterKey)
      this.#state = state
      this.#cluster = new ClusterNode(state, cluster.leaseMs, log)
    } else this.#state = await DataDir.open(dataDir, { masterKey, acceptLoss, log })
    const access = await (this.#cluster?.loadAccess() ?? Access.load(this.#state.store))
    const { redact } = this.#secrets
    const services = new Services(this.#state, access, log, new HubMetrics(), redact, acceptLoss, this.#cluster)
    const runtime = new Runtime(services, this.options.plugins ?? [])
    this.#runtime = runtime
    if (!admin.enabled) return runtime
    this.#admin = await startAdminServer(admin, {
      runtime,
      change: this.#change.bind(this),
      reload: this.reload.bind(this),
      edit: this.#edit.bind(this),
      document: () => this.#document,
    })
    services.egress = { ...services.egress, adminPort: this.#admin.port }
    return runtime
  }

  async #writeAdminFile({ services: { access, cluster, state } }: Runtime): Promise<void> {
    if (this.#admin) await writeAdminFile(access, this.loaded.setup.dataDir, this.#admin, cluster && state)
  }

  reload({ force = false, config }: { force?: boolean | undefined; config?: object } = {}): Promise<void> {
    return this.#change(async (runtime) => {
      const { plugins, env, log } = this.options
      const options = config ? { config, baseDir: this.loaded.document.baseDir, plugins, env, log } : this.options
      const loaded = await loadSetup(options)
      for (const key of NODE_KEYS) {
        if (isDeepStrictEqual(loaded.setup[key], this.loaded.setup[key])) continue
        throw new ConfigError([`${loaded.document.locate([key])} "${key}" changes only with a restart.`])
      }
      const renewTls = await this.#admin?.readKeystore()
      const { file, stored } = await readApplied(runtime.services.state)
      await this.#apply(runtime, loaded, this.#shared(loaded, file), { stored, force })
      renewTls?.()
      this.options = options
      this.loaded = loaded
      await this.#writeAdminFile(runtime)
      this.log.info('The configuration was reloaded.')
    })
  }

  async status(): Promise<HubStatus> {
    return (await this.#runtime?.status()) ?? { trouble: 'The hub is not running.', pipelines: [] }
  }

  pause(pipeline: string, target?: string): Promise<void> {
    return this.#change((runtime) => runtime.setPaused(true, pipeline, target))
  }

  resume(pipeline: string, target?: string): Promise<void> {
    return this.#change((runtime) => runtime.setPaused(false, pipeline, target))
  }

  stop(): Promise<void> {
    return this.#inTurn(() => this.#close())
  }

  get #env(): NonNullable<HubOptions['env']> {
    return this.options.env ?? process.env
  }

  #shared(own: Loaded, earlier: SharedFile | undefined): SharedFile | undefined {
    return this.#cluster && shareFile(own, earlier)
  }

  async #resolve(own: Loaded, file: SharedFile | undefined, stored: Stored): Promise<Omit<Candidate, 'force'>> {
    const document = documentOf(file, own)
    const { setup, faults } = await resolveSetup(document, this.options.plugins ?? [], stored)
    if (faults.length > 0) throw new ConfigError(describeFaults(faults, document, setup))
    this.#secrets.add(setup.secrets)
    return { document, setup, file, allowLocalEgress: allowsLocalEgress(this.options) }
  }

  /** The one way in for start, reload and the admin API. */
  async #apply(
    runtime: Runtime,
    own: Loaded,
    file: SharedFile | undefined,
    { stored, force, path }: { stored: Stored; force: boolean; path?: Path },
  ): Promise<void> {
    const candidate = await this.#resolve(own, file, stored)
    await runtime.apply({ ...candidate, force, edited: path })
    this.#document = candidate.document
  }

  #edit(force: boolean, edit: (setup: Setup) => Edit): Promise<void> {
    return this.#change(async (runtime) => {
      const { file } = await readApplied(runtime.services.state)
      await this.#apply(runtime, this.loaded, file, { ...edit(runtime.running), force })
    })
  }

  /** The cluster's turn comes before this hub's, which must stay free to follow the node whose turn it is. */
  async #change<T>(task: (runtime: Runtime) => Promise<T>): Promise<T> {
    // A start that is under way has them the other way round.
    if (this.#cluster) await this.#inTurn(async () => {})
    const inTurn = (): Promise<T> =>
      this.#inTurn(async () => {
        if (!this.#runtime) throw new Refusal('CONFLICT', 'The hub is not running.')
        await this.#catchUp(this.#runtime)
        return task(this.#runtime)
      })
    return (this.#cluster?.exclusively(inTurn) ?? inTurn()).catch((error) =>
      Promise.reject(this.#withoutSecrets(error)),
    )
  }

  /** Not awaited, since the turn at hand may be the one that stops the node. */
  #catchUpSoon(cluster: ClusterNode): void {
    this.#catchingUp ??= this.#inTurn(async () => this.#runtime && this.#catchUp(this.#runtime))
      .catch((error) => cluster.outage() ?? this.log.warn(`The configuration can't be read: ${errorMessage(error)}`))
      .finally(() => {
        this.#catchingUp = undefined
      })
  }

  async #catchUp(runtime: Runtime): Promise<void> {
    await this.#cluster?.catchUp({
      follow: async ({ file, stored }) => {
        try {
          const candidate = await this.#resolve(this.loaded, file, stored)
          await runtime.follow(candidate)
          this.#document = candidate.document
        } catch (error) {
          throw this.#withoutSecrets(error)
        }
      },
      standDown: () => runtime.close(),
    })
  }

  #withoutSecrets(error: unknown): unknown {
    if (!(error instanceof Error)) return error
    const message = this.#secrets.redact(error.message)
    return message === error.message ? error : Object.assign(error, { message, stack: message })
  }

  async #close(): Promise<void> {
    const [runtime, admin, cluster, state] = [this.#runtime, this.#admin, this.#cluster, this.#state]
    this.#runtime = this.#admin = this.#cluster = this.#state = undefined
    await runtime?.close()
    await cluster?.leave()
    await admin?.close()
    await state?.close()
  }
}
