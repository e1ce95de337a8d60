import type { Command } from 'commander'
import { parseKey } from '../index.js'
import { hubOf } from './admin.js'
import { collect, command, namesOf, TARGET, targetOf } from './command.js'
import { counted, printable } from './output.js'
import { verify } from './verify.js'

export function addDeliveryCommands(program: Command): void {
  const verbs = [
    ['pause', 'stop delivery until resume; the source keeps the changes', 'Paused'],
    ['resume', 'start delivery again', 'Resumed'],
  ] as const
  for (const [verb, description, done] of verbs) {
    command(program, verb, description, `courier ${verb} intake/db`)
      .argument('<pipeline>', 'PIPELINE or PIPELINE/TARGET')
      .action(async (name: string, _options, self) => {
        await hubOf(self)[verb](...namesOf(name))
        console.log(`${done} ${name}.`)
      })
  }

  command(
    program,
    'resync',
    'send rows again: whole tables, chosen rows, or all since a time',
    'courier resync publish/crm main.orders --key id=4711',
  )
    .argument(...TARGET)
    .argument('[table]', 'only the entities with this source or target table')
    .option('--key <column=value>', 'only this row of a database; once for each column of its key', collect)
    .option('--where <expression>', 'only the rows of a database for which it is true')
    .option(
      '--since <time>',
      'replay what an HTTP Source has retained, from a time with its zone or a duration such as 2h',
    )
    .option('--prune', 'after the copy, count and delete the rows that only the target has')
    .action(resync)

  command(
    program,
    'accept',
    'go on with a target that has diverged or was replaced; changes no row',
    'courier accept intake/db main.orders',
  )
    .argument(...TARGET)
    .argument('[table]', 'only the entities with this source or target table')
    .action(async (target: string, table: string | undefined, _options, self) => {
      const entities = await hubOf(self).accept(...targetOf(target), table)
      console.log(`Going on with ${counted(entities, 'entity', 'entities')}. The target stays as it is.`)
    })
}

interface ResyncFlags {
  readonly key?: string[]
  readonly where?: string
  readonly since?: string
  readonly prune?: boolean
}

async function resync(target: string, table: string | undefined, flags: ResyncFlags, self: Command): Promise<void> {
  const { key = [], where, since, prune } = flags
  const options = { table, key: parseKey(key), where, since, prunes: prune }
  const { entities, tables, rows, filtered = 0, parked = 0 } = await hubOf(self).resync(...targetOf(target), options)
  if (tables) return console.log(printable(`Replaying ${tables.join(', ')} up to the newest row.`))
  if (rows === undefined) {
    console.log(`Copying ${counted(entities, 'entity', 'entities')} again.`)
    return prune ? verify(self, target, table, { repair: true, prune }) : undefined
  }
  console.log(
    rows + filtered === 0 ? 'The source has no such row, so nothing was sent.' : `Sent ${counted(rows, 'row')} again.`,
  )
  if (filtered > 0) console.log(`The entity's filter leaves out ${counted(filtered, 'row')}.`)
  if (rows > 0 && parked > 0)
    console.log(`The table has parked rows, and these may be among them. To see, run "courier parked list ${target}".`)
  if (rows === 0) process.exitCode = 1
}
