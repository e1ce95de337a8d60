import type { Source, TableId } from '../../sdk/index.js'
import type { Loss } from '../common/consent.js'

/** An empty position stands where a new entity would start, which is after the retained rows. This one is before them. */
const BEFORE_ALL = '0'

/** The loss of each table's delivered rows that the source keeps for a replay. `consequence` ends each message. */
export async function retainedRowLosses(
  source: Source,
  pipeline: string,
  tables: readonly TableId[],
  consequence: string,
): Promise<Loss[]> {
  const losses: Loss[] = []
  for (const table of source.rewind ? tables : []) {
    // The undelivered rows are counted before and after, so that one which comes or goes meanwhile doesn't look retained.
    const cursors = ['', BEFORE_ALL, ''].map((position) => ({ reader: '', table, position }))
    const [before = 0, all = 0, after = 0] = (await source.backlog?.(cursors, true))?.map(({ rows }) => rows) ?? []
    const rows = all - Math.max(before, after)
    if (rows <= 0) continue
    const message = `${table} in ${pipeline} has ${rows} delivered ${rows === 1 ? 'row' : 'rows'} that "retainHours" keeps. ${consequence}`
    losses.push({ code: 'WOULD_BREAK', message, subject: `retained ${pipeline} ${table}`, rows })
  }
  return losses
}
