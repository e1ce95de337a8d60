import { type LaneOutline, parseTableId, type TableId, tableId } from '../index.js'
import type { ApplyAs, Dialect, ForeignKey, TargetTable, Transaction } from './dialect.js'

/** The settings that every database target has. */
export const SQL_TARGET_SETTINGS = {
  applyAs: {
    type: 'string',
    enum: ['replica', 'application'],
    description:
      "`replica` skips the target's foreign keys and triggers, and `application` runs them. The default depends on the source.",
  },
  tombstoneDays: {
    type: 'number',
    minimum: 0,
    maximum: 36500,
    default: 30,
    description:
      "How long the target remembers a deleted row's `version`, so that a late change can't bring the row back. It applies when the source isn't a database.",
  },
} as const

export interface SqlTargetSettings {
  readonly applyAs?: ApplyAs | undefined
  readonly tombstoneDays: number
}

export const applyAsOf = ({ applyAs }: SqlTargetSettings, { fromDatabase }: LaneOutline): ApplyAs =>
  applyAs ?? (fromDatabase ? 'replica' : 'application')

const SET_APPLICATION = `Set "applyAs: application" in the target's "config" to run`

/** Returns why the lane can't write this table under these settings, and what to do about it, if it can't. */
export async function applyAsRefusal(
  dialect: Dialect,
  transaction: Transaction,
  settings: SqlTargetSettings,
  lane: LaneOutline,
  description: TargetTable,
): Promise<string | undefined> {
  const { foreignKeys, triggers, deferrable } = description
  const id = tableId(description.table)
  if (applyAsOf(settings, lane) === 'application') return cascadeRefusal(transaction, lane, description)
  if (foreignKeys.length + triggers.length + deferrable.length === 0) return undefined
  const [trigger] = triggers
  if (trigger && !dialect.replicaSkipsTriggers) {
    return `${id} has the trigger "${trigger.name}", which this database can't skip. ${SET_APPLICATION} triggers and foreign keys, or drop the trigger.`
  }
  const doubt = settings.applyAs === undefined ? doubtAboutReplica(description, lane) : undefined
  if (doubt) return `${doubt} ${SET_APPLICATION} it, or "applyAs: replica" to skip it.`
  const refusal = await transaction.replicaRefusal?.()
  return (
    refusal &&
    `${id} is written as a replica, which skips its foreign keys and triggers. ${refusal} Or set "applyAs: application" in the target's "config" to run them.`
  )
}

/**
 * Lanes keep no order between them. So a parent's Delete could overtake the Update that moved a child away, or come from a prune,
 * and take rows along that the source still has. The other lane would never know.
 */
async function cascadeRefusal(
  transaction: Transaction,
  { fromDatabase, inputs, others = [] }: LaneOutline,
  description: TargetTable,
): Promise<string | undefined> {
  const id = tableId(description.table)
  const deletes = inputs.some((input) => tableId(input) === id && input.operations?.includes('Delete') !== false)
  if (!fromDatabase || !deletes || others.length === 0) return undefined
  const reached = new Set<TableId>([id])
  for (const parent of reached) {
    const [found] = parent === id ? [description] : await transaction.describe([parseTableId(parent)])
    for (const { from, to, cascades } of found?.foreignKeys ?? []) {
      if (!cascades || to.table !== parent) continue
      if (others.some((other) => other.toLowerCase() === from.table.toLowerCase()))
        return `Deletions from ${id} cascade to ${from.table}, which another lane writes, so they could take rows that the source still has. Give both entities the same "lane", or set "applyAs: replica".`
      reached.add(from.table)
    }
  }
  return undefined
}

/** Pure. Names a trigger or constraint that `replica` would skip, and whose effects the source's changes may not include. */
function doubtAboutReplica(
  { table, foreignKeys, triggers, deferrable }: TargetTable,
  lane: LaneOutline,
): string | undefined {
  const id = tableId(table)
  if (triggers[0]) return `${id} has the trigger or rule "${triggers[0].name}".`
  if (deferrable[0]) return `${id} has the deferrable constraint "${deferrable[0]}".`
  for (const { name, from, to } of foreignKeys) {
    const partial = [from, to].find((end) => !isCopiedWhole(end, lane))
    const label = name === undefined ? `on (${from.columns.join(', ')})` : `"${name}"`
    if (partial)
      return `The foreign key ${label} joins ${from.table} to ${to.table}, and this lane doesn't copy all of ${partial.table} unchanged.`
  }
  return undefined
}

function isCopiedWhole({ table, columns }: ForeignKey['from'], { inputs }: LaneOutline): boolean {
  const writers = inputs.filter((input) => tableId(input) === table)
  return writers.length > 0 && writers.every(({ copied }) => copied && columns.every((name) => copied.includes(name)))
}
