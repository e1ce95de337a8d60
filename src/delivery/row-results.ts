import type { Plan, RowResult, Write } from '../../sdk/index.js'
import { isRecord } from '../../sdk/kit/index.js'

/** What a target's `write` returned for each row. Unless its plan promises results, only a status counts: an older plugin may return an array by chance. */
export function checkedResults(
  writing: Promise<unknown>,
  writes: readonly Write[],
  plan: Plan | undefined,
): Promise<readonly RowResult[] | undefined> {
  return Promise.resolve(writing).then((results) => {
    if (!plan?.rowResults) {
      const status = (results as RowResult | null | undefined)?.status
      if (!Number.isInteger(status)) return undefined
      const result = { status }
      return writes.map(() => result)
    }
    if (Array.isArray(results) && results.length === writes.length && results.every(isRecord)) return results
    throw new Error('The plan has "rowResults", so write() must return { error, returned } for each change.')
  })
}
