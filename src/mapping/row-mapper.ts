/** Applies an entity's rules and filter to one row, and reads a row's key. */
import { type Change, type Column, columnValue, type Row, type Table, type Value } from '../../sdk/index.js'
import { hasJustKeys, nativeKey, parseInstant, plainDecimal, valueText } from '../../sdk/kit/index.js'
import { findColumn } from './columns.js'
import { failureOf } from './computed.js'
import { filterChange, type Test } from './filter.js'
import type { CompiledRule } from './rule.js'

/** Gathers why a row is rejected. */
export interface Failure {
  rejection?: string | undefined
}

interface RowMapper {
  /** With `needed`, a rule that fails for any other column just leaves it out. */
  map(row: Row, change: Change | undefined, failure: Failure, needed?: readonly string[]): Row
  /** A row that has just these columns is its own mapping. */
  readonly unchanged: readonly string[] | undefined
}

export function rowMapper(rules: readonly CompiledRule[], target: Table): RowMapper {
  // Only here is it known whether an array's items are numbers or text.
  const becomesJson = ({ name, array }: Column): boolean => {
    const to = findColumn(target, name)
    return array === true && to?.type === 'json' && !to.array
  }
  const readers = rules.map(({ column, read }) => {
    const { name, type } = column
    const asJson = (value: Value | undefined): Value | undefined =>
      Array.isArray(value) ? valueText(value, type) : value
    return { name, read: becomesJson(column) ? (row: Row, change?: Change) => asJson(read(row, change)) : read }
  })
  for (const { column, inputs } of rules.filter(({ column }) => column.native)) {
    const from = nativeKey(String(inputs[0]))
    readers.push({ name: nativeKey(column.name), read: (row) => row[from] })
  }

  const unchanged = rules.every(
    ({ column, plain, inputs }) => plain && inputs[0] === column.name && !becomesJson(column),
  )
    ? Object.keys(Object.fromEntries(rules.map(({ column }) => [column.name, null])))
    : undefined

  function mapRow(row: Row, change: Change | undefined, failure: Failure, needed?: readonly string[]): Row {
    if (unchanged && hasJustKeys(row, unchanged)) return row
    const mapped: Record<string, Value> = {}
    for (const { name, read } of readers) {
      try {
        const value = read(row, change)
        if (value !== undefined) mapped[name] = value
      } catch (error) {
        if (!needed || needed.includes(name)) failure.rejection ??= failureOf(`The rule for "${name}"`, error)
      }
    }
    return mapped
  }

  return { map: mapRow, unchanged }
}

/** A row on which the filter fails goes on, to be rejected under its key. */
export function filterOrFail(change: Change, tests: readonly Test[], failure: Failure): Change | undefined {
  try {
    return filterChange(change, tests)
  } catch (error) {
    failure.rejection = failureOf('The filter', error)
    return change
  }
}

type KeyRead = (row: Row) => string | undefined

/**
 * Reads a row's key so that equal values give equal text. Undefined if there is no key, or not all of it. With `sorted`,
 * two tables that list the same key columns in different orders give the same text.
 */
export function keyText(table: Table, sorted = false): KeyRead {
  const reads = table.key.map((name) => columnText(name, findColumn(table, name)?.type))
  if (reads.length <= 1) return reads[0] ?? (() => undefined)
  return (row) => {
    const texts = reads.map((read) => read(row))
    return texts.includes(undefined) ? undefined : (sorted ? texts.sort() : texts).join('\0')
  }
}

function columnText(name: string, type: Column['type'] | undefined): KeyRead {
  return (row) => {
    const value = columnValue(row, name)
    if (value === undefined) return undefined
    const text = value === null ? '\u0001' : valueText(value)
    const instant = type === 'timestamptz' ? parseInstant(text) : undefined
    if (instant) return `${instant.epochSeconds}+${plainDecimal(`0.${instant.fraction}`)}`
    return type === 'decimal' ? (plainDecimal(text) ?? text) : text
  }
}
