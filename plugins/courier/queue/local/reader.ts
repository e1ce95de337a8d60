import type { Change, ChangeBatch, Cursor, KeyRange, TableId } from '../../../../sdk/index.js'
import { positionOf, type StoredRow, toChange } from '../rows.js'
import type { Chain, Chains } from './chains.js'
import { entryRange, lastSequenceOf, readOffset, rowsOf } from './format.js'

const READ_BYTES = 64 << 10

/** How far one endpoint has been read. */
interface EndpointReader {
  readonly table: TableId
  readonly chain: Chain
  /** The last sequence read from disk. */
  read: number
  /** Read and not yet given out, since another endpoint may have earlier rows. */
  rows: StoredRow[]
}

const isBehind = ({ read, chain }: EndpointReader): boolean => read < chain.tail.sequence

/** Rows are missing or unreadable after `sequence`. */
export class BrokenChain extends Error {
  readonly code = 'DATA_DAMAGED'

  constructor(table: TableId, after: number, upTo: number) {
    super(`rows of ${table} after sequence ${after}, up to ${upTo}, are missing or damaged`)
  }
}

/** Merges the endpoints' chains into the order of acceptance. It checks every link that it passes. */
export async function* readChanges(
  chains: Chains,
  from: readonly Cursor[],
  signal: AbortSignal,
): AsyncGenerator<ChangeBatch> {
  const readers: EndpointReader[] = from.map(({ table, position }) => ({
    table,
    chain: chains.of(table),
    read: Number(position),
    rows: [],
  }))
  let given = Math.min(...readers.map(({ read }) => read))
  while (!signal.aborted) {
    let upTo = chains.durable
    if (upTo <= given) {
      await chains.grown.wait(signal)
      continue
    }
    await Promise.all(
      readers.filter((reader) => reader.rows.length === 0 && isBehind(reader)).map((reader) => fill(chains, reader)),
    )
    for (const reader of readers) if (isBehind(reader)) upTo = Math.min(upTo, reader.read)

    const changes: Change[] = []
    let merged = 0
    for (const reader of readers) {
      const { table, rows } = reader
      if (rows.length === 0) continue
      const later = rows.findIndex(([sequence]) => sequence > upTo)
      const due = rows.splice(0, later < 0 ? rows.length : later)
      if (due.length > 0) merged++
      for (const row of due) changes.push(toChange(table, row))
    }
    if (merged > 1) changes.sort((a, b) => (a.position < b.position ? -1 : 1))
    if (upTo <= given) continue
    given = upTo
    yield { changes, upTo: positionOf(upTo) }
  }
}

/** A damaged entry fails the whole read, so the intact ones before it are then read one by one. */
function readEntries({ database }: Chains, range: KeyRange): Promise<[string, Uint8Array][]> {
  return database
    .read({ ...range, maxBytes: READ_BYTES })
    .catch(() => database.read({ ...range, limit: 1 }))
    .catch((error) => (error.code === 'DATA_DAMAGED' ? [] : Promise.reject(error)))
}

async function fill(chains: Chains, reader: EndpointReader): Promise<void> {
  const { table } = reader
  const end = reader.chain.tail.sequence
  const entries =
    chains.recentAfter(table, reader.read) ?? (await readEntries(chains, entryRange(table, reader.read, end)))
  if (entries.length === 0) throw new BrokenChain(table, reader.read, end)
  for (const [key, entry] of entries) {
    const previous = readOffset(entry).sequence
    if (previous > reader.read) throw new BrokenChain(table, reader.read, previous)
    for (const row of rowsOf(entry)) if (row[0] > reader.read) reader.rows.push(row)
    reader.read = lastSequenceOf(key)
  }
}
