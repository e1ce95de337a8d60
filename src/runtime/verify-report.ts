import type { Row } from '../../sdk/index.js'
import { MASK, valueText } from '../../sdk/kit/index.js'
import type { Difference } from '../delivery/comparison.js'
import type { Divergence } from './checkpoints.js'

/** What a comparison found in one entity. */
export interface VerifyReport extends Readonly<Record<Difference, Found>> {
  /** That of its request. */
  readonly id: string
  /** How many of the source's rows were read. */
  rows: number
  /** How many rows were left out of `differing`, since the target has a higher `version` of them. */
  newer: number
  /** How many of `differing` stand for several source rows each, whose keys are one in the target. No repair helps those. */
  merged?: number
  /** The kinds of difference that were not looked for, each with the reason. */
  readonly notChecked: Partial<Record<Difference, string>>
  /** Why it was not finished, or why nothing was pruned. */
  error?: string
  /** The entity is of a kind that can't be compared at all. `error` says why. */
  unverifiable?: true
}

export interface Found {
  count: number
  /** How many of them the hub has written or deleted. */
  repaired: number
  /** The first `MAX_KEYS`, under the target's column names. */
  readonly keys: Record<string, string | null>[]
}

export const MAX_KEYS = 1000

export function emptyReport(id: string, notChecked: VerifyReport['notChecked']): VerifyReport {
  const none = (): Found => ({ count: 0, repaired: 0, keys: [] })
  return { id, rows: 0, newer: 0, missing: none(), differing: none(), extra: none(), notChecked }
}

export function shownKey(row: Row, key: readonly string[], isMasked: (name: string) => boolean): Found['keys'][number] {
  return Object.fromEntries(
    key.map((name) => {
      const value = row[name] ?? null
      return [name, value === null ? null : isMasked(name) ? MASK : valueText(value)]
    }),
  )
}

const mergedKeys = (count: number): string =>
  `the target has ${count === 1 ? '1 row that stands' : `${count} rows that each stand`} for several source rows, whose keys are one value there`

const KEEP_KEYS_APART =
  '"courier verify" lists those keys. First change or delete such rows at the source, or give the target a key that tells them apart.'

/** The differences that are left. `causes` are what set off the comparison, if no person did. */
export function divergencesIn(report: VerifyReport, causes: readonly string[], deletesExtra: boolean): Divergence[] {
  const left = (kind: Difference): number => report[kind].count - report[kind].repaired
  const rows = (count: number): string => `${count} ${count === 1 ? 'row' : 'rows'}`
  const after = causes.length > 0 ? `${causes.join(', ')}, and ` : ''
  const { merged = 0 } = report
  const wrong = left('missing') + left('differing') - merged
  const divergences: Divergence[] = []
  if (wrong > 0) divergences.push({ cause: `the target lacks or differs in ${rows(wrong)}`, remedy: 'repair' })
  if (merged > 0) divergences.push({ cause: mergedKeys(merged), remedy: 'repair', advice: KEEP_KEYS_APART })
  if (left('extra') > 0) {
    const cause = `${after}the target has ${rows(left('extra'))} that the source no longer has`
    divergences.push({ cause, remedy: deletesExtra ? 'repair' : 'prune' })
  }
  // The source's row may have been rewritten, or made again with a lower version. Or the target's may really be newer.
  if (report.newer > 0 && causes.length > 0)
    divergences.push({
      cause: `${after}the target keeps ${rows(report.newer)} with a higher version than the source's`,
      remedy: 'accept',
    })
  return divergences
}
