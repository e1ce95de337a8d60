import type { ColumnType, Value } from '../index.js'
import { compareDecimals, plainDecimal } from './decimal.js'
import { compareInstants, parseInstant } from './time.js'

/** A value as text: floats in plain notation, binary as Base64, arrays as JSON. With `itemType`, an array's numbers and JSON are bare. */
export function valueText(value: Exclude<Value, null>, itemType?: ColumnType): string {
  if (typeof value === 'string') return value
  if (typeof value === 'number') return plainDecimal(value) ?? String(value)
  if (typeof value === 'boolean') return String(value)
  if (value instanceof Uint8Array) return Buffer.from(value).toString('base64')
  return `[${value.map((item) => itemJson(item, itemType)).join(',')}]`
}

function itemJson(item: Value, type: ColumnType | undefined): string {
  if (item === null) return 'null'
  const text = valueText(item, type)
  const isNumber = typeof item === 'number' || type === 'integer' || type === 'decimal'
  const bare = Array.isArray(item) || typeof item === 'boolean' || type === 'json' || (isNumber && /^-?\d/.test(text))
  return bare ? text : JSON.stringify(text)
}

const BOOLEANS = new Map<string, boolean>([
  ['true', true],
  ['t', true],
  ['1', true],
  ['false', false],
  ['f', false],
  ['0', false],
])

/** The truth value that databases spell as `true`, `t` or `1`, and their opposites. */
export function valueBoolean(value: Exclude<Value, null>): boolean | undefined {
  return BOOLEANS.get(valueText(value).toLowerCase())
}

const ENDS_OF_TIME = new Map([
  ['infinity', { epochSeconds: Number.MAX_SAFE_INTEGER, fraction: '' }],
  ['-infinity', { epochSeconds: Number.MIN_SAFE_INTEGER, fraction: '' }],
])

/** Orders two values as a column of this type would. NaN when either isn't of the type. */
export function compareValues(type: ColumnType, a: Exclude<Value, null>, b: Exclude<Value, null>): number {
  const by = <T>(read: (text: string) => T | undefined, compare: (a: T, b: T) => number): number => {
    const [left, right] = [read(valueText(a)), read(valueText(b))]
    return left === undefined || right === undefined ? Number.NaN : compare(left, right)
  }
  switch (type) {
    case 'integer':
    case 'decimal':
      return by(plainDecimal, compareDecimals)
    case 'float':
      return by(Number, (left, right) => (left === right ? 0 : left - right))
    case 'boolean':
      return by(valueBoolean, (left, right) => Number(left) - Number(right))
    case 'date':
    case 'timestamp':
    case 'timestamptz':
      return by((text) => ENDS_OF_TIME.get(text) ?? parseInstant(text), compareInstants)
    case 'binary':
      return by((text) => Buffer.from(text, 'base64'), Buffer.compare)
    default:
      return by((text) => Buffer.from(text), Buffer.compare)
  }
}
