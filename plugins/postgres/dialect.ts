import { allEnded } from '../../sdk/kit/index.js'
import { isStalePlan, type Sessions } from '../../sdk/kit/postgres.js'
import type { Dialect, TransactionOptions } from '../../sdk/sql/index.js'
import { columnType, type PgColumn } from './catalog.js'
import { classified } from './failures.js'
import { identifierOf, mergesKeys } from './keys.js'
import { lanePrefix, transactionOn } from './transaction.js'
import { decoderOf, encoderOf, isVerbatim } from './values.js'

const BEGIN = 'BEGIN ISOLATION LEVEL READ COMMITTED'

/** Two lanes may come to create the same thing, and a node may freeze while it has the lock. */
const DEFINE = `${BEGIN}; SET LOCAL idle_in_transaction_session_timeout = '5s'; SELECT pg_advisory_xact_lock(hashtext('_courier_positions'))`

/** Deferrable keys are checked at the transaction's end. */
const WRITE = `${BEGIN}; SET CONSTRAINTS ALL DEFERRED`

/** For a batch of a few thousand keys the planner would often read the whole table, which takes several times as long. */
const BY_KEY = 'SET LOCAL enable_seqscan = off; SET LOCAL enable_hashjoin = off; SET LOCAL enable_mergejoin = off'

/** Each is a column of one SELECT, which changes a setting for the transaction only if it must. The role takes a privilege. */
const setIf = (name: string, condition: string, value: string): string =>
  `CASE WHEN current_setting('${name}') ${condition} THEN set_config('${name}', '${value}', true) END`
/** Whatever the server's default, a commit is on disk before it returns. */
const DURABLE = setIf('synchronous_commit', "= 'off'", 'on')
const ROLES = {
  replica: setIf('session_replication_role', "<> 'replica'", 'replica'),
  application: setIf('session_replication_role', "= 'replica'", 'origin'),
}

/** A few requests that wait for one locked row would otherwise take all the connections for as long as they may. */
const FOR_REQUEST = "SET LOCAL lock_timeout = '5s'"

function beginSql(agent: string, { purpose, as, byKey, context }: TransactionOptions): string {
  if (purpose === 'define') return DEFINE
  const name =
    context?.epoch === undefined
      ? []
      : `SET LOCAL application_name = '${lanePrefix(agent, context.lane)}${context.epoch}'`
  return [
    WRITE,
    byKey ? BY_KEY : [],
    `SELECT ${as ? [DURABLE, ROLES[as]] : DURABLE}`,
    name,
    purpose === 'write' && !context ? FOR_REQUEST : [],
  ]
    .flat()
    .join('; ')
}

export function postgresDialect(sessions: Sessions, agent: string): Dialect {
  const transaction: Dialect['transaction'] = (options, task) =>
    sessions
      .use(async (session) => {
        const within = transactionOn(session, agent, options)
        if (options.purpose === 'read' && !options.byKey) return task(within)
        const begin = (): Promise<void> => session.script(beginSql(agent, options))
        // If the start fails, so do the statements behind it. The commit must wait for them, or a write could commit after its timeout.
        const [, result] = options.often
          ? await session.pipelined(() => allEnded<unknown>([begin(), task(within)]))
          : [await begin(), await task(within)]
        await session.query('COMMIT')
        return result as Awaited<ReturnType<typeof task>>
      }, options.signal ?? options.context?.signal)
      .catch((error) =>
        // The session prepares the statement anew, so this happens once for each session and change of a column's type.
        isStalePlan(error) ? transaction(options, task) : Promise.reject(classified(error)),
      )

  return {
    limits: { maxRows: 5000, maxBytes: 8 << 20 },
    shared: true,
    replicaSkipsTriggers: true,
    overriding: 'OVERRIDING SYSTEM VALUE',
    columnType,

    column(discovered, inputs) {
      const column = discovered as PgColumn
      const { name, type, cast, fixed, nativeType } = column
      const decode = decoderOf(column) ?? String
      return {
        name,
        type,
        cast,
        fixed,
        verbatim: isVerbatim(column, inputs),
        merges: mergesKeys(column, inputs),
        encode: encoderOf(column, inputs),
        decode: (stored) => (stored === null ? null : decode(stored as string)),
        // As text, since `=` is missing for some types, and takes different values for equal in others.
        same: (stored, value) => `${stored}::text COLLATE "C" IS NOT DISTINCT FROM ${value}::${nativeType}::text`,
        identify: identifierOf(column),
      }
    },

    transaction,
  }
}
