// Plugins' pages import the console's shell through this file only.

export { makeSendingToken, NewTokens, useNewTokens, withdrawToken } from './access/new-tokens.js'
export { useSendingTokens } from './access/sending-tokens.js'
export { api, url } from './api.js'
export { append, bound, type Cursor, type Item, itemsOf } from './drafts/cursor.js'
export { type Draft, type Loaded, loadStored, type Save } from './drafts/draft.js'
export { EditorForm, WithDraft } from './drafts/editor.js'
export { ErrorList } from './drafts/error-list.js'
export { type FieldError, liveErrors, useErrorsAt } from './drafts/field-errors.js'
export { unfinishedIn, withSecretsToEnter } from './drafts/unfinished.js'
export { type Hint, type Hints, labelOf, WithHints } from './forms/hints.js'
export { Settings, SettingsSection } from './forms/settings.js'
export { type Live, useAction, useGet, useLive, useRights } from './hooks.js'
export { consenting } from './parts/dialog.js'
export { Checkbox, EditButton, Form, Messages, Select, TextArea, TextInput } from './parts/inputs.js'
export { Code, counted, Empty, ErrorNotice, requestText, type Tone, time } from './parts/notices.js'
export { Checkboxes, Fieldset, More, useOpen } from './parts/sections.js'
export { DataTable, RowValues } from './parts/table.js'
export { discover, useTables } from './pipelines/agent-form.js'
export { type AgentDraft, findTable, type PipelineDraft, shownName, tableNameOf } from './pipelines/model.js'
export { DatabaseCard, StartForm, useNewTableSchema } from './pipelines/starters.js'
export { type ConsolePlugin, type SavedDefinitions, type Starter, useOptions } from './plugin.js'
export { startConsole } from './start.js'
export type {
  AgentRole,
  Column,
  ListedToken,
  PipelineStatus,
  PluginSchemas,
  ResourceMetadata,
  Schema,
  Table,
  Unsaved,
  Values,
} from './types.js'
