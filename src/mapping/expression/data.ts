/** The values that expressions compute with, and their types. */
import { parse } from 'lossless-json'
import { valueText } from '../../../sdk/kit/index.js'
import { spend, spendOnText } from './budget.js'
import { Decimal } from './decimal.js'
import { Duration, Time, type TimeType } from './time.js'

/** A number in JSON. It is read only when it is computed with, so that a copy has the digits that were written. */
export class JsonNumber {
  constructor(readonly text: string) {}
}

/** A `bigint` is an int and a `number` is a double. Nothing here is an object whose properties an expression could read. */
export type Datum =
  | null
  | boolean
  | bigint
  | number
  | string
  | Decimal
  | JsonNumber
  | Time
  | Duration
  | Uint8Array
  | readonly Datum[]
  | ReadonlyMap<string, Datum>

export type Kind =
  'null' | 'bool' | 'int' | 'decimal' | 'double' | 'string' | 'bytes' | 'duration' | 'map' | 'list' | TimeType

/** `json` is a whole document and `dyn` is a part of one. The kind of both is known only when the row comes. */
export type Type = Exclude<Kind, 'list'> | 'json' | 'dyn' | `list<${string}>`

export const isDynamic = (type: Type): boolean => type === 'dyn' || type === 'json'
export const isTime = (type: string): type is TimeType => type === 'date' || type.startsWith('timestamp')
export const isList = (datum: Datum): datum is readonly Datum[] => Array.isArray(datum)
export const isMap = (datum: Datum): datum is ReadonlyMap<string, Datum> => datum instanceof Map
export const itemType = (type: Type): Type | undefined =>
  type.startsWith('list<') ? (type.slice(5, -1) as Type) : undefined

const PRIMITIVES: Readonly<Record<string, Kind>> = {
  boolean: 'bool',
  bigint: 'int',
  number: 'double',
  string: 'string',
}

export function kindOf(datum: Datum): Kind {
  if (typeof datum !== 'object') return PRIMITIVES[typeof datum] as Kind
  if (datum === null) return 'null'
  if (datum instanceof Time) return datum.type
  if (datum instanceof Duration) return 'duration'
  if (datum instanceof Uint8Array) return 'bytes'
  return isList(datum) ? 'list' : isMap(datum) ? 'map' : 'decimal'
}

/** Undefined for anything but a number. */
export function asDecimal(datum: Datum): Decimal | undefined {
  if (datum instanceof Decimal) return datum
  if (datum instanceof JsonNumber) return Decimal.parse(datum.text)
  if (typeof datum === 'bigint') return new Decimal(datum)
  return typeof datum === 'number' ? Decimal.parse(String(datum)) : undefined
}

const JSON_OPTIONS = {
  parseNumber: (text: string) => new JsonNumber(text),
  onDuplicateKey: ({ newValue }: { newValue: unknown }) => newValue,
}

export function parseJson(text: string): Datum {
  spend(text.length >> 3)
  try {
    return fromPlain(parse(text, null, JSON_OPTIONS))
  } catch {
    throw new Error('A value is not JSON, or nests too deeply.')
  }
}

/** Turns what a JSON parser or a user's function gives into data. */
export function fromPlain(value: unknown): Datum {
  if (value === undefined || typeof value === 'function' || typeof value === 'symbol')
    throw new Error(`It gives ${typeof value}, which is no value. For NULL, return null.`)
  if (typeof value !== 'object' || value === null || value instanceof JsonNumber || value instanceof Uint8Array)
    return value as Datum
  if (Array.isArray(value)) return Array.from(value, fromPlain)
  if (value instanceof Date) return Time.parse('timestamptz', value.toISOString())
  if (![null, Object.prototype].includes(Object.getPrototypeOf(value)))
    throw new Error(`It gives a ${value.constructor.name}, which no column can hold.`)
  const map = new Map<string, Datum>()
  for (const [key, item] of Object.entries(value)) if (item !== undefined) map.set(key, fromPlain(item))
  return map
}

const UNQUOTED = new Set<Kind>(['bool', 'int', 'decimal', 'double'])

export function jsonText(datum: Datum): string {
  spend(4)
  if (isList(datum)) return `[${datum.map(jsonText).join(',')}]`
  if (isMap(datum)) {
    let members = ''
    for (const [key, item] of datum) members += `${members && ','}${jsonText(key)}:${jsonText(item)}`
    return `{${members}}`
  }
  if (datum === null) return 'null'
  if (typeof datum === 'number' && !Number.isFinite(datum)) throw new Error('JSON has no NaN or infinity.')
  const text = textOf(datum)
  spendOnText(text.length)
  return UNQUOTED.has(kindOf(datum)) ? text : JSON.stringify(text)
}

/** Bytes are Base64, and lists and maps are JSON. */
export function textOf(datum: Exclude<Datum, null>): string {
  if (typeof datum === 'string') return datum
  if (datum instanceof JsonNumber) return datum.text
  if (isList(datum) || isMap(datum)) return jsonText(datum)
  const text = typeof datum === 'number' || datum instanceof Uint8Array ? valueText(datum) : datum.toString()
  spend(datum instanceof Time ? 10 : text.length >> (datum instanceof Decimal ? 2 : 4))
  return text
}

/** The text by which a map knows a key. Finding it there may compare every character. */
export function keyOf(datum: Exclude<Datum, null>): string {
  const text = textOf(datum)
  spendOnText(text.length)
  return text
}

/** Negative, zero or positive. NaN for a float that is NaN, and undefined where the two have no order. */
export function order(a: Datum, b: Datum): number | undefined {
  if (typeof a === 'string' && typeof b === 'string') {
    spendOnText(a.length + b.length)
    return a === b ? 0 : Buffer.compare(Buffer.from(a), Buffer.from(b))
  }
  if (typeof a === typeof b && typeof a !== 'object') return a === b ? 0 : Number((a as number) - (b as number))
  if (a instanceof Time && b instanceof Time) return a.seconds - b.seconds || a.nanos - b.nanos
  if (a instanceof Duration && b instanceof Duration) return Number(a.nanos - b.nanos)
  if (a instanceof Uint8Array && b instanceof Uint8Array) {
    spendOnText(a.length)
    return Buffer.compare(a, b)
  }
  spend(10)
  const [left, right] = [asDecimal(a), asDecimal(b)]
  return left && right && left.compare(right)
}

/** Inside a list or a map, null equals null. */
export function equals(a: Datum, b: Datum): boolean {
  spend(1)
  if (typeof a === 'string') {
    spendOnText(a.length)
    return a === b
  }
  if (a === null || b === null) return a === b
  if (isList(a)) return isList(b) && a.length === b.length && a.every((item, place) => equals(item, b[place] ?? null))
  if (!isMap(a)) return order(a, b) === 0
  if (!isMap(b) || a.size !== b.size) return false
  for (const [key, item] of a) if (!b.has(key) || !equals(item, b.get(key) ?? null)) return false
  return true
}
