import type { Command } from 'commander'
import { type Table, tableId } from '../../sdk/index.js'
import { checkConfig, discoverAgent, type Stored } from '../index.js'
import { callAdmin, hubOf } from './admin.js'
import { command, configFileOf } from './command.js'
import { print, printable, table } from './output.js'

/** The file may use definitions that were made in the console, and only a running hub can tell those. */
export const storedOf = (self: Command): Promise<Stored | undefined> =>
  callAdmin<Stored>(self, 'GET', '/stored').catch(() => undefined)

/** Only the hub has the secrets of a pipeline that was made in the console. */
async function discover(self: Command, name: string): Promise<Table[]> {
  const stored = await storedOf(self)
  const [pipeline = '', agent] = name.split('/')
  if (agent === undefined || !stored?.pipelines.some((made) => made.name === pipeline))
    return discoverAgent({ configFile: configFileOf(self) }, name, stored)
  return hubOf(self).discover(pipeline, agent)
}

export function addInspectCommands(program: Command): void {
  command(
    program,
    'check',
    'validate the file, its connections and its mappings; changes nothing',
    'courier check -c prod.yaml',
  )
    .option('--json', 'print JSON')
    .action(async ({ json }: { json?: boolean }, self) => {
      const configFile = configFileOf(self)
      const report = await checkConfig({ configFile }, await storedOf(self))
      const { faults, outages, warnings } = report
      process.exitCode = faults.length > 0 ? 2 : outages.length > 0 ? 1 : 0
      if (json) return console.log(JSON.stringify(report, null, 2))
      for (const line of [...faults, ...outages]) console.error(line)
      for (const line of warnings) console.log(`warning: ${line}`)
      if (process.exitCode === 0) console.log(`${configFile} is valid.`)
    })

  command(
    program,
    'discover <agent>',
    'list the tables of a source or target, given as [PIPELINE/]NAME',
    'courier discover intake/source',
  )
    .option('--json', 'print JSON')
    .action(async (agent: string, { json }: { json?: boolean }, self) => {
      const tables = await discover(self, agent)
      const blocks = tables.map((found) => {
        const rows = found.columns.map(({ name, type, nativeType, nullable }) => [
          name,
          nativeType || type,
          found.key.includes(name) ? 'key' : nullable ? '' : 'required',
        ])
        return `${printable(tableId(found))}\n${table(['COLUMN', 'TYPE', ''], rows).replace(/^/gm, '  ')}`
      })
      print(tables, json, () => blocks.join('\n\n') || `${agent} has no tables yet.`)
    })
}
