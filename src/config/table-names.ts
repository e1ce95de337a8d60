import type { EntityConfig } from './schema.js'

type Written = EntityConfig['source']

/** Only the short form can be a pattern, so `{ schema, table }` can name a table that has a `*` in its name. */
export const isPattern = (written: Written): boolean => typeof written === 'string' && written.includes('*')

export function tableName(written: Written): { schema: string; name: string } {
  if (typeof written !== 'string') return { schema: written.schema, name: written.table }
  const dot = written.indexOf('.')
  return { schema: written.slice(0, Math.max(dot, 0)), name: written.slice(dot + 1) }
}

/** `*` stands for any text. It doesn't backtrack, so a pattern with many stars costs no more than one with few. */
export function matchesGlob(glob: string, text: string): boolean {
  const [first = '', ...middle] = glob.split('*')
  const last = middle.pop()
  if (last === undefined) return text === glob
  if (!text.startsWith(first)) return false
  let reached = first.length
  for (const part of middle) {
    const found = text.indexOf(part, reached)
    if (found < 0) return false
    reached = found + part.length
  }
  return text.endsWith(last) && text.length - last.length >= reached
}

/** Whether an entity has `table` as its source or its target. With no table, every entity is chosen. */
export const usesTable = (
  entity: { readonly source: string; readonly target: string },
  table: string | undefined,
): boolean => table === undefined || table === entity.source || table === entity.target
