import fc from 'fast-check'
import { expect } from 'vitest'
import { openInbound } from '../support/inbound.js'
import { anyLength, fuzzer, queueReader } from './fuzzer.js'

const same = (value) => [JSON.stringify(value), value]
/** Each type's values, as `[JSON on the wire, value in the row]`. */
const TYPES = {
  TEXT: anyLength.map(same),
  NUMBER: fc.stringMatching(/^-?[1-9]\d{0,19}(\.\d{0,9}[1-9])?$/).map((digits) => [digits, digits]),
  FLOAT: fc.double({ noNaN: true, noDefaultInfinity: true }).map((value) => same(value + 0)),
  BOOLEAN: fc.boolean().map(same),
  JSON: fc.array(anyLength, { maxLength: 2 }).map((items) => [JSON.stringify(items), JSON.stringify(items)]),
  TIMESTAMP: fc
    .date({ min: new Date(0), max: new Date(4e12), noInvalidDate: true })
    .map((at) => same(at.toISOString())),
}
/** Names that an entry's own syntax or an object's prototype could be confused with. */
const NAMES = {
  TEXT: 'toString',
  NUMBER: 'length',
  FLOAT: 'x-y',
  BOOLEAN: 'constructor',
  JSON: 'Insert',
  TIMESTAMP: '_',
}
const bindings = Object.entries(NAMES).map(([type, name]) => ({
  name,
  type,
  required: false,
  ...(type === 'NUMBER' && { precision: 30, scale: 10 }),
}))
const keyed = { bulk: true, keyBindings: ['id'], bindings: [{ name: 'id' }, ...bindings] }
/** `absent` is what a binding that the request leaves out becomes. */
const ENDPOINTS = [
  { op: 'Insert', absent: null, endpoint: { name: 'numbered', httpVerb: 'POST', bulk: true, bindings } },
  { op: 'Update', absent: null, endpoint: { name: 'whole', httpVerb: 'PUT', ...keyed } },
  { op: 'Update', absent: undefined, endpoint: { name: 'partial', httpVerb: 'PATCH', ...keyed } },
  { op: 'Delete', absent: undefined, endpoint: { name: 'gone', httpVerb: 'DELETE', ...keyed } },
]

const item = fc.tuple(
  ...bindings.map(({ type }) => fc.oneof(fc.constantFrom(undefined, same(null)), TYPES[type], TYPES[type])),
)
const request = fc.record({
  route: fc.constantFrom(...ENDPOINTS),
  items: fc.array(item, { minLength: 1, maxLength: 4 }),
  times: fc.oneof({ weight: 20, arbitrary: fc.constant(1) }, fc.integer({ min: 2, max: 400 })),
})

fuzzer('rows come out of the queue as they went in, however they were grouped into entries', async () => {
  const endpoints = ENDPOINTS.map(({ endpoint }) => endpoint)
  const inbound = await openInbound(endpoints, { settings: { maxBodyKb: 65_536 } })
  const read = queueReader(
    inbound,
    endpoints.map(({ name }) => `shop.${name}`),
  )

  /** Returns the changes that the queue must then give. */
  async function send({ route: { op, absent, endpoint }, items, times }) {
    const objects = items.map((values) => {
      const members = values.flatMap((value, place) => (value ? `"${bindings[place].name}":${value[0]}` : []))
      return `{${['"id":"k"', ...members]}}`
    })
    const count = items.length * (String(objects).length > 5000 ? 1 : times)
    const all = Array.from({ length: count }, (_, place) => objects[place % items.length])
    const { json } = await inbound.send(endpoint.httpVerb, `/shop/${endpoint.name}`, count === 1 ? all[0] : `[${all}]`)
    expect(json).toHaveProperty('sequence')
    return all.map((_, index) => {
      const sequence = json.sequence - count + 1 + index
      const values = items[index % items.length].map((value, place) => [
        bindings[place].name,
        value ? value[1] : absent,
      ])
      const key = endpoint.keyBindings ? ['id', 'k'] : ['_seq', String(sequence)]
      return [
        sequence,
        `shop.${endpoint.name}`,
        op,
        new Map([key, ...values.filter(([, value]) => value !== undefined)]),
      ]
    })
  }

  async function check(requests) {
    const sent = (await Promise.all(requests.map(send))).flat().sort(([a], [b]) => a - b)
    const changes = (await read()).map(({ position, table, op, before, after }) => {
      return [Number(position), table, op, new Map(Object.entries(op === 'Delete' ? before : after))]
    })
    expect(changes).toEqual(sent)
  }
  return [[40, fc.array(request, { minLength: 1, maxLength: 8 }), check]]
})
