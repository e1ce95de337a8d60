import type { Fault } from '../../../../sdk/index.js'
import { suggest } from '../../../../sdk/kit/index.js'
import { HEADER_NAME, headerValue, isTransportHeader } from '../../../http/headers.js'
import type { InboundCollection, InboundEndpoint } from '../../definitions/inbound.js'
import { durationMs, type PollSettings } from '../../definitions/poll.js'
import { collectionErrors } from '../../target/validate-collection.js'
import { epochMsOf } from './progress.js'

const NOT_FOR_POLLS = [
  'table',
  'when',
  'bulk',
  'operation',
  'operationBinding',
  'dedupeBinding',
  'respond',
  'csv',
  'maxRows',
] as const

export function* apiErrors(collection: InboundCollection): Generator<Fault> {
  const { name, baseUrl, verify } = collection
  const named = ({ path, message }: Fault): Fault => ({ path, message: `collection "${name}": ${message}` })
  if (baseUrl !== undefined) yield* [...collectionErrors({ ...collection, baseUrl })].map(named)
  if (baseUrl !== undefined && verify)
    yield named({
      path: ['verify'],
      message: 'it has both "verify" and "baseUrl". Put the polled endpoints in a collection of their own.',
    })
  for (const key of (['auth', 'tls'] as const).filter((key) => baseUrl === undefined && collection[key]))
    yield named({ path: [key], message: `"${key}" is for the API that it polls, so it needs "baseUrl".` })
}

export function* pollErrors(
  endpoint: InboundEndpoint,
  poll: PollSettings,
  parent: InboundCollection | undefined,
): Generator<Fault> {
  const { path = '', httpVerb, bodyType = 'JSON', keyBindings = [], bindings } = endpoint
  if (parent && parent.baseUrl === undefined)
    yield { path: ['poll'], message: `"poll" needs a "baseUrl" on the collection "${parent.name}".` }
  for (const key of NOT_FOR_POLLS.filter((key) => endpoint[key]))
    yield { path: [key], message: `"${key}" is for endpoints that take requests, and this one has "poll".` }
  if ((httpVerb !== 'POST' && httpVerb !== 'GET') || bodyType !== 'JSON')
    yield { path: ['poll'], message: 'a poll is a GET that returns JSON. Remove "httpVerb" and "bodyType".' }
  if (/[{}#\\]|^\w+:\/\//.test(path))
    yield {
      path: ['path'],
      message: 'a polled path follows "baseUrl". It may have a query, but no {placeholder} and no "#".',
    }
  if (keyBindings.length === 0)
    yield { path: ['poll'], message: 'to tell a changed item from a new one, "poll" needs "keyBindings".' }
  for (const { name } of bindings.filter(({ location }) => location !== 'BODY'))
    yield { path: ['bindings'], message: `"${name}" must be in the BODY, since each row is bound from an item.` }
  if (durationMs(poll.every) < 10) yield { path: ['poll', 'every'], message: '"every" must be at least 10ms.' }
  for (const [name, value] of Object.entries(poll.headers ?? {})) {
    const isCredential =
      parent?.auth &&
      parent.auth.type !== 'None' &&
      name.toLowerCase() === (parent.auth.name ?? 'authorization').toLowerCase()
    if (!HEADER_NAME.test(name) || isTransportHeader(name) || isCredential || headerValue(value) === undefined)
      yield {
        path: ['poll', 'headers', name],
        message: `the header "${name}" can't be sent: the client or "auth" sets it, or its name or value is not valid.`,
      }
  }
  yield* nextErrors(poll)
  yield* sinceErrors(endpoint, poll)
}

function* nextErrors({ next }: PollSettings): Generator<Fault> {
  if (!next) return
  const at = (message: string): Fault => ({ path: ['poll', 'next'], message })
  const ways = (['field', 'header', 'lastItem', 'page', 'offset'] as const).filter((key) => next[key] !== undefined)
  const counts = (next.page ?? next.offset) !== undefined
  if (ways.length !== 1) yield at('"next" takes exactly one of "field", "header", "lastItem", "page" and "offset".')
  if (next.header !== undefined && !HEADER_NAME.test(next.header)) yield at(`"${next.header}" is not a header name.`)
  if (next.lastItem && !next.param) yield at('"lastItem" needs "param": the query parameter that takes the cursor.')
  if (next.param && (counts || next.header?.toLowerCase() === 'link')) yield at('"param" is for a cursor. Remove it.')
  if (next.first !== undefined && !counts) yield at('"first" is for "page" and "offset". Remove it.')
}

function* sinceErrors({ bindings }: InboundEndpoint, { since, overlap }: PollSettings): Generator<Fault> {
  if (overlap !== undefined && (!since || since.overlap !== undefined))
    yield { path: ['poll', 'overlap'], message: '"overlap" needs "since", and may stand either in it or beside it.' }
  if (!since) return
  const times = bindings.filter(({ type }) => type === 'TIMESTAMP').map(({ name }) => name)
  if (!times.includes(since.binding))
    yield {
      path: ['poll', 'since', 'binding'],
      message: `"since" names "${since.binding}", which is not one of its TIMESTAMP bindings.${suggest(since.binding, times)}`,
    }
  if (since.start !== undefined && epochMsOf(since.start) === undefined)
    yield {
      path: ['poll', 'since', 'start'],
      message: '"start" must be a date or a time, such as 2030-01-31 or 2030-01-31T12:00:00Z.',
    }
}
