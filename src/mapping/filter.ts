import { type Change, columnValue, type Row, type Table, type Value } from '../../sdk/index.js'
import { compareValues, mergeRows } from '../../sdk/kit/index.js'
import type { ASTNode } from '../common/expression-syntax.js'
import type { Condition } from '../config/schema.js'
import { sourceColumn, typedValue } from './columns.js'
import { expressionOn } from './computed.js'
import { isPadded, unpadded } from './expression/column-values.js'

export interface Test {
  /** The source columns that it reads. */
  readonly inputs: readonly string[]
  /** It is an expression, so `holds` may throw. */
  readonly computed?: boolean
  /** It reads the operation or the before-image. */
  readonly readsChange?: boolean
  /** Undefined when the row doesn't carry an input. */
  holds(row: Row, change?: Change): boolean | undefined
}

const ORDERS = {
  eq: (order: number) => order === 0,
  ne: (order: number) => order !== 0,
  lt: (order: number) => order < 0,
  le: (order: number) => order <= 0,
  gt: (order: number) => order > 0,
  ge: (order: number) => order >= 0,
}

/** Throws a message for people when the condition doesn't fit the source. */
export function compileCondition({ column: name, op, value }: Condition, source: Table): Test {
  const column = sourceColumn(source, name)
  refusePartial(source, column.name)
  let holds: (found: Value) => boolean
  if (op === 'isNull' || op === 'notNull') {
    if (value !== undefined) throw new Error(`"${op}" takes no "value".`)
    holds = (found) => (found === null) === (op === 'isNull')
  } else {
    if (value === undefined || Array.isArray(value) !== (op === 'in')) {
      throw new Error(`"${op}" needs ${op === 'in' ? 'a list as its' : 'a single'} "value".`)
    }
    const bare = isPadded(column) && !column.array ? unpadded : (item: Exclude<Value, null>) => item
    const wanted = [value].flat().map((item) => bare(typedValue(column, item)))
    const accepts = ORDERS[op === 'in' ? 'eq' : op]
    // As in SQL, NULL fails every comparison.
    holds = (found) => found !== null && wanted.some((item) => accepts(compareValues(column.type, bare(found), item)))
  }
  return {
    inputs: [column.name],
    holds(row) {
      const found = columnValue(row, column.name)
      return found === undefined ? undefined : holds(found)
    },
  }
}

/** Throws when the expression doesn't fit the source. */
export function compileFilter(written: string | ASTNode, source: Table): Test {
  const { inputs, earlierInputs, readsChange, evaluate } = expressionOn(source, written, true)
  for (const input of inputs) refusePartial(source, input)
  return {
    inputs: [...new Set([...inputs, ...earlierInputs])],
    computed: true,
    readsChange,
    holds: (row, change) =>
      inputs.every((input) => Object.hasOwn(row, input)) ? evaluate(row, change) === true : undefined,
  }
}

function refusePartial(source: Table, name: string): void {
  if (source.partialUpdates && !source.key.includes(name))
    throw new Error(`A partial Update may leave out "${name}", so it can't be filtered on. Filter on the key.`)
}

export const failsAny = (tests: readonly Test[], row: Row | undefined, change?: Change): boolean =>
  row !== undefined && tests.some(({ holds }) => holds(row, change) === false)

/**
 * What a change becomes under a filter. No row is orphaned: one that leaves the filter is deleted. It throws if the filter
 * fails on the new row.
 */
export function filterChange(change: Change, tests: readonly Test[]): Change | undefined {
  const { op, before, after, table, position } = change
  // Such a filter chooses among changes, and says nothing of whether the row belongs in the target.
  if (tests.some(({ readsChange }) => readsChange))
    return failsAny(tests, op === 'Delete' ? before : after, change) ? undefined : change
  if (op === 'Insert') return failsAny(tests, after) ? undefined : change
  const wasOut = surelyFails(tests, before)
  if (op === 'Delete') return wasOut ? undefined : change
  if (!failsAny(tests, after)) return wasOut ? { ...change, op: 'Insert', before: undefined } : change
  return wasOut ? undefined : { table, position, op: 'Delete', before: mergeRows(after, before) }
}

/** A row on which the filter throws counts as unknown, so that one with a bad before-image can be corrected or deleted. */
export function surelyFails(tests: readonly Test[], row: Row | undefined): boolean {
  try {
    return failsAny(tests, row)
  } catch {
    return false
  }
}
