import type { Column, Cursor, Position, SilentChange, TableId } from '../../sdk/index.js'
import { oneAtATime } from '../../sdk/kit/index.js'
import type { PipelineSpec } from '../config/setup.js'
import type { Store, StoreEntry } from '../store/store.js'

export interface SnapshotProgress {
  readonly resumeAt?: string | undefined
  readonly rows: number
  readonly total?: number | undefined
}

export interface EntityCheckpoint {
  readonly table: TableId
  readonly target: TableId
  /** It is new with each start position, so that a new copy shares no snapshot id or stored position with an earlier one. */
  readonly copyId: string
  /** The start position, and then the end of the lane's unbroken run of finished changes. */
  position: Position
  /** Present until the snapshot is done. */
  snapshot?: SnapshotProgress | undefined
  /** The stream has caught up with the snapshot once it reaches this position. */
  catchUpUntil?: Position | undefined
  /** For a target that stores positions: see `TrackedEntity`. */
  written?: number | undefined
  /** No row has been delivered since the start position was taken. */
  isUnsent?: boolean | undefined
  /** The target's table had rows when it was last looked at. */
  hasRows?: boolean | undefined
  /** The mapping has passed its check once, so a source column that is added later needs no place. */
  checked?: boolean
  /** The columns by which a person names a row. With them here, any node can find one while both agents are down. */
  key?: readonly Pick<Column, 'name' | 'type'>[] | undefined
  /** Entities of a lane that have the same one can address the same record. It is known once the lane has been prepared. */
  keySpace?: string | undefined
  /** The mapping as it was last prepared, to notice what has changed. */
  mapped?: MappingRecord | undefined
  /** After a resync: the snapshot begins once the waiting changes up to here have been delivered. */
  copyAfter?: Position | undefined
  /** A copy or a repair brings newer rows than the changes up to here, so only their removals are delivered. */
  supersededUntil?: Position | undefined
  /** After `resync --since`: the changes up to `until` were delivered before the time `at`, and now go under new ids. */
  resent?: { readonly until: Position; readonly at: number } | undefined
  /** What the source's last review returned. */
  state?: string | undefined
  /** What the source has reported and the lane has yet to act on. */
  noticed?: readonly SilentChange[] | undefined
  /** The source's renamed columns that the target has yet to follow: each new name under the old one. */
  renamed?: Readonly<Record<string, string>> | undefined
  /** Why the target must be compared with the source and repaired. Present until that is done. */
  repairCauses?: readonly string[] | undefined
  /** A person's request to compare them. Present until its report is stored. */
  verify?: VerifyRequest | undefined
  /** The requests to send chosen rows again, oldest first. The last few that are done stay, for those who wait for them. */
  resends?: readonly ResendRequest[] | undefined
  /** What the hub can't put right by itself. */
  divergences?: readonly Divergence[] | undefined
  /** The causes of the differences in the table's definition that a person has accepted. */
  accepted?: readonly string[] | undefined
}

/** Only `columns` and `inputs` are in a checkpoint of format 1. */
export interface MappingRecord {
  /** The entity's `columns`, as JSON. */
  readonly columns: string
  /** The source columns that were mapped under them. */
  readonly inputs: readonly string[]
  /** By target column: its rule and inputs, the type that it was sent, and its place, each as text to compare. */
  readonly outputs?: Readonly<
    Record<string, { readonly rule: string; readonly type: string; readonly place?: string | undefined }>
  >
  /** From the target's `Placement`: that of the table, and those of the unmapped columns that have a default. */
  readonly place?: string | undefined
  readonly defaults?: readonly string[] | undefined
  readonly snapshot?: boolean
  /** The filter, the operations and the target's key, as text to compare. */
  readonly selection?: string
  readonly extraRows?: string
  readonly sourceColumns?: readonly string[]
  /** The last key of the source that the target's key fitted. */
  readonly sourceKey?: readonly string[]
}

export interface VerifyRequest {
  readonly id: string
  readonly repair: boolean
  /** The most extra rows that may be deleted. If there are more, none is. */
  readonly prune?: number | undefined
}

export interface ResendRequest {
  readonly id: string
  /** It has one of these two until it is done. */
  key?: Readonly<Record<string, string>> | undefined
  where?: string | undefined
  rows: number
  filtered: number
  done?: boolean
  error?: string | undefined
}

export interface Divergence {
  /** A clause. */
  readonly cause: string
  readonly remedy: 'resync' | 'repair' | 'prune' | 'alter' | 'accept'
  /** A sentence that says what to run for `alter`, or what to do before another remedy. */
  readonly advice?: string
  /** The store's keys for the parents whose old ids the entity's rows hold. It ends once none does. */
  readonly parents?: readonly string[] | undefined
}

export const isRepairing = ({ repairCauses, verify }: EntityCheckpoint): boolean =>
  repairCauses !== undefined || verify?.repair === true

/** By entity id. One record, since a POST's checkpoint saved apart from a later DELETE's would undo it. */
export type LaneCheckpoint = Record<string, EntityCheckpoint>

/** An entity's checkpoint under the field names of the store's format. */
type StoredCheckpoint = Omit<EntityCheckpoint, 'copyId' | 'catchUpUntil'> & {
  readonly epoch: string
  readonly overlapUntil?: Position | undefined
}

const toStored = ({ copyId, catchUpUntil, ...rest }: EntityCheckpoint): StoredCheckpoint => ({
  ...rest,
  epoch: copyId,
  overlapUntil: catchUpUntil,
})

const fromStored = ({ epoch, overlapUntil, ...rest }: StoredCheckpoint): EntityCheckpoint => ({
  ...rest,
  copyId: epoch,
  catchUpUntil: overlapUntil,
})

const mapEntities = <From, To>(lane: Record<string, From>, convert: (entity: From) => To): Record<string, To> =>
  Object.fromEntries(Object.entries(lane).map(([id, entity]) => [id, convert(entity)]))

/** A source knows a lane as a reader, by this name. */
export const readerName = (target: string, lane: string): string => `${target}/${lane}`

/** The saved checkpoints of a pipeline's lanes, by reader name. */
export class Checkpoints {
  saved = new Map<string, Readonly<LaneCheckpoint>>()
  readonly #mutex = oneAtATime()

  private readonly prefix: string

  constructor(
    private readonly store: Store,
    private readonly pipelinePrefix: string,
  ) {
    this.prefix = `${pipelinePrefix}lane/`
  }

  /** The report of an entity's last `verify`. It goes with the entity's checkpoint. */
  report<Report>(reader: string, entity: string): Promise<Report | undefined> {
    return this.store.get(this.#reportKey(reader, entity))
  }

  saveReport(reader: string, entity: string, report: object, store = this.store): Promise<void> {
    return store.write([[this.#reportKey(reader, entity), report]])
  }

  #reportKey(reader: string, entity: string): string {
    return `${this.pipelinePrefix}verified/${reader}/${entity}`
  }

  /** In a cluster, other nodes move them on. */
  read(): Promise<void> {
    return this.#mutex(async () => {
      const saved = new Map<string, LaneCheckpoint>()
      for await (const [key, lane] of this.store.list<Record<string, StoredCheckpoint>>(this.prefix))
        saved.set(key.slice(this.prefix.length), mapEntities(lane, fromStored))
      this.saved = saved
    })
  }

  /** `beside` is stored in the same write. */
  async save(
    reader: string,
    lane: LaneCheckpoint,
    store = this.store,
    beside: readonly StoreEntry[] = [],
  ): Promise<void> {
    const copy = structuredClone(lane)
    const empty = Object.keys(copy).length === 0
    const gone = Object.keys(this.saved.get(reader) ?? {}).filter((id) => !copy[id])
    await store.write([
      ...beside,
      [this.prefix + reader, empty ? null : mapEntities(copy, toStored)],
      ...gone.map((id): StoreEntry => [this.#reportKey(reader, id), null]),
    ])
    if (empty) this.saved.delete(reader)
    else this.saved.set(reader, copy)
  }

  /** What the source must keep. An entity that has no start position yet may need all that there is. */
  cursors({ targets }: PipelineSpec): Cursor[] {
    const unstarted = targets.flatMap(({ name, entities }) =>
      entities
        .map(({ id, lane, source }) => ({ id, reader: readerName(name, lane), table: source, position: '' }))
        .filter(({ id, reader }) => !this.saved.get(reader)?.[id]),
    )
    const started = [...this.saved].flatMap(([reader, lane]) => laneCursors(reader, lane))
    return oldestOfEach([...started, ...unstarted])
  }
}

/** One cursor for each table: entities that share one may stand at different places. */
export function laneCursors(reader: string, lane: Readonly<LaneCheckpoint>): Cursor[] {
  return oldestOfEach(Object.values(lane).map(({ table, position, state }) => ({ reader, table, position, state })))
}

function oldestOfEach(cursors: readonly Cursor[]): Cursor[] {
  const oldest = new Map<string, Cursor>()
  for (const cursor of cursors) {
    const name = `${cursor.reader}/${cursor.table}`
    const known = oldest.get(name)
    if (!known || cursor.position < known.position) oldest.set(name, cursor)
  }
  return [...oldest.values()]
}
