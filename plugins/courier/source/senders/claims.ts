/** The ways in which senders sign a request. Each reads the headers first, so that most forgeries are refused unread. */
import { createHmac, createPublicKey, hash, timingSafeEqual, verify } from 'node:crypto'
import type { IncomingMessage } from 'node:http'
import { isRecord, parseInstant } from '../../../../sdk/kit/index.js'
import { signature, signingKey } from '../../../http/standard-webhooks.js'
import type { VerifySettings } from '../../definitions/webhooks.js'
import { Problem } from '../problem.js'

export type RequestHead = Pick<IncomingMessage, 'method' | 'url' | 'headers'>

/** Throws a Problem for headers that can't be right. The result tells whether a secret signed the body. */
export type Claim = (head: RequestHead, settings: VerifySettings) => (secret: string, body: Buffer) => boolean

export type HmacSettings = Omit<VerifySettings, 'scheme' | 'secret'>

const TOLERANCE_SECONDS = 300

/** In constant time, also for texts of different lengths. */
export const isSame = (a: string, b: string): boolean =>
  timingSafeEqual(hash('sha256', a, 'buffer'), hash('sha256', b, 'buffer'))

export function headerOf({ headers }: RequestHead, name: string): string | undefined {
  const value = headers[name.toLowerCase()]
  return typeof value === 'string' && value !== '' ? value : undefined
}

export const queryOf = ({ url = '' }: RequestHead): URLSearchParams => new URLSearchParams(url.replace(/^[^?]*/, ''))

function needed(head: RequestHead, name: string, unsigned = false): string {
  const value = headerOf(head, name)
  if (value === undefined) throw new Problem('BAD_SIGNATURE', `The ${name} header is missing.`, { unsigned })
  return value
}

const signatureIn = (head: RequestHead, name: string): string => needed(head, name, true)

/** Takes Unix seconds or milliseconds, or an ISO-8601 time. */
function recent(time: string): string {
  const seconds = /^\d+$/.test(time) ? Number(time) / (time.length > 11 ? 1000 : 1) : parseInstant(time)?.epochSeconds
  if (seconds !== undefined && Math.abs(Date.now() / 1000 - seconds) <= TOLERANCE_SECONDS) return time
  throw new Problem('BAD_SIGNATURE', "The signature's time is missing, or more than 5 minutes from this server's.")
}

function hmacOf(
  offered: readonly string[],
  { signed = '{body}', algorithm = 'sha256', encoding = 'hex' }: HmacSettings,
  values: Readonly<Record<string, string | undefined>>,
): ReturnType<Claim> {
  const bare = (text: string): string => (encoding === 'hex' ? text.toLowerCase() : text.replace(/={1,2}$/, ''))
  return (secret, body) => {
    const mac = createHmac(algorithm, secret)
    for (const part of signed.split(/(\{\w+\})/))
      if (part !== '') mac.update(part === '{body}' ? body : (values[part] ?? part))
    const expected = Buffer.from(bare(mac.digest(encoding)))
    // An HMAC's length is no secret, so these need no hashing first.
    return offered.some((text) => {
      const given = Buffer.from(bare(text))
      return given.length === expected.length && timingSafeEqual(given, expected)
    })
  }
}

/** An HMAC in a header of its own. With no `fixed` settings, those of the collection apply. */
export const hmac =
  (fixed?: HmacSettings): Claim =>
  (head, given) => {
    const settings = fixed ?? given
    const { header = '', prefix = '', timestampHeader, idHeader, signed } = settings
    const text = signatureIn(head, header)
    return hmacOf(text.startsWith(prefix) ? [text.slice(prefix.length)] : [], settings, {
      '{timestamp}': timestampHeader && recent(needed(head, timestampHeader)),
      '{id}': idHeader && signed?.includes('{id}') ? needed(head, idHeader) : undefined,
    })
  }

/** One header that lists the time and any number of HMACs, as in `t=1,v1=ab,v1=cd`. */
export const listedHmac =
  (header: string, timeKey: string, signatureKey: string, signed: string): Claim =>
  (head) => {
    const parts = signatureIn(head, header).split(/\s*[,;]\s*/)
    const valuesOf = (key: string): string[] =>
      parts.filter((part) => part.startsWith(`${key}=`)).map((part) => part.slice(key.length + 1))
    return hmacOf(valuesOf(signatureKey), { signed }, { '{timestamp}': recent(valuesOf(timeKey)[0] ?? '') })
  }

export const standardWebhooks: Claim = (head) => {
  const offered = signatureIn(head, 'webhook-signature').split(' ')
  const [id, time] = [needed(head, 'webhook-id'), recent(needed(head, 'webhook-timestamp'))]
  return (secret, body) => {
    const expected = signature(signingKey(secret) as Buffer, id, time, body)
    return offered.some((text) => isSame(text, expected))
  }
}

/** Discord's. The "secret" is its public key, in hex. */
export const ed25519: Claim = (head) => {
  const offered = Buffer.from(signatureIn(head, 'X-Signature-Ed25519'), 'hex')
  const time = Buffer.from(recent(needed(head, 'X-Signature-Timestamp')))
  return (publicKey, body) => {
    const key = { kty: 'OKP', crv: 'Ed25519', x: Buffer.from(publicKey, 'hex').toString('base64url') }
    return verify(null, Buffer.concat([time, body]), createPublicKey({ key, format: 'jwk' }), offered)
  }
}

/** The URLs that a sender may have called. A proxy hides the scheme, and Twilio signs some URLs without their port. */
function calledUrls(head: RequestHead, publicUrl: string | undefined): string[] {
  const host = headerOf(head, 'X-Forwarded-Host')?.split(',')[0] ?? headerOf(head, 'Host')
  const roots = publicUrl ? [publicUrl.replace(/\/$/, '')] : [`https://${host}`, `http://${host}`]
  return roots.flatMap((root) => {
    const [, origin = '', port = origin.startsWith('https') ? ':443' : ':80', path = ''] =
      /^(.+?\/\/[^/]+?)(:\d+)?(\/.*)?$/.exec(root) ?? []
    return [origin + path + head.url, origin + port + path + head.url]
  })
}

/** Twilio signs the URL and then a form's sorted fields. For any other body, the URL holds its digest. */
export const urlAndFields: Claim = (head, { publicUrl }) => {
  const offered = signatureIn(head, 'X-Twilio-Signature')
  const isSha256 = /algorithm=\s*HMAC_SHA256/i.test(headerOf(head, 'X-Twilio-Webhooks-Signature-Settings') ?? '')
  const bodyDigest = queryOf(head).get('bodySHA256')
  return (secret, body) => {
    if (bodyDigest !== null && bodyDigest !== hash('sha256', body)) return false
    const form = new URLSearchParams(bodyDigest === null ? body.toString() : '')
    // NUL sorts first, so this orders by name and then by value. A repeated pair counts once.
    const pairs = new Map([...form].map(([name, value]) => [`${name}\0${value}`, name + value]))
    const fields = [...pairs.keys()]
      .sort()
      .map((key) => pairs.get(key))
      .join('')
    return calledUrls(head, publicUrl).some((url) =>
      isSame(
        offered,
        createHmac(isSha256 ? 'sha256' : 'sha1', secret)
          .update(url + fields)
          .digest('base64'),
      ),
    )
  }
}

function clientStatesIn(body: Buffer): unknown[] {
  try {
    return JSON.parse(body.toString()).value.map((item: unknown) => (isRecord(item) ? item.clientState : undefined))
  } catch {
    return []
  }
}

/** Microsoft Graph signs nothing. Each notification repeats the secret of its subscription, and a batch may mix subscriptions. */
export const clientState: Claim = (_head, settings) => (secret, body) => {
  const states = [...new Set(clientStatesIn(body))]
  if (states.length === 0) throw new Problem('BAD_SIGNATURE', 'The body holds no notification.', { unsigned: true })
  const isKnown = (state: unknown): boolean =>
    typeof state === 'string' && [settings.secret].flat().some((known) => isSame(state, known))
  return states.every(isKnown) && states.some((state) => isSame(String(state), secret))
}
