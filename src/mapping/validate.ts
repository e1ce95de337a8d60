import type { Column, Fault, TargetRole } from '../../sdk/index.js'
import { suggest } from '../../sdk/kit/index.js'
import { compileRule, findColumn, list } from './columns.js'
import { type MatchedMapping, whyUnverifiable } from './match.js'
import { otherColumnWarnings, unplacedColumns } from './other-columns.js'
import type { CompiledRule } from './rule.js'
import { isGenerated } from './source-columns.js'
import { eachErrors } from './validate-each.js'

export interface MappingReport {
  /** The entity can't run while it has one. */
  readonly errors: Fault[]
  /** Source columns that the mapping wants, and that the existing table has no place for. */
  readonly unplaced: Fault[]
  /** What may block the lane later. */
  readonly warnings: Fault[]
}

/** `siblings` are all entities that write the same table, this one included. */
export function validateMapping(
  matched: MatchedMapping,
  role: TargetRole,
  siblings: readonly MatchedMapping[],
): MappingReport {
  const at = (message: string): Fault => ({ path: matched.entity.path, message })
  if (matched.source.refusal) return { errors: [at(matched.source.refusal)], unplaced: [], warnings: [] }
  if (matched.errors.length > 0) return { errors: withRemedies(matched, role), unplaced: [], warnings: [] }
  const tableColumns = matched.target?.columns ?? siblings.flatMap(({ rules }) => rules.map(({ column }) => column))
  return {
    errors: [
      ...keyErrors(matched, role),
      ...columnErrors(matched, tableColumns),
      ...partialUpdateErrors(matched),
      ...mirrorErrors(matched),
      ...eachErrors(matched),
    ].map(at),
    unplaced: [...unplacedColumns(matched, role)].map(at),
    warnings: [
      ...matched.rules.flatMap((compiled) => [...risks(compiled, matched)]),
      ...overwrites(matched),
      ...partialUpdateRisks(matched),
      ...otherColumnWarnings(matched, role),
    ].map(at),
  }
}

/** Adds the statement that would fix it to the error for a named column that the table lacks. */
function withRemedies({ entity, source, target, errors }: MatchedMapping, role: TargetRole): Fault[] {
  return errors.map((error) => {
    const name = String(error.path.at(-1))
    const rule = error.path.at(-2) === 'columns' ? entity.columns?.[name] : undefined
    if (!rule || !target || !role.addColumns || findColumn(target, name) || isGenerated(target, name)) return error
    try {
      const statement = role.addColumns(target, [compileRule(name, rule, source).column])
      return { ...error, message: `${error.message} To add it: ${statement}` }
    } catch {
      // The rule has an error of its own, which shows once the column is there.
      return error
    }
  })
}

function* keyErrors(
  { entity, source, each, target, rules, key, operations }: MatchedMapping,
  role: TargetRole,
): Generator<string> {
  const mapped = new Map(rules.map((compiled) => [compiled.column.name, compiled]))
  const unmapped = key.filter((name) => !mapped.has(name))
  if (unmapped.length > 0)
    yield `Nothing is mapped to ${list(unmapped)}, the key of ${entity.target}. Map it under "columns".`
  for (const name of key.filter((part) => mapped.get(part)?.readsChange))
    yield `"${name}" is in the key of ${entity.target}, so its rule can't read the operation or the before-image. Map it from the row alone.`
  // Children are found by their parent's key.
  if (each?.replaces) return
  if (role.evolves && key.length === 0 && operations.some((operation) => operation !== 'Insert')) {
    yield `${entity.target} has no primary key or unique index on the mapped key, so its rows can't be updated or deleted. Add one, or set "operations: [Insert]".`
  }
  if (!operations.includes('Delete')) return
  const carried = source.deleteCarries ?? source.key
  const needed = [...key, ...(target?.deleteCarries ?? [])].flatMap((name) => mapped.get(name)?.inputs ?? [])
  const lacking = [...new Set(needed)].filter((name) => !carried.includes(name))
  if (lacking.length > 0) {
    yield `A Delete from ${entity.source} doesn't carry ${list(lacking)}, which ${entity.target} needs to find the row. ${source.deleteRemedy ?? 'Map the key from a column that it carries'}, or leave Delete out of "operations".`
  }
}

function* columnErrors(
  { entity, source, target, rules, key, operations }: MatchedMapping,
  tableColumns: readonly Column[],
): Generator<string> {
  const mapped = rules.map(({ column }) => column.name)
  if (mapped.includes('__proto__')) yield 'A column named "__proto__" can\'t be mapped. Set it to null under "columns".'
  const duplicate = target
    ? undefined
    : mapped.find((name) => mapped.some((other) => other !== name && other.toLowerCase() === name.toLowerCase()))
  if (duplicate)
    yield `${entity.target} can't be created: "${duplicate}" and another column differ only in case. Name them apart under "columns".`
  if (operations.length === 0)
    yield `${entity.source} gives none of the "operations" that this entity lists, so nothing would be sent.`
  const writesRows = operations.some((op) => op === 'Insert' || (op === 'Update' && !source.partialUpdates))
  const needed = (column: Column): boolean =>
    writesRows ? isRequired(column) : !column.hasDefault && (target?.deleteCarries?.includes(column.name) ?? false)
  const unmapped = (target?.columns ?? []).filter(
    (column) => needed(column) && ![...mapped, ...key].includes(column.name),
  )
  if (unmapped.length > 0) {
    yield `Nothing is mapped to ${list(unmapped.map(({ name }) => name))}, which ${entity.target} requires. Map it under "columns".`
  }
  const { version } = entity
  // A Delete with no version takes the stored row's, so its entity may name a column that only the table has.
  const onlyDeletes = operations.every((operation) => operation === 'Delete')
  const known = [...rules.map(({ column }) => column), ...(onlyDeletes ? tableColumns : [])]
  if (version !== undefined && !findColumn({ columns: known }, version)) {
    yield `"version" names "${version}", which is not a target column that this entity maps.${suggest(version, mapped)}`
  } else if (version !== undefined && key.length === 0) yield `"version" needs a key in ${entity.target}.`
}

function* partialUpdateErrors({ entity, source, target, rules, key, operations }: MatchedMapping): Generator<string> {
  if (!source.partialUpdates || !operations.includes('Update')) return
  if (target && !target.partialUpdates) {
    yield `${entity.source} gives partial Updates, and ${entity.target} would lose the columns that they leave out. Send them with PATCH.`
  }
  for (const { column, inputs, computed } of rules) {
    const optional = inputs.filter((name) => !source.key.includes(name))
    if (key.includes(column.name) ? optional.length > 0 : optional.length > 1 && !computed) {
      yield `"${column.name}" is made from ${list(optional)}, which a partial Update may leave out.`
    }
  }
}

function* partialUpdateRisks({ source, rules, operations }: MatchedMapping): Generator<string> {
  for (const { column, inputs, computed } of source.partialUpdates && operations.includes('Update') ? rules : []) {
    const optional = inputs.filter((name) => !source.key.includes(name))
    if (computed && optional.length > 1)
      yield `"${column.name}" is made from ${list(optional)}. A partial Update that carries only some of them would be rejected.`
  }
}

function* mirrorErrors(matched: MatchedMapping): Generator<string> {
  const reason = matched.entity.extraRows === 'delete' && whyUnverifiable(matched)
  if (reason) yield `"extraRows: delete" can't tell which rows are extra, since ${reason}. Set it to report or keep.`
}

function* risks({ column: from }: CompiledRule, { entity, target, operations }: MatchedMapping): Generator<string> {
  const to = target && findColumn(target, from.name)
  if (!to || operations.every((operation) => operation === 'Delete')) return
  const subject = `"${to.name}" of ${entity.target}`
  if (from.nullable && !to.nullable) yield `${subject} is required, but may get NULL. Such a row would be rejected.`
  if (isWider(from, to))
    yield `${subject} is narrower than what is mapped to it. A value that doesn't fit would be rejected.`
}

/** Without a key, a row that is copied again after a crash, or that the stream brings too, can't replace its first copy. */
export const keylessCopy = ({ target }: MatchedMapping['entity']): string =>
  `${target} has no primary key or unique index on the mapped key, so a copy of the existing rows could duplicate some. Add one, or set "snapshot: false".`

/** Warns of mappings under which one row overwrites another with no error. That may be meant, so they are not refused. */
function* overwrites({ entity, source, target, rules, key }: MatchedMapping): Generator<string> {
  const inKey = rules.filter(({ column }) => key.includes(column.name)).flatMap(({ inputs }) => inputs)
  const left = source.key.filter((name) => !inKey.includes(name))
  if (left.length > 0 && left.length < source.key.length)
    yield `The key of ${entity.target} lacks ${list(left)}, so rows that differ only there overwrite each other.`
  const mapped = { columns: rules.map(({ column }) => column) }
  const { version } = entity
  if (version !== undefined && [mapped, target ?? mapped].every((table) => findColumn(table, version)?.type === 'text'))
    yield `"${version}" is text, so the version 10 is lower than 9. Give it a type of numbers or times.`
}

function isRequired(column: Column): boolean {
  return !column.nullable && !column.hasDefault
}

function isWider(from: Column, to: Column): boolean {
  const any = Number.POSITIVE_INFINITY
  const scale = (column: Column): number => (column.type === 'integer' ? 0 : (column.scale ?? any))
  const whole = ({ precision, scale = 0 }: Column): number => (precision === undefined ? any : precision - scale)
  if (to.type === 'text') return from.type === 'text' && (from.maxLength ?? any) > (to.maxLength ?? any)
  if (to.type !== 'decimal' && to.type !== 'integer') return false
  return scale(from) > scale(to) || (from.type !== 'integer' && whole(from) > whole(to))
}
