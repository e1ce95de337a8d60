import { isDeepStrictEqual } from 'node:util'
import { invalid } from '../../sdk/index.js'
import { suggest } from '../../sdk/kit/index.js'
import { HEADER_NAME, headerValue, isTransportHeader } from '../http/headers.js'
import { compileUrl, type UrlPlaceholder } from '../http/templates.js'
import type { HttpOperation, Parameter, RequestBuilder, WriterRequest } from './parts.js'

export interface BuilderOptions {
  readonly urlTemplate: string
  readonly verb: string
  /** Default: application/json. */
  readonly contentType?: string | undefined
  /** Sent with every request. A record's own of the same name wins. */
  readonly headers?: Readonly<Record<string, string>> | undefined
}

/** Makes a key or parameter safe for a URL. Several results give a query parameter several times. */
export type Encode = (value: Parameter, name: string) => string[]

type Headers = Readonly<Record<string, string>>

const VERBS = { get: 'GET', post: 'POST', put: 'PUT', update: 'PUT', patch: 'PATCH', delete: 'DELETE' }

export const encodeText: Encode = (value, name) =>
  (Array.isArray(value) ? value : [value]).map((item) => {
    if (typeof item !== 'string') throw new Error(`"${name}" must be text.`)
    return encodeURIComponent(item)
  })

export function lookUpVerb<T>(verb: string, known: Readonly<Record<string, T>>): T {
  const name = verb.trim().toLowerCase()
  if (!Object.hasOwn(known, name)) throw invalid(`There is no verb "${verb}".${suggest(name, Object.keys(known))}`)
  return known[name] as T
}

/** Keys are encoded for their place and substituted once. The template's own colons and parentheses stay. */
function compileUrlTemplate(template: string, encode: Encode): (operation: HttpOperation) => string {
  const [, origin, rest = ''] = /^((?:https?|d2):\/\/[^/?#@$]+)([/?][^#]*)?$/i.exec(template.trim()) ?? []
  if (!origin || !URL.canParse(origin)) {
    throw invalid(
      '"urlTemplate" must be an http, https or d2 URL, with no user, password or placeholder before its path.',
    )
  }
  const placeholder = (name: string): UrlPlaceholder<HttpOperation> => ({
    read({ keys = {} }) {
      if (!Object.hasOwn(keys, name)) throw new Error(`The key "${name}" is missing.`)
      const [text, another] = encode(keys[name] as Parameter, name)
      if (text === undefined || another !== undefined) throw new Error(`The key "${name}" must be one value.`)
      return text
    },
    unsafeInPath: () => new Error(`The key "${name}" can't be empty, "." or ".." in a path.`),
  })
  const pathOf = compileUrl<HttpOperation>(
    rest.split(/\$\{([^}]+)\}/).map((part, index) => (index % 2 === 0 ? part : placeholder(part))),
    ({ queryParams }) => {
      const pairs: string[] = []
      for (const [name, value] of queryParams ? Object.entries(queryParams) : []) {
        for (const text of encode(value, name)) pairs.push(`${encodeURIComponent(name)}=${text}`)
      }
      return pairs
    },
  )
  return (operation) => origin + pathOf(operation)
}

/** Builds one request from one record. */
export function compileRequest(
  options: BuilderOptions,
  method: string,
  encode: Encode,
): (operation: HttpOperation) => WriterRequest {
  const { urlTemplate, contentType = 'application/json' } = options
  const urlOf = compileUrlTemplate(urlTemplate, encode)
  let common: Headers | undefined
  let typed: Headers | undefined
  return (operation) => {
    const body = operation.body || undefined
    // They are checked at the first record, which then fails as it would for a header of its own.
    common ??= checkedHeaders(options.headers)
    if (body) typed ??= { ...checkedHeaders({ 'content-type': contentType }), ...common }
    const headers = { ...(body ? typed : common), ...(operation.headers && checkedHeaders(operation.headers)) }
    return { method, url: urlOf(operation), headers, body }
  }
}

/** Returns them with their names in lower case. */
function checkedHeaders(given: Headers | undefined): Headers {
  const entries = Object.entries({ ...given }).map(([name, value = '']) => {
    if (!HEADER_NAME.test(name) || isTransportHeader(name))
      throw new Error(`A record can't set the header ${JSON.stringify(name)}.`)
    if (headerValue(value) === undefined)
      throw new Error(`The header ${name} holds a line break or another control character.`)
    return [name.toLowerCase(), value]
  })
  return Object.fromEntries(entries)
}

/** One request for each record. */
export function plainBuilder(options: BuilderOptions): RequestBuilder {
  const requestOf = compileRequest(options, lookUpVerb(options.verb, VERBS), encodeText)
  return { build: ([first]) => ({ request: requestOf(first), count: 1 }) }
}

/** Sends the JSON bodies of up to `batchSize` queued records with the same URL and headers as one array. It never waits to fill. */
export function jsonArrayBuilder(options: BuilderOptions & { readonly batchSize: number }): RequestBuilder {
  const requestOf = compileRequest(options, lookUpVerb(options.verb, VERBS), encodeText)
  return {
    build(queued) {
      const [first] = queued
      if (parsedBody(first) === undefined) throw new Error("The body is not JSON, so it can't go into an array.")
      const joins = (other: HttpOperation): boolean =>
        isDeepStrictEqual({ ...other, body: '' }, { ...first, body: '' }) && parsedBody(other) !== undefined
      const candidates = queued.slice(0, options.batchSize)
      const cut = candidates.findIndex((other) => !joins(other))
      const taken = cut < 0 ? candidates : candidates.slice(0, cut)
      return { request: requestOf({ ...first, body: `[${taken.map(({ body }) => body)}]` }), count: taken.length }
    },
  }
}

/** Only to see what the body is. It is sent as it was written, with every digit. */
export function parsedBody({ body = '' }: HttpOperation): unknown {
  try {
    return JSON.parse(body)
  } catch {
    return undefined
  }
}
