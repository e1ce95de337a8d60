/** Keeps a pattern from copying an excluded table that comes back under another name. It does no I/O. */
import { type Table, type TableId, tableId } from '../../../sdk/index.js'
import { matchesSource, namedEntities, patternEntity } from '../../config/patterns.js'
import type { Matches, TargetSpec } from '../../config/setup.js'

export const columnNames = (table: Table | undefined): string => String(table?.columns.map(({ name }) => name).sort())

/** Of those that have gone, one is kept for each set of columns, so that rotated tables don't pile up. */
export function excludedTables(
  target: TargetSpec,
  tables: readonly Table[],
  earlier: Matches['excluded'] = {},
): Matches['excluded'] {
  const isExcluded = (id: TableId): boolean =>
    target.patterns?.some((pattern) => pattern.exclude && matchesSource(pattern, id)) === true &&
    !patternEntity(target, id) &&
    !namedEntities(target).some(({ source }) => source === id)
  const present = new Map(tables.map((table) => [tableId(table), table]))
  const gone = new Map(
    Object.entries(earlier).flatMap(([id, columns]) => (isExcluded(id) && !present.has(id) ? [[columns, id]] : [])),
  )
  const all = [
    ...[...gone].map(([columns, id]) => [id, columns]),
    ...[...present].flatMap(([id, table]) => (isExcluded(id) ? [[id, columnNames(table)]] : [])),
  ]
  return all.length > 0 ? Object.fromEntries(all) : undefined
}

/** The excluded table that a new one may be, or be a copy of. Columns that a followed table has too prove only a rename. */
export function excludedTwin(
  table: Table,
  tables: readonly Table[],
  earlier: Matches | undefined,
  excluded: Matches['excluded'] = {},
): TableId | undefined {
  const id = tableId(table)
  if (!earlier || earlier.followed.includes(id) || earlier.excluded?.[id] !== undefined) return undefined
  const columns = columnNames(table)
  const twins = Object.keys(excluded).filter((other) => excluded[other] === columns)
  if (twins.length === 0) return undefined
  const alike = tables.filter((other) => columnNames(other) === columns).map(tableId)
  const renamed = twins.find((twin) => !alike.includes(twin))
  return renamed ?? (alike.some((other) => earlier.followed.includes(other)) ? undefined : twins[0])
}
