import type { ExampleRequest } from '../../../sdk/index.js'
import { jsonLayout } from '../../http/json-layout.js'
import { WHOLE_BODY, wireName } from '../definitions/common.js'
import { DEFAULT_SIZES, DEFAULT_TIMESTAMP_FORMAT } from '../definitions/defaults.js'
import {
  basePathOf,
  bodyTypeOf,
  type InboundBinding,
  type InboundCollection,
  type InboundEndpoint,
  pathOf,
} from '../definitions/inbound.js'

/** A value that fits the binding, as text. */
export function sampleText(bound: InboundBinding): string {
  const { type, name, maxLength, precision, scale, format, location } = { ...DEFAULT_SIZES, ...bound }
  switch (type) {
    case 'NUMBER':
      if (precision === scale) return '0'
      return location === 'BODY' && scale >= 2 && !/id$/i.test(name) ? '9.99' : '1'
    case 'FLOAT':
      return '1.5'
    case 'BOOLEAN':
      return 'true'
    case 'JSON':
      return '{}'
    case 'TIMESTAMP':
      return { rfc3339: '2030-01-31T12:00:00Z', epochSeconds: '1896091200', epochMillis: '1896091200000' }[
        format ?? DEFAULT_TIMESTAMP_FORMAT
      ]
    default:
      return (/e-?mail/i.test(name) ? 'ada@example.com' : 'example').slice(0, maxLength)
  }
}

/** A request that the endpoint would accept. `root` is the listener's URL with any prefix. */
export function sampleRequest(root: string, collection: InboundCollection, endpoint: InboundEndpoint): ExampleRequest {
  const { when, operationBinding } = endpoint
  const chosen = when && String([when.equals].flat()[0])
  const values = (location: InboundBinding['location']): Map<string, { text: string; bare: boolean }> => {
    const bindings = endpoint.bindings.filter((bound) => bound.location === location && wireName(bound) !== WHOLE_BODY)
    const entries = new Map(
      bindings.map((bound) => {
        const text = bound.name === operationBinding ? 'Insert' : sampleText(bound)
        const name = location === 'HEADER' ? wireName(bound).toLowerCase() : wireName(bound)
        return [name, { text, bare: ['NUMBER', 'FLOAT', 'BOOLEAN', 'JSON'].includes(bound.type) }]
      }),
    )
    const decider = location === 'HEADER' ? when?.header?.toLowerCase() : location === 'BODY' ? when?.field : undefined
    if (decider !== undefined && chosen !== undefined) entries.set(decider, { text: chosen, bare: false })
    return entries
  }
  const pairs = (location: InboundBinding['location']): [string, string][] =>
    [...values(location)].map(([name, { text }]) => [name, text])

  const path = pathOf(endpoint).replace(/\{([^{}]*)\}/g, (_, name) =>
    encodeURIComponent(values('PATH').get(name)?.text ?? '1'),
  )
  const query = String(new URLSearchParams(pairs('QUERY')))
  const inBody = values('BODY')
  const fields = [...inBody].filter(([name]) => ![...inBody.keys()].some((other) => other.startsWith(`${name}.`)))
  const json = (): string =>
    jsonLayout(fields.map(([name]) => name))(fields.map(([, { text, bare }]) => (bare ? text : JSON.stringify(text))))
  const csv = (): string => {
    const { delimiter = ',', skipLines = 0, decimal = '.' } = endpoint.csv ?? {}
    const lines = [
      [...inBody.keys()],
      [...inBody.values()].map(({ text, bare }) => (bare ? text.replace('.', decimal) : text)),
    ]
    const cell = (text: string): string => (/[^\w.@:{}-]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text)
    return '\n'.repeat(skipLines) + lines.map((cells) => `${cells.map(cell).join(delimiter) || 'example'}\n`).join('')
  }
  const bodies = {
    JSON: json,
    CSV: csv,
    FORM_URLENCODED: () => String(new URLSearchParams(pairs('BODY'))),
    NONE: () => undefined,
  }
  return {
    collection: collection.name,
    method: endpoint.httpVerb,
    url: `${root}/${basePathOf(collection)}${path}${query && `?${query}`}`,
    headers: Object.fromEntries(pairs('HEADER')),
    body: bodies[bodyTypeOf(endpoint)](),
  }
}
