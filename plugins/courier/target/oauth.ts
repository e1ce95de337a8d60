import { unavailable, type Vault } from '../../../sdk/index.js'
import { errorMessage, isRecord, type Redact } from '../../../sdk/kit/index.js'
import { describeFailure, describeRequest } from '../../http/describe.js'
import { retryAfterMs } from '../../http/headers.js'
import type { HttpRequest, HttpResponse } from '../../http/messages.js'
import type { ThreadedClient } from '../../http/threaded-client.js'

export interface OAuthSettings {
  readonly tokenUrl: string
  readonly clientId: string
  readonly clientSecret?: string | undefined
  readonly clientAuth?: 'basic' | 'body' | undefined
  /** Set for the grant `refresh_token`. */
  readonly refreshToken?: string | undefined
  readonly scope?: string | undefined
  readonly params?: Readonly<Record<string, string>> | undefined
}

interface Token {
  readonly value: string
  /** In epoch milliseconds, since other nodes read it too. Absent if the server named no lifetime. */
  readonly renewAt?: number | undefined
}

/** What has come of one configured refresh token. */
interface StoredGrant {
  readonly refreshToken: string
  /** By scope. */
  readonly tokens: Readonly<Record<string, Token>>
}

/** A token is renewed this long before it expires, or halfway through a shorter life. */
const EARLY_MS = 60_000

const isFresh = (token: Token | undefined): token is Token =>
  token !== undefined && (token.renewAt === undefined || Date.now() < token.renewAt)

/** Access tokens, from client credentials or a refresh token. One refresh serves all requests in flight. */
export class OAuthTokens {
  #token: Token | undefined
  #refused: string | undefined
  #refreshing: Promise<string> | undefined
  /** RFC 6749 lets a server want the client's secret in a Basic header or in the form. */
  #inForm: boolean

  constructor(
    private readonly settings: OAuthSettings,
    private readonly client: ThreadedClient,
    /** Told of each secret that arises, before anything could quote it. */
    private readonly learn: (secret: string) => void,
    private readonly redact: Redact,
    private readonly vault: Vault,
  ) {
    this.#inForm = settings.clientAuth === 'body' || settings.clientSecret === undefined
  }

  get(signal: AbortSignal | undefined): string | Promise<string> {
    if (isFresh(this.#token)) return this.#token.value
    this.#refreshing ??= this.#refresh(signal).finally(() => {
      this.#refreshing = undefined
    })
    return this.#refreshing
  }

  /** The API refused this token. Requests that used an older one change nothing. */
  expire(value: string): void {
    if (this.#token?.value !== value) return
    this.#token = undefined
    this.#refused = value
  }

  /** Waits until no rotated token is on its way to the vault, and keeps the next client from taking a refused token there. */
  async close(): Promise<void> {
    const { refreshToken, scope = '' } = this.settings
    if (refreshToken === undefined) return
    await this.#refreshing?.catch(() => {})
    if (this.#token || this.#refused === undefined) return
    const forget = (stored: StoredGrant | undefined): StoredGrant | undefined =>
      stored?.tokens[scope]?.value === this.#refused && stored
        ? { ...stored, tokens: { ...stored.tokens, [scope]: { value: '', renewAt: 0 } } }
        : stored
    // If this fails, the next client is refused once, and then refreshes.
    await this.vault.update<StoredGrant | undefined>(this.#vaultName, forget).catch(() => {})
  }

  /** The configured token is part of it, so that entering a new one starts afresh. */
  get #vaultName(): string {
    const { tokenUrl, clientId, refreshToken } = this.settings
    return `courier/oauth2/${tokenUrl} ${clientId} ${refreshToken}`
  }

  async #refresh(signal: AbortSignal | undefined): Promise<string> {
    const { refreshToken } = this.settings
    const asked = Date.now()
    const token =
      refreshToken === undefined
        ? this.#tokenIn(await this.#ask({ grant_type: 'client_credentials' }, signal), asked)
        : await this.#rotate(refreshToken)
    if (token instanceof Error) throw token
    this.learn(token.value)
    this.#token = token
    return token.value
  }

  /**
   * A server may revoke the whole grant when a refresh token is used twice. So one caller in the whole hub refreshes, and no
   * abort cuts it short.
   */
  async #rotate(configured: string): Promise<Token | Error> {
    const { scope = '' } = this.settings
    let token: Token | Error | undefined
    await this.vault.update<StoredGrant | undefined>(this.#vaultName, async (stored) => {
      const { refreshToken, tokens } = stored ?? { refreshToken: configured, tokens: {} as StoredGrant['tokens'] }
      token = tokens[scope]
      if (isFresh(token) && token.value !== this.#refused) return stored
      this.learn(refreshToken)
      const asked = Date.now()
      const response = await this.#ask({ grant_type: 'refresh_token', refresh_token: refreshToken }, undefined)
      const { refresh_token: given } = fieldsOf(response)
      const next = typeof given === 'string' && given !== '' ? given : refreshToken
      this.learn(next)
      token = this.#tokenIn(response, asked)
      if (!(token instanceof Error)) return { refreshToken: next, tokens: { ...tokens, [scope]: token } }
      return next === refreshToken ? stored : { refreshToken: next, tokens }
    })
    return token as Token | Error
  }

  #tokenIn(response: HttpResponse, asked: number): Token | Error {
    const { access_token: value, expires_in: seconds, error } = fieldsOf(response)
    if (response.status === 200 && typeof value === 'string' && /^[\x21-\x7e]+$/.test(value)) {
      const lifeMs = Number(seconds) * 1000
      return { value, renewAt: lifeMs > 0 ? asked + Math.max(lifeMs / 2, lifeMs - EARLY_MS) : undefined }
    }
    // A 2xx may hold a token under another name, so it is not quoted.
    const message =
      response.status < 300
        ? `${this.#subject()} returned ${response.status} with no "access_token".`
        : describeFailure(this.#subject(), response, this.redact)
    const advice =
      error === 'invalid_grant' && this.settings.refreshToken !== undefined
        ? 'The refresh token has expired or was revoked. Authorize the application again, and put the new token in "refreshToken". '
        : ''
    return unavailable(advice + message, { retryAfterMs: retryAfterMs(response.header('retry-after')) })
  }

  async #ask(grant: Record<string, string>, signal: AbortSignal | undefined): Promise<HttpResponse> {
    const send = (): Promise<HttpResponse> =>
      this.client.send(this.#request(grant), signal).catch((error) => {
        throw unavailable(describeFailure(this.#subject(), errorMessage(error), this.redact))
      })
    const response = await send()
    const { clientAuth, clientSecret } = this.settings
    const isRefused = response.status === 400 || response.status === 401
    // A server that refuses the grant has already accepted the client's credentials.
    if (clientAuth || clientSecret === undefined || !isRefused || fieldsOf(response).error === 'invalid_grant')
      return response
    this.#inForm = !this.#inForm
    return send()
  }

  #subject(): string {
    return `The token request ${describeRequest(this.#request({}))}`
  }

  #request(grant: Record<string, string>): HttpRequest {
    const { tokenUrl, clientId, clientSecret = '', scope, params } = this.settings
    const { origin, pathname, search } = new URL(tokenUrl)
    const basic = Buffer.from(`${encodeURIComponent(clientId)}:${encodeURIComponent(clientSecret)}`).toString('base64')
    this.learn(basic)
    const form = {
      ...grant,
      ...(scope && { scope }),
      ...params,
      ...(this.#inForm && { client_id: clientId, ...(clientSecret && { client_secret: clientSecret }) }),
    }
    const headers = ['content-type', 'application/x-www-form-urlencoded', 'accept', 'application/json']
    if (!this.#inForm) headers.push('authorization', `Basic ${basic}`)
    return { origin, method: 'POST', path: pathname + search, headers, body: String(new URLSearchParams(form)) }
  }
}

function fieldsOf(response: HttpResponse): Record<string, unknown> {
  try {
    const body: unknown = JSON.parse(response.text())
    return isRecord(body) ? body : {}
  } catch {
    return {}
  }
}
