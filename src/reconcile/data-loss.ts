import type { Backlog, Cursor } from '../../sdk/index.js'
import { errorMessage } from '../../sdk/kit/index.js'
import type { Loss } from '../common/consent.js'
import type { AppliedPipeline } from '../config/applied.js'
import { patternEntity } from '../config/patterns.js'
import type { PipelineSpec } from '../config/setup.js'
import type { Mapper } from '../mapping/mapper.js'
import type { EntityPlan } from '../mapping/plan.js'
import { type EntityCheckpoint, readerName } from '../runtime/checkpoints.js'
import { originsOf } from '../runtime/mapping-changes.js'
import { entityIn, hasEntity, type Pipeline } from '../runtime/pipeline.js'
import { retainedRowLosses } from '../runtime/retained-rows.js'

interface BacklogCheck {
  readonly cursor: Cursor
  describe(backlog: Backlog): Loss | undefined
}

/** By table: each new name of a column under its old one. */
export type Renames = Record<string, Record<string, string>>

interface KnownEntity {
  readonly reader: string
  readonly id: string
  readonly state: EntityCheckpoint
}

/** `sentence` gets the words for the rows, such as "3 parked rows". */
function rowLoss(count: number | undefined, kind: string, sentence: (rows: string) => string): Loss {
  const message = sentence(`${count} ${kind} row${count === 1 ? '' : 's'}`)
  return { code: 'WOULD_STRAND', message, subject: sentence(kind), rows: count }
}

const targetOf = (pipeline: string, reader: string): string => `${pipeline}/${reader.split('/')[0]}`

/** The default lane goes unnamed, since `main` would read as SQLite's schema. */
const laneOf = (pipeline: string, reader: string): string =>
  reader.endsWith('/main') ? targetOf(pipeline, reader) : `${pipeline}/${reader}`

const undelivered =
  (sentence: (rows: string) => string): BacklogCheck['describe'] =>
  ({ rows }) =>
    rowLoss(rows, 'undelivered', sentence)

/**
 * How putting `pipeline` under `next`, or removing it, would lose rows or deliver old ones after newer.
 * `before` and `after` are the tables that its configuration defines.
 */
export async function dataLossRisks(
  pipeline: Pipeline,
  next: PipelineSpec | undefined,
  before: AppliedPipeline['tables'],
  after: AppliedPipeline['tables'],
  { guessed, plans }: { readonly guessed: Renames; readonly plans: readonly EntityPlan[] },
): Promise<Loss[]> {
  const vanishing = Object.keys(before).filter((table) => !after[table])
  const { name } = pipeline.spec
  const known = await knownEntities(pipeline)
  const removed = known.filter(({ reader, id }) => !hasEntity(next, reader, id))

  const goneFrom = (table: string): string[] =>
    before[table]?.filter((column) => after[table]?.includes(column) === false) ?? []
  const removing = (columns: readonly string[], table: string): string =>
    `Removing or renaming "${columns.join('", "')}" in ${table}`
  // Parked rows stay as they were bound, so a column that is renamed or removed would lose their values.
  const narrowed = known.flatMap(({ reader, id, state }) => {
    const gone = goneFrom(state.table).filter((column) => state.mapped?.inputs.includes(column))
    return gone.length > 0 && hasEntity(next, reader, id) ? [{ reader, id, what: removing(gone, state.table) }] : []
  })
  const shrinking = Object.keys(before).filter((table) => goneFrom(table).length > 0)
  const renames = await renamesUnder(pipeline, next, before, after, 'renames')
  const unfollowed = shrinking.flatMap((table): BacklogCheck[] => {
    const gone = goneFrom(table).filter((column) => !Object.hasOwn(renames[table] ?? {}, column))
    const followed = Object.values(renames[table] ?? {})
    const mayBeRenamed = after[table]?.some((column) => !before[table]?.includes(column) && !followed.includes(column))
    const readers = known.filter(({ reader, id, state }) => state.table === table && hasEntity(next, reader, id))
    // A new entity starts at the oldest row that still waits.
    const gainsReader =
      next?.targets.flatMap(({ entities }) => entities).filter(({ source }) => source === table).length !==
      readers.length
    return (readers.length > 0 ? readers : [undefined]).flatMap((entity) => {
      // Until an entity has been prepared, any column may be wanted.
      const lost = gone.filter((column) => mayBeRenamed || (entity?.state.mapped?.inputs.includes(column) ?? true))
      const cursor = { reader: entity?.reader ?? '', table, position: entity?.state.position ?? '' }
      const waiting = entity ? `They wait for ${entity.id} in ${laneOf(name, entity.reader)}.` : `They wait in ${name}.`
      const losing = (rows: string): string => `${removing(lost, table)} would lose the values of ${rows}. ${waiting}`
      const spec = entity && entityIn(next, entity.reader, entity.id)
      const mapper = plans.find((plan) => plan.entity === spec)?.mapping?.mapper
      const guesses = Object.entries(guessed[table] ?? {})
        .filter(([old, now]) => gainsReader || !entity || !mapper || !isHarmless(entity.state, mapper, old, now))
        .map(
          ([old, now]) =>
            (rows: string) =>
              `In ${table}, "${now}" takes the place and type of "${old}", which may be a rename or a new value. The values of "${old}" in ${rows} would be delivered as "${now}". ${waiting}`,
        )
      return [...(lost.length > 0 ? [losing] : []), ...guesses].map((one) => ({ cursor, describe: undelivered(one) }))
    })
  })

  const risks: Loss[] = []
  const parked = new Map<string, { count: number; target: string }>()
  for await (const { reader, entity, discarded } of pipeline.parkedRows()) {
    const what = hasEntity(next, reader, entity)
      ? narrowed.find((other) => other.reader === reader && other.id === entity)?.what
      : `Removing ${entity} in ${laneOf(name, reader)}`
    if (what && !discarded)
      parked.set(what, { count: (parked.get(what)?.count ?? 0) + 1, target: targetOf(name, reader) })
  }
  for (const [what, { count, target }] of parked) {
    const remedy = `Replay or discard what "courier parked list ${target}" shows.`
    risks.push(rowLoss(count, 'parked', (rows) => `${what} would lose ${rows}. ${remedy}`))
  }

  const checks: BacklogCheck[] = [
    ...removed
      .filter((entity) => !isSetAside(next, entity))
      .map(({ reader, id, state: { table, position } }) => ({
        cursor: { reader, table, position },
        describe: undelivered((rows) => `Removing or moving ${id} in ${laneOf(name, reader)} would lose ${rows}.`),
      })),
    ...unfollowed,
    ...vanishing
      .filter((table) => !removed.some(({ state }) => state.table === table))
      .map((table) => ({
        cursor: { reader: '', table, position: '' },
        describe: undelivered((rows) => `Removing ${table} from ${name} would lose ${rows}.`),
      })),
    ...(next && !next.source.role.evolves ? lateArrivals(next, known) : []),
  ]
  return [...risks, ...(await lossesInBacklog(pipeline, checks)), ...(await retainedIn(pipeline, vanishing))]
}

/** A source that can't be asked gives none, and the check of its backlog then reports why. */
async function retainedIn({ source, spec }: Pipeline, removed: readonly string[]): Promise<Loss[]> {
  if (removed.length === 0) return []
  const consequence = 'Removing it deletes those, so "resync --since" would not send them. To go on, force the change.'
  return source
    .get()
    .then((open) => retainedRowLosses(open, spec.name, removed, consequence))
    .catch(() => [])
}

/** The changes that wait in a pipeline's source, which is about to be pointed at another database. */
export async function abandonedRows(pipeline: Pipeline): Promise<Loss[]> {
  const { name } = pipeline.spec
  const checks = (await knownEntities(pipeline)).map(({ reader, id, state: { table, position } }) => ({
    cursor: { reader, table, position },
    describe: undelivered(
      (rows) =>
        `Pointing the source of ${name} at another database would lose ${rows} of ${id} in ${laneOf(name, reader)}.`,
    ),
  }))
  return lossesInBacklog(pipeline, checks, `The database that ${name} has read until now`)
}

async function knownEntities(pipeline: Pipeline): Promise<KnownEntity[]> {
  return [...(await pipeline.laneCheckpoints())].flatMap(([reader, lane]) =>
    Object.entries(lane).map(([id, state]) => ({ reader, id, state })),
  )
}

async function lossesInBacklog(
  pipeline: Pipeline,
  checks: readonly BacklogCheck[],
  asked = `The source of ${pipeline.spec.name}`,
): Promise<Loss[]> {
  if (checks.length === 0) return []
  try {
    const source = await pipeline.source.get()
    const backlogs =
      (await source.backlog?.(
        checks.map(({ cursor }) => cursor),
        true,
      )) ?? []
    return backlogs.flatMap((backlog, index) => (backlog.rows && checks[index]?.describe(backlog)) || [])
  } catch (error) {
    const message = `${asked} can't say whether rows would be lost: ${errorMessage(error)}`
    // The consent is for these checks, and not for those of a wider change.
    const subject = checks.map(({ describe }) => describe({ rows: 1 })?.subject).join()
    return [{ code: 'WOULD_STRAND', message, subject }]
  }
}

/**
 * Whether a wrong guess that `now` is `old` renamed can't matter to an entity. Either its new mapping makes nothing of `now`, or it
 * makes a column from it that it made from `old`, by which a person has said that the two are one.
 */
function isHarmless(
  { mapped }: EntityCheckpoint,
  { inputs, selectors, origins }: Mapper,
  old: string,
  now: string,
): boolean {
  if (!inputs.includes(now) && !selectors.includes(now)) return true
  return Object.entries(mapped?.outputs ?? {}).some(
    ([column, output]) => originsOf(output).includes(old) && origins[column]?.includes(now),
  )
}

/** Asks the source only if a table loses a column. One that can't be opened follows none, and the check of its backlog then reports why. */
export async function renamesUnder(
  pipeline: Pipeline,
  next: PipelineSpec | undefined,
  before: AppliedPipeline['tables'],
  after: AppliedPipeline['tables'],
  which: 'renames' | 'guessedRenames',
): Promise<Renames> {
  const shrinks = Object.entries(after).some(([table, columns]) => before[table]?.some((old) => !columns.includes(old)))
  if (!next || !shrinks) return {}
  const open = await pipeline.source.get().catch(() => undefined)
  return (await open?.[which]?.(next.source.settings, next.source.resources)) ?? {}
}

/**
 * Whether the hub itself takes an entity out of its pattern, and nothing that could be delivered is lost by that: its table
 * has gone, or it never ran and is copied whole once it can.
 */
function isSetAside(next: PipelineSpec | undefined, { reader, id, state }: KnownEntity): boolean {
  if (!next?.source.role.evolves) return false
  return next.targets.some((target) => {
    const entity = patternEntity(target, state.table)
    if (entity?.id !== id || readerName(target.name, entity.lane) !== reader) return false
    const cause = target.matches?.unfollowed.find(({ source }) => source === state.table)?.cause ?? 'gone'
    return cause === 'gone' || !state.checked
  })
}

/** A new entity starts at the oldest row that its source holds, which its target table may be past already. */
function lateArrivals(next: PipelineSpec, known: readonly KnownEntity[]): BacklogCheck[] {
  return next.targets.flatMap((target) =>
    target.entities.flatMap((entity) => {
      const reader = readerName(target.name, entity.lane)
      if (known.some((other) => other.reader === reader && other.id === entity.id)) return []
      // An entity that leaves may be this one, under its target's old name.
      const writers = known.filter(
        (other) =>
          other.state.target === entity.target &&
          (other.reader.startsWith(`${target.name}/`) || !hasEntity(next, other.reader, other.id)),
      )
      if (writers.length === 0) return []
      const describe = ({ rows: count, oldest = '' }: Backlog): Loss | undefined =>
        writers.some(({ state }) => state.position >= oldest)
          ? rowLoss(
              count,
              'queued',
              (rows) =>
                `Adding ${entity.id} to ${laneOf(next.name, reader)} would deliver ${rows} after newer ones in ${entity.target}.`,
            )
          : undefined
      return [{ cursor: { reader, table: entity.source, position: '' }, describe }]
    }),
  )
}
