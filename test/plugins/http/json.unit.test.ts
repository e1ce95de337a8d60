import { expect, test } from 'vitest'
import { jsonText, parseJson } from '../../../plugins/http/json.js'

test.each([
  ['{}', '[]'],
  ['[1]', '{"0":1}'],
  ['1', '{"text":"1"}'],
  ['{"__proto__":{}}', '{ }'],
  ['1', '1.0'],
])('a key that is given as %s and as %s is refused', (first, second) => {
  expect(() => parseJson(`{"a":${first},"a":${second}}`)).toThrow('"a" is given twice')
})

test('a key that is given twice with the same value is taken once', () => {
  const value = '{"b":["{ }\\"{",{},1.10]}'
  expect(jsonText(parseJson(`{"a":${value},"a":${value}}`))).toBe(`{"a":${value}}`)
})

test.each([
  '{"a":[1,-2.5,{"toJSON":"x"}],"b":"\\"\\\\"}',
  '[1,1.10]',
  '{"n":[-0]}',
  '[1e400]',
  '[12345678901234567890]',
])('%s is written as it was read', (json) => expect(jsonText(parseJson(json))).toBe(json))

test.each(['"\\/"', '"\\u00e9"', '"\ud800"', '"\\n é"', '[1, 2]', '1.10', '{"b":1,"2":1}', '{"a":1,"a":1}'])(
  '%j gives the same text in a large document as in a small one',
  (json) => {
    const padding = JSON.stringify('x'.repeat(2000))
    expect(jsonText(parseJson(`[${json},${padding}]`))).toBe(`[${jsonText(parseJson(json))},${padding}]`)
  },
)
