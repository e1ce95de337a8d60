import type { Path, Plugin, Resource, SourceRole, Table, TableId, TargetRole, Value } from '../../sdk/index.js'
import type { ConfigDocument } from './document.js'
import type { ColumnRule, DeclaredToken, DeliverySettings, EntityConfig, HubConfig } from './schema.js'
import type { Stored } from './stored.js'

/** A valid configuration, with its plugins loaded and its defaults filled in. */
export interface Setup extends Omit<HubConfig, 'pipelines' | 'resources'> {
  readonly pipelines: readonly PipelineSpec[]
  /** Those that are built in or that the configuration names, under each name that it uses. */
  readonly plugins: ReadonlyMap<string, Plugin>
  readonly resources: ReadonlyMap<Plugin, readonly PlacedResource[]>
  /** What the admin API has made, less what the configuration has taken over. */
  readonly stored: Stored
  /** For redaction. */
  readonly secrets: readonly string[]
}

export interface Loaded {
  readonly document: ConfigDocument
  readonly setup: Setup
}

export interface PipelineSpec {
  readonly name: string
  readonly path: Path
  /** As it was written, with its references filled in. */
  readonly written: unknown
  readonly source: SourceSpec
  readonly targets: readonly TargetSpec[]
}

export interface AgentSpec<Role = SourceRole | TargetRole> {
  readonly name: string
  /** The plugin as the configuration names it. */
  readonly specifier: string
  readonly plugin: Plugin
  readonly role: Role
  readonly settings: unknown
  /** All of the plugin's resources, whichever agent declares them. */
  readonly resources: readonly PlacedResource[]
  readonly path: Path
}

export interface SourceSpec extends AgentSpec<SourceRole> {
  readonly tokens: readonly DeclaredToken[]
}

export interface TargetSpec extends AgentSpec<TargetRole> {
  readonly delivery: DeliverySettings
  readonly startPaused?: boolean | undefined
  /** Those that name a table, and one for each table that a pattern follows. */
  readonly entities: readonly EntitySpec[]
  /** Absent if it has none. */
  readonly patterns?: readonly PatternSpec[] | undefined
  /** Absent until its patterns have been matched against the source's tables. */
  readonly matches?: Matches | undefined
}

export type TableName = Pick<Table, 'schema' | 'name'>

export interface LoadedRule extends ColumnRule {
  /** The function that `call` names. A stored copy of the rule lacks it. */
  readonly run?: (...values: Value[]) => unknown
  /** That of the function's code, so that a change to the code is a change to the rule. */
  readonly digest?: string
}

export interface EntitySpec extends Omit<EntityConfig, 'source' | 'target' | 'exclude' | 'columns'> {
  readonly columns?: Readonly<Record<string, LoadedRule | null>>
  /** `source -> target`, unique within its target agent. */
  readonly id: string
  readonly source: TableId
  readonly target: TableId
  readonly targetName: TableName
  /** Another entity of the hub writes the same table, so a row there that the source lacks may be that one's. */
  readonly sharesTable: boolean
  /** It lists all three `operations` itself, which overrides a target table's default. */
  readonly listsAllOperations?: true
  /** A pattern gave it. Its `path` is then the pattern's. */
  readonly fromPattern?: true
  readonly path: Path
}

/** An entity whose `source` holds a `*`, as it is written. */
export interface PatternSpec extends EntitySpec, Pick<EntityConfig, 'exclude'> {}

/** What a target's patterns have found. It is stored with the configuration, so a cluster's nodes and a restart all agree. */
export interface Matches {
  /** In the order in which they are copied. */
  readonly followed: readonly TableId[]
  readonly unfollowed: readonly UnfollowedTable[]
  /** By a pattern's `source`: the tables that are older than the pattern. Only their rows are spared by `snapshot: false`. */
  readonly preexisting: Readonly<Record<string, readonly TableId[]>>
  /** The columns of each table that `exclude` leaves out, or did until it went, to know that table under another name. */
  readonly excluded?: Readonly<Record<TableId, string>> | undefined
}

export interface UnfollowedTable {
  /** While the source is `unreachable`, these two are the pattern's own. */
  readonly source: TableId
  readonly target: TableId
  /** `unfit` is for a mapping that doesn't fit the target, and `failed` for an entity that was tried and could not start. */
  readonly cause: 'refused' | 'unfit' | 'failed' | 'gone' | 'unreachable'
  /** What is wrong, and what to do. */
  readonly reason: string
  /** The table that has gone, or that this one may be a copy of, if its entity hid columns. */
  readonly guarded?: GuardedTable | undefined
}

/** A table's columns, and which of them its entity kept from being copied as they are, or from being shown. */
export interface GuardedTable {
  readonly source: TableId
  readonly columns: readonly string[]
  readonly withheld: readonly string[]
  readonly masked: readonly string[]
}

export interface PlacedResource extends Resource {
  readonly path: Path
  /** The agent that declares it, if one does. */
  readonly owner?: { readonly pipeline: string; readonly agent: string }
}

/** A pipeline's stored state belongs to its source: under another one, its positions would mean nothing. */
export function pipelineKey({ name, source }: PipelineSpec): string {
  return `${name}/${source.name}/${encodeURIComponent(source.plugin.name)}`
}
