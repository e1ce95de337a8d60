/** What one would write by hand for one kind of request: check it, parse it, append its rows to a file, and share the fsync. */
import { createHmac, timingSafeEqual } from 'node:crypto'
import { open } from 'node:fs/promises'
import http from 'node:http'
import { join } from 'node:path'
import { parse } from 'csv-parse/sync'

const { kind, secret, dir, apiUrl } = JSON.parse(process.argv[2])
const file = await open(join(dir, 'rows'), 'a')
let [count, lines, next, last] = [0, [], undefined, Promise.resolve()]

function append(rows) {
  for (const row of rows) lines.push(`${JSON.stringify(row)}\n`)
  next ??= last = last.then(async () => {
    const group = lines.splice(0)
    next = undefined
    await file.write(group.join(''))
    await file.datasync()
    count += group.length
  })
  return next
}

const typed = (row) => ({
  ...row,
  id: Number(row.id),
  quantity: Number(row.quantity),
  total: Number(row.total),
  paid: row.paid === 'true',
  placed: new Date(row.placed),
})

const seen = new Set()
const READERS = {
  form: (body) => [typed(Object.fromEntries(new URLSearchParams(body.toString())))],
  csv: (body) => parse(body, { columns: true }).map(typed),
  github(body, { 'x-github-delivery': delivery, 'x-github-event': event }) {
    if (seen.has(delivery)) return []
    seen.add(delivery)
    const payload = JSON.parse(body.toString())
    const { action, repository, sender } = payload
    return [{ delivery, event, action, repository: repository?.full_name, sender: sender?.login, payload }]
  },
}

function isAllowed(body, headers) {
  if (kind !== 'github') return headers.authorization === `Bearer ${secret}`
  const expected = `sha256=${createHmac('sha256', secret).update(body).digest('hex')}`
  return timingSafeEqual(Buffer.from(expected), Buffer.from(headers['x-hub-signature-256']))
}

function handle(request, response) {
  const chunks = []
  request.on('data', (chunk) => chunks.push(chunk))
  request.on('end', async () => {
    const body = Buffer.concat(chunks)
    if (!isAllowed(body, request.headers)) return response.writeHead(401).end()
    await append(READERS[kind](body, request.headers))
    const text = `{"sequence":${count}}`
    response.writeHead(202, ['content-type', 'application/json', 'content-length', text.length]).end(text)
  })
}

/** One pass over a paged list, which stores the items that are new or changed. */
async function poll(known) {
  for (let cursor = ''; cursor !== null; ) {
    const page = await (await fetch(`${apiUrl}&cursor=${cursor}`)).json()
    const changed = page.items.filter((item) => known.get(item.id) !== JSON.stringify(item))
    for (const item of changed) known.set(item.id, JSON.stringify(item))
    await append(changed)
    cursor = page.next
  }
}

const known = new Map()
process.on('message', (order) => (order === 'poll' ? poll(known).then(() => process.send(count)) : process.send(count)))
const server = http.createServer(handle)
server.listen(0, '127.0.0.1', () => process.send(`http://127.0.0.1:${server.address().port}`))
