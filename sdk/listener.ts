/**
 * What a plugin needs to take requests from outside: a listener, tokens, stored definitions, admin routes and the cluster.
 * Each `…Members` interface is part of the interface of that name in contract.ts, which passes its `Table` and `Row` in.
 */
import type { Database, EgressSettings } from './host.js'
import type { Fault, JsonSchema, Path } from './schema.js'
import type { Vault } from './vault.js'

export interface PluginMembers {
  readonly resources?: Readonly<Record<string, ResourceKind>>
  readonly routes?: readonly AdminRoute[]
}

export interface RoleMembers<Settings> {
  /** Returns the resources that these settings define. It must be pure. */
  declares?(settings: Settings): DeclaredResource[]
  /** Whether a change to those resources is applied although it breaks entities of other pipelines. It must be pure. */
  forces?(settings: Settings): boolean
  /**
   * By table id: all that decides how the table is read or written. A change to the settings or resources then restarts only
   * the lanes whose tables get another value. A source needs `update` for this, and a target `redefine`. It must be pure.
   */
  definitions?(settings: Settings, resources: readonly Resource[]): ReadonlyMap<string, unknown>
}

export interface TargetMembers<Settings> {
  /** Takes a new configuration. The lanes whose `definitions` have changed are stopped, and will call `prepare` again. */
  redefine?(settings: Settings, resources: readonly Resource[]): Promise<void>
}

export interface SourceRoleMembers<Settings> {
  /** The path inside the settings at which users may also write the agent's `tokens` list. */
  readonly tokensAt?: readonly string[]
  /** The settings, such as a port, that each node of a cluster takes from its own file. */
  readonly nodeSettings?: readonly string[]
  /** Where `listen` would open a port, and the setting that names it, so that `check` notices a clash. It must be pure. */
  listensOn?(
    settings: Settings,
    resources: readonly Resource[],
  ): { host: string; port: number; setting: string } | undefined
  /** The collections in these settings whose allowlists name no token, each by all of its names. It must be pure. */
  emptyAllowlists?(settings: Settings): (readonly string[])[]
}

export interface SourceMembers<Settings> {
  /** Starts taking input from outside. It is called after the first `commit`, and a throw refuses the configuration. */
  listen?(): Promise<Listener>
  /**
   * Takes a new configuration on every reload, beside any other call. Return false, having changed nothing, to be closed
   * and opened again instead. On return, `backlog` must count all that was accepted under the old configuration.
   */
  update?(settings: Settings, resources: readonly Resource[]): Promise<boolean>
  /** Called once a configuration is stored, when it can't be rolled back. Delete what is held for tables that it lacks. */
  dropRemoved?(): Promise<void>
  /** What `status` shows of the source itself. In a cluster it should cover all nodes. */
  notes?(): Promise<SourceNote[]>
  /** Called once a person's reload has been applied. Notes that only a person can resolve should stop needing attention. */
  dismissNotes?(): void
  /**
   * For a source with no `snapshot` that can fetch this table's rows again. The function has them all come through `changes`
   * once more, for every reader, and returns when that is durably arranged.
   */
  refetcher?(table: string): (() => Promise<void>) | undefined
  /** By table id: the columns whose stored values would follow a rename under this configuration, each under its old name. */
  renames?(settings: Settings, resources: readonly Resource[]): Promise<Record<string, Record<string, string>>>
  /** Those of `renames` that are only a guess. While rows wait, a person must agree to them. It is called before the source switches. */
  guessedRenames?(settings: Settings, resources: readonly Resource[]): Promise<Record<string, Record<string, string>>>
}

export interface SourceNote {
  /** The table or collection that it concerns. */
  readonly about: string
  /** When it happened, as an ISO-8601 time. */
  readonly at?: string | undefined
  /** Whole sentences, with no secret. */
  readonly text: string
  /** Rows may be missing until someone acts, so `courier status --check` fails. The source still counts as healthy. */
  readonly needsAttention: boolean
}

export interface AgentMembers<Table, Row> {
  /** A database's rows, which a listener reaches through `host.table`. They are called at any time, beside any other call. */
  readonly rows?: RowsOf<Table, Row>
}

export interface HostMembers<Table, Row> {
  /** The plugin's resources when the agent was opened. */
  readonly resources: readonly Resource[]
  /** Whether the hub masks any column in what it shows. */
  readonly masks: boolean
  /**
   * Read it in `open` and `update`. It is set while the configuration is pending, and aborts once that is stored or rolled
   * back. Until then, accept nothing that only this configuration could deliver.
   */
  readonly trial?: AbortSignal | undefined
  /** Set in a cluster, where the agent is open on every node. */
  readonly cluster?: Cluster | undefined
  /** Tells whether a bearer token may call this agent. It is cheap and always current. Cache the result only as long as its `lease` allows. */
  authorize(token: string): Verdict
  /** Finds a table of an agent that has `rows`: `NAME` in this pipeline, or `PIPELINE/NAME`. Call it for each request. */
  table(agent: string, table: string): Promise<TableAccessOf<Table, Row>>
}

export interface PreflightMembers<Table> {
  /** Describes the table that `host.table` would find, or throws its error. Undefined if that can't be told just now. */
  table(agent: string, table: string): Table | undefined
}

export interface Listener {
  /** Absent for a source that opens no port, and fetches its input. */
  readonly url?: string
  /** Returns a request that would be accepted, given a bearer token that may call its `collection`. */
  example?(): ExampleRequest | undefined
  /** The health status: why input can't be accepted just now, if it can't. */
  trouble?(): string | undefined
  /** Stops accepting, and lets the requests under way finish until `deadline` aborts. */
  close(deadline: AbortSignal): Promise<void>
}

export interface ExampleRequest {
  readonly collection: string
  readonly method: string
  readonly url: string
  readonly headers: Readonly<Record<string, string>>
  readonly body?: string
}

export type Verdict =
  | ({ readonly allowed: true; readonly mayWrite: boolean; readonly lease?: VerdictLease } & Caller)
  | { readonly allowed: false; readonly status: 401 | 403; readonly reason: string }

/** A verdict stands while `revision[0]` equals `seen` and `Date.now()` is below `until`. Any thread may read `revision`. */
export interface VerdictLease {
  readonly revision: Int32Array
  readonly seen: number
  readonly until: number
}

export interface Caller {
  /** The ids of the tokens that this one was rotated from, and then its own. The first is the caller's permanent name. */
  readonly tokenIds: readonly string[]
  /** The collections that the token is confined to, and whose allowlists it joins. Empty: it is not confined. */
  readonly collections: readonly string[]
  /** The collections whose allowlists it joins although it names none. */
  readonly joins?: readonly string[] | undefined
}

/** A definition that a plugin describes and the hub stores. All agents of the plugin see it. */
export interface Resource<Definition = unknown> {
  readonly kind: string
  readonly id: string
  readonly value: Definition
}

export interface DeclaredResource extends Resource {
  /** Where it stands in the agent's settings, for error messages. */
  readonly path: Path
}

/** Its functions must be pure, apart from `forget`. */
export interface ResourceKind {
  readonly schema: JsonSchema
  /** Where the admin API serves them, such as `/api-agent/collections`. */
  readonly path: string
  /** The kind that each belongs to, and the field that holds the parent's id. A resource is deleted with its parent. */
  readonly parent?: { readonly kind: string; readonly field: string }
  /** Returns the id of a value that fits the schema. */
  idOf(value: unknown): string
  /**
   * Returns where the resource's secrets are sent. When a save changes that, the hub refuses it. If it is forced, the hub
   * puts `********` in their place until they are entered again.
   */
  secretsGoTo?(resource: Resource, all: readonly Resource[]): string | undefined
  /** Drops what the plugin's routes have stored under this id. It is called after the admin API adds or removes a resource. */
  forget?(id: string, context: Pick<RouteContext, 'database'>): Promise<void>
  /** Validates a value that fits the schema, on every save. The errors' paths are relative to that value. */
  check(resource: Resource, context: CheckContext): Fault[]
}

export interface CheckContext {
  /** All of the plugin's resources as they would be after the save, in order, this one included. */
  readonly resources: readonly Resource[]
  /** The tokens that could call this resource. Absent when they must not decide the outcome. */
  readonly callers?: readonly Caller[]
  /** The admin API stored it earlier. Only a running hub can edit it, so a rule that is newer than it must let it pass. */
  readonly stored?: boolean
}

/** An extra route of the admin API. The hub checks the caller and limits the body before it calls `handle`. */
export interface AdminRoute {
  readonly method: 'GET' | 'POST'
  /** Write `:name` for a parameter. */
  readonly path: string
  readonly access: 'read' | 'write'
  readonly summary: string
  /** The hub validates a JSON body against this, and passes it as `context.body`. A number too long for a double is text there. */
  readonly body?: JsonSchema
  /** Throw `invalid` to respond with 400. */
  handle(request: Request, context: RouteContext): Promise<Response>
}

/** `resources`, `egress`, `vault`, `masks` and `database` are as in `Host`. */
export interface RouteContext extends Pick<HostMembers<unknown, unknown>, 'resources' | 'masks'> {
  readonly egress: EgressSettings
  readonly vault: Vault
  readonly params: Readonly<Record<string, string>>
  readonly body: unknown
  database(name: string, format: number): Promise<Database>
  /** Whether the hub masks this column wherever it shows rows. */
  isMasked(table: string, column: string): boolean
  /** Saves new resources, all or none, with `********` for a secret that is yet to be entered. Don't catch its errors. */
  create(resources: readonly Pick<Resource, 'kind' | 'value'>[]): Promise<void>
}

/** Direct access to a database's rows. `table` comes from `discover`, and every column that is named belongs to it. */
export interface RowsOf<Table, Row> {
  /** Returns, in key order, the rows that equal `where` and whose key comes after that of `after`. */
  select(
    table: Table,
    query: { readonly where: Row; readonly after?: Row | undefined; readonly limit: number },
  ): Promise<Row[]>
  /** These throw `rejected` for a value that doesn't fit, with `conflict` for a unique or foreign key. */
  insert(table: Table, row: Row): Promise<Row>
  update(table: Table, key: Row, values: Row): Promise<Row | undefined>
  delete(table: Table, key: Row): Promise<boolean>
  /** Runs `task` and stores its response in one transaction, unless the request is stored already. Returns what is stored. */
  once?(request: KeyedRequest, task: (rows: RowsOf<Table, Row>) => Promise<string>): Promise<StoredRequest>
}

/** A write that must happen only once for its `name`, within `keepMs`. `content` tells a duplicate from another request. */
export interface KeyedRequest {
  readonly name: string
  readonly content: string
  readonly keepMs: number
}

export interface StoredRequest {
  readonly content: string
  readonly response: string
}

/** One table's rows, with the hub's masks applied. A filter on a masked column, or a mask as a value, is `rejected`. */
export interface TableAccessOf<Table, Row> {
  readonly table: Table
  /** `next` is opaque, and absent on the last page. */
  list(where: Row, limit: number, cursor?: string): Promise<{ rows: Row[]; next?: string }>
  read(key: Row): Promise<Row | undefined>
  insert(row: Row): Promise<Row>
  update(key: Row, values: Row): Promise<Row | undefined>
  delete(key: Row): Promise<boolean>
  /** As in `Rows`. */
  once?(request: KeyedRequest, task: (access: TableAccessOf<Table, Row>) => Promise<string>): Promise<StoredRequest>
}

/** The cluster's PostgreSQL. A name with no schema is in the hub's own schema. */
export interface Cluster {
  /** Runs `sql` once for the whole cluster. It throws if that was run with another `format`. */
  install(name: string, format: number, sql: string): Promise<void>
  /** Runs one statement, commits it synchronously and returns values as text. After a throw it may have been committed. */
  query(sql: string, values?: readonly unknown[], signal?: AbortSignal): Promise<(string | null)[][]>
  /** Calls `heard` after each `pg_notify('courier', topic)`, and when one may have been missed. The result stops that. */
  listen(topic: string, heard: () => void): () => void
  /** The node's health status: why it may be behind on tokens and definitions, if it may be. Accept nothing meanwhile. */
  trouble(): string | undefined
}
