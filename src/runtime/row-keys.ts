/** The key by which a person names a row, as in `--key id=4711`. This file does no I/O. */
import type { Change, Column, Row, Table } from '../../sdk/index.js'
import { errorMessage, plainDecimal } from '../../sdk/kit/index.js'
import { Refusal } from '../common/refusal.js'
import type { EntitySpec } from '../config/setup.js'
import { findColumn, typedValue } from '../mapping/columns.js'
import type { Mapper } from '../mapping/mapper.js'
import { keyText } from '../mapping/row-mapper.js'
import { shownKey } from './verify-report.js'

export type KeyColumn = Pick<Column, 'name' | 'type'>
/** Values by column name, as a person types them. */
export type GivenKey = Readonly<Record<string, string>>
export type ShownKey = Record<string, string | null>

const UUID = /^[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/i

const pick = (table: Table, names: readonly string[]): KeyColumn[] =>
  table.key.length === 0 ? [] : names.map((name) => ({ name, type: findColumn(table, name)?.type ?? 'text' }))

export const hasOwnKey = (source: Table): boolean => !source.key.some((name) => findColumn(source, name)?.synthetic)

/** The source's key. Where the source has made one up, such as `_seq`, the columns that are copied into the target's key. */
export function keyColumnsOf(source: Table, mapping?: { entity: EntitySpec; mapper: Mapper }): KeyColumn[] {
  if (!mapping || hasOwnKey(source)) return pick(source, source.key)
  const { entity, mapper } = mapping
  const rules = Object.entries(entity.columns ?? {})
  const copied = mapper.output.key.flatMap((name) => {
    const [, rule] = rules.find(([written]) => written.toLowerCase() === name.toLowerCase()) ?? []
    const isCopy = Object.keys(rule ?? {}).every((setting) => setting === 'from')
    return (isCopy && mapper.origins[name]?.filter((origin) => findColumn(source, origin))) || []
  })
  return pick(source, copied.length > 0 && copied.length === mapper.output.key.length ? copied : source.key)
}

const namesOf = (columns: readonly KeyColumn[]): string[] => columns.map(({ name }) => name)

/** Reads a row's key as text, so that equal values give equal text. */
export function keyTextOf(columns: readonly KeyColumn[]): (row: Row) => string | undefined {
  const nullable = true
  const textOf = keyText({
    schema: '',
    name: '',
    key: namesOf(columns),
    columns: columns.map((one) => ({ ...one, nullable })),
  })
  const [only] = columns
  if (!only || columns.length > 1 || (only.type !== 'integer' && only.type !== 'text')) return textOf
  // The history reads every row's key, and most keys are their own text.
  const { name } = only
  return (row) => {
    const value = row[name]
    return typeof value === 'string' ? value : textOf(row)
  }
}

export function keyShown(
  { before, after = before }: Pick<Change, 'before' | 'after'>,
  columns: readonly KeyColumn[] | undefined,
  isMasked: (column: string) => boolean,
): ShownKey | undefined {
  return columns?.length ? shownKey(after ?? {}, namesOf(columns), isMasked) : undefined
}

/** As `keyShown`, from what `keyTextOf` gave. */
export function shownKeyText(text: string, names: readonly string[], isMasked: (column: string) => boolean): ShownKey {
  const values = names.length === 1 ? [text] : text.split('\0')
  const row = Object.fromEntries(
    names.map((name, place) => [name, values[place] === '\u0001' ? null : (values[place] ?? '')]),
  )
  return shownKey(row, names, isMasked)
}

export const describeKey = (key: Readonly<ShownKey>): string =>
  Object.entries(key)
    .map(([name, value]) => `${name}=${value}`)
    .join(', ')

/** Reads `column=value` arguments. */
export function parseKey(pairs: readonly string[]): GivenKey | undefined {
  const entries = pairs.map((pair) => {
    const [, name, value] = /^([^=]+)=(.*)$/s.exec(pair) ?? []
    if (name === undefined || value === undefined)
      throw new Refusal('BAD_REQUEST', 'Write a key as COLUMN=VALUE, such as id=4711, once for each of its columns.')
    return [name.trim(), value] as const
  })
  const key = Object.fromEntries(entries)
  if (Object.keys(key).length < entries.length)
    throw new Refusal('BAD_REQUEST', 'A key names one row, so give each of its columns once.')
  return entries.length > 0 ? key : undefined
}

/** The given key as a row. Undefined if it names other columns. It throws if a value is not of its column's type. */
function keyRow(given: GivenKey, columns: readonly KeyColumn[]): Row | undefined {
  const typed = columns.map((column) => ({ ...column, nullable: true }))
  const found = Object.entries(given).flatMap(([name, text]) => {
    const column = findColumn({ columns: typed }, name)
    return column ? { column, text } : []
  })
  const isWhole = new Set(found.map(({ column }) => column)).size === columns.length
  if (!isWhole || Object.keys(given).length !== columns.length) return undefined
  return Object.fromEntries(
    found.map(({ column, text }) => {
      const value = typedValue(column, text)
      return [column.name, column.type === 'integer' ? (plainDecimal(text) ?? value) : value]
    }),
  )
}

/** An entity that can have a row with the given key. */
export interface KeyMatch {
  readonly row: Row
  /** The key's spellings as text. */
  readonly texts: readonly string[]
  touches(change: Pick<Change, 'before' | 'after'>): boolean
}

interface Keyed {
  readonly table: string
  readonly columns: readonly KeyColumn[]
}

/** The candidates whose key has just the given columns. It refuses a key that fits none, and says which keys there are. */
export function matchKey<T extends Keyed>(given: GivenKey, candidates: readonly T[]): Map<T, KeyMatch> {
  const matches = new Map<T, KeyMatch>()
  let misfit: string | undefined
  for (const candidate of candidates) {
    try {
      const row = keyRow(given, candidate.columns)
      if (row) matches.set(candidate, matchOf(row, candidate.columns))
    } catch (error) {
      misfit ??= errorMessage(error)
    }
  }
  if (matches.size > 0) return matches
  const keyed = candidates.filter(({ columns }) => columns.length > 0)
  const keys = [...new Set(keyed.map(({ table, columns }) => `${table} (${namesOf(columns).join(', ')})`))]
  const known =
    keys.length > 0
      ? `The keys are: ${keys.slice(0, 10).join(', ')}${keys.length > 10 ? ', and more' : ''}.`
      : 'No entity with a key has started yet.'
  throw new Refusal('BAD_REQUEST', misfit ?? `No table has the key (${Object.keys(given).join(', ')}). ${known}`)
}

function matchOf(row: Row, columns: readonly KeyColumn[]): KeyMatch {
  const textOf = keyTextOf(columns)
  // PostgreSQL gives a UUID in lower case, however it was typed.
  const lower = Object.entries(row).map(([name, value]) => [
    name,
    typeof value === 'string' && UUID.test(value) ? value.toLowerCase() : value,
  ])
  const texts = [...new Set([row, Object.fromEntries(lower)].flatMap((one) => textOf(one) ?? []))]
  const has = (image: Row | undefined): boolean => {
    const text = image && textOf(image)
    return text !== undefined && texts.includes(text)
  }
  return { row, texts, touches: ({ before, after }) => has(after) || has(before) }
}
