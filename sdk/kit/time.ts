const ISO_8601 =
  /^(\d{4}-\d\d-\d\d)(?:[Tt ]([01]\d|2[0-3]):([0-5]\d)(?::([0-5]\d|60)(?:\.(\d+))?)?([Zz]|[+-](?:[01]\d|2[0-3]):[0-5]\d)?)?$/

export interface Instant {
  readonly epochSeconds: number
  /** The digits after the point, every one kept. */
  readonly fraction: string
}

/** Reads an ISO-8601 date or time. One without a zone counts as UTC. Undefined if it isn't a real one. */
export function parseInstant(text: string): Instant | undefined {
  const match = ISO_8601.exec(text)
  if (!match) return undefined
  const [, date = '', hour = '00', minute = '00', second = '00', fraction = '', zone = 'Z'] = match
  // Date.parse rolls February 30 over into March.
  if (new Date(date).getUTCDate() !== Number(date.slice(8))) return undefined
  const minuteStart = Date.parse(`${date}T${hour}:${minute}:00${zone.toUpperCase()}`)
  return { epochSeconds: minuteStart / 1000 + Number(second), fraction }
}

export function compareInstants(a: Instant, b: Instant): number {
  const length = Math.max(a.fraction.length, b.fraction.length)
  const [left, right] = [a.fraction.padEnd(length, '0'), b.fraction.padEnd(length, '0')]
  return a.epochSeconds - b.epochSeconds || (left < right ? -1 : left > right ? 1 : 0)
}
