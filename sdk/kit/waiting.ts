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
export class Signal {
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

/** As `Promise.all`, but it also waits for the others before it throws the error that came first. */
export async function allEnded<T>(promises: readonly Promise<T>[]): Promise<T[]> {
  const all = Promise.all(promises)
  await Promise.allSettled([all, ...promises])
  return all
}

/** Fails with `message` if `promise` takes longer. What it stands for goes on. */
export async function within<T>(ms: number, promise: Promise<T>, message: string): Promise<T> {
  let timer: NodeJS.Timeout | undefined
  const late = new Promise<never>((_, reject) => {
    timer = globalThis.setTimeout(() => reject(new Error(message)), ms)
  })
  return Promise.race([promise, late]).finally(() => clearTimeout(timer))
}
