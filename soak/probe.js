// Preloaded into the hubs that are never killed. Without a collection first, the heap's size would be mostly garbage.
import { getHeapCodeStatistics } from 'node:v8'
import { isMainThread } from 'node:worker_threads'

if (isMainThread) {
  process.on('message', () => {
    globalThis.gc()
    const { heapUsed, external } = process.memoryUsage()
    // Compiled code grows for many minutes, as rare paths become hot, and is no leak.
    const code = getHeapCodeStatistics()
    process.send(heapUsed + external - code.code_and_metadata_size - code.bytecode_and_metadata_size)
  })
  process.channel.unref()
}
