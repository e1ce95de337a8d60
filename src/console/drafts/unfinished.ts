/** What a user has typed but JSON can't hold yet. It stays in the draft as typed, so that no control has to keep or cut it. */
import { isValues, type Values } from '../types.js'
import type { Cursor, List } from './cursor.js'
import type { FieldError } from './field-errors.js'

/** The admin API returns this for a secret, and keeps the stored one when it gets this back. */
export const MASK = '********'

/** A secret that is being entered over a mask. While it is empty, the stored one stays. */
export class NewSecret {
  constructor(
    readonly text: string,
    readonly replacesOne: boolean,
  ) {}

  toJSON(): string {
    return this.text || MASK
  }
}

/** Turns the masks that stand for no stored secret into empty boxes. A list's item is named by its `name`, if it has one. */
export function withSecretsToEnter<T>(value: T, isMissing: (place: string) => boolean, place: string[] = []): T {
  const inner = (item: unknown, step: unknown): unknown => withSecretsToEnter(item, isMissing, [...place, String(step)])
  if (value === MASK) return (isMissing(place.join('.')) ? new NewSecret('', false) : value) as T
  if (Array.isArray(value)) return value.map((item, index) => inner(item, item?.name ?? index)) as T
  if (!isValues(value)) return value
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, inner(item, key)])) as T
}

/** A number as it is typed, where text in its place would mean something else. */
export class Numeral {
  constructor(readonly text: string) {}

  get error(): string | undefined {
    const digits = (text: string): string => text.replace(/e.*|\D/gi, '').replace(/^0+|0+$/g, '')
    if (!/^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i.test(this.text.trim())) return 'Enter a number, such as 12.5.'
    const isExact = digits(String(this.toJSON())) === digits(this.text)
    return isExact ? undefined : 'This number would be rounded. Enter it as text.'
  }

  toJSON(): number {
    return Number(this.text)
  }
}

export interface Pair<T = unknown> {
  readonly name: string
  readonly value: T
}

/** A map as a list, in which a name may be empty or collide with another while it is typed. */
export class Pairs<T = unknown> {
  constructor(
    readonly list: readonly Pair<T>[],
    /** For columns: the names that are in use with no pair. Letter case is then ignored. */
    readonly taken?: readonly string[],
  ) {}

  errorOf(pair: Pair<T>): string | undefined {
    const fold = (name: string): string => (this.taken ? name.toLowerCase() : name)
    const others = [...this.list.filter((other) => other !== pair).map(({ name }) => name), ...(this.taken ?? [])]
    if (pair.name === '') return 'Enter a name.'
    return others.map(fold).includes(fold(pair.name)) ? `The name "${pair.name}" is used twice.` : undefined
  }

  toJSON(): Values {
    return Object.fromEntries(this.list.map(({ name, value }) => [name, value === undefined ? '' : value]))
  }
}

export type PairMap<T> = Readonly<Record<string, T>> | Pairs<T> | undefined

/** A map keeps its pairs from one drawing to the next, and so does each of them its identity. */
const listed = new WeakMap<object, readonly Pair[]>()

export function pairsIn<T>(map: PairMap<T>): readonly Pair<T>[] {
  if (map instanceof Pairs) return map.list
  if (!map) return []
  const pairs = listed.get(map) ?? Object.entries(map).map(([name, value]) => ({ name, value }))
  listed.set(map, pairs)
  return pairs as readonly Pair<T>[]
}

export function asPairs<T>(map: Cursor<PairMap<T>>): List<Pair<T>> {
  return map.view<readonly Pair<T>[] | undefined>(pairsIn, (list = []) => new Pairs(list))
}

/** A pair's value has the pair's own path, as it has in the saved map. */
export const valueIn = <T>(pair: Cursor<Pair<T>>): Cursor<T> =>
  pair.view(
    ({ value }) => value,
    (value, whole) => ({ ...whole, value }),
  )

/** Lists what keeps a value from being saved as it is shown. */
export function unfinishedIn(value: unknown, steps: readonly (string | number)[] = []): FieldError[] {
  const at = (message: string | undefined, ...more: string[]): FieldError[] =>
    message ? [{ path: [...steps, ...more].join('.'), message }] : []
  if (value instanceof Numeral) return at(value.error)
  if (value instanceof Pairs)
    return value.list.flatMap((pair) => [
      ...at(value.errorOf(pair), pair.name),
      ...unfinishedIn(pair.value, [...steps, pair.name]),
    ])
  if (!Array.isArray(value) && !isValues(value)) return []
  return Object.entries(value).flatMap(([step, item]) => unfinishedIn(item, [...steps, step]))
}
