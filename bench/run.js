import { parseArgs } from 'node:util'
import { Scope } from './fixtures/scope.js'
import { TABLE_HEAD, tableRow, writeDocs } from './report.js'
import { findWorks } from './works.js'

const { values: options, positionals: wanted } = parseArgs({
  allowPositionals: true,
  options: {
    rounds: { type: 'string', default: '5' },
    seconds: { type: 'string', default: '3' },
    cpu: { type: 'boolean', default: false },
    write: { type: 'boolean', default: false },
  },
})
const settings = { rounds: Number(options.rounds), seconds: Number(options.seconds), cpu: options.cpu }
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
  console.error(`  (${Math.round((performance.now() - started) / 1000)} s)`)
  if (options.write) writeDocs(results, settings)
}
// A failed work may have left a timer behind.
process.exit()
