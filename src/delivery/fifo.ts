/** `Array.prototype.shift` copies a long array on every call. */
export class Fifo<T> {
  #items: (T | undefined)[] = []
  #head = 0

  get size(): number {
    return this.#items.length - this.#head
  }

  get first(): T | undefined {
    return this.#items[this.#head]
  }

  get last(): T | undefined {
    return this.#items[this.#items.length - 1]
  }

  at(index: number): T | undefined {
    return this.#items[this.#head + index]
  }

  items(): T[] {
    return this.#items.slice(this.#head) as T[]
  }

  push(item: T): void {
    this.#items.push(item)
  }

  /** Shifts `count` items, of which there must be that many. */
  take(count: number): T[] {
    const taken = new Array<T>(count)
    for (let index = 0; index < count; index++) taken[index] = this.shift() as T
    return taken
  }

  shift(): T | undefined {
    if (this.size === 0) return undefined
    const item = this.#items[this.#head]
    this.#items[this.#head++] = undefined
    if (this.#head >= 1024 && this.#head >= this.size) {
      this.#items = this.#items.slice(this.#head)
      this.#head = 0
    }
    return item
  }
}
