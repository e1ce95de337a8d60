import type { Readable } from 'node:stream'
import type { Table } from '../../../sdk/index.js'
import type { NodeStatus } from '../../cluster/node.js'
import type { EntityPreview } from '../../reconcile/preview.js'
import type { CleanupReport } from '../../runtime/cleanup.js'
import type { PipelineStatus } from '../../runtime/status.js'
import type { Trace } from '../../runtime/trace.js'
import { Tokens, Users } from './accounts.js'
import { agentPath, Connection, type Transport, withQuery } from './connection.js'
import { keyPairs, Parked, type RowKey } from './parked.js'
import { type ResyncOptions, type ResyncResult, resync } from './resync.js'
import { type VerifyOptions, type VerifyResult, verify } from './verify.js'

export interface CleanupOptions {
  /** The names to drop, as the report lists them. */
  readonly drop?: readonly string[] | undefined
  /** Look in one database of this plugin, with the settings in `config`, and not in the pipelines' sources. */
  readonly plugin?: string | undefined
  readonly config?: object | undefined
}

/** Give `key` or `sequence`. */
export interface TraceOptions {
  readonly key?: RowKey | undefined
  /** As a 202 gave it. */
  readonly sequence?: string | number | undefined
  readonly target?: string | undefined
  /** Only the entities with this source or target table. */
  readonly table?: string | undefined
}

export interface ImportOptions {
  /** The collection's name. Default: from the document's title. */
  readonly name?: string | undefined
  /** Default: the document's first server. */
  readonly baseUrl?: string | undefined
  /** Operation ids, paths or `VERB path`, with `*`. */
  readonly only?: readonly string[] | undefined
  /** Return the operations, and add nothing. */
  readonly list?: boolean | undefined
}

export interface ImportResult {
  readonly collectionId: string
  readonly endpoints: readonly string[]
  readonly operations: readonly { readonly operation: string; readonly id: string; readonly endpoint: string }[]
  readonly notes: readonly string[]
}

/**
 * What can be done to a running hub. The CLI and an embedded hub both use these methods, and each method calls the admin
 * API's own route. A refusal is thrown as an error with the `code` that the API would return.
 */
export class Operations {
  /** For what no method covers, such as a plugin's routes. */
  readonly admin: Connection
  readonly tokens: Tokens
  readonly users: Users
  readonly parked: Parked

  constructor(transport: Transport) {
    this.admin = new Connection(transport)
    this.tokens = new Tokens(this.admin)
    this.users = new Users(this.admin)
    this.parked = new Parked(this.admin)
  }

  /** Stops delivery to one target or to all of a pipeline's, across restarts. Intake goes on. */
  pause(pipeline: string, target?: string): Promise<void> {
    return this.admin.call('POST', `${agentPath(pipeline, target)}/pause`)
  }

  resume(pipeline: string, target?: string): Promise<void> {
    return this.admin.call('POST', `${agentPath(pipeline, target)}/resume`)
  }

  /** Goes on with the entities that have diverged, or whose target was replaced, as they are. Returns how many. */
  async accept(pipeline: string, target: string, table?: string): Promise<number> {
    const path = `${agentPath(pipeline, target)}/accept`
    return (await this.admin.call<{ entities: number }>('POST', path, { table })).entities
  }

  /** Returns each pipeline with the status of its entities. */
  pipelines(): Promise<PipelineStatus[]> {
    return this.admin.call('GET', '/pipelines')
  }

  /**
   * Returns what has become of a row's changes, or of one change, in each target.
   * @example
   * const { changes } = await hub.trace('intake', { key: { id: 4711 } })
   */
  trace(pipeline: string, { key, ...options }: TraceOptions): Promise<Trace> {
    return this.admin.call('GET', withQuery(`${agentPath(pipeline)}/trace`, { ...options, key: keyPairs(key) }))
  }

  /**
   * Sends rows again: whole tables, chosen rows of a database, or what an HTTP Source has accepted since a time.
   * @example
   * await hub.resync('publish', 'crm', { table: 'main.orders', key: { id: 4711 } })
   */
  resync(pipeline: string, target: string, options: ResyncOptions = {}): Promise<ResyncResult> {
    return resync(this.admin, pipeline, target, options)
  }

  /** Compares a database target, or all of a pipeline's, with the source. It returns when every report is there. */
  verify(pipeline: string, target?: string, options: VerifyOptions = {}): Promise<VerifyResult[]> {
    return verify(this.admin, pipeline, target, options)
  }

  /** Returns an agent's tables and columns. */
  discover(pipeline: string, agent: string): Promise<Table[]> {
    return this.admin.call('GET', `${agentPath(pipeline, agent)}/discovery`)
  }

  /** Returns what a few source rows, or `row`, would become. As JSON text, a row's numbers keep every digit. */
  preview(
    pipeline: string,
    target: string,
    options: { table?: string | undefined; row?: object | string | undefined } = {},
  ): Promise<EntityPreview[]> {
    return this.admin.call('POST', `${agentPath(pipeline, target)}/preview`, options)
  }

  /** Lists the slots, publications and triggers that no lane uses, and drops those that are named. */
  cleanup(options: CleanupOptions = {}): Promise<CleanupReport> {
    return this.admin.call('POST', '/cleanup', options)
  }

  /** Adds an OpenAPI or Swagger document, as JSON or YAML text, as an outbound collection. */
  import(document: string, options: ImportOptions = {}): Promise<ImportResult> {
    return this.admin.call('POST', '/api-agent/import', { ...options, document })
  }

  /** Returns everything as one YAML configuration, with references in place of secrets. */
  export(): Promise<string> {
    return this.admin.text('/export')
  }

  /** Returns a consistent copy of the store and the queues, for `restore`. Read it to its end, or destroy it. */
  backup(): Promise<Readable> {
    return this.admin.stream('GET', '/backup')
  }

  /** Returns the metrics in the Prometheus text format. */
  metrics(): Promise<string> {
    return this.admin.text('/metrics')
  }

  /** Returns a cluster's nodes. A single machine has none. */
  nodes(): Promise<NodeStatus[]> {
    return this.admin.call('GET', '/nodes')
  }
}
