import { hash } from 'node:crypto'
import { errorCode } from '../../sdk/kit/index.js'
import type { Session } from '../../sdk/kit/postgres.js'
import {
  CREATED,
  quoteName,
  quoteTable,
  type Result,
  type Transaction,
  type TransactionOptions,
} from '../../sdk/sql/index.js'
import { copyIn, copyRows, matchCopied } from './copy.js'
import { describeTables, readStamps } from './describe.js'
import { redefinitions } from './redefine.js'
import { textArray } from './wire.js'

/** A lane's transactions have this and their epoch as `application_name`, so that the lane's next node can find and end them. */
export const lanePrefix = (agent: string, lane: string): string =>
  `courier ${hash('sha256', `${agent} ${lane}`).slice(0, 24)} `

const resultOf = ({ rows, rowCount, fields }: Awaited<ReturnType<Session['query']>>): Result => ({
  rows,
  count: rowCount ?? 0,
  types: () => fields.map(({ dataTypeID, dataTypeModifier }) => `${dataTypeID}.${dataTypeModifier}`).join(),
})

/** What the SQL core can do on a session. */
export function transactionOn(
  session: Session,
  agent: string,
  { purpose, often, byKey }: TransactionOptions,
): Transaction {
  // The plan of a write by key doesn't depend on its values.
  const keepsPlans = purpose === 'write' && byKey === true
  let replicaRefusal: Promise<string | undefined> | undefined
  const exists = async (name: string): Promise<boolean> =>
    (await session.value('SELECT to_regclass($1)', [name])) !== null
  return {
    async run(parameters, rows, statement) {
      const [only] = rows.length === 1 ? rows : []
      const values = parameters.map(({ cast = 'text' }, index) => `${only ? `$${index + 1}` : `v.c${index}`}::${cast}`)
      const from = only
        ? undefined
        : `unnest(${parameters.map((_, index) => `$${index + 1}::text[]`)}) AS v (${parameters.map((_, index) => `c${index}`)})`
      const [sql, bound] = [statement(values, from), only ?? parameters.map((_, index) => textArray(rows, index))]
      const prepares = (only && often) || keepsPlans
      return resultOf(await (prepares ? session.prepared(sql, bound) : session.query(sql, bound)))
    },

    together: (task) => session.pipelined(task),
    load: (table, columns, rows) => copyRows(session, table, columns, rows),
    loadNative: (table, rows) => copyIn(session, table, rows),
    matchNative: (...args) => matchCopied(session, ...args),
    describe: (tables) => describeTables(session, tables),
    stamps: (tables) =>
      readStamps(
        session,
        tables.map(({ table }) => table),
      ),
    hasTable: exists,
    isTaken: (table) => exists(quoteTable(table)),
    markCreated: async (table) => void (await session.query(`COMMENT ON TABLE ${quoteTable(table)} IS '${CREATED}'`)),
    redefinitions: (table, alteration) => redefinitions(session, table, alteration),

    async beforeCreate(table) {
      const long = [table, ...table.columns].find(({ name }) => Buffer.byteLength(name) > 63)
      if (long) throw new Error(`PostgreSQL would cut the name "${long.name}" to 63 bytes. Map it to a shorter one.`)
      // It looks first, since even IF NOT EXISTS needs the right to create.
      const schema = quoteName(table.schema)
      if ((await session.value('SELECT to_regnamespace($1)', [schema])) === null)
        await session.query(`CREATE SCHEMA ${schema}`)
    },

    replicaRefusal() {
      replicaRefusal ??= whyNoReplica(session)
      return replicaRefusal
    },

    async dropIfEmpty(name) {
      const isUnused = `SELECT FROM pg_class WHERE oid = to_regclass('${name}') AND pg_get_userbyid(relowner) = current_user
        AND has_schema_privilege(relnamespace, 'CREATE') AND NOT EXISTS (SELECT FROM ${name})`
      // It asks again under the lock, since another agent may just be storing its first row.
      await session.script(`DO $$ BEGIN
          IF NOT EXISTS (${isUnused}) THEN RETURN; END IF;
          LOCK ${name} NOWAIT;
          IF EXISTS (${isUnused}) THEN DROP TABLE ${name}; END IF;
        EXCEPTION WHEN lock_not_available OR undefined_table OR dependent_objects_still_exist THEN
        END $$`)
    },

    lock: async (name) =>
      void (await session.query('SELECT pg_advisory_xact_lock(hashtext($1))', [`_courier ${name}`])),

    async evict(lane, epoch) {
      const prefix = lanePrefix(agent, lane)
      await session.query(
        'SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE starts_with(application_name, $1) AND application_name < $2',
        [prefix, prefix + epoch],
      )
    },

    async rank(table, { name, cast }, values) {
      // The union gives the values the column's own collation.
      const { rows } = await session.query(
        `SELECT dense_rank() OVER (ORDER BY value) FROM (
           SELECT ${quoteName(name)}, 0 FROM ${quoteTable(table)} WHERE false
           UNION ALL SELECT item::${cast}, place FROM unnest($1::text[]) WITH ORDINALITY v (item, place)) t (value, place) ORDER BY place`,
        [
          textArray(
            values.map((value) => [value]),
            0,
          ),
        ],
      )
      return rows.map(Number)
    },
  }
}

async function whyNoReplica(session: Session): Promise<string | undefined> {
  const { rows } = await session.query(
    "SELECT current_setting('session_replication_role'), current_setting('server_version_num'), quote_ident(current_user)",
  )
  const [role, version, user] = rows[0] ?? []
  if (role === 'replica') return undefined
  // The exception undoes the setting.
  const attempt = `DO $$ BEGIN SET LOCAL session_replication_role = replica; RAISE SQLSTATE 'CA000';
    EXCEPTION WHEN SQLSTATE 'CA000' THEN END $$`
  const refused = await session.script(attempt).then(
    () => false,
    (error) => errorCode(error) === '42501' || Promise.reject(error),
  )
  if (!refused) return undefined
  const grant =
    Number(version) >= 150000
      ? `GRANT SET ON PARAMETER session_replication_role TO ${user};`
      : `ALTER ROLE ${user} SET session_replication_role = replica;`
  return `This user may not set session_replication_role. As a superuser, run ${grant}`
}
