import { once } from 'node:events'
import { createServer } from 'node:http'
import { msToRestart } from '../contenders/courier.js'
import { courierListener, plainListener } from '../contenders/listeners.js'
import { csvFiles, forms, githubEvents, large, small, smallSigned, spread } from '../fixtures/bodies.js'
import { measureRequests, sender, UNIQUE } from '../fixtures/requests.js'
import { interleave } from '../fixtures/rounds.js'
import { BINDINGS, rowsFrom } from '../fixtures/row.js'
import { anonymousMib, until } from '../fixtures/scope.js'

const besidePlain = (kind, inputOf, perRequest, connections) => async (scope, settings) => {
  const input = inputOf(perRequest)
  const contenders = { Courier: await courierListener(scope, input), plain: await plainListener(scope, { kind }) }
  return measureRequests(contenders, settings, { send: sender(scope, input.requests, connections), perRequest })
}

const besideOneThread = (inputOf) => async (scope, settings) => {
  const input = inputOf()
  const two = await courierListener(scope, { ...input, settings: { serverThreads: 2 } })
  const contenders = { Courier: Object.assign(two, { threads: 2 }), 'one thread': await courierListener(scope, input) }
  return measureRequests(contenders, settings, { send: sender(scope, input.requests) })
}

/** A hub for each input, which gets that input's requests. */
async function hubsFor(scope, inputs) {
  const hubs = {}
  for (const [name, input] of Object.entries(inputs))
    hubs[name] = Object.assign(await courierListener(scope, input), { send: sender(scope, input.requests) })
  return hubs
}

async function keyed(scope, settings) {
  const inputs = { Courier: small({ 'Idempotency-Key': UNIQUE }), 'no key': small() }
  return measureRequests(await hubsFor(scope, inputs), settings, {})
}

async function growth(scope, settings) {
  const hubs = await hubsFor(scope, { 3000: spread(3000), 300: spread(300) })
  const named = { '3,000': hubs[3000], '300 endpoints': hubs[300] }
  const starts = await interleave(named, 1, async (hub) => ({
    'restart, ms': await msToRestart(hub),
    'memory, MiB': anonymousMib(hub.child),
  }))
  return [...(await measureRequests(named, settings, {})), ...starts]
}

/** Each pass finds new items, all of which are queued. The API holds back the first page of a pass until it is timed. */
const polling =
  (perPage) =>
  async (scope, { rounds, seconds }) => {
    const count = 25_000 * seconds
    const passes = {}
    const api = createServer(async (request, response) => {
      const query = new URL(request.url, 'http://api').searchParams
      const [name, page] = [query.get('for'), Number(query.get('cursor')?.slice(1) ?? 0)]
      if (page === 0) await until(() => passes[name]?.isOpen, { everyMs: 2 }).catch(() => {})
      Object.assign(passes[name], { isOpen: false })
      response.end(passes[name].pages[page])
    })
    await once(api.listen(0, '127.0.0.1'), 'listening')
    const baseUrl = `http://127.0.0.1:${api.address().port}`
    const poll = { every: '10ms', items: 'items', next: { field: 'next', param: 'cursor' } }
    const hub = await courierListener(scope, {
      collection: { baseUrl },
      endpoints: [{ name: 'orders', path: '/orders?for=Courier', bindings: BINDINGS, keyBindings: ['id'], poll }],
    })
    scope.defer(() => {
      for (const pass of Object.values(passes)) pass.isOpen = true
      api.close().closeAllConnections()
    })
    const plain = await plainListener(scope, { apiUrl: `${baseUrl}/orders?for=plain` })
    return interleave({ Courier: hub, plain }, rounds, async (contender, name) => {
      const held = await contender.stored()
      const pages = Array.from({ length: count / perPage }, (_, page) => {
        const next = (page + 1) * perPage < count ? `p${page + 1}` : null
        return JSON.stringify({ items: rowsFrom(held + page * perPage, perPage), next })
      })
      const started = performance.now()
      passes[name] = { pages, isOpen: true }
      await contender.poll?.()
      await until(async () => (await contender.stored()) === held + count, { everyMs: 40 })
      return { 'rows/s': (1000 * count) / (performance.now() - started) }
    })
  }

export const intakeKindWorks = {
  'Signed intake on two threads': besideOneThread(smallSigned),
  'Intake of 20 KB bodies on two threads': besideOneThread(large),
  'Intake with an Idempotency-Key': keyed,
  "Signed webhooks, GitHub's examples": besidePlain('github', githubEvents),
  Forms: besidePlain('form', forms),
  'CSV files of 20 rows': besidePlain('csv', csvFiles, 20),
  'CSV files of 5,000 rows': besidePlain('csv', csvFiles, 5000, 4),
  'Polling, pages of 100': polling(100),
  'Polling, pages of 5,000': polling(5000),
  'Intake spread over 3,000 endpoints': growth,
}
