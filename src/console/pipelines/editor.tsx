import type { JSX } from 'preact'
import { useEffect } from 'preact/hooks'
import { url } from '../api.js'
import { append, bound, type Item, itemsOf } from '../drafts/cursor.js'
import { Draft, type DraftSource, loadStored, type Save } from '../drafts/draft.js'
import { EditorForm, WithDraft } from '../drafts/editor.js'
import { SettingsSection } from '../forms/settings.js'
import { useGet } from '../hooks.js'
import { EditButton, TextInput } from '../parts/inputs.js'
import { ErrorNotice } from '../parts/notices.js'
import { findPlugin, useOptions } from '../plugin.js'
import type { PluginSchemas, Schema } from '../types.js'
import { AgentForm, type Discovery, useTables } from './agent-form.js'
import { withDefinitionsSaved } from './create.js'
import { EntityList } from './entity-form.js'
import { copyOf, type PipelineDraft, type TargetDraft, usualSchema } from './model.js'

interface OpenApi {
  readonly paths: { '/pipelines': { post: { requestBody: { content: { 'application/json': { schema: Schema } } } } } }
}

interface Warned {
  readonly warnings?: string[]
}

/** What the hub said of each pipeline's last save, for its page to show. */
export const saveWarnings = new Map<string, readonly string[]>()

/** Pipelines that a starter has prepared, by name. */
const prepared = new Map<string, PipelineDraft>()

const preparedSource = (name: string): DraftSource<PipelineDraft> => ({
  link: url`#/review-pipeline/${name}`,
  kind: 'pipeline',
  title: `New pipeline ${name}`,
  load: async () => ({ value: { name, source: { plugin: '' } } }),
})

/** Makes a pipeline an unsaved draft, and returns the link at which the user reviews and creates it. */
export async function preparePipeline(pipeline: PipelineDraft): Promise<string> {
  const draft = await Draft.open(preparedSource(pipeline.name))
  prepared.set(pipeline.name, pipeline)
  draft.cursor.set(pipeline)
  return draft.source.link
}

/** `name` is the pipeline to edit, to copy, or to review. With `copy` and no name, the pipeline is blank. */
export function PipelineEditor({ mode, name }: { mode: 'edit' | 'copy' | 'review'; name: string }): JSX.Element {
  const options = useOptions()
  const plugins = useGet<PluginSchemas[]>('/plugins')
  const described = useGet<OpenApi>('/openapi.json')
  if (!plugins.data || !described.data) return <ErrorNotice error={plugins.error ?? described.error} />
  const { schema } = described.data.paths['/pipelines'].post.requestBody.content['application/json']
  const { source, target } = options.defaultPlugins
  const blank = { name: '', source: { plugin: source }, targets: [{ name: 'target', plugin: target }] }
  const stored = (): ReturnType<typeof loadStored<PipelineDraft>> => loadStored(url`/pipelines/${name}/config`)
  const sources: Record<typeof mode, Omit<DraftSource<PipelineDraft>, 'kind'>> = {
    edit: { link: url`#/pipelines/${name}/edit`, title: `Pipeline ${name}`, load: stored },
    copy: name
      ? {
          link: url`#/new-pipeline/${name}`,
          title: `Copy of ${name}`,
          load: async () => ({ value: copyOf((await stored()).value, options.plugins) }),
        }
      : { link: '#/new-pipeline', title: 'New pipeline', load: async () => ({ value: blank }) },
    review: preparedSource(name),
  }
  const shared = { plugins: plugins.data, schema: schema.properties?.targets?.items ?? {} }
  return (
    <WithDraft source={{ kind: 'pipeline', ...sources[mode] }}>
      {(draft) => <PipelineForm {...{ ...shared, draft, mode, name }} />}
    </WithDraft>
  )
}

interface Shared {
  readonly draft: Draft<PipelineDraft>
  readonly plugins: readonly PluginSchemas[]
  /** That of a target. */
  readonly schema: Schema
}

function PipelineForm({ mode, name, ...shared }: Shared & Parameters<typeof PipelineEditor>[0]): JSX.Element {
  const { draft, plugins } = shared
  const { cursor } = draft
  const { defaultPlugins, plugins: consolePlugins } = useOptions()
  // A prepared pipeline is gone once it has been discarded or created, or the page has been reloaded.
  const isGone = mode === 'review' && !draft.dirty && !draft.outcome.saved
  useEffect(() => void (isGone && location.replace('#/pipelines')), [isGone])
  const saved = mode !== 'review' && name ? { ...draft.base, name } : undefined
  const trusted = mode === 'review' ? prepared.get(name) : draft.base
  const sourceTables = useTables('source', draft.value.source, saved, trusted)
  const save: Save<PipelineDraft> = async (send, value) => {
    const adding = saved ? url`/pipelines?copyOf=${name}` : '/pipelines'
    const { warnings = [] } = await (mode === 'edit'
      ? send<Warned>('PUT', url`/pipelines/${name}`)
      : withDefinitionsSaved(value, consolePlugins, (body) => send<Warned>('POST', adding, body)))
    saveWarnings.set(value.name, warnings)
    prepared.delete(name)
    return url`#/pipelines/${value.name}`
  }
  const targets = cursor.at('targets')
  const addTarget = (): void => {
    let count = 2
    while (targets.value?.some((other) => other.name === `target${count}`)) count++
    append<TargetDraft>(targets, { name: `target${count}`, plugin: defaultPlugins.target })
  }
  const isNew = mode !== 'edit'
  const agents = [draft.value.source, ...(targets.value ?? [])]
  const errorHints = Object.assign({}, ...agents.map(({ plugin }) => findPlugin(consolePlugins, plugin)?.hints))
  return (
    <EditorForm
      {...{ draft, save, errorHints }}
      title={isNew ? 'New pipeline' : `Edit ${name}`}
      saveLabel={isNew ? 'Create pipeline' : 'Save'}
    >
      {mode === 'review' && (
        <p class="notice busy">Look it over, and press Create pipeline. Nothing is saved until then.</p>
      )}
      <section class="card" aria-label="Source">
        <h2>Source</h2>
        <AgentForm side="source" plugins={plugins} agent={cursor.at('source')} tables={sourceTables}>
          {isNew && <TextInput label="Pipeline name" {...bound(cursor.at('name'))} />}
        </AgentForm>
      </section>
      {itemsOf(targets).map((item) => (
        <TargetForm key={item.key} {...{ ...shared, item, saved, trusted, sourceTables }} />
      ))}
      <EditButton text="Add a target" onClick={addTarget} />
    </EditorForm>
  )
}

interface TargetProps extends Shared {
  readonly item: Item<TargetDraft>
  readonly saved: PipelineDraft | undefined
  readonly trusted: PipelineDraft | undefined
  readonly sourceTables: Discovery
}

function TargetForm({ draft, plugins, schema, item, saved, trusted, sourceTables }: TargetProps): JSX.Element {
  const { cursor } = item
  const { name = '', plugin } = cursor.value
  const targetTables = useTables('target', cursor.value, saved, trusted)
  const role = plugins.find((info) => info.name === plugin)?.target
  const newTableSchema = usualSchema(findPlugin(useOptions().plugins, plugin), targetTables.tables)
  const delivery = schema.properties?.delivery ?? {}
  return (
    <section class="card" aria-label={`Target ${name}`}>
      <header class="bar">
        <h2>Target</h2>
        <span class="end">
          <EditButton quiet text="Remove target" onClick={item.remove} />
        </span>
      </header>
      <AgentForm side="target" plugins={plugins} agent={cursor.as()} tables={targetTables}>
        <TextInput label="Target name" {...bound(cursor.at('name'))} />
      </AgentForm>
      <SettingsSection
        title="Delivery: rate, retries and rejected rows"
        schema={delivery}
        cursor={cursor.at('delivery')}
        except={role?.serial && cursor.value.delivery?.concurrency === undefined ? ['concurrency'] : []}
      />
      <SettingsSection
        title="Starting"
        schema={schema}
        cursor={cursor}
        except={['name', 'plugin', 'config', 'delivery', 'entities']}
      />
      <h3>Tables</h3>
      <EntityList
        {...{ sourceTables, targetTables }}
        source={draft.value.source}
        saving={draft.busy}
        secretsOf={saved?.name}
        target={cursor}
        schema={schema.properties?.entities?.items ?? {}}
        newTableSchema={role?.evolves ? newTableSchema : undefined}
      />
    </section>
  )
}
