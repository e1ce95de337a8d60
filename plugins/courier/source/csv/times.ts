import { parseInstant } from '../../../../sdk/kit/index.js'
import type { CsvSettings } from '../../definitions/csv.js'
import { InvalidValue, PLAIN_TIME } from '../values.js'

const CELL =
  /^(\d{1,4})[-/.](\d{1,2})[-/.](\d{1,4})(?:(?:T|,? +)(\d{1,2}):(\d\d)(?::(\d\d)(\.\d+)?)?\s*([AP]M)?\s*(Z|UTC|[+-]\d\d(?::?\d\d)?)?)?$/i
const DAY_MS = 86_400_000
const two = (digits: string | number): string => String(digits).padStart(2, '0')

/** Returns a zone's offset at a moment, such as `+01:00`. Throws for an unknown zone. */
export function offsetsIn(timeZone: string): (epochMs: number) => string {
  const format = new Intl.DateTimeFormat('en', { timeZone, timeZoneName: 'longOffset' })
  return (epochMs) => /[+-]\d\d:\d\d/.exec(format.format(epochMs))?.[0] ?? '+00:00'
}

/** Turns a date or time as a cell shows it into RFC 3339. Any other text is left for its binding to refuse. */
export function compileTime({ dateOrder, timeZone }: CsvSettings): (text: string) => string | InvalidValue {
  const offsetAt = timeZone === undefined ? undefined : offsetsIn(timeZone)
  return (text) => {
    if (PLAIN_TIME.test(text)) return text
    const [matched, a = '', b = '', c = '', hours = '0', minutes = '00', seconds = '00', fraction = '', half, zone] =
      CELL.exec(text) ?? []
    if (!matched || (half && Number(hours) > 12)) return text
    const isYearFirst = a.length === 4
    if (!isYearFirst && c.length !== 4)
      return new InvalidValue(`${text} doesn't show its century. Save dates with a year of four digits.`)
    const needs = [
      ...(isYearFirst || dateOrder ? [] : ['which is the day: set "csv.dateOrder" to DMY or MDY']),
      ...(zone || offsetAt ? [] : ['its time zone: set "csv.timeZone", such as to UTC']),
    ]
    if (needs.length > 0) return new InvalidValue(`${text} doesn't say ${needs.join('. Nor does it say ')}.`)

    const [year, month, day] = isYearFirst ? [a, b, c] : dateOrder === 'DMY' ? [c, b, a] : [c, a, b]
    const hour = half ? (Number(hours) % 12) + (/p/i.test(half) ? 12 : 0) : hours
    const local = `${year}-${two(month)}-${two(day)}T${two(hour)}:${minutes}:${seconds}${fraction}`
    const instant = parseInstant(local)
    if (!instant)
      return new InvalidValue(
        `${text} is not a real date and time${isYearFirst ? '' : ` where "csv.dateOrder" is ${dateOrder}`}.`,
      )
    if (zone || !offsetAt)
      return local + (/\d/.test(zone ?? '') ? `${zone?.slice(0, 3)}:${zone?.slice(3).replace(':', '') || '00'}` : 'Z')

    const around = new Set([-DAY_MS, DAY_MS].map((shift) => offsetAt(instant.epochSeconds * 1000 + shift)))
    const fitting = [...around].filter((offset) => around.size === 1 || offsetAt(Date.parse(local + offset)) === offset)
    if (fitting.length === 1) return local + (fitting[0] === '+00:00' ? 'Z' : fitting[0])
    const cause = fitting.length === 0 ? "doesn't occur" : 'occurs twice'
    return new InvalidValue(`${text} ${cause} in ${timeZone}, where the clocks change then. Write it with its offset.`)
  }
}
