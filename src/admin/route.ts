import { parse } from 'lossless-json'
import type { JsonSchema, SettingsOf } from '../../sdk/index.js'
import { isRecord } from '../../sdk/kit/index.js'
import type { Access } from '../access/access.js'
import type { SignIn } from '../access/sign-in.js'
import type { ClusterNode } from '../cluster/node.js'
import type { Force } from '../common/consent.js'
import type { HubMetrics } from '../common/metrics.js'
import { Refusal } from '../common/refusal.js'
import type { AccessLevel, Principal } from '../config/access-model.js'
import type { ConfigDocument } from '../config/document.js'
import type { Setup } from '../config/setup.js'
import type { Edit } from '../config/stored.js'
import type { Runtime } from '../runtime/runtime.js'
import type { State } from '../store/state.js'

/** What routes may read from the hub, and do to it. */
export interface Control {
  readonly runtime: Runtime
  readonly state: State
  readonly access: Access
  readonly signIn: SignIn
  /** False where only an embedding program calls the routes. */
  readonly servesConsole: boolean
  readonly metrics: HubMetrics
  readonly cluster: ClusterNode | undefined
  /** Runs a change while no other does. */
  change<T>(task: (runtime: Runtime) => Promise<T>): Promise<T>
  /** This and `edit` return their warnings. */
  reload(options: { force: Force }): Promise<string[]>
  /** Applies a change to what the admin API has made. */
  edit(force: Force, edit: (setup: Setup) => Edit): Promise<string[]>
  /** Stops listing a pattern's table that was dropped or renamed. Returns how many there were under this name. */
  acceptGone(pipeline: string, target: string, table: string): Promise<number>
  /** The configuration as it was last loaded. */
  document(): ConfigDocument
}

export interface Call<Body = unknown> extends Control {
  /** For routes with an access level. Those that anyone may use take `caller`. */
  readonly principal: Principal
  readonly caller: Principal | undefined
  /** The client's IP address. */
  readonly address: string
  readonly body: Body
  readonly request: Request
  readonly params: Readonly<Record<string, string>>
  param(name: string): string
  query(name: string): string | undefined
  /** The body, for a route that declares no schema for it. */
  text(): Promise<string>
  /** `?force=true`, or `?force=` with a refusal's `consent`. */
  readonly force: Force
}

export interface Route<Body = unknown, Schema = JsonSchema> {
  readonly method: 'GET' | 'POST' | 'PUT' | 'DELETE'
  /** With `:pipeline` in it, a token that is scoped to that pipeline may call it. */
  readonly path: string
  readonly access: AccessLevel | 'anyone'
  /** A part of the console, which a browser fetches with whatever cookie it has. */
  readonly isFile?: boolean
  /** Any token may call it, since it shows each only what the token reaches. */
  readonly filtersByScope?: boolean
  /** A token that is scoped to some pipelines may not call it, although it names one: it can reach beyond. */
  readonly wholeHub?: boolean
  readonly summary: string
  /** The body is read and checked against this before `handle` is called. */
  readonly body?: Schema
  /** For the OpenAPI document: the schema of a body that `handle` reads and checks itself. */
  readonly describedBody?: JsonSchema
  /** Default: 200, or 204 when `handle` returns nothing. */
  readonly status?: 201
  /** Returns a value to send as JSON, or a whole Response. */
  handle(call: Call<Body>): unknown
}

/** Types a route's body from its schema. */
export function route<const Schema extends JsonSchema>(definition: Route<NoInfer<SettingsOf<Schema>>, Schema>): Route {
  return definition as unknown as Route
}

/** The response to a change: 204, unless it has warnings. */
export const withWarnings = (warnings: string[]): { warnings: string[] } | undefined =>
  warnings.length > 0 ? { warnings } : undefined

const LARGE_BODY = 1 << 20

/** A number that a double can't hold stays text, as in the configuration file. */
function parseExactly(text: string): unknown {
  // The exact parser builds text a character at a time, which takes seconds for an API description.
  if (text.length > LARGE_BODY) {
    let hasNumber = false
    const value = JSON.parse(text, (_key, item) => {
      hasNumber ||= typeof item === 'number'
      return item
    })
    if (!hasNumber) return value
  }
  return parse(text, null, (digits) => (String(Number(digits)) === digits ? Number(digits) : digits))
}

export async function jsonObject({ text }: Pick<Call, 'text'>): Promise<Record<string, unknown>> {
  const body = await text()
  let value: unknown
  try {
    value = parseExactly(body.trim() || '{}')
  } catch {
    // The parser's own message could quote the body, which may hold a secret.
    throw new Refusal('BAD_REQUEST', 'The body is not JSON.')
  }
  if (!isRecord(value)) throw new Refusal('BAD_REQUEST', 'The body is not a JSON object.')
  return value
}
