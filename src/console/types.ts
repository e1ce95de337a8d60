import type { PluginInfo } from '../admin/pipeline-routes.js'

export type { Column, ShownRequest, Table } from '../../sdk/index.js'
export type { ResourceMetadata } from '../admin/plugin-routes.js'
export type { SessionInfo } from '../admin/session-routes.js'
export type { Verification } from '../admin/verify-routes.js'
export type { NodeStatus } from '../cluster/node.js'
export type { ListedToken, User } from '../config/access-model.js'
export type { EntityPreview } from '../reconcile/preview.js'
export type { ParkedPage, ParkedRow } from '../runtime/parked-rows.js'
export type { EntityStatus, PipelineStatus, UnfollowedStatus } from '../runtime/status.js'
export type { Trace } from '../runtime/trace.js'

/** A form edits these values, by the name of each setting. */
export type Values = Readonly<Record<string, unknown>>

/**
 * The unsaved form of one of the server's types. The server fills in defaults, so a draft needs only the `Needed` keys.
 */
export type Unsaved<Saved, Needed extends keyof Saved = never> = Readonly<Pick<Saved, Needed> & Partial<Saved>>

export const isValues = (value: unknown): value is Values =>
  typeof value === 'object' && value !== null && Object.getPrototypeOf(value) === Object.prototype

/** The forms read only these keywords of JSON Schema. */
export interface Schema {
  readonly type?: string | readonly string[]
  readonly enum?: readonly string[]
  readonly default?: unknown
  readonly description?: string
  readonly writeOnly?: boolean
  readonly required?: readonly string[]
  readonly properties?: Readonly<Record<string, Schema>>
  readonly items?: Schema
  readonly title?: string
  readonly additionalProperties?: Schema | boolean
  readonly 'x-shorthand'?: string
}

/** A plugin as the admin API lists it, with its schemas typed as the forms read them. */
export type PluginSchemas = PluginInfo<Schema>

export type AgentRole = keyof Pick<PluginInfo, 'source' | 'target'>
