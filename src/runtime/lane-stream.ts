import type { Change, ChangeBatch, Cursor, Position, Source, TableId } from '../../sdk/index.js'
import { Signal } from '../../sdk/kit/index.js'
import { createJob, type Job, type PreparedEntity } from '../delivery/job.js'
import type { Parking } from '../delivery/parking.js'
import type { Scheduler } from '../delivery/scheduler.js'
import { unsuperseded } from '../delivery/superseded.js'
import { isBreakDue, takeBreak } from '../mapping/expression/budget.js'
import { type EntityCheckpoint, laneCursors } from './checkpoints.js'
import { merged } from './divergence.js'

export interface StreamOptions {
  readonly source: Source
  readonly reader: string
  /** Begins every change's id. */
  readonly sourceId: string
  readonly destinations: ReadonlyMap<string, PreparedEntity>
  readonly parking: Parking
  /** Whether the source's tables are still those that the mappings were compiled for. */
  stillMapped(): Promise<boolean>
  /** Returns once the checkpoint is on disk. */
  save(): Promise<void>
  filtered(entity: string, change: Change, readAt: number): void
}

/** The stream stops at `position`, and ends there if `ends` says so once all before it is delivered. */
export interface Halt {
  readonly position: Position
  ends(): boolean
}

interface Reader {
  readonly destination: PreparedEntity
  readonly entity: EntityCheckpoint
  readonly from: Position
}

/** Turns a source's changes into jobs, in their order. */
export class LaneStream {
  /** Gets each job before it is scheduled. */
  onJob: ((job: Job) => void) | undefined
  /** No batch is being read, and no source transaction is partly read. */
  #atRest = true
  readonly #rested = new Signal()
  /** The ids of the rows that were parked when a replay began, by entity and position. */
  #parkedIds: ReadonlyMap<string, string> | undefined
  #held: Promise<unknown> | undefined

  constructor(
    private readonly options: StreamOptions,
    private readonly scheduler: Pick<Scheduler<Position>, 'add' | 'progress' | 'endTransaction' | 'room' | 'drain'>,
    private readonly stop: AbortSignal,
  ) {}

  /** Returns on stop, at a halt that ends it, or when the lane must prepare its entities again. */
  async run(entities: ReadonlyMap<string, EntityCheckpoint>, halt: Halt | undefined): Promise<void> {
    const { source, destinations, stillMapped } = this.options
    const { scheduler, stop } = this
    const readers = new Map<TableId, Reader[]>()
    for (const [id, entity] of entities) {
      const reader = { destination: destinations.get(id) as PreparedEntity, entity, from: entity.position }
      readers.set(entity.table, [...(readers.get(entity.table) ?? []), reader])
    }
    const cursors = laneCursors(this.options.reader, Object.fromEntries(entities)).map(
      (cursor): Cursor => ({ ...cursor, columns: columnsOf(readers.get(cursor.table) ?? []) }),
    )
    const endsAt = async ({ position, ends }: Halt): Promise<boolean> => {
      halt = undefined
      scheduler.progress(position)
      await scheduler.drain()
      return stop.aborted || ends()
    }

    const idPrefix = `${this.options.sourceId}:`
    let [first, inTransaction, isNoticed] = [true, false, false]
    for await (const batch of source.changes(cursors, stop)) {
      // The source watches its tables from the start of its stream, and they may have changed just before.
      if (stop.aborted || (first && !(await stillMapped()))) return
      first = false
      while (this.#held) await this.#held
      this.#atRest = false
      const { changes, upTo, commits } = batch
      if (notice(batch, readers)) {
        isNoticed = true
        // A target stores its own position with each write. After a crash that would pass a report which was only in memory.
        await this.options.save()
      }
      let commit = 0
      const readAt = Date.now()
      for (const [index, change] of changes.entries()) {
        const { position } = change
        for (; commits && commits[commit] === index; commit++) scheduler.endTransaction()
        if (isBreakDue()) await takeBreak()
        if (halt && position > halt.position && (await endsAt(halt))) return
        for (const { destination, entity, from } of readers.get(change.table) ?? []) {
          if (position <= from) continue
          const whole = createJob(
            destination,
            change,
            entity.resent ? this.#replayId(destination, entity, position) : idPrefix + position,
            position,
            readAt,
          )
          const job = unsuperseded(whole, entity.supersededUntil)
          if (!whole) this.options.filtered(destination.entity, change, readAt)
          if (!job) continue
          this.onJob?.(job)
          scheduler.add(job, commits !== undefined)
        }
        scheduler.progress(position)
      }
      const isWhole = !commits || commits.at(-1) === changes.length
      if (isWhole) scheduler.endTransaction()
      if (halt && upTo >= halt.position && (await endsAt(halt))) return
      scheduler.progress(upTo)
      inTransaction = !isWhole && (inTransaction || changes.length > 0)
      if (isNoticed && !inTransaction) return
      this.#atRest = !inTransaction
      this.#rested.notify()
      await scheduler.room()
    }
  }

  /** A change that is sent again needs a new id, or an API would take it for a duplicate. One that is parked stays where it is. */
  #replayId({ entity }: PreparedEntity, { resent }: EntityCheckpoint, position: Position): string {
    const { sourceId, parking } = this.options
    if (!resent || position > resent.until) return `${sourceId}:${position}`
    this.#parkedIds ??= new Map(parking.entries().map((entry) => [`${entry.entity}\0${entry.order}`, entry.id]))
    return this.#parkedIds.get(`${entity}\0${position}`) ?? `${sourceId}:${resent.at}:${position}`
  }

  /** Runs `task` between two source transactions, when all before is delivered. The stream waits for it. One call at a time. */
  async whileQuiet(task: () => Promise<void>, signal: AbortSignal): Promise<void> {
    while (!this.#atRest) {
      await this.#rested.wait(signal)
      signal.throwIfAborted()
    }
    const done = this.scheduler.drain().then(() => {
      signal.throwIfAborted()
      return task()
    })
    this.#held = done.catch(() => {}).then(() => (this.#held = undefined))
    await done
  }
}

function columnsOf(readers: readonly Reader[]): string[] {
  return [...new Set(readers.flatMap(({ destination: { mapper } }) => [...mapper.inputs, ...mapper.selectors]))]
}

/** Puts the batch's silent changes on record, before the checkpoint can pass them. Returns whether there were any. */
function notice({ silent = [] }: ChangeBatch, readers: ReadonlyMap<TableId, readonly Reader[]>): boolean {
  let any = false
  for (const { table, position, ...change } of silent) {
    for (const { entity, from } of readers.get(table) ?? []) {
      if (position <= from) continue
      entity.noticed = merged(entity.noticed, [change])
      any = true
    }
  }
  return any
}
