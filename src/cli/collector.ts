import { availableParallelism } from 'node:os'
import { setFlagsFromString } from 'node:v8'

/** Sets V8's garbage collector up for a hub that has the process to itself. */
export function tuneCollector(): void {
  // Rows outlive a young collection while their batch is written, so V8 would come to allocate them as old, at a higher cost.
  setFlagsFromString('--no-allocation-site-pretenuring')
  // By default the heap may grow to four times what is in use, and large bodies fill it with garbage at once.
  setFlagsFromString('--heap-growing-percent=70')
  // With no core to spare, a young collection waits for helper threads that the system has put aside.
  if (availableParallelism() <= 2) setFlagsFromString('--no-parallel-scavenge')
}
