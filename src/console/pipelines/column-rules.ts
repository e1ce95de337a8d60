/** Reads an entity's column rules as the hub will, so that the editor can show which columns are copied. */
import { type Pair, Pairs, pairsIn } from '../drafts/unfinished.js'
import type { Table } from '../types.js'
import { type ColumnRuleDraft, type EntityDraft, tableNameOf } from './model.js'

export type Rule = Pair<ColumnRuleDraft>

export const sameName = (a: string, b: string): boolean => a.toLowerCase() === b.toLowerCase()

function reads({ name, value: rule }: Rule, column: string): boolean {
  if (rule === null || typeof rule === 'string') return sameName(rule ?? name, column)
  if (rule.template !== undefined) return rule.template.toLowerCase().includes(`{${column.toLowerCase()}}`)
  if (rule.expr !== undefined) return rule.expr.split(/\W+/).some((word) => sameName(word, column))
  return rule.value === undefined && [rule.from ?? name].flat().some((input) => sameName(input, column))
}

/** What a missing table gets of the columns that no rule names. */
export function otherColumnsOf({ otherColumns, each, columns }: EntityDraft): 'match' | 'skip' {
  return otherColumns ?? (each !== undefined || pairsIn(columns).some(({ value }) => value !== null) ? 'skip' : 'match')
}

/** The source columns that a missing table gets under their own names, with no rule. */
export function impliedColumns(entity: EntityDraft, source: Table): string[] {
  const rules = pairsIn(entity.columns)
  const isRenamed = (name: string): boolean =>
    rules.some(({ value }) => typeof value === 'string' && sameName(value, name))
  const isReplaced = (name: string): boolean =>
    rules.some((rule) => typeof rule.value !== 'string' && sameName(rule.name, name))
  return source.columns.flatMap(({ name, synthetic }) => {
    if (isReplaced(name)) return []
    if (source.key.includes(name)) return isRenamed(name) ? [] : name
    return !synthetic && otherColumnsOf(entity) === 'match' && !rules.some((rule) => reads(rule, name)) ? name : []
  })
}

/** The entity with these rules. For a missing table, give its source: the first rule must not drop the other columns. */
export function withRules(entity: EntityDraft, rules: readonly Rule[], source: Table | undefined): EntityDraft {
  const changed = { ...entity, columns: new Pairs(rules), ...(source && { otherColumns: otherColumnsOf(entity) }) }
  return {
    ...changed,
    columns: rules.length > 0 ? new Pairs(rules, source ? impliedColumns(changed, source) : []) : undefined,
  }
}

/** An entity like this one for a table with the same key. One that holds only the key gets only the key's rules. */
export function companionEntity(
  { target, columns, otherColumns, lane, filter }: EntityDraft,
  table: Table,
): EntityDraft {
  const isWhole = table.columns.length > table.key.length
  const rules = pairsIn(columns).filter((rule) => isWhole || table.key.some((name) => reads(rule, name)))
  const shared = {
    source: tableNameOf(table),
    target,
    lane,
    columns: rules.length > 0 ? new Pairs(rules.map(({ name, value }) => ({ name, value }))) : undefined,
  }
  return isWhole ? { ...shared, otherColumns, filter } : shared
}
