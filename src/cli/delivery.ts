import { type Command, InvalidArgumentError } from 'commander'
import type { ParkedPage, ParkedRow } from '../index.js'
import { callAdmin } from './admin.js'
import { agentPath, collect, command, parseNumber, parseTarget, queryOf } from './command.js'
import { counted, print, printable } from './output.js'
import { verify } from './verify.js'

const TARGET = ['<target>', 'PIPELINE/TARGET', parseTarget] as const
const parseIds = (text: string, earlier: number[] = []): number[] => [...earlier, parseNumber(text)]

export function addDeliveryCommands(program: Command): void {
  const verbs = [
    ['pause', 'stop delivery, across restarts; intake goes on', 'Paused'],
    ['resume', 'start delivery again', 'Resumed'],
  ] as const
  for (const [verb, description, done] of verbs) {
    command(program, verb, description, `courier ${verb} intake/db`)
      .argument('<pipeline>', 'PIPELINE or PIPELINE/TARGET')
      .action(async (name: string, _options, self) => {
        await callAdmin(self, 'POST', `${agentPath(name)}/${verb}`)
        console.log(`${done} ${name}.`)
      })
  }

  command(program, 'resync', 'copy again from a new snapshot', 'courier resync publish/crm main.orders')
    .argument(...TARGET)
    .argument('[table]', 'only the entities with this source or target table')
    .option('--prune', 'wait for the copy, count the rows that only the target has, and then delete them')
    .action(async (target: string, table: string | undefined, { prune }: { prune?: boolean }, self) => {
      const body = { table, prunes: prune }
      const { entities } = await callAdmin<{ entities: number }>(self, 'POST', `${agentPath(target)}/resync`, body)
      console.log(`Copying ${counted(entities, 'entity', 'entities')} again.`)
      if (prune) await verify(self, target, table, { repair: true, prune })
    })

  command(
    program,
    'accept',
    'go on with a diverged entity or a replaced target as it is',
    'courier accept intake/db main.orders',
  )
    .argument(...TARGET)
    .argument('[table]', 'only the entities with this source or target table')
    .action(async (target: string, table: string | undefined, _options, self) => {
      const { entities } = await callAdmin<{ entities: number }>(self, 'POST', `${agentPath(target)}/accept`, { table })
      console.log(`Going on with ${counted(entities, 'entity', 'entities')}. The target stays as it is.`)
    })

  addParked(command(program, 'parked', 'work with rows that were set aside', 'courier parked list publish/crm'))
}

interface ListOptions {
  readonly json?: boolean
  readonly table?: string
  readonly key?: string[]
  readonly offset: number
  readonly limit?: number
}

function parseCount(text: string): number {
  if (!/^\d{1,15}$/.test(text)) throw new InvalidArgumentError('It is not a whole number.')
  return Number(text)
}

function addParked(parked: Command): void {
  const act = async (self: Command, target: string, step: string, body?: object): Promise<string> =>
    counted((await callAdmin<{ rows: number }>(self, 'POST', `${agentPath(target)}/parked${step}`, body)).rows, 'row')

  command(parked, 'list', 'list parked rows and those held behind them', 'courier parked list publish/crm')
    .argument(...TARGET)
    .option('--table <table>', 'only the rows of this source or target table')
    .option('--key <column=value>', 'only the rows with this key; once for each of its columns', collect)
    .option('--offset <count>', 'leave out this many rows', parseCount, 0)
    .option('--limit <count>', 'list at most this many rows', parseCount)
    .option('--json', 'print JSON')
    .action(
      async (target: string, { json, table, key, offset, limit = Number.POSITIVE_INFINITY }: ListOptions, self) => {
        const rows: ParkedRow[] = []
        let total = 0
        for (let more = true; more; ) {
          const query = queryOf({
            table,
            key,
            offset: offset + rows.length,
            limit: Math.min(1000, limit - rows.length),
          })
          const page = await callAdmin<ParkedPage>(self, 'GET', `${agentPath(target)}/parked?${query}`)
          total = page.total
          more = page.items.length > 0 && rows.push(...page.items) < Math.min(total - offset, limit)
        }
        const none = (table ?? key) ? 'No such row is parked.' : 'No row is parked.'
        const part = rows.length < total ? [`Listed ${rows.length} of ${counted(total, 'row')}.`] : []
        print(rows, json, () => [...rows.map(describeRow), ...part].join('\n') || none)
      },
    )

  command(parked, 'add', 'park the row that blocks a lane now', 'courier parked add publish/crm')
    .argument(...TARGET)
    .option('--force', 'park it although the target has not rejected it, as when it causes a 500')
    .action(async (target: string, { force }: { force?: boolean }, self) =>
      console.log(`Parked ${await act(self, target, force ? '?force=true' : '')}.`),
    )

  command(parked, 'replay', 'send parked rows again, in order', 'courier parked replay publish/crm --latest')
    .argument(...TARGET)
    .argument('[id...]', 'only these, with the rows held behind them', parseIds)
    .option('--latest', "send only each key's newest state")
    .action(async (target: string, ids: number[], { latest }: { latest?: boolean }, self) => {
      console.log(`Replaying ${await act(self, target, '/replay', { ids: ids.length > 0 ? ids : undefined, latest })}.`)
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
      console.log(`Discarded ${await act(self, target, '/discard', { ids })}.`),
    )
}

function describeRow({ id, state, entity, op, before, after, reason, parkedAt, heldBy }: ParkedRow): string {
  const row = JSON.stringify(after ?? before)
  const lines = [`${id}  ${state}  ${entity}  ${op} ${row.length > 200 ? `${row.slice(0, 200)}…` : row}`]
  const why = [heldBy !== undefined && `Held behind ${heldBy}.`, reason].filter(Boolean)
  lines.push(`  ${[parkedAt, ...why].join('  ')}`)
  return lines.map(printable).join('\n')
}
