import type { JSX } from 'preact'
import { useState } from 'preact/hooks'
import {
  api,
  Code,
  DataTable,
  ErrorNotice,
  Form,
  type PipelineDraft,
  type PipelineStatus,
  TextArea,
  TextInput,
  url,
  useAction,
  useGet,
  useRights,
} from '../../../src/console/index.js'
import type { PreviewResult } from '../admin/preview.js'
import type { ProposedBindings } from '../admin/proposals.js'
import { servedNames, wireName } from '../definitions/common.js'
import { DEFAULT_HOST, DEFAULT_PORT } from '../definitions/defaults.js'
import { type CollectionDraft, type EndpointDraft, type Saved, type SourceDraft, saveable } from './model.js'

interface Props {
  readonly endpoint: EndpointDraft
  readonly collection: Saved<CollectionDraft>
  readonly onPropose: ((endpoint: EndpointDraft) => void) | undefined
}

const quoted = (text: string): string => `'${text.replaceAll("'", "'\\''")}'`

export function Preview({ endpoint, collection, onPropose }: Props): JSX.Element {
  const [given, setGiven] = useState({ url: '', headers: '', body: '' })
  const [shown, setShown] = useState<{ result: PreviewResult; curl: string }>()
  const action = useAction()
  const pipelines = useGet<PipelineStatus[]>('/pipelines').data ?? []

  async function preview(): Promise<void> {
    const lines = given.headers.split('\n').filter((line) => line.includes(':'))
    const headers =
      lines.length > 0
        ? Object.fromEntries(lines.map((line) => line.split(/:(.*)/s, 2).map((part) => part.trim())))
        : undefined
    const request = {
      ...(given.url && { url: given.url }),
      ...(headers && { headers }),
      ...(given.body && { body: given.body }),
    }
    setShown(undefined)
    const result = await api<PreviewResult>('POST', '/api-agent/inbound/preview', {
      endpoint: saveable(endpoint),
      ...request,
    })
    const sent: PreviewResult['sample'] = { ...result.sample, ...request }
    const parts = [
      `curl --globoff -X ${endpoint.httpVerb} ${quoted((await rootFor(collection, pipelines)) + sent.url)}`,
      '-H "Authorization: Bearer $TOKEN"',
      ...Object.entries(sent.headers).map(([name, value]) => `-H ${quoted(`${name}: ${value}`)}`),
      ...(sent.body ? [`--data-raw ${quoted(sent.body)}`] : []),
    ]
    setShown({ result, curl: parts.join(' \\\n  ') })
  }

  async function propose(): Promise<void> {
    const { bindings, bulk } = await api<ProposedBindings>('POST', '/api-agent/inbound/bindings', given.body)
    const fresh = bindings.filter(
      (binding) =>
        !endpoint.bindings.some((other) => other.name === binding.name || wireName(other) === wireName(binding)),
    )
    onPropose?.({ ...endpoint, ...(bulk && { bulk }), bindings: [...endpoint.bindings, ...fresh] })
  }

  return (
    <section class="card">
      <h2>Try a request</h2>
      <Form label="Preview" onSubmit={() => action.run(preview)}>
        <TextArea
          label="Sample payload"
          rows={5}
          placeholder="Paste JSON here, or leave it empty for a made-up sample."
          value={given.body}
          onChange={(body) => setGiven({ ...given, body })}
        />
        <div class="fields">
          <TextInput
            label="Sample path and query"
            placeholder={shown?.result.sample.url ?? 'made up from the bindings'}
            value={given.url}
            onChange={(value) => setGiven({ ...given, url: value })}
          />
          <TextArea
            label="Sample headers"
            rows={1}
            placeholder="Name: value"
            value={given.headers}
            onChange={(headers) => setGiven({ ...given, headers })}
          />
        </div>
        <div class="bar">
          <button type="submit" class="primary" disabled={action.busy}>
            Preview the row
          </button>
          {useRights().writes && onPropose && (
            <button type="button" disabled={!given.body} onClick={() => action.run(propose)}>
              Propose bindings
            </button>
          )}
          <span class="muted">Nothing is queued.</span>
        </div>
      </Form>
      <ErrorNotice error={action.error} />
      {shown && <PreviewedRow result={shown.result} />}
      {shown && <Code label="As a curl line" text={shown.curl} />}
    </section>
  )
}

/** Returns the URL of the listener that serves a collection, or the default address while none does. */
async function rootFor(
  { id, name, basePath = name }: Saved<CollectionDraft>,
  pipelines: readonly PipelineStatus[],
): Promise<string> {
  for (const pipeline of pipelines.filter(({ source }) => source.url)) {
    const { source } = await api<PipelineDraft>('GET', url`/pipelines/${pipeline.name}/config`)
    const settings: SourceDraft = source.config ?? {}
    const served = servedNames(settings)
    if ([id, name, basePath].some((known) => served.includes(known)))
      return [pipeline.source.url, ...String(settings.inboundPathPrefix ?? '').split('/')].filter(Boolean).join('/')
  }
  return `http://${DEFAULT_HOST}:${DEFAULT_PORT}`
}

function PreviewedRow({ result: { status, detail, rows, errors } }: { result: PreviewResult }): JSX.Element {
  const [first] = rows ?? []
  if (!first) {
    return (
      <ErrorNotice
        error={`The response would be ${status}.\n${errors?.map((error) => `${error.binding}: ${error.detail}`).join('\n') ?? detail}`}
      />
    )
  }
  const cells = Object.entries(first.row).map(([name, value]) => [
    <code key="name">{name}</code>,
    value === null ? <i class="muted">NULL</i> : String(value),
  ])
  return (
    <>
      <p class="notice good" role="status">
        The response would be {status}, and the request would give{' '}
        {rows?.length === 1 ? `this ${first.op}` : `${rows?.length} rows. The first is this ${first.op}`}.
      </p>
      <DataTable label="The row" headings={['Column', 'Value']} rows={cells} />
    </>
  )
}
