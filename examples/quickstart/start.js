// Plays a small API, and runs `courier run` on the courier.yaml in this folder, or in the one given.
import { spawn } from 'node:child_process'
import { randomUUID } from 'node:crypto'
import { once } from 'node:events'
import { createServer } from 'node:http'
import { join } from 'node:path'
import { text } from 'node:stream/consumers'
import { fileURLToPath } from 'node:url'
import Sqlite from 'better-sqlite3'

const folder = process.argv[2] ?? fileURLToPath(new URL('.', import.meta.url))
const token = randomUUID()

function storedOrder(id) {
  const db = new Sqlite(join(folder, 'shop.db'), { fileMustExist: true })
  const row = db.prepare("SELECT json_object('id', id, 'total', total, 'email', email) FROM orders WHERE id = ? + 0")
  const json = row.pluck().get(id)
  db.close()
  return json ?? 'no such row'
}

const api = createServer(async (request, response) => {
  if (request.headers.authorization !== `Bearer ${token}`) return response.writeHead(401).end()
  console.log(`SQLite has:  ${storedOrder(request.url.split('/').pop())}`)
  console.log(`The API got: ${request.method} ${request.url} ${await text(request)}`)
  response.writeHead(204).end()
})
await once(api.listen(0, '127.0.0.1'), 'listening')

const host = `127.0.0.1:${api.address().port}`
const cli = fileURLToPath(new URL('dist/cli.js', import.meta.resolve('courier-agent/package.json')))
const hub = spawn(process.execPath, [cli, 'run', '-c', join(folder, 'courier.yaml')], {
  stdio: 'inherit',
  env: { ...process.env, CRM_HOST: host, CRM_URL: `http://${host}`, CRM_TOKEN: token },
})
for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => hub.kill('SIGTERM'))
const [code] = await once(hub, 'exit')
process.exitCode = code ?? 1
api.close()
