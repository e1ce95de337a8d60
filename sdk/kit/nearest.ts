import { closest, distance } from 'fastest-levenshtein'

/** A sentence to follow "unknown …": the nearest known name if one is near, or else the names there are. */
export function suggest(name: string, known: readonly string[]): string {
  if (known.length === 0) return ''
  const lower = known.map((candidate) => candidate.toLowerCase())
  const nearest = closest(name.toLowerCase(), lower)
  if (distance(name.toLowerCase(), nearest) <= Math.max(2, name.length / 3)) {
    return ` Did you mean "${known[lower.indexOf(nearest)]}"?`
  }
  return ` Known: ${known.slice(0, 20).join(', ')}${known.length > 20 ? ', …' : ''}.`
}
