import type { Database } from '../index.js'

/** Every entry whose key starts with `prefix`, in order, read a page at a time. */
export async function* entriesUnder(database: Database, prefix: string): AsyncGenerator<[string, Uint8Array]> {
  const lte = `${prefix}\u{10ffff}`
  for (let page = await database.read({ gt: prefix, lte }); page.length > 0; ) {
    yield* page
    page = await database.read({ gt: page.at(-1)?.[0] ?? lte, lte })
  }
}
