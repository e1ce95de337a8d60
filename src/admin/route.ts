import type { JsonSchema, SettingsOf } from '../../sdk/index.js'
import type { AccessLevel, Principal } from '../access/model.js'
import type { Runtime } from '../runtime.js'

/** What routes may do to the hub. */
export interface Control {
  /** For reading. */
  readonly runtime: Runtime
  /** Runs a change while no other does. */
  change<T>(task: (runtime: Runtime) => Promise<T>): Promise<T>
  reload(options: { force: boolean }): Promise<void>
}

export interface Call<Body = unknown> extends Control {
  readonly principal: Principal
  readonly body: Body
  param(name: string): string
  query(name: string): string | undefined
  /** `?force=true` */
  readonly force: boolean
}

export interface Route<Body = unknown, Schema = JsonSchema> {
  readonly method: 'GET' | 'POST' | 'PUT' | 'DELETE'
  /** With `:pipeline` in it, a token that is scoped to that pipeline may call it. */
  readonly path: string
  readonly access: AccessLevel
  /** Any token may call it, since it shows each only what the token reaches. */
  readonly filtersByScope?: boolean
  readonly summary: string
  readonly body?: Schema
  /** Default: 200, or 204 when `handle` answers nothing. */
  readonly status?: 201
  /** Answers a value to send as JSON, or a whole Response. */
  handle(call: Call<Body>): unknown
}

/** Types a route's body from its schema. */
export function route<const Schema extends JsonSchema>(definition: Route<NoInfer<SettingsOf<Schema>>, Schema>): Route {
  return definition as unknown as Route
}
