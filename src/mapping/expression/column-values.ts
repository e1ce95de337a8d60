/** Converts between a row's values and an expression's data. No message quotes a value, since it may be masked. */
import type { Column, ColumnType, Value } from '../../../sdk/index.js'
import { valueBoolean, valueText } from '../../../sdk/kit/index.js'
import { parsedInRow, spendOnText } from './budget.js'
import {
  asDecimal,
  type Datum,
  isList,
  isTime,
  itemType,
  jsonText,
  kindOf,
  parseJson,
  type Type,
  textOf,
} from './data.js'
import { Decimal, int64 } from './decimal.js'
import { Time } from './time.js'

export type Shape = Pick<Column, 'type' | 'array'>
type Present = Exclude<Value, null>

const TYPES: Readonly<Record<ColumnType, Type>> = {
  text: 'string',
  integer: 'int',
  decimal: 'decimal',
  float: 'double',
  boolean: 'bool',
  json: 'json',
  binary: 'bytes',
  date: 'date',
  timestamp: 'timestamp',
  timestamptz: 'timestamptz',
}

export const typeOf = ({ type, array }: Shape): Type => (array ? `list<${TYPES[type]}>` : TYPES[type])

/** The column that holds a type. Undefined for `dyn` and `null`, which fit any. */
export function shapeOf(type: Type): Shape | undefined {
  if (type === 'dyn' || type === 'null') return undefined
  const item = itemType(type)
  const found = (Object.keys(TYPES) as ColumnType[]).find((name) => TYPES[name] === (item ?? type))
  if (item && found && found !== 'json') return { type: found, array: true }
  return { type: type === 'duration' ? 'text' : (found ?? 'json') }
}

function fail(message: string): never {
  throw new Error(message)
}

/** A loop may name a column in each round, so one that is costly to read is read once for a row. */
function once<T extends Present>(value: T, read: (value: T) => Datum): Datum {
  if (!parsedInRow.has(value)) parsedInRow.set(value, read(value))
  return parsedInRow.get(value) as Datum
}

/** As in SQL, the spaces that pad a CHARACTER(n) don't count. */
export const isPadded = ({ nativeType = '' }: Column): boolean => /^character\(\d+\)/i.test(nativeType)

export const unpadded = (value: Present): string => valueText(value).replace(/(?<! ) +$/, '')

function readPadded(value: Present): string {
  spendOnText(valueText(value).length)
  return unpadded(value)
}

export function wholeNumber(number: Decimal | undefined): bigint {
  return int64(number?.toWhole() ?? fail('A value is not a whole number. Use round(), or a decimal.'))
}

export function toFloat(datum: Exclude<Datum, null>): number {
  const text = textOf(datum).trim()
  const number = text === '' ? Number.NaN : Number(text)
  return Number.isFinite(number) ? number : fail('A value is not a number, or is too large for a float.')
}

function scalarReader(column: Column): (value: Present) => Datum {
  const { type } = column
  switch (type) {
    case 'integer':
      return (value) =>
        typeof value === 'string' && /^-?\d{1,18}$/.test(value)
          ? BigInt(value)
          : wholeNumber(Decimal.parse(valueText(value)))
    case 'decimal':
      return (value) => Decimal.parse(valueText(value))
    case 'float':
      return (value) => (typeof value === 'number' ? value : toFloat(valueText(value)))
    case 'boolean':
      return (value) =>
        typeof value === 'boolean' ? value : (valueBoolean(value) ?? fail('A value is not a boolean.'))
    case 'json':
      return (value) => once(valueText(value), parseJson)
    case 'binary':
      return (value) => (value instanceof Uint8Array ? value : Buffer.from(valueText(value)))
    case 'text':
      return isPadded(column) ? readPadded : valueText
    default:
      return (value) => Time.parse(type, valueText(value))
  }
}

export function readerOf(column: Column): (value: Value) => Datum {
  const read = scalarReader(column)
  const scalar = (value: Value): Datum => (value === null ? null : read(value))
  if (!column.array) return scalar
  const item = (value: Value): Datum =>
    Array.isArray(value) ? fail('An array has several dimensions.') : scalar(value)
  const items = (values: readonly Value[]): Datum => values.map(item)
  return (value) =>
    Array.isArray(value) ? once(value, items) : value === null ? null : fail('A value is not an array.')
}

function scalarWriter(type: ColumnType): (datum: Exclude<Datum, null>) => Present {
  const wrongType = (datum: Datum): never => fail(`Its result is a ${kindOf(datum)}, and the column's type is ${type}.`)
  const number = (datum: Datum): Decimal =>
    typeof datum === 'string' ? Decimal.parse(datum.trim()) : (asDecimal(datum) ?? wrongType(datum))
  if (isTime(type)) {
    return (datum) => {
      const time =
        typeof datum === 'string' ? Time.parse(type, datum) : datum instanceof Time ? datum : wrongType(datum)
      if (type === 'date' && (time.seconds % 86_400 !== 0 || time.nanos !== 0))
        fail('Its result has a time of day, which a date would drop. Use date().')
      return String(time.type === type ? time : new Time(type, time.seconds, time.nanos))
    }
  }
  switch (type) {
    case 'text':
      return textOf
    case 'integer':
      return (datum) => String(typeof datum === 'bigint' ? int64(datum) : wholeNumber(number(datum)))
    case 'decimal':
      return (datum) => String(number(datum))
    case 'float':
      return (datum) => (typeof datum === 'number' ? datum : toFloat(number(datum)))
    case 'boolean':
      return (datum) => valueBoolean(textOf(datum)) ?? wrongType(datum)
    case 'json':
      return jsonText
    case 'binary':
      return (datum) => (datum instanceof Uint8Array ? datum : wrongType(datum))
  }
}

/** It throws where the column's type would change the value. */
export function writerOf({ type, array }: Shape): (datum: Datum) => Value {
  const write = scalarWriter(type)
  const scalar = (datum: Datum): Value => (datum === null ? null : write(datum))
  if (!array) return scalar
  return (datum) => (isList(datum) ? datum.map(scalar) : datum === null ? null : fail('Its result is not a list.'))
}
