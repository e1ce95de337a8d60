import type { Change, Position } from '../../sdk/index.js'
import { mergeRows } from '../../sdk/kit/index.js'
import type { MappedWrite } from '../mapping/mapper.js'
import { createJob, type Job, keysOf, type PreparedEntity } from './job.js'
import { type ParkedEntry, type Parking, READ_AT_ONCE } from './parking.js'
import { unsuperseded } from './superseded.js'

/** Jobs for parked rows, under today's mappings. A row that no longer passes its entity, or that a newer copy replaces, is removed. */
export async function* replayJobs(
  parking: Parking,
  entries: readonly ParkedEntry[],
  destinations: ReadonlyMap<string, PreparedEntity>,
  checkpoints: Readonly<Record<string, { readonly supersededUntil?: Position | undefined }>>,
  mayFold: boolean,
): AsyncGenerator<Job> {
  const collected: Job[] = []
  const latest = mayFold && entries.some((entry) => entry.latest)
  let page: (Change | undefined)[] = []
  for (const [index, { number, entity, id, order }] of entries.entries()) {
    if (index % READ_AT_ONCE === 0)
      page = await Promise.all(entries.slice(index, index + READ_AT_ONCE).map((entry) => parking.change(entry.number)))
    const destination = destinations.get(entity)
    const change = parking.entry(number) && page[index % READ_AT_ONCE]
    const whole = destination && change && createJob(destination, change, id, order, Date.now(), [number])
    const job = unsuperseded(whole, checkpoints[entity]?.supersededUntil)
    if (!job) await parking.remove([number])
    else if (latest) collected.push(job)
    else yield job
  }
  yield* newestStates(collected)
}

/**
 * Pure. Folds each run of changes to one target row into one. A row's state keeps the place of its first
 * change and a Delete that of its last, so parents still come before their children, and go after them.
 */
function newestStates(jobs: readonly Job[]): Job[] {
  const result: (Job | undefined)[] = []
  const places = new Map<string, number>()
  for (const job of jobs) {
    const rows = rowsOf(job)
    const [row] = rows
    const place = rows.length === 1 && row !== undefined ? places.get(row) : undefined
    const earlier = place === undefined ? undefined : result[place]
    const write = earlier?.writes.length === 1 && job.writes.length === 1 && fold(earlier.writes[0], job.writes[0])
    let folded = job
    if (place !== undefined && earlier && write) {
      const parked = [...(earlier.parked ?? []), ...(job.parked ?? [])]
      folded = { ...job, writes: [write], parked, keys: [...new Set([...keysOf(earlier), ...keysOf(job)])] }
      result[place] = write.op === 'Delete' ? undefined : folded
      if (write.op !== 'Delete') continue
    }
    // A key change touches two rows, and nothing is folded across it.
    for (const touched of rows) {
      if (rows.length === 1) places.set(touched, result.length)
      else places.delete(touched)
    }
    result.push(folded)
  }
  return result.filter((job) => job !== undefined)
}

function rowsOf({ destination: { mapper }, change, writes }: Job): string[] {
  const [{ table, key }] = writes
  const images = (key.length > 0 ? writes : [change]).flatMap(({ before, after }) => [before, after])
  const keys = images.map((row) => row && (key.length > 0 ? mapper.targetKey(row) : mapper.sourceKey(row)))
  return [...new Set(keys)].flatMap((text) => (text === undefined ? [] : [`${table}\0${text}`]))
}

function fold(earlier: MappedWrite, later: MappedWrite): MappedWrite | undefined {
  if (later.rejection !== undefined) return undefined
  if (later.op === 'Delete') return later
  if (later.partial) {
    if (earlier.op === 'Delete') return undefined
    return { ...earlier, id: later.id, position: later.position, after: mergeRows(earlier.after, later.after) }
  }
  return earlier.op === 'Insert' ? { ...later, op: 'Insert', before: undefined } : later
}
