/**
 * A starter's collection waits in its agent's `courier` block, where the hub can discover and preview it. It is saved only
 * with the pipeline, and then on its own, so that the Inbound and Outbound pages can edit it.
 */
import {
  type AgentRole,
  api,
  makeSendingToken,
  type SavedDefinitions,
  type Values,
  withdrawToken,
} from '../../../src/console/index.js'
import { apiPath, BUNDLES, type CollectionDraft, type Direction } from './model.js'

type Block = { readonly collections?: readonly (CollectionDraft & { readonly endpoints: readonly object[] })[] }

/** Has the hub validate a new collection, and returns the settings that hold it. */
export async function settingsWith(
  direction: Direction,
  collection: CollectionDraft,
  endpoints: readonly object[],
): Promise<Values> {
  await api('POST', BUNDLES, { direction, collection, endpoints, validateOnly: true })
  const own = endpoints.map((endpoint) => ({ ...endpoint, collectionId: undefined }))
  return { courier: { collections: [{ ...collection, endpoints: own }] } }
}

export async function saveCollection(
  { courier, ...config }: Values,
  role: AgentRole,
  pipeline: string,
): Promise<SavedDefinitions | undefined> {
  const [unsaved] = (courier as Block | undefined)?.collections ?? []
  if (!unsaved) return undefined
  const { endpoints, ...collection } = unsaved
  const direction = role === 'source' ? 'inbound' : 'outbound'
  // The hub refuses a collection that nobody could call, so the token comes first.
  const token = role === 'source' && !collection.verify && (await makeSendingToken(pipeline, String(collection.name)))
  const dropToken = async (): Promise<void> => void (token && (await withdrawToken(token)))
  const { id } = await api<{ id: string }>('POST', BUNDLES, { direction, collection, endpoints }).catch(
    (error: Error) => dropToken().then(() => Promise.reject(error)),
  )
  return {
    config: role === 'source' ? { ...config, inboundCollection: [id] } : config,
    undo: () => api('DELETE', apiPath(direction, 'collections', id)).then(dropToken),
  }
}
