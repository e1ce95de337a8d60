import { setImmediate } from 'node:timers/promises'
import { isDeepStrictEqual } from 'node:util'
import type { ChangeBatch, Cursor } from '../../sdk/index.js'
import { sleep } from '../../sdk/kit/index.js'
import { RESYNC } from '../../sdk/sql/index.js'
import type { Capture } from './capture.js'
import { nameOf } from './catalog.js'
import type { Connection, Db } from './connection.js'
import { capturable, type TriggerKeeper } from './keeper.js'
import { type Followed, LogReader } from './log.js'
import { fitOf } from './refit.js'
import { namesOf, stateOf } from './review.js'
import type { TableShape } from './shapes.js'

export interface StreamOptions {
  readonly connection: Connection
  readonly capture: Capture
  readonly keeper: TriggerKeeper
  readonly pollIntervalMs: number
}

/** Yields the log's changes, and ends once a table's definition differs from the one that the reader knows. */
export async function* streamChanges(
  { connection, capture, keeper, pollIntervalMs }: StreamOptions,
  cursors: readonly Cursor[],
  signal: AbortSignal,
): AsyncGenerator<ChangeBatch> {
  const positions = cursors.map(({ position }) => Number(position))
  let reached = Math.min(...positions)
  await keeper.noticeRestore(signal, Math.max(...positions))
  const followed: Followed[] = []
  /** A review has something to report, but no column has another name, so what waits can be delivered first. */
  let endsAt = Number.POSITIVE_INFINITY
  for (const cursor of cursors) {
    const [name, known] = [nameOf(cursor.table), stateOf(cursor)]
    keeper.sawFit(name, Number(cursor.position))
    const shape = await keeper.fitted(name, { starts: false, signal }, (db, table) => {
      if (typeof table === 'string') throw new Error(table)
      const latest = checkedShape(db, capture, cursor)
      if (known && known.at !== latest.at) endsAt = capture.head(db)
      return latest
    })
    if (known && !isDeepStrictEqual(known.names, namesOf(shape))) return
    followed.push({ shape, from: Number(cursor.position) })
  }

  const stillFits = (db: Db, { shape }: Followed): boolean => {
    const table = capturable(db, shape.table)
    const fits = typeof table !== 'string' && fitOf(db, capture, table) === 'fits'
    return fits && capture.history(db, shape.table).at(-1)?.at === shape.at
  }
  let version = ''
  let log: LogReader | undefined
  while (!signal.aborted) {
    const batch = await connection.read((db) => {
      if (!log || version !== connection.schemaVersion()) {
        if (keeper.wentBack(db, reached) || !followed.every((table) => stillFits(db, table))) return undefined
        version = connection.schemaVersion()
        log = new LogReader(connection, capture, db, followed)
      }
      const head = capture.head(db)
      for (const { shape } of followed) keeper.sawFit(shape.table, head)
      return log.read(db, reached)
    }, signal)
    if (!batch) return keeper.noticeRestore(signal, reached)
    const { changes, upTo, commits, full } = batch
    if (Number(upTo) > reached) yield { changes, upTo, commits }
    reached = Number(upTo)
    if (reached >= endsAt) return
    await (full ? setImmediate() : sleep(pollIntervalMs, signal))
  }
}

/** The table's present shape. Throws unless every change after the cursor is in the log, or a review reports those that aren't. */
function checkedShape(db: Db, capture: Capture, cursor: Cursor): TableShape {
  const [name, position] = [nameOf(cursor.table), Number(cursor.position)]
  const history = capture.history(db, name)
  const keptAfter = capture.keptAfter(db).get(name)
  const passesGap = history.some(({ gap, at }) => gap && at > position)
  if (keptAfter === undefined || (passesGap && (position < keptAfter || !stateOf(cursor)))) {
    throw new Error(
      `Changes to ${cursor.table} were not captured: the table was made again, its triggers were dropped, or the file was replaced or restored. ${RESYNC}`,
    )
  }
  if (position < keptAfter) {
    throw new Error(
      `The change log of ${cursor.table} doesn't hold position ${position} any more, as after a restored backup of the hub. ${RESYNC}`,
    )
  }
  return history.at(-1) as TableShape
}
