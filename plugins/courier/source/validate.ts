import type { CheckContext, Fault, Resource } from '../../../sdk/index.js'
import { suggest } from '../../../sdk/kit/index.js'
import { earlierAlike, namingErrors, ofKind, sameName, wireName } from '../definitions/common.js'
import {
  basePathOf,
  type InboundBinding,
  type InboundCollection,
  type InboundEndpoint,
  isBulk,
  keyOf,
  operationOf,
  pathOf,
  sqlOperationOf,
} from '../definitions/inbound.js'
import { hasAllowlist, mayCall } from './callers.js'
import { csvErrors } from './csv/validate.js'
import { apiErrors, pollErrors } from './poll/validate.js'
import { withSenderDefaults } from './senders/sender.js'
import { respondErrors, verifyErrors } from './senders/validate.js'
import { bindingErrors } from './validate-bindings.js'
import { pathErrors, routingErrors } from './validate-routes.js'

/** Two base paths can clash only if they start alike. */
const earlierCollections = earlierAlike<InboundCollection>(
  (collection) => basePathOf(collection).toLowerCase().split('/')[0] ?? '',
)
const earlierOnRoute = earlierAlike<InboundEndpoint>((endpoint) =>
  JSON.stringify([endpoint.collectionId, endpoint.httpVerb, pathOf(endpoint).replace(/\{[^{}]*\}/g, '{}')]),
)

export function checkInboundCollection(resource: Resource<InboundCollection>, context: CheckContext): Fault[] {
  const { baseUrl } = resource.value
  const endpoints = ofKind<InboundEndpoint>(context.resources, 'inbound-endpoint').filter(
    ({ value }) => value.collectionId === resource.id,
  )
  // One that is only polled has no URL here, and no callers.
  const takesRequests = baseUrl === undefined || endpoints.some(({ value }) => !value.poll)
  return [
    ...namingErrors(resource, context.resources),
    ...apiErrors(resource.value),
    ...(takesRequests ? collectionErrors(resource, context) : []),
  ]
}

function* collectionErrors(
  resource: Resource<InboundCollection>,
  { resources, callers }: CheckContext,
): Generator<Fault> {
  const collection = resource.value
  const { name, verify } = collection
  const basePath = basePathOf(collection)
  if (!basePath.split('/').every((segment) => /^(?!\.+$)[\w.~-]+$/.test(segment))) {
    const message = `collection "${name}": the base path "${basePath}" must be segments of letters, digits and "._~-". Set "basePath".`
    yield { path: ['basePath'], message }
  }
  const isWithin = (inner: string, outer: string): boolean =>
    `${inner}/`.toLowerCase().startsWith(`${outer}/`.toLowerCase())
  const conflicting = earlierCollections(resource, resources).find(
    (other) => isWithin(basePathOf(other), basePath) || isWithin(basePath, basePathOf(other)),
  )
  if (conflicting && !sameName(conflicting.name, name)) {
    yield {
      path: ['basePath'],
      message: `collection "${name}": "${conflicting.name}" has the base path "${basePathOf(conflicting)}" too, so their URLs could clash.`,
    }
  }
  if (!verify) {
    if (callers?.some((caller) => mayCall(collection, caller)) === false) {
      const joining = hasAllowlist(collection) || callers.length > 0 ? `, with "collections: [${name}]"` : ''
      yield {
        path: [],
        message: `collection "${name}": no active token can call it. Add one under "tokens"${joining}.`,
      }
    }
    return
  }
  if (collection.allowlist || collection.allowedTokenIds.length > 0) {
    yield {
      path: ['allowlist'],
      message: `collection "${name}": it takes signatures, not tokens, so it has no allowlist.`,
    }
  }
  yield* verifyErrors(verify)
}

export function checkInboundEndpoint(
  resource: Resource<InboundEndpoint>,
  { resources, stored = false }: CheckContext,
): Fault[] {
  const parent = ofKind<InboundCollection>(resources, 'inbound-collection').find(
    ({ id }) => id === resource.value.collectionId,
  )?.value
  const endpoint = parent ? withSenderDefaults(parent, resource.value) : resource.value
  const own = endpoint.poll
    ? [...pollErrors(endpoint, endpoint.poll, parent), ...keyErrors({ ...endpoint, httpVerb: 'POST' })]
    : [
        ...pathErrors(endpoint),
        ...(endpoint.table ? sqlErrors(endpoint) : keyErrors(endpoint)),
        ...routingErrors(
          endpoint,
          parent,
          earlierOnRoute(resource, resources).filter(({ poll }) => !poll),
          stored,
        ),
        ...respondErrors(endpoint),
        ...csvErrors(endpoint),
      ]
  if (!stored && !endpoint.table && endpoint.bindings.length === 0 && endpoint.httpVerb !== 'GET') {
    const message =
      'it has no bindings, so it would keep nothing of a request. Add some, such as { name: body, field: $, type: JSON } for the whole body, or write to a database at once with "table".'
    own.push({ path: [], message })
  }
  return [
    ...namingErrors(resource, resources),
    ...own.map(({ path, message }) => ({ path, message: `endpoint "${endpoint.name}": ${message}` })),
    ...resource.value.bindings.flatMap((bound, index) =>
      [...bindingErrors(bound, endpoint)].map(({ path, message }) => ({
        path: ['bindings', index, ...path],
        message: `binding "${bound.name}": ${message}`,
      })),
    ),
  ]
}

function* sqlErrors(endpoint: InboundEndpoint): Generator<Fault> {
  const operation = sqlOperationOf(endpoint)
  const reads = operation === 'READ' || operation === 'LIST'
  if (reads !== (endpoint.httpVerb === 'GET'))
    yield { path: ['operation'], message: 'GET goes with READ and LIST, and only with those.' }
  for (const key of ['keyBindings', 'operationBinding', 'dedupeBinding', 'when', 'bulk'] as const) {
    if (endpoint[key])
      yield { path: [key], message: `"${key}" is for endpoints that queue rows, and this one has "table".` }
  }
  if (endpoint.maxRows && operation !== 'LIST') yield { path: ['maxRows'], message: '"maxRows" is for LIST.' }
  if (endpoint.bodyType === 'FORM_URLENCODED' || endpoint.bodyType === 'CSV')
    yield { path: ['bodyType'], message: 'a SQL endpoint takes JSON.' }
  if (operation !== 'LIST' && operation !== 'CREATE' && !pathOf(endpoint).includes('{')) {
    yield { path: ['path'], message: `${operation} needs the table's key in the path, as {column}.` }
  }
  for (const bound of endpoint.bindings) {
    const filters = operation === 'LIST' && bound.location === 'QUERY' && !['limit', 'cursor'].includes(wireName(bound))
    if (bound.location === 'PATH' || filters) continue
    yield {
      path: ['bindings'],
      message: `a SQL endpoint takes PATH bindings, and for LIST also QUERY ones but "limit" and "cursor". Remove "${bound.name}".`,
    }
  }
}

function* keyErrors(endpoint: InboundEndpoint): Generator<Fault> {
  const operation = sqlOperationOf(endpoint)
  if (
    endpoint.httpVerb === 'GET' ||
    operation === 'READ' ||
    operation === 'LIST' ||
    endpoint.maxRows ||
    endpoint.responseFields?.length
  ) {
    yield {
      path: [],
      message:
        'GET, READ, LIST, "maxRows" and "responseFields" need a database table to read. Add table: { agent: AGENT, name: TABLE }, where AGENT is the name of a SQLite or PostgreSQL agent of this pipeline.',
    }
    return
  }
  const { bindings, operationBinding, dedupeBinding } = endpoint
  const find = (name: string | undefined): InboundBinding | undefined => bindings.find((bound) => bound.name === name)
  for (const key of ['keyBindings', 'operationBinding', 'dedupeBinding'] as const) {
    for (const name of [endpoint[key] ?? []].flat().filter((name) => !find(name))) {
      const known = bindings.map((bound) => bound.name)
      yield {
        path: [key],
        message: `"${key}" names "${name}", which is not one of its bindings.${suggest(name, known)}`,
      }
    }
  }
  const key = keyOf(endpoint)
  if (new Set(key).size < key.length) yield { path: ['keyBindings'], message: '"keyBindings" names a binding twice.' }
  for (const name of key.filter((name) => find(name)?.required === false)) {
    yield { path: ['keyBindings'], message: `the key "${name}" can't be optional.` }
  }
  if (isBulk(endpoint) && key.length > 0 && key.every((name) => (find(name)?.location ?? 'BODY') !== 'BODY')) {
    const message =
      'all items of a bulk request would have one key, and overwrite each other. Name a BODY binding in "keyBindings".'
    yield { path: ['keyBindings'], message }
  }
  if (key.length === 0 && (operationBinding !== undefined || operationOf(endpoint) !== 'Insert')) {
    yield { path: [], message: 'to update or delete a row it needs a key. Add a PATH binding or "keyBindings".' }
  }
  if ((find(operationBinding)?.type ?? 'STRING') !== 'STRING') {
    yield { path: ['operationBinding'], message: 'the operation binding must be a STRING.' }
  }
  if ((find(dedupeBinding)?.defaultValue ?? null) !== null) {
    const message = `"${dedupeBinding}" identifies each request, so it can have no default: every request without it would count as a duplicate.`
    yield { path: ['dedupeBinding'], message }
  }
  if (isBulk(endpoint) && find(dedupeBinding)?.location === 'BODY') {
    yield {
      path: ['dedupeBinding'],
      message: 'a bulk request has one dedupe key, so "dedupeBinding" can\'t be in its items. Use a header.',
    }
  }
}
