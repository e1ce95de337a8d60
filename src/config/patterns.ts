/** Entities that stand for many tables, such as `public.* -> main.*`, and the entity that they give each table. */
import { type Fault, type Path, parseTableId, type TableId, tableId } from '../../sdk/index.js'
import type { EntityConfig } from './schema.js'
import type { EntitySpec, Matches, PatternSpec, PipelineSpec, TableName, TargetSpec } from './setup.js'
import { withSharing } from './shared-tables.js'
import { isPattern, matchesGlob, tableName } from './table-names.js'

/** What is wrong with the way in which an entity uses `*` and `exclude`. */
export function patternErrors({ source, target, exclude }: EntityConfig, path: Path): Fault[] {
  const at = (key: string, message: string): Fault[] => [{ path: [...path, key], message }]
  if (!isPattern(source)) {
    if (isPattern(target))
      return at('target', 'A "*" here needs one in "source". For a table of that name, write { schema, table }.')
    return exclude ? at('exclude', '"exclude" needs a "source" with a "*". Remove it.') : []
  }
  const [from, to] = [tableName(source), tableName(target)]
  if (!from.schema || !from.name) return at('source', 'Write a pattern as schema.table, such as "public.*".')
  if (!to.schema || !to.name) return at('target', 'Write it as schema.table, such as "main.*".')
  if (from.name.includes('*') && !to.name.includes('*')) {
    const remedy = `Write "${to.schema}.*", or merge tables with an entity for each.`
    return at('target', `All these tables would overwrite each other's rows in one. ${remedy}`)
  }
  return []
}

const fits = (glob: TableName, { schema, name }: TableName): boolean =>
  matchesGlob(glob.schema, schema) && matchesGlob(glob.name, name)

export const matchesSource = ({ source }: PatternSpec, table: TableId): boolean =>
  fits(parseTableId(source), parseTableId(table))

/** Letter case aside, since a table that is left out by mistake does less harm than one that is sent by mistake. */
function excludes({ exclude = [] }: PatternSpec, { schema, name }: TableName): boolean {
  return exclude.some(
    (glob) =>
      matchesGlob(glob.toLowerCase(), name.toLowerCase()) ||
      (glob.includes('.') && matchesGlob(glob.toLowerCase(), `${schema}.${name}`.toLowerCase())),
  )
}

/** Whether this target writes a table of that name, or would. */
export function writesTable({ entities, patterns = [] }: TargetSpec, table: TableId): boolean {
  const lower = table.toLowerCase()
  return (
    entities.some(({ target }) => target.toLowerCase() === lower) ||
    patterns.some(({ target }) => fits(parseTableId(target.toLowerCase()), parseTableId(lower)))
  )
}

export const namedEntities = ({ entities }: Pick<TargetSpec, 'entities'>): EntitySpec[] =>
  entities.filter(({ fromPattern }) => !fromPattern)

/** The entity that the first fitting pattern gives a table, unless an entity names that table. */
export function patternEntity(spec: TargetSpec, source: TableId): EntitySpec | undefined {
  const table = parseTableId(source)
  const pattern = spec.patterns?.find((each) => matchesSource(each, source) && !excludes(each, table))
  if (!pattern || spec.entities.some((entity) => !entity.fromPattern && entity.source === source)) return undefined
  const { exclude: _exclude, ...settings } = pattern
  const from = parseTableId(pattern.source)
  // `shop_* -> shop_*` keeps the names, and doesn't put the prefix in twice.
  const fill = (part: keyof TableName): string =>
    pattern.targetName[part] === from[part] ? table[part] : pattern.targetName[part].split('*').join(table[part])
  const targetName = { schema: fill('schema'), name: fill('name') }
  const target = tableId(targetName)
  // All rows of a later table are changes since the pattern began, and the first come before the hub sees the table.
  const isLater = spec.matches?.preexisting[pattern.source]?.includes(source) === false
  return {
    ...settings,
    ...(settings.columns && { otherColumns: settings.otherColumns ?? 'match' }),
    id: `${source} -> ${target}`,
    source,
    target,
    targetName,
    snapshot: pattern.snapshot || isLater,
    fromPattern: true,
  }
}

/** The pipelines with an entity for each followed table, in its pattern's place among the entities. */
export function withMatches(
  pipelines: readonly PipelineSpec[],
  matchesOf: (pipeline: PipelineSpec, target: TargetSpec) => Matches | undefined,
): PipelineSpec[] {
  const expand = (pipeline: PipelineSpec, written: TargetSpec): TargetSpec => {
    if (!written.patterns) return written
    const target = { ...written, entities: namedEntities(written), matches: matchesOf(pipeline, written) }
    const followed = target.matches?.followed.flatMap((table) => patternEntity(target, table) ?? []) ?? []
    const place = ({ path }: EntitySpec): number => Number(path.at(-1))
    return { ...target, entities: [...target.entities, ...followed].sort((a, b) => place(a) - place(b)) }
  }
  return withSharing(
    pipelines.map((pipeline) => ({ ...pipeline, targets: pipeline.targets.map((target) => expand(pipeline, target)) })),
  )
}
