import { hash } from 'node:crypto'
import { type Cursor, type Position, tableId } from '../../sdk/index.js'
import { errorCode, NEVER, sleep } from '../../sdk/kit/index.js'
import type { Session } from '../../sdk/kit/postgres.js'
import { RESYNC } from '../../sdk/sql/index.js'
import { asSource, readTablesById } from './catalog.js'
import { lsnOf, lsnText, oldest, parseLsn } from './lsn.js'
import { openTransactions, untilEnded } from './open-transactions.js'
import { publish, readPublication, serverVersion } from './publication.js'

const POLL_MS = 50
/** Creating a slot waits for the transactions that are open, which may take long. */
const PATIENCE_MS = 2 ** 31 - 1

/**
 * What a source installs: for each lane, a slot and a publication of the same name. With one publication for
 * all, one lane's resync would hide from the others that a table had dropped out of it.
 */
export class Slots {
  readonly prefix: string

  constructor(agentId: string) {
    this.prefix = `courier_${hash('sha256', agentId).slice(0, 12)}_`
  }

  nameFor(reader: string): string {
    return `${this.prefix}${hash('sha256', reader).slice(0, 8)}_${reader
      .toLowerCase()
      .replace(/[^a-z0-9]+/g, '_')
      .slice(0, 30)}`
  }

  /**
   * Publishes a table for a lane, and returns an LSN before which every commit is visible, and after which every one is streamed.
   * It leaves a slot and a publication that work as they are, so the lane may be streaming.
   */
  async anchor(session: Session, reader: string, id: string, signal: AbortSignal): Promise<bigint> {
    const name = this.nameFor(reader)
    const table = (await readTablesById(session, [id])).get(id)
    const refusal = table ? asSource(table).refusal : `${id} doesn't exist.`
    if (!table || refusal) throw new Error(refusal)
    if ((await session.value('SHOW wal_level')) !== 'logical') throw new Error(WAL_LEVEL)

    // A slot that is older than its publication can't be read, and one that is lost can't either.
    if (!(await readPublication(session, name)) || (await this.#state(session, name))?.lost)
      await dropSlot(session, name)
    await publish(session, name, table)
    if (!(await this.#state(session, name))) {
      // A failover slot is kept up to date on the standbys that ask for that.
      const failover = (await serverVersion(session)) >= 17 ? ', failover => true' : ''
      await session.within(
        signal,
        () => session.client.query(`SELECT pg_create_logical_replication_slot('${name}', 'pgoutput'${failover})`),
        PATIENCE_MS,
      )
    }
    const anchor = parseLsn(await session.value('SELECT pg_current_wal_lsn()'))
    // A transaction that wrote the table before it was published would be in neither snapshot nor stream.
    await untilEnded(session, await openTransactions(session), signal)
    return anchor
  }

  /** Reads a lane's slot. Returns a function that says why it no longer holds the changes after a position, if it doesn't. */
  async lossCheck(session: Session, reader: string): Promise<(position: Position) => string | undefined> {
    const name = this.nameFor(reader)
    const state = await this.#state(session, name)
    const end = parseLsn(await session.value('SELECT pg_current_wal_insert_lsn()'))
    return (position) => {
      if (!state || state.lost)
        return `The replication slot ${name} is ${state ? 'invalidated' : 'gone'}, and with it the changes.`
      const from = lsnOf(position)
      // The server would skip ahead with no error.
      return state.confirmed > from || from > end
        ? `The slot ${name} is at ${lsnText(state.confirmed)} and the lane at ${lsnText(from)}, as after a restored backup.`
        : undefined
    }
  }

  /** Frees a lane's slot for its stream. Throws if the slot has lost changes. */
  async claim(session: Session, cursors: readonly Cursor[]): Promise<void> {
    const reader = cursors[0]?.reader ?? ''
    const loss = (await this.lossCheck(session, reader))(oldest(cursors))
    if (loss) throw new Error(`${loss} ${RESYNC}`)
    await evict(session, this.nameFor(reader))
  }

  /** Removes the slots, publications and published tables that no cursor needs. A temporary slot, from `withCopy`, goes by itself. */
  async prune(session: Session, cursors: readonly Cursor[]): Promise<void> {
    const sql = `SELECT slot_name::text FROM pg_replication_slots WHERE starts_with(slot_name, $1) AND database = current_database() AND NOT temporary
      UNION SELECT pubname FROM pg_publication WHERE starts_with(pubname, $1)`
    for (const name of (await session.query(sql, [this.prefix])).rows.map(String)) {
      const needed = cursors.filter(({ reader }) => this.nameFor(reader) === name).map(({ table }) => table)
      if (needed.length === 0) {
        await dropSlot(session, name)
        await session.query(`DROP PUBLICATION IF EXISTS ${name}`)
        continue
      }
      const members = `SELECT nspname, relname, prrelid::regclass FROM pg_publication_rel JOIN pg_publication p ON p.oid = prpubid
        JOIN pg_class c ON c.oid = prrelid JOIN pg_namespace n ON n.oid = relnamespace WHERE pubname = $1`
      for (const [schema, table, quoted] of (await session.query(members, [name])).rows) {
        if (needed.includes(tableId({ schema: String(schema), name: String(table) }))) continue
        await session.query(`ALTER PUBLICATION ${name} DROP TABLE ONLY ${quoted}`)
      }
    }
  }

  /** Counts the changes after a cursor by decoding them. */
  async count(session: Session, { reader, table: id, position }: Cursor): Promise<number> {
    const table = (await readTablesById(session, [id])).get(id)
    const sql = `SELECT count(*) FROM pg_logical_slot_peek_binary_changes($1, NULL, NULL, 'proto_version', '1', 'publication_names', $2)
      WHERE chr(get_byte(data, 0)) IN ('I', 'U', 'D') AND substr(data, 2, 4) = oidsend($3)`
    const count = (...names: string[]): Promise<unknown> => session.value(sql, [...names, table?.oid])
    return Number((table && (await this.withCopy(session, reader, position, count))) ?? 0)
  }

  /** Runs `task` on a temporary copy of a lane's slot that stands at `position`. Undefined if the lane has no slot. */
  async withCopy<T>(
    session: Session,
    reader: string,
    position: string,
    task: (copy: string, publication: string) => Promise<T>,
  ): Promise<T | undefined> {
    const name = this.nameFor(reader)
    const state = await this.#state(session, name)
    if (!state) return undefined
    const copy = `${this.prefix}copy${await session.value('SELECT pg_backend_pid()')}`
    await session.query('SELECT pg_copy_logical_replication_slot($1, $2, true)', [name, copy])
    try {
      // The lane may have moved its slot on meanwhile.
      if (lsnOf(position) > ((await this.#state(session, copy)) ?? state).confirmed)
        await session.query('SELECT pg_replication_slot_advance($1, $2)', [copy, lsnText(lsnOf(position))])
      return await task(copy, name)
    } finally {
      if (!session.broken) await dropSlot(session, copy)
    }
  }

  async #state(session: Session, name: string): Promise<{ confirmed: bigint; lost: boolean } | undefined> {
    const sql = 'SELECT confirmed_flush_lsn, wal_status FROM pg_replication_slots WHERE slot_name = $1'
    const [found] = (await session.query(sql, [name])).rows
    // One with no position yet is still being created, by a call that was cut off.
    return found && { confirmed: parseLsn(found[0]), lost: found[1] === 'lost' || found[0] === null }
  }
}

export const WAL_LEVEL =
  "The server's wal_level is not logical. Run ALTER SYSTEM SET wal_level = logical; and restart it."

/** Ends the connection that holds one of this source's slots. It is an earlier one of ours, whose loss the server hasn't noticed. */
async function evict(session: Session, name: string): Promise<void> {
  const sql =
    'SELECT pg_terminate_backend(active_pid) FROM pg_replication_slots WHERE slot_name = $1 AND active_pid <> pg_backend_pid()'
  for (let tries = 0; tries < 100 && (await session.query(sql, [name])).rows.length > 0; tries++) {
    await sleep(POLL_MS, NEVER)
  }
}

async function dropSlot(session: Session, name: string): Promise<void> {
  await evict(session, name)
  await session
    .query('SELECT pg_drop_replication_slot($1)', [name])
    .catch((error) => errorCode(error) === '42704' || Promise.reject(error))
}
