/** The load. Each writer makes a few changes, waits until its source has acknowledged them, and goes on. */
import { createHmac } from 'node:crypto'
import { setTimeout } from 'node:timers/promises'

const CLIENTS = 4
/** How long a client tries one request before the run counts as stuck. */
const PATIENCE_MS = 120_000

/** Sends until some node returns 202, always under one key, and returns the last row's sequence. */
async function sendUntilAccepted(run, deployment, { ledger, report }, changes) {
  const { hubs, token } = deployment
  const items = changes.map((change) => {
    const { id, n, amount, note } = ledger.rowOf(change)
    const values = change.op === 'Delete' ? '' : `,"n":${n},"amount":${amount},"note":${JSON.stringify(note)}`
    return `{"op":"${change.op}","id":${id}${values}}`
  })
  const body = items.length === 1 ? items[0] : `[${items}]`
  const [collection, proof] =
    ledger.random() < 0.3
      ? [
          'signed',
          { 'x-signature': createHmac('sha256', run.canary.secrets.SIGNING_SECRET).update(body).digest('hex') },
        ]
      : ['bearer', { authorization: `Bearer ${token}` }]
  const options = { method: 'POST', body, headers: { ...proof, 'idempotency-key': `change-${changes[0].n}` } }
  let last
  for (const deadline = Date.now() + PATIENCE_MS; Date.now() < deadline; await setTimeout(40)) {
    const running = hubs.filter(({ life }) => life.isRunning)
    const hub = running.includes(deployment.preferred) ? deployment.preferred : run.random.pick(running)
    if (!hub) continue
    const { life } = hub
    last = await hub
      .call(`http://127.0.0.1:${hub.port}/${collection}/rows`, options)
      .catch(({ message }) => ({ message }))
    if (last.status === 202) {
      life.accepted += changes.length
      return JSON.parse(last.text).sequence
    }
    run.tally(last.status ? 'Requests that got 503' : 'Requests that were cut off')
    if (last.status && last.status !== 503) report('refused', `A good request got ${last.status}: ${last.text}`)
  }
  throw new Error(`${ledger.name} accepted nothing for ${PATIENCE_MS / 1000} seconds: ${JSON.stringify(last)}`)
}

async function writeHttp(run, deployment, flow, changes) {
  const last = await sendUntilAccepted(run, deployment, flow, changes)
  for (const [place, change] of changes.entries()) flow.ledger.acknowledge(change, last - changes.length + 1 + place)
}

function writeFeed(_run, { api }, { ledger }, changes) {
  for (const change of changes) {
    api.feed.times.push(Date.now())
    api.feed.latest.set(change.id, change)
    ledger.acknowledge(change)
  }
}

function statementOf(ledger, change) {
  const { id, n, amount, note } = ledger.rowOf(change)
  const text = note === null ? 'NULL' : `'${note.replaceAll("'", "''")}'`
  return {
    Insert: `INSERT INTO rows VALUES (${id}, ${n}, ${amount}, ${text})`,
    Update: `UPDATE rows SET n = ${n}, amount = ${amount}, note = ${text} WHERE id = ${id}`,
    Delete: `DELETE FROM rows WHERE id = ${id}`,
  }[change.op]
}

/** A broken constraint, or a column that SQLite can't drop at once. */
const isRefusal = ({ code, message }) =>
  /^(SQLITE_CONSTRAINT|23)/.test(code) || /error in trigger _courier_/.test(message)

async function writeDatabase(run, _deployment, flow, changes) {
  const { ledger, database, migrating } = flow
  const attempt = ({ sql, done }) =>
    database.commit(sql).then(done, (error) => {
      if (!isRefusal(error)) throw new Error(`${ledger.name} refused ${sql}: ${error.message}`)
    })
  if (ledger.random() < 0.5) await attempt(migrating.write())
  const migration = flow.wantsMigration && migrating.migrate()
  if (migration && (await attempt(migration))) {
    flow.wantsMigration = false
    run.tally('Schema migrations', `${ledger.name}: ${migration.sql}`)
  }
  await database.commit(changes.map((change) => statementOf(ledger, change)).join(';'))
  for (const change of changes) ledger.acknowledge(change)
}

const WRITES = { http: writeHttp, poll: writeFeed, sqlite: writeDatabase, postgres: writeDatabase }
const MEAN_CHANGES = 4.2

/** Writes about `run.rate` changes a second until the run ends, with a burst now and then, and then one last Insert. */
export async function load(run, deployment, flow) {
  const { kind, ledger, received } = flow
  const { random } = ledger
  const write = (changes) => WRITES[kind](run, deployment, flow, changes)
  const writers = kind === 'http' ? CLIENTS : 1
  // A poll sees states and not changes. So that each change must arrive, an item changes only once its last one has.
  const options = kind === 'poll' ? { deletes: false, mayChange: (change) => received.first.has(change) } : {}
  const loops = Array.from({ length: writers }, async (_, writer) => {
    while (!run.isOver) {
      const length = random() < 0.01 ? 20 + random.below(200) : random.pick([1, 1, 2, 3, 8])
      await write(Array.from({ length }, () => ledger.next(writer, options)))
      await deployment.rest((2000 * random() * MEAN_CHANGES * writers) / run.rate)
    }
  })
  await Promise.all(loops)
  await write([ledger.next(0, { mayChange: () => false })])
}
