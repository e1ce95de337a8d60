import type { Database, Logger } from '../../sdk/index.js'
import { errorMessage, sleep } from '../../sdk/kit/index.js'
import type { Capture } from './capture.js'
import { asSource, readTable, type SqliteTable } from './catalog.js'
import type { Connection, Db } from './connection.js'
import { type Fit, fitOf, refit } from './refit.js'

/** A script that drops the triggers and then a column, in no transaction, would fail if they came back at once. */
const DROPPED_GRACE_MS = 500

/** The table, or why it can't be captured. */
export function capturable(db: Db, name: string): SqliteTable | string {
  const table = readTable(db, name)
  return table?.name === name ? (asSource(table).refusal ?? table) : `main.${name} doesn't exist.`
}

/** Keeps the triggers of a source's tables in step with the file, whether or not a lane is reading. */
export class TriggerKeeper {
  /** By table, the newest position at which its triggers were seen to fit. Only later writes can have been logged in part. */
  readonly #fitAt = new Map<string, number>()
  /** The tables whose triggers fit at one version of the schema. */
  #known = { version: '', fitting: [] as string[] }

  private constructor(
    private readonly connection: Connection,
    private readonly capture: Capture,
    private readonly memory: Database,
    private stamp: number,
  ) {}

  static async open(connection: Connection, capture: Capture, memory: Database): Promise<TriggerKeeper> {
    return new TriggerKeeper(connection, capture, memory, Number(Buffer.from((await memory.get('stamp')) ?? '0')))
  }

  /** Notes that the triggers fitted the table at this position. Any reader's position qualifies, since none is given past a migration. */
  sawFit(name: string, position: number): void {
    if (position > (this.#fitAt.get(name) ?? 0)) this.#fitAt.set(name, position)
  }

  async rememberStamp(stamp: number | undefined): Promise<void> {
    if (stamp === undefined) return
    this.stamp = stamp
    await this.memory.write([['stamp', Buffer.from(String(stamp))]])
  }

  /** Whether the file is older than it was, or than `position`. */
  wentBack(db: Db, position = 0): boolean {
    const stamp = this.capture.stamp(db)
    return stamp !== undefined && (stamp < this.stamp || position > this.capture.head(db))
  }

  /** A restored file would give old positions to new changes, and the cursors would pass over them. */
  async noticeRestore(signal?: AbortSignal, position = 0): Promise<void> {
    if (!(await this.connection.read((db) => this.wentBack(db, position), signal))) return
    await this.connection.write((db) => {
      if (this.wentBack(db, position)) this.capture.markRestored(db, this.stamp, position)
    }, signal)
  }

  /**
   * Runs `task` in a transaction in which the table's triggers fit. `task` gets a text instead if the table can't be captured.
   * With `starts` unset, a table that is not captured is left so.
   */
  async fitted<T>(
    name: string,
    { starts, signal }: { starts: boolean; signal: AbortSignal },
    task: (db: Db, table: SqliteTable | string) => T,
  ): Promise<T> {
    const { connection, capture } = this
    const due = (db: Db, table: SqliteTable | string): Fit | undefined => {
      const fit = typeof table === 'string' ? undefined : fitOf(db, capture, table)
      return fit === 'fits' || (fit === 'absent' && !starts) ? undefined : fit
    }
    const found = await connection.read((db) => {
      const table = capturable(db, name)
      return due(db, table) ?? { result: task(db, table) }
    }, signal)
    if (typeof found !== 'string') return found.result
    if (found === 'dropped') await sleep(DROPPED_GRACE_MS, signal)
    return connection.write((db) => {
      if (this.wentBack(db)) capture.markRestored(db, this.stamp, 0)
      const table = capturable(db, name)
      if (due(db, table)) refit(db, capture, table as SqliteTable, this.#fitAt.get(name) ?? 0)
      return task(db, table)
    }, signal)
  }

  /** Until `signal` aborts. A lane that is paused or waits for its target would leave the old triggers for as long. */
  async watch(intervalMs: number, log: Logger, signal: AbortSignal): Promise<void> {
    for (await sleep(intervalMs, signal); !signal.aborted; await sleep(intervalMs, signal)) {
      try {
        const unfit = this.connection.exists ? await this.connection.read((db) => this.#unfit(db), signal) : []
        await Promise.all(unfit.map((name) => this.fitted(name, { starts: false, signal }, () => {})))
      } catch (error) {
        // A lane meets the same error, and shows it.
        if (!signal.aborted) log.debug(`The triggers could not be checked: ${errorMessage(error)}`)
      }
    }
  }

  #unfit(db: Db): string[] {
    const { connection, capture } = this
    const version = connection.schemaVersion()
    if (version !== this.#known.version) {
      const tables = [...capture.keptAfter(db).keys()]
        .map((name) => capturable(db, name))
        .filter((table) => typeof table !== 'string')
      const unfit = tables.filter((table) => fitOf(db, capture, table) !== 'fits')
      if (unfit.length > 0) return unfit.map(({ name }) => name)
      this.#known = { version, fitting: tables.map(({ name }) => name) }
    }
    const head = this.#known.fitting.length > 0 ? capture.head(db) : 0
    for (const name of this.#known.fitting) this.sawFit(name, head)
    return []
  }
}
