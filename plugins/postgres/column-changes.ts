/** Pure. What a migration did to the values of a table's columns. */
import { isDeepStrictEqual } from 'node:util'
import type { Position, SilentChange } from '../../sdk/index.js'
import type { ColumnDefinition, Definition } from './definition.js'
import type { FormerColumn, State } from './state.js'

export const EVERY_EFFECT: SilentChange['effects'] = ['removed', 'added', 'altered']

/** `text`, `xml`, `character` and `character varying`. A change among them that rewrites no row keeps every value's text. */
const TEXT_TYPES = [25, 142, 1042, 1043]

const columnAt = ({ columns }: Definition, number: number): ColumnDefinition | undefined =>
  columns.find((column) => column.number === number)

/** The numbers of the columns that were added and dropped again with no review in between. */
const unseenColumns = (before: Definition, now: Definition): number[] =>
  now.dropped.filter((number) => !before.dropped.includes(number) && !columnAt(before, number))

export const addedColumns = (before: Definition, now: Definition): ColumnDefinition[] =>
  now.columns.filter(({ number }) => !columnAt(before, number))

export interface Rewrite {
  /** `ALTER TABLE` may have rewritten some rows. */
  readonly rewritten: boolean
  /** The numbers of the added columns that have values in a file that is new. */
  readonly filled: readonly number[]
}

export function columnChanges(state: State, now: Definition, { rewritten, filled }: Rewrite): SilentChange[] {
  return now.columns.flatMap((column) => {
    const old = columnAt(state.definition, column.number)
    const what =
      replacement(state, now, column) ?? (old ? alteration(old, column, rewritten) : addition(column, filled))
    if (!what) return []
    const cause = `the column "${column.name}" ${what}`
    // A row whose key has another value is another row.
    return old && now.key.includes(column.number)
      ? { cause, effects: EVERY_EFFECT }
      : { cause, effects: ['altered'], column: column.name }
  })
}

/** Tells whether the column may have taken another's name. A target would still hold the other's values under it. */
function replacement(
  { definition, formerColumns }: State,
  now: Definition,
  column: ColumnDefinition,
): string | undefined {
  const holder = [...formerColumns, ...definition.columns].findLast(({ name }) => name === column.name)
  if (holder && holder.number !== column.number) return 'took the name of another'
  const isNew = !columnAt(definition, column.number)
  // The stream gives no column numbers, and this one may have had the dropped column's name for a while.
  return isNew && now.dropped.some((number) => number < column.number && !definition.dropped.includes(number))
    ? 'was added at about the time that another was dropped'
    : undefined
}

function addition({ number, defaulted, expression }: ColumnDefinition, filled: readonly number[]): string | undefined {
  if (expression) return 'was added with a generated value'
  if (defaulted) return 'was added with a default'
  return filled.includes(number) ? 'was added and filled by a rewrite, as a serial or identity column is' : undefined
}

function alteration(old: ColumnDefinition, column: ColumnDefinition, rewritten: boolean): string | undefined {
  const isAltered = old.version !== column.version
  const keepsText = old.base === column.base || (TEXT_TYPES.includes(old.base) && TEXT_TYPES.includes(column.base))
  if (!keepsText || (rewritten && old.type !== column.type)) return 'got another type'
  if (column.expression && column.expression !== old.expression) return 'got another expression'
  if (rewritten && isAltered) return 'was altered and the table rewritten, as by ALTER COLUMN … TYPE'
  if (old.fields !== column.fields) return 'has a composite type whose fields changed'
  const label = Object.entries(old.labels ?? {}).find(([oid, text]) => column.labels?.[oid] !== text)?.[1]
  return label === undefined ? undefined : `has an enum whose value '${label}' was renamed`
}

export function keyChanges(before: Definition, now: Definition): SilentChange[] {
  if (before.key.length === 0 || isDeepStrictEqual(before.key.toSorted(), now.key.toSorted())) return []
  const names = (definition: Definition): string =>
    definition.key.map((number) => (columnAt(definition, number) ?? { name: 'a dropped column' }).name).join(', ')
  return [{ cause: `the key changed from (${names(before)}) to (${names(now)})`, effects: EVERY_EFFECT }]
}

export function renamedColumns(before: Definition, now: Definition): Record<string, string> {
  return Object.fromEntries(
    before.columns.flatMap(({ number, name }) => {
      const present = columnAt(now, number)?.name ?? name
      return present === name ? [] : [[name, present]]
    }),
  )
}

/** Adds what the columns were until now. Names are kept for good, as another column may take one at any time. */
export function formerColumns(
  { definition: before, formerColumns: known }: State,
  now: Definition,
  { from, until, filled }: { from: Position; until: Position } & Pick<Rewrite, 'filled'>,
): FormerColumn[] {
  const changed = before.columns.flatMap(({ number, name, type, expression }): FormerColumn[] => {
    const column = columnAt(now, number)
    const isSame = column?.name === name && column.type === type && !column.expression === !expression
    return isSame ? [] : [{ number, name, type, until, ...(expression && { generated: 'yes' }) }]
  })
  return [
    ...known.filter((column) => column.name !== undefined || column.until > from),
    ...changed,
    ...filled.map((number): FormerColumn => ({ number, generated: 'perhaps', until })),
    ...unseenColumns(before, now).map((number) => ({ number, until })),
  ]
}
