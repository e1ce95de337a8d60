import {
  type Change,
  columnValue,
  type NativeRows,
  type Plan,
  type Position,
  type Row,
  type TableId,
  type Value,
  type Write,
} from '../../sdk/index.js'
import type { MappedWrite, Mapper } from '../mapping/mapper.js'

/** How an entity's changes reach its target table. */
export interface PreparedEntity {
  readonly entity: string
  readonly mapper: Mapper
  readonly plan: Plan
  /** The source and the target are of one plugin. */
  readonly sharesPlugin?: boolean
  /** Keys are compared only between entities that have the same one, since only those can address the same record. */
  readonly keySpace?: string | undefined
  readonly parents?: readonly Parent[] | undefined
}

/** A table whose assigned ids a column takes, through `idOf`. */
export interface Parent {
  readonly column: string
  readonly table: TableId
  readonly idSpace: string
  readonly keySpace: string
  readonly mapper: Mapper
}

/** One change on its way through one entity. Its writes, two for a key change, finish together. */
export interface Job {
  readonly destination: PreparedEntity
  readonly change: Change
  readonly writes: readonly [MappedWrite, ...MappedWrite[]]
  /** Its place in the lane: the change's position, or for a snapshot row its entity's start position. */
  readonly order: Position
  readonly bytes: number
  /** For a replay: the numbers of the parked rows that it stands for, oldest first. */
  readonly parked?: readonly number[] | undefined
  /** When the hub read the change, in milliseconds since 1970. */
  readonly readAt: number
  /** How many writes have carried it, and the status of the last response. */
  tries: number
  status: number | undefined
  /** Filled in by `keysOf`. A lane that keeps its whole order and parks nothing never needs them. */
  keys?: readonly string[]
}

/** Undefined when the change doesn't pass the entity's filter or operations. */
export function createJob(
  destination: PreparedEntity,
  change: Change,
  id: string,
  order: Position,
  readAt = Date.now(),
  parked: Job['parked'] = undefined,
): Job | undefined {
  const writes = destination.mapper.writes(change, id, destination.plan.updatesKeys ?? false)
  if (writes.length === 0) return undefined
  const bytes = rowBytes(change.after) + rowBytes(change.before)
  return {
    destination,
    change,
    writes: writes as [Write, ...Write[]],
    order,
    bytes,
    parked,
    readAt,
    tries: 0,
    status: undefined,
    keys: undefined,
  }
}

/** Whether the target can take this page as the source read it. */
export function takesNative({ plan, mapper, sharesPlugin }: PreparedEntity, rows: NativeRows): boolean {
  return sharesPlugin === true && plan.loads === true && rows.count > 0 && mapper.passesUnchanged(rows.columns)
}

export function keysOf(job: Job): readonly string[] {
  job.keys ??= job.destination.mapper.keys(job.change, job.writes)
  return job.keys
}

/** The job's keys, each made distinct from those of unrelated entities. */
export function orderKeysOf(job: Job): readonly string[] {
  const { keySpace } = job.destination
  return keySpace ? keysOf(job).map((key) => keySpace + key) : keysOf(job)
}

/** The key of the parent row that a value names, as the parent's own changes give it. */
export function parentKey({ mapper }: Parent, value: Value | undefined): string | undefined {
  return value === undefined || value === null ? undefined : mapper.targetKey({ [String(mapper.output.key[0])]: value })
}

/** As `orderKeysOf`, for the rows that the job names as its parents, before and after. */
export function parentKeysOf({ destination: { parents }, writes }: Job): readonly string[] {
  if (!parents) return NO_KEYS
  const rows = writes.flatMap(({ before, after }) => [before ?? {}, after ?? {}])
  const keys = parents.flatMap((parent) =>
    rows.flatMap((row) => parentKey(parent, columnValue(row, parent.column)) ?? []).map((key) => parent.keySpace + key),
  )
  return [...new Set(keys)]
}

const NO_KEYS: readonly string[] = []

export function rowBytes(row: Row | undefined): number {
  let bytes = 0
  for (const name in row) bytes += name.length + valueBytes(row[name] ?? null)
  return bytes
}

function valueBytes(value: Value): number {
  if (typeof value === 'string') return value.length + 8
  if (typeof value !== 'object') return 8
  if (value instanceof Uint8Array) return value.length + 8
  return Array.isArray(value) ? value.reduce((sum, item) => sum + valueBytes(item), 8) : 8
}
