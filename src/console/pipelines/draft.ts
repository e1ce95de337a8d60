import type { Table, Values } from '../types.js'

/** A pipeline as the configuration file writes it. */
export interface PipelineDraft {
  readonly name: string
  readonly source: AgentDraft
  readonly targets?: readonly TargetDraft[]
}

export interface AgentDraft {
  readonly name?: string
  readonly plugin: string
  readonly config?: Values
}

export interface TargetDraft extends AgentDraft {
  readonly name: string
  readonly delivery?: Values
  readonly entities?: readonly EntityDraft[]
}

export interface EntityDraft extends Values {
  readonly source: TableName
  readonly target: TableName
  readonly columns?: Readonly<Record<string, Rule>> | undefined
}

export type TableName = string | { readonly schema: string; readonly table: string }
export type Rule = string | null | { readonly from?: string }

export const shownName = (name: TableName): string => (typeof name === 'string' ? name : `${name.schema}.${name.table}`)

export const nameOf = ({ schema, name }: Table): TableName =>
  schema.includes('.') ? { schema, table: name } : `${schema}.${name}`

export const findTable = (tables: readonly Table[], name: TableName): Table | undefined =>
  tables.find((table) => shownName(nameOf(table)) === shownName(name))

/** A copy refers to the file's Courier definitions, which it can't hold itself, and declares no tokens. */
export function copyOf({ name, source, targets }: PipelineDraft): PipelineDraft {
  const { courier, ...config } = source.config ?? {}
  const collections = (courier as { collections?: { name: string }[] } | undefined)?.collections?.map(
    (collection) => collection.name,
  )
  return {
    name: `${name}-copy`,
    source: {
      name: source.name,
      plugin: source.plugin,
      config: { ...(collections && { inboundCollection: collections }), ...config },
    },
    targets: targets?.map(({ config: { courier: _block, ...rest } = {}, ...target }) => ({ ...target, config: rest })),
  }
}
