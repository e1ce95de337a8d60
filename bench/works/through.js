import { setTimeout } from 'node:timers/promises'
import { Pool } from 'undici'
import { courier } from '../contenders/courier.js'
import { bullmq } from '../contenders/peers.js'
import { startFastApi, startOwnApi } from '../fixtures/apis.js'
import { small } from '../fixtures/bodies.js'
import { sender } from '../fixtures/requests.js'
import { interleave, quantile, startAll } from '../fixtures/rounds.js'
import { rowsFrom } from '../fixtures/row.js'
import { until } from '../fixtures/scope.js'
import { checkArrivals, rateOf } from './delivery.js'

const BOTH = { Courier: courier, BullMQ: bullmq }

/** The time to drain counts too, so accepting faster than it delivers gains a contender nothing. */
async function sustained(scope, { rounds, seconds }) {
  const api = await startFastApi(scope)
  const load = sender(scope, small().requests)
  return interleave(await startAll(scope, BOTH, { api, concurrency: 64 }), rounds, async ({ url, token, stored }) => {
    const { count: rows } = await load(url, token, seconds)
    await until(async () => api.count() >= rows && (await stored()) === 0)
    // Requests that were under way when wrk stopped may still be in nginx's buffer.
    await setTimeout(150)
    return { 'rows/s': rateOf((await api.take(rows)).times) }
  })
}

/** wrk can't keep a rate, so this sends one row each millisecond itself, whether or not the last was answered. */
async function latency(scope, { rounds, seconds }) {
  const api = await startOwnApi(scope, 0)
  const rows = rowsFrom(0, 1000 * seconds)
  const pools = {}
  return interleave(await startAll(scope, BOTH, { api, concurrency: 64 }), rounds, async ({ url, token }, name) => {
    const { origin, pathname: path } = new URL(url)
    if (!pools[name]) {
      pools[name] = new Pool(origin)
      scope.defer(() => pools[name].close())
    }
    const headers = { authorization: `Bearer ${token}`, 'content-type': 'application/json' }
    const [sentAt, answers, start] = [[], [], performance.now()]
    for (const [index, row] of rows.entries()) {
      if (performance.now() < start + index) await setTimeout(1)
      sentAt.push(performance.now())
      answers.push(
        pools[name]
          .request({ method: 'POST', path, headers, body: JSON.stringify(row) })
          .then(({ body }) => body.dump()),
      )
    }
    await Promise.all(answers)
    const arrivals = await api.take(rows.length)
    checkArrivals(name, arrivals, rows.length)
    const delays = rows.map(({ id }, index) => arrivals.byPath.get(`/orders/${id}`) - sentAt[index])
    return { 'ms, median': quantile(delays, 0.5), 'ms, p99': quantile(delays, 0.99) }
  })
}

export const throughWorks = { 'Intake and delivery together': sustained, 'Request to API at 1,000 a second': latency }
