import type { Change, Position, Row } from '../../sdk/index.js'
import { allEnded } from '../../sdk/kit/index.js'
import { fromJson, toJson } from '../common/json-values.js'
import type { Store } from '../store/store.js'
import { type Job, keysOf } from './job.js'
import { groupedWrite } from './shared-runs.js'

/**
 * - `rejected`: waits for a person.
 * - `overlap`: was rejected during a snapshot or the catch-up after it, and is retried once the stream has caught up.
 * - `held`: is sent as soon as no parked row stands before it on any of its keys.
 * - `discarded`: is hidden, but kept until the checkpoint has passed it, since the source would otherwise give it again.
 */
export type ParkedState = 'rejected' | 'overlap' | 'held' | 'discarded'

/** `aside` is stored as `rejected` with `forced`, and `orphan` as `held` with `awaitsParent`. */
export type ParkedAs = 'rejected' | 'aside' | 'overlap' | 'held' | 'orphan'

export interface ParkedEntry {
  readonly number: number
  readonly entity: string
  /** The change's id. */
  readonly id: string
  readonly order: Position
  readonly keys: readonly string[]
  readonly state: ParkedState
  readonly reason?: string | undefined
  readonly parkedAt: string
  /** When it is replayed, only its key's newest state is sent. */
  readonly latest?: boolean
  /** A person parked it, although the target had not rejected it. */
  readonly forced?: boolean | undefined
  /** It is held until its parent has an id. */
  readonly awaitsParent?: boolean | undefined
  /** The hub replays it by itself after a copy, so `onRejected` applies if it fails again. */
  readonly catchesUp?: boolean | undefined
  readonly tries?: number | undefined
  /** That of the target's last response. */
  readonly status?: number | undefined
}

type Patch = Omit<Partial<ParkedEntry>, 'number' | 'entity' | 'id' | 'order' | 'keys' | 'parkedAt'>

interface StoredEntry extends ParkedEntry {
  /** As the source gave it, so that a replay can use the mapping that is current then. */
  readonly change: unknown
}

/** How many stored rows are read at once. */
export const READ_AT_ONCE = 100

/** Rows are ordered by position, not by when they were parked: after a crash an older one can come later. */
const inOrder = (a: ParkedEntry, b: ParkedEntry): number =>
  a.order < b.order ? -1 : a.order > b.order ? 1 : a.number - b.number

/** A lane's parked rows. They live in the store, with an index of their keys in memory. */
export class Parking {
  readonly #entries = new Map<number, ParkedEntry>()
  readonly #byKey = new Map<string, Set<number>>()
  readonly #byChange = new Map<string, number>()
  readonly #write: Store['write']
  #storing = 0
  /** The highest number that the store has ever had for this lane. */
  lastNumber = 0
  /** Each entity's `keySpace`. It is not stored with the keys, since it changes with the configuration. */
  keySpaceOf = (_entity: string): string => ''

  private constructor(
    private readonly store: Store,
    private readonly prefix: string,
    private readonly lastKey: string,
    private readonly options: {
      readonly maxParked: number
      redact(cause: string, job: Job): string
      nextNumber(): number
    },
  ) {
    this.#write = groupedWrite(store)
  }

  static async load(
    store: Store,
    pipelinePrefix: string,
    reader: string,
    options: Parking['options'],
  ): Promise<Parking> {
    const prefix = `${pipelinePrefix}parked/${reader}/`
    const parking = new Parking(store, prefix, `${pipelinePrefix}last-parked/${reader}`, options)
    for await (const [, { change: _change, ...entry }] of store.list<StoredEntry>(prefix)) parking.#index(entry)
    parking.lastNumber = (await store.get<number>(parking.lastKey)) ?? 0
    return parking
  }

  get isEmpty(): boolean {
    return this.#entries.size === 0
  }

  /** In the order of their replay. */
  entries(): ParkedEntry[] {
    return [...this.#entries.values()].filter(({ state }) => state !== 'discarded').sort(inOrder)
  }

  entry(number: number): ParkedEntry | undefined {
    return this.#entries.get(number)
  }

  /** How many parked and held rows each entity has. */
  counts(): Map<string, number> {
    const counts = new Map<string, number>()
    for (const { entity, state } of this.#entries.values())
      if (state !== 'discarded') counts.set(entity, (counts.get(entity) ?? 0) + 1)
    return counts
  }

  /** For each row that waits behind others, the number of the first of them. */
  holders(): Map<number, number> {
    const [firstByKey, holders] = [new Map<string, number>(), new Map<number, number>()]
    for (const { number, entity, state, keys: own } of this.entries()) {
      const keys = own.map((key) => this.keySpaceOf(entity) + key)
      const holder = keys.map((key) => firstByKey.get(key)).find((first) => first !== undefined)
      if (holder !== undefined) holders.set(number, holder)
      for (const key of keys)
        if (!firstByKey.has(key)) firstByKey.set(key, state === 'held' ? (holder ?? number) : number)
    }
    return holders
  }

  /** Forgets the discarded rows that `isPassed` says can't come again. */
  forgetDiscarded(isPassed: (entry: ParkedEntry) => boolean): Promise<void> {
    return this.remove(
      [...this.#entries.values()].flatMap((entry) =>
        entry.state === 'discarded' && isPassed(entry) ? entry.number : [],
      ),
    )
  }

  /** The rows in these states that nothing stands before, but other such rows. */
  due(states: readonly ParkedState[] = ['held']): ParkedEntry[] {
    const blocked = new Set<string>()
    return this.entries().filter(({ state, entity, keys: own }) => {
      const keys = own.map((key) => this.keySpaceOf(entity) + key)
      const free = states.includes(state) && !keys.some((key) => blocked.has(key))
      if (!free) for (const key of keys) blocked.add(key)
      return free
    })
  }

  /** Whether a job from the source is parked already, as after a crash. */
  has(job: Job): boolean {
    return !job.parked && this.#numberOf(job) !== undefined
  }

  /** The rows that stand before the job on its keys. */
  *before(job: Job): Generator<ParkedEntry> {
    const own = this.#entries.get(job.parked?.[0] ?? -1)
    for (const key of keysOf(job)) {
      for (const number of this.#byKey.get(key) ?? []) {
        const entry = this.#entries.get(number) as ParkedEntry
        if (this.keySpaceOf(entry.entity) !== this.keySpaceOf(job.destination.entity)) continue
        if (entry.state !== 'discarded' && (own ? inOrder(entry, own) < 0 : entry.order <= job.order)) yield entry
      }
    }
  }

  /** Whether a rejected row with this key stands before the job. */
  hasRejected(keySpace: string, key: string, job: Job): boolean {
    return [...(this.#byKey.get(key) ?? [])].some((number) => {
      const { state, entity, order } = this.#entries.get(number) as ParkedEntry
      // Snapshot rows have no place in the stream, and parents are copied first.
      const isEarlier = order <= job.order || !job.change.position
      return state === 'rejected' && this.keySpaceOf(entity) === keySpace && isEarlier
    })
  }

  /** Durable on return. `parked` is absent if the row was parked already and stays as it was. */
  async park(
    job: Job,
    as: ParkedAs,
    cause: string | undefined,
  ): Promise<{ parked?: ParkedEntry | undefined; isNew: boolean }> {
    const state = as === 'aside' ? 'rejected' : as === 'orphan' ? 'held' : as
    const reason = cause && this.options.redact(cause, job)
    const facts = {
      state,
      reason,
      status: job.status,
      forced: as === 'aside' || undefined,
      awaitsParent: as === 'orphan' || undefined,
    } as const
    const known = job.parked?.[0] ?? this.#numberOf(job)
    if (known !== undefined) {
      const old = this.#entries.get(known)
      if (as === 'held' || (as === 'orphan' && (old?.awaitsParent || old?.state !== 'held'))) return { isNew: false }
      await this.update([known], { ...facts, tries: (old?.tries ?? 0) + job.tries })
      return { parked: this.#entries.get(known), isNew: false }
    }
    const { maxParked } = this.options
    if (this.#entries.size + this.#storing >= maxParked && this.entries().length + this.#storing >= maxParked) {
      throw new Error(`${maxParked} rows are parked or held. Replay or discard some, or raise "maxParked"`)
    }
    const entry: ParkedEntry = {
      number: this.options.nextNumber(),
      entity: job.destination.entity,
      id: job.writes[0].id,
      order: job.order,
      keys: keysOf(job),
      ...facts,
      tries: job.tries,
      parkedAt: new Date().toISOString(),
    }
    this.#storing++
    await this.#write([
      [this.#key(entry.number), { ...entry, change: mapValues(job.change, toJson) } satisfies StoredEntry],
      [this.lastKey, entry.number],
    ]).finally(() => this.#storing--)
    this.#index(entry)
    this.lastNumber = entry.number
    return { parked: entry, isNew: true }
  }

  async change(number: number): Promise<Change | undefined> {
    const stored = await this.store.get<StoredEntry>(this.#key(number))
    return stored && mapValues(stored.change as Change, fromJson)
  }

  async update(numbers: readonly number[], patch: Patch): Promise<void> {
    const read = (start: number): Promise<(StoredEntry | undefined)[]> =>
      Promise.all(numbers.slice(start, start + READ_AT_ONCE).map((n) => this.store.get<StoredEntry>(this.#key(n))))
    const write = async (rows: readonly StoredEntry[]): Promise<void> => {
      await this.#write(rows.map((row) => [this.#key(row.number), row]))
      for (const { change: _change, ...entry } of rows) this.#entries.set(entry.number, entry)
    }
    // The next rows are read while the disk works.
    for (let [found, start] = [await read(0), READ_AT_ONCE]; found.length > 0; start += READ_AT_ONCE) {
      const written = write(found.flatMap((stored) => (stored ? Object.assign(stored, patch) : [])))
      const next = read(start)
      await allEnded<unknown>([written, next])
      found = await next
    }
  }

  async remove(numbers: readonly number[]): Promise<void> {
    if (numbers.length === 0) return
    await this.#write(numbers.map((number) => [this.#key(number), null]))
    for (const number of numbers) {
      const entry = this.#entries.get(number)
      if (!entry) continue
      this.#entries.delete(number)
      this.#byChange.delete(`${entry.entity}\0${entry.id}`)
      for (const key of entry.keys) {
        const sharing = this.#byKey.get(key)
        if (sharing?.delete(number) && sharing.size === 0) this.#byKey.delete(key)
      }
    }
  }

  #index(entry: ParkedEntry): void {
    this.#entries.set(entry.number, entry)
    this.#byChange.set(`${entry.entity}\0${entry.id}`, entry.number)
    for (const key of entry.keys) this.#byKey.set(key, (this.#byKey.get(key) ?? new Set<number>()).add(entry.number))
  }

  #numberOf(job: Job): number | undefined {
    return this.#byChange.get(`${job.destination.entity}\0${job.writes[0].id}`)
  }

  #key(number: number): string {
    return `${this.prefix}${number}`
  }
}

export function mapValues(change: Change, convert: (value: never, column: string) => unknown): Change {
  function mapRow(row: Row | undefined): Row | undefined {
    if (!row) return undefined
    // In a copy, even `__proto__` is an own property that can be assigned.
    const mapped: Record<string, unknown> = { ...row }
    for (const name of Object.keys(row)) mapped[name] = convert(row[name] as never, name)
    return mapped as Row
  }
  return { ...change, before: mapRow(change.before), after: mapRow(change.after) }
}
