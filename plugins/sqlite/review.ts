import type { Cursor, Review, SilentChange } from '../../sdk/index.js'
import type { TableShape } from './shapes.js'

/** What a reader knows of a table: the position of the newest shape that it was told of, and each column's name by its id. */
interface ReaderState {
  readonly at: number
  readonly names: Readonly<Record<string, string>>
}

export const stateOf = ({ state }: Cursor): ReaderState | undefined => (state ? JSON.parse(state) : undefined)

export const namesOf = ({ columns }: TableShape): Record<string, string> =>
  Object.fromEntries(columns.map(({ id, name }) => [id, name]))

/** Pure. `history` ends with the shape that fits the table now, and the log holds all its changes after `keptAfter`. */
export function reviewOf(cursor: Cursor, history: readonly TableShape[], keptAfter: number): Review {
  const latest = history.at(-1) as TableShape
  const names = namesOf(latest)
  const stateAt = (at: number): string => JSON.stringify({ at, names } satisfies ReaderState)
  const position = cursor.position === '' ? latest.at : Number(cursor.position)
  const lost = cursor.position !== '' && position < keptAfter
  const known = stateOf(cursor)
  if (!known) {
    // The state begins where the reader stands, so that the next review reports what has happened since.
    const at = history.findLast((shape) => shape.at <= position)?.at ?? 0
    return { state: stateAt(at), changes: [], ...(lost && { lost }) }
  }

  const renames = Object.entries(known.names).flatMap(([id, former]): [string, string][] => {
    const name = names[id] ?? former
    return name === former ? [] : [[former, name]]
  })
  const renamed = renames.length > 0 && { renamed: Object.fromEntries(renames) }
  // The cause of a lost position is reported again and again, until the reader has a new position.
  const since = lost ? Math.min(known.at, position) : known.at
  const unseen = history.filter(({ at }) => at > since)
  // The log was trimmed past this cursor, as after a restore of the hub. A change of one column must not stand for that.
  if (lost && !unseen.some(({ gap }) => gap)) return { state: stateAt(known.at), changes: [], lost, ...renamed }

  const changes = new Map<string, SilentChange>()
  for (const { columnId, ...change } of unseen.flatMap(({ events = [] }) => events)) {
    const column = columnId && names[columnId]
    if (column || !columnId) changes.set(`${columnId}/${change.cause}`, { ...change, ...(column && { column }) })
  }
  return { state: stateAt(latest.at), changes: [...changes.values()], ...renamed, ...(lost && { lost }) }
}
