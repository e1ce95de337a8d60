import { definePlugin, type SettingsOf, type Target } from 'courier-agent/sdk'
import { expectTypeOf } from 'vitest'

declare const target: Target

definePlugin({
  name: 'typed',
  apiVersion: 1,
  target: {
    settings: {
      type: 'object',
      required: ['url'],
      additionalProperties: false,
      properties: {
        url: { type: 'string', writeOnly: true },
        retries: { type: 'integer', default: 3 },
        mode: { enum: ['fast', 'safe'] },
        tags: { type: 'array', items: { type: 'string' } },
      },
    },
    async discover(settings) {
      expectTypeOf(settings).toEqualTypeOf<{ url: string; retries: number; mode?: 'fast' | 'safe'; tags?: string[] }>()
      return []
    },
    async open(settings) {
      // @ts-expect-error the schema has no such setting
      settings.ulr
      return target
    },
  },
})

// @ts-expect-error this SDK has another version
definePlugin({ name: 'old', apiVersion: 0 })

definePlugin({
  name: 'mixed',
  apiVersion: 1,
  // @ts-expect-error a target has no `changes`, so it can't be a source
  source: { settings: {}, discover: async () => [], open: async () => target },
})

expectTypeOf<SettingsOf<{ type: ['string', 'null'] }>>().toEqualTypeOf<string | null>()
