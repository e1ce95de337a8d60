/** Where a pass starts, what a page holds and where the next one is. It does no I/O. */
import LinkHeader from 'http-link-header'
import { fieldReader, isJsonObject, type Json, JsonNumber, plainText } from '../../../http/json.js'
import type { HttpResponse } from '../../../http/messages.js'
import type { InboundCollection, InboundEndpoint } from '../../definitions/inbound.js'
import type { PollSettings } from '../../definitions/poll.js'
import { MAX_BULK_ITEMS } from '../request.js'

export type PolledEndpoint = InboundEndpoint & { readonly poll: PollSettings }

export interface FetchedPage {
  readonly url: string
  readonly response: HttpResponse
  readonly body: Json
}

/** A page's URL may lead nowhere any more, so the pass must begin again. */
export class DeadEnd extends Error {}

const MAX_URL_CHARACTERS = 16_384

/** Whether pages are counted from the start of the list, so that a change to the list shifts them. */
export const isPositional = ({ next }: PollSettings): boolean => (next?.page ?? next?.offset) !== undefined

/**
 * Whether a link or cursor may count from the start of the list too. One that the API makes can hide an offset in any form,
 * such as Base64. Only an item's own field is known to keep its place.
 */
export const mayCount = ({ next }: PollSettings): boolean => !next?.lastItem

function withParameter(url: string, name: string, value: string | number): string {
  const changed = new URL(url)
  changed.searchParams.set(name, String(value))
  return changed.href
}

export function firstUrl(
  { baseUrl = '' }: InboundCollection,
  { name, path = name, bindings, poll }: PolledEndpoint,
  sinceMs: number | undefined,
): string {
  const { since, next } = poll
  let url = new URL(baseUrl.trim().replace(/\/+$/, '') + (/^([/?]|$)/.test(path) ? path : `/${path}`)).href
  if (since && sinceMs !== undefined) {
    const seconds = Math.floor(sinceMs / 1000)
    const forms = {
      rfc3339: new Date(seconds * 1000).toISOString().replace('.000', ''),
      epochSeconds: seconds,
      epochMillis: seconds * 1000,
    }
    url = withParameter(
      url,
      since.param,
      forms[bindings.find((bound) => bound.name === since.binding)?.format ?? 'rfc3339'],
    )
  }
  if (next?.page) return withParameter(url, next.page, next.first ?? 1)
  return next?.offset ? withParameter(url, next.offset, next.first ?? 0) : url
}

/** A missing list is an error, since some APIs report a failure with a 200, and that must not pass for the last page. */
export function itemsOf({ items: field }: PollSettings, body: Json): readonly Json[] {
  const isBlank = isJsonObject(body) && Object.keys(body).length === 0
  const found = field === undefined || field === '$' ? body : fieldReader(field)(body)
  if (found === null || isBlank) return []
  if (!Array.isArray(found)) {
    const fields = isJsonObject(body)
      ? ` Its fields are ${Object.keys(body).slice(0, 20).join(', ').slice(0, 300)}.`
      : ''
    throw new DeadEnd(
      `${field ? `it has no list in "${field}"` : 'it is not a list'}.${fields} Set "poll.items" to the field that lists the items.`,
    )
  }
  if (found.length > MAX_BULK_ITEMS)
    throw new Error(`it has over ${MAX_BULK_ITEMS} items. Ask for smaller pages in "path".`)
  return found
}

export function linkIn(response: HttpResponse, relation: string): string | undefined {
  const lines = response.headerLines?.().split('\n') ?? []
  const links = lines.filter((_, place) => place % 2 === 1 && lines[place - 1]?.toLowerCase() === 'link')
  return links.flatMap((value) => LinkHeader.parse(value).rel(relation))[0]?.uri
}

function cursorText(value: Json | undefined, field: string): string | undefined {
  if (value === undefined || value === null || value === false || value === '') return undefined
  if (typeof value === 'string' || value instanceof JsonNumber) return plainText(value)
  throw new Error(`its "${field}" is neither text nor a number. Correct "poll.next".`)
}

function followingUrl(
  { next = { header: 'Link' } }: PollSettings,
  { url, response, body }: FetchedPage,
  items: readonly Json[],
): string | undefined {
  const { field, header = 'Link', lastItem, param, page, offset } = next
  const counter = page ?? offset
  if (counter !== undefined) {
    const position = Number(new URL(url).searchParams.get(counter)) + (page ? 1 : items.length)
    return items.length > 0 ? withParameter(url, counter, position) : undefined
  }
  let cursor: string | undefined
  if (field) cursor = cursorText(fieldReader(field)(body), field)
  else if (lastItem) {
    cursor = cursorText(fieldReader(lastItem)(items.at(-1) ?? null), lastItem)
    if (cursor === undefined && items.length > 0)
      throw new Error(`its last item has no "${lastItem}". Correct "poll.next.lastItem".`)
  } else cursor = header.toLowerCase() === 'link' ? linkIn(response, 'next') : response.header(header.toLowerCase())
  if (!cursor) return undefined
  if (param) return withParameter(url, param, cursor)
  if (URL.canParse(cursor, url) && (!field || /[/?]/.test(cursor))) return new URL(cursor, url).href
  throw new Error(`its "${field ?? header}" is not a URL. For a cursor, name its query parameter in "poll.next.param".`)
}

/** Undefined after the last page. */
export function nextUrl(
  { auth }: InboundCollection,
  poll: PollSettings,
  page: FetchedPage,
  items: readonly Json[],
): string | undefined {
  const flag = poll.next?.more
  const more = flag === undefined ? undefined : fieldReader(flag)(page.body)
  if (flag !== undefined && typeof more !== 'boolean')
    throw new Error(`its "${flag}" is neither true nor false. Correct "poll.next.more".`)
  const following = more === false ? undefined : followingUrl(poll, page, items)
  if (more && !following)
    throw new Error(`its "${flag}" is true, and nothing leads to the next page. Correct "poll.next".`)
  if (!following) return undefined
  const url = new URL(following)
  if (!/^https?:$/.test(url.protocol) || url.username || url.password || following.length > MAX_URL_CHARACTERS)
    throw new Error(
      `its next URL must be http or https, with no user, and at most ${MAX_URL_CHARACTERS} characters long.`,
    )
  // An API may echo the key in its links. It must be neither stored nor sent to another origin.
  if (auth?.location === 'QUERY' && auth.name && url.searchParams.has(auth.name)) url.searchParams.delete(auth.name)
  return url.href
}
