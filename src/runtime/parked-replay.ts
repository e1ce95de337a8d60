import { errorKind, type TableId, type Write } from '../../sdk/index.js'
import { areTied } from '../delivery/families.js'
import type { Job, PreparedEntity } from '../delivery/job.js'
import type { Parking } from '../delivery/parking.js'
import { replayJobs } from '../delivery/replay.js'
import type { Scheduler } from '../delivery/scheduler.js'
import type { LaneCheckpoint } from './checkpoints.js'

export interface ReplayOptions {
  readonly parking: Parking
  /** By entity id, in the order of the configuration. */
  readonly destinations: ReadonlyMap<string, PreparedEntity>
  readonly checkpoint: Readonly<LaneCheckpoint>
  /** The checkpoint as it is on disk. */
  saved(): Readonly<LaneCheckpoint> | undefined
  tried(jobs: readonly Job[], ms: number, error?: unknown): void
}

interface Session {
  readonly scheduler: Pick<Scheduler<never>, 'add' | 'room' | 'drain'>
  readonly stop: AbortSignal
  isCatchingUp(): boolean
  /** Puts a repair on disk for the tables to which this entity's changes can cascade. */
  expectCascades(entity: string): Promise<void>
  write(writes: readonly Write[], jobs: readonly Job[]): Promise<unknown>
}

/** Sends the parked rows that are due, at the start of a lane's session. */
export class ParkedReplay {
  /** Rows that were parked during the catch-up may still be in each other's way, so they are retried in several rounds. */
  isRetryingCatchUp = false
  readonly #cascading = new Set<string>()

  constructor(
    private readonly options: ReplayOptions,
    private readonly session: Session,
  ) {}

  async run(): Promise<void> {
    const { parking } = this.options
    const catchUpRows = (): number[] =>
      parking.entries().flatMap(({ number, state }) => (state === 'overlap' ? [number] : []))
    await parking.forgetDiscarded(({ entity, order }) => {
      const saved = this.options.saved()?.[entity]
      return saved !== undefined && !saved.snapshot && saved.position >= order
    })
    // A stop may have cut one of the rounds below short.
    this.isRetryingCatchUp = parking.due().some(({ latest }) => latest)
    await this.#replayDue()
    if (!this.session.isCatchingUp() && catchUpRows().length > 0) await this.#replayEachTable()
    // Foreign keys that run can leave rows over. If a round delivers nothing, the next sends every step, as a swap of unique values needs. Then `onRejected` applies.
    for (let idleRounds = 0; !this.session.isCatchingUp() && catchUpRows().length > 0 && !this.session.stop.aborted; ) {
      const before = parking.entries().length
      this.isRetryingCatchUp = idleRounds < 2
      await parking.update(catchUpRows(), { state: 'held', latest: true, catchesUp: true })
      await this.#replayDue(idleRounds !== 1)
      idleRounds = parking.entries().length < before ? 0 : idleRounds + 1
      // What is still parked as `overlap` waits for a repair or a prune.
      if (idleRounds > 2) break
    }
    this.isRetryingCatchUp = false
  }

  /**
   * Sends all that the catch-up has parked for a table in one write. Once the stream has caught up, the end state of those
   * rows fits the unique indexes, although the steps to it may not.
   */
  async #replayEachTable(): Promise<void> {
    const { parking, destinations, checkpoint, tried } = this.options
    const tables = new Map<TableId, Job[]>()
    for await (const job of replayJobs(parking, parking.due(['held', 'overlap']), destinations, checkpoint, false)) {
      const [{ table }] = job.writes
      await this.#beforeSending(job)
      if (!tables.get(table)?.push(job)) tables.set(table, [job])
    }
    for (const jobs of tables.values()) {
      if (
        this.session.stop.aborted ||
        jobs.some(({ destination, writes }) => !destination.plan.defersChecks || writes.length > 1)
      )
        continue
      const started = performance.now()
      await this.session
        .write(
          jobs.map(({ writes }) => writes[0]),
          jobs,
        )
        .then(
          () => tried(jobs, performance.now() - started),
          (error) => errorKind(error) === 'rejected' || Promise.reject(error),
        )
    }
  }

  /** Other tables' rows went on while the job was parked, and may refer to a later row with the key that it takes away. */
  async #beforeSending({ destination: { entity, mapper }, writes: [{ op, before, after }] }: Job): Promise<void> {
    const oldKey = before && mapper.targetKey(before)
    const freesKey = op === 'Delete' || (oldKey !== undefined && oldKey !== mapper.targetKey(after ?? {}))
    if (!freesKey || this.#cascading.has(entity)) return
    this.#cascading.add(entity)
    await this.session.expectCascades(entity)
  }

  async #replayDue(mayFold = true): Promise<void> {
    const { parking, destinations, checkpoint } = this.options
    for (let due = parking.due(); due.length > 0 && !this.session.stop.aborted; ) {
      let last: Job | undefined
      for await (const job of replayJobs(parking, due, destinations, checkpoint, mayFold)) {
        if (last && !areTied(last, job)) await this.session.scheduler.room()
        await this.#beforeSending(job)
        if (this.session.stop.aborted) return
        this.session.scheduler.add(job)
        last = job
      }
      await this.session.scheduler.drain()
      const tried = due.length
      due = parking.due()
      if (due.length >= tried) return
    }
  }
}
