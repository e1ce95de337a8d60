import type { Operation, Position } from '../../../sdk/index.js'
import type { Store } from '../../store/store.js'
import {
  type Block,
  type BlockEntity,
  type BlockIndex,
  historyKey,
  mayHold,
  OLD_KEY,
  OPERATIONS,
  OUTCOMES,
  type RecordedOutcome,
  RUN,
} from './format.js'

export interface Recorded {
  readonly reader: string
  readonly entity: BlockEntity
  readonly op: Operation
  readonly position: Position
  /** As it is stored: text, a digest, or null. For a change of key, the new one. */
  readonly key: string | null
  readonly outcome: RecordedOutcome
  readonly tries: number
  readonly status: number | undefined
  readonly at: number
  readonly readAt: number
}

export type HistoryQuery = ({ readonly keys: readonly string[] } | { readonly position: Position }) & {
  readonly after: number
  readonly limit: number
  /** Whether a row of this entity is wanted. `key` is the one that matched. */
  wants(reader: string, entity: BlockEntity, key: string | null): boolean
}

export interface Found {
  /** Oldest first. Past the limit, the older ones are left out. */
  readonly records: Recorded[]
  readonly isCut: boolean
  /** When the oldest block begins. */
  readonly since: number | undefined
  /** By `reader entity`: when its last page was copied with no keys. */
  readonly copies: ReadonlyMap<string, number>
}

const READ_AT_ONCE = 8

/** Reads the small index of every block, and then only the blocks that may hold what is sought. */
export async function searchHistory(store: Store, prefix: string, query: HistoryQuery): Promise<Found> {
  const indexes = historyKey(prefix, 'index')
  const candidates: { id: string; reader: string }[] = []
  const copies = new Map<string, number>()
  let since: number | undefined
  for await (const [key, index] of store.list<BlockIndex>(indexes)) {
    const id = key.slice(indexes.length)
    const start = Number.parseInt(id, 10)
    since ??= Math.max(start, query.after)
    for (const entity of index.copied) copies.set(`${index.reader} ${entity}`, start)
    const fits =
      'keys' in query ? mayHold(index, query.keys) : index.from <= query.position && query.position <= index.to
    if (fits) candidates.push({ id, reader: index.reader })
  }

  let records: Recorded[] = []
  while (candidates.length > 0 && records.length <= query.limit) {
    const found = candidates.splice(-READ_AT_ONCE).map(async ({ id, reader }) => {
      const block = await store.get<Block>(historyKey(prefix, 'block', id))
      return block ? recordsIn(block, reader, query) : []
    })
    records = (await Promise.all(found)).flat().concat(records)
  }
  records.sort((a, b) => a.at - b.at)
  return { records: records.slice(-query.limit), isCut: records.length > query.limit, since, copies }
}

function recordsIn(
  { start, entities, keys, positions, ops, runs }: Block,
  reader: string,
  query: HistoryQuery,
): Recorded[] {
  const records: Recorded[] = []
  for (let [run, row] = [0, 0]; run < runs.length; run += RUN) {
    for (const end = row + (runs[run] as number); row < end; row++) {
      const [key = null, position = ''] = [keys[row], positions[row]]
      const isOld = ops[row] === OLD_KEY
      if ('keys' in query ? key === null || !query.keys.includes(key) : isOld || position !== query.position) continue
      const [, place = 0, outcome = 0, tries = 0, status, at = 0, readAt = 0] = runs.slice(run, run + RUN)
      const entity = entities[place] as BlockEntity
      if (start + at <= query.after || !query.wants(reader, entity, key)) continue
      records.push({
        reader,
        entity,
        op: OPERATIONS[ops[row] as number] ?? 'Update',
        position,
        key: isOld ? (keys[row - 1] ?? null) : key,
        outcome: OUTCOMES[outcome] as RecordedOutcome,
        tries,
        status: status || undefined,
        at: start + at,
        readAt: start + readAt,
      })
    }
  }
  return records
}
