/**
 * The history's records in the store, under a pipeline's prefix. A block holds what one lane finished in a short time.
 *
 *   history/block/<id>   the rows, column by column
 *   history/index/<id>   what a search needs in order to pass over the block
 *   history/size/<id>    what the sweeper needs
 *
 * An id begins with the time of the block's first row, so blocks sort by age.
 */

import { hash } from 'node:crypto'
import type { Operation, Position } from '../../../sdk/index.js'
import { fnv1a } from '../../common/fnv1a.js'

export const PARTS = ['block', 'index', 'size'] as const
export const historyKey = (prefix: string, part: (typeof PARTS)[number], id = ''): string =>
  `${prefix}history/${part}/${id}`

/** `copied` stands for a page of a snapshot that went from one database to another with no row being read. */
export const OUTCOMES = ['delivered', 'filtered', 'parked', 'copied'] as const
export type RecordedOutcome = (typeof OUTCOMES)[number]
export const OPERATIONS: readonly Operation[] = ['Insert', 'Update', 'Delete']

export interface BlockEntity {
  readonly id: string
  /** The names of the key's columns. */
  readonly key: readonly string[]
  /** A column of the key is masked, so the block has only digests. */
  readonly hashed: boolean
}

export interface Block {
  /** Times are milliseconds since this one. */
  readonly start: number
  readonly entities: readonly BlockEntity[]
  /** Null for a row with no key. */
  readonly keys: readonly (string | null)[]
  /** Empty for a row of a snapshot, a repair or a resync. */
  readonly positions: readonly Position[]
  /** For each row, its place in `OPERATIONS`. `OLD_KEY` marks the old key of the Update before it. */
  readonly ops: readonly number[]
  /** For each run of rows that share them, `RUN` numbers: count, entity, outcome, tries, status, time, time of reading. */
  readonly runs: readonly number[]
}

export const RUN = 7
export const OLD_KEY = 3

export interface BlockIndex {
  readonly reader: string
  /** The lowest and the highest position. */
  readonly from: Position
  readonly to: Position
  /** A Bloom filter of the keys, in base64. */
  readonly filter: string
  /** The entities that have `copied` pages in it. */
  readonly copied: readonly string[]
}

export type BlockSize = [bytes: number, lastAt: number]

/** `salt` is particular to the hub and the pipeline. */
export const keyDigest = (salt: string, text: string): string =>
  hash('sha256', `${salt}\0${text}`, 'base64url').slice(0, 22)

/** With three bits for each key, a search reads about one block in 200 in vain. */
const FILTER_BYTES_PER_KEY = 2
const PROBES = 3

function bitOf(hashed: number, probe: number, bits: number): number {
  let value = Math.imul(hashed + probe, 0x9e3779b1)
  value = Math.imul(value ^ (value >>> 15), 0x85ebca6b)
  return ((value ^ (value >>> 13)) >>> 1) % bits
}

export function filterOf(keys: Block['keys']): string {
  const filter = Buffer.alloc(Math.max(8, keys.length * FILTER_BYTES_PER_KEY))
  for (const key of keys) {
    if (key === null) continue
    const hashed = fnv1a(key)
    for (let probe = 0; probe < PROBES; probe++) {
      const bit = bitOf(hashed, probe, filter.length * 8)
      filter[bit >> 3] = (filter[bit >> 3] as number) | (1 << (bit & 7))
    }
  }
  return filter.toString('base64')
}

/** False only if the block has none of these keys. */
export function mayHold({ filter }: BlockIndex, keys: readonly string[]): boolean {
  const bytes = Buffer.from(filter, 'base64')
  return keys.map(fnv1a).some((hashed) => {
    for (let probe = 0; probe < PROBES; probe++) {
      const bit = bitOf(hashed, probe, bytes.length * 8)
      if (((bytes[bit >> 3] as number) & (1 << (bit & 7))) === 0) return false
    }
    return true
  })
}
