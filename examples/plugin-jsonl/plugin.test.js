import { appendFileSync, readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { test } from 'node:test'
import { conformance, FIXTURE } from 'courier-agent/sdk/testing'
import plugin from './index.js'

const columns = Object.fromEntries(FIXTURE.columns.map(({ name, type }) => [name, type]))

conformance(test, {
  plugin,
  source: {
    capabilities: ['updates', 'deletes', 'keyChanges'],
    create({ dir }) {
      const path = join(dir, 'in.jsonl')
      writeFileSync(path, '')
      return {
        settings: { path, pollIntervalMs: 5, tables: ['a', 'b'].map((name) => ({ name, key: FIXTURE.key, columns })) },
        tables: ['file.a', 'file.b'],
        apply: (change) => appendFileSync(path, `${JSON.stringify({ ...change, table: change.table.slice(5) })}\n`),
      }
    },
  },
  target: {
    capabilities: ['updates', 'deletes', 'keyChanges', 'partialUpdates'],
    create: ({ dir }) => ({
      settings: { path: 'out.jsonl' },
      table: { schema: 'file', name: 'a' },
      read() {
        const rows = new Map()
        for (const line of readFileSync(join(dir, 'out.jsonl'), 'utf8').split('\n').filter(Boolean)) {
          const { before, after, partial } = JSON.parse(line)
          if (before) rows.delete(before.id)
          if (after) rows.set(after.id, partial ? { ...rows.get(after.id), ...after } : after)
        }
        return [...rows.values()]
      },
    }),
  },
})
