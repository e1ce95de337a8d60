import { MemoryLevel } from 'memory-level'
import type { Database } from '../index.js'

export function memoryDatabase(): Database {
  const level = new MemoryLevel<string, Uint8Array>({ keyEncoding: 'utf8', valueEncoding: 'view' })
  return {
    damage: undefined,
    get: (key) => level.get(key),
    keys: (range) => level.keys(range).all(),

    async read({ maxBytes = 1 << 20, ...range }) {
      const entries: [string, Uint8Array][] = []
      let bytes = 0
      for await (const entry of level.iterator(range)) {
        entries.push(entry)
        bytes += entry[1].length
        if (bytes >= maxBytes) break
      }
      return entries
    },

    write: (entries) =>
      level.batch(
        [...entries].map(([key, value]) =>
          value ? { type: 'put', key, value: Uint8Array.from(value) } : { type: 'del', key },
        ),
      ),

    compact: async () => {},
    freeBytes: async () => Number.POSITIVE_INFINITY,
  }
}
