/** Gives each target column its rule: first those that `columns` names, and then those that are copied by name. */
import { type Column, type Path, type Table, tableId } from '../../sdk/index.js'
import { suggest } from '../../sdk/kit/index.js'
import type { EntitySpec } from '../config/setup.js'
import { compileRule } from './columns.js'
import { INDEX, ITEM, itemTypeOf } from './items.js'
import { copyOf, indexColumn } from './keys.js'
import type { CompiledRule } from './rule.js'
import { findColumn, isGenerated } from './source-columns.js'

interface RuleContext {
  readonly entity: EntitySpec
  readonly source: Table
  /** Absent while the target has yet to create it. */
  readonly target: Table | undefined
  /** Under `each`, the source column that holds the list. */
  readonly itemsFrom: Column | undefined
  /** The entity only deletes a parent's children. */
  readonly onlyClears: boolean
  /** The entity's `columns` have fitted before. So if it leaves out a column that the source lacks, that one was dropped. */
  readonly hasRun: boolean
  /** Returns the result of `compile` in a list, or records its error under `path` and returns an empty list. */
  attempt<T>(path: Path, compile: () => T, text?: string): T[]
}

const isItemPart = (column: Column): boolean => itemTypeOf(column) !== undefined

/** Returns the rules, and the source columns that are neither read by a rule nor named under `columns`. */
export function matchRules(context: RuleContext): { rules: CompiledRule[]; unused: Column[] } {
  const { entity, source, target, itemsFrom, onlyClears } = context
  const { rules, named } = namedRules(context)
  const unnamed = ({ name }: Column): boolean => !named.has(name.toLowerCase())
  const isUnread = ({ name }: Column): boolean =>
    name !== itemsFrom?.name && !rules.some(({ inputs }) => inputs.includes(name))

  /** Whether the column is copied even under `otherColumns: skip`. */
  function isNeeded(column: Column): boolean {
    if (!isItemPart(column)) return source.key.includes(column.name) && copyOf(rules, column.name) === undefined
    if (onlyClears) return false
    if (target) return true
    // A new table gets `item` unless a rule reads that, and `index` for its key.
    if (column.name === ITEM) return isUnread(column)
    return (entity.key?.includes(INDEX) ?? true) && indexColumn(entity, rules) === undefined
  }

  if (target) {
    const matches = target.columns.filter(unnamed).filter(({ name }) => {
      const from = findColumn(source, name)
      return from && (entity.otherColumns !== 'skip' || isNeeded(from))
    })
    rules.push(...matches.map((column) => compileRule(column.name, {}, source, column)))
  } else {
    const takesOthers = entity.otherColumns ? entity.otherColumns === 'match' : rules.length === 0
    // A column that a rule reads is not copied beside it, or hashing it under another name would hide nothing.
    const added = source.columns
      .filter(unnamed)
      .filter((column) => isNeeded(column) || (takesOthers && !isItemPart(column) && isUnread(column)))
    rules.unshift(...added.map(({ name }) => compileRule(name, {}, source)))
  }
  const unused = source.columns.filter(
    (column) => !column.synthetic && !isItemPart(column) && unnamed(column) && isUnread(column),
  )
  return { rules, unused }
}

/** Compiles the entity's `columns`. `named` has all their names in lower case, also of those that are set to null. */
function namedRules(context: RuleContext): { rules: CompiledRule[]; named: Set<string> } {
  const { entity, source, target, hasRun, attempt } = context
  // A pattern leaves a column out of the tables that have it, and under "skip" one of another name isn't copied anyway.
  const mayLack = hasRun || entity.fromPattern || entity.otherColumns === 'skip'
  const named = new Set<string>()
  const rules = Object.entries(entity.columns ?? {}).flatMap(([written, rule]) => {
    const compile = (): CompiledRule[] => {
      // A source column that is left out needs no place in the target.
      if (!rule && target && !findColumn(target, written)) {
        if (!mayLack && !findColumn(source, written) && !isGenerated(target, written))
          throw new Error(nothingToLeaveOut(entity, source, written))
        named.add(written.toLowerCase())
        return []
      }
      const name = target ? targetColumn(target, written).name : written
      if (named.has(name.toLowerCase())) throw new Error(`The column "${name}" is named twice.`)
      named.add(name.toLowerCase())
      return rule ? [compileRule(name, rule, source, target && findColumn(target, name))] : []
    }
    return attempt(['columns', written], compile, rule?.expr).flat()
  })
  return { rules, named }
}

/** A misspelt or renamed column would otherwise be copied, although it was meant to be left out. */
function nothingToLeaveOut(entity: EntitySpec, source: Table, name: string): string {
  const known = source.columns.map((column) => column.name)
  return `"${name}" is set to null, but neither ${entity.source} nor ${entity.target} has such a column.${suggest(name, known)} Give its present name under "columns", or remove it there.`
}

function targetColumn(target: Table, name: string): Column {
  const column = findColumn(target, name)
  if (column) return column
  if (isGenerated(target, name))
    throw new Error(`${tableId(target)} computes "${name}" itself, so nothing can be mapped to it.`)
  const known = target.columns.map((candidate) => candidate.name)
  throw new Error(`${tableId(target)} has no column "${name}".${suggest(name, known)}`)
}
