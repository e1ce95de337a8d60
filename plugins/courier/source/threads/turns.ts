import type { Load } from '../load.js'

/** So a thread waits for at most 3% of its time, whatever the clients do. */
const [WAIT_MS, WAITS_A_SECOND] = [0.5, 60]
const NEVER_SET = new Int32Array(new SharedArrayBuffer(Int32Array.BYTES_PER_ELEMENT))

/**
 * Returns what a thread calls after each connection that it accepts. The first thread to wake could take all of a client's
 * pool, and serve it alone for good. Node can't pause accepting, so a thread that is ahead stands still for a moment.
 */
export function takingTurns(load: Load): () => void {
  let [since, waits] = [0, 0]
  return () => {
    if (performance.now() - since > 1000) [since, waits] = [performance.now(), 0]
    if (load.lead > 1 && waits++ < WAITS_A_SECOND) Atomics.wait(NEVER_SET, 0, 0, WAIT_MS)
  }
}
