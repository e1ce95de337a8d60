import { setImmediate } from 'node:timers/promises'
import type { Capture } from './capture.js'
import type { Connection, Db } from './connection.js'
import { PLACEHOLDER } from './triggers.js'

/** One table's changes in a stretch of the log. */
interface Block {
  readonly after: number
  readonly upTo: number
  readonly rows: number
  readonly oldest: number | null
}

/** The log rows in a block, and so about the most that one turn of the event loop reads. */
const BLOCK_ROWS = 4096

/**
 * Counts what waits in the change log. Lag is asked for every second, and counting blocks the listeners. But the log
 * only grows at its end, so each block of it is counted once.
 */
export class BacklogCounter {
  readonly #blocks = new Map<string, Block[]>()

  constructor(
    private readonly connection: Connection,
    private readonly capture: Capture,
  ) {}

  async count(table: string, position: number): Promise<{ rows: number; oldest: number | undefined }> {
    for (; ; await setImmediate()) {
      const blocks = await this.connection.read((db) => this.#blocksAfter(db, table, position))
      if (!blocks) continue
      const rows = blocks.reduce((sum, block) => sum + block.rows, 0)
      return { rows, oldest: blocks.find((block) => block.rows > 0)?.oldest ?? undefined }
    }
  }

  /** Undefined if it has only counted one more block, and must be asked again. */
  #blocksAfter(db: Db, table: string, position: number): Block[] | undefined {
    const { capture, connection } = this
    const kept = capture.keptAfter(db).get(table)
    if (kept === undefined) return []
    const head = capture.head(db)
    const known = (this.#blocks.get(table) ?? []).filter(({ after, upTo }) => after >= kept && upTo <= head)
    this.#blocks.set(table, known)

    const counted = known.at(-1)?.upTo ?? kept
    const sql = `SELECT seq FROM ${capture.prefix}_log WHERE seq > ? ORDER BY seq LIMIT 1 OFFSET ${BLOCK_ROWS - 1}`
    const next = connection.statement(sql).pluck().get(BigInt(counted))
    if (next !== undefined) return void known.push(this.#read(table, counted, Number(next)))

    const from = Math.max(position, kept)
    const whole = known.filter(({ after }) => after >= from)
    if (!whole[0]) return [this.#read(table, from, head)]
    return [this.#read(table, from, whole[0].after), ...whole, this.#read(table, counted, head)]
  }

  #read(table: string, after: number, upTo: number): Block {
    const { prefix } = this.capture
    const sql = `SELECT count(*), min(seq) FROM ${prefix}_log WHERE seq > ? AND seq <= ? AND op != '${PLACEHOLDER}'
      AND shape IN (SELECT id FROM ${prefix}_shapes WHERE tbl = ?)`
    const statement = this.connection.statement(sql).safeIntegers(false).raw()
    const [rows, oldest] = statement.get(BigInt(after), BigInt(upTo), table) as [number, number | null]
    return { after, upTo, rows, oldest }
  }
}
