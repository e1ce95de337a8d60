import { type Change, type Row, type Table, type TableId, tableId, type Write } from '../../sdk/index.js'
import { findColumn } from './columns.js'
import { beginRow } from './expression/budget.js'
import { type MatchedMapping, whyUnverifiable } from './match.js'
import { type Failure, filterOrFail, keyText, rowMapper } from './row-mapper.js'

/** A source's change, or the Delete of a row that only the target has. That one is `mapped`: it has the target's names. */
export type LaneChange = Change & { readonly mapped?: boolean }

/** A write with a `rejection` is never sent: a rule failed for its row. It has the columns that could be made. */
export type MappedWrite = Write & { readonly rejection?: string | undefined }

export interface Mapper {
  readonly source: TableId
  /** What the entity sends, under the target's names. */
  readonly output: Table
  /** The source columns that it reads. */
  readonly inputs: readonly string[]
  /** The source columns that each target column is made from. */
  readonly origins: Readonly<Record<string, readonly string[]>>
  /** The source columns that decide whether a row is sent, and under which key. */
  readonly selectors: readonly string[]
  /** Why `stateOf` can't tell what the target should hold, as a clause. Then no comparison may run. */
  readonly unverifiable: string | undefined
  /** Whether the Update or Delete that follows an `incomplete` write is delivered too. */
  readonly completesLater: boolean
  /** Its writes have `children`. */
  readonly replacesChildren?: boolean
  /** For an entity with a `version`: the change with only its key and version, whatever the filter says. */
  readonly versionOf?: ((change: Change) => MappedWrite) | undefined
  /** Whether an Insert of a row with just these columns passes, and is its own mapping. */
  passesUnchanged(columns: readonly string[]): boolean
  /** No write if the change doesn't pass; two if it changes a key that the target can't update. */
  writes(change: LaneChange, id: string, updatesKeys: boolean): MappedWrite[]
  /** What the target should hold of a source row, whatever `operations` allows. Undefined if the filter stops it. */
  stateOf(row: Row): MappedWrite | undefined
  /** The source and target keys that a change touches, by value and whatever the table. */
  keys(change: Change, writes: readonly Write[]): readonly string[]
  /** A source row's key as text. */
  sourceKey(row: Row): string | undefined
  /** A mapped row's key as text. */
  targetKey(row: Row): string | undefined
}

export function compileMapper(
  { entity, source, rules, tests, key, operations }: MatchedMapping,
  target: Table,
): Mapper {
  const table = tableId(target)
  const carried = source.deleteCarries ?? source.key
  const columns = rules.map(({ column }) => column)
  const version =
    entity.version === undefined
      ? undefined
      : findColumn({ columns: [...columns, ...target.columns] }, entity.version)?.name
  const copiesAll = entity.snapshot && tests.length === 0 && new Set(entity.operations).size === 3
  const output: Table = {
    schema: target.schema,
    name: target.name,
    columns,
    key,
    operations,
    partialUpdates: source.partialUpdates ?? false,
    deleteCarries: rules
      .filter(({ inputs }) => inputs.every((input) => carried.includes(input)))
      .map(({ column }) => column.name),
    ...(copiesAll && { copied: rules.flatMap(({ plain, column }) => (plain ? column.name : [])) }),
    ...(version !== undefined && { version }),
  }
  const targetKey = keyText(output)
  const [sortedSourceKey, sortedTargetKey] = [keyText(source, true), keyText(output, true)]
  const completesLater = entity.operations.includes('Update') && entity.operations.includes('Delete')

  const { map: mapRow, unchanged } = rowMapper(rules, target)
  const keyOf = (row: Row): Row => Object.fromEntries(Object.entries(row).filter(([name]) => key.includes(name)))

  // A bad value in the old row must not keep that row from being corrected or deleted.
  const neededBefore = { Insert: [], Update: [], Delete: [...key, ...(target.deleteCarries ?? [])] }
  const computes = [...rules, ...tests].some(({ computed }) => computed)
  const filtered = tests.flatMap(({ inputs }) => inputs)
  const inKey = rules.flatMap(({ column, inputs }) => (key.includes(column.name) ? inputs : []))

  const mapVersion = rowMapper(
    rules.filter(({ column }) => [...key, version].includes(column.name)),
    target,
  ).map
  function versionOf(change: Change): MappedWrite {
    const failure: Failure = {}
    const after = change.after && mapVersion(change.after, change, failure)
    const before = change.before && mapVersion(change.before, change, failure, neededBefore[change.op])
    return { id: '', source: entity.source, table, key, op: change.op, after, before, version, ...failure }
  }

  return {
    source: entity.source,
    output,
    versionOf: version === undefined ? undefined : versionOf,
    origins: Object.fromEntries(rules.map(({ column, inputs }) => [column.name, inputs])),
    selectors: [...new Set([...filtered, ...inKey])],
    unverifiable: whyUnverifiable({ entity, rules, tests }),
    completesLater,
    passesUnchanged: (names) =>
      tests.length === 0 &&
      entity.operations.includes('Insert') &&
      unchanged?.length === names.length &&
      names.every((name) => unchanged.includes(name)),
    inputs: [...new Set(rules.flatMap(({ inputs }) => inputs))],
    sourceKey: keyText(source),
    targetKey,

    stateOf(row) {
      if (computes) beginRow()
      const failure: Failure = {}
      const isOut =
        tests.length > 0 &&
        !filterOrFail({ table: entity.source, op: 'Insert', position: '', after: row }, tests, failure)
      if (isOut) return undefined
      const after = mapRow(row, undefined, failure)
      return { id: '', source: entity.source, table, key, op: 'Insert', after, version, ...failure }
    },

    writes(given, id, updatesKeys) {
      if (given.mapped) return [{ id, source: entity.source, table, key, op: 'Delete', before: given.before }]
      if (computes) beginRow()
      const failure: Failure = {}
      const change = tests.length === 0 ? given : filterOrFail(given, tests, failure)
      if (!change || !entity.operations.includes(change.op)) return []
      const { op } = change
      // A row that lacks a column of the filter may not be this entity's, so only its key goes on.
      const keyOnly = change.superseded === true && filtered.some((name) => !Object.hasOwn(change.after ?? {}, name))
      const mapped = change.after && mapRow(change.after, change, failure, keyOnly ? key : undefined)
      const after = mapped && keyOnly ? keyOf(mapped) : mapped
      const before = change.before && mapRow(change.before, change, failure, neededBefore[op])
      const position = change.position || undefined
      const lacks =
        keyOnly || (change.superseded === true && columns.some(({ name }) => !Object.hasOwn(after ?? {}, name)))
      const partial = op === 'Update' && (lacks || output.partialUpdates)
      const write: Write = { id, source: entity.source, table, key, op, position, after, before, partial, version }
      if (failure.rejection !== undefined) return [{ ...write, ...failure }]
      if (lacks && (updatesKeys ? op === 'Insert' : !completesLater)) return [{ ...write, incomplete: true }]
      if (updatesKeys) return [write]
      const oldKey = op === 'Update' && before ? targetKey(before) : undefined
      const moves = oldKey !== undefined && after !== undefined && oldKey !== targetKey(after)
      // A target that replaces whole rows would null what is lacking, so that is left to the later change.
      if (!moves) return lacks ? [] : [write]
      const removal: Write = { ...write, op: 'Delete', after: undefined, partial: false }
      return lacks ? [removal] : [removal, { ...write, op: 'Insert', before: undefined, partial: false }]
    },

    keys(change, writes) {
      let keys = NO_KEYS
      if (change.before) keys = withKey(keys, sortedSourceKey(change.before))
      if (change.after) keys = withKey(keys, sortedSourceKey(change.after))
      for (const { before, after } of writes) {
        if (before) keys = withKey(keys, sortedTargetKey(before))
        if (after) keys = withKey(keys, sortedTargetKey(after))
      }
      return keys
    },
  }
}

const NO_KEYS: string[] = []

/** Most changes have one key, and a list that is pushed to would take room for 17. */
function withKey(keys: string[], key: string | undefined): string[] {
  if (key === undefined || keys.includes(key)) return keys
  if (keys === NO_KEYS) return [key]
  keys.push(key)
  return keys
}
