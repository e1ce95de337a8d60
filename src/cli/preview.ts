import type { Command } from 'commander'
import { type EntityPreview, previewConfig, type RowPreview } from '../index.js'
import { hubOf } from './admin.js'
import { command, configFileOf, TARGET, targetOf } from './command.js'
import { storedOf } from './inspect.js'
import { print, printable, table } from './output.js'

const MAX_CELL = 60

export function addPreview(program: Command): void {
  command(
    program,
    'preview',
    'show what a few source rows would become; sends nothing',
    `courier preview publish/crm main.orders --row '{"id": 7}'`,
  )
    .argument(...TARGET)
    .argument('[table]', 'only the entities with this source or target table')
    .option('--row <json>', 'a source row, in place of real ones')
    .option('--json', 'print JSON, with every value whole')
    .action(async (name: string, only: string | undefined, { row, json }: { row?: string; json?: boolean }, self) => {
      const [pipeline, target] = targetOf(name)
      const stored = await storedOf(self)
      // Only the hub has the secrets of a pipeline that was made in the console.
      const previews = stored?.pipelines.some((made) => made.name === pipeline)
        ? await hubOf(self).preview(pipeline, target, { table: only, row })
        : await previewConfig({ configFile: configFileOf(self) }, { pipeline, target, table: only, row }, stored)
      print(previews, json, () => previews.map(describeEntity).join('\n\n') || `${name} has no entities.`)
      if (previews.some(({ rows }) => rows.some(({ error }) => error))) process.exitCode = 1
    })
}

function describeEntity({ source, target, rows }: EntityPreview): string {
  const blocks = rows.length > 0 ? rows.map(describeRow) : ['The table is empty. Give a row with --row.']
  return `${printable(`${source} -> ${target}`)}\n\n${blocks.join('\n\n').replace(/^(?=.)/gm, '  ')}`
}

function cellsOf(row: RowPreview['row']): string[][] {
  return Object.entries(row).map(([name, value]) => {
    const text = value === null ? 'NULL' : String(value)
    return [name, text.length > MAX_CELL ? `${text.slice(0, MAX_CELL - 1).toWellFormed()}…` : text]
  })
}

function describeRow({ row, results, error }: RowPreview): string {
  const left = cellsOf(row)
  const right = results.flatMap((result, place) => [...(place > 0 ? [['', '']] : []), ...cellsOf(result.row)])
  const lines = Array.from({ length: Math.max(left.length, right.length) }, (_, place) => [
    ...(left[place] ?? ['', '']),
    ...(right[place] ?? []),
  ])
  const requests = results.flatMap(({ request }) => {
    if (!request) return []
    const { method, url, headers, body } = request
    return ['', `${method} ${url}`, ...headers.map((header) => header.join(': ')), ...(body?.split('\n') ?? [])]
  })
  const outcome = error ? [`Rejected: ${error}`] : results.length === 0 ? ['Nothing would be sent.'] : requests
  const header = ['SOURCE', '', results[0]?.op.toUpperCase() ?? '', '']
  return [table(header, lines), ...outcome.map(printable)].join('\n')
}
