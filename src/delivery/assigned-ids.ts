import { hash } from 'node:crypto'
import { columnValue, type Position, type RowResult, type TableId, type Value, type Write } from '../../sdk/index.js'
import { ChurningMap } from '../../sdk/kit/index.js'
import type { Store, StoreEntry } from '../store/store.js'
import { type Job, type Parent, parentKey } from './job.js'
import { type Link, linkEntries, tablesWithOldId } from './parent-links.js'
import type { Parking } from './parking.js'
import { sharedRuns } from './shared-runs.js'

/** The id that a target gave a row. It outlasts the row's Delete, for late children and for changes that come again. */
interface StoredId {
  readonly id?: string | undefined
  readonly deleted?: boolean | undefined
  /** The change that created, adopted or deleted the record, with the `copyId` under which its position counts. */
  readonly at?: Position | undefined
  readonly copy?: string | undefined
}

interface Checkpoint {
  readonly copyId: string
  readonly catchUpUntil?: Position | undefined
}

/** A write with its ids, and what the store needs to know once it has been sent. */
interface Completed {
  readonly write: Write
  /** The id that its row last had, even if that record was deleted. */
  readonly lastId: string | undefined
  readonly links: readonly StoreEntry[]
}

/** The new id of a row that had another. */
export interface ReplacedId extends Link {
  readonly table: TableId
}

/** Thrown before anything is sent. The row is held, and sent once its parent has an id. */
export class AwaitsParent extends Error {}

/** PostgreSQL limits the length of an indexed key. */
const LONGEST_KEY = 200
const DONE: RowResult = {}

/** If the literal began with the spread, V8 would give each write a shape of its own, which slows all code that reads it. */
const withId = (write: Write, assignedId: Write['assignedId']): Write => ({ assignedId, ...write })

export const usesIds = ({ destination }: Job): boolean =>
  destination.plan.idSpace !== undefined || destination.parents !== undefined

/** Puts stored ids into writes, and stores those that the target returns. Only the ids of writes under way are in memory. */
export class AssignedIds {
  /** A parent has got the id that a held row waits for. */
  hasReleased = false
  readonly #awaited = new Set<string>()
  readonly #unsaved = new ChurningMap<string, unknown>()
  /** Each stays until its children have been looked for. */
  readonly #replaced = new Set<ReplacedId>()
  readonly #prefixes = new Map<string, string>()
  /** Ids that come during one write share the next. */
  readonly #save = sharedRuns(() => this.#storeUnsaved())

  constructor(
    private readonly store: Store,
    private readonly parking: Pick<Parking, 'hasRejected'>,
    /** By entity id. */
    private readonly checkpoints: ReadonlyMap<string, Checkpoint>,
    /** Puts on record that rows of these tables hold the old id. */
    private readonly diverged: (replaced: ReplacedId, children: ReadonlySet<TableId>) => Promise<void>,
  ) {}

  /** Each write belongs to the job at its index. `send` returns nothing for a plan with no `rowResults`. */
  async write(
    writes: readonly Write[],
    jobs: readonly Job[],
    send: (writes: readonly Write[]) => Promise<readonly RowResult[] | undefined>,
  ): Promise<readonly RowResult[] | undefined> {
    const completed = await Promise.all(writes.map((write, index) => this.#complete(write, jobs[index] as Job)))
    const due = completed.flatMap((one) => one?.write ?? [])
    const given = due.length > 0 ? await send(due) : undefined
    let next = 0
    const results = completed.map((one, index) => {
      const result = (one && given?.[next++]) || DONE
      if (one && !result.error) this.#note(one, jobs[index] as Job, result.returned?.id)
      return result
    })
    if (this.#unsaved.size > 0) await this.#save()
    return given && results
  }

  /** Whether a row of the table was last sent an id that one of these parents no longer has. */
  async holdsOldId(table: TableId, parents: readonly string[]): Promise<boolean> {
    for (const parent of parents) {
      const { id = '' } = (await this.#read<StoredId>(parent)) ?? {}
      for await (const holder of tablesWithOldId(this.store, { parent, id })) if (holder === table) return true
    }
    return false
  }

  /** The write with its own id and those of its parents. Undefined if it was applied before a restart. */
  async #complete(write: Write, job: Job): Promise<Completed | undefined> {
    const { op, position } = write
    const key = this.#ownKey(write, job)
    const stored = key === undefined ? undefined : await this.#read<StoredId>(key)
    if (this.#hasPassed(stored, position)) return undefined
    // A row that is deleted while the first copy runs can have changes, and yet never be copied.
    const wasMissed = !stored && position !== undefined && position <= (this.#checkpointOf(job)?.catchUpUntil ?? '')
    const assignedId = stored?.deleted || wasMissed ? null : stored?.id
    const { parents, mapper } = job.destination
    if (!parents) return { write: withId(write, assignedId), lastId: stored?.id, links: [] }

    const image = op === 'Delete' ? 'before' : 'after'
    const row: Record<string, Value> = { ...write[image] }
    const ownKey = mapper.targetKey(row)
    const links: StoreEntry[] = []
    const relink = async ({ idSpace, column }: Parent, link: Link | undefined): Promise<void> => {
      // Rows with no key can't be told apart, so they share one link for each parent, which stays.
      const name = ownKey ?? link?.parent
      if (name === undefined) return
      const child = { idSpace, column, table: write.table, key: name }
      links.push(...(await linkEntries((entry) => this.#read<Link>(entry), child, link)))
    }
    for (const parent of parents) {
      const carried = columnValue(row, parent.column)
      if (op === 'Delete' || carried === null) await relink(parent, undefined)
      const value = parentKey(parent, carried)
      if (value === undefined) continue
      const found = await this.#read<StoredId>(this.#key(parent.idSpace, value))
      if (op === 'Delete') {
        // Our own key must never pass for an id.
        if (found?.id === undefined) delete row[parent.column]
        else row[parent.column] = found.id
      } else if (found?.deleted && !job.parked && this.#hasPassed(found, position)) {
        // A parent's Delete waits for its children's earlier changes, so this one has been sent.
        return undefined
      } else {
        const id = this.#idOrHold(parent, value, found, job)
        row[parent.column] = id
        await relink(parent, { parent: this.#key(parent.idSpace, value), id })
      }
    }
    return { write: Object.assign(withId(write, assignedId), { [image]: row }), lastId: stored?.id, links }
  }

  #idOrHold({ column, table, idSpace, keySpace }: Parent, key: string, found: StoredId | undefined, job: Job): string {
    const subject = `"${column}" names a row of ${table}`
    if (this.parking.hasRejected(keySpace, key, job)) throw new AwaitsParent(`${subject} that is parked.`)
    if (found?.id !== undefined && !found.deleted) return found.id
    this.#awaited.add(this.#key(idSpace, key))
    throw new AwaitsParent(
      `${subject} that has no id yet. It is sent once that row has been delivered. If it never will be, correct or delete this row at the source, and run "courier parked replay" for this target with --latest.`,
    )
  }

  #note({ write, lastId, links }: Completed, job: Job, id: string | undefined): void {
    for (const [name, link] of links) this.#unsaved.set(name, link)
    const key = this.#ownKey(write, job)
    const deleted = write.op === 'Delete' || undefined
    if (key === undefined || (deleted ? write.assignedId === null && !id : !id || id === write.assignedId)) return
    const copy = write.position && this.#checkpointOf(job)?.copyId
    this.#unsaved.set(key, {
      id: id ?? write.assignedId ?? undefined,
      deleted,
      at: write.position,
      copy,
    } satisfies StoredId)
    if (!deleted && id && lastId && id !== lastId) this.#replaced.add({ parent: key, id, table: write.table })
    if (!deleted && this.#awaited.delete(key)) this.hasReleased = true
  }

  /** After a failure the ids stay in memory, so the retry creates nothing. */
  async #storeUnsaved(): Promise<void> {
    const entries = this.#unsaved.entries()
    // The divergence goes first, since nothing would show it after a crash that left only the new id.
    for (const replaced of [...this.#replaced]) {
      const children = new Set<TableId>()
      for await (const table of tablesWithOldId(this.store, replaced)) children.add(table)
      if (children.size > 0) await this.diverged(replaced, children)
      this.#replaced.delete(replaced)
    }
    if (entries.length > 0) await this.store.write(entries)
    for (const [key, value] of entries) if (this.#unsaved.get(key) === value) this.#unsaved.delete(key)
  }

  /** A position from before a resync, or from another source, says nothing. */
  #hasPassed(stored: StoredId | undefined, position: Position | undefined): boolean {
    if (stored?.at === undefined || position === undefined || position > stored.at) return false
    return [...this.checkpoints.values()].some(({ copyId }) => copyId === stored.copy)
  }

  #checkpointOf({ destination }: Job): Checkpoint | undefined {
    return this.checkpoints.get(destination.entity)
  }

  async #read<T>(key: string): Promise<T | undefined> {
    return this.#unsaved.has(key) ? ((this.#unsaved.get(key) ?? undefined) as T | undefined) : this.store.get<T>(key)
  }

  #ownKey({ op, before, after }: Write, { destination: { plan, mapper } }: Job): string | undefined {
    if (plan.idSpace === undefined) return undefined
    const key = mapper.targetKey((op === 'Delete' ? before : after) ?? {})
    return key === undefined ? undefined : this.#key(plan.idSpace, key)
  }

  #key(idSpace: string, key: string): string {
    const prefix = this.#prefixes.get(idSpace) ?? `ids/${hash('sha256', idSpace, 'base64url').slice(0, 22)}/`
    this.#prefixes.set(idSpace, prefix)
    return prefix + (key.length > LONGEST_KEY ? hash('sha256', key) : JSON.stringify(key))
  }
}
