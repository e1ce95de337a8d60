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
