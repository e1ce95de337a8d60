/** Sends chosen rows of a database again, beside the stream. */
import type { Position, Row, Source, Table } from '../../sdk/index.js'
import { hideMasked } from '../common/masking.js'
import { createJob, type Job, type PreparedEntity } from '../delivery/job.js'
import { failureOf } from '../mapping/computed.js'
import { beginRow, isBreakDue, takeBreak } from '../mapping/expression/budget.js'
import { compileFilter } from '../mapping/filter.js'
import type { EntityCheckpoint, ResendRequest } from './checkpoints.js'
import type { LaneStream } from './lane-stream.js'
import { keyColumnsOf, matchKey } from './row-keys.js'

export interface RowChoice {
  /** Set if one key is chosen. */
  readonly key: Row | undefined
  /** Undefined if the row lacks a column that decides it. It throws if an expression fails on the row. */
  holds(row: Row): boolean | undefined
}

/** Throws a message for people if the choice doesn't fit the table. */
export function compileChoice({ key, where = '' }: Pick<ResendRequest, 'key' | 'where'>, table: Table): RowChoice {
  if (key) {
    const [match] = matchKey(key, [{ table: `${table.schema}.${table.name}`, columns: keyColumnsOf(table) }]).values()
    return { key: match?.row, holds: (after) => match?.touches({ after }) }
  }
  const test = compileFilter(where, table)
  if (test.readsChange)
    throw new Error("It selects stored rows and not changes, so it can't read an operation or a before-image.")
  return {
    key: undefined,
    holds(row) {
      beginRow()
      return test.holds(row)
    },
  }
}

export interface ResendOptions {
  readonly source: Source
  readonly reader: string
  readonly idPrefix: string
  readonly entity: EntityCheckpoint
  readonly destination: PreparedEntity
  readonly choice: RowChoice
  readonly stream: Pick<LaneStream, 'onJob' | 'whileQuiet'>
  readonly signal: AbortSignal
  isMasked(column: string): boolean
  schedule(job: Job): void
  /** Returns once the stream has delivered all up to here. It throws if the table has changed. */
  passed(position: Position): Promise<void>
  /** Gets the rows that were sent, and those that the entity's filter leaves out. */
  counted(sent: number, filtered: number): void
}

/**
 * Each row is sent while the stream is held, once the stream has passed the moment at which the row was read. If the stream has
 * changed the row meanwhile, its newest state goes instead. So the target never sees an older state after a newer one.
 */
export async function resendRows(options: ResendOptions): Promise<void> {
  const { source, reader, entity, destination, choice, stream, signal, passed } = options
  const { sourceKey } = destination.mapper
  /** By key: the state in which the stream has left the row, or null if there is nothing to send. */
  const newest = new Map<string | undefined, Row | null>()
  const isChosen = (row: Row): boolean => {
    try {
      return choice.holds(row) !== false
    } catch {
      return false
    }
  }
  stream.onJob = ({ destination: own, change: { before, after, superseded } }) => {
    if (own !== destination) return
    if (before) newest.set(sourceKey(before), null)
    if (after) newest.set(sourceKey(after), !superseded && isChosen(after) ? after : null)
  }
  try {
    // It waits for the transactions that the stream has given and that a query would not see yet.
    await source.anchor(reader, entity.table, signal)
    for await (const page of source.snapshot?.(entity.table, undefined, signal, choice.key) ?? []) {
      const chosen: Row[] = []
      for (const row of page.rows) {
        if (isBreakDue()) await takeBreak()
        try {
          if (choice.holds(row)) chosen.push(row)
        } catch (error) {
          throw new Error(hideMasked(failureOf('"where"', error), [{ after: row }], options.isMasked))
        }
      }
      signal.throwIfAborted()
      if (chosen.length === 0) continue
      await passed(page.asOf ?? (await source.anchor(reader, entity.table, signal)))
      await stream.whileQuiet(async () => {
        const rows = chosen
          .map((row) => (newest.has(sourceKey(row)) ? newest.get(sourceKey(row)) : row))
          .filter((row) => row !== null && row !== undefined)
        const jobs = rows.flatMap((after) => {
          const change = { table: entity.table, op: 'Insert', position: '', after } as const
          return createJob(destination, change, options.idPrefix + sourceKey(after), entity.position) ?? []
        })
        for (const job of jobs) options.schedule(job)
        options.counted(jobs.length, rows.length - jobs.length)
      }, signal)
    }
    await stream.whileQuiet(async () => {}, signal)
  } finally {
    stream.onJob = undefined
  }
}
