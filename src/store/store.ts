import type { Database } from '../../sdk/index.js'
import { entriesUnder } from '../../sdk/kit/index.js'

/** The hub's own records, as JSON under ordered keys. */
export interface Store {
  get<T>(key: string): Promise<T | undefined>
  list<T>(prefix: string): AsyncIterable<[key: string, value: T]>
  /** Atomic, in call order, and durable on return. `null` deletes, and a Buffer is taken to be JSON already. */
  write(entries: readonly StoreEntry[]): Promise<void>
}

export type StoreEntry = readonly [key: string, value: unknown]

const decoder = new TextDecoder()

export function storeOn(database: Database): Store {
  return {
    async get(key) {
      const value = await database.get(key)
      return value && JSON.parse(decoder.decode(value))
    },

    async *list(prefix) {
      for await (const [key, value] of entriesUnder(database, prefix)) yield [key, JSON.parse(decoder.decode(value))]
    },

    write: (entries) =>
      database.write(
        entries.map(([key, value]) => [
          key,
          value === null || Buffer.isBuffer(value) ? value : Buffer.from(JSON.stringify(value)),
        ]),
      ),
  }
}

export async function deletionsUnder(store: Store, prefix: string): Promise<StoreEntry[]> {
  const deletions: StoreEntry[] = []
  for await (const [key] of store.list(prefix)) deletions.push([key, null])
  return deletions
}
