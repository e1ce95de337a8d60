import { randomBytes } from 'node:crypto'
import type { Change, Position, Row } from '../../../sdk/index.js'
import type { StoreEntry } from '../../store/store.js'
import { type KeyColumn, keyTextOf } from '../row-keys.js'
import {
  type Block,
  type BlockEntity,
  type BlockIndex,
  type BlockSize,
  filterOf,
  historyKey,
  keyDigest,
  OLD_KEY,
  OUTCOMES,
  type RecordedOutcome,
  RUN,
} from './format.js'

export interface RecorderOptions {
  /** The pipeline's, in the store. */
  readonly prefix: string
  readonly reader: string
  readonly salt: string
  isOn(): boolean
  /** The result is another object whenever the masks have changed. */
  masks(): unknown
  /** A column of this entity's key is masked. */
  isMasked(entity: string, columns: readonly string[]): boolean
  /** There is something new to save. */
  grown(): void
}

/** What is known of a change's delivery. A job is one. */
export interface Finished {
  readonly change: Pick<Change, 'op' | 'position' | 'before' | 'after'>
  readonly readAt: number
  readonly tries: number
  readonly status: number | undefined
}

interface Keyed {
  readonly id: string
  readonly key: readonly string[]
  textOf(row: Row): string | undefined
  /** The last block that has rows of it, and its place there. */
  block: OpenBlock | undefined
  place: number
  masks: unknown
}

interface OpenBlock extends Block {
  readonly id: string
  readonly entities: BlockEntity[]
  readonly keys: (string | null)[]
  readonly positions: Position[]
  readonly ops: number[]
  readonly runs: number[]
  lastAt: number
  savedRows: number
}

interface StoredBlock {
  readonly entries: StoreEntry[]
  readonly bytes: number
}

/** A block with fewer rows is written again by the next checkpoint, so that a slow lane makes few blocks. */
const MIN_ROWS = 500
/** A full block is encoded at once, so that its strings die young and cost the collector little. */
const MAX_ROWS = 2000
const MAX_OPEN_MS = 300_000
/** While the store can't be written, older blocks are given up. */
const MAX_UNSAVED_BLOCKS = 500
/** Roughly what a block's three keys and the rest of its index take. */
const PARTS_BYTES = 400

/** Gathers what becomes of a lane's changes in memory, for the lane to store in the same write as its checkpoint. */
export class HistoryRecorder {
  readonly #entities = new Map<string, Keyed>()
  readonly #nonce = randomBytes(4).toString('hex')
  #open: OpenBlock | undefined
  /** Full blocks that wait for the next checkpoint. */
  #closed: StoredBlock[] = []
  #blocks = 0
  #isAnnounced = false

  constructor(private readonly options: RecorderOptions) {}

  /** Call it for each entity before a session runs. */
  keyBy(id: string, columns: readonly KeyColumn[]): void {
    const key = columns.map(({ name }) => name)
    this.#entities.set(id, { id, key, textOf: keyTextOf(columns), block: undefined, place: 0, masks: undefined })
  }

  /** It runs for every row, so it allocates next to nothing. */
  record(entity: string, outcome: RecordedOutcome, { change, readAt, tries, status = 0 }: Finished, at: number): void {
    const keyed = this.#entities.get(entity)
    if (!keyed || !this.options.isOn()) return
    const block = this.#openBlock(at)
    const masks = this.options.masks()
    if (keyed.block !== block || keyed.masks !== masks) {
      const { id, key } = keyed
      keyed.block = block
      keyed.masks = masks
      keyed.place = block.entities.push({ id, key, hashed: this.options.isMasked(id, key) }) - 1
    }
    const { op, position, before, after } = change
    const key = keyed.textOf(after ?? before ?? {})
    const oldKey = before && after && keyed.textOf(before)
    this.#add(block, keyed, key, position, op === 'Insert' ? 0 : op === 'Update' ? 1 : 2)
    const hasMoved = oldKey !== undefined && oldKey !== key
    if (hasMoved) this.#add(block, keyed, oldKey, position, OLD_KEY)

    const { runs, start } = block
    const [last, rows, kind] = [runs.length - RUN, hasMoved ? 2 : 1, OUTCOMES.indexOf(outcome)]
    const continues =
      last >= 0 &&
      runs[last + 1] === keyed.place &&
      runs[last + 2] === kind &&
      runs[last + 3] === tries &&
      runs[last + 4] === status &&
      runs[last + 5] === at - start &&
      runs[last + 6] === readAt - start
    if (continues) runs[last] = (runs[last] as number) + rows
    else runs.push(rows, keyed.place, kind, tries, status, (at - start) | 0, readAt - start)
    block.lastAt = at
    if (this.#isAnnounced) return
    this.#isAnnounced = true
    this.options.grown()
  }

  #add(block: OpenBlock, { place }: Keyed, key: string | undefined, position: Position, op: number): void {
    block.keys.push(key === undefined ? null : block.entities[place]?.hashed ? keyDigest(this.options.salt, key) : key)
    block.positions.push(position)
    block.ops.push(op)
  }

  #openBlock(at: number): OpenBlock {
    const last = this.#open
    if (last && last.savedRows < MIN_ROWS && last.keys.length < MAX_ROWS && at - last.start < MAX_OPEN_MS) return last
    if (last && last.keys.length > last.savedRows && this.#closed.push(this.#stored(last)) > MAX_UNSAVED_BLOCKS)
      this.#closed.shift()
    const id = `${String(at).padStart(14, '0')}-${(this.#blocks++).toString(36).padStart(6, '0')}-${this.#nonce}`
    this.#open = { id, start: at, entities: [], keys: [], positions: [], ops: [], runs: [], lastAt: at, savedRows: 0 }
    return this.#open
  }

  /** Has `write` store what is new. After a throw, the next call offers it again. Returns how many bytes that adds at most. */
  async save(write: (entries: StoreEntry[]) => Promise<void>): Promise<number> {
    this.#isAnnounced = false
    const open = this.#open
    const rows = open?.keys.length ?? 0
    const due = [...this.#closed, ...(open && rows > open.savedRows ? [this.#stored(open)] : [])]
    await write(due.flatMap(({ entries }) => entries))
    if (open) open.savedRows = rows
    this.#closed = this.#closed.filter((block) => !due.includes(block))
    return due.reduce((sum, { bytes }) => sum + bytes, 0)
  }

  #stored({ id, start, entities, keys, positions, ops, runs, lastAt }: OpenBlock): StoredBlock {
    const { prefix, reader } = this.options
    let [from, to] = ['', '']
    for (const position of positions) {
      if (position > to) to = position
      if (position !== '' && (from === '' || position < from)) from = position
    }
    const copied = new Set<string>()
    for (let run = 0; run < runs.length; run += RUN)
      if (OUTCOMES[runs[run + 2] as number] === 'copied') copied.add(entities[runs[run + 1] as number]?.id ?? '')
    const block = Buffer.from(JSON.stringify({ start, entities, keys, positions, ops, runs } satisfies Block))
    const index: BlockIndex = { reader, from, to, filter: filterOf(keys), copied: [...copied] }
    const bytes = block.length + index.filter.length + PARTS_BYTES
    const entries: StoreEntry[] = [
      [historyKey(prefix, 'block', id), block],
      [historyKey(prefix, 'index', id), index],
      [historyKey(prefix, 'size', id), [bytes, lastAt] satisfies BlockSize],
    ]
    return { entries, bytes }
  }
}
