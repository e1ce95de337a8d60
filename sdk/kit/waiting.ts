import { setMaxListeners } from 'node:events'
import { setTimeout } from 'node:timers/promises'

/** For a wait that nothing ends early. */
export const NEVER: AbortSignal = new AbortController().signal
setMaxListeners(0, NEVER)

export interface Backoff {
  readonly minMs: number
  readonly maxMs: number
}

/** The wait after so many failures in a row: doubling, capped, and jittered so that clients drift apart. */
export function backoffMs({ minMs, maxMs }: Backoff, failures: number): number {
  const ceiling = Math.min(maxMs, minMs * 2 ** Math.min(failures, 40))
  return Math.max(minMs, ceiling * (0.5 + Math.random() / 2))
}

/** Waits that long, or until `signal` aborts. Never throws. */
export async function sleep(ms: number, signal: AbortSignal): Promise<void> {
  await setTimeout(ms, undefined, { signal }).catch(() => {})
}

/** Wakes whoever waits. Check your condition, then wait, with no `await` in between. */
export class Wakeup {
  readonly #waiters = new Set<() => void>()

  /** Resolves at the next `notify`, or when `signal` aborts. */
  wait(signal: AbortSignal): Promise<void> {
    if (signal.aborted) return Promise.resolve()
    return new Promise((resolve) => {
      const wake = (): void => {
        this.#waiters.delete(wake)
        signal.removeEventListener('abort', wake)
        resolve()
      }
      this.#waiters.add(wake)
      signal.addEventListener('abort', wake)
    })
  }

  notify(): void {
    if (this.#waiters.size > 0) for (const wake of this.#waiters) wake()
  }
}

/** Runs tasks one at a time, in call order. A task's failure is its caller's alone. */
export function oneAtATime(): <T>(task: () => Promise<T>) => Promise<T> {
  let last: Promise<unknown> = Promise.resolve()
  return (task) => {
    const result = last.then(task)
    last = result.catch(() => {})
    return result
  }
}

let turn: Promise<void> | undefined

/**
 * Resolves when the event loop has handled the I/O that is ready, for all callers at once. The same step for
 * many requests in a row costs far less than each between two system calls, which empty the CPU's caches.
 */
export function endOfTurn(): Promise<void> {
  turn ??= new Promise((resolve) =>
    setImmediate(() => {
      turn = undefined
      resolve()
    }),
  )
  return turn
}
