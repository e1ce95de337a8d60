import type { Database } from '../../../sdk/index.js'
import { positionOf } from './rows.js'

/** About 5,000 keys. */
const PURGE_BYTES = 256 << 10

export const readResult = <Result>(stored: Uint8Array): Result => JSON.parse(Buffer.from(stored).toString())

/** How often the dedupe keys that are older than the window are deleted. */
export const purgeIntervalMs = (windowMs: number): number => Math.min(60_000, windowMs / 10)

/** The first result for each dedupe key, as JSON in a database. A key is known until it is purged, so it is never written twice. */
export class Duplicates<Result> {
  /** Seeking across deleted keys is slow, so each purge starts where the last one ended. */
  #purged = 's/'

  constructor(private readonly database: Database) {}

  async find(name: string): Promise<Result | undefined> {
    const stored = await this.database.get(`r/${name}`)
    return stored && readResult<Result>(stored)
  }

  /** The entries to write for new keys. One entry finds them all by age: it has the first in its key, and the others as lines. */
  record(results: readonly (readonly [name: string, result: Result])[]): [string, Uint8Array][] {
    const [first, ...others] = results.map(([name]) => name)
    if (first === undefined) return []
    return [
      ...results.map(([name, result]): [string, Uint8Array] => [`r/${name}`, Buffer.from(JSON.stringify(result))]),
      [`s/${positionOf(Date.now())}/${first}`, Buffer.from(others.join('\n'))],
    ]
  }

  async purge(olderThanMs: number, signal: AbortSignal): Promise<void> {
    const lte = `s/${positionOf(Math.max(0, Math.floor(Date.now() - olderThanMs)))}`
    while (!signal.aborted) {
      const entries = await this.database.read({ gt: this.#purged, lte, maxBytes: PURGE_BYTES })
      if (entries.length === 0) return
      const keys = entries.flatMap(([key, others]) => {
        const names = [key.split('/')[2], ...Buffer.from(others).toString().split('\n')]
        return [key, ...names.filter(Boolean).map((name) => `r/${name}`)]
      })
      await this.database.write(keys.map((key) => [key, null]))
      this.#purged = entries.at(-1)?.[0] ?? this.#purged
    }
  }
}
