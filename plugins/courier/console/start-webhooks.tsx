import type { JSX } from 'preact'
import {
  type AgentDraft,
  api,
  bound,
  DatabaseCard,
  type PipelineDraft,
  type PipelineStatus,
  Settings,
  type Starter,
  StartForm,
  TextArea,
  useNewTableSchema,
  useOptions,
  WithHints,
} from '../../../src/console/index.js'
import { DEFAULT_PORT } from '../definitions/defaults.js'
import { companionEndpoints, withProposal } from './endpoint-edits.js'
import { DEFINITION_HINTS } from './hints.js'
import { proposeFor } from './inbound-preview.js'
import { type CollectionDraft, PLUGIN_NAME, useDefinitionSchemas } from './model.js'
import { settingsWith } from './unsaved-collection.js'

interface Answers extends Pick<CollectionDraft, 'verify'> {
  readonly name: string
  readonly sample?: string
  readonly target: AgentDraft
}

/** Two pipelines can't share a port, so this returns the first from the default on that none listens on. */
async function freePort(): Promise<number> {
  const urls = (await api<PipelineStatus[]>('GET', '/pipelines')).map(({ source }) => source.url)
  let port = DEFAULT_PORT
  while (urls.some((url) => url?.endsWith(`:${port}`))) port++
  return port
}

function ReceiveWebhooks(): JSX.Element {
  const schema = useDefinitionSchemas()?.['inbound-collection'] ?? {}
  const newTableSchema = useNewTableSchema()
  const initial: Answers = { name: 'events', target: { plugin: useOptions().defaultPlugins.target } }

  async function prepare({ name, sample = '', verify, target }: Answers): Promise<PipelineDraft> {
    const proposal = await proposeFor(name, sample).catch((error: Error) => {
      throw new Error(`sample: ${sample.trim() ? error.message : 'Paste one request body, as JSON.'}`)
    })
    const table = `${await newTableSchema(target)}.${name.replaceAll('-', '_')}`
    // One sample can't tell which fields every request has or how long they get, and a sender may never try a refused one again.
    const bindings = proposal.bindings.map((one) =>
      proposal.keyBindings.includes(one.name)
        ? one
        : { ...one, required: false, type: one.type === 'STRING' ? 'TEXT' : one.type },
    )
    const first = withProposal({ collectionId: name, name, path: '/' }, { ...proposal, bindings })
    const endpoints = [first, ...(verify ? [] : companionEndpoints(first))]
    const config = await settingsWith('inbound', { name, verify }, endpoints)
    const entities = endpoints.map((endpoint) => ({ source: `${name}.${endpoint.name}`, target: table }))
    return {
      name,
      source: { plugin: PLUGIN_NAME, config: { ...config, inboundPort: await freePort() } },
      targets: [{ ...target, name: 'db', entities }],
    }
  }

  return (
    <WithHints hints={DEFINITION_HINTS}>
      <StartForm starter={WEBHOOK_STARTER} {...{ initial, prepare }}>
        {(cursor) => (
          <>
            <section class="card" aria-label="Requests">
              <h2>Requests</h2>
              <TextArea
                label="Sample payload"
                hint="Its fields become the table's columns."
                placeholder='{"id": 7, "total": 12.5}'
                {...bound(cursor.at('sample'))}
              />
              <Settings schema={schema} cursor={cursor} only={['verify']} />
              {!cursor.value.verify && <p class="muted">You get a token for the sender.</p>}
            </section>
            <DatabaseCard title="Database" side="target" agent={cursor.at('target')} />
          </>
        )}
      </StartForm>
    </WithHints>
  )
}

export const WEBHOOK_STARTER: Starter = {
  path: 'webhooks',
  title: 'Receive webhooks',
  summary: 'Take HTTP requests, signed or with a token, and store each as a row in a table.',
  Page: ReceiveWebhooks,
}
