/** Tells how old a lane's waiting changes are, and what they are. Only decoding the WAL shows either. */
import type { ChangeBatch, Cursor, Position, TableId } from '../../sdk/index.js'
import { oneAtATime, sleep } from '../../sdk/kit/index.js'
import type { Sessions } from '../../sdk/kit/postgres.js'
import { readTablesById } from './catalog.js'
import { Decoder } from './decoder.js'
import { oldest, positionAt } from './lsn.js'
import { type Message, parseMessage, timeAt } from './pgoutput.js'
import type { Slots } from './slots.js'
import { Types } from './types.js'
import { Watch } from './watch.js'

/** One table's changes up to `last` were committed within `SPAN_MS` from `at`. */
interface CommitSpan {
  readonly at: number
  last: Position
}

const SPAN_MS = 1000
/** A scan of the WAL ends with the transaction that passes this many messages. */
const MAX_MESSAGES = 200_000
const MAX_PEEKED_BYTES = 32 << 20
/** A scan costs the server much, so the next one waits this many times as long as the last one took. */
const REST = 20
/** A status request waits this long for a scan. If that is too short, a later request gets the result. */
const PATIENCE_MS = 2000

const MESSAGES = `pg_logical_slot_peek_binary_changes($1, NULL, ${MAX_MESSAGES}, 'proto_version', '1', 'publication_names', $2) WITH ORDINALITY`

/** For each table, the start of the Begin message of its first transaction after its cursor, or of the last one if the scan was cut short. */
const FIRST_COMMITS = `WITH message AS MATERIALIZED (
    SELECT chr(get_byte(data, 0)) AS kind, xid::text, substr(data, 2, 16) AS start FROM ${MESSAGES}),
  commits AS (SELECT xid, encode(start, 'hex') COLLATE "C" AS start FROM message WHERE kind = 'B'),
  written AS (SELECT DISTINCT xid, substr(start, 1, 4) AS relation FROM message WHERE kind IN ('I', 'U', 'D'))
  SELECT coalesce(min(start) FILTER (WHERE left(start, 16) >= after), (SELECT max(start) FROM commits HAVING (SELECT count(*) FROM message) >= ${MAX_MESSAGES}))
  FROM unnest($3::oid[], $4::text[]) WITH ORDINALITY AS wanted (id, after, place)
  LEFT JOIN (written JOIN commits USING (xid)) ON relation = oidsend(id) GROUP BY place ORDER BY place`

/** Another table's change counts for the positions, but its values are not needed. */
const TABLE_MESSAGES = `SELECT encode(data, 'hex') FROM (
    SELECT *, sum(length(data)) OVER (ORDER BY ordinality) - length(data) AS before FROM (
      SELECT ordinality, CASE WHEN chr(get_byte(data, 0)) IN ('I', 'U', 'D') AND substr(data, 2, 4) <> oidsend($3) THEN '' ELSE data END AS data
      FROM ${MESSAGES}) kept) counted
  WHERE before <= ${MAX_PEEKED_BYTES} ORDER BY ordinality`

const OTHER_ROW: Message = { tag: 'row', op: 'Insert', oid: 0, keyOnly: false }

export class WaitingChanges {
  /** By reader and table, oldest first. */
  readonly #spans = new Map<string, Map<TableId, CommitSpan[]>>()
  readonly #scans = new Map<string, { readonly done: Promise<void>; nextAt: number }>()
  /** Each scan takes a slot, of which a server may have only one to spare. */
  readonly #mutex = oneAtATime()
  readonly #closed = new AbortController()

  constructor(
    private readonly sessions: Sessions,
    private readonly slots: Slots,
  ) {}

  /** Takes each change that a lane's stream decodes, with the time of its commit. */
  met(reader: string, table: TableId, position: Position, at: number): void {
    const spans = this.#spansOf(reader, table)
    const last = spans[spans.length - 1]
    if (last && position <= last.last) return
    if (last && at - last.at < SPAN_MS) last.last = position
    else spans.push({ at, last: position })
  }

  #spansOf(reader: string, table: TableId): CommitSpan[] {
    let tables = this.#spans.get(reader)
    if (!tables) {
      tables = new Map()
      this.#spans.set(reader, tables)
    }
    let spans = tables.get(table)
    if (!spans) {
      spans = []
      tables.set(table, spans)
    }
    return spans
  }

  /** Forgets the changes that the saved cursors have passed. */
  forget(cursors: readonly Cursor[]): void {
    for (const { reader, table, position } of cursors) {
      const spans = this.#spansOf(reader, table)
      while (spans[0] && spans[0].last <= position) spans.shift()
    }
  }

  /** When the first change after the cursor was committed, if a stream or a scan has seen it. */
  since({ reader, table, position }: Cursor): number | undefined {
    return this.#spansOf(reader, table).find(({ last }) => last > position)?.at
  }

  /** As `since`, for one lane's cursors, after a scan of the WAL. Throws if that fails or takes long. */
  async lookUp(cursors: readonly Cursor[]): Promise<(number | undefined)[]> {
    const open = cursors.filter((cursor) => cursor.position !== '' && this.since(cursor) === undefined)
    const reader = cursors[0]?.reader ?? ''
    let scan = this.#scans.get(reader)
    if (open.length > 0 && (!scan || performance.now() >= scan.nextAt)) {
      const started = performance.now()
      const next = { done: this.#mutex(() => this.#scan(reader, open)), nextAt: Number.POSITIVE_INFINITY }
      const rest = (): number => (next.nextAt = performance.now() + REST * (performance.now() - started))
      next.done.then(rest, rest)
      this.#scans.set(reader, next)
      scan = next
    }
    const waited = new AbortController()
    const late = sleep(PATIENCE_MS, waited.signal).then(
      () => waited.signal.aborted || Promise.reject(new Error('The WAL is still being read.')),
    )
    await Promise.race([open.length > 0 && scan?.done, late]).finally(() => waited.abort())
    return cursors.map((cursor) => this.since(cursor))
  }

  #scan(reader: string, cursors: readonly Cursor[]): Promise<void> {
    const { signal } = this.#closed
    return this.sessions.use(async (session) => {
      const tables = await readTablesById(
        session,
        cursors.map(({ table }) => table),
      )
      const wanted = [
        cursors.map(({ table }) => tables.get(table)?.oid ?? 0),
        cursors.map(({ position }) => position.slice(0, 16)),
      ]
      const found = await this.slots.withCopy(session, reader, oldest(cursors), (...names) =>
        session.query(FIRST_COMMITS, [...names, ...wanted], signal),
      )
      for (const [index, { table }] of cursors.entries()) {
        const [start] = found?.rows[index] ?? []
        // It stands for the whole transaction, which the lane may have begun.
        if (start)
          this.met(reader, table, positionAt(start.slice(0, 16), 2 ** 32), timeAt(Buffer.from(start, 'hex'), 8))
      }
    }, signal)
  }

  /** Yields the first waiting changes of a table, and throws if there are more. */
  async *peek(cursor: Cursor, signal: AbortSignal): AsyncGenerator<ChangeBatch> {
    if (cursor.position === '') return
    const { sessions, slots } = this
    const { decoder, rows } = await this.#mutex(() =>
      sessions.use(async (session) => {
        const { followed } = await Watch.start(sessions, session, slots.nameFor(cursor.reader), [cursor])
        const decoder = new Decoder(followed, await Types.read(session))
        const found = await slots.withCopy(session, cursor.reader, cursor.position, (...names) =>
          session.query(TABLE_MESSAGES, [...names, ...followed.keys()], signal),
        )
        return { decoder, rows: found?.rows ?? [] }
      }, signal),
    )
    let bytes = 0
    for (const [hex] of rows) {
      const data = Buffer.from(hex ?? '', 'hex')
      const message = data.length === 0 ? OTHER_ROW : parseMessage(data, 0, data.length)
      if (message) decoder.take(message)
      bytes += data.length
    }
    yield decoder.batch()
    if (rows.length >= MAX_MESSAGES || bytes > MAX_PEEKED_BYTES)
      throw new Error('only the oldest part of the WAL is read')
  }

  close(): Promise<void> {
    this.#closed.abort()
    return this.#mutex(async () => {})
  }
}
