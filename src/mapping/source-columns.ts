import { type Column, type Table, tableId } from '../../sdk/index.js'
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
  throw new Error(`${tableId(source)} has no column "${name}".${suggest(name, known)}`)
}

/** Whether a target computes this column itself. */
export const isGenerated = ({ generated = [] }: Table, name: string): boolean =>
  generated.some((column) => column.toLowerCase() === name.toLowerCase())

/** Column names, for a message. */
export const list = (names: readonly string[]): string => names.map((name) => `"${name}"`).join(', ')

/** Whether the source's Updates and Deletes tell what a column held before. What Deletes carry says nothing where there are none. */
export function hasBeforeImage({ deleteCarries, partialUpdates, operations }: Table, name: string): boolean {
  const onlyOverwrites = operations?.includes('Update') && !operations.includes('Delete')
  return deleteCarries?.includes(name) === true && !partialUpdates && !onlyOverwrites
}
