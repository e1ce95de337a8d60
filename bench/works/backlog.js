import { readdirSync, statSync } from 'node:fs'
import { join } from 'node:path'
import { setTimeout } from 'node:timers/promises'
import { courier, msToRestart } from '../contenders/courier.js'
import { startFastApi } from '../fixtures/apis.js'
import { small } from '../fixtures/bodies.js'
import { sender } from '../fixtures/requests.js'
import { interleave } from '../fixtures/rounds.js'
import { anonymousMib, until } from '../fixtures/scope.js'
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
    if (!hub.child.killed) peakMib = Math.max(peakMib, anonymousMib(hub.child))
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
  const restart = await interleave(backlogs, rounds, async ({ hub }) => ({ 'restart, ms': await msToRestart(hub) }))

  const [large, least] = Object.values(backlogs)
  const [largeCount, count, full] = [await large.hub.stored(), await least.hub.stored(), diskBytes(least.hub)]
  const delivery = await interleave(backlogs, rounds, async ({ api, hub }) => {
    await hub.resume()
    await setTimeout(500)
    const [before, started] = [api.count(), performance.now()]
    await setTimeout(1000 * seconds)
    const rate = (1000 * (api.count() - before)) / (performance.now() - started)
    await hub.pause()
    return { 'delivery, rows/s': rate }
  })

  // The large hub delivers as many rows as the small one has. All of them would take minutes.
  await large.hub.resume()
  await until(() => large.api.count() >= count, { everyMs: 100, timeoutMs: 60_000 + count })
  await large.hub.pause()
  await least.hub.resume()
  checkArrivals('The hub', await least.api.take(count), count, least.size)
  await until(async () => (await least.hub.stored()) === 0)
  await setTimeout(5000)
  const [sent, left] = [large.api.count(), await large.hub.stored()]
  if (sent + left < largeCount) throw new Error(`Of ${largeCount} rows, the hub sent ${sent} and holds ${left}.`)

  const peaks = Object.entries(backlogs).map(([name, { peakMib }]) => [name, peakMib()])
  return [
    ...intake,
    ...restart,
    ...delivery,
    { figure: 'most anonymous memory, MiB', values: Object.fromEntries(peaks) },
    { figure: 'disk still used 5 s after 1 M are drained, %', values: { '1 M': (100 * diskBytes(least.hub)) / full } },
  ]
}

export const backlogWorks = { 'Backlog of 10 million rows': Object.assign(backlog, { extraSeconds: 240 }) }
