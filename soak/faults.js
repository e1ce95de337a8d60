import { setTimeout } from 'node:timers/promises'

/** How long a process is given to deliver on all its lanes. Past that one will do, so that kills also meet outages. */
const ALL_LANES_MS = 1500
/** How long a process may go without both accepting and delivering. */
const PATIENCE_MS = 120_000

/** Waits until a process has returned a 202 and delivered changes of its own. Returns those by lane, unless it ended first. */
async function untilWorking(run, deployment, hub, life) {
  // A node has only its share of a cluster's lanes.
  const allLanes = deployment.store ? 1 : deployment.flows.reduce((sum, { copies }) => sum + 1 + copies.length, 0)
  const started = Date.now()
  let acceptedAt
  for (; !run.isOver && !life.isOver; await setTimeout(acceptedAt ? 250 : 20)) {
    if (Date.now() - started > PATIENCE_MS) throw new Error(`${hub.name} is stuck. See ${hub.logFile}.`)
    if (life.isRunning && !life.wasHurried) deployment.hurry(hub)
    life.wasHurried = life.isRunning
    if (life.accepted === 0) continue
    // A look at the metrics costs the hub more than a delivery does, and just now it would come too early.
    if (!acceptedAt) {
      acceptedAt = Date.now()
      continue
    }
    const lanes = await hub.delivered().catch(() => new Map())
    if (lanes.size >= (Date.now() - acceptedAt < ALL_LANES_MS ? allLanes : 1)) return lanes
  }
  return undefined
}

/** Kills a hub again and again, and leaves it running when the run ends. */
export async function killRepeatedly(run, deployment, hub) {
  const random = run.fork()
  const start = () => Object.assign(hub.start(), { phase: run.server.phase })
  let startMs = 500
  for (let { life } = hub; ; life = start()) {
    const began = Date.now()
    const lanes = await untilWorking(run, deployment, hub, life)
    startMs = Math.min(3000, Date.now() - began)
    if (lanes) {
      // The kill comes while these writes are stored, delivered or checkpointed, and most often in the first of those.
      deployment.hurry(hub)
      await setTimeout(300 * random() ** 2)
    }
    if (life.isOver) continue
    if (run.isOver) return
    run.killed(hub, life.accepted, lanes)
    await hub.end('SIGKILL')
    if (random() < 0.05) run.canary.searchFiles(hub.name, hub.dir)
    if (random() < 0.05) {
      start()
      await setTimeout(random.below(startMs))
      await hub.end('SIGKILL')
      run.tally('Further kills, during a start')
    }
  }
}

const mood = (name, label) => ({
  everySeconds: 30,
  async inject(run, random, { api }) {
    if (api.mood) return
    api.mood = name
    run.tally(label)
    await run.pause(500 + random.below(2500))
    api.mood = undefined
  },
})

/** Each comes about once in `everySeconds` to one deployment that it `suits`. They overlap each other and the kills. */
const FAULTS = [
  mood('flaky', 'Spells of a flaky API'),
  mood('slow', 'Spells of a slow API'),
  mood('down', 'Outages of an API'),
  {
    everySeconds: 60,
    async inject(run, random) {
      const mode = random.pick(['immediate', 'fast'])
      run.tally(mode === 'fast' ? 'Restarts of PostgreSQL' : 'Crashes of PostgreSQL')
      await run.server.restart(mode, () => run.pause(random.below(1000)))
    },
  },
  {
    everySeconds: 30,
    suits: ({ store }) => !store,
    async inject(run, random, { flows }) {
      const files = flows.flatMap(({ database, copies }) => [database, ...copies.map((copy) => copy.database)])
      await random.pick(files.filter((file) => file?.lock)).lock(() => run.pause(500 + random.below(2000)))
      run.tally('Locks on a SQLite file')
    },
  },
  {
    everySeconds: 25,
    suits: ({ store }) => !store,
    async inject(run, random, { hubs: [hub] }) {
      while (!hub.life.isRunning && !run.isOver) await setTimeout(20)
      const { life } = hub
      // The smallest limit fails every write. The others tear a write, and spare the files that are still small.
      hub.limitFiles(life, random.pick([100, random.below(20_000), random.below(500_000)]))
      run.tally('Full disks', hub.name)
      await run.pause(300 + random.below(1500))
      hub.limitFiles(life, 'unlimited')
    },
  },
  {
    everySeconds: 15,
    async inject(run, random, deployment) {
      deployment.revision++
      deployment.writeConfigs()
      const hub = random.pick(deployment.hubs)
      while (!hub.life.isRunning && !run.isOver) await setTimeout(20)
      await hub.admin('POST', '/reload').then(
        () => run.tally('Reloads', hub.name),
        (error) => run.tally('Reloads that another fault cut short', `${hub.name}: ${error.message}`),
      )
    },
  },
  {
    everySeconds: 6,
    inject(_run, random, { flows }) {
      random.pick(flows.filter(({ migrating }) => migrating)).wantsMigration = true
    },
  },
]

/** A run of under two minutes gets its faults closer together, so that it still meets each kind. */
export function injectFaults(run, deployments) {
  return FAULTS.map(async ({ everySeconds, suits = () => true, inject }) => {
    const random = run.fork()
    const spanMs = Math.min(2000 * everySeconds, run.expectedMs * 0.8)
    for (await run.pause(random() * spanMs); !run.isOver; await run.pause(random() * spanMs))
      await inject(run, random, random.pick(deployments.filter(suits)))
  })
}
