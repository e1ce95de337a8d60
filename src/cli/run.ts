import { type Command, Option } from 'commander'
import { errorMessage } from '../../sdk/kit/index.js'
import { createHub, type Force, type Hub, LOG_LEVELS, type LogOptions } from '../index.js'
import { callAdmin } from './admin.js'
import { tuneCollector } from './collector.js'
import { command, configFileOf } from './command.js'
import { curlLine } from './curl.js'
import { forceOption, forcing } from './force.js'
import { printable } from './output.js'

interface RunOptions {
  readonly force?: Force
  readonly acceptLoss?: boolean
  readonly logLevel: LogOptions['level']
}

const FORCE = 'apply the file even if undelivered rows would be lost or reordered, or an entity would stop'

export function addRun(program: Command): void {
  command(program, 'run', 'run the server (the hub) until it is interrupted', 'courier run --log-level debug')
    .addOption(forceOption(FORCE))
    .option('--accept-loss', 'start despite damaged or missing data, and give up the rows that it held')
    .addOption(new Option('--log-level <level>', 'what to log').choices(LOG_LEVELS).default('info'))
    .action((options: RunOptions, self) => run(configFileOf(self), options))

  command(program, 'reload', 'apply the configuration file to the running hub, as SIGHUP does', 'courier reload')
    .addOption(forceOption(FORCE))
    .action(async ({ force }: RunOptions, self) => {
      const reload = (consent: Force = false): Promise<{ warnings: string[] } | undefined> =>
        callAdmin(self, 'POST', `/reload?force=${encodeURIComponent(consent)}`)
      const result = await forcing(force, reload).catch((error) => {
        if (/variable \S+ is not set/.test(error.message))
          error.message +=
            '\nA running hub keeps the environment that it started with. Restart it with the variable set.'
        throw error
      })
      console.log('Reloaded.')
      for (const warning of result?.warnings ?? []) console.error(printable(warning))
    })
}

async function run(configFile: string, { force, acceptLoss, logLevel }: RunOptions): Promise<void> {
  tuneCollector()
  const hub = await createHub({ configFile, log: { level: logLevel, destination: await readableLog() } })
  const interrupted = new Promise<void>((resolve) => {
    // `once`, so that a second Ctrl-C ends the process at once. Nothing that was accepted is lost by that.
    process.once('SIGINT', resolve).on('SIGTERM', resolve)
  })
  process.on('SIGHUP', () => {
    hub.reload().catch((error) => hub.log.error(`The reload changed nothing: ${errorMessage(error)}`))
  })
  // A write past a file size limit must fail like one to a full disk, not end the process.
  if (process.platform !== 'win32') process.on('SIGXFSZ', () => {})
  await hub.start({ force, acceptLoss })
  console.log(banner(hub))
  // With no listener and every lane paused, nothing else would keep the process waiting.
  const alive = setInterval(() => {}, 2 ** 30)
  await interrupted
  clearInterval(alive)
  hub.log.info('Stopping, once the requests and writes under way have ended. A second Ctrl-C is safe.')
  await hub.stop()
}

/** On a terminal. Elsewhere the log is JSON lines. */
async function readableLog(): Promise<LogOptions['destination']> {
  if (!process.stderr.isTTY) return undefined
  const { default: pretty } = await import('pino-pretty')
  return pretty({ destination: 2, sync: true, singleLine: true, translateTime: 'SYS:HH:MM:ss' })
}

const NEEDS_TOKEN = ', with TOKEN set to one from "courier token create"'

function banner({ adminUrl, listeners }: Hub): string {
  const lines = listeners.flatMap(({ pipeline, url, example }) =>
    example
      ? [
          `${pipeline} listens on ${url}. Try it${example.tokenFile ? '' : NEEDS_TOKEN}:`,
          '',
          `  ${curlLine(example)}`,
          '',
        ]
      : [`${pipeline} listens on ${url}.`],
  )
  return [
    ...(adminUrl ? [`Admin API and console on ${adminUrl}. "courier console" prints a link that signs you in.`] : []),
    ...lines,
    'Running. Ctrl-C stops it.',
  ].join('\n')
}
