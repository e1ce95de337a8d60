import { sleep } from '../../sdk/kit/index.js'
import type { Session } from '../../sdk/kit/postgres.js'

const MAX_POLL_MS = 50

const OPEN_TRANSACTIONS = `SELECT backend_xid::text FROM pg_stat_activity WHERE datname = current_database() AND backend_xid IS NOT NULL
  UNION SELECT transaction::text FROM pg_prepared_xacts WHERE database = current_database()`

/** The ids of this database's transactions that have written, and have not ended. */
export const openTransactions = async (session: Session): Promise<unknown[]> =>
  (await session.query(OPEN_TRANSACTIONS)).rows.flat()

/** Waits until these transactions have ended, and so are visible. */
export async function untilEnded(session: Session, xids: readonly unknown[], signal: AbortSignal): Promise<void> {
  const sql = `SELECT 1 FROM (${OPEN_TRANSACTIONS}) open (xid) WHERE xid = ANY ($1) LIMIT 1`
  for (let waitMs = 1; await session.value(sql, [xids]); waitMs = Math.min(2 * waitMs, MAX_POLL_MS)) {
    await sleep(waitMs, signal)
    signal.throwIfAborted()
  }
}
