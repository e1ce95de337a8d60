/** How many writes may be under way: halved when the target is overloaded, and grown back by one a round. */
export class AdaptiveLimit {
  #limit: number
  /** Writes that began before a cut fail together, and must not each cut again. */
  generation = 0

  constructor(private readonly ceiling: number) {
    this.#limit = ceiling
  }

  get value(): number {
    return Math.floor(this.#limit)
  }

  succeeded(): void {
    this.#limit = Math.min(this.ceiling, this.#limit + 1 / this.#limit)
  }

  overloaded(generation: number): void {
    if (generation !== this.generation) return
    this.generation++
    this.#limit = Math.max(1, this.#limit / 2)
  }
}
