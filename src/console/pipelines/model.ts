import type { ColumnRule, EntityConfig, PipelineConfig } from '../../config/schema.js'
import { isPattern } from '../../config/table-names.js'
import type { PairMap } from '../drafts/unfinished.js'
import { type ConsolePlugin, findPlugin } from '../plugin.js'
import type { AgentRole, Table, Unsaved, Values } from '../types.js'

/** The editor holds a pipeline as the configuration file writes it, which is also how the admin API returns it. */
export interface PipelineDraft extends Readonly<Pick<PipelineConfig, 'name'>> {
  readonly source: AgentDraft
  readonly targets?: readonly TargetDraft[]
}

export type AgentDraft = Unsaved<Omit<PipelineConfig['source'], 'tokens'>, 'plugin'>

export interface TargetDraft
  extends Unsaved<Omit<PipelineConfig['targets'][number], 'delivery' | 'entities'>, 'name' | 'plugin'> {
  readonly delivery?: Values
  readonly entities?: readonly EntityDraft[]
}

export type EntityDraft = Unsaved<Omit<EntityConfig, 'columns'>, 'source' | 'target'> & {
  readonly columns?: PairMap<ColumnRuleDraft>
}

/** Text is short for `{ from: text }`, and `null` leaves the target column unmapped. */
export type ColumnRuleDraft = ColumnRule | string | null

export type TableName = EntityConfig['source']

export const shownName = (name: TableName): string => (typeof name === 'string' ? name : `${name.schema}.${name.table}`)

export const tableNameOf = ({ schema, name }: Table): TableName =>
  schema.includes('.') || isPattern(schema + name) ? { schema, table: name } : `${schema}.${name}`

export const findTable = (tables: readonly Table[], name: TableName): Table | undefined =>
  tables.find((table) => shownName(tableNameOf(table)) === shownName(name))

/** The schema to suggest: the plugin's default, unless all of the database's tables are in others. */
export function usualSchema(plugin: ConsolePlugin | undefined, tables: readonly Table[]): string {
  const usual = plugin?.defaultSchema ?? 'main'
  return tables.some(({ schema }) => schema === usual) ? usual : (tables[0]?.schema ?? usual)
}

/** A copy leaves out the source's `tokens`, which stay with the original. */
export function copyOf({ name, source, targets }: PipelineDraft, plugins: readonly ConsolePlugin[]): PipelineDraft {
  const settingsOf = ({ plugin, config = {} }: AgentDraft, role: AgentRole): Values =>
    findPlugin(plugins, plugin)?.copySettings?.(config, role) ?? config
  return {
    name: `${name}-copy`,
    source: { name: source.name, plugin: source.plugin, config: settingsOf(source, 'source') },
    targets: targets?.map((target) => ({ ...target, config: settingsOf(target, 'target') })),
  }
}
