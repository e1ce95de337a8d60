/** The SQLite plugin with the faults that `--plant` names, to show that the soak finds them. The product has no such switch. */
import { openSync, writeFileSync } from 'node:fs'
import sqlite from '../dist/sqlite.js'

const wanted = new Set(process.env.SOAK_PLANT.split(','))
const leaked = []

// Each leak is fast enough to show in a run of a few seconds.
const leaking = setInterval(() => {
  if (wanted.has('memory')) leaked.push(Buffer.alloc(2 ** 20, 1))
  if (wanted.has('descriptors')) for (const _ of [1, 2, 3, 4, 5]) openSync('/dev/null')
}, 200).unref()
// A long run must not take the machine with it.
setTimeout(() => clearInterval(leaking), 600_000).unref()

if (wanted.has('secret')) {
  console.error(`Signing with ${process.env.SIGNING_SECRET}`)
  writeFileSync('debug.txt', btoa(`user:${process.env.DATABASE_PASSWORD}`))
}

/** A fault goes by a change's own number, so that it hits the same changes in each lane and after each retry. */
const hits = (fault, { table, op, after }, wantedOp, remainder) =>
  wanted.has(fault) && table === 'main.rows' && op === wantedOp && after.n % 5 === remainder

function spoil(batch) {
  // A flow's last Insert shows that all has been delivered, so the last change of a batch is neither altered nor dropped.
  const last = batch.changes.at(-1)
  const changes = batch.changes.map((change) =>
    change !== last && hits('changed', change, 'Insert', 3)
      ? { ...change, after: { ...change.after, amount: '1' } }
      : change,
  )
  for (const [place, change] of changes.entries()) {
    if (!hits('reordered', change, 'Update', 2)) continue
    const earlier = changes.findIndex(({ table, after }) => table === change.table && after?.id === change.after.id)
    const other = changes[earlier]
    changes[earlier] = { ...change, position: other.position }
    changes[place] = { ...other, position: change.position }
  }
  const kept = changes.filter((change) => change.position === last.position || !hits('lost', change, 'Insert', 1))
  return { ...batch, changes: kept, commits: undefined }
}

async function open(settings, host) {
  const source = await sqlite.source.open(settings, host)
  const changes = source.changes.bind(source)
  return Object.assign(source, {
    async *changes(...args) {
      for await (const batch of changes(...args)) yield spoil(batch)
    },
  })
}

export default { name: 'planted', apiVersion: sqlite.apiVersion, source: { ...sqlite.source, open } }
