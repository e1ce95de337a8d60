import { columnValue, type Row, type Value, type Write } from '../index.js'
import { compareValues, valueText } from '../kit/index.js'
import { type Destination, rowName, rowOf } from './destination.js'
import type { Dialect, Transaction } from './dialect.js'
import { readRows } from './steps.js'
import { Tombstones } from './tombstones.js'

type Version = Exclude<Value, null>
type IsLower = (a: Version, b: Version) => boolean

/** What is known of one key, by version column: the stored row's values if there is a row, and those of its last Delete. */
interface KeyState {
  readonly name: string
  readonly address: Row
  row: Map<string, Value> | undefined
  readonly deleted: Map<string, Version>
  /** The batch has deleted it. */
  changed: boolean
}

interface GuardOptions {
  readonly dialect: Dialect
  readonly transaction: Transaction
  readonly destination: Destination
  /** Absent when none are kept. */
  readonly tombstones: Tombstones | undefined
  /** The changes whose version is only tested, on behalf of their children, and that will not be written. */
  readonly probes?: ReadonlySet<Write>
}

/**
 * Takes a table's changes under one key, and returns what to write in place of those that a higher version stops. That
 * is nothing, or a Delete of the old key where only the new key's row is newer. It stores the tombstones of the rest.
 */
export async function guardVersions(
  options: GuardOptions,
  writes: readonly [Write, ...Write[]],
): Promise<Map<Write, Write[]>> {
  const { transaction, destination, tombstones } = options
  const keys = destination.keyReader(writes[0].key)
  const columns = [...new Set([...destination.versions, ...writes.flatMap(({ version }) => version ?? [])])]
  const states = new Map<string, KeyState>()
  const stateOf = (address: Row): KeyState => {
    const name = rowName(keys, address)
    const state = states.get(name) ?? { name, address, row: undefined, deleted: new Map(), changed: false }
    states.set(name, state)
    return state
  }
  const changes = writes.map((write) => {
    const old = keys.oldKey(write)
    return { write, to: stateOf(rowOf(write)), from: old && stateOf(old) }
  })
  await readStates(options, keys.key, columns, [...states.values()])
  const orders = new Map<string, IsLower>()
  for (const column of columns) {
    const stored = [...states.values()].flatMap(({ row, deleted }) => [row?.get(column), deleted.get(column)])
    orders.set(
      column,
      await orderOf(options, column, [...stored, ...writes.map((write) => columnValue(rowOf(write), column))]),
    )
  }

  const stopped = new Map<Write, Write[]>()
  for (const { write, to, from } of changes) {
    const outcome = decide(write, from, to, orders, tombstones !== undefined, options.probes?.has(write) === true)
    if (outcome) stopped.set(write, outcome)
  }
  const newTombstones = [...states.values()].flatMap(({ name, deleted, changed }) =>
    changed
      ? [...deleted].map(([column, version]) => [Tombstones.idOf(destination, column, name), version] as const)
      : [],
  )
  await tombstones?.write(transaction, new Map(newTombstones))
  return stopped
}

/** Applies one change to what is known of its keys. If a higher version stops it, returns what to write in its place. */
function decide(
  write: Write,
  from: KeyState | undefined,
  to: KeyState,
  orders: ReadonlyMap<string, IsLower>,
  keepsTombstones: boolean,
  isProbe: boolean,
): Write[] | undefined {
  const row = rowOf(write)
  const column = write.version
  const incoming = column === undefined ? null : (columnValue(row, column) ?? null)
  const isStale = ({ row, deleted }: KeyState): boolean => {
    if (column === undefined || incoming === null) return false
    const known = (row ?? deleted).get(column) ?? null
    return known !== null && orders.get(column)?.(incoming, known) === true
  }
  const remove = (state: KeyState): void => {
    for (const [name, isLower] of keepsTombstones ? orders : []) {
      const version = (name === column ? incoming : null) ?? state.row?.get(name) ?? null
      const earlier = state.deleted.get(name)
      if (version === null || (earlier !== undefined && isLower(version, earlier))) continue
      state.deleted.set(name, version)
      state.changed = true
    }
    state.row = undefined
  }

  if (isStale(from ?? to)) return []
  const removal: Write[] = from ? [{ ...write, op: 'Delete', after: undefined, partial: false }] : []
  if (isProbe) return isStale(to) ? removal : undefined
  if (write.op === 'Delete') return void remove(to)
  const moved = from?.row
  if (from && from !== to) {
    remove(from)
    if (isStale(to)) return removal
  }
  to.row ??= moved ?? (write.partial ? undefined : new Map())
  for (const name of orders.keys()) if (Object.hasOwn(row, name)) to.row?.set(name, row[name] ?? null)
  return undefined
}

async function readStates(
  { dialect, transaction, destination, tombstones }: GuardOptions,
  key: readonly string[],
  columns: readonly string[],
  states: readonly KeyState[],
): Promise<void> {
  const rows = await readRows(
    dialect,
    transaction,
    { destination, key, columns },
    states.map(({ address }) => address),
  )
  for (const [place, state] of states.entries()) {
    const row = rows[place]
    state.row = row && new Map([...row].map(([name, stored]) => [name, destination.column(name).decode(stored)]))
  }
  if (!tombstones) return
  const wanted = states.flatMap((state) =>
    columns.map((column) => ({ state, column, id: Tombstones.idOf(destination, column, state.name) })),
  )
  const found = await tombstones.read(
    transaction,
    wanted.map(({ id }) => id),
  )
  for (const { state, column, id } of wanted) {
    const text = found.get(id)
    if (text !== undefined)
      state.deleted.set(column, destination.column(column).type === 'binary' ? Buffer.from(text, 'base64') : text)
  }
}

/** `values` are all that will be compared. */
async function orderOf(
  { transaction, destination }: GuardOptions,
  name: string,
  values: readonly (Value | undefined)[],
): Promise<IsLower> {
  const column = destination.column(name)
  if (!transaction.rank) return (a, b) => compareValues(column.type, a, b) < 0
  const distinct = new Map(
    values.flatMap((value) => (value === undefined || value === null ? [] : [[valueText(value), value] as const])),
  )
  if (distinct.size === 0) return () => false
  const ranks = await transaction.rank(
    destination.description.table,
    column,
    [...distinct.values()].map((value) => column.encode(value)),
  )
  const rankOf = new Map([...distinct.keys()].map((text, index) => [text, ranks[index]]))
  return (a, b) => Number(rankOf.get(valueText(a))) < Number(rankOf.get(valueText(b)))
}
