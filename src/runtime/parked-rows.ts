import type { Change, Position, Value } from '../../sdk/index.js'
import { isNativeKey, MASK, valueText } from '../../sdk/kit/index.js'
import { hideMasked } from '../common/masking.js'
import { Refusal } from '../common/refusal.js'
import { mapValues, type ParkedEntry, type Parking } from '../delivery/parking.js'
import { type EntityView, type RowSelection, viewsOf } from './entity-views.js'
import { keyShown, type ShownKey } from './row-keys.js'
import type { Runtime } from './runtime.js'
import type { TargetLanes } from './target-lanes.js'

export interface ParkedRow extends Pick<Change, 'op' | 'before' | 'after'> {
  readonly id: number
  readonly lane: string
  readonly entity: string
  /** The source table. */
  readonly table: string
  readonly target: string
  readonly key: ShownKey | undefined
  /** Absent for a row of a snapshot or a repair. */
  readonly position: Position | undefined
  /**
   * - `rejected`: the target refused it.
   * - `aside`: a person parked it, although the target had not refused it.
   * - `overlap`: it is retried once the stream has caught up with a copy.
   * - `held`: it waits behind the row `heldBy`, or for the parent that `reason` names.
   * - `retrying`: nothing holds it, and its lane is sending it or will do so next.
   */
  readonly state: 'rejected' | 'aside' | 'overlap' | 'held' | 'retrying'
  readonly heldBy: number | undefined
  readonly reason: string | undefined
  readonly parkedAt: string
  readonly tries: number
  /** The status of the target's last response. */
  readonly status: number | undefined
}

export interface ParkedPage {
  /** How many rows pass the filters. */
  readonly total: number
  readonly items: readonly ParkedRow[]
}

export interface ParkedQuery extends RowSelection {
  readonly offset?: number | undefined
  readonly limit?: number | undefined
}

export interface ParkedPlace {
  readonly view: EntityView
  readonly parking: Parking
  readonly entry: ParkedEntry
  readonly heldBy: number | undefined
}

export const PARKED_PAGE = { default: 100, max: 1000 }

/** A page of a target's parked and held rows, in the order of their replay. */
export async function listParked(
  runtime: Runtime,
  pipeline: string,
  target: string,
  { offset = 0, limit = PARKED_PAGE.default, ...selection }: ParkedQuery = {},
): Promise<ParkedPage> {
  if (!Number.isSafeInteger(offset) || offset < 0)
    throw new Refusal('BAD_REQUEST', '"offset" must be a whole number, from 0.')
  if (!Number.isInteger(limit) || limit < 1 || limit > PARKED_PAGE.max)
    throw new Refusal('BAD_REQUEST', `"limit" must be a whole number, from 1 to ${PARKED_PAGE.max}.`)
  const lanes = runtime.target(pipeline, target)
  const all = await findParked(lanes, await viewsOf(runtime.pipeline(pipeline), [lanes], selection))
  const items: ParkedRow[] = []
  for (const place of all.slice(offset, offset + limit)) {
    const change = await place.parking.change(place.entry.number)
    if (change) items.push(parkedRow(place, change))
  }
  return { total: all.length, items }
}

/** The parked rows of these entities of a target, or only those with the key that they seek. */
export async function findParked(target: TargetLanes, views: readonly EntityView[]): Promise<ParkedPlace[]> {
  const places: ParkedPlace[] = []
  for (const lane of target.laneNames) {
    const own = new Map(
      views.flatMap((view) => (view.target === target && view.spec.lane === lane ? [[view.spec.id, view]] : [])),
    )
    if (own.size === 0) continue
    const parking = target.lane(lane)?.options.parking ?? (await target.loadParking(lane))
    const holders = parking.holders()
    for (const entry of parking.entries()) {
      const view = own.get(entry.entity)
      if (view && (await hasKey(view, parking, entry)))
        places.push({ view, parking, entry, heldBy: holders.get(entry.number) })
    }
  }
  return places
}

async function hasKey({ match }: EntityView, parking: Parking, entry: ParkedEntry): Promise<boolean> {
  if (!match) return true
  // The keys in memory spare most reads. They have a key's values in sorted order, and the target's keys among them.
  const sorted = match.texts.map((text) => text.split('\0').sort().join('\0'))
  const change = entry.keys.some((key) => sorted.includes(key)) && (await parking.change(entry.number))
  return change ? match.touches(change) : false
}

function stateOf({ entry, heldBy }: ParkedPlace): ParkedRow['state'] {
  if (entry.state === 'overlap') return 'overlap'
  if (entry.state === 'rejected') return entry.forced ? 'aside' : 'rejected'
  return heldBy !== undefined || entry.awaitsParent ? 'held' : 'retrying'
}

export function parkedRow(place: ParkedPlace, change: Change): ParkedRow {
  const { view, entry, heldBy } = place
  const { spec, columns, isMasked } = view
  const { op, before, after } = mapValues(change, (value: Value, column) => {
    if (isNativeKey(column)) return undefined
    if (value === null) return null
    if (isMasked(column)) return MASK
    return typeof value === 'boolean' || Number.isFinite(value) ? value : valueText(value)
  })
  return {
    id: entry.number,
    lane: spec.lane,
    entity: entry.entity,
    table: spec.source,
    target: spec.target,
    key: keyShown(change, columns, isMasked),
    position: change.position || undefined,
    state: stateOf(place),
    heldBy: entry.state === 'held' ? heldBy : undefined,
    reason: entry.reason && hideMasked(entry.reason, [change], isMasked),
    parkedAt: entry.parkedAt,
    tries: entry.tries ?? Number(entry.state !== 'held'),
    status: entry.status,
    op,
    before,
    after,
  }
}
