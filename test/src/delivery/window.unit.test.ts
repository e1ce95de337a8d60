import { expect, test } from 'vitest'
import { WINDOW_ROWS, Window } from '../../../src/delivery/window.js'

const job = { destination: { plan: { maxRows: 5, defersChecks: true } }, writes: [{}], bytes: 1 }

/** The sizes of the batches that are ready after these transactions, of which the last may be `open`. */
function batches(sizes, open = false) {
  const window = new Window(false, () => {})
  for (const [index, size] of sizes.entries()) {
    for (let row = 0; row < size; row++) window.add(job, true)
    if (!open || index < sizes.length - 1) window.endTransaction()
  }
  const taken = []
  for (let batch = window.take(); batch; batch = window.take()) {
    taken.push(batch.length)
    window.finish(batch)
  }
  return taken
}

test('a batch ends where a transaction does, before the limit or else after it', () => {
  expect(batches([2, 2, 2, 9, 1])).toEqual([4, 2, 9, 1])
})

test('a transaction waits for its end while the window has room, and is cut once it has none', () => {
  expect([batches([2, 7], true), batches([WINDOW_ROWS + 6], true)]).toEqual([[2], [5, 5]])
})
