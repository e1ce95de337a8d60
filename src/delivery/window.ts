import { ChurningMap } from '../../sdk/kit/index.js'
import { areTied } from './families.js'
import { Fifo } from './fifo.js'
import { type Job, orderKeysOf, parentKeysOf } from './job.js'

export const WINDOW_ROWS = 10_000
const WINDOW_BYTES = 16 << 20
/** Enough rows, and enough writes, to last until the source has given more. Rows that wait longer cost the collector more. */
const READY_ROWS = 256
const READY_WRITES = 4

export interface WindowEntry<Progress = unknown> {
  readonly job: Job
  /** How many of the job's writes are done. */
  sent: number
  finished: boolean
  /** The next job belongs to the same source transaction, or may. */
  continues: boolean
  /** How many unfinished jobs it must follow. */
  waitingFor: number
  followers: WindowEntry<Progress>[] | undefined
  /** Its `orderKeysOf`, where jobs wait by key. */
  keys: readonly string[] | undefined
  /** Reached once this job and all before it have finished. */
  progress: Progress | undefined
}

/**
 * The jobs that a lane has pulled and not yet checkpointed. It decides what may be sent next and how far the
 * checkpoint may move, and does no I/O.
 */
export class Window<Progress> {
  readonly #all = new Fifo<WindowEntry<Progress>>()
  readonly #fresh = new Fifo<WindowEntry<Progress>>()
  /** Jobs whose turn has come on a key. They go first, since the checkpoint is likely to wait for them. */
  readonly #unblocked = new Fifo<WindowEntry<Progress>>()
  readonly #lastByKey = new ChurningMap<string, WindowEntry<Progress>>()
  /** The unfinished jobs that name a key as their parent, since that key's last job. They don't wait for each other. */
  readonly #childrenByKey = new ChurningMap<string, Set<WindowEntry<Progress>>>()
  #bytes = 0

  /** With `byKey`, jobs wait for those that share a key. Without it, the caller sends one batch at a time. */
  constructor(
    private readonly byKey: boolean,
    private readonly reached: (progress: Progress) => void,
  ) {}

  get isEmpty(): boolean {
    return this.#all.size === 0
  }

  get isFull(): boolean {
    const plan = this.#fresh.first?.job.destination.plan
    // A target that defers checks needs whole transactions, however long.
    const supplied =
      plan !== undefined && !plan.defersChecks && this.#fresh.size >= Math.max(READY_ROWS, READY_WRITES * plan.maxRows)
    return supplied || this.#all.size >= WINDOW_ROWS || this.#bytes >= WINDOW_BYTES
  }

  add(job: Job, continues = false): void {
    const entry: WindowEntry<Progress> = {
      job,
      sent: 0,
      finished: false,
      continues,
      waitingFor: 0,
      followers: undefined,
      keys: undefined,
      progress: undefined,
    }
    const { last } = this.#all
    if (last && areTied(last.job, job)) last.continues = true
    this.#all.push(entry)
    this.#bytes += job.bytes
    if (this.byKey) this.#link(entry)
    if (entry.waitingFor === 0) this.#fresh.push(entry)
  }

  /** The source transaction of the last job has ended. */
  endTransaction(): void {
    const { last } = this.#all
    if (last) last.continues = false
  }

  /** `progress` is reached when everything added so far has finished. It replaces one that stands right before it. */
  progress(progress: Progress): void {
    const { last } = this.#all
    if (last) last.progress = progress
    else this.reached(progress)
  }

  /** The next jobs that may go out together, if there are any. It waits for nothing but the end of a transaction. */
  take(): WindowEntry<Progress>[] | undefined {
    const ready = this.#unblocked.size > 0 ? this.#unblocked : this.#fresh
    while (ready.first?.finished) ready.shift()
    const { first } = ready
    if (!first) return undefined
    const { maxRows, defersChecks } = first.job.destination.plan
    const fitting = maxRows === 1 || first.job.writes.length > 1 ? 1 : fittingCount(ready, first.job, this.byKey)
    const count = defersChecks && !this.byKey ? this.#toTransactionEnd(fitting) : fitting
    return count > 0 ? ready.take(count) : undefined
  }

  /** Moves a batch's end back to that of a transaction, or else on to the first one's end. Returns 0 to wait for that. */
  #toTransactionEnd(count: number): number {
    const fresh = this.#fresh
    for (let end = count; end > 0; end--) if (!fresh.at(end - 1)?.continues) return end
    for (let end = count + 1; end <= fresh.size; end++) {
      const { job, continues } = fresh.at(end - 1) as WindowEntry<Progress>
      if (job.writes.length > 1) return count
      if (!continues) return end
    }
    return this.isFull ? count : 0
  }

  /** Every job that is left, in order, whether or not it was taken. */
  unfinished(): WindowEntry<Progress>[] {
    return this.#all.items().filter(({ finished }) => !finished)
  }

  /** The jobs are delivered or parked. Only the last progress that this reaches is reported, since it replaces the others. */
  finish(entries: readonly WindowEntry<Progress>[]): void {
    for (const entry of entries) {
      entry.finished = true
      if (this.byKey) this.#unlink(entry)
    }
    let progress: Progress | undefined
    for (let head = this.#all.first; head?.finished; head = this.#all.first) {
      this.#all.shift()
      this.#bytes -= head.job.bytes
      progress = head.progress ?? progress
    }
    if (progress !== undefined) this.reached(progress)
  }

  /** A job follows the last one of each of its keys and of its parents' keys, and the children that have come since. */
  #link(entry: WindowEntry<Progress>): void {
    entry.keys = orderKeysOf(entry.job)
    for (const key of entry.keys) {
      follow(this.#lastByKey.get(key), entry)
      this.#lastByKey.set(key, entry)
      if (this.#childrenByKey.size === 0) continue
      for (const child of this.#childrenByKey.get(key) ?? []) follow(child, entry)
      this.#childrenByKey.delete(key)
    }
    for (const key of parentKeysOf(entry.job)) {
      follow(this.#lastByKey.get(key), entry)
      this.#childrenByKey.set(key, (this.#childrenByKey.get(key) ?? new Set<WindowEntry<Progress>>()).add(entry))
    }
  }

  #unlink(entry: WindowEntry<Progress>): void {
    for (const key of entry.keys ?? []) {
      if (this.#lastByKey.get(key) === entry) this.#lastByKey.delete(key)
    }
    for (const key of parentKeysOf(entry.job)) {
      const children = this.#childrenByKey.get(key)
      if (children?.delete(entry) && children.size === 0) this.#childrenByKey.delete(key)
    }
    if (!entry.followers) return
    for (const follower of entry.followers) {
      if (--follower.waitingFor === 0) this.#unblocked.push(follower)
    }
  }
}

function follow<Progress>(previous: WindowEntry<Progress> | undefined, entry: WindowEntry<Progress>): void {
  if (!previous || previous === entry) return
  previous.followers ??= []
  previous.followers.push(entry)
  entry.waitingFor++
}

/** How many jobs from the first on fit one write, by the plan's limits. Jobs that have waited by key `areUnrelated`. */
function fittingCount(ready: Fifo<WindowEntry>, first: Job, areUnrelated: boolean): number {
  const { maxRows, maxBytes = WINDOW_BYTES, rowResults } = first.destination.plan
  const batchKey = ({ destination, writes }: Job): string | undefined => destination.plan.batchKey?.(writes[0])
  const bytesOf = (job: Job): number => job.destination.plan.bytesOf?.(job.writes[0]) ?? job.bytes
  const key = batchKey(first)
  let bytes = bytesOf(first)
  let count = 1
  // Where one row can fail alone, nothing that depends on it may share its write.
  const taken = rowResults && !areUnrelated ? new Set(orderKeysOf(first)) : undefined
  for (; count < Math.min(maxRows, ready.size); count++) {
    const { job } = ready.at(count) as WindowEntry
    bytes += bytesOf(job)
    if (bytes > maxBytes || count >= job.destination.plan.maxRows || job.writes.length > 1 || batchKey(job) !== key)
      break
    if (Boolean(job.destination.plan.rowResults) !== Boolean(rowResults)) break
    if (!taken) continue
    const keys = orderKeysOf(job)
    if (keys.some((other) => taken.has(other)) || parentKeysOf(job).some((other) => taken.has(other))) break
    for (const own of keys) taken.add(own)
  }
  return count
}
