import { hash } from 'node:crypto'
import type { Position } from '../../../sdk/index.js'
import type { BatchShape, RequestShape } from '../definitions/request-shape.js'
import type { ApiCall } from './api.js'
import type { Rendered } from './render.js'

const CONTENT_TYPES = {
  JSON: 'application/json',
  FORM_URLENCODED: 'application/x-www-form-urlencoded',
  NONE: undefined,
}

/** Servers commonly refuse a request line of 8 KiB, and the base URL needs room too. */
const LONGEST_ID_LIST = 6000

const listsIds = ({ shape }: Rendered): boolean => shape.bodyType === 'NONE' && shape.batch?.idsParameter !== undefined

/** The last group that each shape gave. Most rows are of the same group as the row before. */
const lastGroups = new WeakMap<RequestShape, { path: string; headers: string; group: string }>()

/** Rows with the same result can share a request. Undefined if this one goes alone. */
export function groupOf({ shape, path, headers: list }: Rendered): string | undefined {
  const { verb, batch, contentType } = shape
  if (!batch) return undefined
  // No header holds a line break.
  const [last, headers] = [lastGroups.get(shape), list.length === 0 ? '' : list.join('\n')]
  if (last?.path === path && last.headers === headers) return last.group
  const group = JSON.stringify([verb, path, headers, contentType, batch.envelope, batch.fields, batch.idsParameter])
  lastGroups.set(shape, { path, headers, group })
  return group
}

/** What a row counts against `maxKb`. A listed id counts its share of the longest list. */
export function bytesOf(row: Rendered): number {
  const { action, body, id = '', shape } = row
  if (listsIds(row)) return ((encodeURIComponent(id).length + 1) * (shape.batch?.maxKb ?? 0) * 1024) / LONGEST_ID_LIST
  row.bytes ??= (action ? Buffer.byteLength(action) + 1 : 0) + Buffer.byteLength(body ?? '') + 1
  return row.bytes
}

export function wrap({ format, envelope, fields }: BatchShape, items: readonly string[]): string {
  if (format === 'ndjson') return items.map((item) => `${item}\n`).join('')
  if (envelope === undefined) return `[${items.join(',')}]`
  const constants = JSON.stringify(fields ?? {}).slice(1, -1)
  return `{${constants && `${constants},`}${JSON.stringify(envelope)}:[${items.join(',')}]}`
}

/** Pure. The request for one row, or for a batch of rows with the same `groupOf`. A batch's response is always read. */
export function callOf(rows: readonly Rendered[], position: Position | undefined, statusOnly = false): ApiCall {
  const first = rows[0] as Rendered
  const { path, headers, body, idempotencyKey } = first
  const { verb: method, bodyType, batch, contentType } = first.shape
  if (!batch) {
    return {
      method,
      path,
      headers,
      contentType: contentType ?? CONTENT_TYPES[bodyType],
      body,
      idempotencyKey,
      position,
      statusOnly,
    }
  }
  const common = {
    method,
    headers,
    position,
    idempotencyKey: hash('sha256', rows.map((row) => row.idempotencyKey).join()),
  }
  if (listsIds(first)) {
    const ids = rows.map(({ id = '' }) => encodeURIComponent(id)).join(',')
    const listed = `${path}${path.includes('?') ? '&' : '?'}${encodeURIComponent(batch.idsParameter ?? '')}=${ids}`
    return { ...common, path: listed, contentType: undefined, body: undefined }
  }
  const lines: string[] = []
  for (const row of rows) {
    if (row.action !== undefined) lines.push(row.action)
    if (row.body !== undefined) lines.push(row.body)
  }
  const ownType = batch.format === 'ndjson' ? 'application/x-ndjson' : CONTENT_TYPES.JSON
  return { ...common, path, contentType: contentType ?? ownType, body: wrap(batch, lines) }
}
