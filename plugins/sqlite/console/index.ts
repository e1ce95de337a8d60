import type { ConsolePlugin } from '../../../src/console/index.js'

export const sqliteConsole: ConsolePlugin = {
  name: 'sqlite',
  hints: { 'config.path': { label: 'Database file', help: "Such as `shop.db`, in the hub's folder." } },
  discoversWhileTyping: ({ path }) => path !== undefined,
}
