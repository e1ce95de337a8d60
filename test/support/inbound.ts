import { onTestFinished } from 'vitest'
import courier from '../../plugins/courier/index.js'
import { MemoryHost } from '../../sdk/testing/index.js'
import { LISTENER } from './configs.js'
import { call } from './hub.js'

/** The HTTP Source in the in-memory host, serving /shop. */
export async function openInbound(endpoints, { settings = {}, collection = {}, host = new MemoryHost() } = {}) {
  const source = await host.openSource(courier, {
    ...LISTENER,
    ...settings,
    courier: { collections: [{ name: 'shop', endpoints, ...collection }] },
  })
  const listener = await source.listen()
  const close = () => listener.close(AbortSignal.abort()).then(() => source.close())
  onTestFinished(close)
  const cursors = endpoints.map(({ name }) => ({ reader: 'r', table: `shop.${name}`, position: '0000000000000000' }))
  return {
    host,
    source,
    listener,
    close,
    url: listener.url,
    send: (method, path, body = undefined, headers = {}) =>
      call(listener.url + path, { method, body, headers, token: host.token }),
    /** As a scrape does, it first has the listener's threads report. */
    metric: (name, labels) => host.metric('http_source_threads').then(() => host.metric(name, labels)),
    /** Every change that is queued. */
    async changes() {
      const count = (await source.backlog(cursors)).reduce((sum, { rows }) => sum + rows, 0)
      const all = []
      for await (const { changes } of count > 0 ? source.changes(cursors, new AbortController().signal) : []) {
        if (all.push(...changes) >= count) break
      }
      return all
    },
  }
}
