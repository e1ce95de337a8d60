/** Sends the rows that hand-written triggers have put in an outbox table, and deletes them. */
import Database from 'better-sqlite3'
import { inLoops, sender } from './sender.js'

const { url, path, concurrency } = JSON.parse(process.argv[2])
const [db, send] = [new Database(path), sender(url, concurrency)]
const read = db.prepare('SELECT seq, after FROM outbox ORDER BY seq LIMIT 1000')
const forget = db.prepare('DELETE FROM outbox WHERE seq <= ?')
process.on('message', async () => {
  for (let page = read.all(); page.length > 0; page = read.all()) {
    await inLoops(concurrency, page, ({ after }) => send(JSON.parse(after)))
    forget.run(page.at(-1).seq)
  }
})
process.send('ready')
