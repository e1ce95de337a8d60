const PLACES = { connections: 0, requests: 1, bytes: 2 } as const
/** A cache line for each thread. */
const ROW_CELLS = 8

export type LoadKind = keyof typeof PLACES

/**
 * What all of a listener's threads hold, since its limits apply to the sum. Each thread writes only its own row, so no lock is
 * needed, and the share of one that dies can be dropped.
 */
export class Load {
  readonly #start: number

  constructor(
    private readonly cells = Load.cellsFor(1),
    thread = 0,
  ) {
    this.#start = thread * ROW_CELLS
  }

  static cellsFor(threads: number): Float64Array {
    return new Float64Array(new SharedArrayBuffer(threads * ROW_CELLS * Float64Array.BYTES_PER_ELEMENT))
  }

  add(kind: LoadKind, amount: number): void {
    const place = this.#start + PLACES[kind]
    this.cells[place] = (this.cells[place] as number) + amount
  }

  total(kind: LoadKind): number {
    let total = 0
    for (let place: number = PLACES[kind]; place < this.cells.length; place += ROW_CELLS)
      total += this.cells[place] as number
    return total
  }

  /** How many more connections this thread has than the one with the fewest. */
  get lead(): number {
    const all = this.cells.filter((_, place) => place % ROW_CELLS === PLACES.connections)
    return (this.cells[this.#start + PLACES.connections] as number) - Math.min(...all)
  }

  clear(): void {
    this.cells.fill(0, this.#start, this.#start + ROW_CELLS)
  }
}
