/**
 * A queued row holds each value under the name that its binding first had, and readers put the present name in its place.
 * So a rename rewrites no row, and it doesn't matter which of a cluster's nodes bound a row, or when. This file does no I/O.
 */
import { wireName } from '../definitions/common.js'
import type { InboundBinding } from '../definitions/inbound.js'

/** One binding of an endpoint, over all its renames. */
export interface StoredColumn {
  readonly name: string
  readonly storedAs: string
  readonly formerNames: readonly string[]
  readonly id: string | undefined
  readonly location: string
  readonly wire: string
  readonly type: string
  /** Its binding was removed. It stays listed, so that no other binding gets its values. */
  readonly removed?: boolean
}

type Identity = Pick<StoredColumn, 'name' | 'id' | 'location' | 'wire' | 'type'>

const sameName = (a: Identity, b: Identity): boolean => a.name === b.name
const sameWire = (a: Identity, b: Identity): boolean => a.location === b.location && a.wire === b.wire

/** What shows that two bindings are one, from the strongest sign to the weakest. */
const SIGNS: readonly ((a: Identity, b: Identity) => boolean)[] = [
  (a, b) => a.id !== undefined && a.id === b.id,
  (a, b) => sameName(a, b) && sameWire(a, b),
  sameWire,
  sameName,
]

/** For each binding, the column that it continues, if any. */
function pair(earlier: readonly StoredColumn[], bindings: readonly Identity[]): Map<Identity, StoredColumn> {
  const pairs = new Map<Identity, StoredColumn>()
  const taken = new Set<StoredColumn>()
  const join = (bound: Identity, column: StoredColumn | undefined): void => {
    if (!column || pairs.has(bound)) return
    pairs.set(bound, column)
    taken.add(column)
  }
  const match = (columns: readonly StoredColumn[], sign: (typeof SIGNS)[number]): void => {
    for (const bound of bindings)
      join(
        bound,
        columns.find((column) => !taken.has(column) && sign(bound, column)),
      )
  }
  const live = earlier.filter(({ removed }) => !removed)
  for (const sign of SIGNS) match(live, sign)
  // A binding that comes back has its old values, whatever has stood in its place since.
  match(earlier, sameName)

  // A binding with no "field" reads another field once it is renamed. It is known by standing between the same neighbours.
  const gone = gaps(live, (column) => (taken.has(column) ? column : undefined))
  for (const [neighbour, added] of gaps(bindings, (bound) => pairs.get(bound))) {
    const old = gone.get(neighbour) ?? []
    const alike = ({ id, location, type }: Identity, place: number): boolean =>
      id === old[place]?.id && location === old[place]?.location && type === old[place]?.type
    if (old.length === added.length && added.every(alike))
      for (const [place, bound] of added.entries()) join(bound, old[place])
  }
  return pairs
}

/** The items that have no column, grouped by the column of the nearest item before them that has one. */
function gaps<Item>(
  items: readonly Item[],
  columnOf: (item: Item) => StoredColumn | undefined,
): Map<StoredColumn | undefined, Item[]> {
  const groups = new Map<StoredColumn | undefined, Item[]>()
  let neighbour: StoredColumn | undefined
  for (const item of items) {
    const column = columnOf(item)
    if (column) neighbour = column
    else groups.set(neighbour, [...(groups.get(neighbour) ?? []), item])
  }
  return groups
}

/** An endpoint's columns once it has these bindings. They come first, in their order. */
export function nextLayout(earlier: readonly StoredColumn[], given: readonly InboundBinding[]): StoredColumn[] {
  const bindings = given.map((bound): Identity => {
    const { name, id, location, type } = bound
    return { name, id, location, wire: wireName(bound), type }
  })
  const pairs = pair(earlier, bindings)
  const used = new Set(earlier.map(({ storedAs }) => storedAs))
  const live = bindings.map((bound): StoredColumn => {
    const old = pairs.get(bound)
    const formerNames = old ? [...old.formerNames, old.name].filter((name) => name !== bound.name) : []
    let storedAs = bound.name
    // No binding's name has a tilde.
    while (used.has(storedAs)) storedAs += '~'
    return { ...bound, storedAs: old?.storedAs ?? storedAs, formerNames }
  })
  const continued = new Set(pairs.values())
  return [...live, ...earlier.filter((column) => !continued.has(column)).map((old) => ({ ...old, removed: true }))]
}

/** The renames from one layout to the next that only the binding's place in the list shows, each as its old and new name. */
export function guessedRenames(was: readonly StoredColumn[], is: readonly StoredColumn[]): [string, string][] {
  return is.flatMap((column): [string, string][] => {
    const old = was.find(({ storedAs }) => storedAs === column.storedAs)
    return old && !SIGNS.some((sign) => sign(old, column)) ? [[old.name, column.name]] : []
  })
}

/** Each former name, with the present one. */
export function renamesOf(layout: readonly StoredColumn[]): Record<string, string> {
  const live = layout.filter(({ removed }) => !removed)
  const pairs = live.flatMap(({ name, formerNames }) => formerNames.map((former) => [former, name] as const))
  // Another binding may have had the name since.
  return Object.fromEntries(pairs.filter(([former]) => !layout.some(({ name }) => name === former)))
}
