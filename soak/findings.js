const SHOWN = 3

/** The broken promises of a run. It prints the first few of each kind and place at once, and counts the rest. */
export class Findings {
  #counts = new Map()

  /** Returns a function that reports for one place. */
  at(place) {
    return (kind, text) => {
      const key = `${kind} at ${place}`
      const count = (this.#counts.get(key)?.count ?? 0) + 1
      this.#counts.set(key, { kind, count })
      if (count <= SHOWN) console.log(`FOUND ${key}: ${text}`)
    }
  }

  count(kind = undefined) {
    return [...this.#counts.values()].reduce((sum, each) => sum + (!kind || each.kind === kind ? each.count : 0), 0)
  }

  lines() {
    return [...this.#counts].map(([key, { count }]) => `${key}: ${count}`)
  }
}
