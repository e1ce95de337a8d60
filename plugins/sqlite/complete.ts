import { quoteName } from '../../sdk/sql/index.js'
import type { Capture } from './capture.js'
import type { Db } from './connection.js'
import type { Layout, ShapeColumn, TableShape } from './shapes.js'

/** The application waits for the lock meanwhile, so more than this is left to a repair. */
const MAX_ROWS = 50_000
const MAX_BYTES = 64 << 20

/** The Inserts and Updates that were logged since the triggers last fitted the table, and that may lack an added column. */
export class UnfitWrites {
  readonly #rows: string

  constructor(
    private readonly db: Db,
    private readonly capture: Capture,
    private readonly shape: TableShape,
    fitAt: number,
  ) {
    this.#rows = `${capture.prefix}_log WHERE seq > ${fitAt} AND shape = ${shape.id} AND op IN ('Insert', 'Update')`
  }

  get any(): boolean {
    return this.db.prepare(`SELECT 1 FROM ${this.#rows} LIMIT 1`).get() !== undefined
  }

  /**
   * Copies the values of added columns from the table into the last log row of each key. No write of that row has come since,
   * so the result is a state that it had. Earlier log rows stay without them. Returns false if it can't, and changes nothing.
   */
  complete({ columns, key }: Layout, added: readonly ShapeColumn[]): boolean {
    const { db, capture, shape } = this
    const keyParts = key.map((id) => ({
      slot: `a${shape.columns.findIndex((column) => column.id === id)}`,
      column: `live.${quoteName(columns.find((column) => column.id === id)?.name ?? '')}`,
    }))
    const slots = keyParts.map(({ slot }) => slot)
    const bytes = shape.columns.map((_, slot) => `total(octet_length(a${slot})) + total(octet_length(b${slot}))`)
    const valuesOf = (sql: string): unknown[] => db.prepare(sql).safeIntegers(false).raw().get() as unknown[]
    if (valuesOf(`SELECT 1 FROM ${this.#rows} LIMIT 1 OFFSET ${MAX_ROWS}`)) return false
    // SQLite lets a primary key hold NULL, and such a key may name several rows.
    const [nulls, ...sizes] = valuesOf(
      `SELECT total(${slots.map((slot) => `${slot} IS NULL`).join(' OR ')}), ${bytes} FROM ${this.#rows}`,
    ) as number[]
    if (nulls || sizes.reduce((sum, size) => sum + size, 0) > MAX_BYTES) return false

    const width = shape.columns.length
    const completed = capture.addShape(db, {
      table: shape.table,
      at: shape.at,
      columns: [...shape.columns, ...added],
      columnsBefore: width,
    })
    // The first comparison uses the key's index, and the second tells `a` from `A` under NOCASE.
    const sameKey = keyParts.map(
      ({ slot, column }) => `${column} = log.${slot} AND ${column} = log.${slot} COLLATE BINARY`,
    )
    const live = `${quoteName(shape.table)} AS live WHERE ${sameKey.join(' AND ')}`
    db.exec(`UPDATE ${capture.prefix}_log AS log SET shape = ${completed},
        (${added.map((_, index) => `a${width + index}`)}) = (SELECT ${added.map(({ name }) => `live.${quoteName(name)}`)} FROM ${live})
      WHERE seq IN (SELECT max(seq) FROM ${this.#rows} GROUP BY ${slots}) AND EXISTS (SELECT 1 FROM ${live})`)
    return true
  }
}
