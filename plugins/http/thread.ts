/** The sending thread: it runs a PooledClient for each port that it is given. */
import { parentPort } from 'node:worker_threads'
import { errorMessage, keepTicksFast } from '../../sdk/kit/index.js'
import { clientFrom } from './client.js'
import { type Opening, type Order, postInLists, type Reply } from './thread-messages.js'

keepTicksFast()

parentPort?.on('message', ({ settings, port }: Opening) => {
  const client = clientFrom(settings)
  const signals = new Map<number, AbortController>()
  const reply = postInLists<Reply>(port)
  port.on('close', () => void client.close())
  port.on('message', (orders: Order[]) => {
    for (const order of orders) {
      const controller = signals.get(order[0]) ?? new AbortController()
      if (order.length === 1) {
        signals.delete(order[0])
        controller.abort()
        continue
      }
      const [signal, id, origin, method, path, headers, body, once, statusOnly] = order
      signals.set(signal, controller)
      client.send({ origin, method, path, headers, body, once }, controller.signal).then(
        (response) => {
          const { status } = response
          const isEnough = statusOnly && status >= 200 && status < 300 && response.size === 0
          reply(isEnough ? [id, status] : [id, status, response.headerLines(), response.text(), response.flaw()])
        },
        (error) => reply([id, undefined, error.code, errorMessage(error)]),
      )
    }
  })
  port.postMessage([])
})
