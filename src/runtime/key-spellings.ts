/** How a key's value may be stored, given how a person has typed it or pasted it from a database's shell. */
import type { Column, Value } from '../../sdk/index.js'
import { parseInstant, plainDecimal } from '../../sdk/kit/index.js'
import { typedValue } from '../mapping/columns.js'

export interface KeyColumn extends Pick<Column, 'name' | 'type'> {
  /** The source pads its values with spaces to this length. */
  readonly width?: number
}

export interface Spellings {
  readonly values: readonly Value[]
  /** Whether a lookup of the first value also finds the others. */
  readonly isOneLookup: boolean
}

const UUID = /^\{?([\da-f]{8})-?([\da-f]{4})-?([\da-f]{4})-?([\da-f]{4})-?([\da-f]{12})\}?$/i
const HEX = /^(?:\\x|0x|x'(?=.*'$))?((?:[\da-f]{2})+)'?$/i
const SHORT_OFFSET = /(:\d\d(?:\.\d+)?) ?([+-]\d\d)(\d\d)?$/

export function keyColumn({ name, type, nativeType = '' }: Pick<Column, 'name' | 'type' | 'nativeType'>): KeyColumn {
  const [, width] = /^character\((\d+)\)$/.exec(nativeType) ?? []
  return width ? { name, type, width: Number(width) } : { name, type }
}

/** A moment in UTC with no zone, as the sources write it. */
export function isoTime(epochSeconds: number, fraction: string): string {
  return new Date(epochSeconds * 1000).toISOString().slice(0, -5) + `.${fraction}`.replace(/\.?0*$/, '')
}

/** It throws if the text is no value of the column's type. */
export function spellingsOf(column: KeyColumn, given: string): Spellings {
  const { type, width = 0 } = column
  if (type === 'binary') return bytesOf(column, given)
  const isTime = type === 'timestamp' || type === 'timestamptz'
  const text = isTime
    ? given.replace(SHORT_OFFSET, (_, time, hours, minutes = '00') => `${time}${hours}:${minutes}`)
    : given
  const value = typedValue({ ...column, nullable: true }, text)
  const instant = type === 'timestamp' ? parseInstant(text) : undefined
  const values = [
    type === 'integer' ? (plainDecimal(text) ?? value) : value,
    instant && isoTime(instant.epochSeconds, instant.fraction),
    type === 'text' ? UUID.exec(text)?.slice(1).join('-').toLowerCase() : undefined,
    width > 0 ? text + ' '.repeat(Math.max(0, width - [...text].length)) : undefined,
  ]
  return { values: [...new Set(values.filter((one) => one !== undefined))], isOneLookup: true }
}

/** The hub shows bytes in Base64, and databases show them in hex. Some texts are both. */
function bytesOf({ name }: KeyColumn, text: string): Spellings {
  const [, hex] = HEX.exec(text) ?? []
  const decoded = Buffer.from(text, 'base64')
  const values = [...(hex ? [Buffer.from(hex, 'hex')] : []), ...(decoded.toString('base64') === text ? [decoded] : [])]
  if (values.length === 0)
    throw new Error(
      `${JSON.stringify(text)} is not a value for the binary column "${name}". Write it in hex or Base64.`,
    )
  return { values, isOneLookup: values.length === 1 }
}
