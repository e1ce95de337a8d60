/** Which rows were sent which parent's id, so that the hub can tell who holds an id that has been replaced. */
import { hash } from 'node:crypto'
import type { TableId } from '../../sdk/index.js'
import type { Store, StoreEntry } from '../store/store.js'

/** One `idOf` column of one row. */
export interface Child {
  readonly idSpace: string
  readonly table: TableId
  readonly column: string
  readonly key: string
}

export interface Link {
  /** The key under which the store has the parent's id. */
  readonly parent: string
  readonly id: string
}

const digest = (text: string): string => hash('sha256', text, 'base64url').slice(0, 22)
const childrenOf = (parent: string): string => `children/${digest(parent)}/`

/**
 * What to store once the child has been sent with this link, or with none. A link is also kept under the child, since a
 * Delete or an Update need not say which parent the row had.
 */
export async function linkEntries(
  read: (key: string) => Promise<Link | undefined>,
  { idSpace, table, column, key }: Child,
  link: Link | undefined,
): Promise<StoreEntry[]> {
  const name = digest(JSON.stringify([idSpace, table, column, key]))
  const old = await read(`parents/${name}`)
  if (old?.parent === link?.parent && old?.id === link?.id) return []
  const entries: StoreEntry[] = [[`parents/${name}`, link ?? null]]
  if (old) entries.push([childrenOf(old.parent) + name, null])
  if (link) entries.push([childrenOf(link.parent) + name, { table, id: link.id }])
  return entries
}

/** The table of each row that was last sent another id of this parent. */
export async function* tablesWithOldId(store: Store, { parent, id }: Link): AsyncGenerator<TableId> {
  for await (const [, child] of store.list<{ table: TableId; id: string }>(childrenOf(parent)))
    if (child.id !== id) yield child.table
}
