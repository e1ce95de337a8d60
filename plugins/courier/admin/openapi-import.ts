import { invalid, type Resource } from '../../../sdk/index.js'
import { errorMessage, readSettings, suggest } from '../../../sdk/kit/index.js'
import { type OutboundCollection, type OutboundEndpoint, outboundEndpointSchema } from '../definitions/outbound.js'
import { checkOutboundEndpoint } from '../target/validate.js'
import { urlError } from '../target/validate-collection.js'
import { authOf } from './openapi-auth.js'
import { type Draft, identityOf, routedEndpoint, routesOf, singleEndpoint } from './openapi-endpoints.js'
import { type Listed, labelOf, type Request, readRequest, readResponse } from './openapi-operations.js'
import { type JsonNode, listOf, nodeOf, Schemas } from './openapi-schemas.js'

export interface Choices {
  readonly name?: string | undefined
  readonly baseUrl?: string | undefined
  /** Operations by `operationId`, path or `VERB path`, each with `*`. Default: all. */
  readonly only?: readonly string[] | undefined
}

export interface Import {
  /** One for each server, the main one first. */
  readonly collections: OutboundCollection[]
  readonly endpoints: OutboundEndpoint[]
  /** Each imported operation, and the endpoint that it has become. */
  readonly operations: { readonly operation: string; readonly id: string; readonly endpoint: string }[]
  /** What was left out or is left to do. */
  readonly notes: string[]
}

const WRITING_VERBS = ['POST', 'PUT', 'PATCH', 'DELETE']
const READING_VERBS = ['GET', 'HEAD', 'OPTIONS', 'TRACE']

const slug = (text: string): string =>
  text
    .replace(/[^\w-]+/g, '-')
    .replace(/^-|-$/g, '')
    .slice(0, 100)

/** Pure. An OpenAPI 3.0 or 3.1 document as outbound collections. */
export function fromOpenApi(document: unknown, chosen: Choices): Import {
  const root = nodeOf(document)
  if (!/^3(\.|$)/.test(String(root.openapi)))
    throw invalid('This is not an API description: it has neither "openapi: 3.x" nor "swagger: 2.0".')
  return new Importer(root, chosen).run()
}

class Importer {
  readonly #schemas: Schemas
  readonly #result: Import = { collections: [], endpoints: [], operations: [], notes: [] }

  constructor(
    private readonly root: JsonNode,
    private readonly chosen: Choices,
  ) {
    this.#schemas = new Schemas(root)
  }

  run(): Import {
    const { root, chosen } = this
    const name = chosen.name ?? (slug(String(nodeOf(root.info).title ?? '')).toLowerCase() || 'imported')
    const main = serverUrl(root.servers)
    const servers = new Map<string, Listed[]>()
    for (const listed of this.#chosenOperations()) {
      const own = serverUrl(listed.node.servers) || serverUrl(listed.item.servers) || main
      const url = own.startsWith('/') && URL.canParse(own, main) ? new URL(own, main).href : own
      if (!servers.get(url)?.push(listed)) servers.set(url, [listed])
    }
    const first = servers.has(main) || servers.size === 0 ? main : String([...servers.keys()][0])
    const baseUrl = chosen.baseUrl ?? first
    if (urlError(baseUrl, false))
      throw invalid('The document names no server with a whole http or https URL. Give the base URL.')
    this.#addCollection(name, baseUrl, servers.get(first) ?? [])
    for (const [url, operations] of servers) {
      if (url === first) continue
      // A base URL that is given may be a sandbox's, and its credential must not go to the document's other servers.
      if (chosen.baseUrl === undefined && !urlError(url, false)) {
        this.#addCollection(`${name}-${this.#result.collections.length + 1}`, url, operations)
      } else {
        for (const listed of operations)
          this.#result.notes.push(
            `${labelOf(listed)} was left out: it has its own server, ${url}. Import it apart, with --only and --base-url.`,
          )
      }
    }
    if (root.webhooks && !chosen.only)
      this.#result.notes.push('"webhooks" were left out: the API sends those, so they belong in an inbound collection.')
    return { ...this.#result, notes: [...new Set(this.#result.notes)] }
  }

  #attempt<T>(subject: string, task: () => T, outcome = 'was left out'): T[] {
    try {
      this.#schemas.startOperation()
      return [task()]
    } catch (error) {
      this.#result.notes.push(`${subject} ${outcome}: ${errorMessage(error).replace(/\.$/, '')}.`)
      return []
    }
  }

  #chosenOperations(): Listed[] {
    const all = Object.entries(nodeOf(this.root.paths)).flatMap(([path, given]) =>
      this.#attempt(path, () => this.#schemas.resolve(given)).flatMap((item) =>
        [...READING_VERBS, ...WRITING_VERBS].flatMap((verb): Listed[] => {
          const node = nodeOf(item[verb.toLowerCase()])
          const name = slug(String(node.operationId ?? `${verb.toLowerCase()} ${path}`)) || verb
          return item[verb.toLowerCase()] ? [{ verb, path, name, item, node }] : []
        }),
      ),
    )
    const matches = this.chosen.only?.flatMap((pattern) => {
      const found = all.filter((one) =>
        [one.name, String(one.node.operationId), one.path, labelOf(one)].some((text) => fits(pattern, text)),
      )
      if (found.length > 0) return found
      throw invalid(
        `No operation matches "${pattern}".${suggest(
          pattern,
          all.map(({ name }) => name),
        )} --list shows them.`,
      )
    })
    const wanted = all.filter((one) => matches?.includes(one) ?? true)
    const reading = wanted.filter(({ verb }) => READING_VERBS.includes(verb))
    if (reading.length > 0)
      this.#result.notes.push(`Each of these was left out, since it only reads: ${reading.map(labelOf).join(', ')}.`)
    return wanted.filter(({ verb }) => WRITING_VERBS.includes(verb))
  }

  #addCollection(name: string, baseUrl: string, operations: readonly Listed[]): void {
    const { collections, endpoints, notes } = this.#result
    const security = operations.map(({ node }) => node.security ?? this.root.security)
    this.#schemas.startOperation()
    const auth = authOf(this.root, this.#schemas, baseUrl, security, notes)
    const collection = { name, baseUrl, ...(auth && { auth }) }
    if (collections.push(collection) > 1)
      notes.push(`The operations of the server ${baseUrl} are in the collection "${name}".`)
    const taken = new Set<string>()
    const add = (draft: Draft, parts: readonly Request[]): void => {
      while (taken.has(draft.name.toLowerCase())) draft.name += '_'
      endpoints.push(
        checked({ ...draft, collectionId: name }, { kind: 'outbound-collection', id: name, value: collection }),
      )
      taken.add(draft.name.toLowerCase())
      for (const part of parts)
        this.#result.operations.push({ operation: labelOf(part), id: part.name, endpoint: `${name}.${draft.name}` })
    }

    const requests = operations.flatMap((listed) =>
      this.#attempt(labelOf(listed), () =>
        readRequest(this.#schemas, listed, (note) => notes.push(`${labelOf(listed)}: ${note}.`)),
      ),
    )
    const left = new Set(requests)
    for (const create of requests) {
      const routes = left.has(create) && routesOf(create, [...left])
      if (!routes) continue
      const { Insert, Update, Delete, unused } = routes
      const parts = [Insert, Update, ...(Delete ? [Delete] : [])]
      const join = (): void => {
        const identity = identityOf(routes, readResponse(this.#schemas, Insert))
        if (!identity) throw new Error("the document doesn't say where a new record's id comes from")
        add(routedEndpoint(resourceName(Insert.path, taken), routes, identity), parts)
        for (const part of [...parts, ...unused]) left.delete(part)
        for (const other of unused)
          notes.push(`${labelOf(other)} was left out: ${Update.verb} sends the Updates. --only can choose it.`)
      }
      this.#attempt(parts.map(labelOf).join(', '), join, 'stay separate endpoints')
    }
    for (const request of left) this.#attempt(labelOf(request), () => add(singleEndpoint(request), [request]))
  }
}

/** Only `*` is special. */
function fits(pattern: string, text: string): boolean {
  const [start = '', ...rest] = pattern.trim().toLowerCase().split('*')
  const [lower, end] = [text.toLowerCase(), rest.pop()]
  if (end === undefined || !lower.startsWith(start)) return lower === start
  let reached = start.length
  for (const part of rest) {
    const found = lower.indexOf(part, reached)
    if (found < 0) return false
    reached = found + part.length
  }
  return lower.slice(reached).endsWith(end)
}

/** The path's last fixed segment, or as many as it takes to be distinct. */
function resourceName(path: string, taken: ReadonlySet<string>): string {
  const segments = path
    .replace(/\.json$/, '')
    .split('/')
    .filter((segment) => segment !== '' && !segment.includes('{'))
  const names = segments.map((_, index) => slug(segments.slice(-1 - index).join('-')))
  return names.find((name) => name && !taken.has(name.toLowerCase())) ?? (names.at(-1) || 'records')
}

function checked(draft: object, parent: Resource): OutboundEndpoint {
  const { value, errors } = readSettings(outboundEndpointSchema, draft, '.')
  const resource = { kind: 'outbound-endpoint', id: '', value: value as OutboundEndpoint }
  const [error] = errors.length > 0 ? errors : checkOutboundEndpoint(resource, { resources: [parent] })
  if (error) throw new Error(error.message)
  return resource.value
}

function serverUrl(servers: unknown): string {
  const { url = '', variables } = nodeOf(listOf(servers)[0])
  return String(url)
    .replace(/\{([^{}]+)\}/g, (whole, name) => String(nodeOf(nodeOf(variables)[name]).default ?? whole))
    .replace(/(?<=.)\/$/, '')
}
