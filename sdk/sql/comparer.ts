import { type Comparer, errorKind, type Row, type StoredRow, type Write } from '../index.js'
import { type Destination, rowOf, type Shape } from './destination.js'
import { type Dialect, type Result, runOnce, type Stored, type Transaction } from './dialect.js'
import { quoteName, quoteNames } from './names.js'
import { BIGINT } from './own-tables.js'
import { pageSql } from './paging.js'
import { idOf, keyIn } from './row-ids.js'
import { matches } from './steps.js'
import { guardVersions } from './versions.js'

const PAGE_IDS = 10_000

/** A value that the table can't take fails the statement that has it. */
const unlessRejected = <T>(result: Promise<T>): Promise<T | undefined> =>
  result.catch((error) => (errorKind(error) === 'rejected' ? undefined : Promise.reject(error)))

/** The database does the comparing, since only it knows which spellings of a value are one. */
export function sqlComparer(dialect: Dialect, destination: Destination, key: readonly string[]): Comparer {
  const { sqlName } = destination
  const keyColumns = key.map((name) => destination.column(name))
  const encodeKey = destination.encoder(key)
  const order = key.map(quoteName)
  // No write can address a row whose key is NULL, so that one is not the hub's.
  const addressable = order.map((name) => `${name} IS NOT NULL`)
  const valuesOf = ({ keys }: Shape): string[] => keys.filter((name) => !key.includes(name))
  const reading = <T>(signal: AbortSignal, task: (transaction: Transaction) => Promise<T>): Promise<T> =>
    dialect.transaction({ purpose: 'read', byKey: true, signal }, task)
  /** The key of the last row that the walk has passed. */
  let last: readonly Stored[] | undefined

  /** For each of `rows` that the table has, returns its index, 1 if the columns `names` are equal, and the stored key. */
  async function find(
    rows: readonly Row[],
    names: readonly string[],
    signal: AbortSignal,
    only?: 'differing',
  ): Promise<Result['rows']> {
    const encode = destination.encoder([...names, ...key])
    const columns = names.map((name) => destination.column(name))
    const encoded = rows.map((row, place) => [place, ...encode(row)])
    const result = await reading(signal, (transaction) =>
      transaction.run([BIGINT, ...columns, ...keyColumns], encoded, ([place, ...values], from) => {
        const same = columns.map(({ name, same }, index) => same(`t.${quoteName(name)}`, String(values[index])))
        const isEqual = same.join(' AND ') || 'TRUE'
        const tables = `${from ? `${from} CROSS JOIN` : ''} ${sqlName} AS t`
        const found = matches(key, values.slice(names.length))
        return only
          ? `SELECT ${place} FROM ${tables} WHERE NOT (${isEqual}) AND ${found}`
          : `SELECT ${place}, CASE WHEN ${isEqual} THEN 1 END, ${order.map((name) => `t.${name}`)} FROM ${tables} WHERE ${found}`
      }),
    )
    return result.rows
  }

  /** As `find`, but halves the rows to isolate one with a value that the table can't take. That row counts as differing. */
  async function findAny(
    rows: readonly Row[],
    names: readonly string[],
    signal: AbortSignal,
  ): Promise<(StoredRow | undefined)[]> {
    const result = await unlessRejected(find(rows, names, signal))
    if (result) {
      const found: (StoredRow | undefined)[] = new Array(rows.length).fill(undefined)
      for (const row of result) found[Number(row[0])] = { id: idOf(row, 2), equal: row[1] !== null }
      return found
    }
    if (rows.length > 1) {
      const half = rows.length >> 1
      return [
        ...(await findAny(rows.slice(0, half), names, signal)),
        ...(await findAny(rows.slice(half), names, signal)),
      ]
    }
    const [found] = names.length > 0 ? await findAny(rows, [], signal) : []
    return [found && { id: found.id, equal: false }]
  }

  async function nextKeys(limit: number, signal: AbortSignal, upTo?: Row): Promise<Result['rows']> {
    const bound = upTo ? encodeKey(upTo) : []
    const statement = (values: readonly string[]): string => {
      const conditions = [...addressable]
      if (upTo) conditions.push(`(${order}) <= (${values.slice(0, bound.length)})`)
      const select = `SELECT ${quoteNames(key)} FROM ${sqlName}`
      return pageSql({ select, conditions, order, last, limit }, values.slice(bound.length))
    }
    const parameters = [...(upTo ? keyColumns : []), ...(last ? keyColumns : [])]
    return (
      await reading(signal, (transaction) => runOnce(transaction, [...bound, ...(last ?? [])], statement, parameters))
    ).rows
  }

  function hasKey(stored: readonly Stored[] | undefined, row: Row): boolean {
    const encoded = encodeKey(row)
    return keyColumns.every(({ identify }, index) => {
      const id = identify(encoded[index] ?? null)
      return id !== undefined && id === identify(stored?.[index] ?? null)
    })
  }

  async function compareNext(writes: readonly Write[], signal: AbortSignal): Promise<number[] | undefined> {
    const rows = writes.map(rowOf)
    const shape = destination.shapeOf(rows[0] ?? {})
    const keys = await nextKeys(rows.length, signal)
    if (keys.length < rows.length) return undefined
    if (!rows.every((row, place) => destination.shapeOf(row) === shape && hasKey(keys[place], row))) return undefined
    const places = (await find(rows, valuesOf(shape), signal, 'differing')).map(Number)
    last = keys.at(-1) ?? last
    return places
  }

  return {
    async compare(writes, signal) {
      const places = new Map<Shape, number[]>()
      for (const [place, write] of writes.entries()) {
        const shape = destination.shapeOf(rowOf(write))
        if (!places.get(shape)?.push(place)) places.set(shape, [place])
      }
      const found: (StoredRow | undefined)[] = new Array(writes.length)
      for (const [shape, alike] of places) {
        const rows = alike.map((place) => rowOf(writes[place] as Write))
        for (const [index, row] of (await findAny(rows, valuesOf(shape), signal)).entries())
          found[alike[index] as number] = row
      }
      return found
    },

    async outdated(writes, signal) {
      const [first, ...rest] = writes.filter(({ version }) => version !== undefined)
      const guard = (transaction: Transaction): ReturnType<typeof guardVersions> =>
        guardVersions({ dialect, transaction, destination, tombstones: undefined }, [first as Write, ...rest])
      const stopped = first && (await unlessRejected(reading(signal, guard)))
      return writes.map((write) => stopped?.has(write) === true)
    },

    async clashes(writes, signal) {
      const clashing = async (): Promise<boolean> => {
        const [rows, keys] = [writes.map(rowOf), destination.keyReader(key)]
        const distinct = new Set(rows.map((row) => keys.identify(row) ?? keys.spell(row)))
        return distinct.size < rows.length || (await find(rows, [], signal)).length > 0
      }
      // The write is rejected too, and its parts come here again.
      return (await unlessRejected(clashing())) === true
    },

    async ends(signal) {
      const rows = `SELECT ${quoteNames(key)} FROM ${sqlName} WHERE ${addressable.join(' AND ')}`
      const end = (direction: string): string =>
        `SELECT * FROM (${rows} ORDER BY ${order.map((name) => `${name} ${direction}`)} LIMIT 1) AS t`
      const result = await dialect.transaction({ purpose: 'read', signal }, (transaction) =>
        runOnce(transaction, [], () => `${end('ASC')} UNION ALL ${end('DESC')}`),
      )
      return result.rows.map((row) => idOf(row, 0))
    },

    compareNext: (writes, signal) => unlessRejected(compareNext(writes, signal)),

    async holdsNext(rows, signal) {
      const { table } = destination.description
      const end = await dialect.transaction({ purpose: 'read', signal }, async (transaction) =>
        transaction.matchNative?.(table, keyColumns, last, rows),
      )
      last = end ?? last
      return end !== undefined
    },

    async *ids(signal, upTo) {
      for (let more = true; more; ) {
        const reads = nextKeys(PAGE_IDS, signal, upTo)
        // A bound that the table can't take leaves these rows to a later call.
        const keys = (await (upTo ? unlessRejected(reads) : reads)) ?? []
        last = keys.at(-1) ?? last
        more = keys.length === PAGE_IDS
        yield keys.map((row) => idOf(row, 0))
      }
    },

    keyOf: (id) => destination.decoded(key, keyIn(id, key.length)),
  }
}
