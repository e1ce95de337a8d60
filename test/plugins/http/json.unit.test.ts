import fc from 'fast-check'
import { parse } from 'lossless-json'
import { expect, test } from 'vitest'
import { JsonNumber, jsonText, parseJson } from '../../../plugins/http/json.js'

const { text } = fc.letrec((tie) => ({
  text: fc.oneof(
    { maxDepth: 4 },
    fc.constantFrom('1.10', '-0', '1e400', '12345678901234567890', '2E-3', '7', 'true', 'null', '"1:\\"2"', '"\\\\"'),
    fc.array(tie('text'), { maxLength: 4 }).map((items) => `[${items.join(', ')}]`),
    fc
      .array(fc.tuple(fc.constantFrom('a', '\\u0061', 'b', 'c:', '2', '1', '', '__proto__'), tie('text')), {
        maxLength: 4,
      })
      .map((pairs) => `{${pairs.map(([key, value]) => `"${key}" :\n${value}`)}}`),
  ),
}))

function outcome(read) {
  try {
    return jsonText(read())
  } catch {
    return 'refused'
  }
}

test.each([
  '{"a":[1,-2.5,{"toJSON":"x"}],"b":"\\"\\\\"}',
  '[1,1.10]',
  '{"n":[-0]}',
  '[1e400]',
  '[12345678901234567890]',
])('%s is written as it was read', (json) => expect(jsonText(parseJson(json))).toBe(json))

test('a large document gives the same text as a small one', () => {
  const padding = JSON.stringify('x'.repeat(2000))
  const odd = fc.constantFrom('"\\/"', '"\\u00e9"', '"\ud800"', '"\\n é"')
  const packed = text.map((json) => json.replace(/\s/g, ''))
  fc.assert(
    fc.property(fc.oneof(text, packed, odd), (json) => {
      const small = outcome(() => parseJson(`[${json}]`))
      expect(outcome(() => parseJson(`[${json},${padding}]`))).toBe(small.replace(/]$/, `,${padding}]`))
    }),
    { numRuns: 2000, seed: 1 },
  )
})

test('every number keeps its own text and place, and a duplicate key is refused, as by the exact parser', () => {
  const exact = (json) => parse(json, null, (digits) => new JsonNumber(digits))
  fc.assert(
    fc.property(text, (json) => void expect(outcome(() => parseJson(json))).toBe(outcome(() => exact(json)))),
    { numRuns: 5000, seed: 1 },
  )
})
