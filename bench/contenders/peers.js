/**
 * A contender takes rows at `url` with `token`, and `stored()` counts those that wait in it. One that delivers can
 * also `load(count, keys)` rows while it is paused, and `resume()`.
 */
import { once } from 'node:events'
import { writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { Queue } from 'bullmq'
import { COLUMNS, rowsFrom } from '../fixtures/row.js'
import { startPostgres, startRedis } from '../fixtures/servers.js'

const token = 'bench-token'

export async function bareServer(scope, { identity }) {
  const { child, ready } = await scope.peer('bare-server', { identity })
  const stored = async () => {
    child.send('count')
    return (await once(child, 'message'))[0]
  }
  return { url: `${ready}/bench/orders`, token, stored }
}

export async function bareSender(scope, { api, concurrency }) {
  const { child } = await scope.peer('bare-sender', { apiUrl: api.url, concurrency })
  let loaded
  return {
    child,
    load(count, keys) {
      loaded = { count, keys }
    },
    resume: () => child.send(loaded),
  }
}

/** `kind` is one of those in `peers/plain-drain.js`. */
export async function plainDrain(scope, { kind, api, database, concurrency, shape }) {
  const file = join(scope.folder(), 'rows.jsonl')
  const settings = { kind, url: api?.url, ...database?.config, dir: scope.folder(), concurrency }
  const { child } = await scope.peer('plain-drain', settings)
  return {
    child,
    load(count, keys, first) {
      const lines = rowsFrom(first, count, keys, shape?.rowOf).map((row) => JSON.stringify(row))
      writeFileSync(file, lines.join('\n'))
    },
    resume: () => child.send(file),
  }
}

export async function bullmq(scope, { api, concurrency, env }) {
  const connection = await startRedis(scope, env)
  const queue = new Queue('orders', { connection })
  scope.defer(() => queue.close())
  const { ready } = await scope.peer('bullmq-server', { token, connection })
  if (api) await scope.peer('bullmq-worker', { apiUrl: api.url, concurrency, connection })
  return {
    url: `${ready}/bench/orders`,
    token,
    stored: () => queue.getJobCountByTypes('waiting', 'active'),
    async load(count, keys) {
      await queue.pause()
      await queue.addBulk(rowsFrom(0, count, keys).map((data) => ({ name: 'order', data })))
    },
    resume: () => queue.resume(),
  }
}

export async function postgres(scope, { env, connections }) {
  const { url, query } = await startPostgres(scope, env)
  await query(`CREATE TABLE orders (${COLUMNS}, sequence bigserial PRIMARY KEY)`)
  // Enough for commits to share an fsync, and within the server's default limit.
  const { ready } = await scope.peer('postgres-server', { token, url, connections: Math.min(connections, 64) })
  const stored = async () => Number((await query('SELECT count(*) FROM orders')).rows[0].count)
  return { url: `${ready}/bench/orders`, token, stored }
}
