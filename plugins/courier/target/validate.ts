/** Validates an outbound endpoint. */
import type { CheckContext, Fault, Resource } from '../../../sdk/index.js'
import { errorMessage, suggest } from '../../../sdk/kit/index.js'
import { CONTROL_CHARACTER, HEADER_NAME, isTransportHeader } from '../../http/headers.js'
import { isArrayStep } from '../../http/json-layout.js'
import { namingErrors, OPERATIONS, ofKind, placeholdersOf, WHOLE_BODY, wireName } from '../definitions/common.js'
import type { OutboundCollection, OutboundEndpoint } from '../definitions/outbound.js'
import { OPERATION_PLACEHOLDER, type RequestShape, requestShapeOf } from '../definitions/request-shape.js'
import { batchErrors, remoteIdErrors } from './validate-batch.js'
import { wireText } from './values.js'

export function checkOutboundEndpoint(resource: Resource<OutboundEndpoint>, { resources }: CheckContext): Fault[] {
  const endpoint = resource.value
  const collection = ofKind<OutboundCollection>(resources, 'outbound-collection').find(
    ({ id }) => id === endpoint.collectionId,
  )
  const shapes = OPERATIONS.map((operation) => requestShapeOf(endpoint, operation))
  const own = [
    ...shapes.flatMap((shape) => [...pathErrors(endpoint, shape), ...bodyErrors(shape)]),
    ...headerErrors(endpoint, collection?.value),
    ...bindingErrors(endpoint, shapes),
    ...answerErrors(endpoint),
    ...batchErrors(endpoint),
    ...remoteIdErrors(endpoint),
  ]
  const distinct = new Map(own.map((error) => [error.message, error]))
  return [
    ...namingErrors(resource, resources),
    ...[...distinct.values()].map(({ path, message }) => ({
      path,
      message: `endpoint "${endpoint.name}": ${message}`,
    })),
  ]
}

function* answerErrors({ answers, batch }: OutboundEndpoint): Generator<Fault> {
  for (const [index, { response, outcome, ...conditions }] of answers.entries()) {
    if (response === undefined || (Object.keys(conditions).length === 0 && ['delivered', 'retry'].includes(outcome)))
      continue
    yield {
      path: ['answers', index],
      message: 'a rule with "response" takes only an "outcome", of delivered or retry.',
    }
  }
  if (batch?.results?.answers.some(({ response }) => response !== undefined))
    yield {
      path: ['batch', 'results', 'answers'],
      message: 'a rule with "response" belongs in the endpoint\'s own "answers".',
    }
}

function unbound({ bindings }: OutboundEndpoint, template: string): string[] {
  return placeholdersOf(template).filter(
    (name) => name !== OPERATION_PLACEHOLDER && !bindings.some((bound) => bound.name === name),
  )
}

function* pathErrors(
  endpoint: OutboundEndpoint,
  { template, displaced, bodyType, verb }: RequestShape,
): Generator<Fault> {
  const path = ['pathTemplate']
  for (const name of unbound(endpoint, template)) {
    yield {
      path,
      message: `{${name}} has no binding.${suggest(
        name,
        endpoint.bindings.map((bound) => bound.name),
      )}`,
    }
  }
  const fixed = template.replace(/\{[^{}]*\}/g, 'x')
  if (/[{}#]|^\/https?:\/\//i.test(fixed) || !fixed.isWellFormed() || /\/\.\.?(\/|$)/.test(fixed.split('?')[0] ?? '')) {
    yield { path, message: `"${template}" must be a path, with no "#", dot segment or unpaired brace.` }
  }
  for (const { name } of bodyType === 'NONE' ? displaced : []) {
    yield {
      path,
      message: `${verb} ${template} has neither {${name}} nor a body, so it would not say which row is meant.`,
    }
  }
}

function* bodyErrors({ body, bodyType, operationField, keyField, batch }: RequestShape): Generator<Fault> {
  const path = ['bindings']
  const names = body.map(wireName)
  if (names.includes(WHOLE_BODY)) {
    if (names.length > 1 || bodyType !== 'JSON' || batch) {
      yield { path, message: 'a binding with the field "$" must be alone in a JSON body, with no "batch".' }
    }
    return
  }
  const reserved = [operationField ?? [], keyField ?? []].flat()
  const all = [...reserved, ...names]
  const clashOf = clashFinder(bodyType === 'JSON')
  for (const name of all) {
    const clash = clashOf(name)
    if (clash === undefined) continue
    const remedy =
      clash === operationField ? 'Rename one, or set "operationField" to another name or null.' : 'Rename one.'
    yield { path, message: `the body can't hold both "${clash}" and "${name}". ${remedy}` }
  }
}

/**
 * Returns a function that takes names in turn, and gives an earlier one that clashes: it is the same, one is the other's
 * parent, or they would make the same field both an array and an object. Only JSON `nests`.
 */
function clashFinder(nests: boolean): (name: string) => string | undefined {
  interface Field {
    /** The first name that led here, and the first that ended here. */
    readonly first: string
    ended?: string
    readonly inner: Map<string, Field>
  }
  const root: Field = { first: '', inner: new Map() }
  return (name) => {
    let [field, clash]: [Field, string | undefined] = [root, undefined]
    for (const step of nests ? name.split('.') : [name]) {
      const [sibling] = field.inner
      clash ??= field.ended
      if (nests && sibling && isArrayStep(sibling[0]) !== isArrayStep(step)) clash ??= sibling[1].first
      const known = field.inner.get(step)
      const next = known ?? { first: name, inner: new Map() }
      field.inner.set(step, next)
      field = next
    }
    clash ??= field.ended ?? (field.inner.size > 0 ? field.first : undefined)
    field.ended ??= name
    return clash
  }
}

function* headerErrors(endpoint: OutboundEndpoint, collection: OutboundCollection | undefined): Generator<Fault> {
  const { auth, sign } = collection ?? {}
  const credential =
    auth?.type === 'ApiKey' ? auth.location !== 'QUERY' && auth.name : auth && auth.type !== 'None' && 'authorization'
  const taken = new Set(['idempotency-key', 'courier-position', ...(credential ? [credential.toLowerCase()] : [])])
  for (const name of [
    ...endpoint.headers.map((header) => header.name),
    ...[...new Set(OPERATIONS.flatMap((operation) => requestShapeOf(endpoint, operation).headers))].map(wireName),
  ]) {
    const lower = name.toLowerCase()
    const path = ['headers']
    if (!HEADER_NAME.test(name)) yield { path, message: `"${name}" is not a header name.` }
    else if (isTransportHeader(name)) yield { path, message: `the ${name} header belongs to the transport. Remove it.` }
    else if (taken.has(lower) || (sign && lower.startsWith('webhook-')))
      yield {
        path,
        message: `the ${name} header is set already, by the hub, "auth", "sign" or this endpoint. Remove it here.`,
      }
    taken.add(lower)
  }
  for (const [index, { name, valueTemplate }] of endpoint.headers.entries()) {
    // Neither message quotes the value, which is a secret.
    const path = ['headers', index]
    if (CONTROL_CHARACTER.test(valueTemplate))
      yield { path, message: `the ${name} header holds a line break or another control character.` }
    if (unbound(endpoint, valueTemplate).some((inner) => /^[\w.-]+$/.test(inner))) {
      yield { path, message: `the ${name} header has a {placeholder} with no binding.` }
    }
  }
}

function* bindingErrors(endpoint: OutboundEndpoint, shapes: readonly RequestShape[]): Generator<Fault> {
  const { bindings } = endpoint
  for (const [index, bound] of bindings.entries()) {
    const { name, location, required, defaultValue = null } = bound
    const path = ['bindings', index]
    if (location === 'BODY' && shapes.every(({ bodyType }) => bodyType === 'NONE')) {
      yield {
        path,
        message: `"${name}" is in the BODY, and the request has none. Set its "location", or the "bodyType".`,
      }
    }
    if (bound.whenNull && (location !== 'BODY' || required))
      yield { path, message: `"${name}" has "whenNull", which is for a BODY binding with "required: false".` }
    const inForm = location === 'BODY' && shapes.some(({ bodyType }) => bodyType === 'FORM_URLENCODED')
    if (bound.style && location !== 'QUERY' && !inForm)
      yield { path, message: `"${name}" has a "style", which is for a query or a form.` }
    if (location === 'PATH' && !required)
      yield { path, message: `"${name}" is part of the key, so it can't be optional.` }
    try {
      if (defaultValue !== null) wireText(bound, defaultValue)
    } catch (error) {
      yield { path: [...path, 'defaultValue'], message: `the default doesn't fit. ${errorMessage(error)}` }
    }
  }
}
