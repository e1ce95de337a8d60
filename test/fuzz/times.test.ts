import fc from 'fast-check'
import { expect } from 'vitest'
import { parseInstant } from '../../sdk/kit/index.js'
import { Time, zoneOf } from '../../src/mapping/expression/time.js'
import { timeReader, timeWriter } from '../../src/mapping/expression/time-patterns.js'
import { attempt, edited, fuzzer } from './fuzzer.js'

const ZONES = ['UTC', 'Europe/Rome', 'America/St_Johns', 'Australia/Lord_Howe', 'Pacific/Apia', 'Asia/Kathmandu']
const TWO = '2-digit'
/** The reference: for each token, the part that Intl gives under these options. */
const FIELDS = {
  yyyy: ['year', { year: 'numeric' }],
  M: ['month', { month: 'numeric' }],
  MM: ['month', { month: TWO }],
  MMM: ['month', { month: 'short' }],
  MMMM: ['month', { month: 'long' }],
  d: ['day', { day: 'numeric' }],
  dd: ['day', { day: TWO }],
  EEE: ['weekday', { weekday: 'short' }],
  EEEE: ['weekday', { weekday: 'long' }],
  HH: ['hour', { hour: TWO, hourCycle: 'h23' }],
  h: ['hour', { hour: 'numeric', hourCycle: 'h12' }],
  hh: ['hour', { hour: TWO, hourCycle: 'h12' }],
  a: ['dayPeriod', { hour: TWO, hourCycle: 'h12' }],
  mm: ['minute', { hour: TWO, minute: TWO }],
  ss: ['second', { hour: TWO, minute: TWO, second: TWO }],
  SSS: ['fractionalSecond', { second: TWO, fractionalSecondDigits: 3 }],
  xxx: ['timeZoneName', { timeZoneName: 'longOffset' }],
}
const formats = new Map()

function referenceOf(token, timeZone, ms) {
  const [type, options] = FIELDS[token]
  const key = `${token} ${timeZone}`
  if (!formats.has(key)) formats.set(key, new Intl.DateTimeFormat('en-US', { timeZone, ...options }))
  const { value } = formats
    .get(key)
    .formatToParts(ms)
    .find((part) => part.type === type)
  return token === 'xxx' ? value.slice(3) || '+00:00' : value
}

const one = (...choices) => fc.constantFrom(...choices).map((choice) => choice.split(' '))
const tokens = fc
  .tuple(
    one('yyyy mm ss SSS xxx'),
    one('M', 'MM', 'MMM', 'MMMM'),
    one('d', 'dd', 'dd EEE', 'd EEEE'),
    one('HH', 'h a', 'hh a'),
  )
  .chain((groups) => fc.shuffledSubarray(groups.flat(), { minLength: groups.flat().length }))
/** As in a pattern, and as in its text. */
const separator = fc.constantFrom(
  ...[...' /|*($é'].map((mark) => [mark, mark]),
  ["' at '", ' at '],
  ["' o''c '", " o'c "],
)
const cases = fc.record({
  tokens,
  separator,
  zone: fc.constantFrom(...ZONES),
  // Since 1972 every zone's offset has been whole minutes.
  ms: fc.noBias(fc.integer({ min: 1e11, max: 5e12 })),
})
const patternOf = ({ tokens, separator }) => tokens.join(separator[0])
const textOf = ({ tokens, separator, zone, ms }) =>
  tokens.map((token) => referenceOf(token, zone, ms)).join(separator[1])

function checkPattern(given) {
  const time = new Time('timestamptz', Math.floor(given.ms / 1000), (given.ms % 1000) * 1e6)
  expect(attempt(() => timeWriter(patternOf(given))(time, zoneOf(given.zone)))).toEqual({ value: textOf(given) })
  expect(attempt(() => timeReader(patternOf(given))(textOf(given), zoneOf('UTC')))).toEqual({ value: time })
}

function checkMistyped([pattern, given]) {
  const { value, refusal } = attempt(() => timeReader(pattern)(given, zoneOf('UTC')))
  expect(refusal?.message ?? String(value)).toMatch(/pattern|years 1 to 9999|go together|^\d{4}-\d\d-\d\dT/)
}

const iso = fc.stringMatching(/^\d{4}-[01]\d-[0-3]\dT[0-2]\d:[0-5]\d:[0-5]\d(Z|[+-][01]\d:[0-5]\d)$/)

/** Date takes a day past the month's end and the hour 24, so a real time is one that it also writes back. */
function checkInstant(given) {
  const isReal = new Date(`${given.slice(0, 19)}Z`).toJSON()?.startsWith(given.slice(0, 19))
  expect(parseInstant(given)?.epochSeconds).toBe(isReal ? Date.parse(given) / 1000 : undefined)
}

fuzzer('times are written as by Intl and read back exactly, and anything else is refused', () => [
  [300, cases, checkPattern],
  [
    200,
    cases.chain((given) => fc.tuple(edited(fc.constant(patternOf(given))), fc.constant(textOf(given)))),
    checkMistyped,
  ],
  [
    200,
    cases.chain((given) => fc.tuple(fc.constant(patternOf(given)), edited(fc.constant(textOf(given)), [...'0139']))),
    checkMistyped,
  ],
  [500, iso, checkInstant],
])
