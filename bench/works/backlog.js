import { readdirSync, readFileSync, statSync } from 'node:fs'
import { join } from 'node:path'
import { setTimeout } from 'node:timers/promises'
import { courier } from '../contenders/courier.js'
import { startFastApi } from '../fixtures/apis.js'
import { small } from '../fixtures/bodies.js'
import { sender } from '../fixtures/requests.js'
import { interleave } from '../fixtures/rounds.js'
import { until } from '../fixtures/scope.js'
import { checkArrivals } from './delivery.js'

const SIZES = { '10 M': 10_000_000, '1 M': 1_000_000 }

function diskBytes({ dir }) {
  const sizes = readdirSync(dir, { recursive: true }).map(
    (name) => statSync(join(dir, name), { throwIfNoEntry: false })?.size ?? 0,
  )
  return sizes.reduce((sum, size) => sum + size)
}

/** A hub that holds `size` rows, and notes the most anonymous memory that it uses. */
async function filled(scope, size) {
  const api = await startFastApi(scope)
  const hub = await courier(scope, { api, concurrency: 64, limits: { maxEndpointBacklogMb: 8192 } })
  let peakMib = 0
  const timer = setInterval(() => {
    if (hub.child.killed) return
    const status = readFileSync(`/proc/${hub.child.pid}/status`, 'utf8')
    peakMib = Math.max(peakMib, Number(/RssAnon:\s*(\d+)/.exec(status)[1]) / 1024)
  }, 200)
  scope.defer(() => clearInterval(timer))
  await hub.load(size)
  return { api, hub, size, peakMib: () => peakMib }
}

async function backlog(scope, { rounds, seconds }) {
  const backlogs = {}
  for (const [name, size] of Object.entries(SIZES)) backlogs[name] = await filled(scope, size)
  const load = sender(scope, small().requests)
  const intake = await interleave(backlogs, rounds, async ({ hub }) => ({
    'intake, rows/s': (await load(hub.url, hub.token, seconds)).rate,
  }))
  const restart = await interleave(backlogs, rounds, async ({ hub }) => {
    await hub.child.stop()
    const started = performance.now()
    await hub.start()
    return { 'restart, ms': performance.now() - started }
  })

  const held = {}
  for (const [name, { hub }] of Object.entries(backlogs)) held[name] = [await hub.stored(), diskBytes(hub)]
  const delivery = await interleave(backlogs, rounds, async ({ api, hub }) => {
    await hub.resume()
    await setTimeout(500)
    const [before, started] = [api.count(), performance.now()]
    await setTimeout(1000 * seconds)
    const rate = (1000 * (api.count() - before)) / (performance.now() - started)
    await hub.pause()
    return { 'delivery, rows/s': rate }
  })

  const drained = {}
  for (const [name, { api, hub, size, peakMib }] of Object.entries(backlogs)) {
    const [count, full] = held[name]
    await hub.resume()
    checkArrivals(name, await api.take(count), count, size)
    await until(async () => (await hub.stored()) === 0)
    await setTimeout(5000)
    drained[name] = {
      'most anonymous memory, MiB': peakMib(),
      'disk still used 5 s after the drain, %': (100 * diskBytes(hub)) / full,
    }
  }
  const byFigure = Object.keys(drained['1 M']).map((figure) => ({
    figure,
    values: Object.fromEntries(Object.keys(SIZES).map((name) => [name, drained[name][figure]])),
  }))
  return [...intake, ...restart, ...delivery, ...byFigure]
}

export const backlogWorks = { Backlog: backlog }
