import { type Command, InvalidArgumentError } from 'commander'
import type { CleanupReport } from '../index.js'
import { hubOf } from './admin.js'
import { command } from './command.js'
import { print, printable, table } from './output.js'

interface CleanupOptions {
  readonly plugin?: string
  readonly set?: Record<string, string>
  readonly json?: boolean
}

function parseSetting(text: string, earlier: Record<string, string> = {}): Record<string, string> {
  const [, key, value = ''] = /^(\w+)=(.*)$/s.exec(text) ?? []
  if (!key) throw new InvalidArgumentError('Write it as KEY=VALUE, such as path=old.db.')
  return { ...earlier, [key]: value }
}

export function addCleanup(program: Command): void {
  command(program, 'cleanup', 'list or drop unused replication slots, publications and triggers', 'courier cleanup')
    .argument('[names...]', 'drop these, by the names in the list')
    .option('--plugin <name>', "look in one database of this plugin, and not in the pipelines' sources")
    .option('--set <key=value>', "a setting of that database's source, such as path=old.db", parseSetting)
    .option('--json', 'print JSON')
    .action(async (drop: string[], { plugin, set, json }: CleanupOptions, self: Command) => {
      if (set && !plugin) self.error('error: --set needs --plugin.')
      const report = await hubOf(self).cleanup({ drop, plugin, config: set })
      print(report, json, () => describe(report, drop.length > 0))
      for (const error of json ? [] : report.errors) console.error(printable(error))
      if (report.errors.length > 0) process.exitCode = 1
    })
}

function describe({ unused, dropped }: CleanupReport, drops: boolean): string {
  if (drops)
    return (
      dropped.map(({ name, place }) => printable(`Dropped ${name} in ${place}.`)).join('\n') || 'Nothing was dropped.'
    )
  if (unused.length === 0) return 'Nothing unused was found.'
  const rows = unused.map(({ name, place, description, active }) => [
    name,
    place,
    `${description}${active ? ' (active)' : ''}`,
  ])
  return `${table(['NAME', 'DATABASE', 'WHAT'], rows)}

No lane of this hub uses these, but they may be another hub's, which would lose its waiting changes.
To drop some, run this command again with their names.`
}
