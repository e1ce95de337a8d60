/** Shows the requests that an outbound endpoint would send, before it is saved. */
import {
  type AdminRoute,
  type Operation,
  type Resource,
  type SettingsOf,
  type ShownRequest,
  tableId,
} from '../../../sdk/index.js'
import { errorMessage, MASK } from '../../../sdk/kit/index.js'
import { idOf, OPERATIONS, ofKind } from '../definitions/common.js'
import {
  type OutboundCollection,
  type OutboundEndpoint,
  outboundEndpointSchema,
  type TargetSettings,
} from '../definitions/outbound.js'
import { sampleText } from '../source/samples.js'
import { previewRequest } from '../target/preview.js'
import { checkOutboundEndpoint } from '../target/validate.js'
import { validatedParent } from './draft-endpoint.js'
import { testSchema } from './test-request.js'

export interface RequestPreview {
  readonly operation: Operation
  readonly request?: ShownRequest
  /** Why the row would be rejected. */
  readonly error?: string
}

const bodySchema = {
  type: 'object',
  required: ['endpoint'],
  additionalProperties: false,
  properties: { endpoint: outboundEndpointSchema, values: testSchema.properties.values },
} as const

export const requestPreviewRoute: AdminRoute = {
  method: 'POST',
  path: '/api-agent/preview',
  // Its errors tell which bindings a header's secret value names.
  access: 'write',
  summary: 'The request for each operation of an outbound `endpoint`, with `values` or made-up ones. Nothing is sent.',
  body: bodySchema,
  async handle(_request, { body, resources: stored }) {
    const given = body as SettingsOf<typeof bodySchema>
    const endpoint = withStoredHeaders(given.endpoint, stored)
    const { parent, resources } = validatedParent<OutboundCollection, OutboundEndpoint>(
      'outbound',
      endpoint,
      stored,
      checkOutboundEndpoint,
    )
    const table = tableId({ schema: parent.name, name: endpoint.name })
    const samples = endpoint.bindings.map((bound) => [bound.name, sampleText(bound)])
    const row = { ...Object.fromEntries(samples), ...given.values }
    const previews = OPERATIONS.map((op): RequestPreview => {
      const write = { id: 'preview', source: table, table, key: [], op, [op === 'Delete' ? 'before' : 'after']: row }
      try {
        const request = previewRequest({} as TargetSettings, write, { resources, masked: [] })
        return { operation: op, request: withCredential(request, parent) }
      } catch (error) {
        return { operation: op, error: errorMessage(error) }
      }
    })
    return Response.json(previews)
  },
}

/** A header's value may name bindings, which then aren't sent as headers of their own. */
function withStoredHeaders(endpoint: OutboundEndpoint, resources: readonly Resource[]): OutboundEndpoint {
  const stored = ofKind<OutboundEndpoint>(resources, 'outbound-endpoint').find(({ id }) => id === idOf(endpoint))
  const headers = endpoint.headers.map(
    (header) =>
      (header.valueTemplate === MASK && stored?.value.headers.find(({ name }) => name === header.name)) || header,
  )
  return { ...endpoint, headers }
}

/** Shows where the collection's credential and signature go, and never their values. */
function withCredential(request: ShownRequest, { auth, sign }: OutboundCollection): ShownRequest {
  const { type = 'None', location, name = '' } = auth ?? {}
  const inQuery = type === 'ApiKey' && location === 'QUERY'
  const added: [string, string][] = []
  if (type === 'ApiKey' && !inQuery) added.push([name, MASK])
  if (type !== 'ApiKey' && type !== 'None')
    added.push(['authorization', `${type === 'Basic' ? 'Basic' : 'Bearer'} ${MASK}`])
  if (sign) added.push(['webhook-signature', MASK])
  const query = inQuery ? `${request.url.includes('?') ? '&' : '?'}${encodeURIComponent(name)}=${MASK}` : ''
  return { ...request, url: request.url + query, headers: [...added, ...request.headers] }
}
