import type { ConsolePlugin } from '../../../src/console/index.js'

export const postgresConsole: ConsolePlugin = {
  name: 'postgres',
  defaultSchema: 'public',
  hints: { 'config.url': 'Database URL' },
}
