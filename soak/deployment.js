/** Sets up one hub or cluster with its own API and databases. A flow is one source with all its targets. */
import { join } from 'node:path'
import { freePort, readJson, until } from '../test/support/basics.js'
import { migratingTable } from '../test/support/model/migrations.js'
import { startApi } from './api.js'
import { TOKEN_FILE } from './canary.js'
import { configOf } from './config.js'
import { journalOf, openSqlite, rowsTable } from './databases.js'
import { HubProcess } from './hub-process.js'
import { Arrivals, Ledger } from './ledger.js'

/**
 * Only a process that is never killed can show a leak, so each kind of hub runs in both ways. A journal's triggers keep
 * the hub from merging changes, so each flow also has a database with none. A cluster has only one, since it refuses SQLite.
 */
export const PLANS = [
  { name: 'killed', hubs: { killed: true }, journal: 'sqlite', concurrent: ['poll', 'sqlite'] },
  { name: 'steady', hubs: { steady: false }, journal: 'postgres', concurrent: ['http', 'postgres'] },
  {
    name: 'cluster',
    hubs: { 'steady-node': false, 'killed-node-1': true, 'killed-node-2': true },
    journal: 'postgres',
    concurrent: [],
    isCluster: true,
  },
]

async function openFlow(run, plan, kind, { api, open, postgresCopy }) {
  const name = `${plan.name}/${kind}`
  const ledger = new Ledger(name, run.fork())
  const concurrency = plan.concurrent.includes(kind) ? 24 : 1
  const received = new Arrivals(ledger, run.findings.at(`${name}/api`), { byKey: concurrency > 1 })
  api.receivers[kind] = received
  if (kind === 'poll') api.feed = { ledger, times: [], latest: new Map() }

  const copies = []
  for (const database of plan.isCluster ? [postgresCopy] : [open.sqlite(`${kind}_copy`), postgresCopy]) {
    const [table, hasJournal] = [`from_${kind}`, database.dialect === plan.journal]
    await database.commit(rowsTable(table))
    if (hasJournal) await database.commit(journalOf(table, database.dialect))
    copies.push({ database, table, hasJournal })
  }

  const database = await open[kind]?.('source')
  const migrating = database && migratingTable('migrating', kind, run.fork())
  await database?.commit(`${rowsTable('rows')}; ${migrating.create}`)
  return { kind, ledger, concurrency, received, copies, database, migrating, report: run.findings.at(name) }
}

export async function deploy(run, plan) {
  const { scope, root, server, canary, findings } = run
  const api = await startApi(scope, { random: run.fork(), canary, report: findings.at(`${plan.name}/api`) })
  const open = {
    sqlite: (name) => openSqlite(scope, join(root, `${plan.name}_${name}.db`)),
    postgres: (name) => server.open(`${plan.name}_${name}`),
  }
  const postgresCopy = await open.postgres('copy')
  const flows = []
  for (const kind of ['http', 'poll', 'postgres', ...(plan.isCluster ? [] : ['sqlite'])])
    flows.push(await openFlow(run, plan, kind, { api, open, postgresCopy }))

  const hubs = []
  for (const [name, isKilled] of Object.entries(plan.hubs)) {
    const onExit = (life, code) => {
      // A node that can't reach its database at start exits with 1, for its supervisor to start it again.
      const missedDatabase = plan.isCluster && code === 1 && (life.phase % 2 === 1 || life.phase !== server.phase)
      if (isKilled && missedDatabase && life.accepted === 0) return
      findings.at(name)('crashed', `It ended with ${code}: ${life.lastLine}`)
      if (!isKilled) run.end()
    }
    const env = { SOAK_PLANT: run.plant.join() }
    const hub = new HubProcess({ name, root, port: await freePort(), isKilled, canary, env, onExit })
    scope.defer(() => hub.end('SIGKILL'))
    hubs.push(hub)
  }

  const resting = new Set()
  const deployment = {
    name: plan.name,
    api,
    flows,
    hubs,
    store: plan.isCluster ? await open.postgres('store') : undefined,
    planted: plan.name === 'steady' && run.plant.length > 0,
    revision: 0,
    /** A writer's pause. */
    rest(ms) {
      return new Promise((resolve) => {
        resting.add(resolve)
        run.pause(ms).then(() => resolve(resting.delete(resolve)))
      })
    },
    /** Makes every writer write at once, and the HTTP clients choose this process. */
    hurry(hub) {
      deployment.preferred = hub
      for (const wake of resting) wake()
      setTimeout(() => {
        deployment.preferred = undefined
      })
    },
    writeConfigs() {
      for (const hub of hubs) hub.writeConfig(configOf(deployment, hub))
    },
    /** Rejects with the entities that are not streaming, or that have rows waiting. */
    async expectGreen() {
      const entities = JSON.parse(await hubs[0].admin('GET', '/pipelines')).flatMap(({ name, entities }) =>
        entities
          .filter(({ state, lag, parked }) => state !== 'streaming' || lag || parked)
          .map(
            ({ agent, source, state, lag, error = '' }) => `${name}/${agent} ${source}: ${state}, lag ${lag}. ${error}`,
          ),
      )
      if (entities.length > 0) throw new Error(entities.join('\n'))
      return true
    },
  }
  deployment.writeConfigs()
  for (const hub of hubs) {
    const life = hub.start()
    await until(() => life.isRunning || life.isOver, 120_000)
    if (life.isOver) throw new Error(`${hub.name} did not start. See ${hub.logFile}.`)
  }
  // A row that is written during a first copy may come twice, and under two keys.
  await until(deployment.expectGreen, 120_000)
  deployment.token = readJson(hubs[0].dir, TOKEN_FILE).token
  canary.addToken(deployment.token)
  return deployment
}
