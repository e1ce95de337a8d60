import { endOfTick } from '../../../http/tick.js'
import type { Calls } from './calls.js'
import type { HubSide } from './messages.js'

/** How long responses are summed up before they are reported. */
const COUNT_MS = 100

/** The hub's writer and reports, as a listener thread reaches them. `flush` reports the responses that were counted. */
export function remoteHub(calls: Calls<HubSide>, isClustered: boolean): HubSide & { flush(): void } {
  const counts = new Map<string, { status: number; endpoint?: string; refusal?: string; amount: number }>()
  let asking: Promise<boolean> | undefined
  const flush = (): void => {
    for (const { status, endpoint, refusal, amount } of counts.values())
      calls.report('count', status, endpoint, refusal, amount)
    counts.clear()
  }
  return {
    flush,
    authorize: (token) => calls.call('authorize', token),
    masks: () => calls.call('masks'),
    unavailableReason: () => calls.call('unavailableReason'),
    append: (table, rows, dedupeKey) => calls.call('append', table, rows, dedupeKey),
    // A small body is a view of a larger buffer, all of which a message would copy.
    runSql: (call) => calls.call('runSql', { ...call, body: new Uint8Array(call.body) }),
    ignored: (endpoint) => calls.report('ignored', endpoint),
    logError: (message) => calls.report('logError', message),
    logCause: (cause) => calls.report('logCause', cause),
    signedRefused: (...args) => calls.report('signedRefused', ...args),
    signedAccepted: (...args) => calls.report('signedAccepted', ...args),

    isBehind() {
      if (!isClustered) return false
      // The requests that arrive together share one question, which is asked after the last of them.
      asking ??= endOfTick().then(() => {
        asking = undefined
        return calls.call('isBehind')
      })
      return asking
    },

    count(status, endpoint, refusal) {
      if (counts.size === 0) setTimeout(flush, COUNT_MS)
      const key = `${status} ${refusal} ${endpoint}`
      const known = counts.get(key)
      if (known) known.amount++
      else counts.set(key, { status, endpoint, refusal, amount: 1 })
    },
  }
}
