import { MASK } from '../../../../sdk/kit/index.js'
import { isJsonObject, type Json } from '../../../http/json.js'
import { wireName } from '../../definitions/common.js'
import type { InboundBinding, InboundCollection, InboundEndpoint } from '../../definitions/inbound.js'
import type { VerifySettings } from '../../definitions/webhooks.js'
import { Problem } from '../problem.js'
import type { Reply } from '../replies.js'
import { type InboundRequest, limitItems } from '../request.js'
import { queryOf, type RequestHead } from './claims.js'
import { SCHEMES, type Scheme } from './schemes.js'

/** GitHub sends up to 25 MB, and never tries again. */
const SIGNED_BODY_KB = 25 * 1024
/** Shopify's ids have 18 digits, which is more than the usual default leaves before the point. */
const SIGNED_PRECISION = 38

/** A collection's scheme with its secrets. */
export class Sender {
  readonly scheme: Scheme
  readonly maxBodyKb: number
  readonly settings: VerifySettings

  constructor(given: VerifySettings) {
    this.scheme = SCHEMES[given.scheme]
    this.maxBodyKb = this.scheme.maxBodyKb ?? SIGNED_BODY_KB
    // The mask stands for a secret that is yet to be entered, and anyone could sign with it.
    const secret = [given.secret].flat().filter((each) => each !== MASK)
    this.settings = { ...given, secret }
  }

  openHandshake(head: RequestHead): Reply | undefined {
    const { openHandshake } = this.scheme
    const verb = head.method === 'HEAD' ? 'GET' : head.method
    return openHandshake && openHandshake.verb === verb ? openHandshake.reply(queryOf(head), this.settings) : undefined
  }

  /** Whether a request has this scheme's signature header, right or not. A sender that batches has none. */
  isClaimedBy(head: RequestHead): boolean {
    try {
      this.scheme.claim(head, this.settings)
      return this.scheme.batch === undefined
    } catch (error) {
      return error instanceof Problem && !error.more.unsigned
    }
  }

  /** Throws a Problem for headers that can't be right. The result checks the body, and returns the secret that signed it. */
  verify(head: RequestHead): (body: Buffer) => string {
    const signedBy = this.scheme.claim(head, this.settings)
    return (body) => {
      const secret = [this.settings.secret].flat().find((each) => signedBy(each, body))
      if (secret === undefined) throw new Problem('BAD_SIGNATURE', "The signature doesn't match the body.")
      return secret
    }
  }
}

/** Nobody can ask a sender for shorter values, so sizes that a binding doesn't state are not the usual small ones. */
function widened(bound: InboundBinding): InboundBinding {
  if (bound.type === 'STRING' && bound.maxLength === undefined) return { ...bound, type: 'TEXT' }
  const isUnsized = bound.type === 'NUMBER' && bound.precision === undefined && bound.scale === undefined
  return isUnsized ? { ...bound, precision: SIGNED_PRECISION } : bound
}

/** The endpoint with the defaults of its collection's sender, if it has one, or of a polled API. */
export function withSenderDefaults({ verify }: InboundCollection, endpoint: InboundEndpoint): InboundEndpoint {
  if (!verify) return endpoint.poll ? { ...endpoint, bindings: endpoint.bindings.map(widened) } : endpoint
  const { bodyType, batch } = SCHEMES[verify.scheme]
  return {
    ...(bodyType && { bodyType }),
    ...endpoint,
    bulk: endpoint.bulk || batch !== undefined,
    bindings: endpoint.bindings.map((bound) => (bound.name === endpoint.operationBinding ? bound : widened(bound))),
  }
}

/** For a sender that batches: the events of a request, without the secret. Bindings read `changeType` or `value.0.changeType`. */
export function compileBatch(
  { verify }: InboundCollection,
  { bindings }: InboundEndpoint,
): ((request: InboundRequest) => Json[]) | undefined {
  const batch = verify && SCHEMES[verify.scheme].batch
  if (!batch) return undefined
  const readsList = bindings.some((bound) => wireName(bound).split('.')[0] === batch.field)
  return ({ json }) => {
    const events = isJsonObject(json) ? json[batch.field] : undefined
    if (!Array.isArray(events) || !events.every(isJsonObject))
      throw new Problem('BAD_BODY', `The body has no list of objects in "${batch.field}".`)
    limitItems(events.length)
    return events.map(({ [batch.secretField]: _secret, ...event }) =>
      readsList ? { ...event, [batch.field]: [event] } : event,
    )
  }
}

/** The statuses with which an endpoint confirms that a request's rows are on disk, the usual one first. */
export function acceptedStatuses({ verify }: InboundCollection, { respond }: InboundEndpoint): readonly number[] {
  return respond ? [respond.status] : ((verify && SCHEMES[verify.scheme].accepted?.statuses) ?? [202])
}
