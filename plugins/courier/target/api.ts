import type { EgressSettings, Host, Position, WriteContext } from '../../../sdk/index.js'
import { errorCode, errorMessage, proxySecrets, type Redact, redactor } from '../../../sdk/kit/index.js'
import { DIED_ON_REUSE } from '../../http/client.js'
import { describeFailure, describeRequest, headerSecrets } from '../../http/describe.js'
import { checkEgress } from '../../http/egress.js'
import { headerValue, positionHeader } from '../../http/headers.js'
import type { HttpRequest, HttpResponse } from '../../http/messages.js'
import { transportError } from '../../http/response-classes.js'
import { signature, signingKey } from '../../http/standard-webhooks.js'
import { ThreadedClient } from '../../http/threaded-client.js'
import { readTls } from '../../http/tls.js'
import type { Called, OutboundCollection, TargetSettings } from '../definitions/outbound.js'
import { type OAuthSettings, OAuthTokens } from './oauth.js'

export type Timeouts = Pick<TargetSettings, 'connectTimeoutMs' | 'requestTimeoutMs' | 'maxResponseKb'>

/** One request to an API, before its credential and signature. */
export interface ApiCall {
  readonly method: string
  readonly path: string
  readonly headers: readonly string[]
  readonly contentType: string | undefined
  readonly body: string | undefined
  /** Absent for a request that only reads. */
  readonly idempotencyKey: string | undefined
  readonly position: Position | undefined
  /** As in `HttpRequest`. */
  readonly statusOnly?: boolean
}

export interface Exchange {
  readonly request: HttpRequest
  readonly response: HttpResponse
  /** The OAuth2 token was refused, and the next request gets a new one. */
  readonly tokenExpired: boolean
}

type Resending = Pick<WriteContext, 'pace'> & { readonly mayResend?: boolean }

/** OAuth2 tokens that may still be echoed by a response under way. */
const REMEMBERED_SECRETS = 16
const DEFAULT_RESPONSE_KB = 8192

/** A collection's API: its connections, its credential and what must never be shown of either. */
export class Api {
  readonly redact: Redact = (text) => this.#redact(text)
  /** With no trailing slash. */
  readonly baseUrl: string
  readonly #base: URL
  readonly #origin: string
  readonly #basePath: string
  readonly #secrets: string[]
  readonly #learned = new Set<string>()
  readonly #tokens: OAuthTokens | undefined
  readonly #credential: { headers: string[]; query: string }
  readonly #signingKey: Buffer | undefined
  #redact: Redact

  private constructor(
    private readonly called: Called,
    private readonly client: ThreadedClient,
    private readonly egress: EgressSettings,
    vault: Host['vault'],
    readonly maxResponseKb: number,
  ) {
    const { baseUrl, auth, sign } = called.collection
    this.#base = new URL(baseUrl)
    this.#origin = this.#base.origin
    this.#basePath = this.#base.pathname.replace(/\/+$/, '')
    this.baseUrl = this.#origin + this.#basePath
    this.#secrets = [...secretsOf(called), ...proxySecrets(egress)]
    this.#redact = redactor(this.#secrets)
    this.#credential = credentialOf(auth)
    this.#signingKey = sign && signingKey(sign.secret)
    this.#tokens =
      auth?.type === 'OAuth2'
        ? new OAuthTokens(auth as OAuthSettings, client, (secret) => this.#learn(secret), this.redact, vault)
        : undefined
  }

  static async open(called: Called, limits: Timeouts, { egress, vault }: Pick<Host, 'egress' | 'vault'>): Promise<Api> {
    const { tls } = called.collection
    const { connectTimeoutMs, requestTimeoutMs, maxResponseKb = DEFAULT_RESPONSE_KB } = limits
    const settings = { connectTimeoutMs, requestTimeoutMs, maxResponseBytes: maxResponseKb * 1024, egress }
    const client = new ThreadedClient({ ...settings, tls: tls && (await readTls(tls)) })
    return new Api(called, client, egress, vault, maxResponseKb)
  }

  get collection(): OutboundCollection {
    return this.called.collection
  }

  /** Throws if the egress rule refuses the API, so that a lane can say so before it has a row. */
  async checkEgress(): Promise<void> {
    await checkEgress(this.#base, this.egress)
  }

  /** An endpoint that was added or changed may have header values of its own. */
  hideSecretsOf(called: Called): void {
    this.#secrets.push(...secretsOf(called).filter((secret) => !this.#secrets.includes(secret)))
    this.#redact = redactor([...this.#secrets, ...this.#learned])
  }

  #learn(secret: string): void {
    const known = this.#learned.delete(secret)
    this.#learned.add(secret)
    if (known) return
    for (const old of [...this.#learned].slice(0, -REMEMBERED_SECRETS)) this.#learned.delete(old)
    this.#redact = redactor([...this.#secrets, ...this.#learned])
  }

  /** Throws `unavailable` when no response comes. A request that dies on a reused connection goes once more, after `pace`. */
  send(call: ApiCall, signal?: AbortSignal, resending: Resending = {}): Promise<Exchange> {
    const token = this.#tokens?.get(signal)
    return token instanceof Promise
      ? token.then((fetched) => this.#sendWith(fetched, call, signal, resending))
      : this.#sendWith(token, call, signal, resending)
  }

  #sendWith(
    token: string | undefined,
    call: ApiCall,
    signal: AbortSignal | undefined,
    resending: Resending,
  ): Promise<Exchange> {
    const request = this.#requestOf(call, token)
    return this.client.send(request, signal).then(
      (response) => {
        const tokenExpired =
          token !== undefined && [this.called.collection.auth?.refreshOn ?? 401].flat().includes(response.status)
        if (tokenExpired) this.#tokens?.expire(token)
        return { request, response, tokenExpired }
      },
      async (error) => {
        if (resending.mayResend === false || errorCode(error) !== DIED_ON_REUSE)
          throw transportError(error, this.describe(request, errorMessage(error)))
        await resending.pace?.()
        return this.send(call, signal, { mayResend: false })
      },
    )
  }

  /** What went wrong with a request, with no secret. */
  describe(request: Pick<HttpRequest, 'method' | 'origin' | 'path'>, what: HttpResponse | string): string {
    return describeFailure(this.redact(describeRequest(request)), what, this.redact)
  }

  #requestOf(
    { method, path, headers: own, contentType, body, idempotencyKey, position, statusOnly }: ApiCall,
    token: string | undefined,
  ): HttpRequest {
    const headers = idempotencyKey === undefined ? [] : ['idempotency-key', idempotencyKey]
    if (contentType && lacks(own, 'content-type')) headers.push('content-type', contentType)
    if (lacks(own, 'user-agent')) headers.push('user-agent', 'courier-agent')
    for (const text of own) headers.push(text)
    for (const text of this.#credential.headers) headers.push(text)
    if (position) headers.push('courier-position', positionHeader(position))
    if (token) headers.push('authorization', `Bearer ${token}`)
    if (this.#signingKey && idempotencyKey !== undefined) {
      const time = String(Math.floor(Date.now() / 1000))
      const signed = signature(this.#signingKey, idempotencyKey, time, body ?? '')
      headers.push('webhook-id', idempotencyKey, 'webhook-timestamp', time, 'webhook-signature', signed)
    }
    const { query } = this.#credential
    const whole = this.#basePath + path + (query && `${path.includes('?') ? '&' : '?'}${query}`)
    return {
      origin: this.#origin,
      method,
      path: whole[0] === '/' ? whole : `/${whole}`,
      headers,
      body,
      once: true,
      statusOnly,
    }
  }

  async close(): Promise<void> {
    await this.#tokens?.close()
    await this.client.close()
  }
}

const lacks = (headers: readonly string[], name: string): boolean =>
  headers.length === 0 || !headers.some((text, index) => index % 2 === 0 && text.toLowerCase() === name)

const basicOf = ({ username, password }: NonNullable<OutboundCollection['auth']>): string =>
  Buffer.from(`${username}:${password}`).toString('base64')

function credentialOf(auth: OutboundCollection['auth']): { headers: string[]; query: string } {
  const header = (name: string, value: string): { headers: string[]; query: string } => ({
    headers: [name, headerValue(value) ?? ''],
    query: '',
  })
  if (auth?.type === 'Basic') return header('authorization', `Basic ${basicOf(auth)}`)
  if (auth?.type === 'Bearer') return header('authorization', `Bearer ${auth.token}`)
  if (auth?.type !== 'ApiKey') return { headers: [], query: '' }
  const { name = '', value = '', location } = auth
  return location === 'QUERY'
    ? { headers: [], query: `${encodeURIComponent(name)}=${encodeURIComponent(value)}` }
    : header(name, value)
}

export function secretsOf({ collection: { auth, sign, tls }, endpoints }: Omit<Called, 'id'>): string[] {
  // An API may echo a template's fixed parts without the row's values.
  const headerParts = endpoints
    .flatMap(({ headers }) => headers.flatMap(({ valueTemplate }) => valueTemplate.split(/\$?\{[\w.-]+\}/)))
    .flatMap(headerSecrets)
  // Some APIs take their key as the user name, with no password.
  const basic =
    auth?.type === 'Basic' ? [basicOf(auth), ...((auth.password ?? '').length <= 1 ? [auth.username] : [])] : []
  return [
    ...basic,
    ...headerParts,
    ...Object.values(auth?.params ?? {}),
    ...[auth?.password, auth?.token, auth?.value, auth?.clientSecret, auth?.refreshToken],
    ...[sign?.secret, sign?.secret.replace(/^whsec_/, ''), tls?.keystorePassword, tls?.truststorePassword],
  ].filter((secret) => secret !== undefined)
}
