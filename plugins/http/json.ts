import { parse } from 'lossless-json'

export const MAX_DEPTH = 64

/** A number as it was written. */
export class JsonNumber {
  constructor(readonly text: string) {}

  /** For `jsonText`, which must hear of a number that a double would write otherwise. */
  toJSON(): number {
    const value = Number(this.text)
    if (String(value) !== this.text) isRewritten = true
    return value
  }
}

let isRewritten = false

export type Json = null | boolean | string | JsonNumber | readonly Json[] | { readonly [key: string]: Json }

const OPTIONS = {
  parseNumber: (text: string) => new JsonNumber(text),
  onDuplicateKey({ key }: { key: string }): never {
    throw new SyntaxError(`"${key.slice(0, 100)}" is given twice, with different values`)
  },
}

/** Parses JSON and keeps every digit. Throws a SyntaxError that says where. */
export function parseJson(text: string): Json {
  const outline = outlineOf(text)
  return parseNatively(text, outline) ?? parseExactly(text, outline)
}

/** Undefined for text that isn't JSON. */
export function tryParseJson(text: string): Json | undefined {
  if (text === '') return undefined
  try {
    return parseJson(text)
  } catch {
    return undefined
  }
}

function parseExactly(text: string, { keys }: Outline): Json {
  const json = parse(text, null, OPTIONS) as Json
  // The parser compares a duplicate key's values only by their members, so it takes `[1]` and `{"0":1}` for the same.
  if (keysIn(json) < keys) parse(withMarkedObjects(text), null, OPTIONS)
  return json
}

function keysIn(json: Json): number {
  if (Array.isArray(json)) return json.reduce((sum, item) => sum + keysIn(item), 0)
  return isJsonObject(json) ? Object.keys(json).length + keysIn(Object.values(json)) : 0
}

/** Gives each object of valid JSON one more member, which no array or number has. */
function withMarkedObjects(text: string): string {
  let inString = false
  return text.replace(/\\.|"|\{\s*\}?/g, (token) => {
    if (token === '"') inString = !inString
    return inString || token[0] !== '{' ? token : `{"\\u0000{":0${token.endsWith('}') ? '}' : ','}`
  })
}

/** What JSON.parse forgets: how each number was written, and how many keys there were. */
interface Outline {
  readonly numbers: string[]
  keys: number
  /** Whether white space stands outside its strings. */
  isSpaced: boolean
}

/** Large documents with their text, where `jsonText` would give that again. Most webhooks are sent so, and kept whole. */
const verbatim = new WeakMap<object, string>()
const LARGE = 1000
/** The only escapes that JSON.stringify may write otherwise. */
const OPTIONAL_ESCAPE = /\\[u/]/

const [QUOTE, BACKSLASH, COLON, MINUS] = [0x22, 0x5c, 0x3a, 0x2d]
const NUMBER = /[\d.eE+-]+/y
const isDigit = (code: number): boolean => code >= 0x30 && code <= 0x39

/** The next quote that has an even number of backslashes before it, or the end of the text. */
function closingQuote(text: string, opening: number): number {
  for (let index = text.indexOf('"', opening + 1); index >= 0; index = text.indexOf('"', index + 1)) {
    let before = index - 1
    while (text.charCodeAt(before) === BACKSLASH) before--
    if ((index - before) % 2 === 1) return index
  }
  return text.length
}

/** Also refuses deep nesting, before anything recurses. */
function outlineOf(text: string): Outline {
  const outline: Outline = { numbers: [], keys: 0, isSpaced: false }
  let depth = 0
  for (let index = 0; index < text.length; index++) {
    const code = text.charCodeAt(index)
    if (code === QUOTE) index = closingQuote(text, index)
    else if (code === COLON) outline.keys++
    else if (code === MINUS || isDigit(code)) {
      NUMBER.lastIndex = index
      NUMBER.test(text)
      outline.numbers.push(text.slice(index, NUMBER.lastIndex))
      index = NUMBER.lastIndex - 1
    } else if (code === 0x5b || code === 0x7b) {
      if (++depth > MAX_DEPTH) throw new SyntaxError(`It nests deeper than ${MAX_DEPTH} levels`)
    } else if (code === 0x5d || code === 0x7d) depth--
    else if (code <= 0x20) outline.isSpaced = true
  }
  return outline
}

/**
 * JSON.parse with the numbers put back, which is faster than the exact parser. That one is left with bad JSON,
 * duplicate keys, and keys that start with a digit, which an object may list out of order.
 */
function parseNatively(text: string, { numbers, keys, isSpaced }: Outline): Json | undefined {
  let [numbersSeen, keysSeen] = [0, 0]
  function restore(value: unknown): unknown {
    if (typeof value === 'number') return new JsonNumber(numbers[numbersSeen++] as string)
    if (typeof value !== 'object' || value === null) return value
    if (Array.isArray(value)) return value.map(restore)
    const fields = value as Record<string, unknown>
    for (const key in fields) {
      if (!isDigit(key.charCodeAt(0))) keysSeen++
      if (typeof fields[key] !== 'string') fields[key] = restore(fields[key])
    }
    return fields
  }
  try {
    const json = restore(JSON.parse(text)) as Json
    if (keysSeen !== keys) return undefined
    if (
      text.length > LARGE &&
      !isSpaced &&
      typeof json === 'object' &&
      !OPTIONAL_ESCAPE.test(text) &&
      text.isWellFormed()
    )
      verbatim.set(json as object, text)
    return json
  } catch {
    return undefined
  }
}

export function isJsonObject(value: Json | undefined): value is { readonly [key: string]: Json } {
  return typeof value === 'object' && value !== null && !(value instanceof JsonNumber) && !Array.isArray(value)
}

export function jsonText(value: Json): string {
  if (value instanceof JsonNumber) return value.text
  const known = verbatim.get(value as object)
  if (known) return known
  isRewritten = false
  const text = JSON.stringify(value)
  return isRewritten ? exactText(value) : text
}

/** A string without its quotes, and any other value as JSON. */
export const plainText = (value: Json): string => (typeof value === 'string' ? value : jsonText(value))

/** Several times slower than JSON.stringify, so it serves only where that would change a number. */
function exactText(value: Json): string {
  if (value instanceof JsonNumber) return value.text
  if (Array.isArray(value)) return `[${value.map(exactText).join(',')}]`
  if (!isJsonObject(value)) return JSON.stringify(value)
  return `{${Object.entries(value)
    .map(([key, item]) => `${JSON.stringify(key)}:${exactText(item)}`)
    .join(',')}}`
}

/** Reads a dotted name as nested fields and array items, or else as one key that holds dots. */
export function fieldReader(name: string): (root: Json) => Json | undefined {
  const child = (parent: Json | undefined, key: string): Json | undefined => {
    if (Array.isArray(parent)) return /^\d+$/.test(key) ? parent[Number(key)] : undefined
    return isJsonObject(parent) && Object.hasOwn(parent, key) ? parent[key] : undefined
  }
  const steps = name.split('.')
  if (steps.length === 1) return (root) => child(root, name)
  return (root) => {
    const nested = steps.reduce(child, root)
    return nested === undefined ? child(root, name) : nested
  }
}

/** Whether JSON takes the text as a number, as it stands and with no exponent. */
export const isJsonDecimal = (text: string): boolean => /^-?(0|[1-9]\d*)(\.\d+)?$/.test(text)
