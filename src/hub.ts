import { isDeepStrictEqual } from 'node:util'
import type { Logger } from 'pino'
import type { ExampleRequest, Path } from '../sdk/index.js'
import { oneAtATime } from '../sdk/kit/index.js'
import { Access } from './access/access.js'
import { writeAdminFile } from './access/token-files.js'
import { type AdminServer, startAdminServer } from './admin/server.js'
import { readApplied } from './applied.js'
import { loadSetup } from './config/check.js'
import { type ConfigDocument, ConfigError } from './config/document.js'
import { describeFaults } from './config/inspect.js'
import { resolveSetup } from './config/resolve.js'
import type { Setup } from './config/setup.js'
import { allowsLocalEgress, type ConfigSource } from './config/source.js'
import type { Edit, Stored } from './config/stored.js'
import { Services } from './host.js'
import { createLog, type LogOptions, Secrets } from './log.js'
import { HubMetrics } from './metrics.js'
import type { HubStatus } from './pipeline/status.js'
import { Refusal } from './refusal.js'
import { Runtime } from './runtime.js'
import { DataDir } from './state/data-dir.js'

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

interface Loaded {
  readonly document: ConfigDocument
  readonly setup: Setup
}

class CoreHub implements Hub {
  readonly log: Logger
  readonly #secrets = new Secrets()
  /** Starting, stopping and every change between them go one at a time. */
  readonly #inTurn = oneAtATime()
  #dataDir: DataDir | undefined
  #runtime: Runtime | undefined
  #admin: AdminServer | undefined

  constructor(
    private options: HubOptions,
    private loaded: Loaded,
  ) {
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
      return {
        pipeline: spec.name,
        url: listener.url,
        example: request && { ...request, tokenFile: token?.outputFile },
      }
    })
  }

  start({ force = false, acceptLoss = false }: StartOptions = {}): Promise<void> {
    return this.#inTurn(async () => {
      if (this.#dataDir) throw new Error('The hub is running already.')
      const { log } = this
      const { setup } = this.loaded
      const masterKey = this.#env.COURIER_MASTER_KEY
      this.#secrets.add([...setup.secrets, masterKey ?? ''])
      try {
        this.#dataDir = await DataDir.open(setup.dataDir, { masterKey, acceptLoss, log })
        const access = await Access.load(this.#dataDir.store)
        const services = new Services(this.#dataDir, access, log, new HubMetrics(), this.#secrets.redact, acceptLoss)
        const runtime = new Runtime(services, this.options.plugins ?? [])
        this.#runtime = runtime
        if (setup.admin.enabled) {
          const control = {
            runtime,
            change: this.#change.bind(this),
            reload: this.reload.bind(this),
            edit: this.#edit.bind(this),
            document: () => this.loaded.document,
          }
          this.#admin = await startAdminServer(setup.admin, control)
          services.egress = { ...services.egress, adminPort: this.#admin.port }
          await writeAdminFile(access, setup.dataDir, this.#admin)
        }
        await this.#apply(runtime, this.loaded.document, (await readApplied(this.#dataDir)).stored, force)
      } catch (error) {
        await this.#close()
        throw this.#withoutSecrets(error)
      }
    })
  }

  reload({ force = false, config }: { force?: boolean | undefined; config?: object } = {}): Promise<void> {
    return this.#change(async (runtime) => {
      const { plugins, env, log } = this.options
      const options = config ? { config, baseDir: this.loaded.document.baseDir, plugins, env, log } : this.options
      const loaded = await loadSetup(options)
      for (const key of ['dataDir', 'admin'] as const) {
        if (isDeepStrictEqual(loaded.setup[key], this.loaded.setup[key])) continue
        throw new ConfigError([`${loaded.document.locate([key])} "${key}" changes only with a restart.`])
      }
      const renewTls = await this.#admin?.readKeystore()
      await this.#apply(runtime, loaded.document, runtime.setup?.stored, force)
      renewTls?.()
      if (this.#admin) await writeAdminFile(runtime.services.access, loaded.setup.dataDir, this.#admin)
      this.options = options
      this.loaded = loaded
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

  /** The one way in for start, reload and the admin API. */
  async #apply(
    runtime: Runtime,
    document: ConfigDocument,
    stored: Stored | undefined,
    force: boolean,
    edited?: Path,
  ): Promise<void> {
    const { setup, faults } = await resolveSetup(document, this.options.plugins ?? [], stored)
    if (faults.length > 0) throw new ConfigError(describeFaults(faults, document, setup))
    this.#secrets.add(setup.secrets)
    const allowLocalEgress = allowsLocalEgress(this.options)
    await runtime.apply({ document, setup, allowLocalEgress, force, edited })
  }

  #edit(force: boolean, edit: (setup: Setup) => Edit): Promise<void> {
    return this.#change(async (runtime) => {
      const { stored, path } = edit(runtime.running)
      await this.#apply(runtime, this.loaded.document, stored, force, path)
    })
  }

  #change<T>(task: (runtime: Runtime) => Promise<T>): Promise<T> {
    return this.#inTurn(async () => {
      if (!this.#runtime) throw new Refusal('CONFLICT', 'The hub is not running.')
      return task(this.#runtime).catch((error) => Promise.reject(this.#withoutSecrets(error)))
    })
  }

  #withoutSecrets(error: unknown): unknown {
    if (!(error instanceof Error)) return error
    const message = this.#secrets.redact(error.message)
    return message === error.message ? error : Object.assign(error, { message, stack: message })
  }

  async #close(): Promise<void> {
    const [runtime, admin, dataDir] = [this.#runtime, this.#admin, this.#dataDir]
    this.#runtime = this.#admin = this.#dataDir = undefined
    await runtime?.close()
    await admin?.close()
    await dataDir?.close()
  }
}
