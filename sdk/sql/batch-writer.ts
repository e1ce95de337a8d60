import { type AgentError, invalid, type NativeRows, type TableId, type Write, type WriteContext } from '../index.js'
import { byChange, expandChildren } from './children.js'
import { type Destination, rowOf } from './destination.js'
import type { Dialect, Transaction } from './dialect.js'
import { planBatch, planLoad } from './planner.js'
import type { Positions } from './positions.js'
import { rewrite } from './rewrite.js'
import { applySteps, MIN_LOAD_ROWS } from './steps.js'
import type { Tombstones } from './tombstones.js'
import { guardVersions } from './versions.js'

/**
 * The ways to write a batch, from the fastest. Each is tried when the one before meets a conflict.
 *
 *   load     inserts new rows in bulk, and fails on a row that exists
 *   fold     merges the changes to each key, and fails if two rows share a unique value for a moment
 *   rewrite  deletes the rows that are touched, and inserts their end state
 */
type Strategy = 'load' | 'fold' | 'rewrite'
type Writes = readonly [Write, ...Write[]]

const MAX_LOAD_PAUSE = 64

/** Writes batches, each in one transaction with its lane's position. */
export class BatchWriter {
  readonly destinations = new Map<TableId, Destination>()
  /** Copying into a table that has the rows already would fail every load. So each failure doubles the batches that skip it. */
  #loadPause = { length: 0, left: 0 }

  constructor(
    private readonly dialect: Dialect,
    private readonly positions: Positions,
    private readonly tombstonesFor: (destination: Destination) => Tombstones | undefined,
  ) {}

  /** Returns how many changes were skipped, since they found no row or a higher version. */
  async write(writes: readonly Write[], context: WriteContext): Promise<number> {
    const prepared = [...new Set(withParents(writes).map(({ table }) => table))].map((id) => this.destination(id))
    const strategies = this.#strategies(writes, prepared)
    for (;;) {
      const strategy = strategies.shift() as Strategy
      try {
        const unapplied = await this.#within(prepared, context, (transaction, tables) =>
          this.#apply(transaction, writes, tables, strategy),
        )
        if (strategy === 'load') this.#loadPause.length = 0
        return unapplied ?? 0
      } catch (error) {
        if (!(error as AgentError).conflict || strategies.length === 0) throw error
        if (strategy !== 'load') continue
        const length = Math.min(2 * this.#loadPause.length + 1, MAX_LOAD_PAUSE)
        this.#loadPause = { length, left: length }
      }
    }
  }

  async load(table: TableId, rows: NativeRows, context: WriteContext): Promise<void> {
    await this.#within([this.destination(table)], context, async (transaction, tables) => {
      const { loads, description } = tables.get(table) as Destination
      if (!loads || !transaction.loadNative) throw invalid(`${table} has changed.`)
      await transaction.loadNative(description.table, rows)
    })
  }

  /** Runs `task` in a transaction that stores the lane's position, unless an earlier try has done that. */
  #within<T>(
    prepared: readonly Destination[],
    context: WriteContext,
    task: (transaction: Transaction, tables: ReadonlyMap<TableId, Destination>) => Promise<T>,
  ): Promise<T | undefined> {
    const as = prepared.find(({ hasRules }) => hasRules)?.applyAs
    const byKey = prepared.every(({ folds }) => folds)
    return this.dialect.transaction({ purpose: 'write', as, byKey, context }, async (transaction) => {
      if (!(await this.positions.store(transaction, context))) return undefined
      return task(transaction, await this.#current(transaction, prepared))
    })
  }

  #strategies(writes: readonly Write[], tables: readonly Destination[]): Strategy[] {
    const inserts = writes.reduce((sum, { op }) => sum + Number(op === 'Insert'), 0)
    const loads =
      inserts >= MIN_LOAD_ROWS &&
      tables.some(({ folds, fromDatabase }) => folds && fromDatabase) &&
      this.#loadPause.left-- <= 0
    const rewrites =
      (writes.length > 1 || writes[0]?.children !== undefined) &&
      tables.some(({ rewrites }) => rewrites) &&
      !tables.some(({ runsTriggers }) => runsTriggers)
    return [...(loads ? ['load' as const] : []), 'fold', ...(rewrites ? ['rewrite' as const] : [])]
  }

  destination(table: TableId): Destination {
    const destination = this.destinations.get(table)
    if (!destination) throw invalid(`${table} has not been prepared.`)
    return destination
  }

  /** No statement would fail on a narrower column or a new trigger, so each write asks whether its tables have changed. */
  async #current(transaction: Transaction, prepared: readonly Destination[]): Promise<Map<TableId, Destination>> {
    const tables = new Map(prepared.map((destination) => [destination.id, destination]))
    const stamps = await transaction.stamps([...tables.values()].map(({ description }) => description))
    for (const [index, [id, known]] of [...tables].entries()) {
      if (stamps[index] === known.description.stamp) continue
      const [description] = await transaction.describe([known.description.table])
      const current = known.redescribed(description)
      this.destinations.set(id, current)
      tables.set(id, current)
    }
    return tables
  }

  async #apply(
    transaction: Transaction,
    writes: readonly Write[],
    tables: ReadonlyMap<TableId, Destination>,
    strategy: Strategy,
  ): Promise<number> {
    const { dialect } = this
    const destinationOf = (table: TableId): Destination => tables.get(table) as Destination
    const versionedIn = (part: readonly Write[]): Map<TableId, Writes> =>
      byTable(
        withParents(part),
        ({ table, key, version, children }) =>
          !children && key.length > 0 && (version !== undefined || destinationOf(table).versions.length > 0),
      )
    const versioned = versionedIn(writes)
    // Another lane may be deleting or creating the same keys. One order for all avoids a deadlock.
    for (const table of [...versioned.keys()].sort()) await transaction.lock?.(table)
    const families = byTable(writes, ({ children }) => children !== undefined)
    const probes = new Set(families.size > 0 ? writes.flatMap(({ children }) => children?.parent ?? []) : [])
    const together = [...versioned, ...families].every(([table, own]) => hasClearKeys(destinationOf(table), own))

    let unapplied = 0
    for (let part of together ? [writes] : families.size > 0 ? byChange(writes) : writes.map((write) => [write])) {
      for (const [table, own] of together ? versioned : versionedIn(part)) {
        const destination = destinationOf(table)
        const stopped = await guardVersions(
          { dialect, transaction, destination, tombstones: this.tombstonesFor(destination), probes },
          own,
        )
        if (stopped.size > 0) part = part.flatMap((write) => stopped.get(write) ?? likeParent(write, stopped))
        unapplied += stopped.size
      }
      if (families.size > 0) part = await expandChildren(transaction, part, destinationOf)
      for (const [table, own] of strategy === 'rewrite'
        ? byTable(part, ({ table }) => destinationOf(table).rewrites)
        : []) {
        // A rewrite takes a key for one row, and a parent's key stands for many.
        const isByParent = families.get(table)?.some(({ key }) => key === own[0].key)
        if (isByParent || !hasClearKeys(destinationOf(table), own)) continue
        unapplied += await rewrite(dialect, transaction, destinationOf(table), own)
        part = part.filter((write) => write.table !== table)
      }
      const plan = (strategy === 'load' && planLoad(part, destinationOf)) || planBatch(part, destinationOf)
      unapplied += plan.unapplied
      unapplied += await applySteps(dialect, transaction, plan.steps, strategy === 'load')
    }
    return unapplied
  }
}

/** The writes, with its parent's key and version before each that has children. */
const withParents = (writes: readonly Write[]): readonly Write[] =>
  writes.some(({ children }) => children)
    ? writes.flatMap((write) => [write.children?.parent ?? [], write].flat())
    : writes

/** Where a higher version stops a parent, or leaves only the Delete of its old key, the same goes for its children. */
function likeParent(write: Write, stopped: ReadonlyMap<Write, Write[]>): Write | Write[] {
  const instead = write.children?.parent && stopped.get(write.children.parent)
  return instead?.map((): Write => ({ ...write, op: 'Delete', after: undefined })) ?? write
}

function byTable(writes: readonly Write[], wanted: (write: Write) => boolean): Map<TableId, Writes> {
  const tables = new Map<TableId, [Write, ...Write[]]>()
  for (const write of writes)
    if (wanted(write) && !tables.get(write.table)?.push(write)) tables.set(write.table, [write])
  return tables
}

/** Whether the core can tell which of these changes share a row, without asking the database. */
function hasClearKeys(destination: Destination, writes: Writes): boolean {
  const keys = destination.keyReader(writes[0].key)
  const isClear = (write: Write): boolean =>
    destination.keyReader(write.key) === keys &&
    [rowOf(write), keys.oldKey(write)].every((row) => !row || keys.identify(row) !== undefined)
  return keys.key.length > 0 && writes.every(isClear)
}
