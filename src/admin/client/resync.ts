import { setTimeout } from 'node:timers/promises'
import { Refusal } from '../../common/refusal.js'
import type { ResendProgress } from '../../runtime/send-again.js'
import { agentPath, type Connection } from './connection.js'
import { keyAsText, type RowKey } from './parked.js'
import { PATIENCE_MS } from './verify.js'

/** With none of `key`, `where` and `since`, whole tables are copied again. */
export interface ResyncOptions {
  /** Only the entities with this source or target table. */
  readonly table?: string | undefined
  /** Only this row of a database. */
  readonly key?: RowKey | undefined
  /** Only the rows of a database for which this expression is true. */
  readonly where?: string | undefined
  /** Replay what an HTTP Source has accepted since then: a date, a time with its zone, or a duration such as `2h`. */
  readonly since?: Date | string | undefined
  /** A `verify` with `prune` is to follow, so refuse what that would. */
  readonly prunes?: boolean | undefined
}

export interface ResyncResult extends Partial<Pick<ResendProgress, 'rows' | 'filtered' | 'parked'>> {
  readonly entities: number
  /** With `since`: the source tables that are replayed, which include those that share records with the one named. */
  readonly tables?: readonly string[]
}

/** With `key` or `where`, it returns once the rows have been delivered or parked. Otherwise it returns once the work has begun. */
export async function resync(
  admin: Connection,
  pipeline: string,
  target: string,
  options: ResyncOptions,
): Promise<ResyncResult> {
  const path = `${agentPath(pipeline, target)}/resync`
  const { id, ...started } = await admin.call<ResyncResult & { id?: string }>('POST', path, {
    ...options,
    key: keyAsText(options.key),
  })
  if (id === undefined) return started
  for (let [waitMs, wellAt] = [10, Date.now()]; ; waitMs = Math.min(1.5 * waitMs, 250)) {
    await setTimeout(waitMs)
    const { done, error, waitsFor, ...counts } = await admin.call<ResendProgress>('GET', `${path}/${id}`)
    if (done && error !== undefined)
      throw new Refusal('CONFLICT', `The resync stopped after ${counts.rows} of the rows: ${error}`)
    if (done) return { ...started, ...counts }
    if (waitsFor === undefined) wellAt = Date.now()
    if (Date.now() - wellAt > PATIENCE_MS)
      throw new Refusal('CONFLICT', `The rows are not sent yet, and will be as soon as the lane runs: ${waitsFor}`)
  }
}
