import { randomBytes } from 'node:crypto'
import {
  type Operation,
  type RowResult,
  rejected,
  unavailable,
  type Write,
  type WriteContext,
} from '../../../sdk/index.js'
import { retryAfterMs } from '../../http/headers.js'
import type { HttpResponse } from '../../http/messages.js'
import { TOO_LONG } from '../../http/response.js'
import { type ResponseClass, responseError } from '../../http/response-classes.js'
import type { Api, ApiCall, Exchange } from './api.js'
import { bytesOf, callOf, groupOf } from './calls.js'
import type { Lookup } from './lookup.js'
import type { Outcome, Sent } from './outcomes.js'
import type { PathProofs } from './proven-paths.js'
import type { Rendered } from './render.js'
import { nameOf, responseOf, type UnreadResponse, type UnreadResponses } from './unread.js'

export interface CompiledEndpoint {
  readonly api: Api
  readonly assignsIds: boolean
  /** Without it, the hub takes one row's error for that of all, and splits a rejected batch itself. */
  readonly rowResults: boolean
  readonly maxBytes: number
  /** Whether Inserts and Updates have routes of their own, so that each can stand in for the other. */
  readonly converges: boolean
  readonly lookup: Lookup | undefined
  readonly proofs: PathProofs
  render(write: Write, operation: Operation): Rendered
  outcomesOf(sent: Sent, response: HttpResponse): Outcome[]
  /** The outcome that a rule gives the stored response of this name, if one does. */
  decided(name: string): string | undefined
}

interface Row {
  write: Write
  /** Set while it is to be sent. */
  rendered?: Rendered | undefined
  result?: RowResult
  /** It has had its one try by the other route. */
  fellBack?: boolean
}

const NO_ID =
  'No id is stored for this row, so its record can\'t be addressed. Add "remoteId.lookup" to find records that exist.'

const TOO_LITTLE = 'The API has no record of this row, and a partial Update has too few columns to create one.'

const MISSING_RULE = `add { status: 404, outcome: missing } to the endpoint's "answers"`
const NOT_CREATED_AGAIN = `Either the record is gone, or the Update route is wrong and creating the record again would duplicate it. Check that route's path and verb. If they are right, add "remoteId.lookup", or ${MISSING_RULE}.`
const NEVER_DELETED = `The Delete route has never deleted a record, so its path may be wrong. Check it. If it is right, ${MISSING_RULE}.`
const NOT_DELETED = `But the lookup still finds the record. Check the Delete route's path. If it is right, ${MISSING_RULE}.`

/** One try at a write. It may take lookups, several batches and the other route, and gives each row a result. */
export class Attempt {
  #requests = 0
  #pauseMs: number | undefined
  /** Once the API is unavailable, nothing more is sent. */
  #outage: unknown

  constructor(
    private readonly endpoint: CompiledEndpoint,
    private readonly unread: UnreadResponses,
    private readonly context: WriteContext,
    /** The exchange of its first request, if that has been made already. */
    private first?: Exchange,
  ) {}

  async run(writes: readonly Write[]): Promise<RowResult[]> {
    const { assignsIds, rowResults, render } = this.endpoint
    const rows = writes.map((write): Row => ({ write }))
    const recalled = this.unread.isEmpty ? [] : await this.#recall(rows)
    for (const row of rows) {
      if (row.result) continue
      if (assignsIds && this.#needsLookup(row)) await this.#lookUpAndRoute(row)
      else if (assignsIds) this.#route(row, row.write.assignedId ?? undefined)
      else if (rowResults) this.#render(row, row.write.op)
      else row.rendered = render(row.write, row.write.op)
    }
    if (rowResults || !rows.some(({ result }) => result?.error)) await this.#sendAll(rows)
    const isDone = ({ result }: Row): boolean => result !== undefined && !result.error
    const done = rowResults || rows.every(isDone) ? recalled.filter(isDone) : []
    if (done.length > 0) await this.unread.forget(done.map(({ write }) => nameOf(write)))
    return rows.map(({ result }) => result ?? {})
  }

  /** Reads the stored responses of rows that were stopped, under the current settings. Returns those rows. */
  async #recall(rows: readonly Row[]): Promise<Row[]> {
    const { api, outcomesOf, decided } = this.endpoint
    const outcomes = new Map<UnreadResponse, Outcome[]>()
    const recalled = rows.filter(({ write }) => this.unread.find(write))
    for (const row of recalled) {
      const stored = this.unread.find(row.write) as UnreadResponse
      const [response, index] = [responseOf(stored), stored.waiting.indexOf(nameOf(row.write))]
      if (!outcomes.has(stored)) outcomes.set(stored, outcomesOf(stored.sent, response))
      const outcome = outcomes.get(stored)?.[index] as Outcome
      if (outcome.class === 'delivered') row.result = delivered(row.write, outcome)
      if (outcome.class !== 'unreadable' || (stored.cutAtKb ?? api.maxResponseKb) < api.maxResponseKb) continue
      const created = stored.sent.rows[index]?.operation === 'Insert'
      const id = created ? await this.#find(row) : undefined
      if (id) row.write = { ...row.write, assignedId: id }
      else if (decided(stored.name) === 'delivered') row.result = {}
      else if (decided(stored.name) !== 'retry') row.result = { error: this.#stopped(stored, outcome) }
    }
    return recalled
  }

  #needsLookup({ write }: Row): boolean {
    return this.endpoint.lookup !== undefined && (write.assignedId ?? undefined) === undefined
  }

  #lookUpAndRoute(row: Row): Promise<void> {
    return this.#find(row).then(
      (found) => this.#route(row, found),
      (error) => this.#fail([row], error),
    )
  }

  /** Chooses a row's route by whether it has a record. An Insert never makes a second one. */
  #route(row: Row, assignedId: string | undefined): void {
    const { op, partial, assignedId: stored } = row.write
    if (assignedId) {
      if (assignedId !== stored) row.write = { ...row.write, assignedId }
      this.#render(row, op === 'Delete' ? op : 'Update')
    } else if (op !== 'Insert' && !this.endpoint.lookup && stored !== null) this.#fail([row], rejected(NO_ID))
    else if (op === 'Delete') row.result = {}
    else if (partial) this.#fail([row], rejected(TOO_LITTLE))
    else this.#render(row, 'Insert')
  }

  async #find({ write }: Row): Promise<string | undefined> {
    let status = 0
    const send = async (call: ApiCall): Promise<Exchange> => {
      const exchange = await this.#exchange(call)
      status = exchange.response.status
      return exchange
    }
    return this.endpoint.lookup?.(write, send).catch((error) => {
      // An error status ends the try, or each of a batch's other lookups would meet it too.
      if (status >= 300) this.#outage = error
      throw error
    })
  }

  #render(row: Row, operation: Operation): void {
    try {
      row.rendered = this.endpoint.render(row.write, operation)
    } catch (error) {
      this.#fail([row], error)
    }
  }

  #sendAll(rows: readonly Row[]): Promise<void> {
    const due = rows.filter(({ rendered }) => rendered)
    const isOneRequest = due.length === 1 || (due.length > 1 && !this.endpoint.rowResults)
    return isOneRequest ? this.#send(due) : this.#sendInBatches(due)
  }

  async #sendInBatches(due: readonly Row[]): Promise<void> {
    const batches: Row[][] = []
    const open = new Map<string | undefined, { rows: Row[]; bytes: number }>()
    for (const row of due) {
      const [group, bytes] = [groupOf(row.rendered as Rendered), bytesOf(row.rendered as Rendered)]
      let batch = open.get(group)
      if (!batch || group === undefined || batch.bytes + bytes > this.endpoint.maxBytes) {
        batch = { rows: [], bytes: 0 }
        open.set(group, batch)
        batches.push(batch.rows)
      }
      batch.rows.push(row)
      batch.bytes += bytes
    }
    for (const batch of batches) await this.#send(batch)
  }

  async #send(rows: readonly Row[]): Promise<void> {
    const { api, outcomesOf, assignsIds, rowResults } = this.endpoint
    const rendered = rows.map((row) => row.rendered as Rendered)
    const call = callOf(rendered, rows.at(-1)?.write.position)
    const sent: Sent = { method: call.method, isBatch: rendered[0]?.shape.batch !== undefined, rows: rendered }
    let exchange: Exchange
    try {
      // A create that dies on the way may have been applied, so it goes again only after another lookup.
      exchange = await this.#exchange(call, !(assignsIds && rendered.some(({ operation }) => operation === 'Insert')))
    } catch (error) {
      return this.#fail(rows, error)
    }
    const { request, response, tokenExpired } = exchange
    const outcomes = tokenExpired
      ? rows.map((): Outcome => ({ class: 'retry', status: response.status }))
      : outcomesOf(sent, response)
    const first = outcomes[0] as Outcome
    const isRefusedWhole =
      !first.item && (first.class === 'rejected' || first.class === 'conflict' || this.#mayFallBack(rows, first))
    if (rows.length > 1 && isRefusedWhole) {
      // Halving finds the rows that are at fault, or that need the other route.
      if (!rowResults) return this.#fail(rows, responseError('rejected', response, api.describe(request, response)))
      await this.#send(rows.slice(0, rows.length >> 1))
      return this.#send(rows.slice(rows.length >> 1))
    }

    const stored = outcomes.some((one) => one.class === 'unreadable')
      ? await this.#keep(rows, outcomes, sent, exchange)
      : undefined
    const again: Row[] = []
    for (const [index, row] of rows.entries()) {
      const outcome = outcomes[index] as Outcome
      if (outcome.class === 'unreadable') row.result = { error: this.#stopped(stored as UnreadResponse, outcome) }
      else if (outcome.class === 'delivered') {
        row.result = delivered(row.write, outcome)
        const proof = this.endpoint.proofs[(rendered[index] as Rendered).operation]
        if (outcome.presumed) await this.#confirmGone(row, exchange).catch((error) => this.#fail([row], error))
        else if (proof?.hasWorked === false && outcome.status < 300) await proof.worked()
      } else if (this.#mayDuplicate(row, outcome)) {
        // A batch's path names no record, so its 404 is no error of one row's.
        row.result = { error: this.#advised(sent.isBatch ? 'retry' : 'rejected', exchange, NOT_CREATED_AGAIN) }
        if (sent.isBatch) this.#outage = row.result.error
      } else {
        row.result = { error: this.#errorOf(outcome.class, outcome, exchange) }
        if (this.#mayFallBack([row], outcome)) again.push(row)
        else if (outcome.class === 'retry' && !outcome.item) this.#outage = row.result.error
      }
    }
    if (again.length === 0) return
    for (const row of again) await this.#fallBack(row).catch((error) => this.#fail([row], error))
    await this.#sendAll(again)
  }

  /** Whether an Update has had a 404 that nothing can tell from that of a wrong path. */
  #mayDuplicate({ write, rendered }: Row, { presumed }: Outcome): boolean {
    const { assignsIds, lookup } = this.endpoint
    return presumed === true && assignsIds && !lookup && rendered?.operation === 'Update' && !write.partial
  }

  /** Throws if a Delete has had a 404, and its record may still be there. */
  async #confirmGone(row: Row, exchange: Exchange): Promise<void> {
    if (this.endpoint.proofs.Delete?.hasWorked === false) throw this.#advised('rejected', exchange, NEVER_DELETED)
    const found = await this.#find(row)
    if (found !== undefined && found === row.write.assignedId) throw this.#advised('rejected', exchange, NOT_DELETED)
  }

  #advised(responseClass: ResponseClass, { request, response }: Exchange, advice: string): Error {
    const described = asSentence(this.endpoint.api.describe(request, response))
    return responseError(responseClass, response, `${described} ${advice}`)
  }

  /** It quotes the row's own result, where there is one. */
  #errorOf(responseClass: ResponseClass, { item, status }: Outcome, { request, response }: Exchange): Error {
    const own = item
      ? { status: response.status, header: (name: string) => response.header(name), text: () => item.text() }
      : response
    return responseError(responseClass, item ? { ...own, status } : own, this.endpoint.api.describe(request, own))
  }

  /** Whether the other route can help. A partial Update has too little to create its row from. */
  #mayFallBack(rows: readonly Row[], outcome: Outcome): boolean {
    if (!this.endpoint.converges || outcome.class === 'delivered') return false
    return rows.some((row) => {
      const { write, rendered, fellBack } = row
      const { operation } = rendered as Rendered
      if (fellBack || this.#mayDuplicate(row, outcome)) return false
      return outcome.class === 'conflict'
        ? operation === 'Insert'
        : outcome.missing && operation === 'Update' && !write.partial
    })
  }

  /** Leaves the row with its error, and not to be sent, if it has no other route after all. */
  async #fallBack(row: Row): Promise<void> {
    const { assignsIds } = this.endpoint
    const wasInsert = row.rendered?.operation === 'Insert'
    Object.assign(row, { rendered: undefined, fellBack: true })
    if (!assignsIds) return this.#render(row, wasInsert ? 'Update' : 'Insert')
    const assignedId = await this.#find(row)
    if (!assignedId && wasInsert) return
    row.write = { ...row.write, assignedId }
    this.#render(row, assignedId ? 'Update' : 'Insert')
  }

  /** Each request but the first waits for the rate limit, and for the last response's `Retry-After`. */
  async #exchange(call: ApiCall, mayResend = true): Promise<Exchange> {
    const { signal, pace } = this.context
    if (this.#outage) throw this.#outage
    try {
      if (this.#requests++ > 0) await pace?.(this.#pauseMs)
      const exchange = this.first ?? (await this.endpoint.api.send(call, signal, { pace, mayResend }))
      this.first = undefined
      const { response } = exchange
      this.#pauseMs = response.status < 300 ? undefined : retryAfterMs(response.header('retry-after'))
      return exchange
    } catch (error) {
      this.#outage = error
      throw error
    }
  }

  #fail(rows: readonly Row[], error: unknown): void {
    for (const row of rows) Object.assign(row, { rendered: undefined, result: { error } })
  }

  async #keep(
    rows: readonly Row[],
    outcomes: readonly Outcome[],
    sent: Sent,
    { request, response }: Exchange,
  ): Promise<UnreadResponse> {
    const stored: UnreadResponse = {
      name: `r${randomBytes(4).toString('hex')}`,
      description: this.endpoint.api.describe(request, response),
      sent: {
        ...sent,
        rows: sent.rows.map(({ operation, idempotencyKey, id, body }) => ({
          operation,
          idempotencyKey,
          id,
          body: sent.isBatch ? undefined : body,
        })),
      },
      waiting: rows.map(({ write }, index) => (outcomes[index]?.class === 'unreadable' ? nameOf(write) : null)),
      status: response.status,
      headers: response.headerLines?.() ?? '',
      text: response.text(),
      flaw: response.flaw?.(),
      cutAtKb: response.flaw?.() === TOO_LONG ? this.endpoint.api.maxResponseKb : undefined,
    }
    await this.unread.keep(stored)
    return stored
  }

  #stopped(stored: UnreadResponse, { problem }: Outcome): Error {
    const { api } = this.endpoint
    const longer = stored.cutAtKb === undefined ? '' : ' Raising "maxResponseKb" sends it again.'
    const described = asSentence(stored.description)
    const byHand = `To decide for this response alone, see what the API holds and add { response: ${stored.name}, outcome: delivered } to the endpoint's "answers". The outcome "retry" sends its rows again.`
    return unavailable(`Stopped, and not sent again. ${described} ${api.redact(problem ?? '')}${longer} ${byHand}`)
  }
}

const asSentence = (text: string): string => text.replace(/(?<!\.)$/, '.')

function delivered({ assignedId }: Write, { id = assignedId ?? undefined, status }: Outcome): RowResult {
  return { status, returned: id === undefined ? undefined : { id } }
}
