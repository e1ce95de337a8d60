const SECONDS = { d: 86_400, h: 3600, m: 60, s: 1 }
const PART = /(\d+(?:\.\d+)?) ?([dhms]) ?/g

/** Reads `90s`, `5m` or `1h30m` as seconds. Undefined for anything else, a number with no unit included. */
export function parseDuration(text: string): number | undefined {
  const parts = text.length > 40 ? [] : [...text.trim().matchAll(PART)]
  if (parts.length === 0 || parts.map(([part]) => part).join('') !== text.trim()) return undefined
  return parts.reduce((sum, [, amount, unit]) => sum + Number(amount) * SECONDS[unit as keyof typeof SECONDS], 0)
}

/** In its two largest units, such as `4m12s`. */
export function describeDuration(seconds: number): string {
  let left = Math.round(seconds)
  const amounts = Object.entries(SECONDS).map(([unit, size]) => {
    const amount = Math.floor(left / size)
    left -= amount * size
    return amount > 0 ? amount + unit : ''
  })
  const first = amounts.findIndex(Boolean)
  return first < 0 ? '0s' : amounts.slice(first, first + 2).join('')
}
