#!/usr/bin/env node
import { fileURLToPath } from 'node:url'
import { Command, CommanderError } from 'commander'
import manifest from '../../package.json' with { type: 'json' }
import { errorKind } from '../../sdk/index.js'
import { errorCode, errorMessage, keepTicksFast } from '../../sdk/kit/index.js'
import { addWrite } from './write.js'

/** What the user got wrong, as opposed to what went wrong. */
const USAGE_CODES = ['CONFIG_INVALID', 'BAD_REQUEST']

keepTicksFast()

const program = new Command('courier')
  .description('Connects databases and HTTP in both directions, and never loses an accepted row.')
  .version(manifest.version)
  .option('-c, --config <file>', 'the configuration file', 'courier.yaml')
  .configureHelp({ showGlobalOptions: true })
  .addHelpText(
    'after',
    `\nExample:\n  courier init && courier run\n\nThe manual starts at ${fileURLToPath(new URL('../docs/README.md', import.meta.url))}`,
  )
  .exitOverride()
// `write` needs no hub, and loading one takes longer than many of its runs.
const addCommands = process.argv[2] === 'write' ? addWrite : (await import('./commands.js')).addCommands
addCommands(program)

// As in `courier status | head`.
process.stdout.on('error', () => {})

try {
  await program.parseAsync()
} catch (error) {
  if (error instanceof CommanderError) process.exitCode = error.exitCode === 0 ? 0 : 2
  else {
    const code = errorCode(error)
    console.error(errorMessage(error))
    const { Refusal } = await import('../index.js')
    if (error instanceof Refusal && error.consent)
      console.error(`To agree to exactly this, run the command again with --force ${error.consent}`)
    process.exitCode = USAGE_CODES.includes(code) || errorKind(error) === 'invalid' ? 2 : 1
  }
}
