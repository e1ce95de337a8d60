import type { Operation, Row } from '../../../sdk/index.js'
import { looksMasked } from '../../../sdk/kit/index.js'
import { fieldReader, isJsonObject, type Json } from '../../http/json.js'
import { placeholdersOf, WHOLE_BODY, wireName } from '../definitions/common.js'
import {
  bodyTypeOf,
  type InboundBinding,
  type InboundEndpoint,
  keyOf,
  operationOf,
  pathOf,
} from '../definitions/inbound.js'
import { type CsvRow, compileCsv } from './csv/rows.js'
import { type BindingError, Problem } from './problem.js'
import type { InboundRequest } from './request.js'
import { compileValue, type Fitted, InvalidValue } from './values.js'

export interface BoundRow {
  readonly op: Operation
  readonly row: Row
}

/** Pure. Throws a Problem that lists every invalid binding. `masks` is whether the hub masks personal data. */
export type Bind = (request: InboundRequest, masks: boolean) => BoundRow[]

/** What one row is bound from, beside its request. */
type Item = Json | CsvRow

interface BindingReader {
  readonly bound: InboundBinding
  readonly isKey: boolean
  readonly fallback: Fitted | undefined
  /** Undefined when the request doesn't carry the value. */
  read(request: InboundRequest, item: Item): Fitted | InvalidValue | null | undefined
}

const OPERATIONS = new Map<string, Operation>([
  ['insert', 'Insert'],
  ['update', 'Update'],
  ['delete', 'Delete'],
])
const MAX_ERRORS = 100
const IS_MASK = new InvalidValue('It is a mask, as a read shows in place of personal data. Send the real value.')
const MISSING = new InvalidValue('It is missing. Send it, or give the binding "required: false" or a "defaultValue".')
const IS_NULL = new InvalidValue('It is null. Send a value, or give the binding "required: false".')
const IS_EMPTY = new InvalidValue('It is empty. Fill it in, or give the binding "required: false" or a "defaultValue".')
const NO_OPERATION = new InvalidValue('It must be Insert, Update or Delete.')

/** Whether binding has failed on a value that looks like a mask, and perhaps on others. */
export const refusesMask = (error: unknown): boolean =>
  error instanceof Problem && (error.more.errors?.some(({ detail }) => detail === IS_MASK.message) ?? false)

/** `itemsOf` finds the items of a bulk request. */
export function compileBind(
  endpoint: InboundEndpoint,
  itemsOf = (request: InboundRequest): readonly Json[] => request.items,
): Bind {
  const key = keyOf(endpoint)
  const readers = endpoint.bindings.map((bound) => compileReader(bound, endpoint, key.includes(bound.name)))
  const operationReader = readers.find(({ bound }) => bound.name === endpoint.operationBinding)
  const fixedOperation = operationOf(endpoint)
  const isPatch = endpoint.httpVerb === 'PATCH'
  const readsJson = bodyTypeOf(endpoint) === 'JSON'
  const named = endpoint.bindings.filter(({ location }) => location === 'BODY').map(wireName)
  const csvRows = bodyTypeOf(endpoint) === 'CSV' ? compileCsv(endpoint) : undefined
  const needsObject = readsJson && named.some((name) => name !== WHOLE_BODY && !/^\d+(\.|$)/.test(name))

  function bindItem(
    request: InboundRequest,
    item: Item,
    masks: boolean,
    fail: (name: string, why: InvalidValue) => void,
  ): BoundRow {
    const said = operationReader?.read(request, item) ?? operationReader?.fallback
    const op = typeof said === 'string' ? OPERATIONS.get(said.trim().toLowerCase()) : fixedOperation
    // These rows carry only what the request carried, with no default or NULL put in.
    const sparse = (op === 'Update' && isPatch) || (op === 'Delete' && operationReader !== undefined)
    const row: Record<string, Fitted | null> = {}
    for (const reader of readers) {
      const { name, required } = reader.bound
      let value = reader.read(request, item)
      if (value === undefined) {
        if (sparse && !reader.isKey) continue
        value = reader.fallback ?? (required ? MISSING : null)
        // A NULL that nobody sent would make a filter hold the Delete back.
        if (value === null && op === 'Delete') continue
      } else if (value === null && required) {
        if (sparse && op === 'Delete' && !reader.isKey) continue
        value = csvRows ? IS_EMPTY : IS_NULL
      } else if (masks && looksMasked(value)) value = IS_MASK
      if (reader === operationReader && !op) value = NO_OPERATION
      if (value instanceof InvalidValue) fail(name, value)
      else row[name] = value
    }
    return { op: op ?? fixedOperation, row }
  }

  return (request, masks) => {
    const items: readonly Item[] = csvRows
      ? csvRows(request)
      : endpoint.bulk
        ? itemsOf(request)
        : [readsJson ? request.json : null]
    const errors: BindingError[] = []
    const rows: BoundRow[] = []
    for (const [index, item] of items.entries()) {
      if (needsObject && !isJsonObject(item as Json)) throw notAnObject(item as Json, endpoint.bulk ? index : undefined)
      const fail = (binding: string, why: InvalidValue): unknown =>
        errors.push({
          binding,
          ...(csvRows ? cellOf(item as CsvRow, binding) : { item: endpoint.bulk ? index : undefined }),
          detail: why.message,
        })
      rows.push(bindItem(request, item, masks, fail))
      if (errors.length >= MAX_ERRORS) break
    }
    if (errors.length === 0) return rows
    const lines = errors.map((error) => `${placeOf(error)}binding "${error.binding}": ${error.detail}`)
    throw new Problem('BAD_VALUES', lines.join(' '), { errors })
  }
}

const cellOf = (row: CsvRow, binding: string): Pick<BindingError, 'line' | 'column'> => ({
  line: row.line,
  column: row.column(binding),
})

function placeOf({ item, line, column }: BindingError): string {
  if (line !== undefined) return `line ${line}, ${column === undefined ? '' : `column ${column}, `}`
  return item === undefined ? '' : `item ${item}, `
}

function notAnObject(item: Json, index: number | undefined): Problem {
  if (index !== undefined) return new Problem('BAD_BODY', `Item ${index} is not a JSON object.`)
  const hint = Array.isArray(item) ? ' For several rows in one request, the endpoint needs "bulk: true".' : ''
  return new Problem('BAD_BODY', `The body is not a JSON object.${hint}`)
}

function compileReader(bound: InboundBinding, endpoint: InboundEndpoint, isKey: boolean): BindingReader {
  const fit = compileValue(bound)
  const { location, type, defaultValue = null } = bound
  const wire = wireName(bound)
  const fallback = defaultValue === null ? undefined : (fit(String(defaultValue), true) as Fitted)
  const reader = (read: BindingReader['read']): BindingReader => ({ bound, isKey, fallback, read })
  const keepsEmpty = (type === 'STRING' || type === 'TEXT') && location !== 'PATH'
  const fromText = (find: (request: InboundRequest) => string | InvalidValue | undefined): BindingReader =>
    reader((request) => {
      const text = find(request)
      if (typeof text !== 'string') return text
      return text === '' && !keepsEmpty ? undefined : fit(text, true)
    })

  if (location === 'PATH') {
    const place = placeholdersOf(pathOf(endpoint)).indexOf(wire)
    return fromText((request) => request.pathValues[place])
  }
  if (location === 'QUERY') return fromText((request) => request.query.get(wire))
  if (location === 'HEADER') {
    const name = wire.toLowerCase()
    return fromText((request) => request.header(name))
  }
  if (bodyTypeOf(endpoint) === 'CSV') {
    return reader((_request, row) => {
      const cell = (row as CsvRow).value(bound)
      // In a PATCH, an empty cell clears its column.
      if (cell === null) return endpoint.httpVerb === 'PATCH' ? null : (fallback ?? null)
      if (typeof cell !== 'string') return cell
      return cell === '' && !keepsEmpty ? undefined : fit(cell, true)
    })
  }
  if (bodyTypeOf(endpoint) !== 'JSON')
    return fromText((request) => (wire === WHOLE_BODY ? request.text : request.form.get(wire)))
  if (wire === WHOLE_BODY) {
    return reader((request, item) =>
      request.text.trim() === '' ? undefined : item === null ? null : fit(item as NonNullable<Json>, false),
    )
  }
  const find = fieldReader(wire)
  // In a PATCH, null in an object's place clears all that is in it.
  const dots = endpoint.httpVerb === 'PATCH' ? [...wire.matchAll(/\./g)] : []
  const parents = dots.map(({ index }) => fieldReader(wire.slice(0, index)))
  return reader((_request, item) => {
    const found = find(item as Json)
    if (found === undefined && parents.some((parent) => parent(item as Json) === null)) return null
    return found === undefined || found === null ? found : fit(found, false)
  })
}
