import type { Operation, Position } from '../../sdk/index.js'
import type { EntityView } from './entity-views.js'
import type { ShownKey } from './row-keys.js'

/** What has become of one change in one entity. Times are ISO-8601. */
export interface TracedChange {
  readonly agent: string
  readonly lane: string
  readonly source: string
  readonly target: string
  readonly op: Operation
  /** Absent for a row of a snapshot, a repair or a resync. */
  readonly position?: Position | undefined
  readonly key?: ShownKey | undefined
  readonly state: 'waiting' | 'filtered' | 'parked' | 'held' | 'discarded' | 'delivered'
  /** When the source accepted it, if it can tell. */
  readonly acceptedAt?: string | undefined
  /** When the lane read it. */
  readonly readAt?: string | undefined
  /** When it was delivered, filtered or parked. */
  readonly at?: string | undefined
  readonly tries: number
  /** That of the target's last response. */
  readonly status?: number | undefined
  readonly reason?: string | undefined
  /** As `parked replay` and `parked discard` take it. */
  readonly parkedId?: number | undefined
}

/** A finding, with the entity that it belongs to. */
export type Sighting = Omit<TracedChange, 'agent' | 'lane' | 'source' | 'target'> & { readonly view: EntityView }
