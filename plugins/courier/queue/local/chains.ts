import type { Backlog, Database, TableId } from '../../../../sdk/index.js'
import { entriesUnder, Signal } from '../../../../sdk/kit/index.js'
import { positionOf } from '../rows.js'
import {
  type ChainOffset,
  confirmedKey,
  entryRange,
  lastSequenceOf,
  readOffset,
  rowsOf,
  START,
  writeOffset,
} from './format.js'

/** One endpoint's entries. Only its two ends are in memory, whatever the backlog. */
export interface Chain {
  tail: ChainOffset
  confirmed: ChainOffset
}

/** An entry, and its endpoint's tail after it. */
export interface ChainEntry {
  readonly table: TableId
  readonly key: string
  readonly entry: Uint8Array
  readonly tail: ChainOffset
}

const TRIM_KEYS = 10_000
/** How many endpoints share one write when their confirmed entries are deleted. */
const TRIM_TABLES = 100
const [RECENT_ENTRIES, RECENT_BYTES] = [2000, 1 << 20]

/** The ends of all endpoints' chains, as they are on disk. */
export class Chains {
  readonly byTable = new Map<TableId, Chain>()
  /** Each endpoint's unconfirmed bytes. Each commit asks for them, however few endpoints it concerns. */
  readonly backlogBytes = new Map<TableId, number>()
  /** Every row up to this sequence is on disk, or was refused. */
  durable = 0
  /** Notified when `durable` moves. */
  readonly grown = new Signal()
  /** The entries written last, oldest first, by the sequence and table before them. They spare a reader that keeps up a read. */
  readonly #recent = new Map<string, ChainEntry>()
  #recentBytes = 0

  constructor(readonly database: Database) {}

  of(table: TableId): Chain {
    const chain = this.byTable.get(table) ?? { tail: START, confirmed: START }
    this.byTable.set(table, chain)
    return chain
  }

  /** At open, and after a failed write, which may have reached the disk all the same. */
  async load(): Promise<void> {
    for (const [prefix, end] of [
      ['t/', 'tail'],
      ['u/', 'confirmed'],
    ] as const) {
      for await (const [key, value] of entriesUnder(this.database, prefix))
        this.#move(key.slice(2), end, readOffset(value))
    }
    this.advance(Math.max(0, ...[...this.byTable.values()].map(({ tail }) => tail.sequence)))
  }

  #move(table: TableId, end: keyof Chain, to: ChainOffset): void {
    const chain = this.of(table)
    chain[end] = to
    this.backlogBytes.set(table, chain.tail.bytes - chain.confirmed.bytes)
  }

  /** For an entry that is on disk. */
  extend(added: ChainEntry): void {
    this.#recent.set(`${this.of(added.table).tail.sequence} ${added.table}`, added)
    this.#recentBytes += added.entry.length
    this.#move(added.table, 'tail', added.tail)
    if (this.#recent.size <= RECENT_ENTRIES && this.#recentBytes <= RECENT_BYTES) return
    // Half go at once, since finding a map's first item takes as long as there are deleted ones before it.
    for (const [key, { entry }] of this.#recent) {
      if (this.#recent.size <= RECENT_ENTRIES / 2 && this.#recentBytes <= RECENT_BYTES / 2) return
      this.#recent.delete(key)
      this.#recentBytes -= entry.length
    }
  }

  /** The entry that follows `sequence` directly, if it is still in memory. */
  recentAfter(table: TableId, sequence: number): [string, Uint8Array][] | undefined {
    const next = this.#recent.get(`${sequence} ${table}`)
    return next && [[next.key, next.entry]]
  }

  advance(sequence: number): void {
    this.durable = Math.max(this.durable, sequence)
    this.grown.notify()
  }

  async backlog(table: TableId, position: number): Promise<Backlog> {
    const { tail, confirmed } = this.of(table)
    const after = Math.max(position, confirmed.sequence)
    if (after >= tail.sequence) return { rows: 0 }
    const [first] = await this.database.read({ ...entryRange(table, after, tail.sequence), limit: 1 })
    if (!first) return { rows: 0 }
    const sequences = rowsOf(first[1]).map(([sequence]) => sequence)
    const passed = sequences.filter((sequence) => sequence <= after).length
    return { rows: tail.rows - readOffset(first[1]).rows - passed, oldest: positionOf(sequences[passed] ?? after) }
  }

  /** Deletes the entries that end at or before each position, atomically with the note that they are confirmed. */
  async trim(positions: ReadonlyMap<TableId, number>): Promise<void> {
    let due = [...positions].map(([table, position]) => ({
      table,
      upTo: Math.min(position, this.of(table).tail.sequence),
    }))
    for (;;) {
      due = due.filter(({ table, upTo }) => this.of(table).confirmed.sequence < upTo)
      if (due.length === 0) return
      const part = due.slice(0, TRIM_TABLES)
      const limit = Math.floor(TRIM_KEYS / part.length)
      const steps = await Promise.all(part.map(({ table, upTo }) => this.#trimStep(table, upTo, limit)))
      await this.database.write(
        steps.flatMap(({ table, keys, confirmed }) => [
          ...keys.map((key) => [key, null] as const),
          [confirmedKey(table), writeOffset(confirmed)] as const,
        ]),
      )
      for (const { table, confirmed } of steps) this.#move(table, 'confirmed', confirmed)
    }
  }

  /** The next entries to delete, and what is confirmed once they are gone. */
  async #trimStep(
    table: TableId,
    upTo: number,
    limit: number,
  ): Promise<{ table: TableId; keys: string[]; confirmed: ChainOffset }> {
    const { tail, confirmed } = this.of(table)
    const keys = await this.database.keys({ ...entryRange(table, confirmed.sequence, upTo), limit })
    const sequence = keys.length === limit ? lastSequenceOf(keys.at(-1) as string) : upTo
    const [next] =
      sequence < tail.sequence
        ? await this.database.read({ ...entryRange(table, sequence, tail.sequence), limit: 1 })
        : []
    return { table, keys, confirmed: { ...(next ? readOffset(next[1]) : tail), sequence } }
  }
}
