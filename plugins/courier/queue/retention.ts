import type { Backlog, Cursor, Database, Host, Position, TableId } from '../../../sdk/index.js'
import { NEVER, oneAtATime, sleep } from '../../../sdk/kit/index.js'
import { limitCheck, type QueueLimits } from './limits.js'
import { positionOf, sequenceAt, timeOf } from './rows.js'
import type { QueueStorage, Usage } from './storage.js'

const FORMAT = 1
const [MARKS, HOLD] = ['marks', 'hold']
/** Delivered rows begin to go at this share of a limit, so that requests rarely have to wait for that. */
const HEADROOM = 0.8
/** Each step under pressure deletes this share of the time that is kept. */
const STEP = 1 / 8
/** Time for the hub to save and commit the cursors of a replay. */
const HOLD_MS = 10_000
/** Time for another node to end a deletion that it began just before the hold. */
const CLUSTER_HOLD_MS = 1000

/** How far an endpoint's rows have been delivered. */
interface Mark {
  /** Every entity has passed this sequence at some time. A new entity starts here. */
  readonly delivered: number
  /** The oldest cursor, which a replay moves back. */
  readonly needed: number
  readonly inCluster: boolean
  /** The rows up to here stayed behind when the hub moved into a cluster. */
  readonly leftBehind?: number | undefined
}

/** It keeps the rows after a sequence, from the request for a replay until the replay's own cursors do. */
interface Hold {
  readonly until: number
  readonly after: number
  readonly tables: readonly TableId[]
}

/**
 * Decides when delivered rows are deleted: at once, or after `retainHours` unless a limit needs their room. The storage knows
 * only which rows it holds, so this class stores where the delivered ones end.
 */
export class Retention {
  #marks = new Map<TableId, Mark>()
  readonly #mutex = oneAtATime()

  private constructor(
    private readonly storage: QueueStorage,
    private readonly database: Database,
    private readonly inCluster: boolean,
    private readonly limits: () => QueueLimits,
  ) {}

  static async open(host: Host, storage: QueueStorage, limits: () => QueueLimits): Promise<Retention> {
    const retention = new Retention(storage, await host.database('retention', FORMAT), Boolean(host.cluster), limits)
    await retention.#load()
    return retention
  }

  /** Whether it may hold delivered rows. */
  get isInUse(): boolean {
    return Boolean(this.limits().retainHours) || this.#marks.size > 0
  }

  async #read<T>(key: string): Promise<T | undefined> {
    const stored = await this.database.get(key)
    return stored && JSON.parse(Buffer.from(stored).toString())
  }

  async #load(): Promise<void> {
    const { inCluster } = this
    const moved = (mark: Mark): Mark =>
      mark.inCluster === inCluster ? mark : { ...mark, inCluster, leftBehind: mark.delivered }
    const stored = (await this.#read<[TableId, Mark][]>(MARKS)) ?? []
    this.#marks = new Map(stored.map(([table, mark]) => [table, moved(mark)]))
  }

  #save(): Promise<void> {
    return this.database.write([[MARKS, Buffer.from(JSON.stringify([...this.#marks]))]])
  }

  /** Runs a task alone, on what the other nodes have stored too. */
  #withMarks<T>(task: () => Promise<T>): Promise<T> {
    return this.#mutex(async () => {
      if (this.inCluster && this.isInUse) await this.#load()
      return task()
    })
  }

  /** Takes each endpoint's oldest cursor. */
  confirm(cursors: ReadonlyMap<TableId, number>): Promise<void> {
    return this.#withMarks(async () => {
      const retains = Boolean(this.limits().retainHours)
      const before = JSON.stringify([...this.#marks])
      for (const [table, mark] of this.#marks)
        if (!cursors.has(table)) this.#marks.set(table, { ...mark, needed: mark.delivered })
      if (!retains) await this.storage.trim(cursors)
      for (const [table, needed] of cursors) {
        const mark = this.#marks.get(table)
        const delivered = Math.max(needed, mark?.delivered ?? 0)
        if (retains || needed < delivered)
          this.#marks.set(table, { ...mark, delivered, needed, inCluster: this.inCluster })
        else this.#marks.delete(table)
      }
      if (JSON.stringify([...this.#marks]) === before) return
      await this.#save()
      const hold = await this.#read<Hold>(HOLD)
      if (hold?.tables.every((table) => cursors.get(table) === hold.after)) await this.database.write([[HOLD, null]])
    })
  }

  /** Deletes the rows that are past their time, and the oldest others of the endpoints that are near a limit. */
  expire(): Promise<void> {
    return this.#withMarks(async () => {
      if (!this.isInUse) return
      const heldAfter = await this.#heldAfter()
      const limits = this.limits()
      const keptMs = (limits.retainHours ?? 0) * 3_600_000
      // Rows stay a little longer, so that a replay of exactly "retainHours" finds them all.
      const slackMs = Math.max(1, Math.min(60_000, keptMs / 10))
      const due = sequenceAt((Math.floor((Date.now() - keptMs) / slackMs) - 1) * slackMs)
      const isTight = limitCheck(
        {
          ...limits,
          maxBacklogMb: limits.maxBacklogMb * HEADROOM,
          maxEndpointBacklogMb: limits.maxEndpointBacklogMb * HEADROOM,
          minFreeDiskMb: limits.minFreeDiskMb * 2,
        },
        this.storage.freeBytes,
        this.storage.backlogBytes(),
      )
      const expired = new Map<TableId, number>()
      for (const [table, { needed }] of this.#marks) {
        const [held] = isTight(table) ? await this.storage.backlog([{ reader: '', table, position: '' }]) : []
        const oldest = Number(held?.oldest ?? needed)
        const step = held ? Math.ceil(oldest + (needed - oldest) * STEP) : 0
        expired.set(table, Math.min(needed, heldAfter, Math.max(due, step)))
      }
      await this.storage.trim(expired)
    })
  }

  /** Deletes the delivered rows of all endpoints, or of these, since a request would be refused otherwise. */
  makeRoom(tables?: readonly TableId[]): Promise<void> {
    return this.#withMarks(async () => {
      const before = [...this.storage.backlogBytes().values()].join()
      const heldAfter = await this.#heldAfter()
      const chosen = [...this.#marks].filter(([table]) => tables?.includes(table) ?? true)
      await this.storage.trim(new Map(chosen.map(([table, { needed }]) => [table, Math.min(needed, heldAfter)])))
      await this.storage.refresh()
      if ([...this.storage.backlogBytes().values()].join() === before) return
      // The first call finds the endpoint busy, and the second finds it idle and compacts it.
      for (let calls = 0; calls < 2; calls++) await this.storage.compact?.()
      await this.storage.refresh()
    })
  }

  /** The rows after this sequence must stay, since a replay is about to ask for them. */
  async #heldAfter(): Promise<number> {
    const hold = await this.#read<Hold>(HOLD)
    return hold && hold.until > Date.now() ? hold.after : Number.POSITIVE_INFINITY
  }

  /** Deletes all rows of the endpoints that are not among these. */
  keepOnly(tables: readonly TableId[]): Promise<void> {
    return this.#withMarks(async () => {
      const gone = (await this.storage.usage()).filter(({ table, bytes }) => bytes > 0 && !tables.includes(table))
      await this.storage.trim(new Map(gone.map(({ table }) => [table, Number.MAX_SAFE_INTEGER])))
      if (gone.filter(({ table }) => this.#marks.delete(table)).length > 0) await this.#save()
    })
  }

  /** The start position of a new entity, which gets no row that was delivered before. */
  async anchor(table: TableId): Promise<Position> {
    const delivered = await this.#withMarks(async () => this.#marks.get(table)?.delivered ?? 0)
    return positionOf(Math.max(Number(await this.storage.anchor(table)), delivered))
  }

  /** The position just before the first row that was accepted from `since` on. Throws if any of those rows is gone. */
  async rewind(tables: readonly TableId[], since: number): Promise<Position> {
    if (!this.limits().retainHours)
      throw new Error('It keeps no delivered rows. To keep them from now on, set "retainHours" on the source.')
    const after = Math.max(0, sequenceAt(since) - 1)
    const hold = Buffer.from(JSON.stringify({ until: Date.now() + HOLD_MS, after, tables }))
    await this.#withMarks(() => this.database.write([[HOLD, hold]]))
    if (this.inCluster) await sleep(CLUSTER_HOLD_MS, NEVER)
    let gone = 0
    for (const table of tables)
      gone = Math.max(gone, Number(await this.storage.anchor(table)), this.#marks.get(table)?.leftBehind ?? 0)
    if (after >= gone) return positionOf(after)
    await this.database.write([[HOLD, null]])
    const first = new Date(Math.floor(gone / 1000) + 1).toISOString()
    throw new Error(`It has all rows only from ${first} on. To send those, use --since ${first}`)
  }

  /** A cursor with no position stands where a new entity would start. */
  async backlog(cursors: readonly Cursor[]): Promise<Backlog[]> {
    const placed = cursors.map(async (cursor) =>
      cursor.position || !this.isInUse ? cursor : { ...cursor, position: await this.anchor(cursor.table) },
    )
    const backlogs = await this.storage.backlog(await Promise.all(placed))
    return backlogs.map((backlog) => (backlog.oldest ? { ...backlog, since: timeOf(backlog.oldest) } : backlog))
  }

  /** `rows` leaves the delivered rows out. `bytes` has them, as the limits do. */
  async usage(): Promise<Usage[]> {
    const all = await this.storage.usage()
    if (!this.isInUse) return all
    const needed = all.map(({ table, confirmed }) => Math.max(confirmed, this.#marks.get(table)?.needed ?? 0))
    const backlogs = await this.storage.backlog(
      all.map(({ table }, index) => ({ reader: '', table, position: positionOf(needed[index] ?? 0) })),
    )
    return all.map((usage, index) => ({ ...usage, rows: backlogs[index]?.rows ?? 0, confirmed: needed[index] ?? 0 }))
  }
}
