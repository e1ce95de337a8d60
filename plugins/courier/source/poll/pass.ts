import { hash } from 'node:crypto'
import { columnValue, type Host, type Row, type TableId, tableId } from '../../../../sdk/index.js'
import { errorMessage } from '../../../../sdk/kit/index.js'
import type { Json } from '../../../http/json.js'
import { wireName } from '../../definitions/common.js'
import { type InboundCollection, keyOf } from '../../definitions/inbound.js'
import type { Queue } from '../../queue/queue.js'
import { encodeRow } from '../../queue/rows.js'
import type { StoredNames } from '../../queue/stored-names.js'
import { compileBind } from '../bind.js'
import { digestOf } from '../dedupe-keys.js'
import { Problem } from '../problem.js'
import { InboundRequest } from '../request.js'
import { Fetcher } from './fetcher.js'
import {
  DeadEnd,
  type FetchedPage,
  firstUrl,
  isPositional,
  itemsOf,
  mayCount,
  nextUrl,
  type PolledEndpoint,
} from './pages.js'
import { advanced, askFrom, completed, epochMsOf, type Pass } from './progress.js'
import { type QueryKeys, queryKeysOf, withoutKeys } from './query-keys.js'
import type { ProgressRecord } from './record.js'
import { refuseFailure, refuseUnreadRest, refuseUnreadStart } from './unread.js'

export interface PollContext {
  readonly host: Host
  readonly queue: Queue
  readonly names: StoredNames
}

const MAX_PAGES = 100_000

/** 96 bits, since one is kept for each item. */
const textDigest = (text: string): string => hash('sha256', text, 'base64url').slice(0, 16)
const shortDigest = (value: unknown): string => textDigest(JSON.stringify(value))

const pick = (
  choose: (a: number, b: number) => number,
  a: number | undefined,
  b: number | undefined,
): number | undefined => (a === undefined || b === undefined ? (a ?? b) : choose(a, b))

/** Reads one endpoint's list, page by page, and queues the items that are new or changed. */
export class PassReader {
  readonly table: TableId
  readonly fetcher: Fetcher
  readonly #keys: QueryKeys
  readonly #keyBindings: readonly string[]

  constructor(
    private readonly context: PollContext,
    private readonly collection: InboundCollection,
    private readonly endpoint: PolledEndpoint,
  ) {
    this.table = tableId({ schema: collection.name, name: endpoint.name })
    this.#keyBindings = keyOf(endpoint)
    this.#keys = queryKeysOf(endpoint.path)
    this.fetcher = new Fetcher(context.host, collection, endpoint.poll, this.#keys)
  }

  /** Changes with whatever decides which items come and what their rows hold, but not with a binding's name. */
  get definition(): string {
    const { bindings, poll } = this.endpoint
    const reads = bindings.map((bound) => [wireName(bound), bound.type, bound.format, bound.defaultValue])
    const since = [bindings.findIndex(({ name }) => name === poll.since?.binding), poll.since?.param, poll.since?.start]
    const key = keyOf(this.endpoint).map((name) => bindings.findIndex((bound) => bound.name === name))
    return digestOf([firstUrl(this.collection, this.endpoint, undefined), poll.items, poll.next, since, key, reads])
  }

  /** Goes on from the stored page, if there is one, to the last. Each page is stored with the URL of the one after it. */
  async run(record: ProgressRecord, signal: AbortSignal): Promise<void> {
    const { poll } = this.endpoint
    const start = withoutKeys(firstUrl(this.collection, this.endpoint, askFrom(record.progress, poll)), this.#keys)
    let pass: Pass = record.progress.pass ?? { url: start, startedAt: Date.now(), pages: 0, items: 0, changed: 0 }
    const seen = new Set<string>()
    for (let isLast = false; !isLast; ) {
      const page = await this.fetcher.fetch(pass.url, signal)
      const { rows, next } = this.#read(page, pass.pages === 0)
      // An API that ignores a page number gives the same items under each URL.
      const [own, following] = isPositional(poll) ? ['', rows.map((row) => this.#keyOf(row))] : [page.url, next]
      if (next !== undefined && seen.add(shortDigest(own)).has(shortDigest(following)))
        throw new DeadEnd(
          this.fetcher.describe(page.url, 'the pages go round in a loop. Correct "poll.next", or give it "more".'),
        )
      if (isPositional(poll)) seen.add(shortDigest(following))
      if (pass.pages >= MAX_PAGES)
        throw new DeadEnd(
          this.fetcher.describe(page.url, `a pass may have ${MAX_PAGES} pages. Ask for larger ones in "path".`),
        )

      const { encoded, items, times } = await this.#compare(rows, record.progress.generation)
      const moved: Pass = {
        url: next ?? page.url,
        startedAt: pass.startedAt,
        apiTime: pass.pages > 0 ? pass.apiTime : Date.parse(page.response.header('date') ?? '') || undefined,
        pages: pass.pages + 1,
        items: pass.items + rows.length,
        changed: pass.changed + encoded.length,
        mayShift: pass.mayShift || (next !== undefined && mayCount(poll)),
        newest: pick(Math.max, pass.newest, times.newest),
        oldestChanged: pick(Math.min, pass.oldestChanged, times.oldestChanged),
      }
      signal.throwIfAborted()
      await record.save(
        (progress) => (next === undefined ? completed(progress, moved, poll, Date.now()) : advanced(progress, moved)),
        encoded,
        items,
      )
      pass = moved
      isLast = next === undefined
    }
  }

  #read(page: FetchedPage, isFirst: boolean): { rows: Row[]; next: string | undefined } {
    const { collection, endpoint } = this
    try {
      const items: readonly Json[] = itemsOf(endpoint.poll, page.body)
      if (items.length === 0) refuseFailure(page.body)
      const bind = compileBind({ ...endpoint, httpVerb: 'POST', bodyType: 'JSON', bulk: true }, () => items)
      const rows = bind(new InboundRequest([], '', {}, Buffer.from('[]')), false).map(({ row }) => row)
      const next = nextUrl(collection, endpoint.poll, page, items)
      if (isFirst) refuseUnreadStart(endpoint.poll, page)
      if (isFirst && next === undefined) refuseUnreadRest(endpoint.poll, page, items.length)
      return { rows, next: next && withoutKeys(next, this.#keys) }
    } catch (error) {
      const why = error instanceof Problem ? error.summary(this.context.host.masks) : errorMessage(error)
      throw new (error instanceof DeadEnd ? DeadEnd : Error)(this.fetcher.describe(page.url, why))
    }
  }

  #keyOf(row: Row): string {
    return `i/${this.table}/${shortDigest(this.#keyBindings.map((name) => columnValue(row, name)))}`
  }

  /** An item that has no digest is an Insert, and one whose digest differs is an Update. */
  async #compare(
    rows: readonly Row[],
    generation: number,
  ): Promise<{ encoded: string[]; items: [string, string][]; times: Pick<Pass, 'newest' | 'oldestChanged'> }> {
    const { queue, names } = this.context
    const keys = rows.map((row) => this.#keyOf(row))
    const known = await queue.storage.readProgress(keys)
    const changed = new Map<string, string>()
    const encoded: string[] = []
    let [newest, oldestChanged]: (number | undefined)[] = []
    for (const [index, row] of rows.entries()) {
      const time = epochMsOf(columnValue(row, this.endpoint.poll.since?.binding ?? ''))
      newest = pick(Math.max, newest, time)
      const json = JSON.stringify(names.stored(this.table, row))
      const key = keys[index] as string
      const [before, digest] = [changed.get(key) ?? known[index], textDigest(`[${generation},${json}]`)]
      if (before === digest) continue
      oldestChanged = pick(Math.min, oldestChanged, time)
      changed.set(key, digest)
      encoded.push(encodeRow(before === undefined ? 'Insert' : 'Update', json, false))
    }
    return { encoded, items: [...changed], times: { newest, oldestChanged } }
  }
}
