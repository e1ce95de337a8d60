import { parseArgs } from 'node:util'
import { Scope } from './fixtures/scope.js'
import { TABLE_HEAD, tableRow, writeDocs } from './report.js'
import { findWorks } from './works.js'

const { values: options, positionals: wanted } = parseArgs({
  allowPositionals: true,
  options: {
    rounds: { type: 'string', default: '5' },
    seconds: { type: 'string', default: '3' },
    limit: { type: 'string' },
    cpu: { type: 'boolean', default: false },
    write: { type: 'boolean', default: false },
  },
})
const settings = { rounds: Number(options.rounds), seconds: Number(options.seconds), cpu: options.cpu }
/** How long a work may take, in seconds. The default is about three times what a slow one needs. */
const limit = Number(options.limit ?? 40 + 20 * (settings.rounds + 1) * settings.seconds)
const works = await findWorks()
const chosen = works.filter(
  ([name]) => wanted.length === 0 || wanted.some((part) => name.toLowerCase().includes(part.toLowerCase())),
)
if (chosen.length === 0) throw new Error(`No work has that name. There are: ${works.map(([name]) => name).join('; ')}.`)

let scope
let failWork
for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, () => scope.close().finally(() => process.exit(1)))
// An error from a socket or a timer belongs to the work that is running.
process.on('uncaughtException', (error) => failWork(error))

/** Returns the work's results, or one result that says that it failed. */
async function run(work, measure) {
  scope = new Scope()
  const seconds = limit + (measure.extraSeconds ?? 0)
  const overdue = new Error(`It took more than ${seconds} s. On a slow machine, raise --limit.`)
  const timer = setTimeout(() => failWork(overdue), 1000 * seconds)
  try {
    const results = await new Promise((resolve, reject) => {
      failWork = reject
      measure(scope, settings).then(resolve, reject)
    })
    return results.map((result) => ({ work, ...result }))
  } catch (error) {
    console.error(`"${work}" failed:`, error)
    process.exitCode = 1
    return [{ work, figure: 'failed', values: {} }]
  } finally {
    clearTimeout(timer)
    await scope.close()
  }
}

const results = []
console.log(TABLE_HEAD)
for (const [work, measure] of chosen) {
  const started = performance.now()
  const own = await run(work, measure)
  results.push(...own)
  console.log(own.map(tableRow).join('\n'))
  const [taken, total] = [performance.now() - started, performance.now()].map((ms) => Math.round(ms / 1000))
  console.error(`  (${taken} s, and ${total} s so far)`)
  if (options.write) writeDocs(results, settings)
}
// A failed work may have left a timer behind.
process.exit()
