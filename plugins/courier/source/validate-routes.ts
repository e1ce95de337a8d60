import type { Fault } from '../../../sdk/index.js'
import { HEADER_NAME } from '../../http/headers.js'
import { placeholdersOf, wireName } from '../definitions/common.js'
import { bodyTypeOf, type InboundCollection, type InboundEndpoint, isBulk, pathOf } from '../definitions/inbound.js'
import { withSenderDefaults } from './senders/sender.js'

export function* pathErrors(endpoint: InboundEndpoint): Generator<Fault> {
  const path = pathOf(endpoint)
  const odd = path
    .split('/')
    .slice(1)
    .find((segment) => !/^(?:\{[^{}]+\}|(?!\.\.?$)[^{}*?#%()\\\s]+)$/.test(segment))
  if (odd !== undefined) {
    yield { path: ['path'], message: `the path segment "${odd}" must be plain text or one whole {placeholder}.` }
    return
  }
  const placeholders = placeholdersOf(path)
  const bound = endpoint.bindings.filter(({ location }) => location === 'PATH').map(wireName)
  for (const [index, name] of placeholders.entries()) {
    if (placeholders.indexOf(name) < index)
      yield { path: ['path'], message: `{${name}} appears twice in the path. Rename one.` }
    else if (!bound.includes(name) && !endpoint.table) {
      yield { path: ['path'], message: `{${name}} has no PATH binding. Add { name: ${name}, location: PATH }.` }
    }
  }
  for (const name of bound.filter((name) => !placeholders.includes(name))) {
    yield { path: ['path'], message: `the PATH binding "${name}" has no {${name}} in the path.` }
  }
}

/** `sharing` are the endpoints before it on its route. */
export function* routingErrors(
  endpoint: InboundEndpoint,
  parent: InboundCollection | undefined,
  sharing: readonly InboundEndpoint[],
  stored: boolean,
): Generator<Fault> {
  const { when, httpVerb } = endpoint
  const body = bodyTypeOf(endpoint)
  if (endpoint.bulk && body !== 'JSON' && body !== 'CSV')
    yield { path: ['bulk'], message: '"bulk" needs a JSON or CSV body.' }
  if (when && (when.header === undefined) === (when.field === undefined)) {
    yield { path: ['when'], message: '"when" takes either "header" or "field".' }
  } else if (when?.header !== undefined && !HEADER_NAME.test(when.header)) {
    yield { path: ['when', 'header'], message: `"${when.header}" is not a header name.` }
  } else if (when?.field !== undefined && (body === 'NONE' || isBulk(endpoint))) {
    yield {
      path: ['when'],
      message: '"when.field" needs a body that holds one row. Use "when.header", or a "filter" on each entity.',
    }
  }

  if (!stored)
    yield* shadowErrors(
      endpoint,
      sharing.map((other) => (parent ? withSenderDefaults(parent, other) : other)),
    )
  const conflicting = sharing.find((other) => !(when && other.when))
  if (conflicting) {
    yield {
      path: ['path'],
      message: `"${conflicting.name}" takes ${httpVerb} ${pathOf(conflicting)} too. Change the path, or give each a "when".`,
    }
  }
  if (httpVerb === 'GET' && pathOf(endpoint) === '/openapi.json')
    yield { path: ['path'], message: "that path is reserved for the collection's OpenAPI document. Choose another." }
  if (parent?.verify && (httpVerb !== 'POST' || endpoint.table)) {
    yield {
      path: ['httpVerb'],
      message: 'a signature doesn\'t cover the verb, so a collection with "verify" takes POST only, and no "table".',
    }
  }
}

const valuesOf = ({ when }: InboundEndpoint): string[] => [when?.equals ?? []].flat().map(String)

function subjectOf(endpoint: InboundEndpoint): string {
  const { header, field } = endpoint.when ?? {}
  return header === undefined ? `${bodyTypeOf(endpoint)} ${field}` : `header ${header.toLowerCase()}`
}

/** `earlier` are the endpoints before it on its route. The first match takes a request, so they may leave it none. */
function* shadowErrors(endpoint: InboundEndpoint, earlier: readonly InboundEndpoint[]): Generator<Fault> {
  if (!endpoint.when) return
  const rivals = earlier.filter((other) => subjectOf(other) === subjectOf(endpoint))
  const takers = valuesOf(endpoint).map((value) => rivals.find((other) => valuesOf(other).includes(value))?.name)
  if (takers.includes(undefined)) return
  yield {
    path: ['when'],
    message: `it would never get a request, since "${[...new Set(takers)].join('" and "')}" before it on the route takes all that its "when" matches. Change a "when", or give the one endpoint several entities.`,
  }
}
