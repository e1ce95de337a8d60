import { setImmediate } from 'node:timers/promises'
import type { ChangeBatch, Cursor, Position, TableId } from '../../sdk/index.js'
import { sleep } from '../../sdk/kit/index.js'
import type { Sessions } from '../../sdk/kit/postgres.js'
import { Completer } from './complete.js'
import { collectBefore } from './copy-out.js'
import { Decoder, TRUNCATED } from './decoder.js'
import { lsnOf, oldest } from './lsn.js'
import type { MessageOf } from './pgoutput.js'
import type { Followed } from './relation.js'
import { eventsIn, Replication } from './replication.js'
import type { Slots } from './slots.js'
import { Types } from './types.js'
import { NEEDS_REVIEW, Watch } from './watch.js'

export interface StreamOptions {
  readonly sessions: Sessions
  readonly slots: Slots
  readonly checkIntervalMs: number
  /** The stream adds the OID of each partition in which it sees a change. */
  readonly written: Set<number>
  /** The LSN before which the lane's saved cursors need nothing. */
  confirmed(): bigint
  truncated(table: TableId): void
  /** Gets each change, with the time of its commit. */
  met?(table: TableId, position: Position, committedAt: number): void
}

const TURN_BYTES = 16 << 10
/** A batch with missing columns waits for the end of its transaction, which proves more about them, up to this size. */
const HELD_BYTES = 1 << 20

export async function* streamChanges(
  options: StreamOptions,
  cursors: readonly Cursor[],
  signal: AbortSignal,
): AsyncGenerator<ChangeBatch> {
  const { sessions, slots } = options
  const slot = slots.nameFor(cursors[0]?.reader ?? '')
  const { watch, types } = await sessions.use(async (session) => {
    const watch = await Watch.start(sessions, session, slot, cursors)
    await slots.claim(session, cursors)
    return { watch, types: await Types.read(session) }
  }, signal)
  const replication = await Replication.start(
    sessions.settings,
    slot,
    lsnOf(oldest(cursors)),
    options.confirmed,
    signal,
  )
  const ended = new AbortController()
  const decoder = new Decoder(watch.followed, types, options.met)
  const completer = new Completer(sessions, signal)
  /** A table that changes all the time must not end every stream before it has given anything. */
  let hasProgressed = false

  // Apart from the reader, which a target may stall: a server that is shutting down waits for this connection to end.
  const watching = (async () => {
    for (;;) {
      await sleep(options.checkIntervalMs, ended.signal)
      watch.compare(await watch.read(ended.signal), hasProgressed)
    }
  })().catch((error) => replication.fail(error))

  /** The last Relation message, until the change that follows it. If their OIDs differ, it describes that change's partition. */
  let described: MessageOf<'relation'> | undefined
  /** The tables that were described since the catalog was last read, and the transactions in which they were. */
  const unchecked = { tables: new Set<Followed>(), xids: new Set<number>() }
  /** Each table's last description in these chunks. It is sent again for each partition, and after each ANALYZE. */
  const noted = new Map<number, string>()
  try {
    watch.compare(watch.first)
    for (let bytes = 0; !signal.aborted; ) {
      const chunks = await replication.next(signal)
      // A description that doesn't fit the last review may also be why the chunks can't be decoded.
      await decode(chunks).finally(check)
      for (const { length } of chunks) bytes += length
      const waits = decoder.incomplete.length > 0 && decoder.xid !== undefined && bytes < HELD_BYTES
      if (!decoder.hasNews || waits) continue
      bytes = 0
      const batch = decoder.batch()
      for (const { table, cause } of batch.silent ?? []) if (cause === TRUNCATED.cause) options.truncated(table)
      const incomplete = decoder.incomplete.splice(0)
      for await (const part of incomplete.length > 0 ? completed(batch, incomplete) : [batch]) {
        hasProgressed = true
        yield part
      }
    }
  } catch (error) {
    if (error !== NEEDS_REVIEW) throw error
  } finally {
    ended.abort()
    await watching
  }

  async function decode(chunks: readonly Buffer[]): Promise<void> {
    noted.clear()
    for (const chunk of chunks) {
      collectBefore(chunk.length, 1)
      for (const event of eventsIn(chunk)) {
        if (event.tag === 'relation') {
          described = event
          note(event)
        } else if (described && event.tag !== 'caughtUp') {
          if (event.tag === 'row' && event.oid !== described.oid) await meet(event.oid, described)
          described = undefined
        }
        decoder.take(event)
      }
      // A write that is under way gets its turns meanwhile, or its server would sit idle.
      if (chunk.length > TURN_BYTES) await setImmediate()
    }
  }

  function note({ oid, columns }: MessageOf<'relation'>): void {
    const text = JSON.stringify(columns)
    const followed = watch.followed.get(oid)
    if (!followed || noted.get(oid) === text) return
    noted.set(oid, text)
    unchecked.tables.add(followed)
    if (decoder.xid !== undefined) unchecked.xids.add(decoder.xid)
  }

  /** A description may be newer than the last review, and then the changes after it must not be given. One read checks them all. */
  async function check(): Promise<void> {
    if (unchecked.tables.size === 0) return
    const [tables, xids] = [[...unchecked.tables], [...unchecked.xids]]
    unchecked.tables.clear()
    unchecked.xids.clear()
    watch.compare(await watch.read(signal, xids, tables), false, tables)
  }

  async function meet(root: number, partition: MessageOf<'relation'>): Promise<void> {
    const followed = watch.followed.get(root)
    if (!followed) return
    await check()
    options.written.add(partition.oid)
    if (!partition.full) decoder.distrustOldRows(root, watch.first.position)
    const position = decoder.next
    const loss = await watch.meet(followed, partition, { position, xid: decoder.xid }, signal)
    if (loss) decoder.report(followed, loss, position)
  }

  async function* completed(...work: Parameters<Completer['complete']>): AsyncGenerator<ChangeBatch> {
    try {
      yield* completer.complete(...work)
    } catch (error) {
      // A migration that has not been noticed yet may have taken a column away.
      watch.compare(await watch.read(signal))
      throw error
    }
  }
}
