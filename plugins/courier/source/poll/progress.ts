/** What is stored of an endpoint's polling, and how a pass moves it on. It does no I/O. Times are in epoch milliseconds. */
import { parseInstant } from '../../../../sdk/kit/index.js'
import { durationMs, type PollSettings } from '../../definitions/poll.js'
import { isPositional } from './pages.js'

/** One reading of the list, from its first page to its last. */
export interface Pass {
  /** The page to fetch next. */
  readonly url: string
  readonly startedAt: number
  /** The API's own time when it gave the first page. */
  readonly apiTime?: number | undefined
  readonly pages: number
  readonly items: number
  readonly changed: number
  /** Its links or cursors may count from the start of the list. */
  readonly mayShift?: boolean | undefined
  /** The latest `since` value of any item, and the earliest of a new or changed one. */
  readonly newest?: number | undefined
  readonly oldestChanged?: number | undefined
}

export interface Progress {
  /** Rises with each write, so that no two values are alike. */
  readonly revision: number
  /** Rises when every item must be queued again. */
  readonly generation: number
  /** A digest of the settings that `since` and `pass` hold for. */
  readonly definition?: string | undefined
  /** All that had changed by this time has been read. */
  readonly since?: number | undefined
  /** What `since` becomes if the next pass shows that the last one missed nothing. */
  readonly proposed?: number | undefined
  /** Present while one is unfinished. */
  readonly pass?: Pass | undefined
  readonly last?: (Pick<Pass, 'startedAt' | 'pages' | 'items' | 'changed'> & { readonly at: number }) | undefined
  /** `notBefore` is the API's `Retry-After`. */
  readonly failure?:
    | {
        readonly at: number
        readonly message: string
        readonly count: number
        /** How many pages its pass had read. */
        readonly pages: number
        readonly retryAt: number
        readonly notBefore: number
      }
    | undefined
  /** In a cluster: who is polling. It only spares requests, since a write by anyone else makes the holder's next one fail. */
  readonly lease?: { readonly holder: string; readonly until: number } | undefined
}

export const NO_PROGRESS: Progress = { revision: 0, generation: 0 }

export const fromTheStart = (progress: Progress): Progress => ({
  ...progress,
  since: undefined,
  proposed: undefined,
  pass: undefined,
})

export function epochMsOf(text: unknown): number | undefined {
  const instant = typeof text === 'string' ? parseInstant(text) : undefined
  return instant && instant.epochSeconds * 1000
}

const overlapOf = ({ since, overlap }: PollSettings): number => durationMs(since?.overlap ?? overlap ?? '5m')

/** The time that the next pass asks from, if any. */
export function askFrom({ since }: Progress, poll: PollSettings): number | undefined {
  const start = epochMsOf(poll.since?.start)
  return since === undefined ? start : Math.max(since - overlapOf(poll), start ?? Number.NEGATIVE_INFINITY)
}

/** When the next page is due. A poller that has just started doesn't wait for its turn, but does obey `Retry-After`. */
export function dueAt({ pass, last, failure, definition }: Progress, poll: PollSettings, runningSince: number): number {
  if (failure) return failure.at < runningSince ? failure.notBefore : Math.max(failure.retryAt, failure.notBefore)
  return pass || !last || !definition || last.at < runningSince ? 0 : last.startedAt + durationMs(poll.every)
}

/** The progress after any other page. An error goes on showing until the pass is complete, but its backoff starts anew. */
export const advanced = (progress: Progress, pass: Pass): Progress => ({
  ...progress,
  pass,
  failure: progress.failure && {
    ...progress.failure,
    count: pass.pages > progress.failure.pages ? 0 : progress.failure.count,
    retryAt: 0,
  },
})

/** The progress after a pass's last page. */
export function completed(progress: Progress, pass: Pass, poll: PollSettings, now: number): Progress {
  const {
    startedAt,
    pages,
    items,
    changed,
    newest,
    oldestChanged = Number.POSITIVE_INFINITY,
    apiTime = startedAt,
  } = pass
  const done = {
    ...progress,
    pass: undefined,
    lease: undefined,
    failure: undefined,
    last: { at: now, startedAt, pages, items, changed },
  }
  // An item may change just after its page was read, and one may be dated in the future. So the start of the pass is the limit.
  const reached =
    newest === undefined
      ? progress.since
      : Math.max(Math.min(newest, apiTime), progress.since ?? Number.NEGATIVE_INFINITY)
  const hadOnePage = pages <= (poll.next?.more ? 1 : 2)
  const isWhole = isPositional(poll) ? hadOnePage && changed === 0 : !pass.mayShift
  if (isWhole) return { ...done, since: reached, proposed: undefined }
  // When an item leaves a page that was read, the others shift and one is passed over. Only a second pass shows that.
  const { proposed } = progress
  const isConfirmed = proposed !== undefined && oldestChanged >= proposed - overlapOf(poll)
  return { ...done, since: isConfirmed ? proposed : progress.since, proposed: reached }
}
