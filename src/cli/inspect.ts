import type { Command } from 'commander'
import { tableId } from '../../sdk/index.js'
import { checkConfig, discoverAgent, type Stored } from '../index.js'
import { callAdmin } from './admin.js'
import { command, configFileOf } from './command.js'
import { print, printable, table } from './output.js'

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
      // The file may use definitions that were made in the console, and only a running hub can tell those.
      const stored = await callAdmin<Stored>(self, 'GET', '/stored').catch(() => undefined)
      const report = await checkConfig({ configFile }, stored)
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
    "list an agent's tables and columns; changes nothing",
    'courier discover intake/source',
  )
    .option('--json', 'print JSON')
    .action(async (agent: string, { json }: { json?: boolean }, self) => {
      const tables = await discoverAgent({ configFile: configFileOf(self) }, agent)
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
