import { setTimeout } from 'node:timers/promises'
import { Refusal } from '../../common/refusal.js'
import { usesTable } from '../../config/table-names.js'
import type { PipelineStatus } from '../../runtime/status.js'
import type { VerifyReport } from '../../runtime/verify-report.js'
import type { Verification } from '../verify-routes.js'
import { agentPath, type Connection } from './connection.js'

/** One entity's report. `agent` is `PIPELINE/TARGET`. */
export type VerifyResult = Omit<VerifyReport, 'id'> &
  Pick<Verification, 'source' | 'target'> & { readonly agent: string }

export interface VerifyOptions {
  /** Only the entities with this source or target table. */
  readonly table?: string | undefined
  /** Write the rows that are missing or differ. */
  readonly repair?: boolean | undefined
  /**
   * Also delete the rows that only the target has. A function first gets the reports that have such rows, and no more rows
   * are deleted than those count. If it returns false, nothing is changed.
   */
  readonly prune?: boolean | ((found: readonly VerifyResult[]) => boolean | Promise<boolean>) | undefined
  /** Called every so often with the entities that are not done yet. */
  onProgress?(agent: string, open: readonly Verification[], total: number): void
  /** Called for a target that is left out because it is not a database. */
  onSkipped?(reason: string): void
}

/** A client stops waiting for a lane that has been failing or paused for this long. */
export const PATIENCE_MS = 10_000

/** Compares one target, or each database target of a pipeline, and waits for the reports. */
export async function verify(
  admin: Connection,
  pipeline: string,
  target: string | undefined,
  options: VerifyOptions,
): Promise<VerifyResult[]> {
  const { table, repair, prune } = options
  if (prune && !repair) throw new Refusal('BAD_REQUEST', '"prune" needs "repair".')
  const targets = target === undefined ? await targetsOf(admin, pipeline, table) : [target]
  const results: VerifyResult[] = []
  for (const name of targets) {
    const compare: Compare = (request) => compared(admin, pipeline, name, request, options)
    const own = await (prune ? pruned(compare, prune) : compare({ repair })).catch((error) => {
      // A pipeline may have other targets beside its databases.
      if (targets.length === 1 || !/is not a database/.test(error.message)) throw error
      options.onSkipped?.(error.message)
      return []
    })
    results.push(...own)
  }
  if (results.length === 0) throw new Refusal('CONFLICT', `"${pipeline}" has no database target to verify.`)
  return results
}

async function targetsOf(admin: Connection, pipeline: string, table: string | undefined): Promise<string[]> {
  const { entities } = await admin.call<PipelineStatus>('GET', agentPath(pipeline))
  const chosen = entities.filter((entity) => usesTable(entity, table))
  if (chosen.length === 0) throw new Refusal('NOT_FOUND', `"${pipeline}" has no entity for ${table ?? 'any table'}.`)
  return [...new Set(chosen.map(({ agent }) => agent))]
}

type Compare = (request: { repair?: boolean | undefined; prune?: Record<string, number> }) => Promise<VerifyResult[]>

/** The second comparison may delete no more rows than the first has shown. */
async function pruned(compare: Compare, agrees: NonNullable<VerifyOptions['prune']>): Promise<VerifyResult[]> {
  const first = await compare({})
  if (first.every(({ missing, differing, extra }) => missing.count + differing.count + extra.count === 0)) return first
  const extra = first.filter((result) => result.extra.count > 0)
  if (extra.length > 0 && typeof agrees === 'function' && !(await agrees(extra)))
    throw new Error('Nothing was deleted.')
  return compare({
    repair: true,
    prune: Object.fromEntries(extra.map((result) => [result.target, result.extra.count])),
  })
}

async function compared(
  admin: Connection,
  pipeline: string,
  name: string,
  request: Parameters<Compare>[0],
  { table, onProgress }: VerifyOptions,
): Promise<VerifyResult[]> {
  const [agent, path] = [`${pipeline}/${name}`, `${agentPath(pipeline, name)}/verify`]
  const { id } = await admin.call<{ id: string }>('POST', path, { ...request, table })
  let wellAt = Date.now()
  for (let waitMs = 10; ; waitMs = Math.min(1.5 * waitMs, 250)) {
    await setTimeout(waitMs)
    const all = (await admin.call<Verification[]>('GET', path)).filter((entity) => usesTable(entity, table))
    const open = all.filter(({ pending, report }) => pending === id || report?.id !== id)
    onProgress?.(agent, open, all.length)
    if (open.length === 0) {
      return all.map(({ source, target, report }) => {
        const { id: _id, ...found } = report as VerifyReport
        return { agent, source, target, ...found }
      })
    }
    const other = open.find(({ pending }) => pending !== id)
    const stuck = open.find(({ state }) => state === 'error' || state === 'paused')
    if (!other && !stuck) wellAt = Date.now()
    if (Date.now() - wellAt > PATIENCE_MS) {
      const cause = other ? 'another command has taken its place.' : (stuck?.error ?? 'its target is paused.')
      throw new Refusal('CONFLICT', `${(other ?? stuck)?.target} can't be verified now: ${cause}`)
    }
  }
}
