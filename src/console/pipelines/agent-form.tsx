import type { ComponentChildren, JSX } from 'preact'
import { useEffect, useState } from 'preact/hooks'
import { api, url } from '../api.js'
import { useGet } from '../hooks.js'
import { Checkbox, More, Select } from '../parts/inputs.js'
import { Problem } from '../parts/notices.js'
import { SchemaForm } from '../parts/schema-form.js'
import type { PluginInfo, Table } from '../types.js'
import type { AgentDraft, PipelineDraft } from './draft.js'

export interface Discovery {
  readonly tables: readonly Table[]
  readonly error?: Error | undefined
  readonly found: boolean
  find(): void
}

/**
 * An agent's tables. Settings that name a server are tried only when a person asks, or a half-typed host
 * would be sent the password.
 */
export function useTables(role: 'source' | 'target', agent: AgentDraft, saved: PipelineDraft | undefined): Discovery {
  const [state, setState] = useState<{ of?: string; tables: readonly Table[]; error?: Error }>({ tables: [] })
  const { plugin, config = {} } = agent
  const of = JSON.stringify([plugin, config])
  // A saved agent's secrets are masked here, so the hub must use its own.
  const twin = [role === 'source' ? saved?.source : saved?.targets]
    .flat()
    .find((other) => other && JSON.stringify([other.plugin, other.config ?? {}]) === of)
  const find = (): void => {
    const asking =
      twin && saved
        ? api<Table[]>('GET', url`/pipelines/${saved.name}/agents/${twin.name ?? 'source'}/discovery`)
        : api<Table[]>('POST', '/discovery', { plugin, role, config })
    asking.then(
      (tables) => setState({ of, tables }),
      (error) => setState({ of, tables: [], error }),
    )
  }
  const automatic = twin !== undefined || plugin === 'courier' || (plugin === 'sqlite' && config.path !== undefined)
  useEffect(() => {
    const timer = automatic ? setTimeout(find, 250) : undefined
    return () => clearTimeout(timer)
  }, [of])
  return {
    tables: state.tables,
    error: state.of === of ? state.error : undefined,
    found: state.of === of && !state.error,
    find,
  }
}

/** Shown without opening "More settings". */
const MAIN = ['path', 'url', 'inboundPort', 'urlTemplate', 'verb']

interface Props {
  readonly side: 'source' | 'target'
  readonly plugins: readonly PluginInfo[]
  readonly agent: AgentDraft
  readonly tables: Discovery
  readonly children: ComponentChildren
  onChange(agent: AgentDraft): void
}

export function AgentForm({ side, plugins, agent, tables, children, onChange }: Props): JSX.Element {
  const { plugin, config = {} } = agent
  const schema = plugins.find(({ name }) => name === plugin)?.[side]?.settings ?? {}
  const names = Object.keys(schema.properties ?? {}).filter(
    (name) => plugin !== 'courier' || (name !== 'courier' && name !== 'inboundCollection'),
  )
  const main = names.filter((name) => MAIN.includes(name) || schema.required?.includes(name))
  const form = { schema, values: config, onChange: (values: typeof config) => onChange({ ...agent, config: values }) }
  return (
    <>
      <div class="fields">
        {children}
        <Select
          label="Plugin"
          options={plugins.filter((info) => info[side]).map(({ name }) => name)}
          value={plugin}
          onChange={(value) => onChange({ ...agent, plugin: value, config: {} })}
        />
        <SchemaForm key={plugin} {...form} only={main} />
      </div>
      {side === 'source' && plugin === 'courier' && (
        <ServedCollections
          chosen={[config.inboundCollection ?? []].flat() as string[]}
          onChange={(inboundCollection) => form.onChange({ ...config, inboundCollection })}
        />
      )}
      {names.length > main.length && (
        <More title="More settings">
          <SchemaForm key={plugin} {...form} only={names} except={main} />
        </More>
      )}
      <p class="bar muted">
        <button type="button" onClick={tables.find}>
          Find tables
        </button>
        <span role="status">{tables.found && `${tables.tables.length} found.`}</span>
      </p>
      <Problem error={tables.error} />
    </>
  )
}

function ServedCollections({
  chosen,
  onChange,
}: {
  chosen: readonly string[]
  onChange(chosen: string[]): void
}): JSX.Element {
  const { data } = useGet<{ id: string; name: string }[]>('/api-agent/inbound/collections')
  return (
    <fieldset class="checks">
      <legend>Collections to serve</legend>
      {data?.length === 0 && <a href="#/inbound">Describe an inbound collection first.</a>}
      {data?.map(({ id, name }) => {
        const others = chosen.filter((other) => other !== id && other !== name)
        return (
          <Checkbox
            key={id}
            label={name}
            value={others.length < chosen.length}
            onChange={(checked) => onChange(checked ? [...others, id] : others)}
          />
        )
      })}
    </fieldset>
  )
}
