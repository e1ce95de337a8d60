/** `node:http` with prepared `pg` queries, on as many connections as Courier has. */
import http from 'node:http'
import pg from 'pg'
import { BINDINGS } from '../fixtures/row.js'

const { token, url } = JSON.parse(process.argv[2])
const pool = new pg.Pool({ connectionString: url, max: 8, idleTimeoutMillis: 0 })
const names = BINDINGS.map(({ name }) => name)
const TEXTS = {
  read: 'SELECT * FROM orders WHERE id = $1',
  list: 'SELECT * FROM orders ORDER BY id LIMIT $1',
  create: `INSERT INTO orders VALUES (${names.map((_, index) => `$${index + 1}`)}) RETURNING *`,
  update: 'UPDATE orders SET quantity = $2, note = $3 WHERE id = $1 RETURNING *',
}
const run = async (name, values) => (await pool.query({ name, text: TEXTS[name], values })).rows

async function result({ method, url }, body) {
  const id = url.split('/')[3]
  if (method === 'GET') return id ? (await run('read', [id]))[0] : { items: await run('list', [url.split('=')[1]]) }
  const row = JSON.parse(body)
  const values = id ? [id, row.quantity, row.note] : names.map((name) => row[name])
  return (await run(id ? 'update' : 'create', values))[0]
}

const server = http.createServer((request, response) => {
  if (request.headers.authorization !== `Bearer ${token}`) return response.writeHead(401).end()
  let body = ''
  request.on('data', (chunk) => {
    body += chunk
  })
  request.on('end', async () => {
    const text = JSON.stringify(await result(request, body))
    response.writeHead(200, ['content-type', 'application/json', 'content-length', Buffer.byteLength(text)]).end(text)
  })
})
server.listen(0, '127.0.0.1', () => process.send(`http://127.0.0.1:${server.address().port}`))
