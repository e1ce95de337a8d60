import { courier, courierComputing, courierOnPostgres } from '../contenders/courier.js'
import { bareSender as bare, bullmq } from '../contenders/peers.js'
import { startFastApi, startOwnApi } from '../fixtures/apis.js'
import { interleave, startAll } from '../fixtures/rounds.js'
import { cpuMicroseconds } from '../fixtures/scope.js'

const ALL = { Courier: courier, BullMQ: bullmq, bare }

export const rateOf = (times) => (1000 * (times.length - 1)) / (times.at(-1) - times[0])

export function checkArrivals(name, { times, keys }, count, expectedKeys = count) {
  if (times.length === count && keys === expectedKeys) return
  throw new Error(`${name} was given ${count} rows of ${expectedKeys} keys, and sent ${times.length} of ${keys}.`)
}

export function delivery(starters, { concurrency, keys, delayMs }) {
  return async (scope, { rounds, seconds, cpu }) => {
    const api = await (delayMs ? startOwnApi(scope, delayMs) : startFastApi(scope))
    const rates = {}
    return interleave(await startAll(scope, starters, { api, concurrency }), rounds, async (contender, name) => {
      // As many as it took `seconds` for in its last round.
      const count = rates[name] ? Math.ceil(rates[name] * seconds) : delayMs || concurrency === 1 ? 5000 : 20_000
      await contender.load(count, keys)
      const used = () => (contender.child ? cpuMicroseconds(contender.child) : Number.NaN)
      const before = used()
      await contender.resume()
      const arrivals = await api.take(count)
      checkArrivals(name, arrivals, count, Math.min(count, keys ?? count))
      rates[name] = rateOf(arrivals.times)
      return { 'rows/s': rates[name], ...(cpu && { 'CPU, µs a row': (used() - before) / count }) }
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
