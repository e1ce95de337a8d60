import { decimalDigits, errorMessage, parseInstant, plainDecimal } from '../../../sdk/kit/index.js'
import { type Json, JsonNumber, jsonText, parseJson, plainText } from '../../http/json.js'
import { DEFAULT_SIZES } from '../definitions/defaults.js'
import type { InboundBinding } from '../definitions/inbound.js'

/** Why a value doesn't fit, and the setting that would admit it. */
export class InvalidValue {
  constructor(readonly message: string) {}
}

export type Fitted = string | number | boolean

/** `isText` marks a value from a path, query, header or form, where JSON is still unparsed. */
export type Fit = (given: Exclude<Json, null>, isText: boolean) => Fitted | InvalidValue

const MAX_NUMBER_CHARACTERS = 64
const RFC_3339 = /^\d{4}-\d\d-\d\d[Tt ]\d\d:\d\d:\d\d(\.\d+)?([Zz]|[+-]\d\d:\d\d)$/
/** Needs no calendar and no rewriting, as most times don't. */
export const PLAIN_TIME =
  /^[1-9]\d{3}-(?:0[1-9]|1[0-2])-(?:0[1-9]|1\d|2[0-8])T(?:[01]\d|2[0-3]):[0-5]\d:[0-5]\d(?:\.\d+)?(?:Z|[+-](?:[01]\d|2[0-3]):[0-5]\d)$/
/** The years 1 to 9999, which every database takes. */
const EPOCH_RANGE = { min: -62_135_596_800n, max: 253_402_300_799n }

/** Turns what a request carries into the binding's value. Nothing is rounded or cut. */
export function compileValue(bound: InboundBinding): Fit {
  const { type, maxLength, precision, scale, format } = { ...DEFAULT_SIZES, ...bound }
  switch (type) {
    case 'STRING':
      return (given) => fitText(given, maxLength)
    case 'TEXT':
      return (given) => fitText(given, Number.POSITIVE_INFINITY)
    case 'NUMBER':
      return (given) => fitNumber(given, precision, scale)
    case 'FLOAT':
      return fitFloat
    case 'BOOLEAN':
      return fitBoolean
    case 'JSON':
      return fitJson
    case 'TIMESTAMP':
      return format === 'epochSeconds' || format === 'epochMillis' ? (given) => fitEpoch(given, format) : fitTimestamp
  }
}

function shown(given: Json): string {
  const text = jsonText(given)
  return text.length > 70 ? `${text.slice(0, 70).toWellFormed()}…` : text
}

function scalarText(given: Json): string {
  return given instanceof JsonNumber ? given.text : typeof given === 'string' ? given.trim() : ''
}

function fitText(given: Json, maxLength: number): string | InvalidValue {
  const text = plainText(given)
  if (text.includes('\0')) return new InvalidValue('Text must not hold a NUL character.')
  if (!text.isWellFormed()) return new InvalidValue('Text must not hold half of a surrogate pair.')
  if (text.length <= maxLength) return text
  let length = 0
  for (const _ of text) length++
  if (length <= maxLength) return text
  return new InvalidValue(`It has ${length} characters, ${maxLength} allowed. Raise "maxLength", or use the type TEXT.`)
}

function exactNumber(given: Json): string | InvalidValue {
  const text = scalarText(given)
  if (text.length > MAX_NUMBER_CHARACTERS) {
    return new InvalidValue(
      `A number may have ${MAX_NUMBER_CHARACTERS} characters, and this has ${text.length}. Use the type STRING.`,
    )
  }
  return plainDecimal(text) ?? new InvalidValue(`${shown(given)} is not a number, or is far out of range.`)
}

function fitNumber(given: Json, precision: number, scale: number): string | InvalidValue {
  const plain = exactNumber(given)
  if (plain instanceof InvalidValue) return plain
  const { whole, fraction } = decimalDigits(plain)
  if (fraction > scale)
    return new InvalidValue(`${scalarText(given)} has ${fraction} decimal places, ${scale} allowed. Raise "scale".`)
  if (whole <= precision - scale) return plain
  return new InvalidValue(
    `${scalarText(given)} has ${whole} integer digits, ${precision - scale} allowed. Raise "precision".`,
  )
}

function fitFloat(given: Json): number | InvalidValue {
  const text = scalarText(given)
  const value = plainDecimal(text) === undefined ? Number.NaN : Number(text)
  return Number.isFinite(value) ? value : new InvalidValue(`${shown(given)} is not a finite number.`)
}

function fitBoolean(given: Json): boolean | InvalidValue {
  if (typeof given === 'boolean') return given
  const text = scalarText(given).toLowerCase()
  if (text === 'true' || text === '1') return true
  return text === 'false' || text === '0' ? false : new InvalidValue(`${shown(given)} is not true, false, 1 or 0.`)
}

function fitJson(given: Json, isText: boolean): string | InvalidValue {
  try {
    return jsonText(isText ? parseJson(String(given)) : given)
  } catch (error) {
    return new InvalidValue(`It is not JSON: ${errorMessage(error)}.`)
  }
}

function fitTimestamp(given: Json): string | InvalidValue {
  const written = scalarText(given)
  if (PLAIN_TIME.test(written)) return written
  // Salesforce, Jira and Meta write an offset with no colon.
  const text = written.replace(/(?<=:\d\d(?:\.\d{1,30})?[+-]\d\d)(?=\d\d$)/, ':')
  if (RFC_3339.test(text) && parseInstant(text) && !text.startsWith('0000')) return text.toUpperCase().replace(' ', 'T')
  const hint = plainDecimal(text) ? ' For a number, set "format" to epochSeconds or epochMillis.' : ''
  return new InvalidValue(`${shown(given)} is not an RFC 3339 time with a zone, such as 2030-01-31T12:00:00Z.${hint}`)
}

function fitEpoch(given: Json, format: 'epochSeconds' | 'epochMillis'): string | InvalidValue {
  const plain = exactNumber(given)
  if (plain instanceof InvalidValue) return new InvalidValue(`${plain.message} Its "format" is ${format}.`)
  const places = decimalDigits(plain).fraction + (format === 'epochMillis' ? 3 : 0)
  const unit = 10n ** BigInt(places)
  const ticks = BigInt(plain.replace('.', ''))
  const rest = ((ticks % unit) + unit) % unit
  const seconds = (ticks - rest) / unit
  if (seconds < EPOCH_RANGE.min || seconds > EPOCH_RANGE.max) {
    return new InvalidValue(`${scalarText(given)} is outside the years 1 to 9999 as ${format}. Check "format".`)
  }
  const fraction = places > 0 ? `.${String(rest).padStart(places, '0')}` : ''
  return `${new Date(Number(seconds) * 1000).toISOString().slice(0, 19)}${fraction}Z`
}
