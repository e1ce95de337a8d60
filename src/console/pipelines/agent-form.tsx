import type { ComponentChildren, JSX } from 'preact'
import { useState } from 'preact/hooks'
import { api, url } from '../api.js'
import type { Cursor } from '../drafts/cursor.js'
import { useErrorsAt } from '../drafts/field-errors.js'
import { isSame } from '../drafts/merge.js'
import { MASK } from '../drafts/unfinished.js'
import { WithHints } from '../forms/hints.js'
import { Settings, SettingsSection } from '../forms/settings.js'
import { useLive } from '../hooks.js'
import { Messages, Select } from '../parts/inputs.js'
import { counted } from '../parts/notices.js'
import { findPlugin, useOptions } from '../plugin.js'
import type { AgentRole, PluginSchemas, Table } from '../types.js'
import type { AgentDraft, PipelineDraft } from './model.js'

export interface Discovery {
  readonly tables: readonly Table[]
  readonly error?: Error | undefined
  /** The tables are those of the settings as they are now. */
  readonly found: boolean
  readonly pending: boolean
  find(): void
}

const hasMask = (config: object): boolean => JSON.stringify(config).includes(JSON.stringify(MASK))

export async function discover(role: AgentRole, { plugin, config = {} }: AgentDraft): Promise<Table[]> {
  if (hasMask(config)) throw new Error('Enter its secrets again, since they are not kept under a new name.')
  return api('POST', '/discovery', { plugin, role, config })
}

/**
 * Discovers an agent's tables when the user asks. It does so unasked only for settings that are `trusted` or saved, or that
 * the plugin says are safe to try, because a half-typed host would be sent the password.
 */
export function useTables(
  role: AgentRole,
  agent: AgentDraft,
  saved?: PipelineDraft,
  trusted?: PipelineDraft,
): Discovery {
  const { plugin, config = {} } = agent
  const settings = JSON.stringify([plugin, config])
  const [asked, setAsked] = useState({ settings: '', times: 0 })
  const agentsOf = (pipeline: PipelineDraft | undefined): AgentDraft[] =>
    [(role === 'source' ? pipeline?.source : pipeline?.targets) ?? []].flat().filter((other) => other.plugin === plugin)
  // A saved agent's secrets are masked here, so the hub must use its own.
  const stored = hasMask(config)
    ? agentsOf(saved).find(({ name }) => role === 'source' || name === agent.name)
    : undefined
  const { discoversWhileTyping } = findPlugin(useOptions().plugins, plugin) ?? {}
  const isSafe =
    stored !== undefined ||
    asked.settings === settings ||
    discoversWhileTyping?.(config) ||
    (Object.keys(config).length > 0 && agentsOf(trusted).some((other) => isSame(other.config, config)))
  const { data, error, pending } = useLive(isSafe ? settings + asked.times : undefined, () =>
    stored && saved
      ? api<Table[]>('GET', url`/pipelines/${saved.name}/agents/${stored.name ?? 'source'}/discovery`)
      : discover(role, agent),
  )
  const find = (): void => setAsked({ settings, times: asked.times + 1 })
  return { tables: data ?? [], error, found: data !== undefined && !pending, pending, find }
}

/** For any plugin, the form shows these settings without opening "More settings". */
const MAIN_SETTINGS = ['path', 'url']

interface Props {
  readonly side: AgentRole
  readonly plugins: readonly PluginSchemas[]
  readonly agent: Cursor<AgentDraft>
  readonly tables?: Discovery
  readonly children?: ComponentChildren
}

export function AgentForm({ side, plugins, agent, tables, children }: Props): JSX.Element {
  const { plugin } = agent.value
  const schema = plugins.find(({ name }) => name === plugin)?.[side]?.settings ?? {}
  const { mainSettings = [], hiddenSettings = [], SourceFields, hints } = findPlugin(useOptions().plugins, plugin) ?? {}
  const main = [...new Set([...MAIN_SETTINGS, ...mainSettings, ...(schema.required ?? [])])]
  const config = agent.at('config')
  return (
    <WithHints hints={hints}>
      <div class="fields" data-path={agent.path}>
        {children}
        <Select
          label="Plugin"
          path={agent.at('plugin').path}
          options={plugins.filter((info) => info[side]).map(({ name }) => name)}
          value={plugin}
          onChange={(chosen) => agent.update((before) => ({ ...before, plugin: chosen, config: {} }))}
        />
        <Settings key={plugin} schema={schema} cursor={config} only={main} />
      </div>
      <Messages messages={useErrorsAt(config.path, true)} />
      {side === 'source' && SourceFields && <SourceFields config={config} />}
      <SettingsSection
        key={plugin}
        title="More settings"
        schema={schema}
        cursor={config}
        except={[...main, ...hiddenSettings]}
      />
      {tables && (
        <p class="bar muted">
          <button type="button" onClick={tables.find}>
            Find tables
          </button>
          <span role="status" class={tables.error && 'attention'}>
            {tables.pending
              ? 'Looking…'
              : tables.found
                ? `${counted(tables.tables.length, 'table')} found.`
                : tables.error?.message}
          </span>
        </p>
      )}
    </WithHints>
  )
}
