import { expect, test } from 'vitest'
import { groupedWrite } from '../../../src/delivery/shared-runs.js'
import { until } from '../../support/basics.js'

test('writes that come during one share the next, and none returns before its own is stored', async () => {
  const [writes, ended] = [[], []]
  const write = groupedWrite({
    write: (entries) => new Promise((resolve, reject) => writes.push({ entries, resolve, reject })),
  })
  const put = (key, value) =>
    write([[key, value]]).then(
      () => ended.push(key),
      () => ended.push(`${key} failed`),
    )
  put('a', 1)
  await until(() => writes.length === 1)
  const later = [put('b', 1), put('c', 1), put('b', null)]
  writes[0].reject(new Error('The disk is full.'))
  await until(() => writes.length === 2)
  expect(ended).toEqual(['a failed'])
  expect(Object.fromEntries(writes[1].entries)).toEqual({ b: null, c: 1 })
  writes[1].resolve()
  await Promise.all(later)
  expect([ended, writes.length]).toEqual([['a failed', 'b', 'c', 'b'], 2])
})
