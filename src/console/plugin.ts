import { type ComponentType, createContext } from 'preact'
import { useContext } from 'preact/hooks'
import type { Cursor } from './drafts/cursor.js'
import type { Hints } from './forms/hints.js'
import type { AgentRole, PipelineStatus, Table, Values } from './types.js'

/**
 * What a plugin adds to the console. A plugin needs none of it: the pipeline editor draws a form from the schema of
 * its settings.
 *
 * @example
 * export const filesConsole: ConsolePlugin = { name: 'files', mainSettings: ['folder'] }
 */
export interface ConsolePlugin {
  /** The plugin's name in a configuration, in lower case. */
  readonly name: string
  /** The navigation shows these to users who may read the configuration. */
  readonly sections?: readonly NavigationSection[]
  /** The list of pipelines offers these while it is empty. */
  readonly starters?: readonly Starter[]
  /** Labels and choices for the plugin's settings. */
  readonly hints?: Hints
  /** The editor shows these settings, like the required ones, without opening "More settings". */
  readonly mainSettings?: readonly string[]
  /** The editor draws no field for these settings. */
  readonly hiddenSettings?: readonly string[]
  /** The editor draws this below the main settings of a source. */
  readonly SourceFields?: ComponentType<{ config: Cursor<Values | undefined> }>
  /** A pipeline's page draws this for its source. */
  readonly SourceDetails?: ComponentType<{ pipeline: PipelineStatus }>
  /** Returns the source's other tables that hold changes of the same rows, and so belong in the same target table. */
  companionsOf?(table: Table, all: readonly Table[]): Table[]
  /** The editor suggests this schema for a new table, unless all of the target's tables are in others. */
  readonly defaultSchema?: string
  /**
   * Whether the editor may look for tables while the user is still typing these settings. Never return true for
   * settings that name a server, because a half-typed host would be sent the password.
   */
  discoversWhileTyping?(config: Values): boolean
  /** Returns an agent's settings for a copy of its pipeline. Without this, the copy gets them unchanged. */
  copySettings?(config: Values, role: AgentRole): Values
  /**
   * Saves the definitions that a starter has left in an agent's settings. The editor calls it just before it creates the
   * pipeline, so that a user who never gets that far leaves nothing behind.
   */
  saveDefinitions?(config: Values, role: AgentRole, pipeline: string): Promise<SavedDefinitions | undefined>
}

export interface SavedDefinitions {
  /** The agent's settings, which now refer to what was saved. */
  readonly config: Values
  /** The editor calls this if the hub refuses the pipeline. */
  undo(): Promise<void>
}

export interface NavigationSection {
  /** The first segment of the location's hash: `reports` for `#/reports/daily`. */
  readonly path: string
  readonly label: string
  /** The page receives the segments that follow `path`. */
  readonly Page: ComponentType<{ segments: readonly string[] }>
}

/** A short form that ends in a pipeline which is ready to be created. */
export interface Starter {
  /** Its page is at `#/start/PATH`. */
  readonly path: string
  readonly title: string
  readonly summary: string
  readonly Page: ComponentType
}

export interface ConsoleOptions {
  readonly plugins: readonly ConsolePlugin[]
  /** The names of the plugins that a new pipeline starts with. */
  readonly defaultPlugins: Readonly<Record<AgentRole, string>>
}

export const OptionsContext = createContext<ConsoleOptions>({ plugins: [], defaultPlugins: { source: '', target: '' } })

export const useOptions = (): ConsoleOptions => useContext(OptionsContext)

/** The hub accepts the name of a built-in plugin in any case, so this does too. */
export const findPlugin = (plugins: readonly ConsolePlugin[], name: string): ConsolePlugin | undefined =>
  plugins.find((plugin) => plugin.name === name.toLowerCase())
