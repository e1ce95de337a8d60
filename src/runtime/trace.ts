import type { Position } from '../../sdk/index.js'
import { MASK } from '../../sdk/kit/index.js'
import { Refusal } from '../common/refusal.js'
import { type EntityView, type RowSelection, viewsOf } from './entity-views.js'
import { keyDigest } from './history/format.js'
import { type Found, type Recorded, searchHistory } from './history/search.js'
import { findParked, parkedRow } from './parked-rows.js'
import type { Pipeline } from './pipeline.js'
import { shownKeyText } from './row-keys.js'
import type { Runtime } from './runtime.js'
import { findWaiting } from './trace-waiting.js'
import type { Sighting, TracedChange } from './traced-change.js'

export interface TraceQuery extends RowSelection {
  /** Only this target. */
  readonly target?: string | undefined
  /** As a 202 gave it, or any source's position. */
  readonly sequence?: string | undefined
}

export interface Trace {
  /** By target, and there in the order in which things happened. */
  readonly changes: readonly TracedChange[]
  /** Sentences on what could not be searched. */
  readonly notes: readonly string[]
}

const TRACE_LIMIT = 200

const iso = (ms: number): string => new Date(ms).toISOString()
const sameChange = (a: Sighting, b: Sighting): boolean => a.view === b.view && a.position === b.position

/** Finds a row's changes, or one change, in the history, among the parked rows and at the source. */
export async function trace(
  runtime: Runtime,
  name: string,
  { sequence, target, ...selection }: TraceQuery,
): Promise<Trace> {
  const pipeline = runtime.pipeline(name)
  if ((sequence === undefined) === (selection.key === undefined))
    throw new Refusal('BAD_REQUEST', 'Give either a key, such as id=4711, or a sequence.')
  if (sequence !== undefined && !/^[\x21-\x7e]{1,200}$/.test(sequence))
    throw new Refusal('BAD_REQUEST', 'A sequence is the number in a 202, or a position that the hub has shown.')
  // A sequence is a position less its leading zeros.
  const position = sequence && /^\d+$/.test(sequence) ? sequence.padStart(16, '0') : sequence
  const views = await viewsOf(pipeline, target ? [runtime.target(name, target)] : pipeline.targets, selection)
  const notes: string[] = []

  // A change moves from the source to the parking and the history, so a search in this order can't miss it.
  const waiting = await findWaiting(pipeline, views, position, notes)
  const parked = await parkedSightings(pipeline, views, position)
  await Promise.all(pipeline.targets.flatMap(({ lanes }) => lanes.map((lane) => lane.save())))
  const found = await recorded(runtime, pipeline, views, position)
  const past = mergeTries(found.records, views, parked)
  const isPast = (one: Sighting): boolean =>
    past.some((other) => sameChange(one, other) && other.state !== 'discarded' && isSince(other, one))
  const stillParked = parked.filter((one) => !isPast(one))
  const stillWaiting = waiting.filter((one) => !isPast(one) && !parked.some((other) => sameChange(one, other)))
  notes.push(...historyNotes(runtime, found, views, past.length + parked.length + waiting.length === 0))

  const source = pipeline.source.current
  const all = [...past, ...stillParked, ...stillWaiting].map(({ view: { target, spec }, ...change }) => ({
    agent: target.spec.name,
    lane: spec.lane,
    source: spec.source,
    target: spec.target,
    acceptedAt: change.position && source?.acceptedAt ? iso(source.acceptedAt(change.position)) : undefined,
    ...change,
  }))
  return { changes: pipeline.targets.flatMap(({ spec }) => all.filter(({ agent }) => agent === spec.name)), notes }
}

/** Whether a recorded outcome belongs to the same delivery as a pending one, and not to one before a resync. */
function isSince({ at = '' }: Sighting, pending: Sighting): boolean {
  const rewoundAt = pending.view.checkpoint?.resent?.at
  return at >= (pending.at ?? pending.readAt ?? iso(rewoundAt ?? 0))
}

async function parkedSightings(
  pipeline: Pipeline,
  views: EntityView[],
  position: Position | undefined,
): Promise<Sighting[]> {
  const sightings: Sighting[] = []
  for (const target of pipeline.targets) {
    const places = (await findParked(target, views)).filter(({ entry }) => !position || entry.order === position)
    for (const place of places.slice(0, TRACE_LIMIT)) {
      const change = await place.parking.change(place.entry.number)
      if (!change || (position && change.position !== position)) continue
      const { id, state, heldBy, parkedAt, reason, ...row } = parkedRow(place, change)
      sightings.push({
        view: place.view,
        op: row.op,
        position: row.position,
        key: row.key,
        state: state === 'held' ? 'held' : state === 'retrying' ? 'waiting' : 'parked',
        at: parkedAt,
        tries: row.tries,
        status: row.status,
        reason: heldBy === undefined ? reason : `It waits behind the parked row ${heldBy}.`,
        parkedId: id,
      })
    }
  }
  return sightings
}

const viewOf = (views: readonly EntityView[], reader: string, entity: string): EntityView | undefined =>
  views.find((view) => view.reader === reader && view.spec.id === entity)

function recorded(
  { history }: Runtime,
  pipeline: Pipeline,
  views: EntityView[],
  position: Position | undefined,
): Promise<Found> {
  const storedAs = ({ match, target }: EntityView, hashed: boolean): readonly string[] =>
    match?.texts.map((text) => (hashed ? keyDigest(target.pipeline.sourceId, text) : text)) ?? []
  const keys = [...new Set(views.flatMap((view) => [...storedAs(view, false), ...storedAs(view, true)]))]
  return searchHistory(history.store, pipeline.prefix, {
    ...(position ? { position } : { keys }),
    after: history.cutoff,
    limit: TRACE_LIMIT * Math.max(1, pipeline.targets.length),
    wants(reader, entity, key) {
      const view = viewOf(views, reader, entity.id)
      if (!view?.match) return view !== undefined
      const isSameKey = String(entity.key) === String(view.columns.map(({ name }) => name))
      return isSameKey && storedAs(view, entity.hashed).includes(key ?? '')
    },
  })
}

/** A change that was parked has several records. They become one, unless it is parked still. */
function mergeTries(
  records: readonly Recorded[],
  views: readonly EntityView[],
  parked: readonly Sighting[],
): Sighting[] {
  const merged: Sighting[] = []
  for (const { reader, entity, op, position, key, outcome, tries, status, at, readAt } of records) {
    const view = viewOf(views, reader, entity.id) as EntityView
    const isHidden = (column: string): boolean => entity.hashed || view.isMasked(column)
    const sighting: Sighting = {
      view,
      op,
      position: position || undefined,
      key: key === null ? undefined : shownKeyText(entity.hashed ? MASK : key, entity.key, view.columns, isHidden),
      state: outcome === 'parked' ? 'discarded' : outcome === 'filtered' ? 'filtered' : 'delivered',
      readAt: iso(readAt),
      at: iso(at),
      tries: outcome === 'delivered' ? Math.max(1, tries) : tries,
      status,
      reason: outcome === 'parked' ? 'It was parked, and then discarded or replaced by a newer change.' : undefined,
    }
    const place = merged.findIndex((other) => other.state === 'discarded' && sameChange(other, sighting))
    const [earlier] = place < 0 ? [] : merged.splice(place, 1)
    merged.push(earlier ? { ...sighting, readAt: earlier.readAt, tries: earlier.tries + sighting.tries } : sighting)
  }
  return merged.filter((one) => one.state !== 'discarded' || !parked.some((other) => sameChange(one, other)))
}

function historyNotes(
  { history }: Runtime,
  { isCut, since, copies }: Found,
  views: EntityView[],
  isEmpty: boolean,
): string[] {
  if (!history.isOn) return ['The history is off ("history.hours"), so delivered and filtered changes are not shown.']
  const copied = views.flatMap(({ match, reader, spec, target }) => {
    const at = match && copies.get(`${reader} ${spec.id}`)
    return at
      ? `${spec.source} was copied to ${target.spec.name} in whole pages at ${iso(at)}, and the history has no keys of those.`
      : []
  })
  return [
    ...(isCut ? ['Older changes are left out.'] : []),
    ...copied,
    ...(isEmpty ? [since === undefined ? 'The history is empty.' : `The history goes back to ${iso(since)}.`] : []),
  ]
}
