import { isDeepStrictEqual } from 'node:util'
import { type Job, keysOf } from './job.js'
import type { ParkedEntry } from './parking.js'

/**
 * Pure. Whether a change makes obsolete a row that was parked during the catch-up after a snapshot. Such a change replaces the
 * parked row and is sent at once. If it were held instead, a cascading Delete could overtake it, or a replay of only the newest
 * states could drop one step of a swap of unique values.
 */
export function supersedes(job: Job, entry: ParkedEntry): boolean {
  const { destination, writes } = job
  const [{ key, before, after, partial, incomplete, version }] = writes
  if (entry.state !== 'overlap' || entry.entity !== destination.entity) return false
  if (writes.length > 1 || key.length === 0 || partial || incomplete || version !== undefined) return false
  const moves = before && after && destination.mapper.targetKey(before) !== destination.mapper.targetKey(after)
  return !moves && isDeepStrictEqual(entry.keys, keysOf(job))
}
