import { type AgentError, errorKind, type RowResult, type Write } from '../../sdk/index.js'
import type { RateLimiter } from '../../sdk/kit/index.js'
import { backoffMs, errorMessage, NEVER, oneAtATime, Signal, sleep } from '../../sdk/kit/index.js'
import type { DeliverySettings } from '../config/schema.js'
import { AdaptiveLimit } from './adaptive-limit.js'
import { AwaitsParent } from './assigned-ids.js'
import { splitPlace } from './families.js'
import type { Job } from './job.js'
import type { ParkedAs, ParkedEntry, Parking } from './parking.js'
import { Window, type WindowEntry } from './window.js'

export interface SchedulerOptions<Progress> {
  readonly delivery: DeliverySettings
  readonly rateLimiter: RateLimiter
  readonly parking: Pick<Parking, 'isEmpty' | 'park'>
  /** Ends scheduling. Writes under way go on: `write` aborts those itself. */
  readonly stop: AbortSignal
  /** `jobs` are those that these writes complete, and `owners` has the job of each. With no results, all were written. */
  write(
    writes: readonly Write[],
    jobs: readonly Job[],
    owners: readonly Job[],
  ): Promise<readonly RowResult[] | undefined>
  /** Whether a parked row stands in the job's way. */
  isHeld(job: Job): boolean
  /** What a row that has failed is parked as just now, if it is parked at all. */
  parksAs(job: Job, isRejected: boolean): ParkedAs | undefined
  reached(progress: Progress): void
  /** After each try. `error` is absent on success. */
  tried(jobs: readonly Job[], ms: number, error?: unknown): void
  parked(job: Job, entry: ParkedEntry, isNew: boolean): void
  /** The target says that its table has changed. */
  outdated(error: unknown): void
}

export interface FailingJob {
  readonly job: Job
  readonly error: unknown
  /** When it first failed, in milliseconds since 1970. */
  readonly since: number
}

/** A try that failed. With `each`, the other rows have finished, and these have failed alone. */
interface Failure<Progress> {
  readonly error: unknown
  readonly each?: readonly { readonly entry: WindowEntry<Progress>; readonly error: Error }[]
}

/** A batch's place among those that the concurrency allows. */
interface Place {
  held: boolean
}

/** A write that is under way. `completed` are its jobs if it is their last write, and else none. */
interface Try<Progress> {
  readonly entries: readonly WindowEntry<Progress>[]
  readonly jobs: readonly Job[]
  readonly completed: readonly Job[]
  readonly generation: number
  readonly started: number
}

const NO_JOBS: readonly Job[] = []
const jobOf = ({ job }: WindowEntry): Job => job
const nextWriteOf = ({ job, sent }: WindowEntry): Write => job.writes[sent] as Write
const hasError = ({ error }: RowResult): boolean => Boolean(error)

function countTry(job: Job, status: number | undefined): void {
  job.tries++
  job.status = Number.isInteger(status) ? status : undefined
}

/** Sends a window's jobs until each is delivered or parked. Nothing is skipped. */
export class Scheduler<Progress> {
  readonly #window: Window<Progress>
  readonly #limit: AdaptiveLimit
  readonly #written = new Signal()
  readonly #roomMade = new Signal()
  readonly #idle = new Signal()
  readonly #failing = new Map<WindowEntry, FailingJob>()
  /** Batches that count against the limit. In an outage they keep their places, so nothing floods the target. */
  #open = 0
  /** Rejected rows are tried again one at a time, however many there are. */
  readonly #aside = oneAtATime()
  #batches = 0
  #writing = 0
  #stalled = 0

  constructor(private readonly options: SchedulerOptions<Progress>) {
    this.#window = new Window(options.delivery.concurrency > 1, options.reached)
    this.#limit = new AdaptiveLimit(options.delivery.concurrency)
  }

  /** The jobs that are failing now, those that failed first coming first. */
  get failingJobs(): FailingJob[] {
    return [...this.#failing.values()]
  }

  /** The jobs that are neither delivered nor parked, in order. */
  get unfinishedJobs(): Job[] {
    return this.#window.unfinished().map(({ job }) => job)
  }

  /** The lane reads nothing more until a job finishes. */
  get isFull(): boolean {
    return this.#window.isFull
  }

  /** With `inTransaction`, more changes of the job's source transaction may follow, until `endTransaction`. */
  add(job: Job, inTransaction = false): void {
    this.#window.add(job, inTransaction)
  }

  endTransaction(): void {
    this.#window.endTransaction()
  }

  progress(progress: Progress): void {
    this.#window.progress(progress)
  }

  /** Sends what was added, and returns when there is room for more, or on stop. */
  async room(): Promise<void> {
    this.#launch()
    while (this.#window.isFull && !this.options.stop.aborted) await this.#roomMade.wait(this.options.stop)
  }

  /** Returns when everything added has finished, or on stop when the writes under way have. */
  async drain(): Promise<void> {
    this.#window.endTransaction()
    this.#launch()
    while (!this.#window.isEmpty && !this.options.stop.aborted) await this.#roomMade.wait(this.options.stop)
    while (this.#batches > 0) await this.#idle.wait(NEVER)
  }

  #launch(): void {
    while (this.#open < this.#limit.value && this.#stalled === 0 && !this.options.stop.aborted) {
      const entries = this.#window.take()
      if (!entries) return
      if (!this.#window.isFull) this.#roomMade.notify()
      this.#open++
      this.#batches++
      this.#start(entries)
    }
  }

  /** Nearly every batch can go at once and is then done, so it enters `#deliver` only to wait or after a failure. */
  #start(entries: readonly WindowEntry<Progress>[]): void {
    const { parking, rateLimiter } = this.options
    const first = entries[0] as WindowEntry<Progress>
    const place = { held: true }
    const leave = (): void => {
      this.#giveUp(place)
      if (--this.#batches === 0) this.#idle.notify()
    }
    const deliver = (failure?: Failure<Progress>): void =>
      first.finished && !failure ? leave() : void this.#deliver(entries, place, 0, failure).then(leave)
    const isClear = parking.isEmpty && this.#writing < this.#limit.value && rateLimiter.take() === 0
    if (isClear) void this.#write(entries, first, deliver)
    else deliver()
  }

  #giveUp(place: Place): void {
    if (place.held) this.#open--
    place.held = false
    this.#launch()
  }

  /** Returns when the entries have finished, in order, or on stop. `failed` is that of a try that has been made. Never throws. */
  async #deliver(
    entries: readonly WindowEntry<Progress>[],
    place: Place,
    failedBefore = 0,
    failed?: Failure<Progress>,
  ): Promise<void> {
    const { parking, stop, delivery, isHeld } = this.options
    const [first] = entries
    if (!first) return
    for (let failures = failedBefore; failed || (!first.finished && !stop.aborted); ) {
      if (!failed && !parking.isEmpty && entries.some(({ job }) => isHeld(job))) {
        return splitPlace(entries) > 0 ? this.#deliverHalves(entries, place) : this.#parkAll(entries, 'held')
      }
      const attempt = (): Promise<Failure<Progress> | undefined> => this.#attempt(entries, first)
      const failure = failed ?? (await (place.held ? attempt() : this.#aside(attempt)))
      failed = undefined
      if (!failure) continue

      const { error, each } = failure
      if (each) return this.#deliverRest(each, place, failures + 1)
      if (error instanceof AwaitsParent) {
        return entries.length > 1 ? this.#deliverHalves(entries, place) : this.#park(first, 'orphan', error)
      }
      const kind = errorKind(error)
      if (kind === 'invalid') return this.options.outdated(error)
      if (kind === 'rejected' && splitPlace(entries) > 0) return this.#deliverHalves(entries, place)
      const state = this.options.parksAs(first.job, kind === 'rejected')
      // A row that a person set aside may be the only one of its batch that fails.
      const hasAside = !state && entries.some(({ job }) => job.parked && this.options.parksAs(job, false))
      if ((state || hasAside) && splitPlace(entries) > 0) return this.#deliverHalves(entries, place)
      if (state) return this.#parkAll(entries, state, error)
      this.#failed(first, error)
      // Bad rows must not take the places of the keys that can flow.
      if (kind === 'rejected' && delivery.concurrency > 1) this.#giveUp(place)
      await sleep(backoffMs(delivery.retry, ++failures), stop)
      if ((error as AgentError).conflict && first.job.destination.plan.defersChecks) await this.#attemptAll(first)
    }
  }

  /** Parks or sends again only the rows that failed. No two of them share a key. */
  async #deliverRest(failed: NonNullable<Failure<Progress>['each']>, place: Place, failures: number): Promise<void> {
    const { stop, delivery } = this.options
    const outdated = failed.find(({ error }) => errorKind(error) === 'invalid')
    if (outdated) return this.options.outdated(outdated.error)
    for (const { entry, error } of failed) {
      const state = this.options.parksAs(entry.job, errorKind(error) === 'rejected')
      if (state) await this.#park(entry, state, error)
      else this.#failed(entry, error)
    }
    const left = failed.filter(({ entry }) => !entry.finished)
    if (left.length === 0) return
    if (delivery.concurrency > 1 && left.every(({ error }) => errorKind(error) === 'rejected')) this.#giveUp(place)
    await sleep(backoffMs(delivery.retry, failures), stop)
    const entries = left.map(({ entry }) => entry)
    return this.#deliver(entries, place, failures)
  }

  async #deliverHalves(entries: readonly WindowEntry<Progress>[], place: Place): Promise<void> {
    const half = splitPlace(entries)
    await this.#deliver(entries.slice(0, half), place)
    await this.#deliver(entries.slice(half), place)
  }

  /** A batch may have been cut inside a source transaction whose deferred keys hold only at its end. */
  async #attemptAll(first: WindowEntry<Progress>): Promise<void> {
    const { parking, delivery, isHeld } = this.options
    const all = this.#window.unfinished()
    const fit = all.every(({ job }) => job.writes.length === 1 && (parking.isEmpty || !isHeld(job)))
    if (delivery.concurrency === 1 && all.length > 1 && fit) await this.#attempt(all, first)
  }

  async #attempt(
    entries: readonly WindowEntry<Progress>[],
    first: WindowEntry<Progress>,
  ): Promise<Failure<Progress> | undefined> {
    const { rateLimiter, stop } = this.options
    for (;;) {
      if (stop.aborted) return undefined
      if (this.#writing >= this.#limit.value) {
        await this.#written.wait(stop)
        continue
      }
      const wait = rateLimiter.take()
      if (wait === 0) break
      await sleep(Math.ceil(wait), stop)
    }
    return this.#write(entries, first, (failure) => failure)
  }

  /** One try, of which `then` gets the failure, if it fails. It costs a single promise, since there is one for each row. */
  #write<T>(
    entries: readonly WindowEntry<Progress>[],
    first: WindowEntry<Progress>,
    then: (failure: Failure<Progress> | undefined) => T,
  ): Promise<T> {
    const jobs = entries.map(jobOf)
    const completed = first.sent + 1 === first.job.writes.length ? jobs : NO_JOBS
    const attempt = { entries, jobs, completed, generation: this.#limit.generation, started: performance.now() }
    let writing: Promise<readonly RowResult[] | undefined>
    this.#writing++
    try {
      writing = this.options.write(entries.map(nextWriteOf), completed, jobs)
    } catch (error) {
      writing = Promise.reject(error)
    }
    return writing.then(
      (results) => {
        const error = entries.length === 1 && results?.[0]?.error
        return then(error ? this.#threw(attempt, error) : this.#returned(attempt, results))
      },
      (error) => then(this.#threw(attempt, error)),
    )
  }

  #threw({ jobs, generation, started }: Try<Progress>, error: unknown): Failure<Progress> {
    this.#writing--
    this.#written.notify()
    if (error instanceof AwaitsParent) return { error }
    for (const job of jobs) countTry(job, (error as Partial<AgentError> | undefined)?.status)
    this.#slowDown(error, generation)
    this.options.tried(jobs, performance.now() - started, error ?? 'The write failed, and the target gave no error.')
    return { error }
  }

  #returned(attempt: Try<Progress>, results: readonly RowResult[] | undefined): Failure<Progress> | undefined {
    const { entries, jobs, completed, started } = attempt
    const first = entries[0] as WindowEntry<Progress>
    this.#writing--
    this.#written.notify()
    for (let index = 0; index < jobs.length; index++) {
      const result = results?.[index]
      countTry(jobs[index] as Job, (result?.error as Partial<AgentError> | undefined)?.status ?? result?.status)
    }
    if (results?.some(hasError)) return this.#finishSome(attempt, results)
    this.#limit.succeeded()
    if (this.#failing.size > 0) this.#failing.delete(first)
    first.sent++
    this.options.tried(completed, performance.now() - started)
    if (completed === jobs) this.#finish(entries)
    return undefined
  }

  #finishSome({ entries, started, generation }: Try<Progress>, results: readonly RowResult[]): Failure<Progress> {
    const ms = performance.now() - started
    const written = entries.filter((_, index) => !results[index]?.error)
    const each = entries.flatMap((entry, index) =>
      results[index]?.error ? { entry, error: results[index].error } : [],
    )
    const error = each[0]?.error
    for (const failed of each) this.#slowDown(failed.error, generation)
    if (written.length > 0) this.options.tried(written.map(jobOf), ms)
    this.options.tried(
      each.map(({ entry }) => entry.job),
      ms,
      error,
    )
    this.#finish(written)
    return { error, each }
  }

  #slowDown(error: unknown, generation: number): void {
    const { retryAfterMs, overloaded } = (error ?? {}) as Partial<AgentError>
    if (retryAfterMs) this.options.rateLimiter.pause(retryAfterMs)
    if (overloaded) this.#limit.overloaded(generation)
  }

  #failed(entry: WindowEntry<Progress>, error: unknown): void {
    this.#failing.set(entry, { job: entry.job, error, since: this.#failing.get(entry)?.since ?? Date.now() })
  }

  #finish(entries: readonly WindowEntry<Progress>[]): void {
    if (this.#failing.size > 0) for (const entry of entries) this.#failing.delete(entry)
    this.#window.finish(entries)
    if (!this.#window.isFull) this.#roomMade.notify()
  }

  async #parkAll(entries: readonly WindowEntry<Progress>[], state: ParkedAs, cause?: unknown): Promise<void> {
    for (const entry of entries) await this.#park(entry, state, cause)
  }

  /** While the row can't be stored, for lack of room in the parking or on the disk, the lane starts nothing. */
  async #park(entry: WindowEntry<Progress>, state: ParkedAs, cause?: unknown): Promise<void> {
    const { parking, stop, delivery } = this.options
    const reason = cause === undefined ? undefined : errorMessage(cause)
    for (let failures = 1; !stop.aborted; failures++) {
      try {
        const { parked, isNew } = await parking.park(entry.job, state, reason)
        if (parked) this.options.parked(entry.job, parked, isNew)
        return this.#finish([entry])
      } catch (error) {
        this.#failed(entry, new Error(errorMessage(error), { cause }))
        this.#stalled++
        await sleep(backoffMs(delivery.retry, failures), stop)
        this.#stalled--
      }
    }
  }
}
