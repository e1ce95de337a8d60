import { once } from 'node:events'
import { connect } from 'node:net'
import { onTestFinished } from 'vitest'
import { until } from './basics.js'

/** A connection for sending HTTP byte by byte. */
export async function rawConnection(url) {
  const socket = connect(Number(new URL(url).port), '127.0.0.1')
  onTestFinished(() => void socket.destroy())
  const connection = { socket, received: '' }
  socket
    .on('error', () => {})
    .on('data', (bytes) => {
      connection.received += bytes
    })
  await once(socket, 'connect')
  const statuses = () => [...connection.received.matchAll(/HTTP\/1\.1 (\d{3})/g)].map((match) => Number(match[1]))
  return Object.assign(connection, { statuses, status: (index = 0) => until(() => statuses()[index]) })
}

export function head(method, path, headers) {
  const lines = Object.entries({ host: 'localhost', ...headers }).map(([name, value]) => `${name}: ${value}\r\n`)
  return `${method} ${path} HTTP/1.1\r\n${lines.join('')}\r\n`
}
