/** What the fuzzers share. `npm test` runs one round of each, and `npm run fuzz` goes on with further seeds. */
import { createContext, Script } from 'node:vm'
import fc from 'fast-check'
import { expect, test } from 'vitest'

const SEED = Number(process.env.COURIER_FUZZ_SEED ?? 0)
const LONG_MS = Number(process.env.COURIER_FUZZ_MS ?? 0)
/** Far beyond what any case needs on a loaded machine. */
const HANG_MS = 30_000

/** `open` returns the properties, each as `[cases in a round, arbitrary, check]`. A check throws or rejects to fail. */
export function fuzzer(title, open) {
  test(title, { timeout: LONG_MS + 240_000 }, async () => {
    const properties = await open()
    const deadline = Date.now() + LONG_MS
    let [round, cases] = [0, 0]
    do {
      for (const [numRuns, arbitrary, check] of properties) {
        const property = fc.asyncProperty(arbitrary, async (input) => void (await check(input)))
        const seed = SEED * 1_000_000 + ++round
        await fc.assert(property, { numRuns, seed, timeout: HANG_MS, interruptAfterTimeLimit: 120_000 })
        cases += numRuns
      }
    } while (Date.now() < deadline)
    if (LONG_MS > 0) console.log(`Fuzzed ${cases} cases.`)
  })
}

const [CALL, context] = [new Script('call()'), createContext({})]

/**
 * Runs a parser, and returns `{ value }` or `{ refusal }`. A hang fails, and so does an error that only the runtime
 * worded, such as a TypeError: a refusal is one that somebody wrote.
 */
export function attempt(call) {
  try {
    return { value: CALL.runInContext(Object.assign(context, { call }), { timeout: HANG_MS }) }
  } catch (error) {
    expect(error.name, error.stack).not.toMatch(/^(Type|Range|Reference|URI)Error$/)
    expect(error.code).not.toBe('ERR_SCRIPT_EXECUTION_TIMEOUT')
    return { refusal: error }
  }
}

const SPECIAL = [
  ...'"\'\\/{}[]:,;=&?#%+@$. \t\n\r\b\f\v\x01\x7f\x80éÿ€\u2028\ufeff\ufffd😀',
  '\\N',
  '\\.',
  '..',
  '%2F',
  '$&',
]

/** Valid Unicode with no NUL, rich in what some syntax gives a meaning to. */
export const text = fc.oneof(
  fc.string({ unit: fc.constantFrom(...SPECIAL, 'a', 'N', '0', 'null', '{id}') }),
  fc.string(),
  fc.string({ unit: 'binary' }).map((any) => any.replaceAll('\0', '')),
)

/** The same, and now and then long enough for a parser's other path. */
export const anyLength = fc.oneof(
  { weight: 30, arbitrary: text },
  fc.tuple(text, text, fc.integer({ min: 1, max: 80_000 })).map(([start, unit, size]) => {
    return start + unit.repeat(Math.ceil(size / (unit.length || 1)))
  }),
)

/** Up to three edits of a text: each removes a few characters somewhere, and may put one of `pieces` there. */
export function edited(arbitrary, pieces = SPECIAL) {
  const edit = fc.tuple(fc.nat(), fc.nat(3), fc.constantFrom('', ...pieces))
  return fc
    .tuple(arbitrary, fc.array(edit, { minLength: 1, maxLength: 3 }))
    .map(([whole, edits]) => applyEdits(whole, edits))
}

export const applyEdits = (whole, edits) =>
  edits.reduce((result, [place, removed, added]) => {
    const at = place % (result.length + 1)
    return result.slice(0, at) + added + result.slice(at + removed)
  }, whole)

/** Reads an HTTP Source's queue as a lane does. Each call returns all the changes since the last, and confirms them. */
export function queueReader({ source }, tables) {
  let cursors = tables.map((table) => ({ reader: 'r', table, position: '0'.repeat(16) }))
  return async () => {
    const count = (await source.backlog(cursors)).reduce((sum, { rows }) => sum + rows, 0)
    const [all, stop] = [[], new AbortController()]
    if (count === 0) return all
    for await (const { changes } of source.changes(cursors, stop.signal)) if (all.push(...changes) >= count) break
    stop.abort()
    cursors = cursors.map((cursor) => ({ ...cursor, position: all.at(-1).position }))
    await source.commit(cursors)
    return all
  }
}
