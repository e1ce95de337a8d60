const ISO_8601 =
  /^(\d{4})-(0[1-9]|1[0-2])-(0[1-9]|[12]\d|3[01])(?:[Tt ]([01]\d|2[0-3]):([0-5]\d)(?::([0-5]\d|60)(?:\.(\d+))?)?(?:[Zz]|([+-])([01]\d|2[0-3]):([0-5]\d))?)?$/
/** Date.UTC reads the years 0 to 99 as 1900 to 1999. The calendar repeats after 400 years. */
const CYCLE = { years: 400, seconds: 146_097 * 86_400 }

export interface Instant {
  readonly epochSeconds: number
  /** The digits after the point, every one kept. */
  readonly fraction: string
}

/** Reads an ISO-8601 date or time. One without a zone counts as UTC. Undefined if it isn't a real one. */
export function parseInstant(text: string): Instant | undefined {
  const match = ISO_8601.exec(text)
  if (!match) return undefined
  const part = (place: number): number => Number(match[place] ?? 0)
  const [year, month, day] = [part(1) + CYCLE.years, part(2) - 1, part(3)]
  const midnight = Date.UTC(year, month, day)
  // February 30 would roll over into March.
  if (day > 28 && midnight >= Date.UTC(year, month + 1, 1)) return undefined
  const minutes = part(4) * 60 + part(5) - (match[8] === '-' ? -1 : 1) * (part(9) * 60 + part(10))
  return { epochSeconds: midnight / 1000 - CYCLE.seconds + minutes * 60 + part(6), fraction: match[7] ?? '' }
}

export function compareInstants(a: Instant, b: Instant): number {
  const length = Math.max(a.fraction.length, b.fraction.length)
  const [left, right] = [a.fraction.padEnd(length, '0'), b.fraction.padEnd(length, '0')]
  return a.epochSeconds - b.epochSeconds || (left < right ? -1 : left > right ? 1 : 0)
}
