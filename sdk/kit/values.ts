import type { ColumnType, Value } from '../index.js'
import { compareDecimals, plainDecimal } from './decimal.js'
import { compareInstants, parseInstant } from './time.js'

/** A value as text: floats in plain notation, binary as Base64, arrays as JSON. */
export function valueText(value: Exclude<Value, null>): string {
  if (typeof value === 'string') return value
  if (typeof value === 'number') return plainDecimal(value) ?? String(value)
  if (typeof value === 'boolean') return String(value)
  if (value instanceof Uint8Array) return Buffer.from(value).toString('base64')
  return `[${value.map(itemJson).join(',')}]`
}

function itemJson(item: Value): string {
  if (item === null) return 'null'
  const quoted = typeof item === 'string' || item instanceof Uint8Array
  const text = valueText(item)
  return quoted || (typeof item === 'number' && !Number.isFinite(item)) ? JSON.stringify(text) : text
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
      return by(parseInstant, compareInstants)
    case 'binary':
      return by((text) => Buffer.from(text, 'base64'), Buffer.compare)
    default:
      return by((text) => Buffer.from(text), Buffer.compare)
  }
}
