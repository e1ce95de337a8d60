/** The end of a run: waits until the hubs have delivered everything, and compares each target with what was acknowledged. */
import { setTimeout } from 'node:timers/promises'
import { until } from '../test/support/basics.js'
import { differences } from '../test/support/model/compare.js'
import { Arrivals, describeRow } from './ledger.js'

const PATIENCE_MS = 120_000

/** The migrating table's differences. A column that the source has dropped stays in the target, and is left out. */
async function migratingDifferences(source, { database, table }) {
  const names = Object.keys((await source.rows('SELECT * FROM migrating LIMIT 1'))[0] ?? {})
  const rows = async () =>
    (await database.rows(`SELECT * FROM ${table}_migrating`)).map((row) =>
      Object.fromEntries(names.map((name) => [name, row[name]])),
    )
  return differences({ source, target: { rows } }, ['migrating'])
}

/** Rejects while a target lacks the marker, a last Insert that follows all other changes of the flow. */
async function expectMarker({ ledger, received, copies }) {
  const marker = ledger.changes.at(-1)
  if (!received.first.has(marker)) throw new Error(`${ledger.name}/api lacks the last change.`)
  for (const { database, table } of copies) {
    const found = await database.rows(`SELECT id FROM ${table} WHERE id = ${marker.id}`)
    if (found.length === 0) throw new Error(`${ledger.name}/${database.dialect} lacks the last change.`)
  }
}

/** One statement writes all its rows at once, and PostgreSQL's planner chooses the order in which their triggers fire. */
function byStatement(journal) {
  const groups = []
  for (const row of journal) {
    if (row.statement && row.statement === groups.at(-1)?.[0].statement) groups.at(-1).push(row)
    else groups.push([row])
  }
  return groups
}

async function compareCopy(run, flow, copy) {
  const { ledger } = flow
  const { database, table, hasJournal } = copy
  const report = run.findings.at(`${ledger.name}/${database.dialect}`)
  const found = new Map()
  for (const row of await database.rows(`SELECT * FROM ${table}`)) {
    const change = ledger.changeOf(row)
    if (change) found.set(change.id, change)
    else report('changed', `No change wrote ${describeRow(row)}.`)
  }
  ledger.compareTable(found, report)
  if (hasJournal) {
    const journal = new Arrivals(ledger, report, { once: true })
    const rankOf = (row) => ledger.changeOf(row, row.op === 'DELETE')?.rank ?? 0
    for (const rows of byStatement(await database.rows(`SELECT * FROM ${table}_journal ORDER BY place`)))
      for (const row of rows.sort((a, b) => rankOf(a) - rankOf(b))) journal.add(row, row.op === 'DELETE')
    journal.check()
  }
  if (!flow.migrating) return
  // PostgreSQL's migrations are noticed within five seconds, and until then the status is green.
  await until(async () => {
    const lines = await migratingDifferences(flow.database, copy)
    if (lines.length > 0) throw new Error(lines.join('\n'))
    return true
  }).catch(({ cause }) => report('migrated', cause.message))
}

export async function compare(run, deployment) {
  const { name, flows, hubs } = deployment
  const report = run.findings.at(name)
  const settled = (condition) => until(condition, PATIENCE_MS).catch(({ cause }) => report('stuck', cause?.message))
  await settled(async () => {
    await deployment.expectGreen()
    for (const flow of flows) await expectMarker(flow)
    return true
  })
  for (const flow of flows) {
    // At a concurrency above 1, the marker may have overtaken changes of other rows, or their duplicates.
    for (let seen; flow.concurrency > 1 && seen !== flow.received.count; await setTimeout(1000))
      seen = flow.received.count
    flow.ledger.checkSequences(flow.report)
    flow.received.check()
    for (const copy of flow.copies) await compareCopy(run, flow, copy)
  }
  await settled(async () => {
    const { failed, output } = await hubs[0].command('status', '--check')
    if (failed) throw new Error(output)
    return true
  })
  const { failed, output } = await hubs[0].command('export')
  if (failed) report('refused', output)
}
