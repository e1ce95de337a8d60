import { availableParallelism } from 'node:os'
import { wireName } from '../definitions/common.js'
import { basePathOf, pathOf, type Served } from '../definitions/inbound.js'
import { pushed } from './poll/pollers.js'
import { queryKeysOf } from './poll/query-keys.js'
import { type SourceSettings, threadCount } from './settings.js'

/** What `courier check` says of settings that are valid, but may not do what their user expects. */
export function sourceWarnings(settings: SourceSettings, served: readonly Served[]): string[] {
  return [
    ...pushed(served).flatMap(defaultPaths),
    ...served.flatMap(unseenDeletions),
    ...served.flatMap(timeCursors),
    ...served.flatMap(keysInPaths),
    ...idleThreads(settings),
  ]
}

/** A block that was written for Gluesync may rely on its default, which differs. */
function defaultPaths({ collection, endpoints }: Served): string[] {
  const base = `/${basePathOf(collection)}`
  return endpoints
    .filter(({ path }) => path === undefined)
    .map(
      (endpoint) =>
        `endpoint "${endpoint.name}" has no "path", so it takes ${endpoint.httpVerb} ${base}${pathOf(endpoint)}. Gluesync would take ${base}. Set "path: ${pathOf(endpoint)}" or "path: /".`,
    )
}

const unseenDeletions = ({ collection, endpoints }: Served): string[] =>
  endpoints
    .filter(({ poll }) => poll)
    .map(
      ({ name }) =>
        `${collection.name}.${name} is polled, so deletions aren't seen: the row of an item that the API deletes stays in its targets.`,
    )

/** Whether ties are lost is up to the API, and some offer no other cursor, so this is not refused. */
const timeCursors = ({ collection, endpoints }: Served): string[] =>
  endpoints
    .filter(({ poll, bindings }) =>
      bindings.some((bound) => bound.type === 'TIMESTAMP' && wireName(bound) === poll?.next?.lastItem),
    )
    .map(
      ({ name }) =>
        `${collection.name}.${name} is paged by a time, so the API may skip items that have the same time as a page's last. Name an id in "poll.next.lastItem" if it takes one.`,
    )

/** `auth` holds one credential and some APIs need two, and a name is no proof, so this is not refused. */
const keysInPaths = ({ collection, endpoints }: Served): string[] =>
  endpoints.flatMap(({ name, path, poll }) =>
    (poll ? queryKeysOf(path) : []).map(
      ([key]) =>
        `${collection.name}.${name} has "${key}" in its "path", where anyone who may read the definition sees it. If it is a credential, move it to the collection's auth: { type: ApiKey, location: QUERY, name: ${key}, value: … }.`,
    ),
  )

function idleThreads(settings: SourceSettings): string[] {
  const [threads, cores] = [threadCount(settings), availableParallelism()]
  const setting = threads > settings.serverThreads ? 'acceptors' : 'serverThreads'
  return threads > cores
    ? [
        `"${setting}" is ${threads}, which is more than this machine has cores, so some only take memory. Set it to ${cores}.`,
      ]
    : []
}
