import { Queue } from 'bullmq'
import { serve } from './fastify.js'

const { token, connection } = JSON.parse(process.argv[2])
const queue = new Queue('orders', { connection })
await serve(token, async (row) => (await queue.add('order', row)).id)
