import { setMaxListeners } from 'node:events'
import { type Change, type Position, type Source, type Table, tableId } from '../../sdk/index.js'
import { backoffMs, errorMessage, oneAtATime, sleep } from '../../sdk/kit/index.js'
import { entityMask } from '../common/masking.js'
import type { Job, PreparedEntity } from '../delivery/job.js'
import { hideMaskedJobs } from '../delivery/masked-errors.js'
import type { ParkedEntry } from '../delivery/parking.js'
import type { FailingJob } from '../delivery/scheduler.js'
import type { EntityCheckpoint, LaneCheckpoint, ResendRequest, VerifyRequest } from './checkpoints.js'
import { rewound } from './entity-checkpoints.js'
import { HistoryRecorder } from './history/recorder.js'
import { EntityError, TargetReplaced } from './lane-errors.js'
import type { LaneOptions } from './lane-options.js'
import { LaneSession } from './lane-session.js'
import { prepareSession } from './prepare-session.js'
import { resyncEntities } from './resync.js'
import { keyColumnsOf, keyShown, type ShownKey } from './row-keys.js'
import { startEntities } from './start-entities.js'
import { WriteLog } from './write-log.js'

/** Limits the duplicates after a crash, and what checkpoints cost. */
const CHECKPOINT_MS = 200
/** A table or database that is awaited is looked for this often at least, whatever the backoff for writes. */
const MAX_RESTART_MS = 2000

const KEPT_RESENDS = 10
const PAGE: Pick<Change, 'op' | 'position'> = { op: 'Insert', position: '' }

/** Keeps a lane's session running, saves its checkpoint, and records what becomes of its changes. */
export class Lane {
  readonly checkpoint: LaneCheckpoint
  readonly logs: ReadonlyMap<string, WriteLog>
  /** Why no session runs, if none does. `entities` are those to blame, where that is known. */
  failure: { readonly message: string; readonly entities: readonly string[]; readonly replaced: boolean } | undefined
  /** It has checked its tables since it was loaded. Until then, a migration may have changed them unnoticed. */
  hasCheckedTables = false
  readonly #mutex = oneAtATime()
  readonly #observeWrite: (seconds: number) => void
  readonly #history: HistoryRecorder
  #session: LaneSession | undefined
  #run: { stop: AbortController; abort: AbortController; done: Promise<void> } | undefined
  #saveTimer: NodeJS.Timeout | undefined
  #dirty = false
  #lastLogged = { message: '', at: 0 }

  constructor(readonly options: LaneOptions) {
    const { checkpoints, reader, entities, metrics } = options
    this.checkpoint = structuredClone(checkpoints.saved.get(reader) ?? {})
    this.logs = new Map(entities.map(({ id }) => [id, new WriteLog(metrics, id)]))
    this.#observeWrite = metrics.histogram('courier_write_duration_seconds', 'How long writes to a target take.')
    this.#history = new HistoryRecorder({
      prefix: options.prefix,
      reader,
      salt: options.sourceId,
      isOn: () => options.history.isOn,
      masks: options.maskedColumns,
      isMasked: (entity, columns) => columns.some(this.#maskOf(entity)),
      grown: () => this.#progressed(),
    })
  }

  /** The jobs that are failing, or that were when the lane stopped. */
  get failingJobs(): FailingJob[] {
    return this.#session?.jobs.failingJobs ?? []
  }

  /** The jobs that it has read and not finished, in order. */
  get unfinishedJobs(): Job[] {
    return this.#session?.jobs.unfinishedJobs ?? []
  }

  /** It reads nothing more until a job finishes. */
  get isFull(): boolean {
    return this.#session?.jobs.isFull ?? false
  }

  #maskOf(id: string): (column: string) => boolean {
    const { entities, allEntities, maskedColumns } = this.options
    const entity = entities.find((one) => one.id === id)
    return entity ? entityMask(maskedColumns(), entity, allEntities) : () => true
  }

  /** A job's key, with no masked value. */
  keyOf({ destination: { entity }, change }: Job): ShownKey | undefined {
    return keyShown(change, this.checkpoint[entity]?.key, this.#maskOf(entity))
  }

  /** Puts on record that a job has been parked, or parked again. */
  parked(job: Job, entry: ParkedEntry, isNew: boolean): void {
    const { pipeline, name, target, entities, events } = this.options
    const { number: id, entity, state, forced, reason } = entry
    if (isNew) this.logs.get(entity)?.count('parked', 1)
    this.#history.record(entity, 'parked', job, Date.now())
    events.emit('parked', () => {
      const { source = '', target: table = '' } = entities.find((one) => one.id === entity) ?? {}
      const about = { pipeline, agent: target.spec.name, lane: name, source, target: table }
      return {
        ...about,
        id,
        state: forced ? 'aside' : state === 'discarded' ? 'held' : state,
        key: this.keyOf(job),
        reason,
      }
    })
  }

  /** How many source rows the comparison of this entity has read, while it runs. */
  comparedRows(entity: string): number | undefined {
    return this.#session?.verifier.rowsOf(entity)
  }

  /** Roughly how long the rest of this entity's snapshot will take, while it is being copied. */
  snapshotSecondsLeft(entity: string): number | undefined {
    const { rows = 0, total } = this.checkpoint[entity]?.snapshot ?? {}
    const start = this.#session?.copying
    if (start?.entity !== entity || total === undefined || rows <= start.rows || rows > total) return undefined
    return Math.ceil((((total - rows) / (rows - start.rows)) * (performance.now() - start.at)) / 1000)
  }

  /** Why a write failed, with no secret and no masked value. */
  describe(jobs: readonly Job[], error: unknown): string {
    const { entities, redact, maskedColumns } = this.options
    let message = redact(errorMessage(error))
    for (const entity of maskedColumns().length > 0 ? entities : []) {
      const own = jobs.filter(({ destination }) => destination.entity === entity.id)
      message = hideMaskedJobs(message, own, this.#maskOf(entity.id))
    }
    return message
  }

  start(): void {
    const { lease } = this.options
    if (this.#run || lease?.isUsable === false) return
    const [stop, abort] = [new AbortController(), new AbortController()]
    setMaxListeners(0, abort.signal)
    const lost = (): void => {
      stop.abort()
      abort.abort()
    }
    lease?.term.ended.addEventListener('abort', lost, { signal: abort.signal })
    this.#session = undefined
    this.#run = { stop, abort, done: this.#keepRunning(stop.signal, abort.signal) }
  }

  /** Lets writes finish until `deadline` aborts, aborts the rest, saves and commits. */
  async stop(deadline: AbortSignal): Promise<void> {
    if (!this.#run) return this.save()
    const { stop, abort, done } = this.#run
    const giveUp = (): void => abort.abort()
    deadline.addEventListener('abort', giveUp)
    if (deadline.aborted) giveUp()
    stop.abort()
    await done
    deadline.removeEventListener('abort', giveUp)
    giveUp()
    if (this.#run?.done === done) this.#run = undefined
    await this.save()
  }

  /** While the lane is stopped: the entities get a new snapshot, after the Deletes that wait for them. */
  async recopy(ids: readonly string[], signal: AbortSignal): Promise<void> {
    await resyncEntities(this.options, this.checkpoint, ids, signal, (changed) => this.#saveWith(changed))
    this.failure = undefined
  }

  /** While the lane is stopped: the entities go on from their checkpoints, whatever the target lacks. */
  async accept(ids: readonly string[]): Promise<void> {
    const accepting = ids.map((id) => {
      const { divergences = [], accepted = [], written, ...rest } = this.checkpoint[id] as EntityCheckpoint
      const causes = divergences.flatMap(({ remedy, cause }) => (remedy === 'alter' ? cause : []))
      const isReplaced = this.failure?.replaced && this.failure.entities.includes(id)
      return [id, { ...rest, written: isReplaced ? undefined : written, accepted: [...accepted, ...causes] }]
    })
    await this.#saveWith(Object.fromEntries(accepting))
    this.failure = undefined
  }

  /** Has the entities compared with their target, beside the stream. The requests last through a restart. */
  async verify(requests: ReadonlyMap<string, VerifyRequest>): Promise<void> {
    for (const [id, entity] of Object.entries(this.checkpoint)) {
      if (!requests.has(id)) continue
      entity.verify = requests.get(id)
      this.#session?.verifier.wake(id)
    }
    await this.#saveWith({})
  }

  /** Has these entities send chosen rows again, beside the stream. The request lasts through a restart. */
  async resend(ids: readonly string[], request: Pick<ResendRequest, 'id' | 'key' | 'where'>): Promise<void> {
    for (const [id, entity] of Object.entries(this.checkpoint)) {
      if (!ids.includes(id)) continue
      const kept = entity.resends?.filter(({ done }, place, { length }) => !done || length - place < KEPT_RESENDS)
      entity.resends = [...(kept ?? []), { ...request, rows: 0, filtered: 0 }]
    }
    await this.#saveWith({})
    this.#session?.verifier.wake()
  }

  /** While the lane is stopped: the entities go back to this position. */
  async rewind(ids: readonly string[], position: Position): Promise<void> {
    const at = Date.now()
    const moved = ids.map((id) => [id, rewound(this.checkpoint[id] as EntityCheckpoint, position, at)])
    await this.#saveWith(Object.fromEntries(moved))
    await this.options.commit()
  }

  /** The new checkpoints take effect only once they are on disk. No session may be running with the old ones. */
  #saveWith(changed: LaneCheckpoint): Promise<void> {
    const { reader, checkpoints, lease } = this.options
    return this.#mutex(async () => {
      await checkpoints.save(reader, { ...this.checkpoint, ...changed }, lease?.store)
      for (const [id, entity] of Object.entries(changed)) {
        // A request may have come while the new checkpoint was being made.
        const { verify, resends } = this.checkpoint[id] ?? {}
        this.checkpoint[id] = { ...entity, verify, resends }
      }
    })
  }

  async #keepRunning(stop: AbortSignal, abort: AbortSignal): Promise<void> {
    const { minMs, maxMs } = this.options.target.spec.delivery.retry
    const backoff = { minMs: Math.min(minMs, MAX_RESTART_MS), maxMs: Math.min(maxMs, MAX_RESTART_MS) }
    for (let failures = 0; !stop.aborted; ) {
      const started = performance.now()
      try {
        const source = await this.options.source.agent.get()
        const tables = await startEntities(this.options, {
          source,
          checkpoint: this.checkpoint,
          signal: stop,
          saveEveryMs: CHECKPOINT_MS,
          save: (changed) => this.#saveWith(changed),
        })
        if (this.options.isPaused()) {
          this.failure = undefined
          return
        }
        this.#session = await this.#prepare(source, tables, stop, abort)
        this.hasCheckedTables = true
        // A source that fails at once on every try must not look well between the tries.
        const recovered = setTimeout(() => this.#recovered(), failures > 0 ? 100 : 0)
        await this.#session.run().finally(() => clearTimeout(recovered))
        failures = 0
      } catch (error) {
        if (stop.aborted) return
        const message = this.options.redact(errorMessage(error))
        const replaced = error instanceof TargetReplaced
        const entities = replaced
          ? error.entities.map(({ id }) => id)
          : error instanceof EntityError
            ? [error.entity]
            : []
        this.failure = { message, entities, replaced }
        this.#report(message)
        failures = performance.now() - started > MAX_RESTART_MS ? 1 : failures + 1
      }
      await sleep(failures > 0 ? backoffMs(backoff, failures) : 1, stop)
    }
  }

  #recovered(): void {
    if (this.failure) this.options.log.info('The lane is running.')
    this.failure = undefined
  }

  async #prepare(source: Source, tables: Table[], stop: AbortSignal, abort: AbortSignal): Promise<LaneSession> {
    const { target, reader, checkpoints, lease } = this.options
    const isFirst = Object.values(this.checkpoint).some(({ checked }) => !checked)
    const prepared = await prepareSession(this.options, { source, tables, checkpoint: this.checkpoint, stop, abort })
    const present = new Map(tables.map((table) => [tableId(table), table]))
    for (const entity of this.options.entities) {
      const [state, table, destination] = [
        this.checkpoint[entity.id],
        present.get(entity.source),
        prepared.destinations.get(entity.id),
      ]
      if (!state || !table || !destination) continue
      state.key = keyColumnsOf(table, { entity, mapper: destination.mapper })
      state.keySpace = destination.keySpace
      this.#history.keyBy(entity.id, state.key)
    }
    // Otherwise a crash would make the lane's own first rows look like ones that the table had before.
    if (isFirst) await this.#saveWith({})
    this.#progressed()
    return new LaneSession({
      ...this.options,
      ...prepared,
      source,
      sourceTables: present,
      maskOf: (entity) => this.#maskOf(entity),
      delivery: target.spec.delivery,
      rateLimiter: target.rateLimiter,
      checkpoint: this.checkpoint,
      stop,
      saved: () => checkpoints.saved.get(reader),
      reported: (entity, report) => checkpoints.saveReport(reader, entity, report, lease?.store),
      save: () => this.#saveWith({}),
      progressed: () => this.#progressed(),
      tried: (jobs, ms, error) => this.#tried(jobs, ms, error),
      loaded: (entity, rows, ms) => {
        this.logs.get(entity)?.consumed(rows, ms)
        this.#history.record(
          entity,
          'copied',
          { change: PAGE, readAt: Date.now(), tries: 1, status: undefined },
          Date.now(),
        )
      },
      filtered: (entity, change, readAt) => {
        this.logs.get(entity)?.count('filtered', 1)
        this.#history.record(entity, 'filtered', { change, readAt, tries: 0, status: undefined }, readAt)
      },
      parked: (job, entry, isNew) => this.parked(job, entry, isNew),
    })
  }

  #tried(jobs: readonly Job[], ms: number, error?: unknown): void {
    this.#observeWrite(ms / 1000)
    const message = error === undefined ? undefined : this.describe(jobs, error)
    if (message !== undefined) this.#report(`A write failed: ${message}`)
    const at = Date.now()
    const count = ({ entity }: PreparedEntity, rows: number): void => {
      const state = this.checkpoint[entity]
      if (message === undefined && state?.isUnsent) state.isUnsent = undefined
      if (message === undefined) this.logs.get(entity)?.consumed(rows, ms, at)
      else this.logs.get(entity)?.failed(rows, ms, message)
    }
    if (message === undefined)
      for (const job of jobs) this.#history.record(job.destination.entity, 'delivered', job, at)
    const only = jobs[0]?.destination
    if (only && jobs.every(({ destination }) => destination === only)) count(only, jobs.length)
    else {
      const counts = new Map<PreparedEntity, number>()
      for (const { destination } of jobs) counts.set(destination, (counts.get(destination) ?? 0) + 1)
      for (const [destination, rows] of counts) count(destination, rows)
    }
  }

  /** The same failure once a minute, and any failure once a second: an outage must not flood the log. */
  #report(message: string): void {
    const at = Date.now()
    if (at - this.#lastLogged.at < (message === this.#lastLogged.message ? 60_000 : 1000)) return
    this.#lastLogged = { message, at }
    this.options.log.warn(message)
  }

  #progressed(): void {
    this.#dirty = true
    this.#saveTimer ??= setTimeout(() => void this.save(), CHECKPOINT_MS)
  }

  /** Write, save, then commit: a crash between any two gives a duplicate, never a gap. */
  async save(): Promise<void> {
    clearTimeout(this.#saveTimer)
    this.#saveTimer = undefined
    const { checkpoints, reader, lease, history } = this.options
    if (lease?.term.lasts() === false) return
    try {
      const saved = await this.#mutex(async () => {
        if (!this.#dirty) return false
        this.#dirty = false
        for (const log of this.logs.values()) log.checkpointed()
        history.wrote(
          await this.#history.save((beside) => checkpoints.save(reader, this.checkpoint, lease?.store, beside)),
        )
        return true
      })
      if (saved) await this.options.commit()
    } catch (error) {
      this.#report(`The checkpoint could not be saved or confirmed: ${errorMessage(error)}`)
      if (this.#run) this.#progressed()
    }
  }
}
