import { fileURLToPath } from 'node:url'
import { defineConfig } from 'vitest/config'

const source = (name: string, file: string) => ({
  find: new RegExp(`^${name}$`),
  replacement: fileURLToPath(new URL(file, import.meta.url)),
})

const globalSetup = 'test/support/postgres-template.ts'

export default defineConfig({
  // A hub inside a test loads the built-in plugins from source. Tests that start a process use dist/.
  resolve: {
    alias: [
      source('courier-agent', 'plugins/courier/index.ts'),
      source('courier-agent/writer', 'plugins/http-writer/index.ts'),
      source('courier-agent/sqlite', 'plugins/sqlite/index.ts'),
      source('courier-agent/postgres', 'plugins/postgres/index.ts'),
    ],
  },
  test: {
    testTimeout: 60_000,
    hookTimeout: 60_000,
    // Much of a test's time is spent waiting for a process, so three workers keep two cores busy.
    maxWorkers: 3,
    // A worker loads the hub once for all its files, so a test must undo whatever it does to a global or a module.
    isolate: false,
    expect: { requireAssertions: true, poll: { timeout: 20_000, interval: 20 } },
    // A file's suffix chooses its project. A scaled file runs twice: small in integration, and at full size in soak.
    // The listener's tests run twice too, the second time on listener threads.
    projects: [
      { extends: true, test: { name: 'unit', include: ['test/**/*.unit.test.ts'] } },
      {
        extends: true,
        test: {
          name: 'integration',
          include: ['test/**/*.test.ts'],
          exclude: ['**/*.{unit,soak}.test.ts', '**/node_modules/**'],
          globalSetup,
        },
      },
      {
        extends: true,
        test: {
          name: 'threads',
          include: ['test/plugins/courier/source/{keeps-values,listener,senders,sql-endpoints}.test.ts'],
          globalSetup,
          env: { COURIER_TEST_SERVER_THREADS: '2' },
        },
      },
      {
        extends: true,
        test: { name: 'soak', include: ['test/**/*.{soak,scaled}.test.ts'], globalSetup, provide: { soak: true } },
      },
    ],
  },
})
