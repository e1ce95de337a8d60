import type { JSX } from 'preact'
import {
  consenting,
  counted,
  type Draft,
  EditorForm,
  type Save,
  type Schema,
  Settings,
  SettingsSection,
  useRights,
  WithDraft,
  withSecretsToEnter,
} from '../../../src/console/index.js'
import { MissingSecrets, ReadOnlyActions } from './definition-notices.js'
import {
  apiPath,
  BUNDLES,
  type CollectionDraft,
  type Direction,
  type EndpointDraft,
  linkTo,
  loadDefinition,
  type Saved,
  saveable,
} from './model.js'
import { serversOf } from './serving.js'
import { TokenLists } from './token-lists.js'

interface Props {
  readonly direction: Direction
  readonly schema: Schema
  /** This is the collection to edit, or the one to copy when `isNew` is set. */
  readonly original: Saved<CollectionDraft> | undefined
  readonly endpoints: readonly Saved<EndpointDraft>[]
  readonly isNew: boolean
  reload(): void
}

type Setting = keyof CollectionDraft

const MAIN: Record<Direction, Setting[]> = {
  inbound: ['name', 'basePath', 'verify'],
  outbound: ['name', 'baseUrl', 'auth'],
}
const POLLED: Setting[] = ['baseUrl', 'auth', 'tls']
/** The editor has its own controls for these settings, or shows none. */
const OWN_FIELDS: Setting[] = ['id', 'allowlist', 'allowedTokenIds', 'blockedTokenIds']
const NO_TOKEN = /no active token can call it.*/i

const copyOf = (original: Saved<CollectionDraft>): CollectionDraft =>
  withSecretsToEnter(
    { ...saveable(original), id: undefined, basePath: undefined, name: `${original.name}-copy` },
    () => true,
  )

export function CollectionEditor(props: Props): JSX.Element {
  const { direction, original, isNew } = props
  const source =
    original && !isNew
      ? {
          link: linkTo(direction, 'collections', original.id),
          title: original.name,
          load: () => loadDefinition<CollectionDraft>(apiPath(direction, 'collections', original.id)),
        }
      : {
          link: original ? linkTo(direction, 'new-collection', original.id) : `#/${direction}/new-collection`,
          title: original ? `Copy of ${original.name}` : `New ${direction} collection`,
          load: async () => ({ value: original ? copyOf(original) : {} }),
        }
  return (
    <WithDraft<CollectionDraft> source={{ ...source, kind: `${direction}-collection` }}>
      {(draft) => <CollectionForm {...props} draft={draft} />}
    </WithDraft>
  )
}

function CollectionForm({
  direction,
  schema,
  original,
  endpoints,
  isNew,
  reload,
  draft,
}: Props & { draft: Draft<CollectionDraft> }): JSX.Element {
  const saved = isNew ? undefined : original
  const inbound = direction === 'inbound'
  // A saved collection's base path defaults to its name, so a rename writes the old one down. Its URLs then stay.
  const cursor = draft.cursor.view(
    (value) => value,
    (after, before) =>
      inbound && saved && after.name !== before.name
        ? { ...after, basePath: after.basePath ?? draft.base.name }
        : after,
  )
  const store: Save<CollectionDraft> = async (send, collection) => {
    if (saved) return void (await send('PUT', apiPath(direction, 'collections', saved.id)))
    const { id } = await send<{ id: string }>('POST', BUNDLES, {
      direction,
      collection,
      endpoints: endpoints.map(saveable),
    })
    return linkTo(direction, 'collections', id)
  }
  const save: typeof store = (send, collection) =>
    store(send, collection)
      .finally(reload)
      .catch((error: Error) => {
        error.message = error.message.replace(
          NO_TOKEN,
          'no token may call it. Allow one below, make one under Access, or take signed webhooks.',
        )
        throw error
      })
  const remove = async (collection: Saved<CollectionDraft>): Promise<string | undefined> => {
    const { id, name } = collection
    const [server] = inbound ? await serversOf(collection) : []
    if (server)
      throw new Error(
        `The pipeline "${server.pipeline.name}" serves this collection. Untick it there, or delete that pipeline, first.`,
      )
    const names = endpoints.map((endpoint) => endpoint.name).join(', ')
    const body = `Its secrets go with it, and so ${endpoints.length === 1 ? 'does' : 'do'} its ${counted(endpoints.length, 'endpoint')}${names && `: ${names}`}.`
    const question = { title: `Delete the collection "${name}"?`, body, action: 'Delete' }
    return (
      (await consenting(question, 'DELETE', apiPath(direction, 'collections', id)).finally(reload)) && `#/${direction}`
    )
  }
  const { verify, allowlist, allowedTokenIds } = draft.value
  return (
    <EditorForm
      {...{ draft, save }}
      title={saved ? String(draft.base.name) : 'New collection'}
      readOnly={!useRights().writes || saved?.owner === 'file'}
      remove={saved && (() => remove(saved))}
      actions={saved && <ReadOnlyActions direction={direction} collection={saved} />}
    >
      {saved && <MissingSecrets {...{ direction, endpoints }} collections={[saved]} />}
      {isNew && original && (
        <p class="notice warn">A copy gets the endpoints, but no secret: enter credentials and header values again.</p>
      )}
      <div class="card">
        <Settings {...{ schema, cursor }} only={MAIN[direction]} />
        {inbound && (!verify || allowlist || Boolean(allowedTokenIds?.length)) && (
          <>
            <h2>Who may call it</h2>
            <TokenLists cursor={cursor} />
          </>
        )}
        {inbound && <SettingsSection title="The API to poll" {...{ schema, cursor }} only={POLLED} />}
        <SettingsSection
          title={inbound ? 'Other settings' : 'Signing, TLS and other settings'}
          {...{ schema, cursor }}
          except={[...MAIN[direction], ...OWN_FIELDS, ...(inbound ? POLLED : [])]}
        />
      </div>
    </EditorForm>
  )
}
