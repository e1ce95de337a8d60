/** Notices, while a lane streams, that its tables need another review. */
import { isDeepStrictEqual } from 'node:util'
import { type Cursor, type Position, type SilentChange, tableId } from '../../sdk/index.js'
import type { Session, Sessions } from '../../sdk/kit/postgres.js'
import { RESYNC } from '../../sdk/sql/index.js'
import { asSource } from './catalog.js'
import { type Catalog, type Definition, readCatalog } from './definition.js'
import { untilEnded } from './open-transactions.js'
import type { MessageOf } from './pgoutput.js'
import type { Followed } from './relation.js'
import { firstState, parseState } from './state.js'

/** Thrown to end the stream, which makes the hub review, discover and map the tables again. */
export const NEEDS_REVIEW = Symbol('a table has changed')

/** All that decides how the stream is read. */
const shapeOf = ({ oid, columns, key, publication }: Definition): unknown => [
  [oid, key, publication?.member],
  columns.map(({ number, name, type, expression }) => [number, name, type, expression === undefined]),
]

export class Watch {
  private constructor(
    private readonly sessions: Sessions,
    private readonly publication: string,
    /** By OID. */
    readonly followed: ReadonlyMap<number, Followed>,
    /** The catalog as the stream began. */
    readonly first: Catalog,
  ) {}

  /** Throws unless the publication streams all the cursors' tables, and each can be followed. */
  static async start(
    sessions: Sessions,
    session: Session,
    publication: string,
    cursors: readonly Cursor[],
  ): Promise<Watch> {
    const ids = cursors.map(({ table }) => table)
    const catalog = await readCatalog(session, publication, ids)
    const followed = cursors.map((cursor): [number, Followed] => {
      const { table, definition } = catalog.tables.get(cursor.table) ?? {}
      const refusal = table && asSource(table).refusal
      if (refusal) throw new Error(refusal)
      if (!table || !definition?.publication) {
        throw new Error(
          `Changes to ${cursor.table} were not captured: it was dropped, renamed or made again, or has left the publication ${publication}. ${RESYNC}`,
        )
      }
      return [table.oid, { table, cursor, state: parseState(cursor.state) ?? firstState(definition, catalog) }]
    })
    return new Watch(sessions, publication, new Map(followed), catalog)
  }

  /** Throws if the stream can't be read as the cursors' states say. With `strictly`, it throws if anything at all differs. */
  compare(catalog: Catalog, strictly = false, tables = [...this.followed.values()]): void {
    for (const { table, cursor, state } of tables) {
      const now = catalog.tables.get(cursor.table)
      const isSame =
        now !== undefined &&
        isDeepStrictEqual(asSource(now.table), asSource(table)) &&
        isDeepStrictEqual(shapeOf(now.definition), shapeOf(state.definition)) &&
        (!strictly || isDeepStrictEqual(now.definition, state.definition))
      if (!isSame) throw NEEDS_REVIEW
    }
  }

  /** The stream can be ahead of what other sessions see, so it first waits for the transactions that are being read. */
  read(signal: AbortSignal, xids: readonly number[] = [], tables = [...this.followed.values()]): Promise<Catalog> {
    const ids = tables.map(({ cursor }) => cursor.table)
    return this.sessions.use(async (session) => {
      if (xids.length > 0) await untilEnded(session, xids, signal)
      return readCatalog(session, this.publication, ids)
    }, signal)
  }

  /**
   * The stream describes a partition before its first change, and so shows rows in one that no review saw them in. Returns
   * the loss if the partition has gone or been emptied since. If it is still there, it must be reviewed first.
   */
  async meet(
    followed: Followed,
    partition: MessageOf<'relation'>,
    { position, xid }: { position: Position; xid: number | undefined },
    signal: AbortSignal,
  ): Promise<SilentChange | undefined> {
    const { cursor, state } = followed
    const { oid } = partition
    const isIn = (definition: Definition | undefined): boolean =>
      definition?.parts.some((part) => part.oid === oid) ?? false
    if (state.empty.includes(oid)) throw NEEDS_REVIEW
    const former = state.formerPartitions.filter((old) => old.oid === oid && old.until > position)
    if (former.length > 0 ? former.some(({ reported }) => reported) : isIn(state.definition)) return undefined
    const xids = xid === undefined ? [] : [xid]
    if (former.length === 0 && isIn((await this.read(signal, xids, [followed])).tables.get(cursor.table)?.definition))
      throw NEEDS_REVIEW
    const what = isIn(state.definition) ? 'emptied' : 'detached or dropped'
    return { cause: `the partition ${tableId(partition)} was ${what}`, effects: ['removed'] }
  }
}
