import { createWriteStream, existsSync } from 'node:fs'
import { readFile, rename, rm } from 'node:fs/promises'
import { dirname } from 'node:path'
import type { Readable } from 'node:stream'
import { pipeline } from 'node:stream/promises'
import type { Command } from 'commander'
import { backUpStopped, type Force, type ImportOptions, restore } from '../index.js'
import { hubOf, NotRunning } from './admin.js'
import { command, configFileOf } from './command.js'
import { forceOption, forcing } from './force.js'
import { counted, printable } from './output.js'

export function addTransferCommands(program: Command): void {
  command(
    program,
    'backup <file>',
    'copy the queues and all other state to a file, also while the hub runs',
    'courier backup monday.backup',
  ).action(async (file: string, _options, self) => {
    if (existsSync(file)) throw new Error(`${file} exists, and was left as it is.`)
    if (!existsSync(dirname(file))) throw new Error(`There is no folder ${dirname(file)}.`)
    const save = (backup: Readable): Promise<void> => saveWhole(backup, file)
    await hubOf(self)
      .backup()
      .then(save, (error) => {
        if (!(error instanceof NotRunning)) throw error
        return backUpStopped({ configFile: configFileOf(self) }, save)
      })
    console.log(`Wrote ${file}. Guard it as you do the data folder.`)
  })

  command(
    program,
    'restore <file>',
    "put a backup into an empty data folder, or a cluster's empty database",
    'courier restore monday.backup',
  )
    .addOption(forceOption('move into a cluster even if retained rows stay behind'))
    .action(async (file: string, options: { force?: Force }, self) => {
      const place = await forcing(options.force, (force) =>
        restore({ configFile: configFileOf(self) }, file, { force }),
      )
      console.log(`Restored into ${place}.`)
    })

  command(
    program,
    'export',
    'print the whole configuration as YAML, with references in place of secrets',
    'courier export > everything.yaml',
  ).action(async (_options, self) => void process.stdout.write(await hubOf(self).export()))

  command(
    program,
    'import <file>',
    'add an OpenAPI or Swagger file as an outbound collection',
    'courier import petstore.yaml --name pets',
  )
    .option('--name <name>', "the collection's name (default: from the document's title)")
    .option('--base-url <url>', "the API's address (default: the document's first server)")
    .option(
      '--only <operations>',
      'import only these: operationIds, paths or "VERB path", separated by commas; * matches any text',
      (text, earlier: string[] = []) => [...earlier, ...text.split(',').filter(Boolean)],
    )
    .option('--list', 'show the operations and their endpoints, and add nothing')
    .action(async (file: string, options: ImportOptions, self) => {
      const document = new TextDecoder().decode(await readFile(file))
      const { collectionId, endpoints, operations, notes } = await hubOf(self).import(document, options)
      if (options.list) {
        for (const { operation, id, endpoint } of operations)
          console.log(printable(`${id}  ${operation}  -> ${endpoint}`))
      } else console.log(`Added the collection "${collectionId}" with ${counted(endpoints.length, 'endpoint')}.`)
      for (const note of notes) console.log(`  ${printable(note)}`)
    })
}

/** The file gets its name only once all of it is on disk. */
async function saveWhole(content: Readable, file: string): Promise<void> {
  const temporary = `${file}.partial`
  try {
    await rm(temporary, { force: true })
    await pipeline(content, createWriteStream(temporary, { flags: 'wx', mode: 0o600, flush: true }))
    await rename(temporary, file)
  } finally {
    content.destroy()
    await rm(temporary, { force: true })
  }
}
