import { hash } from 'node:crypto'
import type { Operation, Value, Write } from '../../../sdk/index.js'
import { valueText } from '../../../sdk/kit/index.js'

/** Every part is preceded by its length or kind, so no two changes give the same text. */
export function idempotencyKeyOf({ id, source, table, op, after, before }: Write, route: Operation): string {
  let text = `${id.length}:${id}${source.length}:${source}${table.length}:${table}${op}>${route}`
  for (const row of [after, before]) {
    text += '|'
    for (const name in row) text += `${name.length}:${name}${encodeValue(row[name] ?? null)}`
  }
  return hash('sha256', text)
}

function encodeValue(value: Value): string {
  if (value === null) return 'null;'
  const text = valueText(value)
  return `${value instanceof Uint8Array ? 'bytes' : typeof value}${text.length}:${text}`
}
