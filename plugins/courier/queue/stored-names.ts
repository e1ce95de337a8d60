import { type ChangeBatch, type Database, type Host, type Row, type TableId, tableId } from '../../../sdk/index.js'
import type { Served } from '../definitions/inbound.js'
import { guessedRenames, nextLayout, renamesOf, type StoredColumn } from './layout.js'

const FORMAT = 1

export type Names = ReadonlyMap<string, string>
/** It has only the endpoints that have had a binding renamed. */
export type NamesByTable = ReadonlyMap<TableId, Names>

export function renamed(row: Row, names: Names | undefined): Row {
  if (!names) return row
  const result: Record<string, Row[string]> = {}
  for (const [name, value] of Object.entries(row)) result[names.get(name) ?? name] = value
  return result
}

/** Keeps each endpoint's layout, and translates the rows of the endpoints that have had a binding renamed. */
export class StoredNames {
  #toStored = new Map<TableId, Names>()
  #toPresent = new Map<TableId, Names>()

  private constructor(
    private readonly database: Database,
    private readonly log: Host['log'],
  ) {}

  static async open(host: Host): Promise<StoredNames> {
    return new StoredNames(await host.database('bindings', FORMAT), host.log)
  }

  async #layouts(served: readonly Served[]): Promise<{ table: TableId; was: StoredColumn[]; is: StoredColumn[] }[]> {
    const queued = served.flatMap(({ collection, endpoints }) =>
      endpoints.flatMap(({ name, bindings, table }) =>
        table ? [] : { table: tableId({ schema: collection.name, name }), bindings },
      ),
    )
    return Promise.all(
      queued.map(async ({ table, bindings }) => {
        const stored = await this.database.get(`t/${table}`)
        const was: StoredColumn[] = stored ? JSON.parse(Buffer.from(stored).toString()) : []
        return { table, was, is: nextLayout(was, bindings) }
      }),
    )
  }

  /** The renames that queued rows would follow under these definitions. It changes nothing. */
  async renames(served: readonly Served[]): Promise<Record<TableId, Record<string, string>>> {
    return Object.fromEntries((await this.#layouts(served)).map(({ table, is }) => [table, renamesOf(is)]))
  }

  /** A binding that replaces another of its type looks just like a rename, and only a person can tell. It changes nothing. */
  async guessedRenames(served: readonly Served[]): Promise<Record<TableId, Record<string, string>>> {
    const layouts = await this.#layouts(served)
    return Object.fromEntries(layouts.map(({ table, was, is }) => [table, Object.fromEntries(guessedRenames(was, is))]))
  }

  /**
   * Call the result in the same tick in which these definitions begin to bind rows. Their layouts are stored only for a source
   * that is `accepting`, since a start may yet be refused, and the next one must go by the names that the rows were queued under.
   */
  async prepare(served: readonly Served[], accepting: boolean): Promise<() => void> {
    const layouts = await this.#layouts(served)
    const changed = layouts.filter(({ was, is }) => accepting && JSON.stringify(was) !== JSON.stringify(is))
    if (changed.length > 0)
      await this.database.write(changed.map(({ table, is }) => [`t/${table}`, Buffer.from(JSON.stringify(is))]))
    for (const { table, was, is } of changed) {
      for (const { name, storedAs } of is) {
        const old = was.find((column) => column.storedAs === storedAs && column.name !== name)
        if (old) this.log.info(`The queued rows of ${table} follow the rename of "${old.name}" to "${name}".`)
      }
    }
    return () => {
      this.#toStored = new Map()
      this.#toPresent = new Map()
      for (const { table, is } of layouts) {
        const moved = is.filter(({ name, storedAs, removed }) => !removed && name !== storedAs)
        if (moved.length === 0) continue
        // A removed binding's values must not pass for those of a binding that has since taken its name.
        const hidden = is.filter(({ removed }) => removed).map(({ storedAs }) => [storedAs, `~${storedAs}`] as const)
        this.#toStored.set(table, new Map(moved.map(({ name, storedAs }) => [name, storedAs])))
        this.#toPresent.set(
          table,
          new Map([...hidden, ...moved.map(({ name, storedAs }) => [storedAs, name] as const)]),
        )
      }
    }
  }

  /** A bound row as the queue holds it. */
  stored(table: TableId, row: Row): Row {
    return renamed(row, this.#toStored.get(table))
  }

  /** The names that `stored` goes by. Other definitions get another map. */
  get toStored(): NamesByTable {
    return this.#toStored
  }

  /** The queue's changes under the bindings' present names. */
  async *present(batches: AsyncIterable<ChangeBatch>): AsyncGenerator<ChangeBatch> {
    for await (const batch of batches) {
      if (this.#toPresent.size === 0) {
        yield batch
        continue
      }
      const changes = batch.changes.map((change) => {
        const names = this.#toPresent.get(change.table)
        const side = change.after ? 'after' : 'before'
        return names ? { ...change, [side]: renamed(change[side] ?? {}, names) } : change
      })
      yield { ...batch, changes }
    }
  }
}
