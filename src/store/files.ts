import type { Stats } from 'node:fs'
import { access, constants, mkdir, open, rename, rm, stat } from 'node:fs/promises'
import { dirname } from 'node:path'

/** Makes the names in a folder durable. Windows can't open a folder, and needs no such step. */
export async function syncFolder(path: string): Promise<void> {
  if (process.platform === 'win32') return
  const folder = await open(path, 'r')
  await folder.sync().finally(() => folder.close())
}

/** Replaces a file, atomically and durably, with one that only its owner can read. */
export async function writePrivateFile(path: string, text: string): Promise<void> {
  const temporary = `${path}.new`
  await mkdir(dirname(path), { recursive: true })
  await rm(temporary, { force: true })
  const file = await open(temporary, 'wx', 0o600)
  try {
    await file.writeFile(text)
    await file.sync()
  } finally {
    await file.close()
  }
  await rename(temporary, path)
  await syncFolder(dirname(path))
}

/** Why `writePrivateFile` would fail for this path, as far as that shows without writing. */
export async function whyUnwritable(path: string): Promise<string | undefined> {
  const statOf = (name: string): Promise<Stats | undefined> => stat(name).catch(() => undefined)
  if ((await statOf(path))?.isDirectory()) return 'It is a folder.'
  let folder = dirname(path)
  while (!(await statOf(folder)) && dirname(folder) !== folder) folder = dirname(folder)
  if (!(await statOf(folder))?.isDirectory()) return `${folder} is not a folder.`
  return access(folder, constants.W_OK | constants.X_OK).then(
    () => undefined,
    () => `This user may not write to ${folder}.`,
  )
}
