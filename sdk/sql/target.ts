import {
  type Host,
  type LaneOutline,
  type Plan,
  type Table,
  type TableToPrepare,
  type Target,
  tableId,
} from '../index.js'
import { alterTable } from './alter.js'
import { applyAsOf, applyAsRefusal, type SqlTargetSettings } from './apply-as.js'
import { BatchWriter } from './batch-writer.js'
import { sqlComparer } from './comparer.js'
import { createTableSql } from './ddl.js'
import { Destination } from './destination.js'
import { type Dialect, runOnce, type TargetTable, type Transaction } from './dialect.js'
import { createOwnTable, releaseOwnTable } from './own-tables.js'
import { Positions } from './positions.js'
import { sqlRows } from './rows.js'
import { TOMBSTONES, Tombstones } from './tombstones.js'

/** Each table that a transaction creates takes several of the server's locks. */
const TABLES_A_TRANSACTION = 100

const notOrdinary = (table: Table): string =>
  `${tableId(table)} is a view, a partition or a virtual table. Name an ordinary table, or for a partition its root.`

/**
 * Returns all of a database target but `close`. Its role must set `serial`, `evolves`, `versions` and `compares`.
 * @example
 * open: async (settings, host) => ({ ...sqlTarget(dialect, settings, host), close: () => pool.end() })
 */
export function sqlTarget(dialect: Dialect, settings: SqlTargetSettings, host: Host): Omit<Target, 'close'> {
  const positions = new Positions(dialect, host.id)
  const tombstones = new Tombstones(settings.tombstoneDays)
  // A database's changes come in order, so there a lower version after a Delete is a new row.
  const tombstonesFor = ({ fromDatabase, versions }: Destination): Tombstones | undefined =>
    !fromDatabase && versions.length > 0 && settings.tombstoneDays > 0 ? tombstones : undefined
  const writer = new BatchWriter(dialect, positions, tombstonesFor)
  const { rows, destroy } = sqlRows(dialect, host)
  const countUnapplied = host.metrics.counter(
    'courier_target_unapplied_total',
    'Partial Updates that found no row, and changes that a higher version stopped.',
  )

  async function create(transaction: Transaction, table: Table): Promise<TargetTable> {
    if (!(await transaction.isTaken?.(table))) {
      await transaction.beforeCreate?.(table)
      await runOnce(transaction, [], () => createTableSql(table, dialect.columnType))
      await transaction.markCreated?.(table)
    }
    const [description] = await transaction.describe([table])
    if (!description) throw new Error(notOrdinary(table))
    return description
  }

  async function prepareSome(wanted: readonly TableToPrepare[], lane: LaneOutline): Promise<Plan[]> {
    const destinations = await dialect.transaction({ purpose: 'define' }, async (transaction) => {
      const found = await transaction.describe(wanted.map(({ table }) => table))
      const prepared: Destination[] = []
      for (const [index, { table, inputs }] of wanted.entries()) {
        const description = found[index] ?? (await create(transaction, table))
        const refusal = await applyAsRefusal(dialect, transaction, settings, lane, description)
        if (refusal) throw new Error(refusal)
        prepared.push(new Destination(dialect, description, inputs, applyAsOf(settings, lane), lane.fromDatabase))
      }
      await createOwnTable(transaction, positions.table)
      if (prepared.some(tombstonesFor)) await createOwnTable(transaction, TOMBSTONES)
      return prepared
    })
    return wanted.map(({ table, inputs }, index) => {
      const destination = destinations[index] as Destination
      writer.destinations.set(tableId(table), destination)
      return {
        ...dialect.limits,
        updatesKeys: true,
        defersChecks: true,
        replacesChildren: true,
        loads: destination.loads,
        independent: destination.folds,
        mergesKeys: inputs.some(({ key }) => key.some((name) => destination.column(name).merges)),
      }
    })
  }

  return {
    prepare: async (table, inputs, lane = { fromDatabase: false, inputs }) =>
      (await prepareSome([{ table, inputs }], lane))[0] as Plan,
    async prepareAll(wanted, lane) {
      const plans: Plan[] = []
      for (let at = 0; at < wanted.length; at += TABLES_A_TRANSACTION)
        plans.push(...(await prepareSome(wanted.slice(at, at + TABLES_A_TRANSACTION), lane)))
      return plans
    },
    write: async (writes, context) => countUnapplied(await writer.write(writes, context)),
    load: (table, rows, context) => writer.load(table, rows, context),
    comparer: (table, key) => sqlComparer(dialect, writer.destination(table), key),
    alter: (table, alteration) => alterTable(dialect, table, alteration),
    receipt: (lane, epoch) => positions.read(lane, epoch),
    async destroy() {
      await releaseOwnTable(dialect, positions.table, host.id)
      await releaseOwnTable(dialect, TOMBSTONES)
      await destroy()
    },
    rows,
  }
}

/** Returns the errors that would keep these lanes from starting. It changes nothing. */
export async function preflightSqlTarget(
  dialect: Dialect,
  settings: SqlTargetSettings,
  lanes: readonly LaneOutline[],
): Promise<string[]> {
  if (dialect.isAbsent?.()) return []
  return dialect.transaction({ purpose: 'read' }, async (transaction) => {
    const errors = new Set<string>()
    for (const lane of lanes) {
      const found = await transaction.describe(lane.inputs)
      for (const [index, input] of lane.inputs.entries()) {
        const description = found[index]
        const refusal = description && (await applyAsRefusal(dialect, transaction, settings, lane, description))
        if (refusal) errors.add(refusal)
        if (!description && (await transaction.isTaken?.(input))) errors.add(notOrdinary(input))
      }
    }
    return [...errors]
  })
}
