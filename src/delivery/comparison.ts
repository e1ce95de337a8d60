import type { Comparer, Page, Position, Row, Write } from '../../sdk/index.js'
import { nativeKey } from '../../sdk/kit/index.js'
import { BUCKETS, Spill } from '../common/spill.js'
import { isBreakDue, takeBreak } from '../mapping/expression/budget.js'
import type { LaneChange, MappedWrite } from '../mapping/mapper.js'
import { createJob, type Job, type PreparedEntity, rowBytes, takesNative } from './job.js'

export type Difference = 'missing' | 'differing' | 'extra'

export interface ComparisonOptions {
  readonly destination: PreparedEntity
  readonly comparer: Comparer
  /** The kinds to look for. */
  readonly kinds: readonly Difference[]
  /** The target is an exact mirror, so a stored row's higher `version` counts for nothing. */
  readonly overridesVersions: boolean
  /** Begins the ids of the repairs. */
  readonly idPrefix: string
  readonly signal: AbortSignal
  /** Runs `task` when the target has all that the lane has read, and holds the stream until the task ends. */
  whileQuiet(task: () => Promise<void>): Promise<void>
}

/** A row that was wrong when it was read. `name` is its key as text. */
interface Suspect {
  readonly name: string
  readonly kind: Difference
  /** The source's row, or for an extra row the target's key. */
  readonly row: Row
  /** The id of the stored row that it was compared with. */
  readonly id?: string | undefined
}

/** The stream's last change of a key. `movedAt` is the position of the last that may have brought it from another source row. */
interface Touch {
  readonly write: Write
  readonly position: Position
  readonly movedAt: Position
}

type Part = 'extra' | 'merged' | 'others'

/** A difference, and the job that would put it right. The job has no place in the lane yet. */
export interface Finding {
  readonly kind: Difference
  readonly job: Job
  /** It was found among the shared rows already. The job still gives that row the values of one of its source rows. */
  readonly isShared?: boolean
}

const CHUNK_ROWS = 5000
const CHUNK_BYTES = 8 << 20
/** The mapping and the target spell a key differently, so their names are kept apart. */
const [MAPPED, STORED] = ['m', 's']
/** Begins the name of a stored row that the stream may have given to another source row. */
const MOVED = 'k'
/** Past this many, a row that several source rows share may be counted twice. */
const MAX_MERGED = 100_000

/**
 * Compares a source's rows with a target's while both are being written. A row that looks wrong is only a suspect. Once the
 * stream has passed the moment at which it was read, it is a difference unless the stream has touched its key: every
 * change carries the whole row, so such a row is right. No order of keys is assumed, since two databases may sort differently.
 */
export class Comparison {
  rows = 0
  /** How many rows differ because the target has a higher version of them. */
  newer = 0
  /** The changes up to here are visible to the scan, so they excuse nothing. */
  #start: Position | undefined
  readonly #touches = new Map<string, Touch>()
  /** The names of the rows that the stream has touched. */
  readonly #cleared = new Spill<string>()
  readonly #suspects = new Spill<Suspect>()
  /** The ids that the walk has passed with no source row at hand, and those that a source row was looked up by. */
  readonly #storedIds = new Spill<string>()
  readonly #matchedIds = new Spill<string>()
  #hasMatched = false
  /** The ids of the stored rows that several source rows share. */
  readonly #merged = new Set<string>()
  #repairs = 0
  /** A rule failed for some row's key, so any stored row may be that one's, and none counts as extra. */
  #lacksKeys = false

  constructor(private readonly options: ComparisonOptions) {}

  /** Give it each job of the stream, from before the start position is taken. */
  touch({ writes, order: position }: Job): void {
    const { mapper, plan } = this.options.destination
    for (const write of writes) {
      const rows = [write.before, write.after]
      const [from, to] = rows.map((row) => row && mapper.targetKey(row))
      const stays = plan.mergesKeys && write.op === 'Update' && (from ?? to) === to
      for (const [index, name] of [from, to].entries()) {
        if (name === undefined) continue
        const movedAt = stays ? (this.#touches.get(name)?.movedAt ?? '') : position
        this.#touches.set(name, { write: lookupOf(write, rows[index]), position, movedAt })
      }
    }
  }

  startAt(position: Position): void {
    this.#start = position
  }

  /** Call it now and then, to keep the memory bounded. */
  async relieve(): Promise<void> {
    if (this.#touches.size >= 4 * CHUNK_ROWS)
      await this.options.whileQuiet(async () => void (await this.#takeTouches()))
    for (const spill of this.#spills) await spill.relieve()
  }

  get #spills(): Pick<Spill<never>, 'relieve' | 'close'>[] {
    return [this.#cleared, this.#suspects, this.#storedIds, this.#matchedIds]
  }

  /** Reads both sides. Returns the position of the source's last page. */
  async scan(pages: AsyncIterable<Page>): Promise<Position | undefined> {
    const { signal } = this.options
    let asOf: Position | undefined
    for await (const page of pages) {
      signal.throwIfAborted()
      this.rows += await this.#compare(page)
      await this.relieve()
      asOf = page.asOf
    }
    // A source may end its pages on abort, and then every row that was not read would look extra.
    signal.throwIfAborted()
    await this.#passStored(undefined)
    return asOf
  }

  /** Returns the number of the page's rows. Where both sides have the same keys in the same order, none needs to be kept. */
  async #compare(page: Page): Promise<number> {
    const { comparer, destination, signal } = this.options
    const { native } = page
    if (native && takesNative(destination, native) && (await comparer.holdsNext?.(native, signal))) return native.count
    const all = page.rows
    const rows: Row[] = []
    const writes: MappedWrite[] = []
    for (const row of all) {
      if (isBreakDue()) await takeBreak()
      const write = destination.mapper.stateOf(row)
      if (write && writes.push(write)) rows.push(row)
      if (write?.rejection && destination.mapper.targetKey(write.after ?? {}) === undefined) this.#lacksKeys = true
    }
    const suspect = (place: number, kind: Difference, id?: string): void => {
      if (!this.options.kinds.includes(kind)) return
      const [name, row] = [MAPPED + destination.mapper.targetKey(writes[place]?.after ?? {}), rows[place] as Row]
      this.#suspects.add(name, { name, kind, row, id }, rowBytes(row))
    }

    const fails = writes.some(({ rejection }) => rejection !== undefined)
    const differing = writes.length === 0 ? [] : fails ? undefined : await comparer.compareNext?.(writes, signal)
    for (const place of differing ?? []) suspect(place, 'differing')
    if (differing) return all.length
    for (const [place, stored] of (await comparer.compare(writes, signal)).entries()) {
      if (stored) this.#matchedIds.add(STORED + stored.id, stored.id)
      this.#hasMatched ||= stored !== undefined
      if (!stored?.equal || writes[place]?.rejection) suspect(place, stored ? 'differing' : 'missing', stored?.id)
    }
    const last = writes.findLast(({ after = {} }) => destination.mapper.targetKey(after) !== undefined)
    if (last) await this.#passStored(last.after)
    return all.length
  }

  async #passStored(upTo: Row | undefined): Promise<void> {
    const { comparer, kinds, signal } = this.options
    const isWanted = kinds.includes('extra') || this.#hasMatched
    for await (const ids of isWanted || upTo ? comparer.ids(signal, upTo) : []) {
      for (const id of ids) this.#storedIds.add(STORED + id, id)
      await this.relieve()
    }
  }

  /**
   * Call it once the stream has passed the end of the scan. It gives `found` the extra rows, the stored rows that several
   * source rows share, or after those the other differences. It does so a part at a time and while the stream is held, so a job
   * that is added then can overwrite no newer change. A shared row's job only tells its key, and must not be run.
   */
  async resolve(which: Part, found: (findings: Finding[]) => void): Promise<void> {
    const { whileQuiet, signal, kinds } = this.options
    if (which === 'extra' && (this.#lacksKeys || !kinds.includes('extra'))) return
    if (which === 'merged' && !this.#hasMatched) return
    let pending: Suspect[] = []
    let bytes = 0
    const confirm = (cleared = new Set<string>()): Promise<void> =>
      whileQuiet(async () => {
        for (const name of await this.#takeTouches()) cleared.add(name)
        const left = pending.filter(({ name }) => !cleared.has(name))
        for (const { id = '' } of which === 'merged' && this.#merged.size < MAX_MERGED ? left : []) this.#merged.add(id)
        const findings = left.flatMap((suspect) => this.#finding(suspect))
        found(which === 'others' ? await this.#notOutdated(findings) : await this.#stillStored(findings))
        ;[pending, bytes] = [[], 0]
      })
    if (this.#touches.size > 0) await confirm()
    for (let bucket = 0; bucket < BUCKETS; bucket++) {
      signal.throwIfAborted()
      let cleared: Set<string> | undefined
      for await (const suspects of this.#suspectsIn(bucket, which)) {
        if (suspects.length > 0) cleared ??= await setOf(this.#cleared, bucket)
        for (const suspect of suspects) {
          if (cleared?.has(suspect.name)) continue
          bytes += rowBytes(suspect.row)
          if (pending.push(suspect) >= CHUNK_ROWS || bytes >= CHUNK_BYTES) await confirm(cleared)
        }
      }
      await this.#cleared.relieve()
    }
    if (pending.length > 0) await confirm()
  }

  async *#suspectsIn(bucket: number, which: Part): AsyncGenerator<readonly Suspect[]> {
    const stored = (prefix: string, id: string): Suspect => ({
      name: prefix + id,
      kind: 'extra',
      row: this.options.comparer.keyOf(id),
      id,
    })
    if (which === 'others') {
      yield* this.#suspects.read(bucket)
    } else if (which === 'extra') {
      const matched = await setOf(this.#matchedIds, bucket)
      for await (const ids of this.#storedIds.read(bucket))
        yield ids.flatMap((id) => (matched.has(id) ? [] : stored(STORED, id)))
    } else {
      // The walk passes each row once. So a match that finds no unclaimed id is the second one for its row.
      const [unclaimed, shared] = [await setOf(this.#storedIds, bucket), new Set<string>()]
      for await (const ids of this.#matchedIds.read(bucket))
        for (const id of ids) if (!unclaimed.delete(id)) shared.add(id)
      yield [...shared].map((id) => stored(MOVED, id))
    }
  }

  /** A row that the stream has deleted since it was read has no id by which to clear it. */
  async #stillStored(findings: readonly Finding[]): Promise<Finding[]> {
    const { comparer, signal } = this.options
    const stored = await comparer.compare(
      findings.map(({ job }) => lookupOf(job.writes[0])),
      signal,
    )
    return findings.filter((_, place) => stored[place])
  }

  async #notOutdated(findings: readonly Finding[]): Promise<Finding[]> {
    const { comparer, overridesVersions, signal } = this.options
    if (overridesVersions)
      return findings.map(({ job, ...finding }) => ({
        ...finding,
        job: { ...job, writes: [{ ...job.writes[0], version: undefined }] },
      }))
    const outdated =
      (await comparer.outdated?.(
        findings.map(({ job }) => job.writes[0]),
        signal,
      )) ?? []
    this.newer += outdated.filter(Boolean).length
    return findings.filter((_, place) => !outdated[place])
  }

  async close(): Promise<void> {
    for (const spill of this.#spills) await spill.close()
  }

  /** While the stream is held: clears the rows that it has touched, and returns their names. */
  async #takeTouches(): Promise<string[]> {
    const { comparer, signal } = this.options
    const start = this.#start ?? ''
    const touches = [...this.#touches].filter(([, { position }]) => position > start)
    this.#touches.clear()
    const stored = await comparer.compare(
      touches.map(([, { write }]) => write),
      signal,
    )
    const names: string[] = []
    const clear = (name: string, beside = name): void => {
      this.#cleared.add(beside, name)
      names.push(name)
    }
    for (const [place, [name, { movedAt }]] of touches.entries()) {
      clear(MAPPED + name)
      const id = stored[place]?.id
      if (id === undefined) continue
      clear(STORED + id)
      if (movedAt > start) clear(MOVED + id, STORED + id)
    }
    return names
  }

  #finding({ kind, row, id }: Suspect): Finding[] {
    const { destination, idPrefix } = this.options
    const table = destination.mapper.source
    const change: LaneChange =
      kind === 'extra'
        ? { table, op: 'Delete', position: '', before: row, mapped: true }
        : { table, op: kind === 'missing' ? 'Insert' : 'Update', position: '', after: row }
    const job = createJob(destination, change, `${idPrefix}${++this.#repairs}`, '')
    return job ? [{ kind, job, isShared: kind === 'differing' && this.#merged.has(id ?? '') }] : []
  }
}

async function setOf(spill: Spill<string>, bucket: number): Promise<Set<string>> {
  const all = new Set<string>()
  for await (const names of spill.read(bucket)) for (const name of names) all.add(name)
  return all
}

/** A write that has only the key of `row`, with its native detail. */
function lookupOf(write: Write, row = write.before ?? {}): Write {
  const names = write.key.flatMap((name) => [name, nativeKey(name)]).filter((name) => Object.hasOwn(row, name))
  const after = Object.fromEntries(names.map((name) => [name, row[name] ?? null]))
  return { ...write, op: 'Insert', before: undefined, after, version: undefined }
}
