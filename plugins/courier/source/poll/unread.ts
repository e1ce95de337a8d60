/**
 * Signs that a pass is leaving items out. A wrong `next` looks just like a list of one page, and `since` would then move past
 * all that was not read. So the names that APIs commonly use are looked for. It does no I/O.
 */
import { type Field, fieldOf, fieldsOf, isFilled, numberIn, reportsFailure } from '../../../http/common-fields.js'
import type { Json } from '../../../http/json.js'
import type { PollSettings } from '../../definitions/poll.js'
import { type FetchedPage, linkIn } from './pages.js'

const MORE = /^(hasmore|hasnext|more)(pages?|items|results|records|available)?$/
const NEXT = /^(odata|x)?next(page|records)?(cursor|token|url|uri|link|offset)?$/
const PREVIOUS = /^(has)?prev(ious)?(page)?(url|uri|link)?$/
const TOTAL = /^(x?total(count|items|results|records|elements|entries|size)?|odatacount)$/
const PAGES = /^(x?totalpages|pagecount|lastpage)$/
const HEADERS = ['x-next-page', 'x-next-cursor', 'x-total', 'x-total-count', 'x-total-pages']

/** Throws if a page with no items reports a failure in its body, since it would pass for the last one. */
export function refuseFailure(body: Json): void {
  const sign = fieldsOf(body, 1).find(reportsFailure)
  if (sign) throw new Error(`it has no items, and its "${sign.path}" reports a failure.`)
}

/** Throws if the first page is taken for the last although it shows that others follow. `count` is how many items it has. */
export function refuseUnreadRest({ next }: PollSettings, { body, response }: FetchedPage, count: number): void {
  const around = fieldsOf(body, 3)
  const isSettled =
    next?.more !== undefined ||
    next?.header?.toLowerCase() === 'link' ||
    around.some(({ path, name, value }) => path === next?.field || (MORE.test(name) && value === false))
  if (count === 0 || isSettled) return
  const fields = [...around, ...HEADERS.map((name) => fieldOf(name, name, response.header(name) ?? null))]
  const exceeds = ({ name, value }: Field): boolean =>
    (TOTAL.test(name) && numberIn(value) > count) || (PAGES.test(name) && numberIn(value) > 1)
  const sign =
    fields.find(({ name, value }) => NEXT.test(name) && isFilled(value))?.path ??
    fields.find((field) => (MORE.test(field.name) && field.value === true) || (!next && exceeds(field)))?.path ??
    (linkIn(response, 'next') && 'Link')
  if (!sign) return
  throw new Error(
    next
      ? `its "${sign}" shows that more pages follow, but it has no "${next.field ?? next.header}". Correct "poll.next".`
      : `its "${sign}" shows that more pages follow. Set "poll.next" to reach them, or to "Link" if there are none.`,
  )
}

/** Throws if the page that was asked for as number 1 shows that one stands before it. */
export function refuseUnreadStart({ next }: PollSettings, { body, response }: FetchedPage): void {
  if (!next?.page || next.first !== undefined) return
  // A previous page whose number is 0 may as well stand for none.
  const sign =
    fieldsOf(body, 3).find(
      ({ name, value }) => (PREVIOUS.test(name) && isFilled(value)) || (name === 'first' && value === false),
    )?.path ??
    (linkIn(response, 'prev') && 'Link')
  if (sign)
    throw new Error(
      `its "${sign}" shows a page before page 1. Set "poll.next.first" to 0, or to 1 if the pages do start there.`,
    )
}
