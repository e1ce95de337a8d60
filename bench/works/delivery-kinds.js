/** Deliveries other than one small row in each request, each beside a plain program that reads the same rows from a file. */
import { ASSIGNED_IDS, courier, courierParking } from '../contenders/courier.js'
import { plainDrain } from '../contenders/peers.js'
import { startBatchApi, startFastApi } from '../fixtures/apis.js'
import { drainRates, toApi } from '../fixtures/drain.js'
import { startAll } from '../fixtures/rounds.js'
import { FIRST_ID } from '../fixtures/row.js'
import { ITEMS, WIDE, WITH_ITEMS } from '../fixtures/shapes.js'
import { postgresTarget, secondsUntilRow, sqliteTarget } from '../fixtures/tables.js'

function sending(options, { startApi = startFastApi, ours = courier, ...limits } = {}) {
  return async (scope, settings) => {
    const api = await startApi(scope)
    const contenders = await startAll(scope, { Courier: ours, plain: plainDrain }, { api, concurrency: 64, ...options })
    return drainRates(contenders, settings, { ...limits, deliver: toApi(api, limits) })
  }
}

function storing(startTarget) {
  return async (scope, settings) => {
    const database = await startTarget(scope)
    const contenders = await startAll(
      scope,
      { Courier: courier, plain: plainDrain },
      { database, kind: database.plugin },
    )
    async function deliver(contender, count, name, total) {
      const seconds = await secondsUntilRow(database, FIRST_ID + total - 1, contender.resume)
      const held = await database.count()
      if (held !== total) throw new Error(`After the round of ${name}, the table holds ${held} of ${total} rows.`)
      await database.settle()
      return count / seconds
    }
    return drainRates(contenders, settings, { deliver, most: 100_000 })
  }
}

const WITH_RESULTS = { httpVerb: 'POST', pathTemplate: '/batch', batch: { results: { status: 'status' } } }
const LINES = {
  bindings: [
    { name: 'id', type: 'NUMBER', location: 'PATH' },
    { name: 'line', type: 'NUMBER', location: 'PATH' },
    'sku',
    { name: 'quantity', type: 'NUMBER' },
    { name: 'total', type: 'NUMBER' },
  ],
  // The API's log has room for one id in a path.
  pathTemplate: '/orders/{id}?line={line}',
}
const EACH_LINE = {
  each: 'lines',
  columns: {
    id: 'id',
    line: 'index',
    sku: { expr: 'item.sku' },
    quantity: { expr: 'int(item.quantity)' },
    total: { expr: 'decimal(item.total)' },
  },
}

export const deliveryKindWorks = {
  'Queue to PostgreSQL': storing(postgresTarget),
  'Queue to SQLite': storing(sqliteTarget),
  'Queue to API, batches with results': sending(
    { kind: 'batches', concurrency: 4, endpoint: WITH_RESULTS, keyInBody: true },
    { startApi: startBatchApi, most: 100_000 },
  ),
  'Queue to API, assigned ids': sending({ kind: 'ids', endpoint: ASSIGNED_IDS }, { warmUp: 10_000, keysOf: () => 1 }),
  'Queue to API, each of five items': sending(
    { kind: 'items', shape: WITH_ITEMS, endpoint: LINES, entity: EACH_LINE },
    { warmUp: 4000, perRow: ITEMS },
  ),
  'Queue to API, 200 columns': sending({ kind: 'rows', shape: WIDE }, { warmUp: 2000, most: 8000 }),
  'Replay of 10,000 parked rows': sending(
    { kind: 'deadLetters' },
    {
      startApi: (scope) => startFastApi(scope, { refuses: true }),
      ours: courierParking,
      warmUp: 2000,
      fromResume: true,
      least: 10_000,
      most: 10_000,
    },
  ),
}
