import { courierReplicator } from '../contenders/courier.js'
import { subscription } from '../contenders/replicators.js'
import { interleave, startAll } from '../fixtures/rounds.js'
import { until } from '../fixtures/scope.js'
import { checkEqual, postgresSource, postgresTarget, secondsUntilRow, valuesOf } from '../fixtures/tables.js'

export const update = (id) =>
  `UPDATE orders SET quantity = quantity + 1, total = total + 1, paid = NOT paid, note = 'Changed by ' || n WHERE id = ${id}`

/** Each has servers of its own, since a slot reads through all of its server's WAL. */
export const streaming = (start) => async (scope, rows) => {
  const [source, target] = [await postgresSource(scope, rows), await postgresTarget(scope)]
  const replicator = await start(scope)
  await secondsUntilRow(target, rows, () => replicator.attach(source, target))
  let [transactions, marker] = [0, 0]

  /** Commits a row with a new id below zero, which flushes all before it. */
  async function mark() {
    await source.query(`INSERT INTO orders SELECT ${valuesOf('n')} FROM CAST($1 AS bigint) n`, [--marker])
    return marker
  }

  return {
    source,
    target,
    resume: replicator.resume,
    /** A slot decodes again from its `restart_lsn`, so that must pass the last round, or the next would pay for it. */
    async pause() {
      const { lsn } = await source.first('SELECT pg_current_wal_lsn() lsn')
      const passed = async () => {
        await source.query('CHECKPOINT')
        await mark()
        return (await source.first('SELECT bool_and(restart_lsn >= $1) passed FROM pg_replication_slots', [lsn])).passed
      }
      await until(passed, { everyMs: 250 })
      await until(() => target.has(marker))
      await replicator.pause()
      // With no connection, nothing is read ahead before the clock starts.
      await until(async () => !(await source.first('SELECT FROM pg_replication_slots WHERE active')))
    },
    /** Commits `count` transactions, each with the next `n`, and answers the id of a marker that follows them. */
    async load(count, statements) {
      await source.query(`DO $$ BEGIN FOR i IN ${transactions + 1}..${transactions + count} LOOP
        DECLARE n bigint := i; BEGIN SET LOCAL synchronous_commit = off; ${statements.join('; ')}; END; COMMIT;
      END LOOP; END $$`)
      transactions += count
      await source.settle()
      return mark()
    },
  }
}

const BOTH = { Courier: streaming(courierReplicator), subscription: streaming(subscription) }

/** Drains a backlog of transactions that each run `statements`, which change one row apiece, on a table of `rows`. */
export function stream(rows, statements, starters = BOTH) {
  return async (scope, { rounds, seconds }) => {
    const rates = {}
    return interleave(await startAll(scope, starters, rows), rounds, async (contender, name) => {
      const { source, target } = contender
      // As many as it took `seconds` for in its last round.
      const count = Math.ceil((rates[name] ?? 10_000) * seconds)
      await contender.pause()
      const marker = await contender.load(count, statements)
      rates[name] = count / (await secondsUntilRow(target, marker, contender.resume))
      await checkEqual(name, source, target)
      await target.settle()
      return { 'changes/s': rates[name] * statements.length }
    })
  }
}

const ROWS = 100_000

export const replicationWorks = {
  // The table keeps its size, and a row's changes are 50,000 transactions apart, so no batch can fold them.
  'Replication of small transactions': stream(ROWS, [
    `INSERT INTO orders VALUES (${valuesOf(`n + ${ROWS}`)})`,
    update(`n + ${ROWS / 2}`),
    'DELETE FROM orders WHERE id = n',
  ]),
  'Replication of updates to 1,000 keys': stream(1000, [update('1 + n * 387 % 1000')]),
}
