import { columnValue, type Operation, type Row, type Value, type Write } from '../../../sdk/index.js'
import { headerValue } from '../../http/headers.js'
import { idempotencyKeyOf } from '../../http/idempotency.js'
import { isArrayStep, jsonLayout } from '../../http/json-layout.js'
import { compileUrl, fillTemplate, type Placeholder, type UrlPlaceholder } from '../../http/templates.js'
import { plainTemplate, WHOLE_BODY, wireName } from '../definitions/common.js'
import type { OutboundBinding, OutboundEndpoint } from '../definitions/outbound.js'
import {
  idBindingOf,
  OPERATION_PLACEHOLDER,
  type RequestShape,
  remoteIdOf,
  requestShapeOf,
} from '../definitions/request-shape.js'
import { pairsOf } from './pairs.js'
import { invalidValue, wellFormedText, wireJson } from './values.js'

/** A change as a request, before the credential and the signature are added. */
export interface Rendered {
  readonly operation: Operation
  readonly shape: RequestShape
  /** After the base URL, with its query. */
  readonly path: string
  /** The endpoint's own headers: names and values in turn. */
  readonly headers: readonly string[]
  /** The line before it in an NDJSON batch. */
  readonly action: string | undefined
  readonly body: string | undefined
  readonly idempotencyKey: string
  /** What names its record: the assigned id, or else our key. */
  readonly id: string | undefined
  /** Filled in by `bytesOf`. */
  bytes: number | undefined
}

/** Pure. Throws `rejected` for a row that can't be rendered. */
export type Render = (write: Write) => Rendered

/** Undefined leaves the binding out. */
type Read = (write: Write) => Value | undefined

/** The binding that the API's id fills. Its value is not the row's own. */
type Binding = OutboundBinding & { readonly assigned?: boolean }

/** Renders changes in the request shape of `operation`, which after a 409 or 404 is not their own. */
export function compileRender(written: OutboundEndpoint, operation: Operation): Render {
  const ownId = idBindingOf(written)
  const id: Binding | undefined =
    ownId && remoteIdOf(written) && operation !== 'Insert' ? { ...ownId, assigned: true } : ownId
  const endpoint = { ...written, bindings: written.bindings.map((bound) => (bound === ownId && id) || bound) }
  const shape = requestShapeOf(endpoint, operation)
  const url = compilePath(endpoint, shape, operation)
  const headers = compileHeaders(endpoint, shape, operation)
  const action = shape.batch?.action && compileAction(shape.batch.action, endpoint, operation)
  const body = compileBody(endpoint, shape, operation)
  const idText = id && compileText(id)
  return (write) => {
    const idempotencyKey = idempotencyKeyOf(write, operation)
    return {
      operation,
      shape,
      path: url(write),
      headers: headers(write),
      action: action?.(write),
      body: body(write, idempotencyKey),
      idempotencyKey,
      id: idText?.(write),
      bytes: undefined,
    }
  }
}

/** A copy of the id binding in the BODY holds our own key. */
const takesAssignedId = ({ assigned, location }: Binding): boolean => assigned === true && location === 'PATH'

/** An id such as `cus_1` goes as text, whatever the type of our key. */
const typedFor = (bound: Binding, value: Value): Binding =>
  takesAssignedId(bound) && !(typeof value === 'string' && /^[1-9]\d*$/.test(value))
    ? { ...bound, type: 'STRING' }
    : bound

/** `absent` is what an optional binding reads as when nothing supplies it. */
function compileRead(bound: Binding, absent: null | undefined = undefined): Read {
  const { name, location, required, defaultValue = null } = bound
  const addresses = location === 'PATH' || location === 'QUERY'
  if (takesAssignedId(bound)) {
    return ({ assignedId }) => {
      if (assignedId) return assignedId
      throw invalidValue(bound, 'the row has no assigned id.')
    }
  }
  return ({ op, before, after, partial }) => {
    const row: Row = (op === 'Delete' ? before : after) ?? {}
    const carried = columnValue(row, name)
    if (carried !== undefined && carried !== null) return carried
    const nothing = carried === undefined ? absent : null
    if (op === 'Delete' && !addresses) return nothing
    if (carried === undefined && partial && location === 'BODY') return undefined
    if (carried === undefined && defaultValue !== null) return defaultValue
    if (carried === undefined && partial && location !== 'PATH') return undefined
    if (required)
      throw invalidValue(bound, `it is required, and the row has ${carried === null ? 'NULL' : 'no value'} for it.`)
    return nothing
  }
}

/** Reads a binding for a body. A form has no null, so there only an explicit `sendNull` sends an empty value. */
function compileBodyRead(
  bound: Binding,
  { whenAbsent }: OutboundEndpoint,
  { bodyType, omitsAbsent }: RequestShape,
  operation: Operation,
): Read {
  const [isJson, { whenNull }] = [bodyType === 'JSON', bound]
  const read = compileRead(bound, (isJson ? !omitsAbsent : whenAbsent === 'sendNull') ? null : undefined)
  const sendsNull = whenNull
    ? whenNull !== 'omit' && (whenNull !== 'omitOnInsert' || operation !== 'Insert')
    : isJson || whenAbsent === 'sendNull'
  return sendsNull ? read : (write) => read(write) ?? undefined
}

/** A binding's text, or undefined where it has no value. */
function compileText(bound: Binding): (write: Write) => string | undefined {
  const read = compileRead(bound)
  return (write) => {
    const value = read(write)
    return value === undefined || value === null ? undefined : wellFormedText(typedFor(bound, value), value)
  }
}

/** Splits a template into its own text and the bindings that it names. */
function splitTemplate(
  template: string,
  { bindings }: OutboundEndpoint,
  operation: Operation,
): (string | OutboundBinding)[] {
  return plainTemplate(template)
    .split(/(\{[^{}]*\})/)
    .map(
      (part) =>
        bindings.find(({ name }) => part === `{${name}}`) ?? (part === `{${OPERATION_PLACEHOLDER}}` ? operation : part),
    )
}

function urlPlaceholder(bound: OutboundBinding): UrlPlaceholder<Write> {
  const text = compileText(bound)
  return {
    read(write) {
      const value = text(write)
      return value && encodeURIComponent(value)
    },
    unsafeInPath: () => invalidValue(bound, 'a path value can\'t be absent, empty, "." or "..".'),
  }
}

/** The `name=value` pairs of a query or a form. A binding that reads as undefined has none. */
function compilePairs(bindings: readonly Binding[], readerOf: (bound: Binding) => Read): (write: Write) => string[] {
  const fields = bindings.map((bound) => ({ bound, read: readerOf(bound) }))
  return (write) =>
    fields.flatMap(({ bound, read }) => {
      const value = read(write)
      return value === undefined ? [] : pairsOf(typedFor(bound, value), value)
    })
}

function compileQueryRead(bound: Binding): Read {
  const read = compileRead(bound)
  return (write) => read(write) ?? undefined
}

/** Fills the text values of a batch's `action`. A field is left out where a placeholder has no value. */
function compileAction(action: object, endpoint: OutboundEndpoint, operation: Operation): (write: Write) => string {
  const templates = new Map<string, (string | Placeholder<Write>)[]>()
  JSON.stringify(action, (_key, value) => {
    const parts = typeof value === 'string' && splitTemplate(value, endpoint, operation)
    if (parts)
      templates.set(
        value,
        parts.map((part) => (typeof part === 'string' ? part : { read: compileText(part) })),
      )
    return value
  })
  return (write) =>
    JSON.stringify(action, (_key, value) =>
      typeof value === 'string' ? fillTemplate(templates.get(value) ?? [], write) : value,
    )
}

function compilePath(endpoint: OutboundEndpoint, shape: RequestShape, operation: Operation): (write: Write) => string {
  const parts = splitTemplate(shape.template, endpoint, operation)
  return compileUrl(
    parts.map((part) => (typeof part === 'string' ? part : urlPlaceholder(part))),
    shape.query.length > 0 ? compilePairs(shape.query, compileQueryRead) : undefined,
  )
}

function headerPlaceholder(bound: OutboundBinding): Placeholder<Write> {
  const read = compileText(bound)
  return {
    read(write) {
      const text = read(write)
      const value = text === undefined ? undefined : headerValue(text)
      if (value !== undefined || text === undefined) return value
      throw invalidValue(bound, "a header value can't hold a line break or another control character.")
    },
  }
}

const NO_HEADERS: readonly string[] = []

function compileHeaders(
  endpoint: OutboundEndpoint,
  shape: RequestShape,
  operation: Operation,
): (write: Write) => readonly string[] {
  const templates = [
    ...endpoint.headers,
    ...shape.headers.map((bound) => ({ name: wireName(bound), valueTemplate: `{${bound.name}}` })),
  ]
  const headers = templates.map(({ name, valueTemplate }) => ({
    name,
    parts: splitTemplate(valueTemplate, endpoint, operation).map((part) =>
      typeof part === 'string' ? (headerValue(part) ?? '') : headerPlaceholder(part),
    ),
  }))
  if (headers.length === 0) return () => NO_HEADERS
  return (write) => {
    const list: string[] = []
    for (const { name, parts } of headers) {
      const text = fillTemplate(parts, write)
      if (text !== undefined) list.push(name, text)
    }
    return list
  }
}

/** The name of the outermost array that a dotted name lies in, if any. */
function arrayOf(name: string): string | undefined {
  const steps = name.split('.')
  const depth = steps.findIndex(isArrayStep)
  return depth > 0 ? steps.slice(0, depth).join('.') : undefined
}

function compileBody(
  endpoint: OutboundEndpoint,
  shape: RequestShape,
  operation: Operation,
): (write: Write, idempotencyKey: string) => string | undefined {
  const { operationField, keyField, batch } = shape
  if (shape.bodyType === 'NONE') return () => undefined
  if (shape.bodyType === 'FORM_URLENCODED') {
    const pairs = compilePairs(shape.body, (bound) => compileBodyRead(bound, endpoint, shape, operation))
    const marker = operationField ? [`${encodeURIComponent(operationField)}=${operation}`] : []
    return (write) => [...pairs(write), ...marker].join('&')
  }
  const fields = shape.body.map((bound) => ({ bound, read: compileBodyRead(bound, endpoint, shape, operation) }))
  const names = shape.body.map(wireName)
  const layout = names[0] === WHOLE_BODY ? undefined : jsonLayout([names, operationField ?? [], keyField ?? []].flat())
  const arrays = names.map(arrayOf)
  const operationJson = `"${operation}"`
  const itemStart = batch?.itemField && `{${JSON.stringify(batch.itemField)}:`
  // Rendering is synchronous, so all rows can share one list.
  const values: (string | undefined)[] = []
  const isSent = (array: string | undefined): boolean =>
    array !== undefined && arrays.some((own, place) => own === array && values[place] !== undefined)
  return (write, idempotencyKey) => {
    let count = 0
    for (const { bound, read } of fields) {
      const value = read(write)
      if (value === null && bound.whenNull === 'sendEmpty') values[count++] = '""'
      else values[count++] = value === undefined ? undefined : wireJson(typedFor(bound, value), value)
    }
    const lacking = write.partial && fields.find((_, place) => values[place] === undefined && isSent(arrays[place]))
    if (lacking)
      throw invalidValue(lacking.bound, 'a PATCH replaces a whole array, and this one carries only other parts of it.')
    if (!layout) return values[0] ?? '{}'
    if (operationField) values[count++] = operationJson
    if (keyField) values[count++] = `"${idempotencyKey}"`
    return itemStart ? `${itemStart}${layout(values)}}` : layout(values)
  }
}
