import {
  type Field,
  failureSignsIn,
  fieldsOf,
  isFilled,
  looseName,
  mayReportFailure,
  numberIn,
  reportsFailure,
  sentValueOf,
} from '../../http/common-fields.js'
import { isJsonObject, type Json, plainText } from '../../http/json.js'
import { wireName } from '../definitions/common.js'
import type { OutboundEndpoint } from '../definitions/outbound.js'
import type { Content } from './response-rules.js'

const FAILED_ITEMS = /^(num)?(failed|failures?|rejected)(records?|items?|rows?)?(count)?$|^(errorcount|numerrors)$/

const hasErrorStatus = ({ name, value }: Field): boolean =>
  /^status(code)?$/.test(name) && numberIn(value) >= 400 && numberIn(value) < 600

interface FailureSigns {
  ofRow(content: Content, request: string | undefined): Field | undefined
  /** `count` is how many rows were sent. */
  ofBatch(body: Json, count: number): string | undefined
}

/**
 * Many APIs return 200 for a request that failed, or a batch in which some items did. These functions give the field which says
 * so. One with a binding's name doesn't count where the API may be echoing a record.
 */
export function compileFailureSigns({ bindings }: OutboundEndpoint): FailureSigns {
  const sent = new Set(bindings.flatMap((bound) => wireName(bound).split('.').map(looseName)))
  const failsItem = (field: Field): boolean => !sent.has(field.name) && (reportsFailure(field) || hasErrorStatus(field))
  const mayBeEcho = (field: Field, request: string | undefined): boolean => {
    if (!sent.has(field.name)) return false
    // A request that lacks the field leaves what an earlier one sent.
    const value = sentValueOf(field, request)
    return value === undefined || plainText(value).toLowerCase() === plainText(field.value).toLowerCase()
  }
  const ofRow = (content: Content, request: string | undefined): Field | undefined =>
    mayReportFailure(content.text())
      ? failureSignsIn(content.json() ?? null).find((field) => !mayBeEcho(field, request))
      : undefined
  const ofBatch = (body: Json, count: number): string | undefined => {
    const overall = fieldsOf(body, 1).find(
      (field) => reportsFailure(field) || (FAILED_ITEMS.test(field.name) && isFilled(field.value)),
    )
    if (overall) return overall.path
    const lists = (isJsonObject(body) ? Object.values(body) : [body]).filter(
      (value): value is Json[] => Array.isArray(value) && value.length <= count,
    )
    return lists
      .flat()
      .flatMap((item) => fieldsOf(item, 1))
      .find(failsItem)?.path
  }
  return { ofRow, ofBatch }
}
