/** Which pipelines serve an inbound collection, and how to call it there. */
import type { JSX } from 'preact'
import {
  api,
  Code,
  NewTokens,
  type PipelineDraft,
  type PipelineStatus,
  url,
  useGet,
  useLive,
  useNewTokens,
} from '../../../src/console/index.js'
import type { PreviewResult } from '../admin/preview.js'
import { servedNames } from '../definitions/common.js'
import { SENDERS } from './hints.js'
import {
  BASES,
  type CollectionDraft,
  type EndpointDraft,
  linkTo,
  PLUGIN_NAME,
  type Saved,
  type SourceDraft,
  saveable,
} from './model.js'

interface Server {
  readonly pipeline: PipelineStatus
  /** The listener's URL with its prefix, unless the source only polls. */
  readonly root: string | undefined
  serves(collection: Saved<CollectionDraft>): boolean
}

async function serverOf(pipeline: PipelineStatus): Promise<Server> {
  const { source } = await api<PipelineDraft>('GET', url`/pipelines/${pipeline.name}/config`)
  const settings: SourceDraft = source.config ?? {}
  const prefix = String(settings.inboundPathPrefix ?? '').split('/')
  return {
    pipeline,
    root: pipeline.source.url && [pipeline.source.url, ...prefix].filter(Boolean).join('/'),
    serves: ({ id, name, basePath = name }) =>
      [id, name, basePath].some((known) => servedNames(settings).includes(known)),
  }
}

export async function serversOf(collection: Saved<CollectionDraft>): Promise<Server[]> {
  const pipelines = await api<PipelineStatus[]>('GET', '/pipelines')
  const all = pipelines.filter(({ source }) => source.plugin.toLowerCase() === PLUGIN_NAME).map(serverOf)
  return (await Promise.all(all)).filter(({ serves }) => serves(collection))
}

/** Says so if an endpoint's requests would not be taken, or its rows not be delivered. */
export function ServingNotice(props: {
  servers: Server[] | undefined
  collection: Saved<CollectionDraft>
  endpoint: EndpointDraft
}): JSX.Element | null {
  const { servers, collection, endpoint } = props
  if (servers?.length === 0) {
    return (
      <p class="notice warn">
        No pipeline serves this collection yet, so nothing takes its requests.{' '}
        <a href="#/new-pipeline">Make a pipeline</a> for it.
      </p>
    )
  }
  const [first] = servers ?? []
  const isMapped = servers?.some(({ pipeline }) =>
    pipeline.entities.some(({ source }) => source === `${collection.name}.${endpoint.name}`),
  )
  if (!first || isMapped || endpoint.table) return null
  return (
    <p class="notice warn">
      No table takes this endpoint's rows yet. Map it in the pipeline{' '}
      <a href={url`#/pipelines/${first.pipeline.name}` + (first.pipeline.owner === 'api' ? '/edit' : '')}>
        {first.pipeline.name}
      </a>
      .
    </p>
  )
}

const quoted = (text: string): string => `'${text.replaceAll("'", "'\\''")}'`

interface CallProps {
  readonly root: string
  readonly request: PreviewResult['sample']
  readonly signedBy: string | undefined
  readonly token?: string | undefined
}

/** A signed collection gets no `curl` line, since only its sender can sign one. */
export function HowToCall({ root, request, signedBy, token = '$TOKEN' }: CallProps): JSX.Element {
  if (signedBy) {
    return (
      <>
        <p>
          Give the sender ({SENDERS[signedBy] ?? signedBy}) this URL, at an address that it can reach. A request without
          its signature gets 401.
        </p>
        <Code label="The URL" text={root + request.url} />
      </>
    )
  }
  const parts = [
    `curl --globoff -X ${request.method} ${quoted(root + request.url)}`,
    `-H "Authorization: Bearer ${token}"`,
    ...Object.entries(request.headers).map(([name, value]) => `-H ${quoted(`${name}: ${value}`)}`),
    ...(request.body ? [`--data-raw ${quoted(request.body)}`] : []),
  ]
  return <Code label="As a curl line" text={parts.join(' \\\n  ')} />
}

/** Until a pipeline has delivered a row, its page shows how to send one. */
export function FirstRow({ pipeline }: { pipeline: PipelineStatus }): JSX.Element | null {
  const isIdle = pipeline.source.url !== undefined && pipeline.entities.every(({ counts }) => counts.delivered === 0)
  const collections = useGet<Saved<CollectionDraft>[]>(isIdle ? `${BASES.inbound}/collections` : undefined).data
  const endpoints = useGet<Saved<EndpointDraft>[]>(isIdle ? `${BASES.inbound}/endpoints` : undefined).data
  const collectionOf = ({ collectionId }: EndpointDraft): Saved<CollectionDraft> | undefined =>
    collections?.find(({ id }) => id === collectionId)
  const endpoint = endpoints?.find(
    (one) => !one.poll && pipeline.entities.some(({ source }) => source === `${collectionOf(one)?.name}.${one.name}`),
  )
  const { data: [server, preview] = [] } = useLive(endpoint?.id, () =>
    Promise.all([
      serverOf(pipeline),
      api<PreviewResult>('POST', `${BASES.inbound}/preview`, { endpoint: endpoint && saveable(endpoint) }),
    ]),
  )
  const token = useNewTokens().find(({ name }) => name === pipeline.name)?.token
  if (!endpoint || !server?.root || !preview) return token ? <NewTokens /> : null
  return (
    <section class="card" aria-label="Send a row">
      <h2>
        Send a row to <a href={linkTo('inbound', 'endpoints', endpoint.id)}>{endpoint.name}</a>
      </h2>
      <HowToCall root={server.root} request={preview.sample} signedBy={preview.signedBy} token={token} />
      {token && <NewTokens />}
    </section>
  )
}
