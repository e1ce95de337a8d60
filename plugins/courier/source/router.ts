import FindMyWay from 'find-my-way'
import { type TableId, tableId } from '../../../sdk/index.js'
import { basePathOf, type InboundEndpoint, isBulk, keyOf, pathOf, type Served } from '../definitions/inbound.js'
import { type Bind, compileBind } from './bind.js'
import { Problem } from './problem.js'
import { type Reply, replyOf } from './replies.js'
import type { InboundRequest } from './request.js'
import type { RequestHead } from './senders/claims.js'
import { compileBatch, Sender } from './senders/sender.js'
import { compileSql, type RunSql } from './sql-endpoint.js'
import { compileWhen, NOT_ONE_OBJECT } from './when.js'

export interface CompiledEndpoint {
  readonly definition: InboundEndpoint
  readonly table: TableId
  /** Whether its rows are keyed by `_seq`. */
  readonly numbered: boolean
  readonly takes: (request: InboundRequest) => boolean
  readonly bind: Bind
  readonly bulk: boolean
  /** It takes `multipart/form-data`. */
  readonly takesParts: boolean
  readonly reply: Reply | undefined
  /** Set for a SQL endpoint. */
  readonly runSql: RunSql | undefined
}

/** One verb and path, with the endpoints that share it. The route of `openapi.json` has none. */
export interface EndpointGroup {
  readonly served: Served
  /** Set where requests are signed. */
  readonly sender: Sender | undefined
  readonly endpoints: CompiledEndpoint[]
}

const VERBS = ['GET', 'HEAD', 'POST', 'PUT', 'PATCH', 'DELETE'] as const

function compileEndpoint({ collection }: Served, definition: InboundEndpoint): CompiledEndpoint {
  return {
    definition,
    table: tableId({ schema: collection.name, name: definition.name }),
    numbered: keyOf(definition).length === 0,
    takes: compileWhen(definition),
    bind: compileBind(definition, compileBatch(collection, definition)),
    bulk: isBulk(definition),
    takesParts: definition.bodyType === 'CSV' || definition.bodyType === 'FORM_URLENCODED',
    reply: definition.respond && replyOf(definition.respond),
    runSql: definition.table && compileSql(definition, definition.table),
  }
}

/** The first endpoint that takes the request. One that can't read the body leaves it to the next, which may read another kind. */
export function endpointFor({ endpoints }: EndpointGroup, request: InboundRequest): CompiledEndpoint | undefined {
  let unreadable: unknown
  let wasRead = false
  for (const endpoint of endpoints) {
    try {
      if (endpoint.takes(request)) return endpoint
      wasRead ||= endpoint.definition.when?.field !== undefined
    } catch (error) {
      unreadable ??= error
    }
  }
  if (unreadable && (!wasRead || unreadable === NOT_ONE_OBJECT)) throw unreadable
  return undefined
}

/** The definitions, compiled once for each change to them. */
export class Router {
  readonly prefix: string
  readonly endpoints = new Map<TableId, CompiledEndpoint>()
  /** The collections that take signed requests. */
  readonly #signed: { readonly name: string; readonly base: string; readonly sender: Sender }[] = []
  readonly #router = FindMyWay({
    ignoreTrailingSlash: true,
    maxParamLength: Number.POSITIVE_INFINITY,
    querystringParser: (text: string) => text,
    onBadUrl() {
      throw new Problem('BAD_URL', "The path's percent-encoding is not valid UTF-8.")
    },
  })

  constructor(
    readonly served: readonly Served[],
    prefix = '',
  ) {
    this.prefix = `/${prefix}`.replace(/^\/+/, '/').replace(/\/$/, '')
    const router = new Map<string, EndpointGroup>()
    for (const item of served) {
      const base = `${this.prefix}/${basePathOf(item.collection)}`
      const sender = item.collection.verify && new Sender(item.collection.verify)
      if (sender) this.#signed.push({ name: item.collection.name, base, sender })
      this.#router.on('GET', `${base}/openapi.json`, () => {}, { served: item, sender: undefined, endpoints: [] })
      for (const endpoint of item.endpoints) {
        let count = 0
        const pattern =
          base +
          pathOf(endpoint)
            .replaceAll(':', '::')
            .replace(/\{[^{}]*\}/g, () => `:p${count++}`)
        const known = router.get(`${endpoint.httpVerb} ${pattern}`)
        const group = known ?? { served: item, sender, endpoints: [] }
        const compiled = compileEndpoint(item, endpoint)
        group.endpoints.push(compiled)
        this.endpoints.set(compiled.table, compiled)
        router.set(`${endpoint.httpVerb} ${pattern}`, group)
        const greets = sender?.scheme.openHandshake?.verb === 'GET' && pathOf(endpoint) !== '/openapi.json'
        if (!known) this.#router.on(greets ? [endpoint.httpVerb, 'GET'] : endpoint.httpVerb, pattern, () => {}, group)
      }
    }
  }

  /** Throws a Problem for a request that no route takes. */
  match(verb: string, url: string): { group: EndpointGroup; pathValues: string[]; query: string } {
    const found = this.#find(verb, url)
    if (found) {
      const mark = url.indexOf('?')
      return {
        group: found.store,
        pathValues: Object.values(found.params) as string[],
        query: mark < 0 ? '' : url.slice(mark + 1),
      }
    }
    const allow = VERBS.filter((other) => this.#find(other, url)).join(', ')
    if (allow) throw new Problem('METHOD_NOT_ALLOWED', `This path takes ${allow}.`, { allow })
    throw new Problem('NOT_FOUND', 'No endpoint has this path.')
  }

  /** The collection that a request with no route was meant for: one whose signature it claims, and best one with its base path. */
  meantFor(head: RequestHead): string | undefined {
    const claimed = this.#signed.filter(({ sender }) => sender.isClaimedBy(head))
    return (claimed.find(({ base }) => `${head.url}/`.startsWith(`${base}/`)) ?? claimed[0])?.name
  }

  #find(verb: string, url: string): FindMyWay.FindResult<FindMyWay.HTTPVersion.V1> | null {
    const found = this.#router.find((verb === 'HEAD' ? 'GET' : verb) as FindMyWay.HTTPMethod, url)
    // For a bad URL the router returns a handler that reports it.
    if (found && !found.store) (found.handler as () => void)()
    return found
  }
}
