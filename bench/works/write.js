import { writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { CLI } from '../contenders/courier.js'
import { startFastApi } from '../fixtures/apis.js'
import { checkArrivals, drainRates } from '../fixtures/drain.js'
import { rowsFrom } from '../fixtures/row.js'
import { peerFile } from '../fixtures/scope.js'

/** Each round is one whole run of a program, with its start. */
async function write(scope, { rounds, seconds }) {
  const [api, dir] = [await startFastApi(scope), scope.folder()]
  const [job, file] = [join(dir, 'job.properties'), join(dir, 'records.jsonl')]
  writeFileSync(job, `gobblin.writer.http.urlTemplate=${api.url}/orders/\${id}\ngobblin.writer.http.verb=put\n`)
  function load(count) {
    const records = rowsFrom(0, count).map((row) => JSON.stringify({ keys: { id: row.id }, body: JSON.stringify(row) }))
    writeFileSync(file, records.join('\n'))
  }
  const programs = {
    Courier: { load, args: [CLI, 'write', '--job', job, file] },
    'readline and undici': { load, args: [peerFile('readline-sender'), api.url, file] },
  }
  async function deliver({ args }, count, name) {
    const ms = await scope.msToRun(args)
    checkArrivals(name, await api.take(count), count)
    return (1000 * count) / ms
  }
  return drainRates(programs, { rounds, seconds }, { deliver })
}

export const writeWorks = { '`courier write` with its defaults': write }
