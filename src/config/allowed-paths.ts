import { readlinkSync, realpathSync } from 'node:fs'
import { basename, dirname, isAbsolute, join, relative, sep } from 'node:path'
import type { NamedFile } from '../../sdk/kit/index.js'
import { Refusal } from '../common/refusal.js'
import type { Loaded } from './setup.js'

const DATABASE_FILE = /\.(db|sqlite3?)$/i
const MAX_LINKS = 40

/** Where a path leads once its links are followed. The file need not exist, and a link may point to one that doesn't yet. */
function realPath(path: string, links = 0): string {
  try {
    return realpathSync.native(path)
  } catch {
    if (dirname(path) === path) return path
  }
  const parent = realPath(dirname(path), links)
  const file = join(parent, basename(path))
  let target: string
  try {
    target = readlinkSync(file)
  } catch {
    return file
  }
  if (links >= MAX_LINKS) throw new Refusal('BAD_REQUEST', `${path} leads through too many links.`)
  // Not `join`, which would take a ".." out before the link in front of it is followed.
  return realPath(isAbsolute(target) ? target : parent + sep + target, links + 1)
}

function isWithin(file: string, folder: string): boolean {
  const steps = relative(realPath(folder), file)
  return steps.split(sep)[0] !== '..' && !isAbsolute(steps)
}

/** Why the admin API may not name this file, if it may not. */
function whyNot(given: string, { document: { baseDir }, setup }: Loaded): string | undefined {
  const file = realPath(given)
  const tokenFiles = setup.pipelines.flatMap(({ source }) => source.tokens.map(({ outputFile }) => outputFile))
  if ([setup.dataDir, ...tokenFiles].some((own) => isWithin(file, own))) return "It is one of the hub's own files."
  if (DATABASE_FILE.test(file) && dirname(file) === realPath(baseDir)) return undefined
  if ([join(baseDir, 'files'), ...setup.allowPaths].some((folder) => isWithin(file, folder))) return undefined
  return `Use a *.db, *.sqlite or *.sqlite3 file in the configuration's folder, or any file under ./files there, or add it to "allowPaths" in the configuration file.`
}

/** Throws unless each file is one that settings given through the admin API may name. `locate` says where it was named. */
export function confineFiles(
  files: readonly NamedFile[],
  hub: Loaded,
  locate = ({ path }: NamedFile): string => `${path.join('.')}:`,
): void {
  const lines = files.flatMap((named) => {
    const reason = whyNot(named.file, hub)
    return reason ? `${locate(named)} The admin API may not use ${named.file}. ${reason}` : []
  })
  if (lines.length > 0) throw new Refusal('FORBIDDEN', lines.join('\n'))
}
