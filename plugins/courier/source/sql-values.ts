import type { Column, Row, Value } from '../../../sdk/index.js'
import { compareValues, looksMasked, valueBoolean, valueText } from '../../../sdk/kit/index.js'
import { isJsonDecimal, type Json, JsonNumber, jsonText } from '../../http/json.js'
import { Problem } from './problem.js'

export function fromJson(column: Column, given: Json): Value {
  if (given === null) return null
  if (column.array && Array.isArray(given))
    return given.map((item) => fromJson({ ...column, array: column.type !== 'json' }, item))
  // The host refuses a mask in a text column. In any other it would not get that far as it was written.
  if (looksMasked(given) && column.type !== 'text')
    throw new Problem('BAD_VALUES', `"${column.name}" is a mask. Send the real value, or leave it out.`)
  const isText = typeof given === 'string' && column.type !== 'json'
  return fromText(column, isText ? given : given instanceof JsonNumber ? given.text : jsonText(given))
}

export function fromText({ name, type }: Column, text: string): Value {
  const checked = type === 'integer' || type === 'decimal' || type === 'float' || type === 'boolean'
  const fits =
    type === 'binary'
      ? /^[\w+/-]*={0,2}$/.test(text) && text.replace(/=+$/, '').length % 4 !== 1
      : !checked || (text.trim() !== '' && compareValues(type, text, text) === 0)
  if (!fits)
    throw new Problem(
      'BAD_VALUES',
      `"${name}" takes a value of the type ${type}${type === 'binary' ? ', as Base64' : ''}.`,
    )
  if (type === 'float' && /\d/.test(text) && !Number.isFinite(Number(text)))
    throw new Problem('BAD_VALUES', `"${name}" is too large for a float.`)
  if (type === 'binary') return Buffer.from(text, 'base64')
  return type === 'float' ? Number(text) : type === 'boolean' ? valueBoolean(text) === true : text
}

/** Returns a function that writes these columns of a row as a JSON object. */
export function compileRowJson(columns: readonly Column[]): (row: Row) => string {
  const fields = columns.map((column, place) => ({
    column,
    start: `${place > 0 ? ',' : ''}${JSON.stringify(column.name)}:`,
  }))
  return (row) => {
    let json = '{'
    for (const { column, start } of fields) json += start + valueJson(column, row[column.name] ?? null)
    return `${json}}`
  }
}

/** Numbers and JSON go out bare, with every digit. A mask, or whatever else SQLite let in, goes as text. */
function valueJson(column: Column, value: Value): string {
  if (value === null || typeof value === 'boolean') return String(value)
  if (Array.isArray(value)) return `[${value.map((item) => valueJson(column, item))}]`
  const text = valueText(value)
  const isNumber = column.type === 'integer' || column.type === 'decimal' || column.type === 'float'
  return (isNumber ? isJsonDecimal(text) : column.type === 'json' && isJson(text)) ? text : JSON.stringify(text)
}

function isJson(text: string): boolean {
  try {
    JSON.parse(text)
    return true
  } catch {
    return false
  }
}
