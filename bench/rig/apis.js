import { once } from 'node:events'
import { createReadStream, statSync, truncateSync, writeFileSync } from 'node:fs'
import { createServer } from 'node:http'
import { join } from 'node:path'
import { FIRST_ID } from './row.js'
import { freePort, until } from './scope.js'

const LINE_BYTES = '1767220000.123 /orders/100000001\n'.length

/** nginx, which answers 204 and logs each request. */
export async function startFastApi(scope) {
  const [dir, port] = [scope.folder(), await freePort()]
  const log = join(dir, 'access.log')
  const temporary = ['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi'].map((kind) => `${kind}_temp_path ${dir};`)
  writeFileSync(
    join(dir, 'nginx.conf'),
    `daemon off; pid ${dir}/pid; events {}
     http { ${temporary.join(' ')} keepalive_requests 1000000000; log_format short '$msec $uri';
       server { listen 127.0.0.1:${port}; access_log off; location / { return 204; }
         location /orders { access_log ${log} short buffer=64k flush=50ms; return 204; } } }`,
  )
  scope.launch('/usr/sbin/nginx', ['-p', dir, '-c', 'nginx.conf', '-e', 'stderr'])
  const url = `http://127.0.0.1:${port}`
  await until(() => fetch(url))
  const count = () => Math.floor(statSync(log).size / LINE_BYTES)
  return {
    url,
    count,
    /** Waits for `expected` requests, and answers when each came, in ms, and how many keys they had. */
    async take(expected) {
      await until(() => count() >= expected, { everyMs: 100, timeoutMs: 60_000 + expected })
      const times = new Float64Array(count())
      const seen = new Uint8Array(2 ** 24)
      let [index, keys] = [0, 0]
      const range = { end: times.length * LINE_BYTES - 1, highWaterMark: LINE_BYTES * 10_000, encoding: 'latin1' }
      for await (const text of createReadStream(log, range)) {
        for (let at = 0; at < text.length; at += LINE_BYTES) {
          times[index++] = Number(text.slice(at, at + 14)) * 1000
          const key = Number(text.slice(at + 23, at + 32)) - FIRST_ID
          keys += 1 - seen[key]
          seen[key] = 1
        }
      }
      truncateSync(log)
      return { times, keys }
    },
  }
}

/** An API in this process, for a delay or for times finer than nginx logs. */
export async function startOwnApi(scope, delayMs) {
  const arrivals = []
  const server = createServer((request, response) => {
    arrivals.push([request.url, performance.now()])
    const answer = () => response.writeHead(204).end()
    request.resume().on('end', () => (delayMs > 0 ? setTimeout(answer, delayMs) : answer()))
  }).listen(0, '127.0.0.1')
  server.keepAliveTimeout = 60_000
  await once(server, 'listening')
  scope.defer(() => server.close().closeAllConnections())
  return {
    url: `http://127.0.0.1:${server.address().port}`,
    async take(expected) {
      await until(() => arrivals.length >= expected)
      const taken = arrivals.splice(0)
      const byPath = new Map(taken)
      return { times: taken.map(([, at]) => at), keys: byPath.size, byPath }
    },
  }
}
