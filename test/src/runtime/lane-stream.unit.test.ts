import { expect, test } from 'vitest'
import { LaneStream } from '../../../src/runtime/lane-stream.js'

test('nothing after a change with no event is scheduled until its report is on disk', async () => {
  const entity = { table: 's.t', position: '0' }
  const batch = {
    changes: [{ table: 's.t', op: 'Insert', position: '2', after: {} }],
    upTo: '2',
    silent: [{ table: 's.t', position: '1', cause: 'the table was truncated', effects: ['removed'] }],
  }
  const steps = []
  const mapper = { inputs: [], selectors: [], writes: () => [{}] }
  const options = {
    source: { changes: () => [batch] },
    destinations: new Map([['e', { entity: 'e', mapper, plan: {} }]]),
    stillMapped: async () => true,
    save: () => new Promise(setImmediate).then(() => steps.push(`saved that ${entity.noticed[0].cause}`)),
  }
  const scheduler = { add: () => steps.push('scheduled'), progress() {}, endTransaction() {} }
  await new LaneStream(options, scheduler, new AbortController().signal).run(new Map([['e', entity]]), undefined)
  expect(steps).toEqual(['saved that the table was truncated', 'scheduled'])
})
