import { type Comparer, tableId, type Write } from '../../sdk/index.js'
import type { EntitySpec } from '../config/setup.js'
import type { Job, PreparedEntity } from '../delivery/job.js'
import type { EntityCheckpoint } from './checkpoints.js'
import { mirrors } from './entity-checkpoints.js'
import type { LaneVerifier, VerifierOptions } from './lane-verifier.js'
import { hides } from './mapping-changes.js'

interface Watched {
  readonly spec: EntitySpec
  readonly destination: PreparedEntity
  readonly entity: EntityCheckpoint
  readonly comparer: Comparer
  /** The ids of the table's first and last rows at the last look, and their keys as text where the mapping spells them alike. */
  ends?: { readonly ids: readonly string[]; readonly keys: readonly (string | undefined)[] | undefined } | undefined
}

/** A lane with more tables looks at them in turns. */
const TABLES_A_LOOK = 50

/**
 * Looks for cheap signs that a database target differs from its source, and has the verifier repair it. A sign may be false,
 * since only the comparison decides.
 */
export class TargetSigns {
  readonly #watched = new Map<PreparedEntity, Watched>()
  /** Those that hold all their source's rows. Rows of an outbox or an archive may be meant to be taken away. */
  readonly #mirrors: Watched[]
  readonly #merging: Watched[]
  /** A database gets one write at a time, so only this one can still be under way. */
  #lastJobs: readonly Job[] = []

  constructor(
    private readonly options: VerifierOptions,
    private readonly verifier: Pick<LaneVerifier, 'suspect' | 'isDue'>,
    /** Gives up writes. */
    private readonly signal: AbortSignal,
  ) {
    const { source, target, entities, destinations, checkpoint } = options
    for (const spec of source.snapshot ? entities : []) {
      const destination = destinations.get(spec.id) as PreparedEntity
      const { output, unverifiable } = destination.mapper
      const compares = output.key.length > 0 && !unverifiable && !spec.sharesTable
      const comparer = compares && target.comparer?.(tableId(output), output.key)
      const entity = checkpoint[spec.id] as EntityCheckpoint
      if (comparer) this.#watched.set(destination, { spec, destination, entity, comparer })
    }
    const all = [...this.#watched.values()]
    this.#mirrors = all.filter(({ spec }) => spec.snapshot && mirrors(spec))
    this.#merging = all.filter((watched) => watched.destination.plan.mergesKeys || mayLoseKey(watched))
  }

  /** Call it before each write, and wait if it returns a promise. A suspicion is then on disk before the write removes its evidence. */
  beforeWrite(jobs: readonly Job[]): Promise<void> | undefined {
    if (this.#mirrors.length > 0) this.#noteDeletes(jobs)
    return this.#merging.length > 0 ? this.#findClashes(jobs) : undefined
  }

  /** A table whose first and last rows have both gone, and not by the lane's Deletes, was probably emptied. It never throws. */
  async look(stop: AbortSignal, tables = TABLES_A_LOOK): Promise<void> {
    const due = this.#mirrors.slice(0, tables)
    this.#mirrors.push(...this.#mirrors.splice(0, tables))
    // A write reports a target that is down, and a table that has gone.
    for (const watched of due) if (!stop.aborted) await this.#lookAt(watched, stop).catch(() => {})
  }

  async #lookAt(watched: Watched, stop: AbortSignal): Promise<void> {
    const { spec, entity, comparer, destination } = watched
    const { output, targetKey } = destination.mapper
    const ids = entity.snapshot ? undefined : await comparer.ends?.(stop)
    if (!ids || stop.aborted) return
    const before = watched.ends?.ids
    const lookup = (id: string): Write => {
      const after = comparer.keyOf(id)
      return { id: '', source: spec.source, table: tableId(output), key: output.key, op: 'Insert', after }
    }
    const haveGone = async (old: readonly string[]): Promise<boolean> =>
      !old.some((id) => ids.includes(id)) && !(await comparer.compare(old.map(lookup), stop)).some(Boolean)
    const isEmptied = before?.length ? await haveGone(before) : entity.hasRows && ids.length === 0
    // With no `written`, a person has accepted a target that was replaced.
    if (isEmptied && entity.hasRows && entity.written !== undefined)
      await this.verifier.suspect(spec.id, "the target's table was emptied")

    const isPlain = output.columns.every(
      ({ name, type, array }) => !output.key.includes(name) || (!array && (type === 'integer' || type === 'text')),
    )
    const isSpelledAlike = isPlain && !destination.plan.mergesKeys
    watched.ends = { ids, keys: isSpelledAlike ? ids.map((id) => targetKey(comparer.keyOf(id))) : undefined }
    const had = entity.hasRows
    entity.hasRows = ids.length > 0 || undefined
    this.#noteDeletes(this.#lastJobs)
    if (entity.hasRows !== had) this.options.progressed()
  }

  #noteDeletes(jobs: readonly Job[]): void {
    this.#lastJobs = jobs
    for (const { destination, writes } of jobs) {
      const [{ op, before }] = writes
      const watched = op === 'Delete' ? this.#watched.get(destination) : undefined
      if (!watched?.entity.hasRows) continue
      const keys = watched.ends?.keys
      if (keys && !keys.includes(destination.mapper.targetKey(before ?? {}))) continue
      // Until the next look, nothing tells whether the table should have rows.
      watched.entity.hasRows = undefined
    }
  }

  /** A key that is new at the source and taken in the target may be another source row's. */
  async #findClashes(jobs: readonly Job[]): Promise<void> {
    for (const { spec, destination, comparer } of this.#merging) {
      if (this.verifier.isDue(spec.id)) continue
      const writes = jobs.flatMap((job) => (job.destination === destination ? job.writes : []))
      const added = newRows(writes, destination)
      if (added.length > 0 && (await comparer.clashes?.(added, this.signal)))
        await this.verifier.suspect(spec.id, 'a new key was in the target already')
    }
  }
}

/** Whether the target's key is not just the source's. With `key`, a person has said which rows are one. */
function mayLoseKey({ spec, entity, destination: { mapper } }: Watched): boolean {
  const isKept = (column: string): boolean =>
    !hides(spec, column) && mapper.output.key.some((name) => mapper.origins[name]?.join('\0') === column)
  return spec.key === undefined && entity.mapped?.sourceKey?.every(isKept) === false
}

/** The writes that bring a key, unless an earlier one of them has freed it. */
function newRows(writes: readonly Write[], { mapper }: PreparedEntity): Write[] {
  const freed = new Set<string | undefined>()
  return writes.filter(({ op, before, after }) => {
    const [from, to] = [before, after].map((row) => row && mapper.targetKey(row))
    if (op === 'Update' && (from ?? to) === to) return false
    if (from !== undefined) freed.add(from)
    return to !== undefined && !freed.delete(to)
  })
}
