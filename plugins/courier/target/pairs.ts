import type { Value } from '../../../sdk/index.js'
import { isJsonObject, type Json, parseJson, plainText } from '../../http/json.js'
import { wireName } from '../definitions/common.js'
import type { OutboundBinding } from '../definitions/outbound.js'
import { invalidValue, wellFormedText, wireJson } from './values.js'

const scalarText = (value: Json): string => (value === null ? '' : plainText(value))

function nested(name: string, value: Json): [string, string][] {
  if (!Array.isArray(value) && !isJsonObject(value)) return [[name, scalarText(value)]]
  return Object.entries(value).flatMap(([key, item]) => nested(`${name}[${key}]`, item as Json))
}

/** Pure. A value's encoded `name=value` pairs in a query or a form, in the binding's `style`. */
export function pairsOf(bound: OutboundBinding, value: Value): string[] {
  const { style, type } = bound
  const name = style === 'deepObject' ? wireName(bound).replace(/\.([^.[]+)/g, '[$1]') : wireName(bound)
  const encode = (text: string): string => {
    if (!text.isWellFormed()) throw invalidValue(bound, 'the value holds half of a surrogate pair.')
    return encodeURIComponent(text)
  }
  const pair = ([key, text]: [string, string]): string => `${encode(key)}=${encode(text)}`
  if (value === null) return [pair([name, ''])]
  if (!style || (type !== 'JSON' && !Array.isArray(value))) return [pair([name, wellFormedText(bound, value)])]

  const json = parsed(bound, wireJson(bound, value))
  if (style === 'deepObject') return nested(name, json).map(pair)
  if (isJsonObject(json)) throw invalidValue(bound, `the style ${style} takes no object. Use deepObject.`)
  const texts = (Array.isArray(json) ? json : [json]).map(scalarText)
  return style === 'repeat'
    ? texts.map((text) => pair([name, text]))
    : [`${encode(name)}=${texts.map(encode).join(',')}`]
}

function parsed(bound: OutboundBinding, text: string): Json {
  try {
    return parseJson(text)
  } catch {
    throw invalidValue(bound, 'the value nests too deeply, or has a key twice.')
  }
}
