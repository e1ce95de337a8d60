import fc from 'fast-check'
import { expect } from 'vitest'
import { jsonText, parseJson } from '../../plugins/http/json.js'
import { openInbound } from '../support/inbound.js'
import { attempt, edited, fuzzer, queueReader, text } from './fuzzer.js'

const space = fc.constantFrom('', '', '', ' ', '\n', '\t\r')
const number = fc.stringMatching(/^-?(0|[1-9]\d{0,24})(\.\d{1,20})?([eE][+-]?\d{1,3})?$/)
const escapedWhole = (value) =>
  `"${value.replace(/[\s\S]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`)}"`
const quoted = (arbitrary) =>
  fc.tuple(arbitrary, fc.nat(4)).map(([value, way]) => (way === 0 ? escapedWhole(value) : JSON.stringify(value)))
const key = quoted(
  fc.oneof(
    { weight: 5, arbitrary: fc.constantFrom('a', 'b', 'c', '0', '10', '', '__proto__', 'text', 'constructor') },
    text,
  ),
)
const { value: valid, object } = fc.letrec((tie) => ({
  value: fc
    .tuple(
      space,
      fc.oneof(
        { maxDepth: 4 },
        fc.oneof(
          number,
          quoted(text),
          fc.constantFrom('true', 'false', 'null', '1', '"\\ud800"', '"\\u0000"', '"\\/"'),
        ),
        fc.array(tie('value'), { maxLength: 4 }).map((items) => `[${items}]`),
        tie('object'),
      ),
      space,
    )
    .map((parts) => parts.join('')),
  object: fc
    .array(fc.tuple(key, space, tie('value')), { maxLength: 4 })
    .map((members) => `{${members.map(([name, gap, value]) => `${name}${gap}:${value}`)}}`),
}))
const deep = fc.tuple(valid, fc.oneof(fc.integer({ min: 58, max: 66 }), fc.constant(20_000))).map(([inner, depth]) => {
  return `{"a":${'['.repeat(depth)}${inner}${']'.repeat(depth)}}`
})
const PIECES = [...'"\\{}[]:,-+.eE01 \0\n\ufeff', 'null', '\\u', '\\ud83d', 'NaN', '/*']
const documents = (base) =>
  fc.oneof({ weight: 10, arbitrary: base }, { weight: 10, arbitrary: edited(base, PIECES) }, deep)

const TOKEN = /("(?:[^"\\]|\\.)*")(\s*:)?|-?\d[\d.eE+-]*/g

/**
 * The reference, built on JSON.parse alone. It tags each string and number and makes each key unique beforehand, so that
 * nothing is lost. A value is `s` or `n` and its text, an array, or a Map. It throws for what the hub must refuse.
 */
function reference(json) {
  JSON.parse(json)
  let keys = 0
  const tagged = json.replace(TOKEN, (token, string, colon) =>
    colon ? `"${keys++} ${string.slice(1)}:` : string ? `"s${string.slice(1)}` : `"n${token}"`,
  )
  const build = (value, depth) => {
    if (typeof value !== 'object' || value === null) return value
    if (depth > 64) throw new Error('It is too deep.')
    if (Array.isArray(value)) return value.map((item) => build(item, depth + 1))
    const members = new Map()
    for (const [unique, given] of Object.entries(value)) {
      const [name, item] = [unique.slice(unique.indexOf(' ') + 1), build(given, depth + 1)]
      if (members.has(name)) expect(item).toEqual(members.get(name))
      members.set(name, item)
    }
    return members
  }
  return build(JSON.parse(tagged), 1)
}

function expected(json) {
  try {
    return reference(json)
  } catch {
    return undefined
  }
}

function checkParser(json) {
  const { value, refusal } = attempt(() => jsonText(parseJson(json)))
  expect(refusal ? undefined : reference(value), refusal?.message).toEqual(expected(json))
}

const FIELDS = ['a', 'b', '0', 'constructor']
const ENDPOINTS = [
  { name: 'whole', bindings: [{ name: 'body', field: '$', type: 'JSON', required: false }] },
  { name: 'fields', bindings: FIELDS.map((field) => ({ name: `f${field}`, field, type: 'JSON', required: false })) },
]

fuzzer('JSON is read with every digit and key, as by a reference, or is refused', async () => {
  const inbound = await openInbound(ENDPOINTS)
  const read = queueReader(inbound, ['shop.whole', 'shop.fields'])
  const stored = (column) => (column === null ? null : reference(column))

  /** A listener may scan a body without `parseJson`, and may skip the fields that it doesn't bind. */
  async function checkListener(given) {
    // A body travels as UTF-8, and may start with a byte order mark.
    const json = given.toWellFormed().replace(/^\ufeff+/, '')
    const right = expected(json)
    for (const name of json.trim() === '' ? [] : ['whole', 'fields']) {
      const { status, text } = await inbound.send('POST', `/shop/${name}`, json)
      const rows = (await read()).map(({ after }) => after)
      if (right !== undefined && !(right instanceof Map) && status === 400) expect(rows).toEqual([])
      else if (right === undefined) expect([status, rows]).toEqual([400, []])
      else {
        expect([status, rows.length], text).toEqual([202, 1])
        if (name === 'whole') expect(stored(rows[0].body)).toEqual(right)
        else if (right instanceof Map)
          for (const field of FIELDS) expect(stored(rows[0][`f${field}`])).toEqual(right.get(field) ?? null)
      }
    }
  }
  return [
    [1500, documents(valid), checkParser],
    [150, documents(object), checkListener],
  ]
})
