import type { JSX } from 'preact'
import { useState } from 'preact/hooks'
import { api, go, url } from '../api.js'
import { useAction, useGet } from '../hooks.js'
import { Form, More, TextInput } from '../parts/inputs.js'
import { Problem } from '../parts/notices.js'
import { SchemaForm } from '../parts/schema-form.js'
import { replaced, without } from '../parts/table.js'
import type { PluginInfo, Schema, Table } from '../types.js'
import { AgentForm, useTables } from './agent-form.js'
import { copyOf, type PipelineDraft, type TargetDraft } from './draft.js'
import { EntityForm } from './entity-form.js'

const BLANK: PipelineDraft = {
  name: '',
  source: { plugin: 'courier' },
  targets: [{ name: 'target', plugin: 'sqlite' }],
}

interface OpenApi {
  readonly paths: { '/pipelines': { post: { requestBody: { content: { 'application/json': { schema: Schema } } } } } }
}

export function PipelineEditor({ from, isNew }: { from: string | undefined; isNew: boolean }): JSX.Element {
  const plugins = useGet<PluginInfo[]>('/plugins')
  const described = useGet<OpenApi>('/openapi.json')
  const saved = useGet<PipelineDraft>(from && url`/pipelines/${from}/config`)
  if (!plugins.data || !described.data || (from && !saved.data))
    return <Problem error={plugins.error ?? described.error ?? saved.error} />
  const { schema } = described.data.paths['/pipelines'].post.requestBody.content['application/json']
  const initial = !saved.data ? BLANK : isNew ? copyOf(saved.data) : saved.data
  return (
    <PipelineForm
      plugins={plugins.data}
      targetSchema={schema.properties?.targets?.items ?? {}}
      initial={initial}
      isNew={isNew}
    />
  )
}

interface Shared {
  readonly plugins: readonly PluginInfo[]
  readonly targetSchema: Schema
}

function PipelineForm({ initial, isNew, ...shared }: Shared & { initial: PipelineDraft; isNew: boolean }): JSX.Element {
  const [draft, setDraft] = useState(initial)
  const action = useAction()
  const { name, source, targets = [] } = draft
  const saved = isNew ? undefined : initial
  const sourceTables = useTables('source', source, saved)
  const save = async (force: boolean): Promise<void> => {
    await api(
      isNew ? 'POST' : 'PUT',
      isNew ? `/pipelines?force=${force}` : url`/pipelines/${name}?force=${force}`,
      draft,
    )
    go(url`#/pipelines/${name}`)
  }
  const setTargets = (list: readonly TargetDraft[]): void => setDraft({ ...draft, targets: list })
  return (
    <Form label="Pipeline" onSubmit={() => action.run(save)}>
      <h1>{isNew ? 'New pipeline' : `Edit ${name}`}</h1>
      <section class="card" aria-label="Source">
        <h2>Source</h2>
        <AgentForm
          side="source"
          plugins={shared.plugins}
          agent={source}
          tables={sourceTables}
          onChange={(agent) => setDraft({ ...draft, source: agent })}
        >
          {isNew && (
            <TextInput
              label="Pipeline name"
              value={name}
              onChange={(value) => setDraft({ ...draft, name: value })}
              required
            />
          )}
        </AgentForm>
      </section>
      {targets.map((target, index) => (
        <TargetForm
          key={`${index} of ${targets.length}`}
          {...shared}
          {...{ target, saved }}
          sourceTables={sourceTables.tables}
          onChange={(changed) => setTargets(changed ? replaced(targets, index, changed) : without(targets, index))}
        />
      ))}
      <Problem error={action.error} force={action.force} />
      <footer class="bar">
        <button
          type="button"
          onClick={() => setTargets([...targets, { name: `target${targets.length + 1}`, plugin: 'sqlite' }])}
        >
          Add a target
        </button>
        <a class="button quiet end" href={isNew ? '#/pipelines' : url`#/pipelines/${name}`}>
          Cancel
        </a>
        <button type="submit" class="primary" disabled={action.busy}>
          {isNew ? 'Create pipeline' : 'Save'}
        </button>
      </footer>
    </Form>
  )
}

interface TargetProps extends Shared {
  readonly target: TargetDraft
  readonly saved: PipelineDraft | undefined
  readonly sourceTables: readonly Table[]
  /** With nothing, the target is removed. */
  onChange(target?: TargetDraft): void
}

function TargetForm({ plugins, targetSchema, target, saved, sourceTables, onChange }: TargetProps): JSX.Element {
  const tables = useTables('target', target, saved)
  const role = plugins.find(({ name }) => name === target.plugin)?.target
  const { entities = [], delivery = {} } = target
  return (
    <section class="card" aria-label="Target">
      <header class="bar">
        <h2>Target</h2>
        <button type="button" class="quiet end" onClick={() => onChange()}>
          Remove target
        </button>
      </header>
      <AgentForm
        side="target"
        plugins={plugins}
        agent={target}
        tables={tables}
        onChange={(agent) => onChange({ ...target, ...agent })}
      >
        <TextInput
          label="Target name"
          value={target.name}
          onChange={(name) => onChange({ ...target, name })}
          required
        />
      </AgentForm>
      <More title="Delivery: concurrency, rate and rejected rows">
        <SchemaForm
          schema={targetSchema.properties?.delivery ?? {}}
          except={role?.serial ? ['concurrency'] : []}
          values={delivery}
          onChange={(values) => onChange({ ...target, delivery: values })}
        />
      </More>
      <h3>Entities</h3>
      {entities.map((entity, index) => (
        <EntityForm
          key={`${index} of ${entities.length}`}
          {...{ entity, sourceTables }}
          schema={targetSchema.properties?.entities?.items ?? {}}
          targetTables={tables.tables}
          creates={
            role?.evolves ? (tables.tables[0]?.schema ?? (target.plugin === 'postgres' ? 'public' : 'main')) : undefined
          }
          onChange={(changed) =>
            onChange({ ...target, entities: changed ? replaced(entities, index, changed) : without(entities, index) })
          }
        />
      ))}
      <button
        type="button"
        onClick={() => onChange({ ...target, entities: [...entities, { source: '', target: '' }] })}
      >
        Map a table
      </button>
    </section>
  )
}
