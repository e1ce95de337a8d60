import { once } from 'node:events'
import { createServer } from 'node:http'
import { text } from 'node:stream/consumers'
import { setTimeout } from 'node:timers/promises'
import { parse } from 'lossless-json'

export const REQUEST_TIMEOUT_MS = 2000
const PAGE = 50

/** One page of the items that changed since a time. Each is listed once, at its latest change. */
function pageOf({ ledger, times, latest }, query) {
  const since = Date.parse(query.get('since')) || 0
  let n = query.has('cursor') ? Number(atob(query.get('cursor'))) : times.findLastIndex((time) => time < since) + 1
  const data = []
  for (; n < times.length && data.length < PAGE; n++) {
    const change = ledger.changes[n]
    if (latest.get(change.id) === change) data.push({ ...ledger.rowOf(change), at: new Date(times[n]).toISOString() })
  }
  return JSON.stringify({ data, next: n < times.length ? btoa(String(n).padStart(12, '0')) : null })
}

/**
 * One deployment's API. It takes `PUT` and `DELETE /rows/SOURCE/ID` for `receivers`, and serves `feed` at `GET /feed`.
 * Its `mood` may be `flaky`, `slow` or `down`.
 */
export async function startApi(scope, { random, canary, report }) {
  const api = { receivers: {}, feed: undefined, mood: undefined }
  const credential = `Bearer ${canary.secrets.API_TOKEN}`

  async function handle(request, response) {
    const body = await text(request).catch(() => undefined)
    if (body === undefined) return
    const { authorization, ...headers } = request.headers
    canary.search('a request to an API', `${request.url} ${Object.values(headers)} ${body}`)
    if (authorization !== credential) report('changed', `${request.url} came with a wrong credential.`)

    const luck = api.mood === 'flaky' ? random() : 1
    if (api.mood === 'down' || luck < 0.05) return request.socket.destroy()
    if (luck < 0.2) {
      // Some APIs quote the request in their errors.
      const status = random.pick([400, 401, 429, 500, 503])
      const quoted = JSON.stringify({ error: `Refused ${authorization}`, raw: btoa(canary.secrets.API_TOKEN) })
      return response.writeHead(status, status === 429 ? { 'retry-after': '1' } : {}).end(quoted)
    }

    const { pathname, searchParams } = new URL(request.url, 'http://api')
    const [, kind, source, id] = pathname.split('/')
    if (kind === 'rows') {
      const row = { ...(body && parse(body, null, String)), id }
      const identity = `${headers['courier-position']} ${headers['idempotency-key']}`
      api.receivers[source].add(row, request.method === 'DELETE', identity)
    }
    const page = kind === 'feed' ? pageOf(api.feed, searchParams) : '{}'

    // From here on the row is written, although the hub may never learn of it.
    if (luck < 0.25) return request.socket.destroy()
    if (api.mood === 'slow') await setTimeout(random() < 0.05 ? REQUEST_TIMEOUT_MS + 200 : random.below(150))
    response.writeHead(200, { 'content-type': 'application/json' }).end(page)
  }

  const server = createServer((request, response) =>
    handle(request, response).catch((error) => {
      report('changed', `${request.method} ${request.url} can't be read: ${error.message}`)
      response.end()
    }),
  )
  await once(server.listen(0, '127.0.0.1'), 'listening')
  scope.defer(() => server.close().closeAllConnections())
  return Object.assign(api, { host: `127.0.0.1:${server.address().port}` })
}
