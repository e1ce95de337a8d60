import { type Table, tableId } from '../../../sdk/index.js'
import { errorMessage, redactor } from '../../../sdk/kit/index.js'
import { withMatches } from '../../config/patterns.js'
import type { Matches, PipelineSpec, Setup, TargetSpec } from '../../config/setup.js'
import { otherWriters } from '../../config/shared-tables.js'
import { discoverWithin } from '../inspect.js'
import type { HistoryOf } from './history.js'
import { clashNote } from './notes.js'
import { needsTargetTables, select, selectBlind } from './select.js'

interface Found {
  readonly matches: Matches
  readonly started: ReadonlySet<string>
}

const keyOf = (pipeline: PipelineSpec, target: TargetSpec): string => `${pipeline.name}/${target.name}`

/** The setup with its patterns matched against the tables that there are now. It changes nothing. */
export async function matchPatterns(setup: Setup, historyOf: HistoryOf, timeoutMs: number): Promise<Setup> {
  const all = await Promise.all(setup.pipelines.map((pipeline) => matchPipeline(pipeline, setup, historyOf, timeoutMs)))
  const found = new Map(all.flat())
  if (found.size === 0) return setup
  const pipelines = withMatches(setup.pipelines, (pipeline, target) => found.get(keyOf(pipeline, target))?.matches)

  // Only now is it known who else writes each table.
  const others = otherWriters(pipelines)
  const withoutClashes = (pipeline: PipelineSpec, target: TargetSpec): Matches => {
    const { matches, started } = found.get(keyOf(pipeline, target)) as Found
    const clashes = target.entities
      .filter(({ id, fromPattern }) => fromPattern && !started.has(id))
      .flatMap((entity) => clashNote(entity, target, others.get(entity) ?? []) ?? [])
    return {
      ...matches,
      followed: matches.followed.filter((table) => !clashes.some(({ source }) => source === table)),
      unfollowed: [...matches.unfollowed, ...clashes].sort((a, b) => (a.source < b.source ? -1 : 1)),
    }
  }
  return { ...setup, pipelines: withMatches(pipelines, withoutClashes) }
}

async function matchPipeline(
  pipeline: PipelineSpec,
  { secrets, masking }: Setup,
  historyOf: HistoryOf,
  timeoutMs: number,
): Promise<[string, Found][]> {
  const targets = pipeline.targets.filter(({ patterns }) => patterns)
  if (targets.length === 0) return []
  const tables: Table[] | string = await discoverWithin(pipeline.source, timeoutMs).catch((error) =>
    redactor(secrets)(errorMessage(error)),
  )
  const matching = targets.map(async (target): Promise<[string, Found]> => {
    const history = await historyOf(pipeline, target)
    const selection = { pipeline, target, history, masks: masking.columns }
    const done = (matches: Matches): [string, Found] => [keyOf(pipeline, target), { matches, started: history.started }]
    if (typeof tables === 'string') return done(selectBlind(selection, tables))
    // A file that is away for a moment lists no tables either, and forgetting them all could not be undone.
    if (tables.length === 0 && pipeline.source.role.evolves && history.started.size > 0)
      return done(selectBlind(selection, 'It has none at all, or is not there.'))
    const targetTables = needsTargetTables(selection, tables)
      ? await discoverWithin(target, timeoutMs).catch(() => undefined)
      : undefined
    const present = new Set(tables.map(tableId))
    const parked = history.entities.every(({ source }) => present.has(source))
      ? new Set<string>()
      : await history.parked()
    return done(select(selection, tables, targetTables, parked))
  })
  return Promise.all(matching)
}

/** The matches without the unfollowed tables that `forgets` picks, so that the next matching checks those again. */
export function lessUnfollowed(
  matches: Matches | undefined,
  forgets: (table: Matches['unfollowed'][number]) => boolean,
): Matches | undefined {
  return matches && { ...matches, unfollowed: matches.unfollowed.filter((table) => !forgets(table)) }
}
