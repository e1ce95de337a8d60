/** What a source was given, and what a target made of it. This file does no I/O. */
import { hash } from 'node:crypto'

const AWKWARD = ['', "it's", '"\\', '\\N', 'a\tb\r\nc', 'é😀\u2028', '%2F&=', '{id}', ' null ', '007']
/** How many of its latest rows a writer goes on changing. Older ones stay as they are, so an error in them lasts. */
const RECENT = 6

/** The changes of one source, numbered from 0. A change's values follow from its number, so they need not be kept. */
export class Ledger {
  changes = []
  acknowledged = 0
  #deletes = new Map()
  #recent = new Map()

  constructor(name, random) {
    this.name = name
    this.random = random
  }

  /** Only its writer changes a row, and no id is used again, so that an id names its one Delete. */
  next(writer = 0, { deletes = true, mayChange = () => true } = {}) {
    const recent = this.#recent.get(writer) ?? []
    const earlier = this.random() < 0.5 && this.random.pick(recent.filter(mayChange))
    const n = this.changes.length
    const op = !earlier ? 'Insert' : deletes && this.random() < 0.25 ? 'Delete' : 'Update'
    const change = { n, writer, op, id: earlier ? earlier.id : n, rank: undefined }
    if (op === 'Delete') this.#deletes.set(change.id, change)
    const others = recent.filter((other) => other !== earlier)
    this.#recent.set(writer, (op === 'Delete' ? others : [...others, change]).slice(-RECENT))
    this.changes.push(change)
    return change
  }

  /** `rank` is the change's place in the source's order: the sequence of a 202, or else its number. */
  acknowledge(change, rank = change.n) {
    change.rank = rank
    this.acknowledged++
  }

  /** Every value is text. `amount` has more digits than a double keeps, and a few notes are long enough for TOAST. */
  rowOf({ id, n }) {
    const digest = hash('sha256', `${this.name} ${n}`, 'buffer')
    const long = digest[9] < 3 ? digest.toString('base64').repeat(2 * digest[10]) : ''
    const note = digest[8] < 16 ? null : AWKWARD[digest[8] % AWKWARD.length] + long
    return { id: String(id), n: String(n), amount: String(digest.readBigInt64BE()), note }
  }

  /** The change that a row came from, if the row is just what that change wrote. */
  changeOf(row, isDelete = false) {
    if (isDelete) return this.#deletes.get(Number(row.id))
    const change = this.changes[row.n]
    if (!change || change.op === 'Delete') return undefined
    return Object.entries(this.rowOf(change)).every(([name, value]) => row[name] === value) ? change : undefined
  }

  /** Reports each difference between a table, as the last change of each id, and the table that the changes leave. */
  compareTable(table, report) {
    const expected = new Map()
    for (const change of this.changes) expected.set(change.id, change)
    for (const [id, last] of expected) {
      const found = table.get(id)
      if (last.op === 'Delete' ? found === undefined : found === last) continue
      const state = found ? `stands at change ${found.n}` : 'is missing'
      report(found ? 'stale' : 'lost', `The row ${id} ${state}. Its last change is the ${last.op} ${last.n}.`)
    }
  }

  /** A client waits for each 202, so its own sequences must rise. */
  checkSequences(report) {
    const last = new Map()
    for (const { n, writer, rank } of this.changes) {
      if (rank <= last.get(writer))
        report('reordered', `Change ${n} got the sequence ${rank}, after ${last.get(writer)}.`)
      last.set(writer, rank)
    }
  }
}

export const describeRow = (row) => JSON.stringify(row).slice(0, 200)

/** Every change that reached one target, in the order of arrival. */
export class Arrivals {
  duplicates = 0
  /** By change, in the order of their first arrival: the `Courier-Position` and `Idempotency-Key` that an API got. */
  first = new Map()
  #table = new Map()

  /** An API may get a change again, and a database may not. Above concurrency 1, only each key's order is promised. */
  constructor(ledger, report, { once = false, byKey = false } = {}) {
    Object.assign(this, { ledger, report, once, byKey })
  }

  get count() {
    return this.first.size + this.duplicates
  }

  add(row, isDelete, identity = undefined) {
    const change = this.ledger.changeOf(row, isDelete)
    if (!change) return this.report('changed', `No change wrote ${isDelete ? 'a Delete of ' : ''}${describeRow(row)}.`)
    if (isDelete) this.#table.delete(change.id)
    else this.#table.set(change.id, change)
    if (!this.first.has(change)) return void this.first.set(change, identity)
    this.duplicates++
    if (this.once) this.report('duplicated', `Change ${change.n} was applied twice.`)
    else if (this.first.get(change) !== identity)
      this.report('duplicated', `Change ${change.n} came as "${this.first.get(change)}" and again as "${identity}".`)
  }

  check() {
    for (const change of this.ledger.changes)
      if (!this.first.has(change))
        this.report('lost', `The ${change.op} ${change.n} of the row ${change.id} never came.`)
    const latest = new Map()
    for (const change of this.first.keys()) {
      const scope = this.byKey ? change.id : 'lane'
      const before = latest.get(scope)
      if (before && before.rank >= change.rank) this.report('reordered', `Change ${change.n} came after ${before.n}.`)
      latest.set(scope, change)
    }
    // Duplicates must not leave a receiver that applies all it gets with an older row.
    this.ledger.compareTable(this.#table, this.report)
  }
}
