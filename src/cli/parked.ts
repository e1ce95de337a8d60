import type { Command } from 'commander'
import { type ParkedRow, parseKey } from '../index.js'
import { hubOf } from './admin.js'
import { collect, command, parseCount, parseNumber, TARGET, targetOf } from './command.js'
import { counted, print, printable } from './output.js'

interface ListOptions {
  readonly json?: boolean
  readonly table?: string
  readonly key?: string[]
  readonly offset?: number
  readonly limit?: number
}

const PAGE = 1000
const parseIds = (text: string, earlier: number[] = []): number[] => [...earlier, parseNumber(text)]
const report = (done: string, rows: number): void => console.log(`${done} ${counted(rows, 'row')}.`)

export function addParked(program: Command): void {
  const parked = command(
    program,
    'parked',
    'list, replay or discard rejected rows (the dead-letter queue)',
    'courier parked list publish/crm',
  )

  command(parked, 'list', 'list parked rows and those held behind them', 'courier parked list publish/crm')
    .argument(...TARGET)
    .option('--table <table>', 'only the rows of this source or target table')
    .option('--key <column=value>', 'only the rows with this key; once for each of its columns', collect)
    .option('--offset <count>', 'skip this many rows', parseCount)
    .option('--limit <count>', 'list at most this many rows', parseCount)
    .option('--json', 'print JSON')
    .action(list)

  command(parked, 'add', 'park the rejected row that blocks a lane now', 'courier parked add publish/crm')
    .argument(...TARGET)
    .option('--force', 'park it although the target has not rejected it, as when it causes a 500')
    .action(async (target: string, options: { force?: boolean }, self) =>
      report('Parked', await hubOf(self).parked.add(...targetOf(target), options)),
    )

  command(parked, 'replay', 'send parked rows again, in order', 'courier parked replay publish/crm --latest')
    .argument(...TARGET)
    .argument('[id...]', 'only these, with the rows held behind them', parseIds)
    .option('--latest', "send only each key's newest state")
    .action(async (target: string, ids: number[], { latest }: { latest?: boolean }, self) => {
      const options = { ids: ids.length > 0 ? ids : undefined, latest }
      report('Replaying', await hubOf(self).parked.replay(...targetOf(target), options))
    })

  command(
    parked,
    'discard',
    'drop parked rows for good; those held behind them are sent',
    'courier parked discard publish/crm 1893456000000',
  )
    .argument(...TARGET)
    .argument('<id...>', 'from "courier parked list"', parseIds)
    .action(async (target: string, ids: number[], _options, self) =>
      report('Discarded', await hubOf(self).parked.discard(...targetOf(target), ids)),
    )
}

async function list(target: string, options: ListOptions, self: Command): Promise<void> {
  const { json, table, offset = 0, limit = Number.POSITIVE_INFINITY } = options
  const key = parseKey(options.key ?? [])
  const rows: ParkedRow[] = []
  let total = 0
  for (let more = true; more; ) {
    const range = { offset: offset + rows.length, limit: Math.min(PAGE, limit - rows.length) }
    const page = await hubOf(self).parked.list(...targetOf(target), { table, key, ...range })
    total = page.total
    more = page.items.length > 0 && rows.push(...page.items) < Math.min(total - offset, limit)
  }
  const none = (table ?? key) ? 'No such row is parked.' : 'No row is parked.'
  const part = rows.length < total ? [`Listed ${rows.length} of ${counted(total, 'row')}.`] : []
  print(rows, json, () => [...rows.map(describeRow), ...part].join('\n') || none)
}

function describeRow({ id, state, entity, op, before, after, reason, parkedAt, heldBy }: ParkedRow): string {
  const row = JSON.stringify(after ?? before)
  const why = [parkedAt, heldBy !== undefined && `Held behind ${heldBy}.`, reason].filter(Boolean)
  const lines = [
    `${id}  ${state}  ${entity}  ${op} ${row.length > 200 ? `${row.slice(0, 200)}…` : row}`,
    `  ${why.join('  ')}`,
  ]
  return lines.map(printable).join('\n')
}
