import { parse as parseJson } from 'lossless-json'
import { parse as parseArray } from 'postgres-array'
import { type Column, rejected, type Value } from '../../sdk/index.js'
import { decimalDigits, parseInstant, plainDecimal, valueText } from '../../sdk/kit/index.js'
import type { PgType } from './types.js'

export type Decode = (text: string) => Value

/** Turns the server's text into a value, for snapshot and stream alike. Undefined where the text is the value. */
export function decoderOf({ type, array }: Pick<PgType, 'type' | 'array'>): Decode | undefined {
  if (array) {
    const element = decoderOf({ type }) ?? String
    return (text) => parseArray(text, element) as Value
  }
  switch (type) {
    case 'boolean':
      return (text) => text === 't'
    case 'float':
      return Number
    case 'binary':
      return (text) => Buffer.from(text.slice(2), 'hex')
    case 'timestamp':
    case 'timestamptz':
      // Infinities and years before Christ have no ISO-8601 form, and stay as the server writes them.
      return (text) => {
        const space = text.indexOf(' ')
        if (space < 0 || text.endsWith('BC')) return text
        const isUtc = text.endsWith('+00')
        // Joining gives one string, where adding gives a tree of five that the collector must copy.
        return [text.slice(0, space), 'T', text.slice(space + 1, isUtc ? -3 : undefined), isUtc ? 'Z' : ''].join('')
      }
    default:
      return undefined
  }
}

/** The decimals of a second, in a time or an interval. */
const FRACTION = /(?<=:\d\d\.)\d+|(?<=\.)\d+(?= *s)/i

export const MAX_FRACTION_DIGITS = 6

export const roundsSeconds = (text: string, digits: number): boolean =>
  /[1-9]/.test(FRACTION.exec(text)?.[0].slice(digits) ?? '')

/** Times that ISO-8601 has and the server doesn't read: the year 0, a leap second, and an offset of 16 hours or more. */
const UNREAD_TIME = /^0000|:60|[+-](1[6-9]|2\d):\d\d$/
/** The server would store the time of the write. */
const RELATIVE_TIME = /now|today|tomorrow|yesterday/i

function readableTime(text: string): string {
  const instant = UNREAD_TIME.test(text) ? parseInstant(text) : undefined
  if (!instant) return text
  const time = new Date(instant.epochSeconds * 1000)
  const year = time.getUTCFullYear()
  const rest = `${time.toISOString().slice(-20, -5)}.${instant.fraction || 0}Z`
  return `${String(year > 0 ? year : 1 - year).padStart(4, '0')}${rest}${year > 0 ? '' : ' BC'}`
}

/** An item of an array's text. */
const arrayItem = (text: string): string => `"${/["\\]/.test(text) ? text.replace(/["\\]/g, '\\$&') : text}"`

const ISO_INTERVAL = /^P(-?\d+Y)?(-?\d+M)?(-?\d+D)?(?:T(-?\d+H)?(-?\d+M)?(-?[\d.]+S)?)?$/
const ISO_UNITS = ['year', 'month', 'day', 'hour', 'minute']

/** Whether an interval is known to have nothing finer than this unit. */
function isWholeIn(unit: string, text: string): boolean {
  const finer = ISO_INTERVAL.exec(text)?.slice(ISO_UNITS.indexOf(unit) + 2)
  return finer ? !/[1-9]/.test(finer.join()) : new RegExp(`^-?\\d+ *${unit}s?$`, 'i').test(text)
}

/** The types that the hub creates, and the narrower ones whose every value they take as it is written. */
const WIDER = new Map([
  ['text', /^(character( varying)?(\(\d+\))?)$/],
  ['bigint', /^(smallint|integer)$/],
  ['numeric', /^numeric\([-\d,]+\)$/],
  ['timestamp with time zone', /^timestamp\(\d\) with time zone$/],
  ['timestamp without time zone', /^timestamp\(\d\) without time zone$/],
])

/** Whether every input is a PostgreSQL column whose type fits this one. Then its text can be written with no check. */
export function isVerbatim(column: Pick<Column, 'nativeType'> & PgType, inputs: readonly Column[] = []): boolean {
  const { nativeType = '' } = column
  // Two servers can have different domains of one name.
  const sizeOf = ({ cast, maxLength, precision, scale, fractionDigits, finest }: Partial<PgType>): string =>
    [cast, maxLength, precision, scale, fractionDigits, finest].join()
  const fits = (input: Column): boolean =>
    'cast' in input &&
    ((input.nativeType === nativeType && sizeOf(input as Partial<PgType>) === sizeOf(column)) ||
      WIDER.get(nativeType)?.test(input.nativeType ?? '') === true)
  return inputs.length > 0 && inputs.every(fits)
}

/**
 * A value as the server's text, or a rejection where the column would round or cut it. Only the digits of a second that
 * no column could keep are rounded. An array's `bounds` are as `rowReader` keeps them.
 */
export function encoderOf(
  column: Pick<Column, 'name' | 'nativeType'> & PgType,
  inputs: readonly Column[] = [],
): (value: Value, bounds?: Value) => string | null {
  const { name, type, array, scale, maxLength, maxBytes, fractionDigits, dropsOffset, finest } = column
  const [input] = inputs
  const isTime = type === 'date' || fractionDigits !== undefined
  const refuse = (why: string): never => {
    throw rejected(`The column "${name}" ${why}.`)
  }

  function scalar(value: Exclude<Value, null>): string {
    if (type === 'binary')
      return `\\x${Buffer.from(value instanceof Uint8Array ? value : valueText(value)).toString('hex')}`
    if (type === 'float' && typeof value === 'number') return Object.is(value, -0) ? '-0' : String(value)
    if (value instanceof Uint8Array && input && input.type !== 'binary')
      refuse(`takes no bytes, and the source's ${input.type} column has bytes in this row`)
    const text = typeof value === 'boolean' && type === 'integer' ? String(Number(value)) : valueText(value)
    if (!text.isWellFormed()) refuse("can't hold text that isn't valid Unicode, such as half of a surrogate pair")
    if (type === 'integer') return plainDecimal(text) ?? text
    const plain = scale === undefined ? undefined : plainDecimal(text.trim())
    if (plain !== undefined && scale !== undefined) {
      const rounds =
        scale >= 0
          ? decimalDigits(plain).fraction > scale
          : plain !== '0' && !new RegExp(`^-?\\d*0{${-scale}}$`).test(plain)
      if (rounds) refuse(`keeps ${scale} decimal places, and would round this value`)
    }
    if (maxLength !== undefined && text.length > maxLength && [...text].length > maxLength)
      refuse(`holds ${maxLength} characters, and this value has more`)
    if (maxBytes !== undefined && Buffer.byteLength(text) > maxBytes)
      refuse(`holds ${maxBytes} bytes, and this value has more`)
    if (dropsOffset && /[+-]0*:?0*[1-9][\d:]*$/.test(text))
      refuse('holds a time of day, and would drop the offset of this value')
    if (!isTime) return text
    if (RELATIVE_TIME.test(text)) refuse('holds a fixed time, and this value is a relative one')
    if (fractionDigits !== undefined && fractionDigits < MAX_FRACTION_DIGITS && roundsSeconds(text, fractionDigits)) {
      refuse(`keeps ${fractionDigits} digits of a second, and would round this value`)
    }
    if (finest && !isWholeIn(finest, text.trim()))
      refuse(`keeps whole ${finest}s. Send a whole number of them, as ISO-8601 or as in "3 ${finest}s"`)
    if (type === 'date' && /[T ][0:.]*[1-9][\d:.]*(Z|[+-]|$)/.test(text))
      refuse('holds a date, and would drop the time of this value')
    return type === 'text' ? text : readableTime(text)
  }

  const literal = (value: Value): string =>
    value === null ? 'NULL' : Array.isArray(value) ? `{${value.map(literal)}}` : arrayItem(scalar(value))

  const isOwn = !array && type !== 'binary' && isVerbatim(column, inputs)
  return (value, bounds = '') => {
    if (value === null || (isOwn && typeof value === 'string')) return value
    if (!array) return scalar(value)
    // Sources that have no arrays give JSON text.
    const items = typeof value === 'string' && value.trimStart().startsWith('[') ? jsonItems(value) : value
    return Array.isArray(items) ? `${bounds}${literal(items)}` : refuse('takes an array, and this value is not one')
  }
}

function jsonItems(text: string): Value {
  const isFlat = (item: unknown): boolean =>
    Array.isArray(item) ? item.every(isFlat) : item === null || typeof item !== 'object'
  try {
    const items = parseJson(text, null, (digits) => digits)
    return isFlat(items) ? (items as Value) : null
  } catch {
    return null
  }
}
