// `npm run soak`. docs/soak.md has the method.
import { execFileSync } from 'node:child_process'
import { mkdtempSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { Scope } from '../bench/fixtures/scope.js'
import { until } from '../test/support/basics.js'
import { query } from '../test/support/postgres.js'
import { compare } from './compare.js'
import { startServer } from './databases.js'
import { deploy, PLANS } from './deployment.js'
import { injectFaults, killRepeatedly } from './faults.js'
import { readOptions } from './options.js'
import { finalReport, progressLine } from './report.js'
import { checkResources } from './resources.js'
import { Run } from './state.js'
import { load } from './writers.js'

const PROGRESS_MS = 30_000

async function every(run, ms, task) {
  for (await run.pause(ms); !run.isOver; await run.pause(ms)) await task()
}

async function soak(run) {
  const { canary, findings, server } = run
  const deployments = []
  for (const plan of PLANS) deployments.push(await deploy(run, plan))
  const flows = deployments.flatMap((deployment) => deployment.flows)
  const hubs = deployments.flatMap((deployment) => deployment.hubs)
  const steady = hubs.filter(({ isKilled }) => !isKilled)

  run.begin()
  const tasks = [
    ...deployments.flatMap((each) => each.flows.map((flow) => load(run, each, flow))),
    ...deployments.flatMap((each) =>
      each.hubs.filter((hub) => hub.isKilled).map((hub) => killRepeatedly(run, each, hub)),
    ),
    ...injectFaults(run, deployments),
    ...steady.map((hub) => every(run, Math.min(10_000, run.expectedMs / 15), () => hub.sample())),
    // A status shows a failing lane's error, which may quote the API. Another fault may keep it from responding.
    every(run, 2000, () =>
      run.random
        .pick(hubs)
        .admin('GET', '/pipelines')
        .catch(() => {}),
    ),
    every(run, PROGRESS_MS, () => console.log(progressLine(run, flows))),
  ]
  // A task that fails ends the run, and the comparison still says what became of the rows.
  const failed = (error) => {
    findings.at('the run')('stuck', error.stack)
    run.end()
  }
  await Promise.all(tasks.map((task) => task.catch(failed)))

  console.log(`${progressLine(run, flows)}. Comparing.`)
  await until(() => hubs.every(({ life }) => life.isRunning || life.isOver), 120_000)
  await Promise.all(deployments.map((deployment) => compare(run, deployment).catch(failed)))
  const resources = steady.flatMap((hub) => checkResources(hub, findings.at(hub.name), run.elapsedMs))
  for (const hub of hubs) {
    const code = await hub.end('SIGTERM')
    if (code !== 0) findings.at(hub.name)('crashed', `It ended with ${code} on SIGTERM: ${hub.life.lastLine}`)
  }
  server.dumpInto(run.root)
  canary.searchFiles('the run', run.root)
  await canary.searchStores('the run', run.root)
  const [{ server_version }] = await query(server.url('postgres'), 'SHOW server_version')
  console.log(`\n${finalReport(run, flows, resources, server_version.split(' ')[0])}`)
  return findings.count() === 0
}

const options = readOptions()
try {
  execFileSync('prlimit', ['--version'])
} catch {
  console.error('The soak needs Linux and prlimit, which is in util-linux.')
  process.exit(2)
}
const scope = new Scope()
const root = mkdtempSync(join(tmpdir(), 'courier-soak-'))
let run
const abandon = () => {
  run?.end()
  return scope.close().finally(() => process.exit(1))
}
for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, abandon)
console.log(`Soaking with seed ${options.seed} in ${root}.`)
try {
  run = new Run(options, { scope, root, server: await startServer(scope) })
  const passed = await soak(run)
  await scope.close()
  if (passed) rmSync(root, { recursive: true })
  process.exit(passed ? 0 : 1)
} catch (error) {
  console.error(error)
  await abandon()
}
