/**
 * The local queue's stored format. The host checksums every value.
 *
 *   e/<table>/<last sequence>   an entry: the rows that one endpoint got in one commit
 *   p/<key>                     a poll's cursor, or the digest of an item that it has seen
 *   r/<dedupe key>              the first result, to return for a duplicate
 *   s/<time>/<dedupe key>       finds dedupe keys by age; any others of the same commit, one to a line
 *   t/<table>                   the endpoint's tail: a ChainOffset after its last entry
 *   u/<table>                   what all its entities have confirmed: a ChainOffset, with the totals of deleted entries
 *   x                           a report of damage that a person has yet to accept
 *
 * An entry is the ChainOffset before it, as three big-endian doubles, and then a JSON array of rows. Each offset names
 * the entry before, so a gap shows, and holds running totals, so a backlog is counted with one seek.
 */
import type { KeyRange, TableId } from '../../../../sdk/index.js'
import { ENTRY_CHARACTERS, positionOf, type StoredRow } from '../rows.js'

export const QUEUE_FORMAT = 1
export const DAMAGE_KEY = 'x'

/** A place in one endpoint's chain: a sequence, and the rows and bytes that the endpoint has had until there. */
export interface ChainOffset {
  readonly sequence: number
  readonly rows: number
  readonly bytes: number
}

export const START: ChainOffset = { sequence: 0, rows: 0, bytes: 0 }
const OFFSET_BYTES = 24

export const entryKey = (table: TableId, last: number): string => `e/${encodeURIComponent(table)}/${positionOf(last)}`
export const lastSequenceOf = (key: string): number => Number(key.slice(-16))
export const progressKey = (key: string): string => `p/${key}`
export const tailKey = (table: TableId): string => `t/${table}`
export const confirmedKey = (table: TableId): string => `u/${table}`
export const under = (prefix: string): KeyRange => ({ gt: prefix, lte: `${prefix}\u{10ffff}` })

/** The entries that end after `after`, up to the one that ends at `upTo`. */
export function entryRange(table: TableId, after: number, upTo: number): KeyRange {
  return { gt: entryKey(table, after), lte: entryKey(table, upTo) }
}

/** Entries are put together here, which spares joining the rows and measuring them first. A larger one gets room of its own. */
const scratch = Buffer.allocUnsafeSlow(8 * ENTRY_CHARACTERS)
const [OPENING, COMMA, CLOSING] = [0x5b, 0x2c, 0x5d]

/** An entry whose offset is still to be written. It needs at least one row. */
export function entryOf(rows: readonly string[]): Buffer {
  const most = rows.reduce((sum, row) => sum + 3 * row.length + 1, OFFSET_BYTES + 1)
  const room = most <= scratch.length ? scratch : Buffer.allocUnsafe(most)
  let end = OFFSET_BYTES
  for (const row of rows) {
    room[end] = end === OFFSET_BYTES ? OPENING : COMMA
    end += 1 + room.write(row, end + 1)
  }
  room[end++] = CLOSING
  return Buffer.from(room.subarray(0, end))
}

const asBuffer = (bytes: Uint8Array): Buffer => Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length)

export function rowsOf(entry: Uint8Array): StoredRow[] {
  return JSON.parse(asBuffer(entry).toString('utf8', OFFSET_BYTES))
}

export function readOffset(bytes: Uint8Array): ChainOffset {
  const buffer = asBuffer(bytes)
  return { sequence: buffer.readDoubleBE(0), rows: buffer.readDoubleBE(8), bytes: buffer.readDoubleBE(16) }
}

export function writeOffset(
  { sequence, rows, bytes }: ChainOffset,
  into: Uint8Array = Buffer.allocUnsafe(OFFSET_BYTES),
): Uint8Array {
  const buffer = asBuffer(into)
  buffer.writeDoubleBE(sequence, 0)
  buffer.writeDoubleBE(rows, 8)
  buffer.writeDoubleBE(bytes, 16)
  return into
}
