/** Delivers a file of JSON lines as a hand-written job would, in the way that `kind` names. It keeps no position. */
import { readFileSync } from 'node:fs'
import Database from 'better-sqlite3'
import { ClassicLevel } from 'classic-level'
import pg from 'pg'
import { BINDINGS } from '../fixtures/row.js'
import { caller, inLoops, sender } from './sender.js'

const { kind, url, path, dir, concurrency } = JSON.parse(process.argv[2])
const NAMES = BINDINGS.map(({ name }) => name)
const UPSERT = `ON CONFLICT (id) DO UPDATE SET ${NAMES.slice(1).map((name) => `${name} = excluded.${name}`)}`

function* inBatches(lines, size) {
  for (let start = 0; start < lines.length; start += size)
    yield lines.slice(start, start + size).map((line) => JSON.parse(line))
}

/** Returns a function that is durable when it resolves. What comes during one write shares the next. */
function groupCommit(db) {
  let [waiting, next, last] = [[], undefined, undefined]
  async function write() {
    await last
    const operations = waiting
    ;[waiting, next] = [[], undefined]
    last = db.batch(operations, { sync: true })
    await last
  }
  return (operation) => {
    waiting.push(operation)
    next ??= write()
    return next
  }
}

const KINDS = {
  rows() {
    const send = sender(url, concurrency)
    return (lines) => inLoops(concurrency, lines, (line) => send(JSON.parse(line)))
  },
  items() {
    const send = sender(url, concurrency)
    return (lines) =>
      inLoops(concurrency, lines, async (line) => {
        const { id, lines: items } = JSON.parse(line)
        for (const [index, item] of items.entries()) await send({ id, line: index, ...item })
      })
  },
  batches() {
    const call = caller(url, concurrency)
    return (lines) =>
      inLoops(concurrency, inBatches(lines, 100), async (rows) => {
        const results = await call('/batch', rows)
        if (results.length !== rows.length || results.some(({ status }) => status !== 200))
          throw new Error('It failed.')
      })
  },
  ids() {
    const [call, db] = [caller(url, concurrency), new ClassicLevel(dir)]
    const commit = groupCommit(db)
    return (lines) =>
      inLoops(concurrency, lines, async (line) => {
        const { id, ...fields } = JSON.parse(line)
        if (await db.get(String(id))) throw new Error(`The row ${id} has a record already.`)
        await commit({ type: 'put', key: String(id), value: (await call('/records', fields)).id })
      })
  },
  /** Each row is taken off a durable list once it has been sent. */
  deadLetters() {
    const [send, commit] = [sender(url, concurrency), groupCommit(new ClassicLevel(dir))]
    return (lines) =>
      inLoops(concurrency, lines, async (line) => {
        const row = JSON.parse(line)
        await send(row)
        await commit({ type: 'del', key: String(row.id) })
      })
  },
  postgres() {
    const pool = new pg.Pool({ connectionString: url, max: 1 })
    const types = ['bigint', 'text', 'text', 'int', 'numeric', 'text', 'boolean', 'timestamptz', 'text']
    const text = `INSERT INTO orders SELECT * FROM unnest(${types.map((type, index) => `$${index + 1}::${type}[]`)}) ${UPSERT}`
    return async (lines) => {
      for (const rows of inBatches(lines, 1000))
        await pool.query({ name: 'put', text, values: NAMES.map((name) => rows.map((row) => row[name])) })
    }
  },
  sqlite() {
    const db = new Database(path)
    db.pragma('synchronous = FULL')
    const put = db.prepare(`INSERT INTO orders VALUES (${NAMES.map(() => '?')}) ${UPSERT}`)
    const putAll = db.transaction((rows) => {
      for (const row of rows) put.run(NAMES.map((name) => (name === 'paid' ? Number(row.paid) : row[name])))
    })
    return (lines) => {
      for (const rows of inBatches(lines, 1000)) putAll(rows)
    }
  },
}

const deliver = KINDS[kind]()
process.on('message', (file) => deliver(readFileSync(file, 'utf8').split('\n')))
process.send('ready')
