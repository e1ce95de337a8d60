import type { Column, Fault, Operation, Path, Table } from '../../sdk/index.js'
import { ExpressionError } from '../common/expression-syntax.js'
import { expressionFault } from '../config/column-rules.js'
import type { EntitySpec } from '../config/setup.js'
import { compileCondition, compileFilter, type Test } from './filter.js'
import { INDEX, ITEM, listColumn, withItems } from './items.js'
import { chosenKey, copyOf, existingKey, findRule, indexColumn } from './keys.js'
import { matchRules } from './match-rules.js'
import type { CompiledRule } from './rule.js'

export { isGenerated } from './source-columns.js'

export interface Each {
  /** The source column that holds the list. */
  readonly column: Column
  /** The target columns that tell whose child a row is. */
  readonly parentKey: readonly string[]
  /** The target is a database, which replaces a parent's children as a set. */
  readonly replaces: boolean
  readonly partialUpdates: boolean
}

/** An entity's columns, key and filter, matched against its two tables but not yet validated as a whole. */
export interface MatchedMapping {
  readonly entity: EntitySpec
  /** Under `each`, it has the columns `item` and `index` too. */
  readonly source: Table
  /** The source's table as it is. */
  readonly sourceTable: Table
  readonly each?: Each | undefined
  /** Absent while the target has yet to create it. */
  readonly target: Table | undefined
  readonly rules: readonly CompiledRule[]
  /** The source columns that no rule reads, and that `columns` neither sets to null nor replaces. */
  readonly unused: readonly Column[]
  readonly tests: readonly Test[]
  /** The target columns that address a row. */
  readonly key: readonly string[]
  /** What can reach the target. */
  readonly operations: readonly Operation[]
  readonly errors: readonly Fault[]
}

/** `hasRun` is as in `RuleContext`, and `replaces` as in `Each`. */
export function matchMapping(
  entity: EntitySpec,
  table: Table,
  target: Table | undefined,
  hasRun = false,
  replaces = true,
): MatchedMapping {
  const errors: Fault[] = []
  const attempt = <T>(path: Path, compile: () => T, text = ''): T[] => {
    try {
      return [compile()]
    } catch (error) {
      const [setting, name] = path
      const place = [
        ...entity.path,
        ...path,
        ...(setting === 'columns' && error instanceof ExpressionError ? ['expr'] : []),
      ]
      errors.push(expressionFault(error, place, setting === 'columns' ? `The rule for "${name}"` : 'The filter', text))
      return []
    }
  }

  // A source that gives only Deletes needs no list, since a database finds the children by their parent.
  const onlyClears = entity.each !== undefined && replaces && table.operations?.every((op) => op === 'Delete') === true
  const absentList: Column = { name: String(entity.each), type: 'json', nullable: true }
  const [itemsFrom] =
    entity.each === undefined
      ? []
      : attempt(['each'], () => (onlyClears ? absentList : listColumn(table, String(entity.each))))
  const source = entity.each === undefined ? table : withItems(table, itemsFrom ?? absentList)

  const { rules, unused } = matchRules({ entity, source, target, itemsFrom, onlyClears, hasRun, attempt })

  const mapped = new Set(rules.map(({ column }) => column.name))
  const sourceKey = source.key.map((name) => copyOf(rules, name) ?? findRule(rules, name) ?? name)
  const itemKey = itemsFrom && !onlyClears ? [indexColumn(entity, rules) ?? findRule(rules, INDEX) ?? INDEX] : []
  const chosen = onlyClears ? undefined : entity.key?.map((name) => findRule(rules, name) ?? name)
  const mappedKey = chosen ?? [...sourceKey, ...itemKey]
  const { filter } = entity
  // Whether a parent passes must not depend on what a partial Update carries.
  const filtered = itemsFrom
    ? { ...source, partialUpdates: table.partialUpdates, key: [...source.key, ITEM, INDEX] }
    : source
  const tests =
    typeof filter === 'string'
      ? attempt(['filter'], () => compileFilter(filter, filtered), filter)
      : filter.flatMap((item, index) => attempt(['filter', index], () => compileCondition(item, filtered)))
  const [key = []] =
    !target || onlyClears
      ? [mappedKey]
      : chosen
        ? attempt(['key'], () => chosenKey(target, chosen))
        : [existingKey(target, mapped, mappedKey, itemsFrom !== undefined)]
  // A constant in the key sets one list's rows apart from those of another list in the same table.
  const constants = rules.flatMap(({ column, inputs }) =>
    inputs.length === 0 && (onlyClears || key.includes(column.name)) ? column.name : [],
  )
  const each = itemsFrom && {
    column: itemsFrom,
    parentKey: [...sourceKey, ...constants],
    replaces,
    partialUpdates: table.partialUpdates === true,
  }
  return {
    entity,
    source,
    sourceTable: table,
    each,
    target,
    rules,
    unused,
    tests,
    key,
    operations: operationsOf(entity, source, tests),
    errors,
  }
}

/** Why the target's rows can't be compared with the source's, if they can't. */
export function whyUnverifiable({
  entity,
  rules,
  tests,
}: Pick<MatchedMapping, 'entity' | 'rules' | 'tests'>): string | undefined {
  if (entity.each !== undefined)
    return `"each" keeps the children of a row whose list is NULL, so the source's rows don't tell what belongs there`
  const rule = rules.find(({ readsChange }) => readsChange)
  const subject = rule
    ? `the rule for "${rule.column.name}"`
    : tests.some(({ readsChange }) => readsChange) && 'the filter'
  return subject ? `${subject} reads the operation or the before-image, which the source's rows don't tell` : undefined
}

function operationsOf(entity: EntitySpec, source: Table, tests: readonly Test[]): Operation[] {
  const given = source.operations ?? ['Insert', 'Update', 'Delete']
  const converts = tests.some(({ readsChange }) => !readsChange) && given.includes('Update')
  return entity.operations.filter((operation) => converts || given.includes(operation))
}
