/** Often enough that a table is replaced before it has lived through two young collections. */
const MIN_DELETES = 256

/**
 * A Map whose entries come and go all the time. V8 replaces a Map's table as entries are deleted, and each old table keeps its
 * entries and points to the next. So once one table is in the old generation, every later value is kept until a full
 * collection. A copy now and then breaks that chain.
 */
export class ChurningMap<Key, Value> {
  #map = new Map<Key, Value>()
  #deletes = 0

  get size(): number {
    return this.#map.size
  }

  get(key: Key): Value | undefined {
    return this.#map.get(key)
  }

  has(key: Key): boolean {
    return this.#map.has(key)
  }

  set(key: Key, value: Value): void {
    this.#map.set(key, value)
  }

  delete(key: Key): void {
    this.#map.delete(key)
    if (++this.#deletes < MIN_DELETES + this.#map.size) return
    this.#deletes = 0
    this.#map = new Map(this.#map)
  }

  clear(): void {
    this.#map = new Map()
  }

  /** A copy, so that the map may change while it is walked. */
  entries(): [Key, Value][] {
    return [...this.#map]
  }
}
