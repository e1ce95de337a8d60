import type { JSX } from 'preact'
import { useState } from 'preact/hooks'
import {
  api,
  Code,
  type Draft,
  ErrorList,
  ErrorNotice,
  Form,
  More,
  requestText,
  Select,
  TextInput,
  type Tone,
  time,
  useAction,
  useGet,
  useRights,
  type Values,
} from '../../../src/console/index.js'
import type { RequestPreview } from '../admin/request-preview.js'
import type { TestResult } from '../admin/test-request.js'
import { OPERATIONS } from '../definitions/common.js'
import type { EndpointPreview } from './inbound-preview.js'
import { apiPath, type EndpointDraft, withDefaults } from './model.js'

interface Props {
  readonly draft: Draft<EndpointDraft>
  /** It is undefined until the endpoint has been saved. */
  readonly id: string | undefined
  readonly preview: EndpointPreview<RequestPreview[]>
  /** The sample values that the user has typed, by binding. */
  readonly values: Values
  onType(name: string, text: string): void
}

/** Shows what an outbound endpoint would send, and lets the user really send it. */
export function OutboundRequests({ draft, id, preview, values, onType }: Props): JSX.Element {
  const { writes } = useRights()
  const bindings = (draft.value.bindings ?? []).filter(({ name }) => name).map(withDefaults)
  return (
    <>
      {writes && (
        <section class="card" aria-label="Preview">
          <h2>
            Requests <small>Nothing is sent. A value that you leave empty is made up.</small>
          </h2>
          <div class="fields">
            {bindings.map(({ name, type, required }) => (
              <TextInput
                key={name}
                label={name}
                placeholder={`${type}${required ? '' : ', optional'}`}
                value={String(values[name] ?? '')}
                onChange={(text) => onType(name, text)}
              />
            ))}
          </div>
          <div class="stack" aria-busy={preview.pending}>
            <ErrorList errors={preview.errors} value={draft.value} />
            {preview.data?.map(({ operation, request, error }) => (
              <div key={operation} class="operation">
                <h3>{operation}</h3>
                {request ? (
                  <Code label={`${operation} request`} text={requestText(request)} />
                ) : (
                  <p class="notice bad">{error}</p>
                )}
              </div>
            ))}
          </div>
        </section>
      )}
      {id !== undefined && (
        <TestRequest path={apiPath('outbound', 'endpoints', id)} dirty={draft.dirty} values={values} />
      )}
    </>
  )
}

function TestRequest({ path, dirty, values }: { path: string; dirty: boolean; values: Values }): JSX.Element {
  const history = useGet<TestResult[]>(`${path}/history`)
  const [operation, setOperation] = useState('Insert')
  const action = useAction()
  const send = (): Promise<void> => api('POST', `${path}/test`, { operation, values }).then(history.reload)
  const note = dirty
    ? 'Save the endpoint first.'
    : 'It really calls the API, with only the values that you have typed above.'
  return (
    <section class="card" aria-label="Test request">
      <h2>Test request</h2>
      {useRights().writes && (
        <Form label="Send a test request" onSubmit={() => action.run(send)}>
          <div class="fields inline">
            <Select label="Operation" options={OPERATIONS} value={operation} onChange={setOperation} />
            <button type="submit" disabled={dirty} aria-disabled={action.busy}>
              Send test request
            </button>
          </div>
          <p class={action.busy ? 'notice busy' : 'muted'} role="status">
            {action.busy ? "Waiting for the API's response…" : note}
          </p>
        </Form>
      )}
      <ErrorNotice error={action.error ?? history.error} />
      {history.data?.length === 0 && <p class="muted">No test request has been sent yet.</p>}
      {history.data?.map((result, index) => (
        <Exchange key={result.at} result={result} open={index === 0} />
      ))}
    </section>
  )
}

const MEANINGS: Readonly<Record<NonNullable<TestResult['outcome']>, readonly [Tone, string]>> = {
  delivered: ['good', 'delivered'],
  retry: ['warn', 'failed, and a row would be tried again'],
  rejected: ['bad', 'rejected'],
  conflict: ['bad', 'conflicts with a record'],
  unreadable: ['bad', "can't be read"],
}

function meaningOf({ response, outcome }: TestResult): readonly [Tone, string] {
  if (!response || !outcome) return ['bad', 'no response']
  const isRefused = outcome === 'retry' && [401, 403, 407].includes(response.status)
  const [tone, text] = isRefused ? (['bad', 'credential refused'] as const) : MEANINGS[outcome]
  return [tone, `${response.status} ${text}`]
}

function Exchange({ result, open }: { result: TestResult; open: boolean }): JSX.Element {
  const { at, operation, durationMs, request, response, error } = result
  const [tone, meaning] = meaningOf(result)
  return (
    <More
      title={<span class={`badge ${tone}`}>{meaning}</span>}
      note={`${operation}, ${durationMs} ms, ${time(at)}`}
      open={open}
    >
      {error && <p class="notice bad">{error}</p>}
      {request && response && (
        <div class="cards two">
          <Code label="Request" text={requestText(request)} />
          <Code label="Response" text={`${response.status}\n\n${response.body}`} />
        </div>
      )}
    </More>
  )
}
