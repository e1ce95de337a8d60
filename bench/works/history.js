import { fileURLToPath } from 'node:url'
import { courier, courierReplicator, runHub } from '../contenders/courier.js'
import { interleave } from '../fixtures/rounds.js'
import { until } from '../fixtures/scope.js'
import { delivery } from './delivery.js'
import { stream, streaming, update } from './replication.js'

const OFF = { hours: 0 }
/** More than the default 256 MB can hold. */
const ROWS = 9_000_000

async function fullHistory(scope, { rounds }) {
  const plugin = fileURLToPath(new URL('../fixtures/counting-plugin.js', import.meta.url))
  const targets = [{ name: 'none', plugin, config: {}, entities: [{ source: 'made.up', target: 'made.up' }] }]
  const hub = await runHub(scope, {
    pipelines: [{ name: 'bench', source: { plugin, config: { rows: ROWS } }, targets }],
  })
  const found = async (query) => (await hub.admin('GET', `/pipelines/bench/trace?${query}`)).changes.length
  await until(async () => (await hub.admin('GET', '/pipelines/bench/entities-status'))[0].lag === 0, {
    everyMs: 250,
    timeoutMs: 300_000,
  })
  if ((await found('key=id%3D1')) > 0) throw new Error('The history is not full: it still has the first row.')
  let id = ROWS / 2
  const queries = { Courier: 'key=id%3D', 'by sequence': 'sequence=' }
  return interleave(queries, rounds, async (query) => {
    const started = performance.now()
    id += 10_007
    if ((await found(query + id)) !== 1) throw new Error(`Row ${id} was not found.`)
    return { ms: performance.now() - started }
  })
}

export const historyWorks = {
  'History on and off, queue to API': delivery(
    { Courier: courier, 'no history': (scope, options) => courier(scope, { ...options, history: OFF }) },
    { concurrency: 64 },
  ),
  'History on and off, replication': stream(100_000, [update('1 + n * 387 % 100000')], {
    Courier: streaming(courierReplicator),
    'no history': streaming((scope) => courierReplicator(scope, OFF)),
  }),
  'Trace by key through a full history': fullHistory,
}
