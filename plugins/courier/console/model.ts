import {
  type Loaded,
  loadStored,
  type PluginSchemas,
  type ResourceMetadata,
  type Unsaved,
  url,
  useGet,
  withSecretsToEnter,
} from '../../../src/console/index.js'
import { binding } from '../definitions/common.js'
import type { InboundBinding, InboundCollection, InboundEndpoint } from '../definitions/inbound.js'
import type { OutboundCollection, OutboundEndpoint } from '../definitions/outbound.js'
import type { SourceSettings } from '../source/settings.js'

export const PLUGIN_NAME = 'courier'

export type Direction = 'inbound' | 'outbound'

/** The admin API serves each direction's collections and endpoints under this path. */
export const BASES: Record<Direction, string> = { inbound: '/api-agent/inbound', outbound: '/api-agent' }

type Kind = 'collections' | 'endpoints'

export const apiPath = (direction: Direction, kind: Kind, id: string): string => BASES[direction] + url`/${kind}/${id}`

export const linkTo = (direction: Direction, view: Kind | 'new-collection' | 'new-endpoint', id: string): string =>
  url`#/${direction}/${view}/${id}`

/** The admin API returns a definition with its id, its owner and its missing secrets. */
export type Saved<Definition> = Definition & ResourceMetadata & { readonly name: string }

// One editor serves both directions, so each draft has the settings of both.
export type CollectionDraft = Unsaved<InboundCollection & OutboundCollection>
export type EndpointDraft = Unsaved<Omit<InboundEndpoint & OutboundEndpoint, 'bindings'>, 'collectionId'> & {
  readonly bindings?: readonly BindingDraft[] | undefined
}
export type BindingDraft = Unsaved<InboundBinding, 'name'>

export type SourceDraft = Unsaved<Omit<SourceSettings, 'courier'>> & {
  readonly courier?: Unsaved<SourceSettings['courier']>
}

/** Fills in the defaults that the server would give a binding. */
export function withDefaults(draft: BindingDraft): InboundBinding {
  const { location, type, required } = binding.properties
  return {
    ...draft,
    location: draft.location ?? location.default,
    type: draft.type ?? type.default,
    required: draft.required ?? required.default,
  }
}

/** Removes the owner and the missing secrets, which the admin API adds to a definition that it returns. */
export function saveable<T extends Partial<ResourceMetadata>>({
  owner: _owner,
  missingSecrets: _missing,
  ...definition
}: T): T {
  return definition as T
}

export async function loadDefinition<T>(path: string): Promise<Loaded<T>> {
  const { value, etag } = await loadStored<Saved<T>>(path)
  return { value: withSecretsToEnter(saveable(value), (place) => value.missingSecrets?.includes(place) ?? false), etag }
}

/** This route adds a collection with its endpoints, all or none. */
export const BUNDLES = '/api-agent/bundles'

/** Returns the schema of each kind of definition, once they have loaded. */
export function useDefinitionSchemas(): PluginSchemas['resources'] | undefined {
  return useGet<PluginSchemas[]>('/plugins').data?.find(({ name }) => name === PLUGIN_NAME)?.resources
}
