// Preloaded into the hubs that are never killed. Without a collection first, the heap's size would be mostly garbage.
import { isMainThread } from 'node:worker_threads'

if (isMainThread) {
  process.on('message', () => {
    globalThis.gc()
    const { heapUsed, external } = process.memoryUsage()
    process.send(heapUsed + external)
  })
  process.channel.unref()
}
