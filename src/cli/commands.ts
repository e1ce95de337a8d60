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

/** In the order of the help. */
export const COMMANDS = [
  addInit,
  addRun,
  addInspectCommands,
  addPreview,
  addStatus,
  addTrace,
  addDeliveryCommands,
  addParked,
  addVerify,
  addCleanup,
  addAccessCommands,
  addTransferCommands,
  addWrite,
]
