import type { TableId } from '../../../../sdk/index.js'
import { digitsOf, ENTRY_CHARACTERS } from '../rows.js'
import type { ChainEntry, Chains } from './chains.js'
import { entryKey, entryOf, tailKey, writeOffset } from './format.js'

interface Run {
  readonly rows: string[]
  characters: number
  last: number
}

/** The rows that share one fsync, laid out as each endpoint's next entries. */
export class Group {
  readonly #runs = new Map<TableId, Run[]>()

  get isEmpty(): boolean {
    return this.#runs.size === 0
  }

  add(table: TableId, sequence: number, row: string): void {
    let runs = this.#runs.get(table)
    if (!runs) {
      runs = []
      this.#runs.set(table, runs)
    }
    let run = runs.at(-1)
    if (!run || run.characters >= ENTRY_CHARACTERS) {
      run = { rows: [], characters: 0, last: 0 }
      runs.push(run)
    }
    run.rows.push(`[${digitsOf(sequence)},${row}]`)
    run.characters += row.length
    run.last = sequence
  }

  /** Links the entries onto the chains' tails. Returns what to write, and the entries with the tail after each. */
  link(chains: Chains): { writes: [string, Uint8Array][]; linked: ChainEntry[] } {
    const writes: [string, Uint8Array][] = []
    const linked: ChainEntry[] = []
    for (const [table, runs] of this.#runs) {
      let { tail } = chains.of(table)
      for (const { rows, last } of runs) {
        const [key, entry] = [entryKey(table, last), entryOf(rows)]
        writes.push([key, writeOffset(tail, entry)])
        tail = { sequence: last, rows: tail.rows + rows.length, bytes: tail.bytes + entry.length }
        linked.push({ table, key, entry, tail })
      }
      writes.push([tailKey(table), writeOffset(tail)])
    }
    return { writes, linked }
  }
}
