import { expect, test } from 'vitest'
import { allEnded, ChurningMap } from '../../sdk/kit/index.js'

test('a ChurningMap keeps its entries, in their order, through many copies', () => {
  const [map, model] = [new ChurningMap(), new Map()]
  for (let step = 0; step < 5000; step++) {
    for (const one of [map, model]) {
      one.set(step, `value ${step}`)
      if (step % 100 > 0) one.delete(step - 7)
    }
  }
  expect(map.entries()).toEqual([...model])
  expect([map.size, map.get(4999), map.has(4000)]).toEqual([model.size, 'value 4999', false])
})

test('allEnded throws the error that came first, once every promise has ended', async () => {
  const ended = []
  const after = (turns, name) =>
    turns === 0 ? Promise.reject(ended[ended.push(name) - 1]) : Promise.resolve().then(() => after(turns - 1, name))
  await expect(allEnded([after(9, 'late'), after(1, 'early')])).rejects.toBe('early')
  expect(ended).toEqual(['early', 'late'])
})
