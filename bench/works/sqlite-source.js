import { courierOn } from '../contenders/courier.js'
import { startFastApi } from '../fixtures/apis.js'
import { drainRates, toApi } from '../fixtures/drain.js'
import { interleave } from '../fixtures/rounds.js'
import { BINDINGS, rowsFrom } from '../fixtures/row.js'
import { sqliteTarget } from '../fixtures/tables.js'

const NAMES = BINDINGS.map(({ name }) => name)
const imageOf = (row) => `json_object(${NAMES.map((name) => `'${name}', ${row}.${name}`)})`
const logTrigger = (event, before, after) =>
  `CREATE TRIGGER on_${event} AFTER ${event} ON orders BEGIN INSERT INTO outbox (before, after) VALUES (${before}, ${after}); END;`

/** What a user would write by hand. It misses the rows that a REPLACE removes. */
const OUTBOX = `CREATE TABLE outbox (seq INTEGER PRIMARY KEY AUTOINCREMENT, before TEXT, after TEXT);
  ${logTrigger('INSERT', 'NULL', imageOf('NEW'))}
  ${logTrigger('UPDATE', imageOf('OLD'), imageOf('NEW'))}
  ${logTrigger('DELETE', imageOf('OLD'), 'NULL')}`

/** An application with a database of its own, in WAL mode with `synchronous = NORMAL`. */
function application(scope, setUp = '') {
  const { plugin, config, table, connection } = sqliteTarget(scope)
  const db = connection().exec(setUp)
  db.pragma('synchronous = NORMAL')
  const put = db.prepare(`INSERT INTO orders VALUES (${NAMES.map((name) => `@${name}`)})`)
  const insert = (row) => put.run({ ...row, paid: 1 })
  const load = (count, _keys, first) => db.transaction(() => rowsFrom(first, count).forEach(insert))()
  return { db, source: { plugin, config }, table, insert, load }
}

async function changes(scope, settings) {
  const options = { api: await startFastApi(scope), concurrency: 64 }
  const [ours, theirs] = [application(scope), application(scope, OUTBOX)]
  const hub = await courierOn(scope, options, ours.source, [ours.table])
  const { child } = await scope.peer('outbox-poller', {
    ...theirs.source.config,
    url: options.api.url,
    concurrency: 64,
  })
  const contenders = {
    Courier: { ...hub, load: (...backlog) => hub.pause().then(() => ours.load(...backlog)) },
    'outbox poller': { child, load: theirs.load, resume: () => child.send('poll') },
  }
  return drainRates(contenders, settings, { deliver: toApi(options.api), most: 60_000 })
}

/** Each transaction inserts a row, updates it and deletes an earlier one. Nothing reads the changes meanwhile. */
async function triggers(scope, { rounds, seconds }) {
  const all = { Courier: application(scope), 'outbox triggers': application(scope, OUTBOX), none: application(scope) }
  await courierOn(scope, { api: await startFastApi(scope) }, all.Courier.source, [all.Courier.table]).then(
    ({ pause }) => pause(),
  )
  let next = 0
  return interleave(all, rounds, ({ db, insert }) => {
    const update = db.prepare('UPDATE orders SET quantity = quantity + 1 WHERE id = ?')
    const remove = db.prepare('DELETE FROM orders WHERE id = ?')
    const transaction = db.transaction((row) => [insert(row), update.run(row.id), remove.run(row.id - 100)])
    const [first, started] = [next, performance.now()]
    for (; performance.now() < started + 500 * seconds; next += 100)
      for (const row of rowsFrom(next, 100)) transaction(row)
    return { 'transactions/s': (1000 * (next - first)) / (performance.now() - started) }
  })
}

export const sqliteSourceWorks = {
  'SQLite changes to API': changes,
  "An application's writes to a SQLite source": triggers,
}
