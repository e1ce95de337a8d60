import { hash } from 'node:crypto'
import type { IncomingMessage, ServerResponse } from 'node:http'
import { errorMessage } from '../../../sdk/kit/index.js'
import { endOfTick } from '../../http/tick.js'
import { QueueRefusal, STORAGE_UNAVAILABLE } from '../queue/limits.js'
import type { Accepted } from '../queue/queue.js'
import { digitsOf, encodeRow } from '../queue/rows.js'
import { type Names, renamed } from '../queue/stored-names.js'
import { Bearers } from './bearers.js'
import { type BoundRow, refusesMask } from './bind.js'
import { dedupeKeyOf } from './dedupe-keys.js'
import type { Load } from './load.js'
import { partsOf } from './multipart.js'
import { describeCollection } from './openapi.js'
import type { Reports } from './outcomes.js'
import { KEY_REUSED, Problem } from './problem.js'
import { jsonReply, type Reply } from './replies.js'
import { InboundRequest } from './request.js'
import { Responses } from './responses.js'
import { type CompiledEndpoint, endpointFor } from './router.js'
import { type Upload, Uploads } from './uploads.js'
import type { Definitions, Writer } from './writer.js'

/** What is known of a request so far. */
interface RequestState {
  readonly request: IncomingMessage
  readonly response: ServerResponse
  endpoint: CompiledEndpoint | undefined
  upload: Upload | undefined
  /** The collection, if it takes signed requests. */
  signedFor: string | undefined
  /** The body's digest, once its signature has been found right. */
  digest: string | undefined
  /** What to send once its rows are stored, in place of the 202. */
  reply: Reply | undefined
  /** Set once its rows are on their way to the queue. */
  accepted: Promise<Accepted> | undefined
}

/** Defaults and headers are copied into every row of a bulk body, so its rows can far outgrow it. */
const MAX_GROWTH = 16

const NO_BINDINGS = new Problem(
  'TABLE_UNAVAILABLE',
  'This endpoint has no bindings, so it would keep nothing. Give it some.',
)

const takesParts = (endpoint: CompiledEndpoint): boolean => endpoint.takesParts
const IGNORED = jsonReply({ ignored: true })

/**
 * A request is matched, authenticated, bound into rows and forced to disk, and only then gets its 202. Each thread that serves
 * requests has one of these. What may be a promise is awaited only if it is one, since this runs for every request.
 */
export class Intake {
  readonly uploads: Uploads
  readonly responses: Responses
  readonly #bearers: Bearers

  constructor(
    private readonly writer: Writer,
    readonly reports: Reports,
    readonly load: Load,
    /** A request is bound by the definitions that are current once its body has arrived. */
    public definitions: Definitions,
  ) {
    this.uploads = new Uploads(definitions.settings, load)
    this.responses = new Responses(reports)
    this.#bearers = new Bearers(writer)
  }

  /** Returns once nothing that was bound by the old definitions is still on its way to the queue. */
  redefine(definitions: Definitions): Promise<void> {
    this.definitions = definitions
    this.uploads.limits = definitions.settings
    return this.uploads.responded()
  }

  async handle(request: IncomingMessage, response: ServerResponse, expectsContinue: boolean): Promise<void> {
    const state: RequestState = {
      request,
      response,
      endpoint: undefined,
      upload: undefined,
      signedFor: undefined,
      digest: undefined,
      reply: undefined,
      accepted: undefined,
    }
    try {
      if (request.url === '/healthz' && request.method !== 'POST') return await this.#health(response)
      await this.#receive(state, expectsContinue)
      if (!state.accepted) return
      // The body and its rows are out of reach here, so they needn't stay in memory while the disk works.
      const { sequence, count, differs } = await state.accepted
      if (differs) throw KEY_REUSED
      if (state.signedFor && state.digest) this.reports.signedAccepted(state.signedFor, state.digest)
      if (state.reply) return this.responses.reply(response, state.reply, state.endpoint?.table)
      const body = `{"sequence":${digitsOf(sequence)}${state.endpoint?.bulk ? `,"count":${count}` : ''}}`
      this.responses.send(response, 202, body, state.endpoint?.table)
    } catch (error) {
      const problem = this.#asProblem(error)
      const signedFor = state.signedFor ?? (state.endpoint ? undefined : this.definitions.router.meantFor(request))
      if (signedFor && !problem.more.unsigned) this.reports.signedRefused(signedFor, problem, state.digest)
      this.responses.refuse(request, response, problem, state.endpoint?.table)
    } finally {
      if (state.upload) this.uploads.release(state.upload)
    }
  }

  async #health(response: ServerResponse): Promise<void> {
    const up = (await this.writer.unavailableReason()) === undefined
    if (!up) response.setHeader('retry-after', '5')
    this.responses.send(response, up ? 200 : 503, `{"status":"${up ? 'ok' : 'unavailable'}"}`)
  }

  /** Sends the response itself where it adds no row. */
  async #receive(state: RequestState, expectsContinue: boolean): Promise<void> {
    const { request, response } = state
    const { method = '', url = '', headers } = request
    const isBehind = this.writer.isBehind()
    if (isBehind && (await isBehind)) throw STORAGE_UNAVAILABLE
    let { definitions } = this
    let match = definitions.router.match(method, url)
    state.endpoint = match.group.endpoints[0]
    if (match.group.sender) {
      state.signedFor = match.group.served.collection.name
      const greeting = match.group.sender.openHandshake(request)
      if (greeting) return this.responses.reply(response, greeting, state.endpoint?.table)
    }
    let check = match.group.sender?.verify(request)
    let caller = check ? '' : this.#bearers.authenticate(request, match.group.served.collection)
    if (typeof caller !== 'string') caller = await caller
    if (!state.endpoint) {
      const description = describeCollection(match.group.served, definitions.router.prefix)
      return this.responses.send(response, 200, JSON.stringify(description))
    }

    const upload = this.uploads.admit(request, match.group.sender?.maxBodyKb)
    state.upload = upload
    if (expectsContinue) response.writeContinue()
    const sent = await this.uploads.read(request, upload)
    await endOfTick()
    let secret = check?.(sent)
    if (check) state.digest = hash('sha256', sent, 'base64url')
    const encoding = headers['content-encoding']
    const body = encoding ? await this.uploads.inflate(sent, encoding, upload) : sent
    const parts = match.group.endpoints.some(takesParts) ? await partsOf(headers, body) : undefined
    // A row bound by a definition that has gone would wait for no entity.
    while (this.definitions !== definitions) {
      definitions = this.definitions
      match = definitions.router.match(method, url)
      check = match.group.sender?.verify(request)
      secret = check?.(sent)
      caller = check ? '' : await this.#bearers.authenticate(request, match.group.served.collection)
    }

    const { pathValues, query } = match
    const inbound = new InboundRequest(pathValues, query, headers, body, parts)
    const { sender } = match.group
    let deliveryId: string | undefined
    if (sender && secret !== undefined) {
      const signed = { head: request, settings: sender.settings, secret, request: inbound }
      const greeting = sender.scheme.handshake?.(signed)
      if (greeting) return this.responses.reply(response, greeting, state.endpoint.table)
      state.reply = sender.scheme.accepted?.reply(signed)
      deliveryId = sender.scheme.deliveryId?.(signed)
    }
    const endpoint = endpointFor(match.group, inbound)
    if (!endpoint) return this.#ignore(state, state.endpoint)
    const { table } = endpoint
    state.endpoint = endpoint
    state.reply = endpoint.reply ?? state.reply
    if (endpoint.runSql) {
      const call = { revision: definitions.revision, table, caller, method, url, pathValues, query, headers, body }
      const { status, json } = await this.writer.runSql(call)
      return this.responses.send(response, status, json, table)
    }

    // An earlier release may have stored such an endpoint.
    if (endpoint.definition.bindings.length === 0) throw NO_BINDINGS
    upload.bound = true
    let bound: BoundRow[]
    try {
      // Only a client that reads masks could send one back, and a webhook's "****" is a real value.
      bound = endpoint.bind(inbound, !sender)
    } catch (error) {
      // Few values look like a mask, so only then is the hub asked whether it masks any.
      if (!refusesMask(error) || (await this.writer.masks())) throw error
      bound = endpoint.bind(inbound, false)
    }
    const encoded = this.#encode(bound, endpoint, definitions.storedNames.get(table), upload)
    // Some senders' ids span several events, so the body is part of a delivery's identity.
    const key = deliveryId ? [deliveryId, state.digest ?? ''] : headers['idempotency-key']
    const dedupeKey = dedupeKeyOf(endpoint, { first: bound[0]?.row, encoded }, caller, key, !deliveryId)
    state.accepted = this.writer.append(table, encoded, dedupeKey)
  }

  #ignore({ response, reply, signedFor, digest }: RequestState, { table, reply: own }: CompiledEndpoint): void {
    this.reports.ignored(table)
    if (signedFor && digest) this.reports.signedAccepted(signedFor, digest)
    // A sender that needs a certain response would send the request again.
    this.responses.reply(response, own ?? reply ?? IGNORED, table)
  }

  #encode(bound: BoundRow[], { numbered }: CompiledEndpoint, names: Names | undefined, upload: Upload): string[] {
    let length = 0
    const rows = bound.map(({ op, row }) => {
      const encoded = encodeRow(op, JSON.stringify(renamed(row, names)), numbered)
      length += encoded.length
      if (length <= MAX_GROWTH * upload.maxBytes) return encoded
      throw new Problem('BODY_TOO_LARGE', `The rows are over ${MAX_GROWTH} times "maxBodyKb". Send fewer at a time.`)
    })
    const overloaded = length > upload.bytes ? this.uploads.charge(upload, length - upload.bytes) : undefined
    if (overloaded) throw overloaded
    return rows
  }

  #asProblem(error: unknown): Problem {
    if (error instanceof Problem) return error
    if (error instanceof QueueRefusal) return new Problem(error.code, error.detail)
    this.reports.logError(`A request failed: ${errorMessage(error)}`)
    return new Problem('INTERNAL', 'The request failed. The log says why.')
  }
}
