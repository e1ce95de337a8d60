/** An entity's checkpoint when it starts, when it is copied again, and when its source reports a change to its table. */
import { randomBytes } from 'node:crypto'
import type { Cursor, Position, Review, Source } from '../../sdk/index.js'
import type { EntitySpec } from '../config/setup.js'
import type { EntityCheckpoint } from './checkpoints.js'

export interface StartOptions {
  readonly source: Source
  readonly reader: string
  readonly signal: AbortSignal
}

const newCopyId = (): string => randomBytes(8).toString('hex')

export async function firstCheckpoint(options: StartOptions, entity: EntitySpec): Promise<EntityCheckpoint> {
  const snapshot = entity.snapshot && options.source.snapshot ? { rows: 0 } : undefined
  const start = await startOf(options, entity.source)
  return { table: entity.source, target: entity.target, copyId: newCopyId(), snapshot, isUnsent: true, ...start }
}

async function startOf(
  { source, reader, signal }: StartOptions,
  table: string,
): Promise<{ position: Position; state?: string }> {
  const position = await source.anchor(reader, table, signal)
  const review = await source.review?.({ reader, table, position }, signal)
  // A migration between those two calls would go unreported, so the changes from before it must not be delivered.
  return review ? { position: await source.anchor(reader, table, signal), state: review.state } : { position }
}

export function cursorOf(reader: string, { table, position, state }: EntityCheckpoint): Cursor {
  return { reader, table, position, state }
}

export function reviewOf(
  { source, reader, signal }: StartOptions,
  entity: EntityCheckpoint,
): Promise<Review> | undefined {
  return source.review?.(cursorOf(reader, entity), signal)
}

/** Takes in a review. If a migration has cut the stream off, the entity gets a new start position. */
export async function reviewed(
  options: StartOptions,
  entity: EntityCheckpoint,
  review: Review | undefined,
): Promise<EntityCheckpoint> {
  if (!review) return entity
  // The state stays, so that `changes` fails as it would have.
  if (review.lost && review.changes.length === 0) return entity
  const start = review.lost ? await startOf(options, entity.table) : { state: review.state }
  return { ...withReported(entity, review), ...start }
}

function withReported(entity: EntityCheckpoint, { changes, renamed = {} }: Review): EntityCheckpoint {
  const renames = new Map(Object.entries(renamed))
  const present = (name: string): string => renames.get(name) ?? name
  const earlier = Object.entries(entity.renamed ?? {})
  const all = [
    ...earlier.map(([from, to]) => [from, present(to)]),
    ...[...renames].filter(([from]) => !earlier.some(([, to]) => to === from)),
  ].filter(([from, to]) => from !== to)
  const noticed = [
    ...(entity.noticed ?? []).map((change) => ({ ...change, column: change.column && present(change.column) })),
    ...changes,
    // The name now stands for other values, which matters if a column has it still.
    ...[...renames].map(([from, to]) => ({
      cause: `the column "${from}" was renamed to "${to}"`,
      effects: ['altered'] as const,
      column: from,
    })),
  ]
  return {
    ...entity,
    noticed: noticed.length > 0 ? noticed : undefined,
    renamed: all.length > 0 ? Object.fromEntries(all) : undefined,
  }
}

/** The checkpoint for a replay from `position`. With a new `copyId`, no stored position or id takes a change for a duplicate. */
export function rewound(old: EntityCheckpoint, position: Position, at: number): EntityCheckpoint {
  const until = old.resent && old.resent.until > old.position ? old.resent.until : old.position
  const from = position < old.position ? position : old.position
  return { ...old, copyId: newCopyId(), written: undefined, position: from, resent: { until, at } }
}

/** Whether a new copy makes up for every Insert and Update that is not delivered. An archive would lose rows that way. */
export const mirrors = ({ operations, extraRows }: EntitySpec): boolean =>
  operations.includes('Insert') && operations.includes('Delete') && extraRows !== 'keep'

/**
 * The checkpoint for a new copy. The entity keeps its place in the stream, so that the Deletes which wait there are
 * delivered first. `review` is from before any entity of the lane got a new start position.
 */
export async function resynced(
  options: StartOptions,
  spec: EntitySpec,
  old: EntityCheckpoint | undefined,
  review: Review | undefined,
  compares: boolean,
): Promise<EntityCheckpoint> {
  const fresh = await firstCheckpoint(options, { ...spec, snapshot: true })
  if (!old) return fresh
  const { checked, mapped, accepted, renamed, noticed = [] } = review ? withReported(old, review) : old
  // The copy puts right all but the rows that have gone.
  const removals = noticed.filter(({ effects }) => effects.includes('removed')).map(({ cause }) => cause)
  if (review?.lost && removals.length === 0) removals.push('the source had lost changes')
  const waits = !review?.lost
  return {
    ...fresh,
    checked,
    mapped,
    accepted,
    renamed,
    // It may hold what the source needs to read the waiting changes.
    state: waits && review ? review.state : fresh.state,
    position: waits ? old.position : fresh.position,
    copyAfter: waits ? fresh.position : undefined,
    supersededUntil: mirrors(spec) ? fresh.position : old.supersededUntil,
    noticed: removals.map((cause) => ({ cause, effects: ['removed'] })),
    repairCauses:
      compares && spec.operations.some((operation) => operation !== 'Insert')
        ? ['the table was copied again']
        : undefined,
    divergences: old.divergences?.filter(({ remedy }) => remedy === 'accept' || remedy === 'alter'),
  }
}
