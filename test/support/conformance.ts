import { parse } from 'lossless-json'
import { expect } from 'vitest'

/** The suite fails by throwing, and this project's tests must each make an assertion. */
export const asTest = (test) => (name, run) => test(name, () => expect(run()).resolves.toBeUndefined())

/** A row of the fixture from JSON text, with every digit of its decimals. */
export function fixtureRow(json) {
  const row = parse(json, null, (text) => text)
  return typeof row.ratio === 'string' ? { ...row, ratio: Number(row.ratio) } : row
}
