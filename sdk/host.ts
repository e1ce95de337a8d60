import type { Row, Table, TableId } from './data.js'
import type { Caller, Resource } from './resources.js'

/** What the hub gives an agent. Built-in plugins get nothing more. */
export interface Host {
  /** Names this agent of this hub, for good. For naming what the agent installs elsewhere. */
  readonly id: string
  /** Values of settings marked `writeOnly` are redacted from whatever is logged. */
  readonly log: Logger
  readonly metrics: Metrics
  /** The plugin's resources when the agent was opened. */
  readonly resources: readonly Resource[]
  readonly egress: EgressSettings
  /** Whether the hub masks any column in what it shows. */
  readonly masks: boolean
  /** A person has agreed to go on past damaged data in this run. */
  readonly acceptLoss: boolean
  /**
   * Read in `open` and `update`. Set if the configuration may yet be turned back, and aborts once it is stored or has been
   * turned back. Until then, accept nothing that only this configuration could deliver.
   */
  readonly trial?: AbortSignal | undefined
  /** Set in a cluster, where the agent is open on every node. */
  readonly cluster?: Cluster | undefined
  /**
   * A database that outlives restarts, and that a cluster's nodes share. Refused if it has another `format`. Ask in `open`,
   * under a name that is particular to the plugin: when an agent changes its plugin, both are open for a moment.
   */
  database(name: string, format: number): Promise<Database>
  /** Whether a bearer token may call this agent. Cheap and always current, so don't cache it. */
  authorize(token: string): Verdict
  /** A table of an agent that has `rows`: `NAME` in this pipeline, or `PIPELINE/NAME`. Ask anew for each request. */
  table(agent: string, table: TableId): Promise<TableAccess>
}

/** The cluster's PostgreSQL. Names without a schema are those of the hub's own. */
export interface Cluster {
  /** Runs `sql` once for the whole cluster. Refused if it was run with another `format`. */
  install(name: string, format: number, sql: string): Promise<void>
  /** One statement, committed synchronously. Values come back as text. After a throw it may have been committed. */
  query(sql: string, values?: readonly unknown[], signal?: AbortSignal): Promise<(string | null)[][]>
  /** Calls `heard` after each `pg_notify('courier', topic)`, and when one may have been missed. Answers how to stop. */
  listen(topic: string, heard: () => void): () => void
  /** Why this node may be behind on tokens and definitions, if it may be. It must accept nothing meanwhile. */
  trouble(): string | undefined
}

/** As `Rows`, with masked columns masked. A list's filter on such a column, or a mask as a value, is `rejected`. */
export interface TableAccess {
  readonly table: Table
  /** `next` is opaque, and absent on the last page. */
  list(where: Row, limit: number, cursor?: string): Promise<{ rows: Row[]; next?: string }>
  read(key: Row): Promise<Row | undefined>
  insert(row: Row): Promise<Row>
  update(key: Row, values: Row): Promise<Row | undefined>
  delete(key: Row): Promise<boolean>
}

export interface LogMethod {
  (message: string): void
  (fields: object, message: string): void
}

/** The part of pino's logger that agents use. */
export type Logger = Readonly<Record<'debug' | 'info' | 'warn' | 'error', LogMethod>>

export type Labels = Readonly<Record<string, string>>

/** Prometheus metrics. The hub adds `pipeline` and `agent` labels. Keep what is returned: making it costs. */
export interface Metrics {
  counter(name: string, help: string, labels?: Labels): (amount?: number) => void
  /** Takes seconds. */
  histogram(name: string, help: string, labels?: Labels): (seconds: number) => void
  /** `read` is called at each scrape, until the agent closes. */
  gauge(name: string, help: string, read: () => Sample[] | Promise<Sample[]>): void
}

export interface Sample {
  readonly labels?: Labels
  readonly value: number
}

export type Verdict =
  | ({ readonly allowed: true; readonly mayWrite: boolean } & Caller)
  | { readonly allowed: false; readonly status: 401 | 403; readonly reason: string }

export interface EgressSettings {
  /** The egress rule is lifted altogether. */
  readonly allowLocal: boolean
  /** `host:port` destinations that it is lifted for. */
  readonly allow: readonly string[]
  /** The hub's own admin port. */
  readonly adminPort?: number
}

/**
 * Ordered keys and checksummed values. Keys sort by their UTF-8 bytes; those from `~` on are the host's.
 * A call that meets damaged data throws an error whose `code` is `DATA_DAMAGED`.
 */
export interface Database {
  /** Set when the host found at open that finished writes are gone, and a person has not accepted it. */
  readonly damage: string | undefined
  get(key: string): Promise<Uint8Array | undefined>
  /** The first entries of a range: at least one if there is any, and about `maxBytes` at most. */
  read(range: KeyRange & { readonly maxBytes?: number }): Promise<[key: string, value: Uint8Array][]>
  keys(range: KeyRange): Promise<string[]>
  /**
   * Atomic, in call order, and on disk when it returns; `null` deletes. After a throw, either all of it or
   * none of it was stored.
   */
  write(entries: Iterable<readonly [key: string, value: Uint8Array | null]>): Promise<void>
  /** Gives the space of a range's deleted entries back to the file system. */
  compact(range: KeyRange): Promise<void>
  freeBytes(): Promise<number>
}

export interface KeyRange {
  readonly gt: string
  readonly lte: string
  readonly limit?: number
}
