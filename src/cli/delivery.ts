import type { Command } from 'commander'
import { callAdmin, hubOf } from './admin.js'
import { agentPath, command, namesOf, TARGET, targetOf } from './command.js'
import { counted } from './output.js'
import { verify } from './verify.js'

export function addDeliveryCommands(program: Command): void {
  const verbs = [
    ['pause', 'stop delivery, across restarts; intake goes on', 'Paused'],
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
      const entities = await hubOf(self).accept(...targetOf(target), table)
      console.log(`Going on with ${counted(entities, 'entity', 'entities')}. The target stays as it is.`)
    })
}
