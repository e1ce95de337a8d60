import type { Change, ChangeBatch } from '../../sdk/index.js'
import type { Sessions } from '../../sdk/kit/postgres.js'
import type { PgTable } from './catalog.js'
import { MAX_BYTES, nextLimit } from './copy-out.js'
import { type Formula, readFormulas } from './generated.js'
import { type Incomplete, lookAhead, textOf } from './incomplete.js'
import { compute, type Group, type Resolved, reread } from './lookups.js'
import { untilEnded } from './open-transactions.js'

const MOST_ROWS = 1000

/** Supplies the columns that a stream's changes lack, a few megabytes at a time. */
export class Completer {
  readonly #formulas = new Map<PgTable, ReadonlyMap<string, Formula>>()
  #limit = 10

  constructor(
    private readonly sessions: Sessions,
    private readonly signal: AbortSignal,
  ) {}

  /** Yields the batch in parts. It empties `changes` and `pending` as it goes, so that it keeps no value that it has given. */
  async *complete(batch: ChangeBatch & { changes: Change[] }, pending: Incomplete[]): AsyncGenerator<ChangeBatch> {
    const { changes } = batch
    let { commits = [], silent = [] } = batch
    lookAhead(batch, pending)
    const xids = [...new Set(pending.map(({ xid }) => xid))]
    // The stream can show a commit before other sessions see it, and the reads below must see it.
    await this.sessions.use((session) => untilEnded(session, xids, this.signal), this.signal)
    for (;;) {
      pending.unshift(...(await this.#resolveSome(pending.splice(0, this.#limit))))
      if (!pending[0]) break
      const count = changes.indexOf(pending[0].change)
      const upTo = changes[count - 1]?.position ?? ''
      yield {
        changes: changes.splice(0, count),
        commits: commits.filter((end) => end <= count),
        silent: silent.filter(({ position }) => position <= upTo),
        upTo,
      }
      commits = commits.flatMap((end) => (end > count ? end - count : []))
      silent = silent.filter(({ position }) => position > upTo)
    }
    yield { changes: changes.splice(0), commits, silent, upTo: batch.upTo }
  }

  /** Resolves the first of these changes and as many more as fit in memory, and returns the rest. */
  async #resolveSome(items: readonly Incomplete[]): Promise<Incomplete[]> {
    const groups: { items: [Incomplete, ...Incomplete[]]; formulas: Formula[] | undefined; shape: string }[] = []
    for (const item of items) {
      const formulas = await this.#formulasFor(item)
      const shape = `${item.missing.map(({ number }) => number)} ${formulas ? 'computed' : item.ends}`
      const group = groups.find((other) => other.shape === shape && other.items[0].relation === item.relation)
      if (!group?.items.push(item)) groups.push({ items: [item], formulas, shape })
    }
    const resolved = new Set<Incomplete>()
    let total = 0
    for (const group of groups) {
      if (total > MAX_BYTES) break
      const { count, bytes } = await this.#resolve(group.items, group.formulas)
      for (const item of group.items.slice(0, count)) resolved.add(item)
      total += bytes
    }
    this.#limit = nextLimit(this.#limit, resolved.size, total, MOST_ROWS)
    return items.filter((item) => !resolved.has(item))
  }

  async #resolve(group: Group, formulas: readonly Formula[] | undefined): Promise<Resolved> {
    const { sessions, signal } = this
    const computed = formulas && (await sessions.use((session) => compute(session, group, formulas), signal))
    if (computed) return computed
    if (!group.every(({ ends }) => ends)) return sessions.use((session) => reread(session, group), signal)
    for (const { change } of group) change.superseded = true
    return { count: group.length, bytes: 0 }
  }

  /** Undefined unless all that the change lacks can be computed from what it has. */
  async #formulasFor(item: Incomplete): Promise<Formula[] | undefined> {
    const { table } = item.relation
    const known =
      this.#formulas.get(table) ?? (await this.sessions.use((session) => readFormulas(session, table), this.signal))
    this.#formulas.set(table, known)
    const formulas = item.missing.flatMap(({ name }) => known.get(name) ?? [])
    const hasInputs = ({ inputs }: Formula): boolean => inputs.every(({ name }) => textOf(item, name) !== undefined)
    return formulas.length === item.missing.length && formulas.every(hasInputs) ? formulas : undefined
  }
}
