import { type Field, fieldsOf, isFilled, looseName, numberIn, reportsFailure } from '../../http/common-fields.js'
import { isJsonObject, type Json } from '../../http/json.js'
import { wireName } from '../definitions/common.js'
import type { OutboundEndpoint } from '../definitions/outbound.js'
import type { Content } from './response-rules.js'

const FAILED_ITEMS = /^(num)?(failed|failures?|rejected)(records?|items?|rows?)?(count)?$|^(errorcount|numerrors)$/

const hasErrorStatus = ({ name, value }: Field): boolean =>
  /^status(code)?$/.test(name) && numberIn(value) >= 400 && numberIn(value) < 600

/** A response with none of these words reports no failure, and needn't be parsed. */
const MAY_REPORT = /error|fail|false/i

interface FailureSigns {
  ofRow(content: Content): Field | undefined
  /** `count` is how many rows were sent. */
  ofBatch(body: Json, count: number): string | undefined
}

/**
 * Many APIs return 200 for a request that failed, or a batch in which some items did. These functions give the field which says
 * so. One with a binding's name doesn't count where the API may be echoing a record.
 */
export function compileFailureSigns({ bindings }: OutboundEndpoint): FailureSigns {
  const sent = new Set(bindings.flatMap((bound) => wireName(bound).split('.').map(looseName)))
  const failsRow = (field: Field): boolean => !sent.has(field.name) && reportsFailure(field)
  const failsItem = (field: Field): boolean => failsRow(field) || (!sent.has(field.name) && hasErrorStatus(field))
  const ofRow = (content: Content): Field | undefined =>
    MAY_REPORT.test(content.text()) ? fieldsOf(content.json() ?? null, 1).find(failsRow) : undefined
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
