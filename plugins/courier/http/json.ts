import { parse } from 'lossless-json'

export const MAX_DEPTH = 64

/** A number as it was written. */
export class JsonNumber {
  constructor(readonly text: string) {}
}

export type Json = null | boolean | string | JsonNumber | readonly Json[] | { readonly [key: string]: Json }

const OPTIONS = {
  parseNumber: (text: string) => new JsonNumber(text),
  onDuplicateKey({ key }: { key: string }): never {
    throw new SyntaxError(`"${key.slice(0, 100)}" is given twice, with different values`)
  },
}

/** Parses JSON and keeps every digit. Throws a SyntaxError that says where. */
export function parseJson(text: string): Json {
  if (nestsTooDeep(text)) throw new SyntaxError(`It nests deeper than ${MAX_DEPTH} levels`)
  return parse(text, null, OPTIONS) as Json
}

/** Looked at before parsing, since the parser recurses. */
function nestsTooDeep(text: string): boolean {
  let depth = 0
  for (let index = 0; index < text.length; index++) {
    const code = text.charCodeAt(index)
    if (code === 0x22) {
      for (index++; index < text.length && text.charCodeAt(index) !== 0x22; index++) {
        if (text.charCodeAt(index) === 0x5c) index++
      }
    } else if (code === 0x5b || code === 0x7b) {
      if (++depth > MAX_DEPTH) return true
    } else if (code === 0x5d || code === 0x7d) depth--
  }
  return false
}

export function isJsonObject(value: Json | undefined): value is { readonly [key: string]: Json } {
  return typeof value === 'object' && value !== null && !(value instanceof JsonNumber) && !Array.isArray(value)
}

export function jsonText(value: Json): string {
  if (value instanceof JsonNumber) return value.text
  if (Array.isArray(value)) return `[${value.map(jsonText).join(',')}]`
  if (!isJsonObject(value)) return JSON.stringify(value)
  return `{${Object.entries(value)
    .map(([key, item]) => `${JSON.stringify(key)}:${jsonText(item)}`)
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
