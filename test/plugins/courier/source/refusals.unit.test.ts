import { setImmediate } from 'node:timers/promises'
import { expect, onTestFinished, test } from 'vitest'
import { Problem } from '../../../../plugins/courier/source/problem.js'
import { Refusals } from '../../../../plugins/courier/source/senders/refusals.js'
import { MemoryHost } from '../../../../sdk/testing/index.js'

test('a first refusal, and the acceptance that resolves it, are stored without waiting for the timer', async () => {
  const host = new MemoryHost()
  const refusals = await Refusals.open(host)
  onTestFinished(() => refusals.close())
  const afterCrash = async () => {
    await setImmediate()
    return (await (await Refusals.open(host)).notes(['shop'])).map(({ needsAttention }) => needsAttention)
  }
  refusals.refused('shop', new Problem('STORAGE_UNAVAILABLE', 'No room.'), 'digest')
  expect(await afterCrash()).toEqual([true])
  refusals.accepted('shop', 'digest')
  expect(await afterCrash()).toEqual([false])
})
