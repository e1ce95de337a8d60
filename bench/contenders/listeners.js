/** A listener takes requests under `root` with `token`. `stored()` counts the rows that it holds. */
import { once } from 'node:events'
import { freePort, until } from '../fixtures/scope.js'
import { runHub } from './courier.js'

export const SECRET = 'the secret of the benchmark'

/** A hub with one collection, `bench`, whose rows stay in its queue. */
export async function courierListener(scope, { endpoints, collection, settings, targets }) {
  const inboundPort = await freePort()
  const courier = { collections: [{ name: 'bench', endpoints, ...collection }] }
  const source = {
    plugin: 'courier',
    tokens: [{ name: 'bench', outputFile: 'token.json' }],
    config: { inboundPort, maxEndpointBacklogMb: 8192, ...settings, courier },
  }
  const allowEgress = collection?.baseUrl && [new URL(collection.baseUrl).host]
  // The pipeline has no entity that could show that it has started, and a reload returns only when it has.
  const hub = await runHub(scope, { allowEgress, pipelines: [] })
  await hub.reload([{ name: 'bench', source, targets }])
  const { start } = hub
  return Object.assign(hub, {
    start: () => start().then(() => until(() => hub.entities(), { everyMs: 10 })),
    root: `http://127.0.0.1:${inboundPort}`,
    token: hub.read('token.json').token,
    async stored() {
      const { url, token } = hub.read('data/admin.json')
      const text = await (await fetch(`${url}/metrics`, { headers: { authorization: `Bearer ${token}` } })).text()
      return [...text.matchAll(/^http_source_queue_lag\S* (\d+)$/gm)].reduce((sum, [, rows]) => sum + Number(rows), 0)
    },
  })
}

export async function plainListener(scope, { kind, apiUrl }) {
  const { child, ready } = await scope.peer('plain-intake', { kind, apiUrl, secret: SECRET, dir: scope.folder() })
  const ask = async (order) => {
    child.send(order)
    return (await once(child, 'message'))[0]
  }
  return { child, root: ready, token: SECRET, stored: () => ask('count'), poll: () => ask('poll') }
}
