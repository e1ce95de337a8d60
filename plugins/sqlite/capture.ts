import { hash } from 'node:crypto'
import { quoteName } from '../../sdk/sql/index.js'
import type { Db } from './connection.js'
import { parseShape, type ShapeRow, type TableShape } from './shapes.js'
import { sealName, TRIGGER_KINDS, triggerName } from './triggers.js'

export const prefixOf = (agentId: string): string => `_courier_${hash('sha256', agentId).slice(0, 12)}`

/** Drops all that one source has installed. The triggers go first. */
export function uninstall(db: Db, prefix: string): void {
  const sql = `SELECT type, name FROM sqlite_master WHERE name GLOB ? AND type IN ('trigger', 'table', 'view')
    ORDER BY type != 'trigger'`
  for (const [type, name] of db.prepare<[string], [string, string]>(sql).raw().all(`${prefix}_*`)) {
    db.exec(`DROP ${type} ${quoteName(name)}`)
  }
}

/**
 * What one source installs in a database, all under its own prefix. Every method runs inside a transaction.
 *
 *   _log      the changes. AUTOINCREMENT never reuses a number after a trim.
 *   _shapes   each version of a table's columns that the triggers have logged: see TableShape
 *   _tables   each captured table, and the position after which its changes are still in the log
 *   _stamp    a number that grows as the readers go on, to tell a restored copy of the file
 *   _rivals   the rows that a REPLACE may be about to remove: see triggerStatements
 *   _seal_…   a view for each table, which shows whether its triggers were made again: see readInstalled
 */
export class Capture {
  readonly prefix: string

  constructor(agentId: string) {
    this.prefix = prefixOf(agentId)
  }

  isInstalled(db: Db): boolean {
    return db.prepare('SELECT 1 FROM sqlite_master WHERE name = ?').get(`${this.prefix}_tables`) !== undefined
  }

  /** Makes the tables, or brings those of release 0.1.0 up to date. */
  install(db: Db): void {
    const { prefix } = this
    if (!this.isInstalled(db)) {
      uninstall(db, prefix)
      db.exec(`
        CREATE TABLE ${prefix}_log (seq INTEGER PRIMARY KEY AUTOINCREMENT, shape INTEGER, op TEXT);
        CREATE TABLE ${prefix}_shapes (id INTEGER PRIMARY KEY AUTOINCREMENT, tbl TEXT, columns TEXT, details TEXT);
        CREATE TABLE ${prefix}_tables (tbl TEXT PRIMARY KEY, kept_after INTEGER);
        CREATE TABLE ${prefix}_rivals (shape INTEGER);
        CREATE TABLE ${prefix}_stamp AS SELECT ${Date.now()}000 AS stamp`)
      // From the clock in microseconds, so that a log which is made again reuses no position.
      db.prepare('INSERT INTO sqlite_sequence VALUES (?, ?)').run(`${prefix}_log`, BigInt(Date.now()) * 1000n)
    }
    if (this.#width(db, 'shapes') < 4) db.exec(`ALTER TABLE ${prefix}_shapes ADD details TEXT`)
  }

  head(db: Db): number {
    return Number(db.prepare('SELECT seq FROM sqlite_sequence WHERE name = ?').pluck().get(`${this.prefix}_log`))
  }

  /** Returns a position that is past every cursor, and that no change will get. */
  takePosition(db: Db): number {
    db.prepare('UPDATE sqlite_sequence SET seq = seq + 1 WHERE name = ?').run(`${this.prefix}_log`)
    return this.head(db)
  }

  stamp(db: Db): number | undefined {
    return this.isInstalled(db) ? Number(db.prepare(`SELECT stamp FROM ${this.prefix}_stamp`).pluck().get()) : undefined
  }

  raiseStamp(db: Db): number {
    return Number(db.prepare(`UPDATE ${this.prefix}_stamp SET stamp = stamp + 1 RETURNING stamp`).pluck().get())
  }

  /** For a file that has gone back in time: no cursor holds any more, and no position up to `position` may be used again. */
  markRestored(db: Db, stamp: number, position: number): void {
    for (const name of this.keptAfter(db).keys()) this.stop(db, name)
    db.prepare('UPDATE sqlite_sequence SET seq = max(seq, ?, ?) WHERE name = ?').run(
      BigInt(Date.now()) * 1000n,
      BigInt(position),
      `${this.prefix}_log`,
    )
    db.prepare(`UPDATE ${this.prefix}_stamp SET stamp = max(stamp, ?)`).run(BigInt(stamp))
  }

  keptAfter(db: Db): Map<string, number> {
    if (!this.isInstalled(db)) return new Map()
    return new Map(
      db.prepare<[], [string, number]>(`SELECT * FROM ${this.prefix}_tables`).safeIntegers(false).raw().all(),
    )
  }

  /** Captures a table from `position` on, and forgets its earlier changes. */
  keepAfter(db: Db, name: string, position: number): void {
    db.prepare(`REPLACE INTO ${this.prefix}_tables VALUES (?, 0)`).run(name)
    this.trim(db, name, 0, position)
  }

  /** Every shape that a log row of the table may name, oldest first. */
  shapes(db: Db, name: string): TableShape[] {
    if (!this.isInstalled(db)) return []
    const sql = `SELECT * FROM ${this.prefix}_shapes WHERE tbl = ? ORDER BY id`
    return db.prepare<[string], ShapeRow>(sql).safeIntegers(false).raw().all(name).map(parseShape)
  }

  /** The shapes that the table's triggers have had. */
  history(db: Db, name: string): TableShape[] {
    return this.shapes(db, name).filter(({ columnsBefore }) => columnsBefore === undefined)
  }

  /** Stores a shape, gives the log a slot for each of its columns, and returns its id. */
  addShape(db: Db, { table, columns, ...details }: Omit<TableShape, 'id'>): number {
    const { prefix } = this
    for (let slot = this.#width(db, 'rivals') - 1; slot < columns.length; slot++) {
      db.exec(
        `ALTER TABLE ${prefix}_rivals ADD b${slot}; ALTER TABLE ${prefix}_log ADD b${slot}; ALTER TABLE ${prefix}_log ADD a${slot}`,
      )
    }
    const insert = db.prepare(`INSERT INTO ${prefix}_shapes (tbl, columns, details) VALUES (?, ?, ?)`)
    return Number(insert.run(table, JSON.stringify(columns), JSON.stringify(details)).lastInsertRowid)
  }

  /** The triggers' text names their shape, so its `digest` can only be stored now. */
  replaceTriggers(db: Db, name: string, shape: { id: number; digest: string; statements: readonly string[] }): void {
    const { prefix } = this
    this.#dropTriggers(db, name)
    for (const sql of shape.statements) db.exec(sql)
    db.exec(`CREATE VIEW ${quoteName(sealName(prefix, name))} AS SELECT ${shape.id} AS shape`)
    db.prepare(`UPDATE ${prefix}_shapes SET details = json_set(details, '$.digest', ?) WHERE id = ?`).run(
      shape.digest,
      BigInt(shape.id),
    )
  }

  trim(db: Db, name: string, after: number, upTo: number): void {
    const { prefix } = this
    const ofTable = `shape IN (SELECT id FROM ${prefix}_shapes WHERE tbl = ?)`
    db.prepare(`DELETE FROM ${prefix}_log WHERE seq > ? AND seq <= ? AND ${ofTable}`).run(
      BigInt(after),
      BigInt(upTo),
      name,
    )
    db.prepare(`UPDATE ${prefix}_tables SET kept_after = ? WHERE tbl = ?`).run(BigInt(upTo), name)
  }

  stop(db: Db, name: string): void {
    this.#dropTriggers(db, name)
    this.trim(db, name, 0, this.head(db))
    db.prepare(`DELETE FROM ${this.prefix}_tables WHERE tbl = ?`).run(name)
  }

  #width(db: Db, table: string): number {
    return Number(db.prepare('SELECT count(*) FROM pragma_table_info(?)').pluck().get(`${this.prefix}_${table}`))
  }

  #dropTriggers(db: Db, table: string): void {
    const { prefix } = this
    for (const kind of TRIGGER_KINDS) db.exec(`DROP TRIGGER IF EXISTS ${quoteName(triggerName(prefix, kind, table))}`)
    db.exec(`DROP VIEW IF EXISTS ${quoteName(sealName(prefix, table))}`)
    db.prepare(`DELETE FROM ${prefix}_rivals WHERE abs(shape) IN (SELECT id FROM ${prefix}_shapes WHERE tbl = ?)`).run(
      table,
    )
  }
}
