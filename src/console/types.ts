export type { TestResult } from '../../plugins/courier/admin/test-request.js'
export type { Column, Table } from '../../sdk/index.js'
export type {
  EntityStatus,
  NodeStatus,
  ParkedRow,
  PipelineStatus,
  SessionInfo,
  TokenInfo,
  TokenState,
  User,
} from '../index.js'

/** What a form edits. */
export type Values = Readonly<Record<string, unknown>>

/** The keywords of JSON Schema that forms read. */
export interface Schema {
  readonly type?: string | readonly string[]
  readonly enum?: readonly string[]
  readonly default?: unknown
  readonly description?: string
  readonly writeOnly?: boolean
  readonly required?: readonly string[]
  readonly properties?: Readonly<Record<string, Schema>>
  readonly items?: Schema
}

export interface RoleInfo {
  readonly settings: Schema
  readonly evolves?: boolean
  readonly serial?: boolean
}

export interface PluginInfo {
  readonly name: string
  readonly source?: RoleInfo
  readonly target?: RoleInfo
  readonly resources: Readonly<Record<string, Schema>>
}
