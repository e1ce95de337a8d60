import type { TableId } from '../sdk/index.js'

/** Whether `masking.columns` hides a column. A pattern names `table.column` or `schema.table.column`. */
export function maskMatcher(patterns: readonly string[]): (table: TableId, column: string) => boolean {
  const literal = (text: string): string => text.replace(/[\\^$.+?()[\]{}|]/g, '\\$&')
  const expressions = patterns.map((pattern) => new RegExp(`^${pattern.split('*').map(literal).join('.*')}$`, 'is'))
  return (table, column) => {
    const names = [`${table}.${column}`, `${table.slice(table.indexOf('.') + 1)}.${column}`]
    return expressions.some((expression) => names.some((name) => expression.test(name)))
  }
}
