import type { Source, Target } from './agents.js'
import type { Column, Table, TableId } from './data.js'
import type { Host } from './host.js'
import type { DeclaredResource, Resource, ResourceKind } from './resources.js'
import type { JsonSchema, SettingsOf } from './schema.js'

/** The version of this contract. The hub refuses a plugin written for another. */
export const API_VERSION = 1

/** A plugin module's default export. Its two roles share code, never state. */
export interface Plugin {
  readonly name: string
  readonly apiVersion: number
  readonly source?: SourceRole
  readonly target?: TargetRole
  readonly resources?: Readonly<Record<string, ResourceKind>>
  readonly routes?: readonly AdminRoute[]
}

/** An extra route of the admin API. The hub checks the caller and bounds the body before it is called. */
export interface AdminRoute {
  readonly method: 'GET' | 'POST'
  /** With `:name` for a parameter. */
  readonly path: string
  readonly access: 'read' | 'write'
  readonly summary: string
  /** A JSON body is checked against this, and handed over as `context.body`. A number too long for a double is text there. */
  readonly body?: JsonSchema
  /** Throw `invalid` to answer 400. */
  handle(request: Request, context: RouteContext): Promise<Response>
}

export interface RouteContext extends Pick<Host, 'resources' | 'egress' | 'masks' | 'database'> {
  readonly params: Readonly<Record<string, string>>
  readonly body: unknown
  /** Whether the hub masks this column wherever it shows rows. */
  isMasked(table: TableId, column: string): boolean
  /** Saves new resources, all or none, with `********` for a secret that is yet to be entered. Let its throw pass. */
  create(resources: readonly Pick<Resource, 'kind' | 'value'>[]): Promise<void>
}

export interface Role<Agent, Settings = unknown, Schema = JsonSchema> {
  readonly settings: Schema
  /**
   * Tables come and go outside the configuration, as in a database. A source's missing table is waited for
   * and a target's is handed to `prepare`; a source column with no place in a target table is an error.
   */
  readonly evolves?: boolean
  /** It keeps nothing on its machine, and may be open on several at once. A cluster refuses any other role. */
  readonly clusters?: boolean
  /** Pure. The resources that these settings spell out. */
  declares?(settings: Settings): DeclaredResource[]
  /** Called at any time, also with no hub running. Binds no port and creates nothing. */
  discover(settings: Settings, resources: readonly Resource[]): Promise<Table[]>
  /**
   * For `courier check`: what the other side lacks, with the way to mend it. Changes nothing. `lanes` counts those of
   * all pipelines whose sources have the same settings.
   */
  advise?(
    settings: Settings,
    context: Pick<Host, 'resources' | 'egress'> & { lanes: number },
  ): Promise<{ faults: string[]; warnings: string[] }>
  /** Called again, with backoff, for as long as it throws. */
  open(settings: Settings, host: Host): Promise<Agent>
}

export interface SourceRole<Settings = unknown, Schema = JsonSchema> extends Role<Source<Settings>, Settings, Schema> {
  /** A place inside the settings where the hub's `tokens` list may also stand. */
  readonly tokensAt?: readonly string[]
  /** The settings, such as a port, that each node of a cluster takes from its own file. */
  readonly nodeSettings?: readonly string[]
}

export interface TargetRole<Settings = unknown, Schema = JsonSchema> extends Role<Target, Settings, Schema> {
  /** A lane's writes must go one at a time. Needed by a target that keeps receipts. */
  readonly serial?: boolean
  /** It honours `Write.version`. */
  readonly versions?: boolean
  /** Pure. The statement that would add these columns, for error messages. */
  addColumns?(table: Table, columns: readonly Column[]): string
}

export interface PluginDefinition<SourceSettings, SourceSchema, TargetSettings, TargetSchema>
  extends Omit<Plugin, 'apiVersion' | 'source' | 'target'> {
  readonly apiVersion: typeof API_VERSION
  readonly source?: SourceRole<SourceSettings, SourceSchema>
  readonly target?: TargetRole<TargetSettings, TargetSchema>
}

/** Types each role's settings from its schema. It does nothing at run time. */
export function definePlugin<
  const S extends JsonSchema,
  const T extends JsonSchema,
  A = SettingsOf<S>,
  B = SettingsOf<T>,
>(plugin: PluginDefinition<NoInfer<A>, S, NoInfer<B>, T>): Plugin {
  return plugin as unknown as Plugin
}
