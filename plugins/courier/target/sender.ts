import {
  invalid,
  type Operation,
  type Plan,
  type RowResult,
  type Write,
  type WriteContext,
  type WriteResult,
} from '../../../sdk/index.js'
import { MASK } from '../../../sdk/kit/index.js'
import { idOf, OPERATIONS } from '../definitions/common.js'
import type { OutboundEndpoint } from '../definitions/outbound.js'
import { differ, remoteIdOf, requestShapeOf } from '../definitions/request-shape.js'
import { type Api, type ApiCall, type Exchange, secretsOf } from './api.js'
import { Attempt, type CompiledEndpoint } from './attempt.js'
import { bytesOf, callOf, groupOf, wrap } from './calls.js'
import { compileLookup } from './lookup.js'
import { compileOutcomes, goesByStatus, type Outcome } from './outcomes.js'
import { placementOf } from './placement.js'
import type { PathProofs } from './proven-paths.js'
import { compileRender, type Rendered } from './render.js'
import type { UnreadResponses } from './unread.js'

type Written = WriteResult | RowResult[]

/** Stands in for an assigned id while a batch is sized. */
const SOME_ID = 'x'.repeat(40)

/** Names an endpoint at its API. What is stored under it never reaches another base URL. */
export const scopeOf = (endpoint: OutboundEndpoint, api: Api): string => `${api.baseUrl} ${idOf(endpoint)}`

/** One endpoint, compiled: how the hub batches its changes, and how they are sent. */
export class Sender {
  readonly plan: Plan
  readonly #compiled: CompiledEndpoint
  readonly #statusOnly: boolean
  /** The rows of the batch that is being put together, which is sent next. A WeakMap would cost the collector far more. */
  #rendered = new Map<Write, Rendered>()

  constructor(endpoint: OutboundEndpoint, api: Api, proofs: PathProofs = {}) {
    if (secretsOf({ collection: api.collection, endpoints: [endpoint] }).includes(MASK)) {
      throw invalid(`A secret of "${api.collection.name}" or of its endpoint "${endpoint.name}" must be entered first.`)
    }
    const { batch } = endpoint
    const renders = {
      Insert: compileRender(endpoint, 'Insert'),
      Update: compileRender(endpoint, 'Update'),
      Delete: compileRender(endpoint, 'Delete'),
    }
    const assignsIds = remoteIdOf(endpoint) !== undefined
    const rowResults = assignsIds || batch?.results !== undefined
    const maxBytes = batch ? batch.maxKb * 1024 - Buffer.byteLength(wrap(batch, [])) : 0
    const render = (write: Write, operation: Operation): Rendered =>
      (batch && operation === write.op && this.#rendered.get(write)) || renders[operation](write)
    this.#compiled = {
      api,
      render,
      assignsIds,
      rowResults,
      maxBytes,
      converges: differ(endpoint, 'Insert', 'Update'),
      outcomesOf: compileOutcomes(endpoint),
      decided: (name) => endpoint.answers.find(({ response }) => response === name)?.outcome,
      lookup: compileLookup(endpoint, api),
      proofs,
    }
    this.#statusOnly = goesByStatus(endpoint)
    const scope = scopeOf(endpoint, api)
    // Routes whose paths start alike, up to their first placeholder, may reach the same record.
    const starts = OPERATIONS.map((operation) =>
      requestShapeOf(endpoint, operation).template.replace(/\/*([{?].*)?$/s, ''),
    )
    this.plan = {
      maxRows: batch?.maxRows ?? 1,
      addresses: [...new Set(starts)].map((start) => api.baseUrl + start),
      rowResults,
      placement: placementOf(endpoint, api.baseUrl),
      ...(assignsIds && { idSpace: scope }),
      ...(batch && { maxBytes, ...this.#batching() }),
    }
  }

  #batching(): Pick<Plan, 'bytesOf' | 'batchKey'> {
    const { render, assignsIds } = this.#compiled
    const tryRender = (write: Write): Rendered | undefined => {
      const known = this.#rendered.get(write)
      if (known) return known
      if (this.#rendered.size > this.plan.maxRows) this.#rendered = new Map()
      try {
        // The hub adds assigned ids later, to a copy of the write, and that copy is what is sent.
        const rendered = render(assignsIds ? { ...write, assignedId: SOME_ID } : write, write.op)
        this.#rendered.set(write, rendered)
        return rendered
      } catch {
        // It goes alone, and is rejected when it is written.
        return undefined
      }
    }
    let last = { table: '', group: '', key: '' }
    return {
      bytesOf(write) {
        const rendered = tryRender(write)
        return rendered ? bytesOf(rendered) : 1
      },
      batchKey(write) {
        const rendered = tryRender(write)
        const group = rendered && groupOf(rendered)
        if (!group) return `alone ${write.source} ${write.id}`
        // The hub compares the keys, which is quickest where they are the very same string.
        if (group !== last.group || write.table !== last.table)
          last = { table: write.table, group, key: write.table + group }
        return last.key
      },
    }
  }

  write(writes: readonly Write[], context: WriteContext, unread: UnreadResponses): Promise<Written> {
    const isOnTrial = this.#compiled.proofs[(writes[0] as Write).op]?.hasWorked === false
    const isPlain = writes.length === 1 && !this.plan.rowResults && unread.isEmpty && !isOnTrial
    return isPlain ? this.#writeOne(writes, context, unread) : this.#attempt(writes, context, unread)
  }

  /** Most writes are one row that its first response delivers, and need nothing of what an Attempt keeps. */
  async #writeOne(writes: readonly Write[], context: WriteContext, unread: UnreadResponses): Promise<Written> {
    const write = writes[0] as Write
    const rows = [this.#compiled.render(write, write.op)]
    const call = callOf(rows, write.position, this.#statusOnly)
    const exchange = await this.#compiled.api.send(call, context.signal, context)
    if (this.#classOf(rows, exchange) === 'delivered') return { status: exchange.response.status }
    return this.#attempt(writes, context, unread, exchange)
  }

  async #attempt(
    writes: readonly Write[],
    context: WriteContext,
    unread: UnreadResponses,
    first?: Exchange,
  ): Promise<Written> {
    const running = new Attempt(this.#compiled, unread, context, first).run(writes)
    if (this.#rendered.size > 0) this.#rendered = new Map()
    const results = await running
    if (this.plan.rowResults) return results
    const failed = results.find(({ error }) => error)
    if (failed) throw failed.error
    return { status: results[0]?.status }
  }

  #classOf(rows: readonly Rendered[], { response, tokenExpired }: Exchange): Outcome['class'] {
    if (tokenExpired) return 'retry'
    const { verb, batch } = (rows[0] as Rendered).shape
    return (this.#compiled.outcomesOf({ method: verb, isBatch: batch !== undefined, rows }, response)[0] as Outcome)
      .class
  }

  /** Pure. One row's request, and what its response would mean. Throws `rejected` for a row that can't be rendered. */
  single(write: Write): { call: ApiCall; classify(exchange: Exchange): Outcome['class'] } {
    const rows = [this.#compiled.render(write, write.op)]
    return { call: callOf(rows, write.position), classify: (exchange) => this.#classOf(rows, exchange) }
  }
}
