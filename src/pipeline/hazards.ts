import type { Backlog, Cursor, TableId } from '../../sdk/index.js'
import { errorMessage } from '../../sdk/kit/index.js'
import type { PipelineSpec } from '../config/setup.js'
import { type EntityCheckpoint, readerName } from './checkpoints.js'
import { hasEntity, type Pipeline } from './pipeline.js'

interface Question {
  readonly cursor: Cursor
  judge(backlog: Backlog): string | undefined
}

const rows = (count: number, kind: string): string => `${count} ${kind} row${count === 1 ? '' : 's'}`

/**
 * How putting `pipeline` under `next`, or removing it, would strand rows or deliver old ones after newer.
 * `vanishing` are the source tables that the change takes away.
 */
export async function hazardsOf(
  pipeline: Pipeline,
  next: PipelineSpec | undefined,
  vanishing: readonly TableId[],
): Promise<string[]> {
  const { name } = pipeline.spec
  const lanes = new Map(pipeline.checkpoints.saved)
  for (const lane of pipeline.targets.flatMap((target) => target.lanes)) lanes.set(lane.options.reader, lane.checkpoint)
  const known = [...lanes].flatMap(([reader, lane]) =>
    Object.entries(lane).map(([id, state]) => ({ reader, id, state })),
  )
  const removed = known.filter(({ reader, id }) => !hasEntity(next, reader, id))

  const hazards: string[] = []
  const parked = new Map<string, number>()
  for await (const { reader, entity } of pipeline.parkedRows()) {
    const place = `${entity} in ${name}/${reader}`
    if (!hasEntity(next, reader, entity)) parked.set(place, (parked.get(place) ?? 0) + 1)
  }
  for (const [place, count] of parked) hazards.push(`Removing ${place} would strand ${rows(count, 'parked')}.`)

  const questions: Question[] = [
    ...removed.map(({ reader, id, state: { table, position } }) => ({
      cursor: { reader, table, position },
      judge: (backlog: Backlog) =>
        `Removing or moving ${id} in ${name}/${reader} would strand ${rows(backlog.rows, 'undelivered')}.`,
    })),
    ...vanishing
      .filter((table) => !removed.some(({ state }) => state.table === table))
      .map((table) => ({
        cursor: { reader: '', table, position: '' },
        judge: (backlog: Backlog) =>
          `Removing ${table} from ${name} would strand ${rows(backlog.rows, 'undelivered')}.`,
      })),
    ...(next && !next.source.role.evolves ? lateArrivals(next, known) : []),
  ]
  if (questions.length === 0) return hazards
  try {
    const source = await pipeline.source.get()
    const backlogs = (await source.backlog?.(questions.map(({ cursor }) => cursor))) ?? []
    return [
      ...hazards,
      ...backlogs.flatMap((backlog, index) => (backlog.rows > 0 && questions[index]?.judge(backlog)) || []),
    ]
  } catch (error) {
    return [...hazards, `The source of ${name} can't say whether rows would be stranded: ${errorMessage(error)}`]
  }
}

/** A new entity starts at the oldest row that its source holds, which its target table may be past already. */
function lateArrivals(
  next: PipelineSpec,
  known: readonly { reader: string; id: string; state: EntityCheckpoint }[],
): Question[] {
  return next.targets.flatMap((target) =>
    target.entities.flatMap((entity) => {
      const reader = readerName(target.name, entity.lane)
      if (known.some((other) => other.reader === reader && other.id === entity.id)) return []
      const writers = known.filter(
        (other) => other.reader.startsWith(`${target.name}/`) && other.state.target === entity.target,
      )
      if (writers.length === 0) return []
      const judge = ({ rows: count, oldest = '' }: Backlog): string | undefined =>
        writers.some(({ state }) => state.position >= oldest)
          ? `Adding ${entity.id} to ${next.name}/${reader} would deliver ${rows(count, 'queued')} after newer ones in ${entity.target}.`
          : undefined
      return [{ cursor: { reader, table: entity.source, position: '' }, judge }]
    }),
  )
}
