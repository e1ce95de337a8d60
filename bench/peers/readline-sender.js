/** What a user would write in place of `courier write`. */
import { createReadStream } from 'node:fs'
import { createInterface } from 'node:readline'
import { Client } from 'undici'

const [url, file] = process.argv.slice(2)
const client = new Client(url)
const headers = { 'content-type': 'application/json' }
for await (const line of createInterface({ input: createReadStream(file) })) {
  const { keys, body } = JSON.parse(line)
  const response = await client.request({
    method: 'PUT',
    path: `/orders/${encodeURIComponent(keys.id)}`,
    headers,
    body,
  })
  await response.body.dump()
  if (response.statusCode >= 300) throw new Error(`The API answered ${response.statusCode}.`)
}
await client.close()
