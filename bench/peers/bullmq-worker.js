import { Worker } from 'bullmq'
import { sender } from './sender.js'

const { apiUrl, concurrency, connection } = JSON.parse(process.argv[2])
const send = sender(apiUrl, concurrency)
const worker = new Worker('orders', ({ data }) => send(data), {
  connection,
  concurrency,
  removeOnComplete: { count: 0 },
})
await worker.waitUntilReady()
process.send('ready')
