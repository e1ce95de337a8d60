import type { JsonSchema } from '../../sdk/index.js'
import { type ReadSettings, readSettings } from '../../sdk/kit/index.js'
import { Refusal } from '../common/refusal.js'
import { confineFiles } from '../config/allowed-paths.js'
import type { Control } from './route.js'

/** Reads settings that a request carries. It throws for an error in them, and for a file that they may not name. */
export function readGiven(
  { runtime, document }: Pick<Control, 'runtime' | 'document'>,
  schema: JsonSchema,
  given: unknown,
  confined = true,
): ReadSettings {
  const read = readSettings(schema, given, document().baseDir)
  const lines = read.errors.map(({ path, message }) => (path.length > 1 ? `${path.join('.')}: ${message}` : message))
  if (lines.length > 0) throw new Refusal('BAD_REQUEST', lines.join('\n'))
  if (confined && read.files.length > 0) confineFiles(read.files, { document: document(), setup: runtime.running })
  return read
}
