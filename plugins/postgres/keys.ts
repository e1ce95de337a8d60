import { type Column, rejected } from '../../sdk/index.js'
import { parseInstant, plainDecimal, valueBoolean } from '../../sdk/kit/index.js'
import type { SqlColumn } from '../../sdk/sql/index.js'
import type { PgColumn } from './catalog.js'
import { isVerbatim, MAX_FRACTION_DIGITS, roundsSeconds } from './values.js'

type Identify = (text: string) => string | undefined

function instant(text: string): string | undefined {
  const parsed = parseInstant(text)
  return parsed && `${parsed.epochSeconds}.${parsed.fraction.replace(/0+$/, '')}`
}

/** By the name of the type. Only the server can compare the values of any other. */
const IDENTIFIERS: Readonly<Record<string, Identify>> = {
  smallint: plainDecimal,
  integer: plainDecimal,
  bigint: plainDecimal,
  numeric: plainDecimal,
  text: String,
  'character varying': String,
  bytea: String,
  bpchar: (text) => text.replace(/ +$/, ''),
  uuid: (text) => text.toLowerCase().replace(/[{}-]/g, ''),
  boolean: (text) => valueBoolean(text)?.toString(),
  date: (text) => (text.length === 10 ? instant(text) : undefined),
  timestamptz: instant,
  'timestamp with time zone': instant,
  citext: (text) => (/^[ -~]*$/.test(text) ? text.toLowerCase() : undefined),
}

/** Whether two values that differ at their source may be one key in this column. */
export function mergesKeys(column: PgColumn, inputs: readonly Column[] = []): boolean {
  const { type, cast, deterministic } = column
  const isExactText = cast === 'text' || cast === 'character varying'
  // A column with no declared text type may hold both the number 5 and the text '5', as in SQLite.
  const isExact = (input: Column): boolean =>
    type === 'integer'
      ? input.type === 'integer'
      : isExactText && ('cast' in input || /CHAR|CLOB|TEXT/i.test(input.nativeType ?? 'TEXT'))
  return !deterministic || !(isVerbatim(column, inputs) || inputs.every(isExact))
}

export function identifierOf({
  name,
  cast,
  isEnum,
  array,
  deterministic,
  fractionDigits,
}: PgColumn): SqlColumn['identify'] {
  const known = isEnum && !array ? String : Object.hasOwn(IDENTIFIERS, cast) ? IDENTIFIERS[cast] : undefined
  const identify = deterministic ? known : undefined
  return (stored) => {
    if (stored === null) return undefined
    // Two keys that differ only in their nanoseconds would become one.
    if (fractionDigits !== undefined && roundsSeconds(stored as string, MAX_FRACTION_DIGITS))
      throw rejected(`The key "${name}" keeps ${MAX_FRACTION_DIGITS} digits of a second, and would round this value.`)
    return identify?.(stored as string)
  }
}
