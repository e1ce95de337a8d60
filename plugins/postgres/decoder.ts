import type { Change, ChangeBatch, Position, Row, SilentChange, TableId } from '../../sdk/index.js'
import { mergeRows } from '../../sdk/kit/index.js'
import { logsWholeRows } from './catalog.js'
import { EVERY_EFFECT } from './column-changes.js'
import type { Incomplete } from './incomplete.js'
import { oldest, positionAt } from './lsn.js'
import { lsnAt, type MessageOf } from './pgoutput.js'
import { type Followed, type Relation, relationOf } from './relation.js'
import type { Event } from './replication.js'
import type { Types } from './types.js'

export const TRUNCATED: SilentChange = { cause: 'the table was truncated', effects: ['removed'] }
const OTHER_KEY: SilentChange = { cause: 'rows were changed while the table had another key', effects: EVERY_EFFECT }
const NO_KEY: SilentChange = {
  cause: 'rows were changed while the table may have had no key',
  effects: ['added', 'altered'],
}

const hasColumns = (row: Row, names: readonly string[]): boolean => names.every((name) => Object.hasOwn(row, name))

/** Turns the stream's events into changes, with no I/O. */
export class Decoder {
  readonly incomplete: Incomplete[] = []
  readonly #relations = new Map<number, Relation>()
  /**
   * From where on each table's old rows are whole, if they are now. A partition with less than its root's identity sends
   * NULL for the columns that it didn't log.
   */
  readonly #wholeFrom: Map<number, Position>
  #changes: Change[] = []
  #commits: number[] = []
  #silent: NonNullable<ChangeBatch['silent']>[number][] = []
  #transaction: MessageOf<'begin'> | undefined
  /** The number of the transaction's last change, counted from 1. */
  #place = 0
  #truncates = 0
  /** The newest change or commit. They come in order, so no other needs comparing. */
  #last: Position | MessageOf<'commit'> = ''
  #reached: Position
  #given: Position

  /** `followed` is by OID. */
  constructor(
    private readonly followed: ReadonlyMap<number, Followed>,
    private readonly types: Types,
    private readonly met?: (table: TableId, position: Position, committedAt: number) => void,
  ) {
    const all = [...followed.values()]
    this.#reached = this.#given = oldest(all.map(({ cursor }) => cursor))
    this.#wholeFrom = new Map(all.flatMap(({ table }) => (logsWholeRows(table) ? [[table.oid, '']] : [])))
  }

  get hasNews(): boolean {
    return this.#newest() > this.#given
  }

  /** The transaction that is being read. */
  get xid(): number | undefined {
    return this.#transaction?.xid
  }

  /** The position that the transaction's next change will have. */
  get next(): Position {
    return positionAt(this.#transaction?.commitLsn ?? '', this.#place + 1)
  }

  batch(): ChangeBatch & { changes: Change[] } {
    const [changes, commits, silent] = [this.#changes, this.#commits, this.#silent]
    this.#changes = []
    this.#commits = []
    this.#silent = []
    this.#given = this.#newest()
    return { changes, commits, upTo: this.#reached, ...(silent.length > 0 && { silent }) }
  }

  /** Adds a change that came with no event, unless the cursor has passed it or the batch has it already. */
  report({ cursor }: Followed, change: SilentChange, position: Position): void {
    const { table } = cursor
    const isKnown = this.#silent.some((other) => other.table === table && other.cause === change.cause)
    if (position > cursor.position && (change === TRUNCATED || !isKnown))
      this.#silent.push({ ...change, table, position })
  }

  /** Says that a partition of this table may have logged less than whole rows before a position. */
  distrustOldRows(oid: number, until: Position): void {
    if (this.#wholeFrom.has(oid)) this.#wholeFrom.set(oid, until)
  }

  take(event: Event): void {
    switch (event.tag) {
      case 'begin':
        this.#transaction = event
        this.#place = this.#truncates = 0
        break
      case 'commit':
        this.#transaction = undefined
        this.#commits.push(this.#changes.length)
        this.#last = event
        break
      case 'caughtUp':
        if (!this.#transaction) this.#reach(positionAt(event.lsn, 0))
        break
      case 'relation':
        this.#describe(event)
        break
      case 'truncate':
        this.#truncate(event)
        break
      case 'row':
        this.#row(event)
    }
  }

  #newest(): Position {
    const last = this.#last
    this.#reach(typeof last === 'string' ? last : positionAt(lsnAt(last.bytes, last.endLsnAt), 0))
    return this.#reached
  }

  #reach(position: Position): void {
    if (position > this.#reached) this.#reached = position
  }

  #describe({ oid, columns }: MessageOf<'relation'>): void {
    const followed = this.followed.get(oid)
    if (followed) this.#relations.set(oid, relationOf(followed, columns, this.next, this.types))
  }

  /** A truncate takes no place of its own, which would shift stored positions. It sorts between the changes around it. */
  #truncate({ oids }: MessageOf<'truncate'>): void {
    const position = positionAt(positionAt(this.#transaction?.commitLsn ?? '', this.#place), ++this.#truncates)
    this.#last = position
    for (const oid of oids) {
      const followed = this.followed.get(oid)
      if (followed) this.report(followed, TRUNCATED, position)
    }
  }

  #row({ op, oid, old, keyOnly, now }: MessageOf<'row'>): void {
    if (!this.#transaction) throw new Error('The server sent a change outside a transaction.')
    const position = positionAt(this.#transaction.commitLsn, ++this.#place)
    this.#last = position
    const relation = this.#relations.get(oid)
    if (!relation || position <= relation.cursor.position) return
    const isWhole = !keyOnly && (!relation.table.partitioned || position > (this.#wholeFrom.get(oid) ?? position))
    let before = old && (isWhole ? relation.read(old) : relation.readIdentity(old))
    const sent = now && relation.read(now)
    const unchanged = now?.includes(undefined)
    const after = unchanged ? mergeRows(before, sent) : sent

    for (const column of relation.uncertain) {
      const cause = `the column "${column}" was renamed, and can't be told from a dropped one in earlier changes`
      this.report(relation, { cause, effects: ['altered'], column }, position)
    }
    if (old && !keyOnly && position < (relation.state.keylessUntil ?? '')) this.report(relation, NO_KEY, position)
    if (!relation.logsKey || (before && !isWhole && !hasColumns(before, relation.key))) {
      const isAddressed = after !== undefined && hasColumns(after, relation.key)
      if (op !== 'Insert' || !isAddressed) this.report(relation, OTHER_KEY, position)
      if (!isAddressed) return
      before = undefined
    }

    const change = { table: relation.id, op, position, before, after }
    this.#changes.push(change)
    this.met?.(relation.id, position, this.#transaction.committedAt)
    if (!now || !after || !(relation.lacks || unchanged)) return
    const missing = relation.needed.filter(({ name }) => !Object.hasOwn(after, name))
    if (missing.length > 0) this.incomplete.push({ change, relation, missing, xid: this.#transaction.xid, now, old })
  }
}
