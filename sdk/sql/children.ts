/** Turns the writes that replace a parent's children into ordinary ones. A child that stays is updated, and not made anew. */
import type { Row, TableId, Write } from '../index.js'
import { type Destination, type KeyReader, rowName, rowOf } from './destination.js'
import type { Transaction } from './dialect.js'
import { selectByKey } from './steps.js'

/** Groups the writes by the source change that they come from. */
export function byChange(writes: readonly Write[]): Write[][] {
  const runs: Write[][] = []
  for (const write of writes)
    if (runs.at(-1)?.[0]?.id === write.id) runs.at(-1)?.push(write)
    else runs.push([write])
  return runs
}

/** Within one change, children are deleted before their parent is written, and written after it, as a foreign key needs. */
export async function expandChildren(
  transaction: Transaction,
  writes: readonly Write[],
  destinationOf: (table: TableId) => Destination,
): Promise<Write[]> {
  const tables = new Map<TableId, ChildTable>()
  for (const table of new Set(writes.flatMap(({ table, children }) => (children ? table : [])))) {
    const own = writes.filter((write) => write.children && write.table === table)
    tables.set(table, await ChildTable.read(transaction, destinationOf(table), own))
  }
  return byChange(writes).flatMap((run) => {
    const expanded = run.flatMap((write) => (write.children && tables.get(write.table)?.expand(write)) || [])
    return [
      ...expanded.filter(({ op }) => op === 'Delete'),
      ...run.filter(({ children }) => !children),
      ...expanded.filter(({ op }) => op !== 'Delete'),
    ]
  })
}

/** Which children each parent of a batch has, as the batch goes on. */
class ChildTable {
  /** Each parent's children by their names. A child's key need not hold its parent's, so it can pass to another. */
  readonly #families = new Map<string, Map<string, Row>>()
  readonly #parents = new Map<string, Map<string, Row>>()

  private constructor(
    private readonly destination: Destination,
    /** An entity that only deletes names no key for a child, so it takes that of another. */
    private readonly key: readonly string[],
  ) {}

  static async read(transaction: Transaction, destination: Destination, writes: readonly Write[]): Promise<ChildTable> {
    const key = writes.find(({ op }) => op !== 'Delete')?.children?.key ?? []
    const table = new ChildTable(destination, key)
    const readers = key.length > 0 ? writes.map((write) => destination.keyReader(write.key)) : []
    for (const keys of new Set(readers)) {
      const addresses = writes
        .filter((_, place) => readers[place] === keys)
        .flatMap((write) => [rowOf(write), keys.oldKey(write) ?? []].flat())
      await table.#load(transaction, keys, [...new Map(addresses.map((row) => [rowName(keys, row), row])).values()])
    }
    return table
  }

  async #load(transaction: Transaction, keys: KeyReader, parents: readonly Row[]): Promise<void> {
    const { destination, key } = this
    const rows = await selectByKey(transaction, { destination, key: keys.key, columns: key }, parents)
    for (const [place, ...stored] of rows)
      this.#adopt(this.#family(keys, parents[Number(place)] as Row), destination.decoded(key, stored))
  }

  #family(keys: KeyReader, parent: Row): Map<string, Row> {
    const name = rowName(keys, parent)
    const family = this.#families.get(name) ?? new Map<string, Row>()
    this.#families.set(name, family)
    return family
  }

  #adopt(family: Map<string, Row>, child: Row): void {
    const name = rowName(this.destination.keyReader(this.key), child)
    this.#parents.get(name)?.delete(name)
    this.#parents.set(name, family.set(name, child))
  }

  expand(write: Write): Write[] {
    const { id, source, table, position, op, children } = write
    const { key } = this
    const [keys, childKeys] = [this.destination.keyReader(write.key), this.destination.keyReader(key)]
    const [parent, formerly] = [rowOf(write), keys.oldKey(write)]
    const family = this.#family(keys, parent)
    const common = { id, source, table, position }
    const clearing = (row: Row): Write => {
      this.#family(keys, row).clear()
      return { ...common, key: write.key, op: 'Delete', before: row }
    }
    if (op === 'Delete') return [clearing(parent)]

    const rows = children?.rows
    if (!rows) {
      if (!formerly) return []
      const moving = [...this.#family(keys, formerly).values()]
      this.#family(keys, formerly).clear()
      for (const child of moving) this.#adopt(family, { ...child, ...parent })
      return [{ ...common, key: write.key, op: 'Update', before: formerly, after: parent, partial: true }]
    }

    const staying = new Set(key.length > 0 ? rows.map((row) => rowName(childKeys, row)) : [])
    const removals = [...(formerly ? [clearing(formerly)] : []), ...(key.length === 0 ? [clearing(parent)] : [])]
    for (const [name, before] of family) {
      if (!staying.has(name) && family.delete(name)) removals.push({ ...common, key, op: 'Delete', before })
    }
    const isStored = (row: Row): boolean => key.length > 0 && family.has(rowName(childKeys, row))
    const upserts = rows.map((after): Write => ({ ...common, key, op: isStored(after) ? 'Update' : 'Insert', after }))
    for (const row of key.length > 0 ? rows : []) this.#adopt(family, row)
    return [...removals, ...upserts]
  }
}
