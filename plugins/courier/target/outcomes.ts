/** Decides what a response means for each row of its request. It is pure, so a stored response can be read again. */
import type { Operation } from '../../../sdk/index.js'
import { type Field, firstValueIn } from '../../http/common-fields.js'
import { isJsonObject, type Json, jsonText } from '../../http/json.js'
import type { HttpResponse } from '../../http/messages.js'
import type { ResponseClass } from '../../http/response-classes.js'
import type { OutboundEndpoint } from '../definitions/outbound.js'
import { type BatchShape, remoteIdOf } from '../definitions/request-shape.js'
import { compileFailureSigns } from './failure-signs.js'
import { compileReadId, idText } from './remote-id.js'
import { type Content, compileRules, contentOf, defaultClass, ItemContent, responseField } from './response-rules.js'

export interface SentRow {
  /** The route that it went by, which may not be its own. */
  readonly operation: Operation
  readonly idempotencyKey: string
  /** What named its record: the assigned id, or else our key. */
  readonly id: string | undefined
  readonly body?: string | undefined
}

export interface Sent {
  readonly method: string
  readonly isBatch: boolean
  readonly rows: readonly SentRow[]
}

export interface Outcome {
  /** An `unreadable` row may have been written. */
  readonly class: ResponseClass | 'unreadable'
  readonly status: number
  /** The record isn't there. */
  readonly missing?: boolean
  /** Only a 404 for the whole request says so, which is also what a wrong path gets. */
  readonly presumed?: boolean
  readonly id?: string | undefined
  /** The row's own result, if the response has one. */
  readonly item?: Content
  /** For `unreadable`: what is wrong, and what to do. */
  readonly problem?: string | undefined
}

type Results = NonNullable<BatchShape['results']>

const NO_RESULTS =
  'Some of its rows may have been written. Add "batch.results" to say which, and this response is read again.'

const reportedIn = (field: string, status: number): string =>
  `Its "${field}" reports a failure. ${NO_RESULTS} If that field never means a failed row, add { status: ${status}, outcome: delivered } to the endpoint's "answers".`

/** The rules that it advises name the value, since the field may mean the opposite with another. */
function reportedFor(sign: Field, status: number): string {
  const { path, value } = firstValueIn(sign)
  const rule = (outcome: string): string =>
    `{ status: ${status}, field: ${JSON.stringify(path)}, equals: ${jsonText(value)}, outcome: ${outcome} }`
  const key = JSON.stringify(JSON.stringify(sign.path.split('.').at(-1)))
  const wider = `If no success has that field at all, { status: ${status}, contains: ${key}, outcome: rejected } covers every such failure.`
  const isFlag = typeof sign.value === 'boolean' || /^(status|result|ok|success)$/.test(sign.name)
  return `Its "${sign.path}" reports a failure. If the row was not written, add ${rule('rejected')} to the endpoint's "answers". If it was, add ${rule('delivered')}.${isFlag ? '' : ` ${wider}`}`
}

const OTHER_IDS =
  'It shows ids that are not the rows\' keys, so Updates and Deletes would miss the records. Add "batch.results" and "remoteId: { field: id }", and this response is read again. If the API\'s paths do take the key, add "remoteId: false".'

/** With no `results`, a list of one record for each row may be in any order, so an id is ours if it is any row's key. */
function showsOtherIds({ rows }: Sent, content: Content): boolean {
  const json = content.json()
  const keys = new Set(rows.map(({ id }) => id?.toLowerCase()))
  const list = (isJsonObject(json) ? Object.values(json) : [json]).find(
    (value): value is Json[] => Array.isArray(value) && value.length === rows.length,
  )
  const ids = (list ?? []).map((item) => (isJsonObject(item) ? idText(item.id ?? item._id) : undefined))
  return ids.some((id) => id !== undefined && !keys.has(id.toLowerCase()))
}

/** Whether a 2xx with no body delivers a row that goes alone, whatever its headers say. */
export const goesByStatus = (endpoint: OutboundEndpoint): boolean =>
  endpoint.answers.length === 0 && compileReadId(endpoint) === undefined

export function compileOutcomes(endpoint: OutboundEndpoint): (sent: Sent, response: HttpResponse) => Outcome[] {
  const rules = compileRules(endpoint.answers)
  const readId = compileReadId(endpoint)
  const { results } = endpoint.batch ?? {}
  const readResults = results && compileResults(results, remoteIdOf(endpoint)?.field)
  const signs = compileFailureSigns(endpoint)

  function whole({ method, isBatch, rows }: Sent, content: Content): Outcome {
    const { status } = content
    const ruled = rules(content)
    if (ruled === 'unreadable') return status < 300 ? flawed(content) : { class: 'retry', status }
    if (ruled === 'missing') return missing(status, rows.length === 1 && rows[0]?.operation === 'Delete')
    if (ruled) return { class: ruled, status }
    if (isBatch && !results && status < 300) {
      if (status === 207) return { class: 'unreadable', status, problem: NO_RESULTS }
      const sign = signs.ofBatch(content.json() ?? null, rows.length)
      if (sign) return { class: 'unreadable', status, problem: reportedIn(sign.slice(0, 100), status) }
    }
    const failure = !isBatch && status < 300 ? signs.ofRow(content, rows[0]?.body) : undefined
    if (failure) return { class: 'unreadable', status, problem: reportedFor(failure, status) }
    // A 404 to a list of ids doesn't say that every one of them is gone.
    const presumed = status === 404
    return { class: defaultClass(status, method === 'DELETE' && !isBatch), status, missing: presumed, presumed }
  }

  return (sent, response) => {
    const content = contentOf(response)
    const all = whole(sent, content)
    const hasItems = all.class === 'delivered' && sent.isBatch && content.status !== 204
    const outcomes = hasItems && readResults ? readResults(sent.rows, content) : sent.rows.map(() => all)
    if (!readId) return outcomes
    const hasOtherIds = sent.isBatch && !results && showsOtherIds(sent, content)
    return outcomes.map((outcome, index) => {
      const { operation, id: key = '' } = sent.rows[index] as SentRow
      if (operation !== 'Insert' || outcome.class !== 'delivered') return outcome
      if (sent.isBatch && !outcome.item && !remoteIdOf(endpoint))
        return hasOtherIds ? { ...outcome, class: 'unreadable', problem: OTHER_IDS } : outcome
      const { id, problem } = readId(key, outcome.item ?? content, response)
      if (!problem) return { id, ...outcome }
      return content.flaw(true) ? flawed(content) : { ...outcome, class: 'unreadable', problem }
    })
  }
}

/** A record that is gone is all that a Delete asks for. An Update may yet go by the Insert route. */
const missing = (status: number, isDelete: boolean): Outcome => ({
  class: isDelete ? 'delivered' : 'rejected',
  status,
  missing: true,
})

function flawed(content: Content): Outcome {
  const problem = `It can't be read, since ${content.flaw(true)}.`
  return { class: 'unreadable', status: content.status, problem }
}

function compileResults(
  { field, errors, match, status, answers }: Results,
  idField: string | undefined,
): (rows: readonly SentRow[], content: Content) => Outcome[] {
  const rules = compileRules(answers)
  const [findResults, findErrors, findStatus] = [
    responseField(field),
    errors && responseField(errors),
    responseField(status),
  ]
  const matchers = [match ?? []].flat().map((name) => ({ name, find: responseField(name) }))

  /** The rows that a result names, by the first of the `match` fields that names any. */
  function rowsOf(item: Json, byName: ReadonlyMap<string, SentRow>): SentRow[] {
    for (const { name, find } of matchers) {
      const named = [find(item)].flat().flatMap((value) => byName.get(idText(value) ?? '') ?? [])
      // A new record's id may equal another row's key by chance.
      const rows = named.filter(({ operation }) => name !== idField || operation !== 'Insert')
      if (rows.length > 0) return rows
    }
    return []
  }

  function outcomeOf({ operation }: SentRow, json: Json, isError: boolean, wholeStatus: number): Outcome | undefined {
    const own =
      status === undefined ? (isError ? 400 : 200) : Number(idText(findStatus(json)) ?? (isError ? 400 : Number.NaN))
    if (!Number.isInteger(own)) return undefined
    const item = new ItemContent(status ? own : wholeStatus, json)
    const ruled = rules(item)
    if (ruled === 'missing') return { ...missing(own, operation === 'Delete'), item }
    return {
      class: ruled ?? defaultClass(own, operation === 'Delete'),
      status: own,
      missing: !ruled && own === 404,
      item,
    }
  }

  function matched(
    rows: readonly SentRow[],
    items: readonly Json[],
    failures: readonly Json[],
    wholeStatus: number,
  ): (Outcome | undefined)[] {
    const found = new Map<SentRow, Outcome | undefined>()
    const byName = new Map<string, SentRow>()
    for (const row of rows) byName.set(row.id ?? row.idempotencyKey, row).set(row.idempotencyKey, row)
    for (const [index, item] of [...items, ...failures].entries()) {
      for (const row of rowsOf(item, byName)) found.set(row, outcomeOf(row, item, index >= items.length, wholeStatus))
    }
    return rows.map((row) => found.get(row))
  }

  return (rows, content) => {
    if (content.flaw(true)) return rows.map(() => flawed(content))
    const listOf = (value: Json | undefined): readonly Json[] => (Array.isArray(value) ? value : [])
    const [items, failures] = [
      listOf(findResults(content.json())),
      listOf(findErrors ? findErrors(content.json()) : []),
    ]
    const outcomes = match
      ? matched(rows, items, failures, content.status)
      : rows.map((row, index) =>
          items.length === rows.length ? outcomeOf(row, items[index] as Json, false, content.status) : undefined,
        )
    const problem = `It has ${items.length + failures.length} results for ${rows.length} rows, and none that "batch.results" can read for this one. Correct that setting, and this response is read again.`
    return outcomes.map((outcome) => outcome ?? { class: 'unreadable', status: content.status, problem })
  }
}
