import { rowsFrom } from '../fixtures/row.js'
import { inLoops, sender } from './sender.js'

const { apiUrl, concurrency } = JSON.parse(process.argv[2])
const send = sender(apiUrl, concurrency)
process.on('message', ({ count, keys }) => inLoops(concurrency, rowsFrom(0, count, keys), send))
process.send('ready')
