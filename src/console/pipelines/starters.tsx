/** The ways to start. Each is a short form that prepares a pipeline for the editor. */
import type { ComponentChildren, JSX } from 'preact'
import { bound, type Cursor } from '../drafts/cursor.js'
import type { Draft } from '../drafts/draft.js'
import { EditorForm, WithDraft } from '../drafts/editor.js'
import { useGet } from '../hooks.js'
import { TextInput } from '../parts/inputs.js'
import { findPlugin, type Starter, useOptions } from '../plugin.js'
import type { AgentRole, PluginSchemas, Table } from '../types.js'
import { AgentForm, type Discovery, discover } from './agent-form.js'
import { preparePipeline } from './editor.js'
import { type AgentDraft, type PipelineDraft, usualSchema } from './model.js'

interface StartProps<T> {
  readonly starter: Omit<Starter, 'Page'>
  readonly initial: T
  /** Returns the pipeline to review. It must save nothing: see `ConsolePlugin.saveDefinitions`. */
  prepare(value: T): Promise<PipelineDraft>
  children(cursor: Cursor<T>): ComponentChildren
}

/** A name that suits a pipeline, a table and a URL, since a starter uses it for all three. */
const NAME = /^[A-Za-z0-9][A-Za-z0-9_-]{0,63}$/

export function StartForm<T extends { readonly name: string }>({
  starter,
  initial,
  prepare,
  children,
}: StartProps<T>): JSX.Element {
  const { path, title, summary } = starter
  const save = async (_send: unknown, value: T): Promise<string> => {
    if (!NAME.test(value.name ?? ''))
      throw new Error('name: Use up to 64 letters, digits, "_" and "-", starting with a letter or a digit.')
    return preparePipeline(await prepare(value))
  }
  return (
    <WithDraft source={{ link: `#/start/${path}`, kind: 'start', title, load: async () => ({ value: initial }) }}>
      {(draft: Draft<T>) => (
        <EditorForm {...{ draft, title, save }} saveLabel="Continue">
          <section class="card">
            <p class="muted">{summary}</p>
            <div class="fields">
              <TextInput label="Name" {...bound(draft.cursor.at('name'))} />
            </div>
          </section>
          {children(draft.cursor)}
        </EditorForm>
      )}
    </WithDraft>
  )
}

interface DatabaseProps {
  readonly title: string
  readonly side: AgentRole
  readonly agent: Cursor<AgentDraft>
  readonly tables?: Discovery
  readonly children?: ComponentChildren
}

/** An agent's form that offers only databases. */
export function DatabaseCard({ title, children, ...agent }: DatabaseProps): JSX.Element {
  const plugins = useGet<PluginSchemas[]>('/plugins').data?.filter((info) => info[agent.side]?.evolves) ?? []
  return (
    <section class="card" aria-label={title}>
      <h2>{title}</h2>
      <AgentForm {...agent} plugins={plugins} />
      {children}
    </section>
  )
}

/** Returns a database's tables. An error stands at the side's key in the starter's form. */
function tablesOf(side: AgentRole, agent: AgentDraft): Promise<Table[]> {
  return discover(side, agent).catch((error: Error) => {
    const [, key = ''] = /^"(\w+)"/.exec(error.message) ?? []
    throw new Error(`${side}.config${key && `.${key}`}: ${error.message}`)
  })
}

/** Returns a function that reaches a target database, and gives the schema for its new tables. */
export function useNewTableSchema(): (target: AgentDraft) => Promise<string> {
  const { plugins } = useOptions()
  return async (target) => usualSchema(findPlugin(plugins, target.plugin), await tablesOf('target', target))
}

function CopyDatabase(): JSX.Element {
  const { plugins, defaultPlugins } = useOptions()
  const database: AgentDraft = { plugin: defaultPlugins.target }
  const newTableSchema = useNewTableSchema()
  const initial = { name: 'copy', source: database, target: database }
  const prepare = async ({ name, source, target }: typeof initial): Promise<PipelineDraft> => {
    const tables = await tablesOf('source', source)
    if (tables.length === 0) throw new Error('source.config: No table was found there. Check its spelling.')
    const [usual, into] = [usualSchema(findPlugin(plugins, source.plugin), tables), await newTableSchema(target)]
    // The target may have only one schema, so the tables of further ones get a prefix.
    const entities = [...new Set(tables.map(({ schema }) => schema))].map((schema) => ({
      source: `${schema}.*`,
      target: schema === usual ? `${into}.*` : `${into}.${schema}_*`,
    }))
    return { name, source, targets: [{ ...target, name: 'db', entities }] }
  }
  return (
    <StartForm starter={COPY_STARTER} {...{ initial, prepare }}>
      {(cursor) => (
        <>
          <DatabaseCard title="From" side="source" agent={cursor.at('source')} />
          <DatabaseCard title="To" side="target" agent={cursor.at('target')} />
        </>
      )}
    </StartForm>
  )
}

const COPY_STARTER: Starter = {
  path: 'copy',
  title: 'Copy a database',
  summary: 'Copy every table to another database, and keep it in step as rows and columns change.',
  Page: CopyDatabase,
}

export function useStarters(): Starter[] {
  return [...useOptions().plugins.flatMap(({ starters = [] }) => starters), COPY_STARTER]
}
