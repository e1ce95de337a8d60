import { hash } from 'node:crypto'
import type { Operation, Row, Value, Write } from '../../sdk/index.js'
import { valueText } from '../../sdk/kit/index.js'

/** No name holds a NUL, and the id and each value follow their length, so no two changes give the same text. */
export function idempotencyKeyOf({ id, source, table, op, after, before }: Write, sentAs: Operation): string {
  return hash('sha256', `${id.length}:${id}${source}\0${table}\0${op}${sentAs}${rowText(after)}\0\0${rowText(before)}`)
}

/** The text before a short value, by column and length. Made anew for each row, it was most of a row's garbage. */
const heads = new Map<string, string[]>()
const [LONGEST_KEPT, MOST_COLUMNS] = [40, 2000]

function headOf(name: string, length: number): string {
  if (length > LONGEST_KEPT) return `\0${name}\0${length}:`
  let byLength = heads.get(name)
  if (!byLength) {
    if (heads.size >= MOST_COLUMNS) heads.clear()
    byLength = new Array<string>(LONGEST_KEPT + 1)
    heads.set(name, byLength)
  }
  byLength[length] ??= ['\0', name, '\0', length, ':'].join('')
  return byLength[length]
}

function rowText(row: Row | undefined): string {
  let text = ''
  for (const name in row) {
    const value = row[name] ?? null
    text += typeof value === 'string' ? headOf(name, value.length) + value : `\0${name}\0${otherText(value)}`
  }
  return text
}

function otherText(value: Value): string {
  if (value === null) return 'null'
  const text = valueText(value)
  return `${value instanceof Uint8Array ? 'bytes' : typeof value}${text.length}:${text}`
}
