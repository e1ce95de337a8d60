/** Each sender's signature, handshake, response and delivery id. */
import { createHmac } from 'node:crypto'
import { fieldReader, isJsonObject, type Json, plainText } from '../../../http/json.js'
import type { InboundEndpoint } from '../../definitions/inbound.js'
import type { VerifySettings } from '../../definitions/webhooks.js'
import { Problem } from '../problem.js'
import { jsonReply, type Reply, textReply } from '../replies.js'
import type { InboundRequest } from '../request.js'
import {
  type Claim,
  clientState,
  ed25519,
  headerOf,
  hmac,
  isSame,
  listedHmac,
  type RequestHead,
  standardWebhooks,
  urlAndFields,
} from './claims.js'

/** A request whose signature is right. */
export interface Signed {
  readonly head: RequestHead
  readonly settings: VerifySettings
  /** The secret that signed it. */
  readonly secret: string
  readonly request: InboundRequest
}

export interface Scheme {
  readonly claim: Claim
  /** The settings of `verify` that it reads, beside `secret`. */
  readonly takes?: readonly (keyof VerifySettings)[]
  /** Responds to the unsigned request with which the sender tries a URL, if this is one. */
  readonly openHandshake?: {
    readonly verb: 'GET' | 'POST'
    reply(query: URLSearchParams, settings: VerifySettings): Reply | undefined
  }
  /** The same, for a sender that signs that request. */
  handshake?(signed: Signed): Reply | undefined
  /** What the sender takes for success, and each status that it may have, the usual one first. Default: the listener's 202. */
  readonly accepted?: { readonly statuses: readonly number[]; reply(signed: Signed): Reply }
  /** What stays the same when the sender tries a delivery again. */
  deliveryId?(signed: Signed): string | undefined
  /** The default for its endpoints. */
  readonly bodyType?: InboundEndpoint['bodyType']
  /** The field that lists a request's events, each of which is a row, and their field that holds the secret. */
  readonly batch?: { readonly field: string; readonly secretField: string }
  /** The default limit, where it is lower than the usual because the body must be parsed before it can be trusted. */
  readonly maxBodyKb?: number
}

/** A field of a JSON body, as text. A body of another kind has none, and its endpoint says what is wrong with it. */
function field({ request }: Signed, name: string): string | undefined {
  let found: Json | undefined
  try {
    found = fieldReader(name)(request.json) ?? undefined
  } catch {
    return undefined
  }
  return found === undefined ? undefined : plainText(found)
}

const inBody = (name: string) => (signed: Signed) => field(signed, name)
const inHeader = (name: string) => (signed: Signed) => headerOf(signed.head, name)
const ok = (): Reply => textReply('')

const OK = { statuses: [200], reply: ok }

const hubSignature = hmac({ header: 'X-Hub-Signature-256', prefix: 'sha256=' })
const v0 = (header: string, timestampHeader: string): Claim =>
  hmac({ header, timestampHeader, prefix: 'v0=', signed: 'v0:{timestamp}:{body}' })

/** Discord sends events and interactions, and numbers the types of each on their own. */
const NO_CONTENT: Reply = textReply('', 204)
const isDiscordEvent = ({ request: { json } }: Signed): boolean => isJsonObject(json) && isJsonObject(json.event)
/** By an interaction's type: a button is acknowledged, autocomplete gets no choices, and others get a private message. */
const INTERACTION_REPLIES = new Map<unknown, object>([
  ['3', { type: 6 }],
  ['4', { type: 8, data: { choices: [] } }],
])
const RECEIVED = { type: 4, data: { content: 'Received.', flags: 64 } }

export const SCHEMES: Readonly<Record<VerifySettings['scheme'], Scheme>> = {
  github: { claim: hubSignature, deliveryId: inHeader('X-GitHub-Delivery') },
  stripe: { claim: listedHmac('Stripe-Signature', 't', 'v1', '{timestamp}.{body}'), deliveryId: inBody('id') },
  slack: {
    claim: v0('X-Slack-Signature', 'X-Slack-Request-Timestamp'),
    handshake(signed) {
      if (field(signed, 'type') === 'url_verification') return jsonReply({ challenge: field(signed, 'challenge') })
      return /(^|&)ssl_check=1(&|$)/.test(signed.request.text) && field(signed, 'type') === undefined ? ok() : undefined
    },
    accepted: OK,
    deliveryId: inBody('event_id'),
  },
  zoom: {
    claim: v0('x-zm-signature', 'x-zm-request-timestamp'),
    // This must be signed too, or anyone could have any text signed with the secret.
    handshake(signed) {
      if (field(signed, 'event') !== 'endpoint.url_validation') return undefined
      const plainToken = field(signed, 'payload.plainToken') ?? ''
      return jsonReply({
        plainToken,
        encryptedToken: createHmac('sha256', signed.secret).update(plainToken).digest('hex'),
      })
    },
    accepted: OK,
    deliveryId: inBody('event_ts'),
  },
  shopify: {
    claim: hmac({ header: 'X-Shopify-Hmac-Sha256', encoding: 'base64' }),
    accepted: OK,
    // One event may come under several topics, each time with the same body.
    deliveryId({ head }) {
      const id = headerOf(head, 'X-Shopify-Event-Id') ?? headerOf(head, 'X-Shopify-Webhook-Id')
      return id && `${id} ${headerOf(head, 'X-Shopify-Topic')}`
    },
  },
  paddle: {
    claim: listedHmac('Paddle-Signature', 'ts', 'h1', '{timestamp}:{body}'),
    accepted: OK,
    deliveryId: inBody('event_id'),
  },
  meta: {
    claim: hubSignature,
    takes: ['verifyToken'],
    openHandshake: {
      verb: 'GET',
      reply(query, { verifyToken }) {
        if (
          query.get('hub.mode') === 'subscribe' &&
          verifyToken &&
          isSame(query.get('hub.verify_token') ?? '', verifyToken)
        )
          return textReply(query.get('hub.challenge') ?? '')
        throw new Problem('FORBIDDEN', 'A GET must have hub.mode=subscribe, and "verifyToken" as hub.verify_token.', {
          unsigned: true,
        })
      },
    },
    accepted: OK,
  },
  twilio: {
    claim: urlAndFields,
    takes: ['publicUrl'],
    accepted: {
      statuses: [200],
      reply: () => ({
        status: 200,
        body: '<?xml version="1.0" encoding="UTF-8"?><Response/>',
        contentType: 'text/xml',
      }),
    },
    deliveryId: inHeader('I-Twilio-Idempotency-Token'),
    bodyType: 'FORM_URLENCODED',
    maxBodyKb: 1024,
  },
  discord: {
    claim: ed25519,
    handshake(signed) {
      const type = field(signed, 'type')
      if (type === '0') return NO_CONTENT
      return type === '1' && !isDiscordEvent(signed) ? jsonReply({ type: 1 }) : undefined
    },
    accepted: {
      statuses: [200, 204],
      reply: (signed) =>
        isDiscordEvent(signed) ? NO_CONTENT : jsonReply(INTERACTION_REPLIES.get(field(signed, 'type')) ?? RECEIVED),
    },
    deliveryId: (signed) => field(signed, 'id') ?? field(signed, 'event.timestamp'),
  },
  msgraph: {
    claim: clientState,
    openHandshake: {
      verb: 'POST',
      reply: (query) => (query.has('validationToken') ? textReply(query.get('validationToken') ?? '') : undefined),
    },
    deliveryId: inBody('value.0.id'),
    batch: { field: 'value', secretField: 'clientState' },
    maxBodyKb: 4096,
  },
  'standard-webhooks': { claim: standardWebhooks, deliveryId: inHeader('webhook-id') },
  hmac: {
    claim: hmac(),
    takes: ['header', 'algorithm', 'encoding', 'prefix', 'signed', 'timestampHeader', 'idHeader'],
    deliveryId: ({ head, settings: { idHeader } }) => idHeader && headerOf(head, idHeader),
  },
}
