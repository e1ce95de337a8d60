import { executionAsyncResource } from 'node:async_hooks'

const kept: object[] = []

/**
 * Call it as a thread starts. A full collection that finds none of `process.nextTick`'s objects alive makes V8 forget their shape,
 * and every later tick then costs five times as much. A request takes about ten ticks, so this keeps one such object for good.
 */
export function keepTicksFast(): void {
  process.nextTick(() => kept.push(executionAsyncResource()))
}
