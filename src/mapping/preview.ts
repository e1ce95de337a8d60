/** Shows what an entity would make of a row. It calls the mapper that delivers, and does no I/O. */
import type { Operation, Row, ShownRequest, Table, Value, Write } from '../../sdk/index.js'
import { errorMessage, isNativeKey, MASK, type Redact, valueText } from '../../sdk/kit/index.js'
import { hideMasked } from '../common/masking.js'
import type { EntitySpec, TargetSpec } from '../config/setup.js'
import { withoutThrown } from './computed.js'
import { beginRow } from './expression/budget.js'
import { writerOf } from './expression/column-values.js'
import { isMap, parseJson } from './expression/data.js'
import type { Mapper } from './mapper.js'
import { sourceColumn } from './source-columns.js'

export type ShownRow = Readonly<Record<string, string | number | boolean | null>>

export interface RowPreview {
  readonly row: ShownRow
  /** Empty if the filter or `operations` stops the row, or its list has no item. */
  readonly results: readonly { readonly op: Operation; readonly row: ShownRow; readonly request?: ShownRequest }[]
  /** Why the row would be rejected. */
  readonly error?: string
}

export interface PreviewOptions {
  readonly entity: EntitySpec
  readonly mapper: Mapper
  readonly target: TargetSpec
  /** Whether a source column is hidden. */
  isMasked(column: string): boolean
  readonly redact: Redact
}

/** Reads a row that a person wrote as JSON. A column that it leaves out is NULL, except in a partial Update. */
export function rowFromJson(text: string, source: Table): Row {
  beginRow()
  const given = parseJson(text)
  if (!isMap(given)) throw new Error('It is not a JSON object.')
  const row = new Map<string, Value>(source.partialUpdates ? [] : source.columns.map(({ name }) => [name, null]))
  for (const [name, datum] of given) {
    const column = sourceColumn(source, name)
    try {
      const isBase64 = column.type === 'binary' && typeof datum === 'string'
      row.set(column.name, writerOf(column)(isBase64 ? Buffer.from(datum, 'base64') : datum))
    } catch {
      throw new Error(`The value of "${column.name}" is not of the type ${column.type}${column.array ? '[]' : ''}.`)
    }
  }
  return Object.fromEntries(row)
}

export function previewRow(
  { entity, mapper, target, isMasked, redact }: PreviewOptions,
  row: Row,
  op: Operation,
): RowPreview {
  const masked = Object.entries(mapper.origins).flatMap(([name, from]) => ([name, ...from].some(isMasked) ? name : []))
  const isDerived = (name: string): boolean => masked.includes(name)
  const shown = (values: Row, hides: typeof isMasked): ShownRow =>
    Object.fromEntries(
      Object.entries(hidden(values, hides)).map(([name, value]) => {
        const isPlain = value === null || typeof value === 'boolean' || Number.isFinite(value)
        return [name, isPlain ? (value as number | boolean | null) : redact(valueText(value))]
      }),
    )

  const images = op === 'Insert' ? { after: row } : op === 'Delete' ? { before: row } : { before: row, after: row }
  const change = { table: entity.source, op, position: '', ...images }
  const mapped = mapper.writes(change, 'preview', true)
  const writes = mapped.flatMap(
    (write): Write | Write[] => write.children?.rows?.map((after) => ({ ...write, after })) ?? write,
  )

  // The API's id for a parent is known only once the parent is delivered.
  const parents = Object.entries(entity.columns ?? {}).flatMap(([name, rule]) => (rule?.idOf ? name.toLowerCase() : []))
  const isParent = (name: string): boolean => parents.includes(name.toLowerCase())
  const withParentIds = (values: Row): Row =>
    Object.fromEntries(
      Object.entries(values).map(([name, value]) => [
        name,
        value !== null && isParent(name) ? `ASSIGNED-ID-OF-${valueText(value)}` : value,
      ]),
    )

  function requestOf(write: Write): { request?: ShownRequest } {
    const { role, settings, resources } = target
    // Only the real values tell whether the row can be sent.
    if (!role.preview?.(settings, write, { resources, masked: [] })) return {}
    const [before, after] = [write.before, write.after].map(
      (values) => values && withParentIds(hidden(values, isDerived)),
    )
    const { method, url, headers, body } = role.preview(
      settings,
      { ...write, before, after },
      { resources, masked: [...masked, ...mapper.output.columns.map(({ name }) => name).filter(isParent)] },
    )
    const safeHeaders = headers.map(([name, value]) => [name, redact(value)] as const)
    return { request: { method, url: redact(url), headers: safeHeaders, body: body && redact(body) } }
  }

  try {
    const rejection = mapped.find((write) => write.rejection)?.rejection
    if (rejection) throw new Error(rejection)
    const results = writes.map((write) => ({
      op: write.op,
      row: shown(write.after ?? write.before ?? {}, isDerived),
      ...requestOf(write),
    }))
    return { row: shown(row, isMasked), results }
  } catch (error) {
    const own = withoutThrown(errorMessage(error), masked, () => true)
    const message = hideMasked(hideMasked(redact(own), [change], isMasked), writes, isDerived)
    return { row: shown(row, isMasked), results: [], error: message }
  }
}

const hidden = (row: Row, hides: (column: string) => boolean): Row =>
  Object.fromEntries(
    Object.entries(row)
      .filter(([name]) => !isNativeKey(name))
      .map(([name, value]) => [name, value !== null && hides(name) ? MASK : value]),
  )
