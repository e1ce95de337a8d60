import type { Fault, JsonSchema, Path } from './schema.js'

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

export interface ResourceKind {
  readonly schema: JsonSchema
  /** Where the admin API serves them, such as `/api-agent/collections`. */
  readonly path: string
  /** The kind that each belongs to, and the field that holds that one's id. It goes when its parent does. */
  readonly parent?: { readonly kind: string; readonly field: string }
  /** Pure. The id of a value that fits the schema. */
  idOf(value: unknown): string
  /**
   * Pure. Where the resource's secrets are sent. When a save changes that, the hub refuses it or, if forced,
   * puts `********` in their place until they are entered again.
   */
  secretsGoTo?(resource: Resource, all: readonly Resource[]): string | undefined
  /** Pure. Called on every save, with a value that fits the schema. Paths are relative to that value. */
  check(resource: Resource, context: CheckContext): Fault[]
}

export interface CheckContext {
  /** All of the plugin's resources as they would be after the save, in order, this one included. */
  readonly resources: readonly Resource[]
  /** The tokens that could call this resource. Absent when they must not decide the outcome. */
  readonly callers?: readonly Caller[]
}

export interface Caller {
  /** The token's id, after those of the tokens that it was rotated from. The first names the caller for good. */
  readonly tokenIds: readonly string[]
  /** The collections whose allowlists the token joins. */
  readonly collections: readonly string[]
}
