import {
  type AdminRoute,
  columnValue,
  type ExampleRequest,
  type Operation,
  type SettingsOf,
} from '../../../sdk/index.js'
import { MASK } from '../../../sdk/kit/index.js'
import {
  basePathOf,
  type InboundCollection,
  type InboundEndpoint,
  inboundEndpointSchema,
  keyOf,
} from '../definitions/inbound.js'
import { partsOf } from '../source/multipart.js'
import { type BindingError, Problem } from '../source/problem.js'
import { InboundRequest } from '../source/request.js'
import { endpointFor, Router } from '../source/router.js'
import { sampleRequest } from '../source/samples.js'
import { acceptedStatuses, withSenderDefaults } from '../source/senders/sender.js'
import { checkInboundEndpoint } from '../source/validate.js'
import { validatedParent } from './draft-endpoint.js'
import { proposalRoute } from './proposals.js'
import { requestPreviewRoute } from './request-preview.js'

/** What the listener would make of a request. */
export interface PreviewResult {
  /** A made-up request, which supplies the parts that the caller left out. */
  readonly sample: ExampleRequest
  /** The bindings that key a row. With none, rows are keyed by `_seq`. */
  readonly key: readonly string[]
  /** The collection's signature scheme. The rest holds for a request with a valid signature, and any other gets 401. */
  readonly signedBy?: string | undefined
  readonly status: number
  readonly detail?: string
  readonly rows?: readonly { readonly op: Operation; readonly row: Readonly<Record<string, unknown>> }[]
  readonly errors?: readonly BindingError[]
}

const previewSchema = {
  type: 'object',
  required: ['endpoint'],
  additionalProperties: false,
  properties: {
    endpoint: inboundEndpointSchema,
    url: { type: 'string', description: 'The path and query. Default: a sample.' },
    headers: { type: 'object', additionalProperties: { type: 'string' } },
    body: { type: 'string' },
  },
} as const

export const previewRoutes: AdminRoute[] = [
  {
    method: 'POST',
    path: '/api-agent/inbound/preview',
    access: 'read',
    summary: 'The rows, or the errors, that an endpoint would make of a request. Nothing is queued.',
    body: previewSchema,
    async handle(_request, context) {
      const { resources, masks, isMasked } = context
      const given = context.body as SettingsOf<typeof previewSchema>
      const collection = validatedParent<InboundCollection, InboundEndpoint>(
        'inbound',
        given.endpoint,
        resources,
        checkInboundEndpoint,
      ).parent
      const endpoint = withSenderDefaults(collection, given.endpoint)
      const sample = sampleRequest('', collection, endpoint)
      const common = { sample, key: keyOf(endpoint), signedBy: collection.verify?.scheme }
      const respond = (result: Omit<PreviewResult, keyof typeof common>): Response =>
        Response.json({ ...common, ...result })
      if (endpoint.poll)
        return respond({ status: 200, detail: 'A polled endpoint takes no request, so it has none to preview.' })
      if (endpoint.table)
        return respond({ status: 200, detail: 'A SQL endpoint runs against its table, so it has no row to preview.' })
      const { url = sample.url, headers = sample.headers, body = sample.body ?? '' } = given
      const onTheWire = Object.entries(headers).map(([name, value]) => [
        name.toLowerCase(),
        Buffer.from(value).toString('latin1'),
      ])
      try {
        const router = new Router([{ id: endpoint.collectionId, collection, endpoints: [endpoint] }])
        const { group, pathValues, query } = router.match(
          endpoint.httpVerb,
          url.replace(/[^\x21-\x7e]+/g, (text) => encodeURI(text.toWellFormed())),
        )
        const [sent, bytes] = [Object.fromEntries(onTheWire), Buffer.from(body)]
        const inbound = new InboundRequest(pathValues, query, sent, bytes, await partsOf(sent, bytes))
        const compiled = endpointFor(group, inbound)
        if (!compiled)
          return respond({
            status: endpoint.respond?.status ?? 200,
            detail: 'It doesn\'t match "when", so it would be ignored.',
          })
        const rows = compiled.bind(inbound, masks && !collection.verify).map(({ op, row }) => {
          const shown = Object.keys(row).map((name) => [
            name,
            row[name] !== null && isMasked(compiled.table, name) ? MASK : columnValue(row, name),
          ])
          return { op, row: Object.fromEntries(shown) }
        })
        return respond({ status: acceptedStatuses(collection, endpoint)[0] ?? 202, rows })
      } catch (error) {
        if (!(error instanceof Problem)) throw error
        const hint = error.status === 404 ? ` It starts with /${basePathOf(collection)}.` : ''
        return respond({ status: error.status, detail: error.detail + hint, errors: error.more.errors })
      }
    },
  },
  proposalRoute,
  requestPreviewRoute,
]
