import { readFileSync } from 'node:fs'
import { resolve } from 'node:path'
import { errorMessage } from './failures.js'

/** A doubled `$` makes it plain text. */
export const REFERENCE = /\$?\$\{(env|file):([^}]+)\}/g

const MAX_BYTES = 16 << 20

/** Reads a file of settings, which must be UTF-8 and at most 16 MiB. */
export function readText(file: string): string {
  const bytes = readFileSync(file)
  if (bytes.length > MAX_BYTES) throw new Error('It is larger than 16 MiB.')
  try {
    return new TextDecoder('utf-8', { fatal: true }).decode(bytes)
  } catch {
    throw new Error('It is not UTF-8 text. Save it as UTF-8.')
  }
}

/** Fills in `${env:NAME}` and `${file:path}`. Throws for one that isn't there. */
export function fillReferences(
  text: string,
  env: Readonly<Record<string, string | undefined>>,
  baseDir: string,
): string {
  return text.replace(REFERENCE, (reference, kind: string, name: string) => {
    if (reference.startsWith('$$')) return reference.slice(1)
    try {
      if (kind === 'file') return readText(resolve(baseDir, name)).replace(/[\r\n]+$/, '')
    } catch (error) {
      throw new Error(`${name}: ${errorMessage(error)}`)
    }
    const found = env[name]
    if (found === undefined) throw new Error(`The environment variable ${name} is not set.`)
    return found
  })
}
