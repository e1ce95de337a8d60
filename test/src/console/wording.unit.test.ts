import { expect, test } from 'vitest'
import { inConsoleWords } from '../../../src/console/parts/wording.js'
import { describeDivergences, subjectOf } from '../../../src/runtime/divergence.js'

test.each(['main.orders', 'main.a "b" c'])('each remedy for %s names a button', (table) => {
  const causes = ['resync', 'repair', 'prune'].map((remedy) => ({ remedy, cause: 'it differs' }))
  expect(inConsoleWords(describeDivergences(causes, subjectOf('p/db', table))).split(/(?<=\.) /)).toEqual([
    'It differs.',
    'To send the rows again, press "Copy again".',
    'It differs.',
    'To put that right, press "Verify" and then "Repair".',
    'It differs.',
    'To delete what is extra, press "Verify" and then "Delete the extra rows".',
    'To go on as things are, press "Accept".',
  ])
})

test('a command that has no button stays', () => {
  const message = 'Run "courier resync p/db --since 1h", or go on without it: courier run --accept-loss'
  expect(inConsoleWords(message)).toBe(message)
})
