import { rejected, type Value } from '../../../sdk/index.js'
import { plainDecimal, valueBoolean, valueText } from '../../../sdk/kit/index.js'
import { isJsonDecimal } from '../../http/json.js'
import type { OutboundBinding } from '../definitions/outbound.js'

type Present = Exclude<Value, null>

const NEEDS_NO_ESCAPE = /^[ !#-[\]-~]*$/

/** The value is not quoted: rows hold personal data, and this goes to the log. */
export function invalidValue({ name }: OutboundBinding, why: string): Error {
  return rejected(`binding "${name}": ${why}`)
}

/** A value as text, for a path, query, form or header. */
export function wireText(bound: OutboundBinding, value: Present): string {
  if (Array.isArray(value)) return wireJson(bound, value)
  const text = valueText(value)
  switch (bound.type) {
    case 'NUMBER':
    case 'FLOAT': {
      const plain = isJsonDecimal(text) ? text : value instanceof Uint8Array ? undefined : plainDecimal(text)
      if (plain === undefined) throw invalidValue(bound, 'the value is not a finite number.')
      return plain
    }
    case 'BOOLEAN': {
      if (typeof value === 'boolean') return text
      const truth = valueBoolean(value)
      if (truth === undefined) throw invalidValue(bound, 'the value is not true, false, 1, 0, t or f.')
      return String(truth)
    }
    case 'JSON':
      try {
        JSON.parse(text)
      } catch {
        throw invalidValue(bound, 'the value is not JSON. Use the type STRING to send it as text.')
      }
      // Only white space can hold a line break, and NDJSON has no room for one.
      return text.replace(/[\r\n]+/g, ' ')
    case 'TIMESTAMP':
      return text[10] !== ' ' ? text : text.replace(/^(\d{4}-\d\d-\d\d) (?=\d)/, '$1T')
    default:
      return text
  }
}

/** As `wireText`, for text that is to be percent-encoded. */
export function wellFormedText(bound: OutboundBinding, value: Present): string {
  const text = wireText(bound, value)
  if (!text.isWellFormed()) throw invalidValue(bound, 'the value holds half of a surrogate pair.')
  return text
}

/** A value as JSON text. */
export function wireJson(bound: OutboundBinding, value: Value): string {
  if (value === null) return 'null'
  if (Array.isArray(value)) return `[${value.map((item) => wireJson(bound, item)).join(',')}]`
  const text = wireText(bound, value)
  if (bound.type !== 'STRING' && bound.type !== 'TEXT' && bound.type !== 'TIMESTAMP') return text
  return NEEDS_NO_ESCAPE.test(text) ? `"${text}"` : JSON.stringify(text)
}
