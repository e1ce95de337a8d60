import type { JSX } from 'preact'
import { useState } from 'preact/hooks'
import {
  api,
  type Draft,
  ErrorList,
  ErrorNotice,
  type FieldError,
  type Live,
  liveErrors,
  More,
  RowValues,
  TextArea,
  TextInput,
  unfinishedIn,
  url,
  useAction,
  useLive,
} from '../../../src/console/index.js'
import type { PreviewResult } from '../admin/preview.js'
import type { ProposedBindings } from '../admin/proposals.js'
import { DEFAULT_HOST, DEFAULT_PORT } from '../definitions/defaults.js'
import { withProposal } from './endpoint-edits.js'
import { BASES, type EndpointDraft } from './model.js'
import { HowToCall } from './serving.js'

export interface EndpointPreview<T> extends Live<T> {
  readonly errors: readonly FieldError[]
}

/** Posts an unsaved endpoint to a preview route as the user types, and places the errors on its fields. */
export function useEndpointPreview<T>(
  path: string | undefined,
  endpoint: EndpointDraft,
  more: object,
): EndpointPreview<T> {
  const body = { endpoint, ...more }
  const isReady =
    path &&
    endpoint.name &&
    endpoint.bindings?.every(({ name }) => name) !== false &&
    unfinishedIn(endpoint).length === 0
  const live = useLive(isReady ? JSON.stringify(body) : undefined, () => api<T>('POST', path as string, body))
  return { ...live, errors: liveErrors(live.error, '', 'endpoint', '') }
}

export const proposeFor = (name: string, sample: string): Promise<ProposedBindings> =>
  api('POST', BASES.inbound + url`/bindings?name=${name}`, sample)

export const NO_SAMPLE = { url: '', headers: '', body: '' }

type Sample = typeof NO_SAMPLE

/** The parts of a request that the user has given. The hub makes up the rest. */
export function requestOf(given: Sample): Partial<PreviewResult['sample']> {
  const lines = given.headers.split('\n').filter((line) => line.includes(':'))
  const headers = Object.fromEntries(lines.map((line) => line.split(/:(.*)/s, 2).map((part) => part.trim())))
  return {
    ...(given.url && { url: given.url }),
    ...(lines.length > 0 && { headers }),
    ...(given.body && { body: given.body }),
  }
}

interface Props {
  readonly draft: Draft<EndpointDraft>
  readonly editable: boolean
  readonly preview: EndpointPreview<PreviewResult>
  /** The URL of the listener that serves the collection, if one does. */
  readonly root: string | undefined
  readonly sample: Sample
  setSample(sample: Sample): void
}

export function InboundPreview({ draft, editable, preview, root, sample, setSample }: Props): JSX.Element {
  const action = useAction()
  const [notes, setNotes] = useState<readonly string[]>([])
  const { data: result, errors, pending } = preview
  const propose = async (): Promise<void> => {
    const proposal = await proposeFor(draft.value.name ?? '', sample.body)
    draft.cursor.update((endpoint) => withProposal(endpoint, proposal))
    setNotes(proposal.notes)
  }
  const box = (key: keyof Sample): { value: string; onChange(text: string): void } => ({
    value: sample[key],
    onChange: (text) => setSample({ ...sample, [key]: text }),
  })
  return (
    <section class="card" aria-label="Preview">
      <h2>
        Try a request <small>Nothing is queued.</small>
      </h2>
      <TextArea
        label="Sample payload"
        placeholder="Paste a payload here, or leave it empty for a made-up sample."
        {...box('body')}
      />
      {editable && (
        <button type="button" disabled={!sample.body} onClick={() => action.run(propose)}>
          Propose bindings
        </button>
      )}
      <ErrorNotice error={action.error} />
      {notes.length > 0 && <p class="notice warn">{notes.join('\n')}</p>}
      <More title="Sample path and headers">
        <TextInput label="Sample path and query" placeholder={result?.sample.url} {...box('url')} />
        <TextArea label="Sample headers" rows={1} placeholder="Name: value" {...box('headers')} />
      </More>
      <div class="stack" aria-busy={pending}>
        <ErrorList errors={errors} value={draft.value} />
        {result && <PreviewedRow result={result} />}
        {result && !draft.value.poll && (
          <HowToCall
            root={root ?? `http://${DEFAULT_HOST}:${DEFAULT_PORT}`}
            request={{ ...result.sample, ...requestOf(sample) }}
            signedBy={result.signedBy}
          />
        )}
      </div>
    </section>
  )
}

function PreviewedRow({
  result: { status, detail, rows = [], errors, signedBy },
}: {
  result: PreviewResult
}): JSX.Element {
  const [first] = rows
  const caller = signedBy ? 'With a valid signature' : 'With a valid token'
  if (!first) {
    const why = errors?.map((error) => `${error.binding}: ${error.detail}`).join('\n') ?? detail
    return (
      <p class={status < 300 ? 'notice' : 'notice bad'}>
        {status < 300 ? why : `${caller}, the response would be ${status}.\n${why}`}
      </p>
    )
  }
  return (
    <figure class="stack" aria-label="The row">
      <p class="notice good">
        {caller}, the response would be {status}. It gives{' '}
        {rows.length === 1 ? `this ${first.op}` : `${rows.length} rows. The first is this ${first.op}`}.
      </p>
      <RowValues row={first.row} />
    </figure>
  )
}
