import type { ConsolePlugin } from '../../../src/console/index.js'

export const writerConsole: ConsolePlugin = {
  name: 'http-writer',
  mainSettings: ['urlTemplate', 'verb'],
  hints: {
    restli: 'Speak Rest.li',
    errorCodeWhitelist: 'Statuses to pass over',
    reqTimeout: 'Request timeout (ms)',
    connTimeout: 'Connect timeout (ms)',
    ssl: 'Use mutual TLS',
    d2: 'Find the host through D2',
    zkHosts: 'ZooKeeper hosts',
    headers: { item: 'a header' },
  },
}
