import { createReadStream } from 'node:fs'
import type { Command } from 'commander'
import type { Settlement } from '../../plugins/http-writer/index.js'
import { errorMessage, proxySecrets, readProxy, redactor } from '../../sdk/kit/index.js'
import { command, parseCount } from './command.js'
import { printable } from './output.js'

export function addWrite(program: Command): void {
  command(
    program,
    'write [file]',
    'send a file of records as HTTP requests, as a Gobblin job would',
    'courier write --job job.properties records.jsonl',
  )
    .requiredOption('--job <file>', 'a .properties file with gobblin.writer.http. keys')
    .option('--skip <count>', 'skip the first records, to resume', parseCount, 0)
    .option('--proxy <url>', 'an HTTP proxy, or "env" for HTTPS_PROXY, HTTP_PROXY and NO_PROXY')
    .action(write)
}

async function write(
  file: string | undefined,
  { job, skip, proxy }: { job: string; skip: number; proxy?: string },
): Promise<void> {
  const { createClient, createWriter, readJob, readRecordLists } = await import('../../plugins/http-writer/index.js')
  const { settings, notes, secrets } = readJob(job)
  const redact = redactor([...secrets, ...proxySecrets(readProxy(proxy, process.env))])
  const writer = await createWriter(settings, { client: await createClient(settings, proxy) })
  const input = file === undefined || file === '-' ? process.stdin : createReadStream(file)
  const live = process.stderr.isTTY
  const say = (line: string): unknown => process.stderr.write(`${live ? '\r\u001b[K' : ''}${printable(redact(line))}\n`)
  for (const note of notes) say(`warning: ${note}`)

  let [read, unreadable, unsent, lastDone] = [0, 0, 0, -1]
  /** How many records come before the first that the stop left undone. */
  let resumeAt = Number.POSITIVE_INFINITY
  const summary = (): string => {
    const { written, passedOver, failed } = writer.counts
    return `${written} written, ${passedOver} passed over, ${failed + unreadable} failed${unsent > 0 ? ` (${unsent} of them because the job stopped)` : ''}`
  }
  const progress = setInterval(
    () => (live ? process.stderr.write(`\r${summary()}`) : say(summary())),
    live ? 200 : 10_000,
  )
  const interrupt = (): void => {
    writer.stop(new Error('Interrupted.'))
    input.destroy()
  }
  process.once('SIGINT', interrupt).once('SIGTERM', interrupt)

  function settle(index: number, place: string, settlement: Settlement): void {
    if (settlement.outcome !== 'failed') {
      lastDone = Math.max(lastDone, index)
      return
    }
    if (settlement.stopped) {
      resumeAt = Math.min(resumeAt, index)
      // An open pipe would keep the loop waiting for its next record.
      input.destroy()
    }
    if (!settlement.stopped || unsent++ === 0) say(`${place}: ${settlement.error.message}`)
  }

  let failure: unknown
  try {
    for await (const records of readRecordLists(input)) {
      for (const record of records) {
        const index = read++
        if (index < skip) continue
        if ('error' in record) {
          unreadable++
          say(`${record.place}: ${record.error}`)
          continue
        }
        await writer.write(record.operation, (settlement) => settle(index, record.place, settlement))
      }
    }
  } catch (error) {
    failure = writer.fatal ?? error
  }
  input.destroy()
  failure = await writer.close().then(
    () => failure,
    (error) => failure ?? error,
  )
  clearInterval(progress)
  if (live) process.stderr.write('\r\u001b[K')
  if (failure && unsent === 0) say(errorMessage(failure))
  if (failure && read > 0) say(`Stopped. To resume: --skip ${Math.max(skip, Math.min(resumeAt, read))}`)
  if (lastDone > resumeAt)
    say(`Some records up to number ${lastDone + 1} were written already, and resuming sends those again.`)
  console.log(`${summary()}.`)
  if (failure || writer.counts.failed + unreadable > 0) process.exitCode = 1
}
