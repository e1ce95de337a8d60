import { setImmediate } from 'node:timers/promises'
import { expect, test } from 'vitest'
import { rejected, unavailable } from '../../../sdk/index.js'
import { RateLimiter, Signal } from '../../../sdk/kit/index.js'
import { memoryDatabase } from '../../../sdk/testing/memory-database.js'
import { AdaptiveLimit } from '../../../src/delivery/adaptive-limit.js'
import { Parking } from '../../../src/delivery/parking.js'
import { WINDOW_ROWS } from '../../../src/delivery/window.js'
import { compileMapper } from '../../../src/mapping/mapper.js'
import { LaneSession } from '../../../src/runtime/lane-session.js'
import { storeOn } from '../../../src/store/store.js'
import { seeded, until } from '../../support/basics.js'

const pad = (number) => String(number).padStart(8, '0')
const table = {
  schema: 's',
  name: 't',
  key: ['id'],
  columns: ['id', 'n'].map((name) => ({ name, type: 'text', nullable: false })),
}
const mapper = compileMapper(
  {
    entity: { source: 's.t', operations: ['Insert', 'Update', 'Delete'] },
    source: table,
    rules: table.columns.map((column) => ({ column, inputs: [column.name], read: (row) => row[column.name] })),
    tests: [],
    key: ['id'],
  },
  table,
)

function sessionOf({ changes, write, parking, checkpoint, stop, plan, delivery, progressed = () => {} }) {
  const source = {
    async *changes([{ position }], signal) {
      for (let start = Number(position); start < changes.length; start += 7) {
        const batch = changes.slice(start, start + 7)
        yield { changes: batch, upTo: batch.at(-1).position }
      }
      await new Signal().wait(signal)
    },
  }
  return new LaneSession({
    context: { signal: new AbortController().signal },
    ...{
      lane: 'main',
      reader: 'r',
      sourceId: 's',
      source,
      target: { write },
      parking,
      checkpoint,
      stop,
      abort: stop,
      progressed,
    },
    destinations: new Map([['e', { entity: 'e', mapper, plan }]]),
    delivery: { retry: { minMs: 1, maxMs: 1 }, ...delivery },
    rateLimiter: new RateLimiter(undefined),
    stillMapped: () => true,
    entities: [],
    wasAltered: async () => false,
    tried() {},
    filtered() {},
    parked() {},
  })
}

const loadParking = (store, numbers = { last: 0 }) =>
  Parking.load(store, 'p/', 'r', { maxParked: 1000, redact: String, nextNumber: () => ++numbers.last })

function history(random, count) {
  const rows = new Map()
  const changes = Array.from({ length: count }, (_, index) => {
    const [id, other] = [String(random.below(8)), String(random.below(8))]
    const common = { table: 's.t', position: pad(index + 1) }
    const before = rows.get(id)
    const after = { id: before && !rows.has(other) && random() < 0.3 ? other : id, n: String(index + 1) }
    rows.delete(id)
    if (before && random() < 0.2) return { ...common, op: 'Delete', before }
    rows.set(after.id, after)
    return before ? { ...common, op: 'Update', before, after } : { ...common, op: 'Insert', after }
  })
  return { changes, rows }
}

const keysOf = ({ before, after }) => [before?.id, after?.id].filter(Boolean)

test.each(Array.from({ length: 150 }, (_, seed) => seed + 1))(
  'with failures, delays, key changes, parking, replay and crashes, order and checkpoint hold: seed %i',
  async (seed) => {
    const random = seeded(seed)
    const { changes, rows } = history(random, 60)
    const plan = { maxRows: random.pick([1, 1, 5]), updatesKeys: random() < 0.5 }
    const delivery = { concurrency: random.pick([1, 3, 16]), onRejected: 'park' }
    const latest = random() < 0.3
    const poisoned = new Set(changes.filter(() => random() < 0.08).map(({ position }) => position))
    const disk = storeOn(memoryDatabase())
    const numbers = { last: 0 }
    const [atTarget, landed, violations] = [new Map(), new Set(), []]
    const folded = new Set()
    let saved = pad(0)

    for (let life = 0, done = false; !done; life++) {
      expect(life).toBeLessThan(100)
      const stop = new AbortController()
      const calm = life >= 6
      let stepsLeft = calm ? Number.POSITIVE_INFINITY : 5 + random.below(120)
      /** A crash can come between any two steps, and after it nothing has any effect. */
      const step = async () => {
        for (let ticks = random.below(4); ticks > 0; ticks--) await setImmediate()
        if (--stepsLeft <= 0) stop.abort()
        stop.signal.throwIfAborted()
      }
      const store = {
        ...disk,
        write: (entries) =>
          step()
            .then(() => disk.write(entries))
            .then(step),
      }
      if (calm || random() < 0.4) {
        for (const position of poisoned) if (calm || random() < 0.5) poisoned.delete(position)
        const person = await loadParking(disk, numbers)
        if (latest) for (const { order } of person.entries()) folded.add(order)
        await person.update(
          person.entries().map(({ number }) => number),
          { state: 'held', latest },
        )
      }
      const parking = await loadParking(store, numbers)
      const busy = new Set()
      const isFinished = ({ position }) => landed.has(position) || folded.has(position)

      async function write(writes) {
        const keys = new Set(writes.flatMap(keysOf))
        for (const key of keys)
          if (busy.size === busy.add(key).size) violations.push(`two writes at once to key ${key}`)
        try {
          await step()
          if (random() < 0.1) throw unavailable('Down.', { overloaded: random() < 0.5 })
          if (writes.some(({ position }) => poisoned.has(position))) throw rejected('No.')
          for (const { position, op, before, after } of writes) {
            const change = changes[Number(position) - 1]
            const earlier = changes
              .slice(0, Number(position) - 1)
              .filter((other) => keysOf(other).some((key) => keysOf(change).includes(key)))
            if (!earlier.every(isFinished)) violations.push(`${position} overtook a change of its key`)
            if (before) atTarget.delete(before.id)
            if (after) atTarget.set(after.id, after)
            if (op !== 'Delete' || change.op === 'Delete') landed.add(position)
          }
          await step()
          if (random() < 0.05) throw unavailable('The answer was lost.')
        } finally {
          for (const key of keys) busy.delete(key)
        }
      }

      const checkpoint = { e: { table: 's.t', copyId: 'x', position: saved } }
      function progressed() {
        if (stop.signal.aborted) return
        const parked = new Set(parking.entries().map(({ order }) => order))
        const passed = changes.slice(0, Number(checkpoint.e.position))
        if (!passed.every((change) => isFinished(change) || parked.has(change.position)))
          violations.push('the checkpoint passed an unfinished change')
        if (random() < 0.2) saved = checkpoint.e.position
      }
      const running = sessionOf({
        changes,
        write,
        parking,
        checkpoint,
        stop: stop.signal,
        plan,
        delivery,
        progressed,
      }).run()
      await until(
        () => stop.signal.aborted || (checkpoint.e.position === pad(changes.length) && parking.due().length === 0),
      )
      done = calm && parking.isEmpty
      stop.abort()
      await running
    }
    expect(violations).toEqual([])
    expect(changes.filter(({ position }) => !landed.has(position) && !folded.has(position))).toEqual([])
    expect(atTarget).toEqual(rows)
  },
)

test('the hub pulls no more than its window while a write is stuck, and other keys fill the concurrency', async () => {
  let pulled = 0
  const list = Array.from({ length: 3 * WINDOW_ROWS }, (_, n) => ({
    table: 's.t',
    op: 'Insert',
    position: pad(n + 1),
    after: { id: String(n) },
  }))
  const changes = Object.assign(list, {
    slice(start, end) {
      pulled = end
      return Array.prototype.slice.call(list, start, end)
    },
  })
  const stop = new AbortController()
  let [written, under, most] = [0, 0, 0]
  async function write([{ after }]) {
    most = Math.max(most, ++under)
    await (after.id === '0' ? new Signal().wait(stop.signal) : setImmediate())
    under--
    written++
  }
  const checkpoint = { e: { table: 's.t', copyId: 'x', position: pad(0) } }
  const parking = await loadParking(storeOn(memoryDatabase()))
  const running = sessionOf({
    changes,
    write,
    parking,
    checkpoint,
    stop: stop.signal,
    plan: { maxRows: 1 },
    delivery: { concurrency: 8 },
  }).run()
  await until(() => written === pulled - 1 && pulled >= WINDOW_ROWS)
  expect([pulled < WINDOW_ROWS + 10, most, checkpoint.e.position]).toEqual([true, 8, pad(0)])
  stop.abort()
  await running
})

test('the limit halves once for each round of overload, and grows back to its ceiling', () => {
  const limit = new AdaptiveLimit(16)
  const { generation } = limit
  for (let failed = 0; failed < 16; failed++) limit.overloaded(generation)
  expect(limit.value).toBe(8)
  for (let round = 0; round < 9; round++) limit.overloaded(limit.generation)
  expect(limit.value).toBe(1)
  for (let succeeded = 0; succeeded < 200; succeeded++) limit.succeeded()
  expect(limit.value).toBe(16)
})

test('the rate limiter saves up no burst, and a pause lasts an hour at most', () => {
  let now = 1e6
  const limiter = new RateLimiter(10, () => now)
  expect([limiter.take(), limiter.take()]).toEqual([0, 100])
  now += 60_000
  expect([limiter.take(), limiter.take()]).toEqual([0, 100])
  limiter.pause(1e12)
  expect(limiter.take()).toBe(3_600_000)
})
