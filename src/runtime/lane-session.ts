import { setMaxListeners } from 'node:events'
import {
  type NativeRows,
  type Position,
  type RowResult,
  rejected,
  type Write,
  type WriteContext,
} from '../../sdk/index.js'
import { incompleteRow, sleep } from '../../sdk/kit/index.js'
import type { Lease } from '../cluster/leases.js'
import type { DeliverySettings } from '../config/schema.js'
import { AssignedIds, usesIds } from '../delivery/assigned-ids.js'
import { supersedes } from '../delivery/catch-up.js'
import { createJob, type Job, type PreparedEntity } from '../delivery/job.js'
import type { ParkedAs, ParkedEntry } from '../delivery/parking.js'
import { checkedResults } from '../delivery/row-results.js'
import { Scheduler } from '../delivery/scheduler.js'
import { isBreakDue, takeBreak } from '../mapping/expression/budget.js'
import type { MappedWrite } from '../mapping/mapper.js'
import type { Store } from '../store/store.js'
import { type EntityCheckpoint, isRepairing, type LaneCheckpoint, type SnapshotProgress } from './checkpoints.js'
import { LaneStream, type StreamOptions } from './lane-stream.js'
import { CHANGED, LaneVerifier, type VerifierOptions } from './lane-verifier.js'
import { type LoaderOptions, PageLoader } from './page-loader.js'
import { ParkedReplay, type ReplayOptions } from './parked-replay.js'
import { clearCorrected, divergeChildren } from './replaced-ids.js'
import { TargetSigns } from './target-signs.js'

export interface SessionOptions extends LoaderOptions, ReplayOptions, StreamOptions, VerifierOptions {
  /** For each write. Its signal gives up those that are under way. */
  readonly context: WriteContext
  readonly delivery: DeliverySettings
  readonly lease: Lease | undefined
  readonly store: Store
  /** Moved on in place; the lane saves it. */
  readonly checkpoint: LaneCheckpoint
  /** Start nothing more. */
  readonly stop: AbortSignal
  parked(job: Job, entry: ParkedEntry, isNew: boolean): void
  /** Whether a person has altered a table of the target that the lane waits for. */
  wasAltered(): Promise<boolean>
}

type Progress = Position | { readonly entity: EntityCheckpoint; readonly snapshot: SnapshotProgress }

const isWaiting = ({ copyAfter = '', position }: EntityCheckpoint): boolean => copyAfter > position

/** It has a snapshot to take, or its stream has yet to catch up with one. */
const isCopying = ({ snapshot, catchUpUntil = '', position }: EntityCheckpoint): boolean =>
  snapshot !== undefined || catchUpUntil > position

const NONE: readonly number[] = []
/** How often an idle lane looks whether its target has been replaced. */
const WATCH_MS = 2000

/** One unbroken run of a lane under one set of mappings: due parked rows, then snapshots, then the stream with its repairs. */
export class LaneSession {
  readonly verifier: LaneVerifier
  /** The entity whose snapshot is being read, with when this session began that and how far it was then. */
  copying: { readonly entity: string; readonly rows: number; readonly at: number } | undefined
  readonly #ended = new AbortController()
  readonly #entities: Map<string, EntityCheckpoint>
  readonly #scheduler: Scheduler<Progress>
  readonly #ids: AssignedIds
  readonly #stream: LaneStream
  readonly #replay: ParkedReplay
  readonly #signs: TargetSigns
  /** The entities that the stream moves on. */
  #streaming: ReadonlyMap<string, EntityCheckpoint> = new Map()
  #outdated: unknown

  constructor(private readonly options: SessionOptions) {
    const { delivery, rateLimiter, parking } = options
    setMaxListeners(0, this.#ended.signal)
    this.#entities = new Map(
      [...options.destinations.keys()].map((id) => [id, options.checkpoint[id] as EntityCheckpoint]),
    )
    this.#ids = new AssignedIds(options.store, parking, this.#entities, (replaced, children) =>
      divergeChildren(options, replaced, children),
    )
    this.#scheduler = new Scheduler({
      delivery,
      rateLimiter,
      parking,
      stop: this.#ended.signal,
      write: (writes, jobs, owners) => this.#write(writes, jobs, owners),
      isHeld: (job) => this.#isHeld(job),
      parksAs: (job, isRejected) => this.#parksFailed(job, isRejected),
      reached: (progress) => this.#reached(progress),
      tried: options.tried,
      parked: options.parked,
      outdated: (error) => this.#end(error),
    })
    const [scheduler, stop] = [this.#scheduler, this.#ended.signal]
    this.#stream = new LaneStream(options, scheduler, stop)
    this.verifier = new LaneVerifier(options, this.#stream, (job) => scheduler.add(job))
    this.#signs = new TargetSigns(options, this.verifier, options.context.signal)
    this.#replay = new ParkedReplay(options, {
      scheduler,
      stop,
      isCatchingUp: () => [...this.#entities.values()].some(isCopying),
      write: (writes, jobs) => this.#write(writes, jobs),
      async expectCascades(id) {
        const entity = options.source.snapshot && options.entities.find((one) => one.id === id)
        if (entity && options.expectCascades(entity)) await options.save()
      },
    })
  }

  get jobs(): Pick<Scheduler<never>, 'failingJobs' | 'unfinishedJobs' | 'isFull'> {
    return this.#scheduler
  }

  /** Returns on stop, or when the lane should discover its tables again. No write outlives it. */
  async run(): Promise<void> {
    const { stop } = this.options
    const end = (): void => this.#ended.abort()
    if (stop.aborted) return
    stop.addEventListener('abort', end)
    void this.#watchTarget()
    try {
      await this.#replay.run()
      await this.#deliverWaiting()
      const copies = [...this.#entities].filter(([, entity]) => entity.snapshot)
      // What the stream has just reported is acted on by the next session.
      const mayCopy = ![...this.#entities.values()].some((entity) => entity.noticed || isWaiting(entity))
      for (const [id, entity] of mayCopy ? copies : []) await this.#copy(id, entity)
      // Tables may have changed during a long copy, so the stream gets a new session.
      if (copies.length === 0) await this.#follow()
      await this.#scheduler.drain()
    } catch (error) {
      if (!this.#stopped) throw error
    } finally {
      stop.removeEventListener('abort', end)
      end()
      await this.#scheduler.drain()
    }
    if (this.#outdated) throw this.#outdated
  }

  get #stopped(): boolean {
    return this.#ended.signal.aborted
  }

  #end(error?: unknown): void {
    if (!this.#stopped && error !== CHANGED) this.#outdated = error
    this.#ended.abort()
  }

  #write(
    writes: readonly MappedWrite[],
    jobs: readonly Job[],
    owners = jobs,
  ): Promise<readonly RowResult[] | undefined> {
    const { target, context, stored, parking, lease } = this.options
    if (lease?.term.lasts() === false) return Promise.reject(new Error("This node's lease has ended."))
    const rejection = writes.find((write) => write.rejection !== undefined)?.rejection
    if (rejection !== undefined) return Promise.reject(rejected(rejection))
    const lacking = jobs.some(
      ({ destination, writes: [first] }) => first.incomplete && !destination.mapper.completesLater,
    )
    if (lacking) return Promise.reject(incompleteRow())
    const replayed = parking.isEmpty ? NONE : jobs.flatMap((job) => [...(job.parked ?? []), ...this.#supersededBy(job)])
    const send = (due: readonly Write[]): Promise<readonly RowResult[] | undefined> =>
      checkedResults(
        stored ? stored.send((next) => target.write(due, next), jobs, replayed) : target.write(due, context),
        due,
        owners[0]?.destination.plan,
      )
    const start = (): ReturnType<typeof send> =>
      owners.some(usesIds) ? this.#ids.write(writes, owners, send) : send(writes)
    const sent = this.#signs.beforeWrite(jobs)?.then(start) ?? start()
    if (replayed.length === 0) return sent
    // Gone from the store before a later change of its key is sent, or a crash would replay it after that one.
    return sent.then(async (results) => {
      const failed = new Set(jobs.flatMap((job, index) => (results?.[index]?.error && job.parked) || []))
      await parking.remove(replayed.filter((number) => !failed.has(number)))
      return results
    })
  }

  /** A write would notice that the target has been replaced, but the next one may be far off. A new session says what differs. */
  async #watchTarget(): Promise<void> {
    const { stored, wasAltered } = this.options
    const { signal } = this.#ended
    while (!signal.aborted) {
      await sleep(WATCH_MS, signal)
      // If the store fails, the entity stays diverged until the next look.
      if (!signal.aborted) await clearCorrected(this.options, this.#ids).catch(() => {})
      // The next session sends the held rows whose parents have got their ids. A copy ends in a new session anyway.
      if (this.#ids.hasReleased && this.#streaming === this.#entities) this.#ended.abort()
      if (!signal.aborted && ((await stored?.hasChanged()) || (await wasAltered()))) this.#ended.abort()
      if (this.#streaming === this.#entities) await this.#signs.look(signal)
    }
  }

  async #copy(id: string, entity: EntityCheckpoint): Promise<void> {
    const { source, destinations, sourceId } = this.options
    const destination = destinations.get(id) as PreparedEntity
    const { table, copyId, position: start } = entity
    const idPrefix = `${sourceId}:${copyId}:`
    let rows = entity.snapshot?.rows ?? 0
    this.copying = { entity: id, rows, at: performance.now() }
    const loader = new PageLoader(this.options, destination)
    const load = (native: NativeRows): Promise<boolean> =>
      this.#scheduler.drain().then(() => loader.load(native, this.#ended.signal))
    if (this.#stopped) return
    for await (const page of source.snapshot?.(table, entity.snapshot?.resumeAt, this.#ended.signal) ?? []) {
      if (this.#stopped) return
      if (page.asOf) entity.catchUpUntil = page.asOf
      const loaded = page.native && loader.takes(page.native) && (await load(page.native)) ? page.native.count : 0
      rows += loaded
      const readAt = Date.now()
      for (const after of loaded > 0 ? [] : page.rows) {
        if (isBreakDue()) await takeBreak()
        const name = destination.mapper.sourceKey(after) ?? rows
        const change = { table, op: 'Insert', position: '', after } as const
        const job = createJob(destination, change, idPrefix + name, start, readAt)
        rows++
        if (job) this.#scheduler.add(job)
        else this.options.filtered(id, change, readAt)
      }
      this.#scheduler.progress({ entity, snapshot: { resumeAt: page.resumeAt, rows, total: page.total } })
      await this.#scheduler.room()
    }
    await this.#scheduler.drain()
    if (this.#stopped) return
    entity.snapshot = undefined
    this.options.progressed()
  }

  /** After a resync, the changes that were waiting go before the new copy, which a late Delete would undo. */
  async #deliverWaiting(): Promise<void> {
    const { source, stored } = this.options
    const waiting = [...this.#entities.values()].filter(isWaiting)
    const position = waiting.reduce((end, { copyAfter = '' }) => (copyAfter > end ? copyAfter : end), '')
    if (waiting.length === 0 || this.#stopped) return
    // In a database the other entities go along, or a Delete could cascade past them. An API may refuse their rows until the copy is there.
    this.#streaming = new Map(
      [...this.#entities].filter(([, entity]) => isWaiting(entity) || (stored && !entity.snapshot)),
    )
    await this.#stream.run(this.#streaming, { position, ends: () => true }).catch(async (error) => {
      // A source with no review says only by throwing that it no longer has those changes.
      if (source.review || this.#stopped) throw error
      await this.#scheduler.drain()
      for (const entity of this.#stopped ? [] : waiting) entity.position = entity.copyAfter ?? position
    })
    await this.#scheduler.drain()
  }

  async #follow(): Promise<void> {
    const { parking, stored } = this.options
    const hasCatchUpRows = (): boolean => parking.entries().some(({ state }) => state === 'overlap')
    if (this.#stopped || (!this.#isCatchingUp() && hasCatchUpRows())) return
    // Before the stream can put a row into a table that was emptied while the lane was stopped.
    await this.#signs.look(this.#ended.signal, this.#entities.size)
    if (this.#stopped) return
    const all = [...this.#entities.values()]
    const ends = all.flatMap(({ position, catchUpUntil = '' }) =>
      stored && catchUpUntil > position ? catchUpUntil : [],
    )
    // Later changes may need the rows that were parked during the catch-up, so a new session retries those first.
    const halt = ends.length > 0 ? { position: String(ends.sort().at(-1)), ends: hasCatchUpRows } : undefined
    // A repair may also have made the rows fit an alteration that failed before.
    const isUnfit = (): boolean => all.some(({ divergences }) => divergences?.some(({ remedy }) => remedy === 'alter'))
    const streamed = new AbortController()
    const verifying = this.verifier
      .run(streamed.signal, () => hasCatchUpRows() || isUnfit())
      .then(
        () => streamed.signal.aborted || this.#end(),
        (error) => this.#end(error),
      )
    this.#ended.signal.addEventListener('abort', () => streamed.abort())
    this.#streaming = this.#entities
    try {
      await this.#stream.run(this.#entities, halt)
    } finally {
      streamed.abort()
      await verifying
    }
  }

  #reached(progress: Progress): void {
    if (typeof progress !== 'string') {
      progress.entity.snapshot = progress.snapshot
      this.options.progressed()
      return
    }
    for (const entity of this.#streaming.values()) {
      if (progress <= entity.position) continue
      entity.position = progress
      this.options.progressed()
    }
  }

  /** Whether the target's rows may be at odds with each other just now, so that a rejection may pass by itself. */
  #isCatchingUp(): boolean {
    for (const entity of this.#entities.values()) {
      const { noticed, divergences } = entity
      if (isCopying(entity) || noticed || isRepairing(entity)) return true
      // An extra row may hold a unique value that a new row needs.
      if (divergences?.some(({ remedy }) => remedy === 'prune')) return true
    }
    return false
  }

  /**
   * Keys are compared by value between related entities. But the catch-up can park a child that waits for a parent with the
   * same id, so then a row is held only behind those of its own table.
   */
  #isHeld(job: Job): boolean {
    const { parking, checkpoint } = this.options
    const tableOf = (entity: string): string | undefined => checkpoint[entity]?.target.toLowerCase()
    if (parking.has(job)) return true
    for (const entry of parking.before(job)) {
      // A parent and its children are replayed in one write, so neither waits for the other.
      if (this.options.stored && job.parked && entry.state === 'held' && entry.id === job.writes[0].id) continue
      if (this.#parksAs() !== 'overlap') return true
      if (tableOf(entry.entity) === tableOf(job.destination.entity) && !supersedes(job, entry)) return true
    }
    return false
  }

  #supersededBy(job: Job): number[] {
    return [...this.options.parking.before(job)].filter((entry) => supersedes(job, entry)).map(({ number }) => number)
  }

  /** A row that was parked once never blocks its lane by failing in the same way again, whatever `onRejected` says. */
  #parksFailed(job: Job, isRejected: boolean): ParkedAs | undefined {
    const entries = job.parked?.map((number) => this.options.parking.entry(number))
    if (!isRejected) return entries?.at(-1)?.forced ? 'aside' : undefined
    return this.#parksAs() ?? (entries && !entries.some((entry) => entry?.catchesUp) ? 'rejected' : undefined)
  }

  #parksAs(): 'rejected' | 'overlap' | undefined {
    if (this.options.stored && (this.#replay.isRetryingCatchUp || this.#isCatchingUp())) return 'overlap'
    return this.options.delivery.onRejected === 'park' ? 'rejected' : undefined
  }
}
