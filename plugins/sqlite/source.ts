import type { Cursor, Host, Source } from '../../sdk/index.js'
import { sleep } from '../../sdk/kit/index.js'
import { sqlRows } from '../../sdk/sql/index.js'
import { Arrivals } from './arrivals.js'
import { BacklogCounter } from './backlog.js'
import { Capture, uninstall } from './capture.js'
import { nameOf } from './catalog.js'
import { Connection, type Db } from './connection.js'
import { sqliteDialect } from './dialect.js'
import { TriggerKeeper } from './keeper.js'
import { positionOf } from './log.js'
import { reviewOf, stateOf } from './review.js'
import { readPages } from './snapshot.js'
import { streamChanges } from './stream.js'

/** A lane that is reading notices a new definition sooner. */
const MIN_WATCH_MS = 200
const ARRIVALS_MS = 1000

/** With no `upTo`, nothing reads the table any more. */
type Trim = [table: string, after: number, upTo: number | undefined]

export async function openSource(
  { path, pollIntervalMs }: { path: string; pollIntervalMs: number },
  host: Host,
): Promise<Source> {
  const connection = new Connection(path, 'write')
  const capture = new Capture(host.id)
  const backlogs = new BacklogCounter(connection, capture)
  const { rows, destroy } = sqlRows(sqliteDialect(connection), host)
  const memory = await host.database('stamp', 1)
  const keeper = await TriggerKeeper.open(connection, capture, memory)
  const arrivals = await Arrivals.open(memory)
  const closed = new AbortController()
  const watching = keeper.watch(Math.max(pollIntervalMs, MIN_WATCH_MS), host.log, closed.signal)
  /** The furthest cursor when the stamp last grew. */
  let stamped = 0

  const lookAtLog = async (): Promise<void> => {
    if (connection.exists)
      await connection.read((db) => capture.isInstalled(db) && arrivals.saw(capture.head(db)), closed.signal)
  }
  const dating = (async () => {
    for (await sleep(ARRIVALS_MS, closed.signal); !closed.signal.aborted; await sleep(ARRIVALS_MS, closed.signal)) {
      // A lane meets the same error, and shows it.
      await lookAtLog()
        .then(() => arrivals.save())
        .catch(() => {})
    }
  })()

  function dueTrims(db: Db, all: readonly Cursor[]): Trim[] {
    return [...capture.keptAfter(db)].flatMap(([name, after]): Trim[] => {
      const positions = all.filter(({ table }) => nameOf(table) === name).map(({ position }) => Number(position))
      if (positions.length === 0) return [[name, after, undefined]]
      const upTo = Math.min(...positions)
      return upTo > after ? [[name, after, upTo]] : []
    })
  }

  return {
    async anchor(_reader, id, signal) {
      await keeper.noticeRestore(signal)
      return keeper.fitted(nameOf(id), { starts: true, signal }, (db, table) => {
        if (typeof table === 'string') throw new Error(table)
        return positionOf(capture.head(db))
      })
    },

    // It first renews the triggers, as `watch` soon would. That records every migration in the shapes, and moves no reader.
    async review(cursor, signal) {
      const name = nameOf(cursor.table)
      await keeper.noticeRestore(signal, Math.max(Number(cursor.position), stateOf(cursor)?.at ?? 0))
      keeper.sawFit(name, Number(cursor.position))
      return keeper.fitted(name, { starts: true, signal }, (db, table) =>
        typeof table === 'string'
          ? { state: cursor.state ?? '', changes: [], lost: true }
          : reviewOf(cursor, capture.history(db, name), capture.keptAfter(db).get(name) ?? 0),
      )
    },

    snapshot: (table, resumeAt, signal, key) => readPages(connection, capture, table, resumeAt ?? '', signal, key),

    changes: (cursors, signal) => streamChanges({ connection, capture, keeper, pollIntervalMs }, cursors, signal),

    async *peek(cursor, signal) {
      const head = await connection.read((db) => (capture.isInstalled(db) ? capture.head(db) : 0), signal)
      if (cursor.position === '' || head <= Number(cursor.position)) return
      for await (const batch of streamChanges({ connection, capture, keeper, pollIntervalMs }, [cursor], signal)) {
        yield batch
        if (Number(batch.upTo) >= head) return
      }
      throw new Error('the table has been altered since')
    },

    async commit(all) {
      if (!connection.exists) return
      const furthest = Math.max(0, ...all.map(({ position }) => Number(position)))
      arrivals.forget(Math.min(...all.map(({ position }) => Number(position))))
      await keeper.noticeRestore(undefined, furthest)
      for (const { table, position } of all) keeper.sawFit(nameOf(table), Number(position))
      // A paused lane holds up all trims, and a restore must not go unnoticed by the lanes that go on.
      const isDue = (db: Db): boolean =>
        dueTrims(db, all).length > 0 ||
        [...capture.keptAfter(db).values()].some((after) => furthest > Math.max(after, stamped))
      if (!(await connection.read(isDue))) return
      const stamp = await connection.write((db) => {
        if (keeper.wentBack(db, furthest) || !capture.isInstalled(db)) return undefined
        for (const [name, after, upTo] of dueTrims(db, all)) {
          if (upTo === undefined) capture.stop(db, name)
          else capture.trim(db, name, after, upTo)
        }
        return capture.raiseStamp(db)
      })
      stamped = furthest
      await keeper.rememberStamp(stamp)
    },

    async backlog(cursors) {
      // Nothing waits in a file that has yet to be made. What waited in one that has gone is unknown.
      if (!connection.exists) return cursors.map(({ position }) => (position ? {} : { rows: 0 }))
      const counts = await Promise.all(
        cursors.map(({ table, position }) => backlogs.count(nameOf(table), Number(position))),
      )
      await lookAtLog()
      return counts.map(({ rows, oldest }) =>
        oldest === undefined ? { rows } : { rows, oldest: positionOf(oldest), since: arrivals.timeOf(oldest) },
      )
    },

    async destroy() {
      if (connection.exists) await connection.write((db) => uninstall(db, capture.prefix))
      await destroy()
    },

    rows,

    async close() {
      closed.abort()
      await Promise.all([watching, dating])
      await arrivals.save(true).catch(() => {})
      connection.close()
    },
  }
}
