import type { IncomingHttpHeaders } from 'node:http'
import type { Host, TableId, Verdict } from '../../../sdk/index.js'
import type { Accepted, Queue } from '../queue/queue.js'
import type { DedupeKey } from '../queue/storage.js'
import type { NamesByTable } from '../queue/stored-names.js'
import { digestOf } from './dedupe-keys.js'
import { Problem } from './problem.js'
import { InboundRequest, isRead } from './request.js'
import type { Router } from './router.js'
import type { SourceSettings } from './settings.js'
import type { SqlDuplicates } from './sql-duplicates.js'
import type { SqlResponse } from './sql-endpoint.js'

/** All that decides how a request is bound. It is swapped whole when the configuration changes. */
export interface Definitions {
  /** Rises with each swap. */
  readonly revision: number
  readonly router: Router
  readonly settings: SourceSettings
  readonly storedNames: NamesByTable
}

/** An authenticated request to a SQL endpoint, as plain data. */
export interface SqlCall {
  /** That of the definitions which matched it. */
  readonly revision: number
  readonly table: TableId
  readonly caller: string
  readonly method: string
  readonly url: string
  readonly pathValues: readonly string[]
  readonly query: string
  readonly headers: IncomingHttpHeaders
  readonly body: Uint8Array
}

/** What a listener needs of the hub. One on the hub's own thread gets its results at once, and any other gets promises. */
export interface Writer {
  authorize(token: string): Verdict | Promise<Verdict>
  /** Whether a cluster's node may have missed a change of tokens or definitions. */
  isBehind(): boolean | Promise<boolean>
  masks(): boolean | Promise<boolean>
  /** Why no endpoint can take rows just now, if none can. */
  unavailableReason(): string | undefined | Promise<string | undefined>
  append(table: TableId, rows: readonly string[], dedupeKey: DedupeKey | undefined): Promise<Accepted>
  runSql(call: SqlCall): Promise<SqlResponse>
}

/** The one writer of a source, on the hub's thread. */
export class HubWriter implements Writer {
  /** Endpoints that would go again, and lose their rows, if the change that brings them were rolled back. */
  readonly #pending = new Set<TableId>()
  /** A thread may go by these until it has heard of the swap. */
  #previous: Definitions

  constructor(
    private readonly host: Host,
    private readonly queue: Queue,
    private readonly sqlDuplicates: SqlDuplicates,
    public definitions: Definitions,
  ) {
    this.#previous = definitions
    this.#notePending(new Set())
  }

  /** The listener must have taken up the last definitions by then. */
  redefine(next: Omit<Definitions, 'revision'>): void {
    this.#previous = this.definitions
    this.definitions = { ...next, revision: this.definitions.revision + 1 }
    this.queue.limits = this.sqlDuplicates.limits = next.settings
    this.#notePending(new Set(this.#previous.router.endpoints.keys()))
  }

  #notePending(known: ReadonlySet<TableId>): void {
    const { trial } = this.host
    if (!trial) return
    for (const table of this.definitions.router.endpoints.keys()) if (!known.has(table)) this.#pending.add(table)
    trial.addEventListener('abort', () => this.#pending.clear())
  }

  authorize(token: string): Verdict {
    return this.host.authorize(token)
  }

  isBehind(): boolean {
    return this.host.cluster?.trouble() !== undefined
  }

  masks(): boolean {
    return this.host.masks
  }

  unavailableReason(): string | undefined {
    return this.queue.unavailableReason([...this.definitions.router.endpoints.keys()])
  }

  append(table: TableId, rows: readonly string[], dedupeKey: DedupeKey | undefined): Promise<Accepted> {
    if (this.#pending.has(table))
      throw new Problem('OVERLOADED', 'This endpoint is still being set up. Send the request again.')
    return this.queue.append(table, rows, dedupeKey)
  }

  runSql({ revision, table, caller, method, url, pathValues, query, headers, body }: SqlCall): Promise<SqlResponse> {
    const { router } = revision === this.definitions.revision ? this.definitions : this.#previous
    const runSql = router.endpoints.get(table)?.runSql
    if (!runSql) throw new Error(`${table} is not a SQL endpoint.`)
    const request = new InboundRequest(
      pathValues,
      query,
      headers,
      Buffer.from(body.buffer, body.byteOffset, body.length),
    )
    const key = headers['idempotency-key']
    if (!key || isRead(method)) return runSql(request, this.host)
    const identity = { name: digestOf([caller, table, key]), content: digestOf([url, request.text]) }
    return this.sqlDuplicates.once(identity, (keyed) => runSql(request, this.host, keyed))
  }
}
