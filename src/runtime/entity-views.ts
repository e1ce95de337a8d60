import { suggest } from '../../sdk/kit/index.js'
import { entityMask } from '../common/masking.js'
import { Refusal } from '../common/refusal.js'
import type { EntitySpec } from '../config/setup.js'
import { usesTable } from '../config/table-names.js'
import { type EntityCheckpoint, readerName } from './checkpoints.js'
import type { Pipeline } from './pipeline.js'
import { type GivenKey, type KeyColumn, type KeyMatch, matchKey } from './row-keys.js'
import type { TargetLanes } from './target-lanes.js'

/** What it takes to find and show an entity's rows, wherever its lane runs. */
export interface EntityView {
  readonly target: TargetLanes
  readonly spec: EntitySpec
  readonly reader: string
  readonly checkpoint: Readonly<EntityCheckpoint> | undefined
  /** The source table, and its key. */
  readonly table: string
  readonly columns: readonly KeyColumn[]
  isMasked(column: string): boolean
  /** Set when a key is sought. */
  readonly match?: KeyMatch | undefined
}

export interface RowSelection {
  /** A source or target table. */
  readonly table?: string | undefined
  readonly key?: GivenKey | undefined
  /** The caller may not seek a masked key, since guessing would reveal it. */
  readonly hidesMasked?: boolean | undefined
}

/** All entities, or those with this source or target table. `owner` names them in the refusal. */
export function entitiesOf(entities: readonly EntitySpec[], table: string | undefined, owner: string): EntitySpec[] {
  const chosen = entities.filter((entity) => usesTable(entity, table))
  if (chosen.length > 0) return chosen
  const known = entities.flatMap(({ source, target }) => [source, target])
  const hint = table === undefined ? '' : suggest(table, known)
  throw new Refusal('NOT_FOUND', `"${owner}" has no entity for ${table ?? 'any table'}.${hint}`)
}

/** The entities of these targets that can have the selected rows. */
export async function viewsOf(
  pipeline: Pipeline,
  targets: readonly TargetLanes[],
  { table, key, hidesMasked }: RowSelection,
): Promise<EntityView[]> {
  const checkpoints = await pipeline.laneCheckpoints()
  const own = targets.flatMap(({ spec }) => spec.entities)
  const owner = (targets.length === 1 && targets[0]?.spec.name) || pipeline.spec.name
  const chosen = new Set(table === undefined ? own : entitiesOf(own, table, owner))
  const all = pipeline.spec.targets.flatMap(({ entities }) => entities)
  const views = targets.flatMap((target) =>
    target.spec.entities
      .filter((spec) => chosen.has(spec))
      .map((spec): EntityView => {
        const reader = readerName(target.spec.name, spec.lane)
        const checkpoint = checkpoints.get(reader)?.[spec.id]
        const isMasked = entityMask(target.options.maskedColumns(), spec, all)
        return { target, spec, reader, checkpoint, table: spec.source, columns: checkpoint?.key ?? [], isMasked }
      }),
  )
  if (!key) return views
  const matches = [...matchKey(key, views)].map(([view, match]) => ({ ...view, match }))
  const allowed = matches.filter(({ columns, isMasked }) => !hidesMasked || !columns.some(({ name }) => isMasked(name)))
  if (allowed.length === matches.length) return matches
  const masked = matches.find((view) => !allowed.includes(view))?.table
  throw new Refusal(
    'FORBIDDEN',
    `The key of ${masked} is masked, so only a manager may search by it. Name another table, or a sequence.`,
  )
}
