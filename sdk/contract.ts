/** All that a plain source or target needs. The members that only a listener uses are in listener.ts. */
import type * as cleanup from './cleanup.js'
import type * as history from './history.js'
import type { Database, EgressSettings, Logger, Metrics } from './host.js'
import type * as listener from './listener.js'
import type * as mirror from './mirror.js'
import type * as preview from './preview.js'
import type * as results from './results.js'
import type * as review from './review.js'
import type { JsonSchema, SettingsOf } from './schema.js'
import type { Vault } from './vault.js'

/** The version of this contract. The hub refuses a plugin written for another. */
export const API_VERSION = 1

/**
 * Defines a plugin, and types each role's settings from its schema. It does nothing at run time.
 * @example
 * export default definePlugin({
 *   name: 'printer',
 *   apiVersion: 1,
 *   target: { settings: { type: 'object' }, evolves: true, discover: async () => [], open: async () => target },
 * })
 */
export function definePlugin<
  const S extends JsonSchema,
  const T extends JsonSchema,
  A = SettingsOf<S>,
  B = SettingsOf<T>,
>(plugin: Plugin<SourceRole<NoInfer<A>, S>, TargetRole<NoInfer<B>, T>> & { apiVersion: typeof API_VERSION }): Plugin {
  return plugin as unknown as Plugin
}

/** A plugin module's default export. Its two roles may share code, but no state. */
export interface Plugin<AsSource = SourceRole, AsTarget = TargetRole> extends listener.PluginMembers {
  readonly name: string
  readonly apiVersion: number
  readonly source?: AsSource
  readonly target?: AsTarget
}

export interface Role<Agent, Settings = unknown, Schema = JsonSchema> extends listener.RoleMembers<Settings> {
  readonly settings: Schema
  /** Tables come and go, as in a database. The hub waits for a missing source table, and prepares a missing target table. */
  readonly evolves?: boolean
  /** The agent keeps nothing on its machine, and may be open on several at once. A cluster refuses any other role. */
  readonly clusters?: boolean
  /** Names the database, once for each of its addresses. Agents that share a name share their tables. Default: the settings. */
  locate?(settings: Settings): readonly string[]
  /** Lists the tables. It is called at any time, also with no hub running, so it binds no port and creates nothing. */
  discover(settings: Settings, resources: readonly listener.Resource[]): Promise<Table[]>
  /** The preflight check of `courier check`: what the other side lacks, and how to fix it. It changes nothing. */
  advise?(settings: Settings, context: PreflightContext): Promise<{ faults: string[]; warnings: string[] }>
  /** Opens the agent. The hub calls it again, with backoff, for as long as it throws. */
  open(settings: Settings, host: Host): Promise<Agent>
}

export interface PreflightContext extends Pick<Host, 'resources' | 'egress'>, listener.PreflightMembers<Table> {
  /** How many lanes there are in all pipelines whose sources have these settings. */
  readonly lanes: number
  /** For a target: its own lanes. */
  readonly outlines: readonly LaneOutline[]
  /** The source tables that the pipeline's entities read. */
  readonly sourceTables?: readonly TableId[]
}

export type SourceRole<Settings = unknown, Schema = JsonSchema> = Role<Source<Settings>, Settings, Schema> &
  listener.SourceRoleMembers<Settings> &
  preview.SourceRoleMembers<Settings, Row> &
  cleanup.SourceRoleMembers<Settings>

export interface TargetRole<Settings = unknown, Schema = JsonSchema>
  extends Role<Target<Settings>, Settings, Schema>,
    mirror.TargetRoleMembers,
    preview.TargetRoleMembers<Settings, Write> {
  /** A lane's writes must go one at a time. A target that has a `receipt` method needs this. */
  readonly serial?: boolean
  /** The target honours `Write.version`. */
  readonly versions?: boolean
  /** Returns the statement that would add these columns, for error messages. */
  addColumns?(table: Table, columns: readonly Column[]): string
}

/** What the hub gives an agent, whether it is built in or not. */
export interface Host extends listener.HostMembers<Table, Row> {
  /** A permanent name for this agent of this hub. Use it to name what the agent installs elsewhere. */
  readonly id: string
  /** It redacts the values of settings that are marked `writeOnly`. */
  readonly log: Logger
  readonly metrics: Metrics
  readonly egress: EgressSettings
  readonly vault: Vault
  /** The user has agreed to go on past damaged data in this run. */
  readonly acceptLoss: boolean
  /**
   * Opens a durable database, which a cluster's nodes share, unless it has another `format`. Call it in `open`, with a name
   * that is particular to the plugin: when an agent changes its plugin, both are open for a moment.
   */
  database(name: string, format: number): Promise<Database>
}

export interface Agent extends listener.AgentMembers<Table, Row> {
  /** Called once, after every other call has ended. It must leave no timer, socket or file open. */
  close(): Promise<void>
  /** Called before `close` when the agent leaves the configuration. It removes only what the agent installed. */
  destroy?(): Promise<void>
}

/**
 * Gives changes in one order. Each lane is one reader, and readers run beside each other, `commit` and `backlog`.
 * @example
 * const source: Source = {
 *   anchor: async () => '',
 *   async *changes(cursors, signal) {
 *     for await (const change of log.follow(cursors, signal)) yield { changes: [change], upTo: change.position }
 *   },
 *   close: () => log.close(),
 * }
 */
export interface Source<Settings = unknown>
  extends Agent,
    history.SourceMembers<Cursor, ChangeBatch>,
    listener.SourceMembers<Settings>,
    review.SourceMembers<Cursor> {
  /**
   * Returns the start position of a new or resynced entity. From now on, keep every change after it. A snapshot that begins
   * later must show every change up to it. The reader's older cursors stay valid, and may be in use. On abort, throw.
   */
  anchor(reader: string, table: TableId, signal: AbortSignal): Promise<Position>
  /**
   * Yields the existing rows in key order, after the page that gave `resumeAt`. Writes may go on. On abort, end or throw.
   * With `key`, the hub wants only that row, so any other may be left out.
   */
  snapshot?(table: TableId, resumeAt: string | undefined, signal: AbortSignal, key?: Row): AsyncIterable<Page>
  /**
   * Yields every change after its table's cursor, in one order across the tables, and waits when there is none. Throw for
   * a position that is no longer kept. End to make the hub discover the tables again. On abort, end or throw at once.
   */
  changes(from: readonly Cursor[], signal: AbortSignal): AsyncIterable<ChangeBatch>
  /** Gets all saved cursors, after `open` and each checkpoint, one call at a time. What none of them needs may be deleted. */
  commit?(all: readonly Cursor[]): Promise<void>
  /** Returns what waits after each cursor. It must be cheap and may give only bytes, unless `count` asks for the rows. */
  backlog?(cursors: readonly Cursor[], count: boolean): Promise<Backlog[]>
}

/** `reader` needs nothing of `table` at or before `position`, which is empty until the entity has a start position. */
export interface Cursor {
  readonly reader: string
  readonly table: TableId
  readonly position: Position
  /** What `review` last returned for the table. */
  readonly state?: string | undefined
  /** In `changes`: the only columns that the reader looks at, besides the key. A row may lack the others. Default: all. */
  readonly columns?: readonly string[] | undefined
}

export interface Page {
  readonly rows: readonly Row[]
  readonly resumeAt: string
  /** Roughly how many rows the table has, to show progress. */
  readonly total?: number
  /** The newest position when the page was read. The last read counts even if it finds nothing, so end with an empty page. */
  readonly asOf?: Position
  /** The same rows in the plugin's own format. Where `Target.load` takes them, `rows` is never read, so it may be a getter. */
  readonly native?: NativeRows
}

export interface NativeRows {
  readonly columns: readonly string[]
  readonly count: number
  readonly data: Uint8Array
}

export interface ChangeBatch {
  readonly changes: readonly Change[]
  /** Everything up to here has been given. A batch with no changes moves idle cursors on. */
  readonly upTo: Position
  /** For each transaction that ends in this batch, how many of `changes` come before its end. Default: each is its own. */
  readonly commits?: readonly number[]
  /** What the stream itself has shown of rows that changed with no event. Give it again if `position` is read again. */
  readonly silent?: readonly (review.SilentChange & { readonly table: TableId; readonly position: Position })[]
}

export interface Change {
  readonly table: TableId
  readonly op: Operation
  readonly position: Position
  /** The row after an Insert or Update. */
  readonly after?: Row
  /** The row before a Delete or Update. A Delete, and an Update of the key, must have at least the key here. */
  readonly before?: Row
  /** `after` lacks columns that could no longer be read, since the row has moved or gone. A later change follows. */
  readonly superseded?: boolean
}

export interface Backlog {
  readonly rows?: number
  readonly bytes?: number
  /** The position of the first waiting change. */
  readonly oldest?: Position
  /** When that change was made, in milliseconds since 1970. Default: when the hub first saw it wait. */
  readonly since?: number
}

/** The first two arguments of `Target.prepare`. */
export interface TableToPrepare {
  readonly table: Table
  readonly inputs: readonly Table[]
}

/**
 * Writes changes, or throws. The hub takes care of order, concurrency, retries, rate limits and parking.
 * @example
 * const target: Target = {
 *   prepare: async () => ({ maxRows: 100 }),
 *   write: (changes, { signal }) => store.upsertOrDelete(changes, signal),
 *   close: () => store.close(),
 * }
 */
export interface Target<Settings = unknown>
  extends Agent,
    listener.TargetMembers<Settings>,
    mirror.TargetMembers<Table, Column, Write, Row, NativeRows> {
  /**
   * Called for each table when a lane starts, perhaps beside other lanes' writes. Create the table if it is missing, or
   * throw to refuse it. `inputs` describe what each entity sends, under the target's column names.
   */
  prepare(table: Table, inputs: readonly Table[], lane?: LaneOutline): Promise<Plan>
  /** Does the work of `prepare` for all of a lane's tables, where that is faster. If it throws, the hub prepares each alone. */
  prepareAll?(tables: readonly TableToPrepare[], lane: LaneOutline): Promise<Plan[]>
  /**
   * Applies the changes in order, in one request or transaction, and returns once they are durable. Calls overlap only for
   * different keys or lanes. On abort, throw at once. The hub retries after any error but `rejected` and `invalid`.
   */
  write(changes: readonly Write[], context: WriteContext): Promise<results.Written>
  /**
   * As `write`, for a snapshot page of the same plugin that the mapping leaves unchanged. Only a target that has a
   * `receipt` method gets it. If it throws `rejected`, the hub sends that page to `write`.
   */
  load?(table: TableId, rows: NativeRows, context: WriteContext): Promise<void>
  /**
   * Returns the position that the lane's last write stored. A target that has this method stores `context.receipt`
   * atomically with the rows, and gets no streamed change twice. After this call it must refuse a lower `epoch`.
   */
  receipt?(lane: string, epoch?: number): Promise<string | undefined>
}

/** All that one lane sends. */
export interface LaneOutline {
  /** The source is a database, whose changes include the effects of its own foreign keys and triggers. */
  readonly fromDatabase: boolean
  readonly inputs: readonly Table[]
  /** The tables that the target's other lanes write. */
  readonly others?: readonly TableId[]
}

/** How the hub batches a table's changes. The two functions must not throw. */
export interface Plan extends results.PlanMembers {
  /** The most changes, and the most bytes, in one `write`. A larger change goes alone. */
  readonly maxRows: number
  readonly maxBytes?: number
  /** What a change counts against `maxBytes`. Default: roughly the size of its values. */
  bytesOf?(change: Write): number
  /** Only changes with the same result share a `write`. */
  batchKey?(change: Write): string
  /** A write is one transaction. The hub may exceed `maxRows` to keep a source's transaction whole, or after a `conflict`. */
  readonly defersChecks?: boolean
  /** An Update can change a key. Otherwise the hub sends a Delete and an Insert. */
  readonly updatesKeys?: boolean
  /** Nothing in the target depends on the order of its rows, or on the states that they pass through. */
  readonly independent?: boolean
  /** It takes writes that have `children`. A target that `compares` needs this for `each`. */
  readonly replacesChildren?: boolean
  /** Two keys that differ at the source may be one here. The hub then asks `Comparer.clashes` before it sends new rows. */
  readonly mergesKeys?: boolean
  /** `Target.load` can take this table's pages. */
  readonly loads?: boolean
}

/** A change after mapping, under the target's table and column names. */
export interface Write extends results.WriteMembers {
  /** Names the source's change or snapshot row. It is unique, and the same on redelivery. */
  readonly id: string
  readonly source: TableId
  readonly table: TableId
  /** The columns that address the row. Empty for a table that is only appended to. */
  readonly key: readonly string[]
  readonly op: Operation
  /** Absent for a snapshot row. */
  readonly position?: Position
  readonly after?: Row
  readonly before?: Row
  /** This Update sets only the columns that it carries, and creates no row. */
  readonly partial?: boolean
  /** Names a column. The change must not overwrite a row that has a higher value in it. */
  readonly version?: string
  /** The row lacks columns that a later Update or Delete supplies. A target that ignores those must reject it. */
  readonly incomplete?: boolean
  /** The write stands for all rows of one parent, whose columns `key` names. `after` and `before` have only those. */
  readonly children?: mirror.ChildrenOf<Write, Row>
}

export interface WriteContext extends results.WriteContextMembers {
  readonly lane: string
  readonly signal: AbortSignal
  /** The lane's position as opaque text, for a target that has a `receipt` method. */
  readonly receipt?: string
  /** The position that the hub expects to be stored now, or '' for none. If another is there, throw `invalid`. */
  readonly replaces?: string
  /** In a cluster, it rises each time that the lane moves to another node. */
  readonly epoch?: number | undefined
}

/** Values are exact. Only floats are JS numbers: integers and decimals are digits, times are ISO-8601 and JSON is its text. */
export type Value = null | boolean | number | string | Uint8Array | readonly Value[]
/** A missing column was not sent, and `null` is NULL. */
export type Row = Readonly<Record<string, Value>>
export type Operation = 'Insert' | 'Update' | 'Delete'
/** A change's place in its source. It is unique, the same on redelivery, and sorts as text, so pad numbers with zeros. */
export type Position = string
/** `schema.name`, as {@link tableId} makes it. */
export type TableId = string
export type ColumnType =
  'text' | 'integer' | 'decimal' | 'float' | 'boolean' | 'json' | 'binary' | 'date' | 'timestamp' | 'timestamptz'

export interface Column {
  readonly name: string
  readonly type: ColumnType
  readonly nullable: boolean
  /** Its values are arrays of `type`. */
  readonly array?: boolean
  /** The type as its database or API spells it. */
  readonly nativeType?: string
  /** In code points. */
  readonly maxLength?: number
  readonly precision?: number
  readonly scale?: number
  /** The target fills it in when no value is sent. */
  readonly hasDefault?: boolean
  /** The source plugin made it up, so a target needs no place for it. */
  readonly synthetic?: boolean
  /** The source computes it from the row's other columns. */
  readonly generated?: boolean
  /** A row may say more about its value under the kit's `nativeKey`. Only a target of the same plugin is told. */
  readonly native?: boolean
}

export interface Table extends results.TableMembers<Operation> {
  readonly schema: string
  readonly name: string
  readonly columns: readonly Column[]
  readonly key: readonly string[]
  /** A source's Update may carry only some columns, or a target can apply such an Update. */
  readonly partialUpdates?: boolean
  /** The columns that every Delete of a source carries, or that a target's Delete needs. Default: the key. */
  readonly deleteCarries?: readonly string[]
  /** How to make the source's Deletes carry more, as the start of a sentence for error messages. */
  readonly deleteRemedy?: string
  /** Why the source can't capture this table's changes, and how to fix that. */
  readonly refusal?: string
  /** The operations that the source can give. Default: all. */
  readonly operations?: readonly Operation[]
  /** Other sets of columns that identify a target's row, for a mapping that doesn't cover `key`. */
  readonly uniqueKeys?: readonly (readonly string[])[]
  /** The tables that a target's foreign keys point to. A pattern copies those first. */
  readonly references?: readonly TableId[]
  /** The target created it, so it may alter it. */
  readonly created?: boolean
  /** The columns that a target computes itself, which `columns` leaves out. */
  readonly generated?: readonly string[]
  /** In an input: the columns that are copied unchanged. Absent unless every row and change of the source is sent. */
  readonly copied?: readonly string[] | undefined
  /** In an input: the column that its writes name as `version`. */
  readonly version?: string
}

/** A schema name that holds a dot or a quote is quoted, so that no two tables share an id. */
export function tableId({ schema, name }: Pick<Table, 'schema' | 'name'>): TableId {
  return `${/[."]/.test(schema) ? JSON.stringify(schema) : schema}.${name}`
}

/** The reverse of {@link tableId}. */
export function parseTableId(id: TableId): Pick<Table, 'schema' | 'name'> {
  const [, quoted, name = ''] = /^("(?:[^"\\]|\\.)*")\.(.*)$/s.exec(id) ?? []
  const dot = id.indexOf('.')
  return quoted
    ? { schema: JSON.parse(quoted), name }
    : { schema: id.slice(0, Math.max(dot, 0)), name: id.slice(dot + 1) }
}

/** Returns a column's value, or `undefined` if the row doesn't carry it. It is safe for names such as `constructor`. */
export function columnValue(row: Row, column: string): Value | undefined {
  return Object.hasOwn(row, column) ? row[column] : undefined
}

/** The hub recognises errors by these fields and never by class, so a plugin may bring its own copy of the SDK. */
export interface AgentError extends Error {
  readonly kind: 'unavailable' | 'rejected' | 'invalid'
  /** Pauses the whole target for this long. */
  readonly retryAfterMs?: number
  /** The target is throttling or timing out, so the hub lowers its concurrency. */
  readonly overloaded?: boolean
  /** The row clashes with other rows, as under a unique or foreign key. */
  readonly conflict?: boolean
  /** The status of the other side's response, for `courier trace`. */
  readonly status?: number
}

const agentError = (kind: AgentError['kind'], message: string, details?: object): AgentError =>
  Object.assign(new Error(message), { kind }, details)

/** The other side can't be reached or can't work just now. Any error without a `kind` means the same. */
export const unavailable = (
  message: string,
  details?: Pick<AgentError, 'retryAfterMs' | 'overloaded' | 'status'>,
): AgentError => agentError('unavailable', message, details)

/** Thrown by `write` when these rows don't fit, and none of them was written. */
export const rejected = (
  message: string,
  details?: Pick<AgentError, 'conflict' | 'retryAfterMs' | 'status'>,
): AgentError => agentError('rejected', message, details)

/**
 * Thrown by `discover` or `open` when the settings can never work, so the hub refuses the configuration. Thrown by `write`
 * when the table has changed, so the hub discovers and prepares it again.
 */
export const invalid = (message: string): AgentError => agentError('invalid', message)

export function errorKind(error: unknown): AgentError['kind'] {
  const kind = (error as Partial<AgentError> | null | undefined)?.kind
  return kind === 'rejected' || kind === 'invalid' ? kind : 'unavailable'
}
