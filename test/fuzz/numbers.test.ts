import fc from 'fast-check'
import { expect } from 'vitest'
import { plainNumber } from '../../plugins/courier/source/csv/numbers.js'
import { compareDecimals, plainDecimal } from '../../sdk/kit/decimal.js'
import { attempt, edited, fuzzer } from './fuzzer.js'

const written = fc.stringMatching(/^[+-]?(\d{1,30}(\.\d{0,30})?|\.\d{1,30})([eE][+-]?\d{1,2})?$/)

/** The reference: the number times a power of ten that makes every number here whole. */
function scaled(text) {
  const [digits, exponent = 0] = text.split(/e/i)
  const [whole, fraction = ''] = digits.split('.')
  return BigInt(whole + fraction) * 10n ** BigInt(1200 + Number(exponent) - fraction.length)
}

function checkPair(pair) {
  const [a, b] = pair.map((text) => plainDecimal(text))
  expect([scaled(a), scaled(b)]).toEqual(pair.map(scaled))
  expect(a).toMatch(/^(?!-0$)-?(0|[1-9]\d*)(\.\d*[1-9])?$/)
  expect(Math.sign(compareDecimals(a, b)) + 0).toBe(Math.sign(Number(scaled(a) - scaled(b))))
}

function checkMistyped(text) {
  const { value } = attempt(() => plainDecimal(text))
  if (value !== undefined) expect(Number(value) + 0).toBe(Number(text) + 0)
}

const MARKS = { 'en-US': '.', 'en-IN': '.', 'de-CH': '.', 'de-DE': ',', 'fr-FR': ',', 'sv-SE': ',' }
const formats = Object.entries(MARKS).map(([locale, decimal]) => ({
  decimal,
  format: new Intl.NumberFormat(locale, { maximumFractionDigits: 6 }).format,
}))

/** With no `csv.decimal`, a cell may be refused, but never read as another number. */
function checkCell([{ decimal, format }, plain]) {
  expect(plainNumber(format(plain), { decimal }, true, false)).toBe(plain)
  const guessed = plainNumber(format(plain), {}, true, true)
  if (typeof guessed === 'string' && plainDecimal(guessed)) expect(guessed).toBe(plain)
}

fuzzer('a decimal keeps its value and order in any notation, also as a spreadsheet writes it', () => [
  [300, fc.tuple(written, written), checkPair],
  [300, edited(written, [...'+-.eE09_ x']), checkMistyped],
  [500, fc.tuple(fc.constantFrom(...formats), fc.stringMatching(/^[1-9]\d{0,17}(\.\d{0,5}[1-9])?$/)), checkCell],
])
