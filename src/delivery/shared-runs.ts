import { oneAtATime } from '../../sdk/kit/index.js'
import type { Store } from '../store/store.js'

/** Returns a function that runs `task` and waits for it. All calls that come during one run share a single further run. */
export function sharedRuns(task: () => Promise<void>): () => Promise<void> {
  const mutex = oneAtATime()
  let next: Promise<void> | undefined
  return () => {
    next ??= mutex(() => {
      next = undefined
      return task()
    })
    return next
  }
}

/** As `store.write`. The writes that come during one form the next, and share its fsync and its failure. */
export function groupedWrite(store: Pick<Store, 'write'>): Store['write'] {
  let waiting = new Map<string, unknown>()
  const flush = sharedRuns(() => {
    const entries = [...waiting]
    waiting = new Map()
    return store.write(entries)
  })
  return (entries) => {
    for (const [key, value] of entries) waiting.set(key, value)
    return flush()
  }
}
