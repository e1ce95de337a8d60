import { courier, courierComputing, courierOnPostgres } from '../contenders/courier.js'
import { bareSender as bare, bullmq } from '../contenders/peers.js'
import { startFastApi, startOwnApi } from '../fixtures/apis.js'
import { drainRates, toApi } from '../fixtures/drain.js'
import { startAll } from '../fixtures/rounds.js'

export { checkArrivals, rateOf } from '../fixtures/drain.js'

const ALL = { Courier: courier, BullMQ: bullmq, bare }

export function delivery(starters, { concurrency, keys, delayMs }) {
  return async (scope, settings) => {
    const api = await (delayMs ? startOwnApi(scope, delayMs) : startFastApi(scope))
    return drainRates(await startAll(scope, starters, { api, concurrency }), settings, {
      keys,
      warmUp: delayMs ? 2000 : concurrency === 1 ? 5000 : 20_000,
      deliver: toApi(api, { keysOf: (count) => Math.min(count, keys ?? count) }),
    })
  }
}

export const deliveryWorks = {
  'Queue to API, concurrency 1': delivery(ALL, { concurrency: 1 }),
  'Queue to API, concurrency 64': delivery(ALL, { concurrency: 64 }),
  'Queue to API, four expressions': delivery({ Courier: courierComputing, 'no rules': courier }, { concurrency: 64 }),
  'Queue to a 20 ms API': delivery({ Courier: courier, bare }, { concurrency: 64, keys: 1000, delayMs: 20 }),
  'PostgreSQL changes to API': delivery({ Courier: courierOnPostgres, bare }, { concurrency: 64 }),
}
