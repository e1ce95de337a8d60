import { type Field, fieldsOf, isFilled, looseName, numberIn, reportsFailure } from '../../http/common-fields.js'
import { isJsonObject, type Json } from '../../http/json.js'
import { wireName } from '../definitions/common.js'
import type { OutboundEndpoint } from '../definitions/outbound.js'

const FAILED_ITEMS = /^(num)?(failed|failures?|rejected)(records?|items?|rows?)?(count)?$|^(errorcount|numerrors)$/

const hasErrorStatus = ({ name, value }: Field): boolean =>
  /^status(code)?$/.test(name) && numberIn(value) >= 400 && numberIn(value) < 600

/**
 * Many APIs return 200 for a batch in which some items failed. Returns a function that gives the field which says so, in a
 * response to `count` rows. A field with a binding's name doesn't count in a list, since the API may be echoing the records.
 */
export function compileFailureSign({ bindings }: OutboundEndpoint): (body: Json, count: number) => string | undefined {
  const sent = new Set(bindings.flatMap((bound) => wireName(bound).split('.').map(looseName)))
  const failsItem = (field: Field): boolean => !sent.has(field.name) && (reportsFailure(field) || hasErrorStatus(field))
  return (body, count) => {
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
}
