import type { Command } from 'commander'
import { addAccessCommands } from './access.js'
import { addCleanup } from './cleanup.js'
import { addDeliveryCommands } from './delivery.js'
import { addInit } from './init.js'
import { addInspectCommands } from './inspect.js'
import { addParked } from './parked.js'
import { addPreview } from './preview.js'
import { addRun } from './run.js'
import { addStatus } from './status.js'
import { addTrace } from './trace.js'
import { addTransferCommands } from './transfer.js'
import { addVerify } from './verify.js'
import { addWrite } from './write.js'

/** The sections of the help, each with its commands. */
const GROUPS: Readonly<Record<string, readonly string[]>> = {
  'Set up:': ['init', 'check', 'discover', 'preview', 'import', 'export'],
  'Run:': ['run', 'reload', 'status', 'console', 'pause', 'resume'],
  'Find and fix:': ['trace', 'parked', 'verify', 'resync', 'accept', 'cleanup'],
  'Administer:': ['token', 'user', 'backup', 'restore'],
  'Without a hub:': ['write'],
}

export function addCommands(program: Command): void {
  for (const add of [
    addInit,
    addInspectCommands,
    addPreview,
    addRun,
    addStatus,
    addTrace,
    addParked,
    addVerify,
    addDeliveryCommands,
    addCleanup,
    addAccessCommands,
    addTransferCommands,
    addWrite,
  ])
    add(program)
  for (const [heading, names] of Object.entries(GROUPS))
    for (const command of program.commands.filter((each) => names.includes(each.name()))) command.helpGroup(heading)
  program.commandsGroup('Without a hub:').helpCommand(true)
}
