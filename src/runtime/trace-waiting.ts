import type { Change, Position, Source } from '../../sdk/index.js'
import { errorMessage } from '../../sdk/kit/index.js'
import type { EntityView } from './entity-views.js'
import type { Pipeline } from './pipeline.js'
import { keyShown } from './row-keys.js'
import type { EntityStatus } from './status.js'
import { targetStatus } from './target-status.js'
import type { Sighting } from './traced-change.js'

/** A backlog has no index by key, so a long one is searched only for this long. */
const SEARCH_MS = 10_000
const MAX_FOUND = 200

const isSought = ({ match }: EntityView, change: Change, position: Position | undefined): boolean =>
  match ? match.touches(change) : change.position === position

/** The sought changes that a lane has yet to finish. It adds a note for each backlog that it could not search whole. */
export async function findWaiting(
  pipeline: Pipeline,
  views: readonly EntityView[],
  position: Position | undefined,
  notes: string[],
): Promise<Sighting[]> {
  const statuses = (await Promise.all(pipeline.targets.map((target) => targetStatus(target)))).flatMap(
    ({ entities }) => entities,
  )
  const statusOf = ({ target, spec }: EntityView): EntityStatus | undefined =>
    statuses.find((one) => one.agent === target.spec.name && one.source === spec.source && one.target === spec.target)
  const sightings: Sighting[] = []
  const add = (view: EntityView, change: Change, known: Partial<Sighting> = {}): void => {
    const { state, error, failing } = statusOf(view) ?? {}
    const isFailing = change.position !== '' && failing?.position === change.position
    sightings.push({
      view,
      op: change.op,
      position: change.position || undefined,
      key: keyShown(change, view.columns, view.isMasked),
      state: 'waiting',
      tries: isFailing ? failing.tries : 0,
      status: isFailing ? failing.status : undefined,
      reason: state === 'paused' ? 'Its target is paused.' : error,
      ...known,
    })
  }

  for (const view of views) {
    for (const { destination, change, parked, readAt, tries, status } of view.target.lane(view.spec.lane)
      ?.unfinishedJobs ?? [])
      if (destination.entity === view.spec.id && !parked && isSought(view, change, position))
        add(view, change, { readAt: new Date(readAt).toISOString(), tries, status })
    if (view.match && view.checkpoint?.snapshot)
      notes.push(
        `The copy of ${view.table} to ${view.target.spec.name} is not finished, so the row may yet come with it.`,
      )
  }

  const isIdle = (view: EntityView): boolean => statusOf(view)?.lag === 0 || statusOf(view)?.lagBytes === 0
  const behind = views.filter((view) => !isIdle(view) && !(position && position <= (view.checkpoint?.position ?? '')))
  const signal = AbortSignal.timeout(SEARCH_MS)
  for (const table of new Set(behind.map((view) => view.table))) {
    const readers = behind
      .filter((view) => view.table === table)
      .map((view) => ({ view, from: view.checkpoint?.position ?? '', found: 0 }))
    try {
      for await (const change of waitingIn(pipeline.source.current, readers, position, signal)) {
        for (const reader of readers) {
          const { view, from } = reader
          if (change.position <= from || !isSought(view, change, position)) continue
          if (++reader.found > MAX_FOUND) throw new Error(`more than ${MAX_FOUND} of them have this key`)
          if (!sightings.some((one) => one.view === view && one.position === change.position)) add(view, change)
        }
      }
    } catch (error) {
      const cause = signal.aborted
        ? `that takes over ${SEARCH_MS / 1000} seconds`
        : errorMessage(error).replace(/\.$/, '')
      notes.push(`Not all waiting changes of ${table} were searched: ${pipeline.targets[0]?.options.redact(cause)}.`)
    }
  }
  return sightings.sort((a, b) => ((a.position ?? '') < (b.position ?? '') ? -1 : 1))
}

/** One table's waiting changes, from the oldest cursor of its readers up to `position` if that is given. */
async function* waitingIn(
  source: Source | undefined,
  readers: readonly { view: EntityView; from: Position }[],
  position: Position | undefined,
  signal: AbortSignal,
): AsyncGenerator<Change> {
  if (!source?.peek) throw new Error(source ? "its source can't show them" : "its source can't be reached")
  const { view, from } = readers.reduce((oldest, one) => (one.from < oldest.from ? one : oldest))
  // Where positions are numbers, the search can begin just before the one that is sought.
  const isNumber = position !== undefined && /^\d{16}$/.test(position) && /^\d{16}$/.test(from)
  const start = isNumber ? String(BigInt(position) - 1n).padStart(16, '0') : from
  const cursor = { reader: view.reader, table: view.table, position: start, state: view.checkpoint?.state }
  for await (const { changes, upTo } of source.peek(cursor, signal)) {
    yield* changes
    if (position !== undefined && upTo >= position) return
  }
  signal.throwIfAborted()
}
