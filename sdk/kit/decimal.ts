const NUMERIC = /^([+-]?)(?:(\d+)(?:\.(\d*))?|\.(\d+))(?:[eE]([+-]?\d+))?$/
const PLAIN = /^(?:0|-?(?:[1-9]\d*(?:\.\d*[1-9])?|0\.\d*[1-9]))$/
/** Enough for any double, and small enough that `1e999999999` is refused before it is expanded. */
const MAX_EXPONENT = 1000

/**
 * A number in plain notation with no needless zero, so that equal numbers are equal text: `0.70e1` gives
 * `7`. Undefined for anything but a finite decimal number.
 */
export function plainDecimal(value: string | number): string | undefined {
  const text = String(value)
  if (PLAIN.test(text)) return text
  const match = NUMERIC.exec(text)
  if (!match) return undefined
  const whole = match[2] ?? ''
  const digits = whole + (match[3] ?? match[4] ?? '')
  const start = digits.search(/[1-9]/)
  if (start < 0) return '0'
  const exponent = Number(match[5] ?? 0)
  if (Math.abs(exponent) > MAX_EXPONENT) return undefined

  let end = digits.length
  while (digits[end - 1] === '0') end--
  const significant = digits.slice(start, end)
  const point = whole.length + exponent - start
  const sign = match[1] === '-' ? '-' : ''
  if (point <= 0) return `${sign}0.${'0'.repeat(-point)}${significant}`
  if (point >= significant.length) return sign + significant.padEnd(point, '0')
  return `${sign}${significant.slice(0, point)}.${significant.slice(point)}`
}

/** How many digits a plain decimal needs before and after its point. */
export function decimalDigits(plain: string): { whole: number; fraction: number } {
  const start = plain[0] === '-' ? 1 : 0
  const point = plain.indexOf('.')
  return {
    whole: plain[start] === '0' ? 0 : (point < 0 ? plain.length : point) - start,
    fraction: point < 0 ? 0 : plain.length - point - 1,
  }
}

/** Orders two plain decimals: negative, zero or positive. */
export function compareDecimals(a: string, b: string): number {
  const negative = a[0] === '-'
  if (negative !== (b[0] === '-')) return negative ? -1 : 1
  const order = decimalDigits(a).whole - decimalDigits(b).whole || (a < b ? -1 : a > b ? 1 : 0)
  return negative ? 0 - order : order
}
