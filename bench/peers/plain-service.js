/** The least that a service with a store, a listener and an HTTP client has to start. */
import { ClassicLevel } from 'classic-level'
import { serve } from './fastify.js'
import { sender } from './sender.js'

const { dir, url } = JSON.parse(process.argv[2])
const [db, send] = [new ClassicLevel(dir), sender(url, 1)]
await db.open()
await serve('token', (row) => db.put(String(row.id), JSON.stringify(row), { sync: true }).then(() => send(row)))
