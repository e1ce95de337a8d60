import { expect, test } from 'vitest'
import { idempotencyKeyOf } from '../../../plugins/http/idempotency.js'

test('a change has the key that the first release gave it, so an upgrade duplicates nothing', () => {
  const after = {
    id: '7',
    empty: '',
    name: 'é😀',
    long: 'x'.repeat(41),
    paid: true,
    ratio: 0.5,
    none: null,
    blob: Uint8Array.of(1, 2),
    tags: ['a'],
  }
  const write = { id: 's:7', source: 's.t', table: 'a.u', op: 'Update', after, before: { id: '70' } }
  const released = '4f93893ac4e3c1d02a606a4522821c68e11f4b18a60786a696d1b0c3a555dac0'
  // The second call uses what the first has cached.
  expect([idempotencyKeyOf(write, 'Insert'), idempotencyKeyOf(write, 'Insert')]).toEqual([released, released])
})
