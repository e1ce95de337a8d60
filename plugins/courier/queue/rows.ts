/** How both storages encode a row. An entry is a JSON array of `StoredRow`. */
import type { Change, Operation, Position, Row, TableId } from '../../../sdk/index.js'
import { SEQUENCE_COLUMN } from '../definitions/inbound.js'

/** An entry ends once it is this long, which keeps a reader's memory small. */
export const ENTRY_CHARACTERS = 128 << 10

/** `numbered` rows get their sequence as `_seq` when they are read. */
export type StoredRow = [sequence: number, op: Operation, row: Record<string, Row[string]>, numbered?: 1]

const LOW = 1e6
let high = { value: 0, text: '' }

/** As `String`, which is slow for a number this large. Most sequences differ from the last one only in their low digits. */
export function digitsOf(sequence: number): string {
  const low = sequence % LOW
  if (sequence < LOW || !Number.isSafeInteger(sequence)) return String(sequence)
  if (sequence - low !== high.value) high = { value: sequence - low, text: String((sequence - low) / LOW) }
  return high.text + String(LOW + low).slice(1)
}

export const positionOf = (sequence: number): Position => digitsOf(sequence).padStart(16, '0')

/** No sequence is below the clock in microseconds when its row is stored, so a sequence tells when its row was accepted. */
export const sequenceAt = (ms: number): number => Math.floor(ms * 1000)
export const timeOf = (position: Position): number => Math.floor(Number(position) / 1000)

/** A row's JSON on one line, without the sequence that the storage puts before it. */
export function encodeRow(op: Operation, json: string, numbered: boolean): string {
  return `"${op}",${json}${numbered ? ',1' : ''}`
}

export function toChange(table: TableId, [sequence, op, row, numbered]: StoredRow): Change {
  if (numbered) row[SEQUENCE_COLUMN] = String(sequence)
  const position = positionOf(sequence)
  return op === 'Delete' ? { table, op, position, before: row } : { table, op, position, after: row }
}
