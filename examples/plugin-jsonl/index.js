// @ts-check
import { definePlugin } from 'courier-agent/sdk'
import { openSource } from './source.js'
import { openTarget } from './target.js'

const path = /** @type {const} */ ({
  type: 'string',
  format: 'path',
  description: 'The file, with one change on each line.',
})

export default definePlugin({
  name: 'jsonl',
  apiVersion: 1,

  source: {
    settings: {
      type: 'object',
      required: ['path', 'tables'],
      additionalProperties: false,
      properties: {
        path,
        pollIntervalMs: { type: 'integer', minimum: 1, default: 100, description: 'How often to look for new lines.' },
        tables: {
          type: 'array',
          description: 'The tables that lines may name.',
          items: {
            type: 'object',
            required: ['name', 'key', 'columns'],
            additionalProperties: false,
            properties: {
              name: { type: 'string' },
              key: { type: 'array', items: { type: 'string' } },
              columns: { type: 'object', additionalProperties: { enum: ['text', 'decimal', 'float', 'boolean'] } },
            },
          },
        },
      },
    },
    discover: async ({ tables }) =>
      tables.map(({ name, key, columns }) => ({
        schema: 'file',
        name,
        key,
        columns: Object.entries(columns).map(([name, type]) => ({ name, type, nullable: !key.includes(name) })),
      })),
    open: async (settings) => openSource(settings),
  },

  target: {
    settings: { type: 'object', required: ['path'], additionalProperties: false, properties: { path } },
    // The file has no table definitions, so the hub hands each mapped table to `prepare`.
    evolves: true,
    discover: async () => [],
    open: (settings) => openTarget(settings.path),
  },
})
