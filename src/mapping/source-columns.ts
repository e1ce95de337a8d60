import type { Column, Table } from '../../sdk/index.js'
import { suggest } from '../../sdk/kit/index.js'

/** By exact name, or else ignoring case. */
export function findColumn(table: Pick<Table, 'columns'>, name: string): Column | undefined {
  const lower = name.toLowerCase()
  const { columns } = table
  return columns.find((column) => column.name === name) ?? columns.find((column) => column.name.toLowerCase() === lower)
}

export function sourceColumn(source: Table, name: string): Column {
  const column = findColumn(source, name)
  if (column) return column
  const known = source.columns.map((candidate) => candidate.name)
  throw new Error(`${source.schema}.${source.name} has no column "${name}".${suggest(name, known)}`)
}

/** Column names, for a message. */
export const list = (names: readonly string[]): string => names.map((name) => `"${name}"`).join(', ')

/** Whether the source's Updates and Deletes tell what a column held before. What Deletes carry says nothing where there are none. */
export function hasBeforeImage({ deleteCarries, partialUpdates, operations }: Table, name: string): boolean {
  const onlyOverwrites = operations?.includes('Update') && !operations.includes('Delete')
  return deleteCarries?.includes(name) === true && !partialUpdates && !onlyOverwrites
}
