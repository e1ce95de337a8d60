/** The key by which a person names a row, as in `--key id=4711`. This file does no I/O. */
import type { Change, Row, Table } from '../../sdk/index.js'
import { errorMessage } from '../../sdk/kit/index.js'
import { Refusal } from '../common/refusal.js'
import type { EntitySpec } from '../config/setup.js'
import { findColumn } from '../mapping/columns.js'
import type { Mapper } from '../mapping/mapper.js'
import { keyText } from '../mapping/row-mapper.js'
import { isoTime, type KeyColumn, keyColumn, spellingsOf } from './key-spellings.js'
import { shownKey } from './verify-report.js'

export type { KeyColumn }
/** Values by column name, as a person types them. */
export type GivenKey = Readonly<Record<string, string>>
export type ShownKey = Record<string, string | null>

const pick = (table: Table, names: readonly string[]): KeyColumn[] =>
  table.key.length === 0 ? [] : names.map((name) => keyColumn({ type: 'text', ...findColumn(table, name), name }))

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
export function shownKeyText(
  text: string,
  names: readonly string[],
  columns: readonly KeyColumn[],
  isMasked: (column: string) => boolean,
): ShownKey {
  const values = names.length === 1 ? [text] : text.split('\0')
  const shown = (name: string, value = ''): string | null => {
    const isInstant = columns.some((column) => column.name === name && column.type === 'timestamptz')
    const [, seconds, fraction = ''] = (isInstant && /^(-?\d+)\+0\.?(\d*)$/.exec(value)) || []
    return seconds ? `${isoTime(Number(seconds), fraction)}Z` : value === '\u0001' ? null : value
  }
  return shownKey(Object.fromEntries(names.map((name, place) => [name, shown(name, values[place])])), names, isMasked)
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

/** An entity that can have a row with the given key. */
export interface KeyMatch {
  /** What to look up. Undefined if the key can be read in several ways. */
  readonly row: Row | undefined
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
  let wrongType: string | undefined
  for (const candidate of candidates) {
    try {
      const match = matchOf(given, candidate.columns)
      if (match) matches.set(candidate, match)
    } catch (error) {
      wrongType ??= errorMessage(error)
    }
  }
  if (matches.size > 0) return matches
  const keyed = candidates.filter(({ columns }) => columns.length > 0)
  const keys = [...new Set(keyed.map(({ table, columns }) => `${table} (${namesOf(columns).join(', ')})`))]
  const known =
    keys.length > 0
      ? `The keys are: ${keys.slice(0, 10).join(', ')}${keys.length > 10 ? ', and more' : ''}.`
      : 'No entity with a key has started yet.'
  throw new Refusal('BAD_REQUEST', wrongType ?? `No table has the key (${Object.keys(given).join(', ')}). ${known}`)
}

/** Undefined if the key names other columns. It throws if a value is not of its column's type. */
function matchOf(given: GivenKey, columns: readonly KeyColumn[]): KeyMatch | undefined {
  const typed = columns.map((column) => ({ ...column, nullable: true }))
  const found = Object.entries(given).flatMap(([name, text]) => {
    const column = findColumn({ columns: typed }, name)
    return column ? { column, text } : []
  })
  const isWhole = new Set(found.map(({ column }) => column)).size === columns.length
  if (!isWhole || Object.keys(given).length !== columns.length) return undefined
  const parts = found.map(({ column, text }) => ({ name: column.name, ...spellingsOf(column, text) }))
  let rows: Row[] = [{}]
  for (const { name, values } of parts) rows = rows.flatMap((row) => values.map((value) => ({ ...row, [name]: value })))
  const row = parts.every(({ isOneLookup }) => isOneLookup) ? rows[0] : undefined
  const textOf = keyTextOf(columns)
  const texts = [...new Set(rows.flatMap((one) => textOf(one) ?? []))]
  const has = (image: Row | undefined): boolean => {
    const text = image && textOf(image)
    return text !== undefined && texts.includes(text)
  }
  return { row, texts, touches: ({ before, after }) => has(after) || has(before) }
}
