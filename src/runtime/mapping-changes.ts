/** Compares an entity's mapping with the one that it was last prepared under. It does no I/O. */
import type { Column, Placement, Table } from '../../sdk/index.js'
import { namesReadBy } from '../common/expression-syntax.js'
import { entityMask } from '../common/masking.js'
import type { EntitySpec, LoadedRule } from '../config/setup.js'
import { findColumn } from '../mapping/columns.js'
import type { Mapper } from '../mapping/mapper.js'
import type { EntityCheckpoint, MappingRecord } from './checkpoints.js'

export const typeText = ({ type, array, nativeType, maxLength, precision, scale }: Column): string =>
  [type, array, nativeType, maxLength, precision, scale].join()

export function ruleFor(
  { columns = {} }: EntitySpec,
  name: string,
): NonNullable<EntitySpec['columns']>[string] | undefined {
  return Object.entries(columns).find(([written]) => written.toLowerCase() === name.toLowerCase())?.[1]
}

export function recordOf(
  entity: EntitySpec,
  mapper: Mapper,
  source: Table,
  target: Table,
  placement: Placement | undefined,
): MappingRecord {
  const placeOf = ({ name }: Column): string | undefined => placement?.columns[name]
  const unmapped = target.columns.filter(({ name, hasDefault }) => hasDefault && !Object.hasOwn(mapper.origins, name))
  const outputs = mapper.output.columns.map((column) => {
    const { from, ...others } = ruleFor(entity, column.name) ?? {}
    // The order of a function's arguments matters, and `origins` lists a column once.
    const rule = Array.isArray(from) ? { ...others, from } : others
    return [
      column.name,
      { rule: JSON.stringify([mapper.origins[column.name], rule]), type: typeText(column), place: placeOf(column) },
    ]
  })
  return {
    columns: JSON.stringify(entity.columns ?? {}),
    inputs: mapper.inputs,
    outputs: Object.fromEntries(outputs),
    selection: JSON.stringify([entity.filter, [...entity.operations].sort(), mapper.output.key]),
    place: placement?.table,
    defaults: placement && unmapped.flatMap((column) => placeOf(column) ?? []),
    snapshot: entity.snapshot,
    extraRows: entity.extraRows,
    sourceColumns: source.columns.map(({ name }) => name),
    sourceKey: source.key,
  }
}

/** The source columns that a recorded column was made from. */
export const originsOf = ({ rule }: { readonly rule: string }): string[] => JSON.parse(rule)[0] ?? []

/** A column that was matched by name would otherwise just stop being written, with no error. */
export function lostColumns(entity: EntitySpec, { mapped }: EntityCheckpoint, source: Table): string[] {
  if (mapped?.columns !== JSON.stringify(entity.columns ?? {})) return []
  return mapped.inputs
    .filter((input) => !source.columns.some(({ name }) => name.toLowerCase() === input.toLowerCase()))
    .map(
      (input) =>
        `${entity.source} has lost the mapped column "${input}". Under "columns", map its target column from another, or set it to null.`,
    )
}

/** Says why nothing is mapped any more to a column that the target's table requires. */
export function droppedButRequired(
  entity: EntitySpec,
  { mapped, renamed = {} }: EntityCheckpoint,
  source: Table,
  table: Table,
): string[] {
  return (mapped?.inputs ?? []).flatMap((name) => {
    const column = findColumn(table, name)
    const isRequired = column && !column.nullable && !column.hasDefault && !table.key.includes(column.name)
    return isRequired && !findColumn(source, name) && !Object.hasOwn(renamed, name)
      ? `${entity.source} no longer has "${name}", so drop it in ${entity.target} too, or let it take NULL there.`
      : []
  })
}

/** Whether a column is left out, or reaches the target only as a function makes it. */
export function hides(entity: EntitySpec, column: string): boolean {
  const own = ruleFor(entity, column)
  const isComputed = (rule: LoadedRule | null | undefined): boolean =>
    rule?.expr !== undefined || rule?.call !== undefined
  const readers = Object.values(entity.columns ?? {}).filter((rule) => namesReadBy(rule).includes(column.toLowerCase()))
  return (
    own === null ||
    entity.each?.toLowerCase() === column.toLowerCase() ||
    own?.apply !== undefined ||
    [own, ...readers].some(isComputed)
  )
}

/** A column that was left out or masked by its name would flow, or show, under its new one. */
export function exposedColumns(
  entity: EntitySpec,
  { renamed = {}, mapped }: EntityCheckpoint,
  source: Table,
  masked: readonly string[],
): string[] {
  const isMasked = entityMask(masked, entity)
  const rulesBefore = { ...entity, columns: JSON.parse(mapped?.columns ?? '{}') }
  const rules = Object.values(entity.columns ?? {})
  const isNamed = (name: string): boolean =>
    entity.each === name ||
    ruleFor(entity, name) !== undefined ||
    rules.some((rule) => namesReadBy(rule).includes(name.toLowerCase()))
  const known = Object.entries(renamed).flatMap(([from, to]) => {
    const renaming = `The column "${from}" of ${entity.source} was renamed to "${to}".`
    if (isMasked(from) && !isMasked(to)) return `${renaming} It is masked, so add its new name to "masking.columns".`
    return [entity, rulesBefore].some((spec) => hides(spec, from)) && !isNamed(to)
      ? `${renaming} It would be copied under that name, so write "${to}" ${entity.fromPattern || findColumn(source, from) ? 'beside' : 'in place of'} "${from}" under "columns".`
      : []
  })
  if (known.length > 0 || entity.otherColumns === 'skip') return known

  // A table that is built again, or a column that is copied and dropped, shows no rename.
  const [before = [], now] = [mapped?.sourceColumns, source.columns.map(({ name }) => name)]
  const gone = before.filter((name) => !now.includes(name) && !Object.hasOwn(renamed, name))
  const added = now.filter((name) => !before.includes(name) && !Object.values(renamed).includes(name) && !isNamed(name))
  return added.flatMap((name) => {
    const old = gone.find((from) => hides(entity, from) || (isMasked(from) && !isMasked(name)))
    const remedy = old && hides(entity, old) ? 'set it to null under "columns"' : 'add it to "masking.columns"'
    return old === undefined
      ? []
      : `${entity.source} has lost the hidden column "${old}" and gained "${name}". If that has the same values, ${remedy}. If not, name it under "columns", or remove "${old}" from the configuration.`
  })
}
