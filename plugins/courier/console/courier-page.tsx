import type { JSX } from 'preact'
import { useState } from 'preact/hooks'
import { Empty, ErrorNotice, TextInput, useGet, useRights, WithHints } from '../../../src/console/index.js'
import { CollectionEditor } from './collection-editor.js'
import { EndpointEditor } from './endpoint-editor.js'
import { DEFINITION_HINTS } from './hints.js'
import { ImportForm } from './import-form.js'
import {
  BASES,
  type CollectionDraft,
  type Direction,
  type EndpointDraft,
  linkTo,
  type Saved,
  useDefinitionSchemas,
} from './model.js'

const INTRODUCTIONS = {
  inbound: 'A collection groups endpoints that take HTTP requests. Each endpoint turns a request into a typed row.',
  outbound: 'A collection describes an API: its address and its credential. Each endpoint turns a row into a request.',
}
/** With more endpoints than this, the list gets a search box. */
const FEW_ENDPOINTS = 20

interface Definitions {
  readonly direction: Direction
  readonly collections: readonly Saved<CollectionDraft>[]
  readonly endpoints: readonly Saved<EndpointDraft>[]
}

/**
 * Shows one direction's collections beside an editor. `segments` say what is open: `collections/ID`, `endpoints/ID`,
 * `new-collection`, `new-collection/ID` for a copy, `new-endpoint/COLLECTION_ID` or `import`.
 */
export function CourierPage({
  direction,
  segments: [view, id],
}: {
  direction: Direction
  segments: readonly string[]
}): JSX.Element {
  const lists = {
    collections: useGet<Saved<CollectionDraft>[]>(`${BASES[direction]}/collections`),
    endpoints: useGet<Saved<EndpointDraft>[]>(`${BASES[direction]}/endpoints`),
  }
  const schemas = useDefinitionSchemas()
  const { writes } = useRights()
  const [collections, endpoints] = [lists.collections.data, lists.endpoints.data]
  if (!collections || !endpoints || !schemas)
    return <ErrorNotice error={lists.collections.error ?? lists.endpoints.error} />
  const reload = (): void => {
    lists.collections.reload()
    lists.endpoints.reload()
  }
  const saved = view === 'endpoints' ? endpoints.find((found) => found.id === id) : undefined
  const collection = collections.find((found) => found.id === (view === 'endpoints' ? saved?.collectionId : id))
  const siblings = endpoints.filter(({ collectionId }) => collectionId === collection?.id)

  function content(all: Definitions): JSX.Element {
    const schema = (kind: string): { schema: NonNullable<typeof schemas>[string] } => ({
      schema: schemas?.[`${direction}-${kind}`] ?? {},
    })
    if (writes && view === 'import') return <ImportForm {...all} reload={reload} />
    if (collection && (saved || (writes && view === 'new-endpoint')))
      return <EndpointEditor {...{ direction, collection, siblings, saved, reload }} {...schema('endpoint')} />
    if (view === 'collections' ? collection : writes && view === 'new-collection' && (!id || collection))
      return (
        <CollectionEditor
          {...{ direction, reload }}
          {...schema('collection')}
          original={collection}
          endpoints={siblings}
          isNew={view === 'new-collection'}
        />
      )
    return (
      <>
        <h1 class="unseen">{direction} collections</h1>
        <Empty
          title={all.collections.length > 0 ? 'Choose a collection or an endpoint' : `No ${direction} collections yet`}
        >
          <p>{INTRODUCTIONS[direction]}</p>
        </Empty>
      </>
    )
  }

  const all = { direction, collections, endpoints }
  return (
    <div class={view ? 'split open' : 'split'}>
      <Tree {...all} />
      <div>
        <a class="back" href={`#/${direction}`}>
          ‹ All {direction} collections
        </a>
        <WithHints hints={DEFINITION_HINTS}>{content(all)}</WithHints>
      </div>
    </div>
  )
}

function Tree({ direction, collections, endpoints }: Definitions): JSX.Element {
  const { writes } = useRights()
  const [search, setSearch] = useState('')
  const found = endpoints.filter(({ name, path, pathTemplate }) =>
    [name, path, pathTemplate].join(' ').toLowerCase().includes(search.toLowerCase()),
  )
  const link = (
    ...to: [Parameters<typeof linkTo>[1], string]
  ): { href: string; 'aria-current': 'page' | undefined } => {
    const href = linkTo(direction, ...to)
    return { href, 'aria-current': href === location.hash ? 'page' : undefined }
  }
  return (
    <nav class="tree" aria-label="Collections">
      {writes && (
        <div class="buttons">
          <a class="button" href={`#/${direction}/new-collection`}>
            New collection
          </a>
          {direction === 'outbound' && (
            <a class="button" href="#/outbound/import">
              Import
            </a>
          )}
        </div>
      )}
      {(search || endpoints.length > FEW_ENDPOINTS) && (
        <TextInput bare label="Find an endpoint" placeholder="Find an endpoint" value={search} onChange={setSearch} />
      )}
      {collections.map(({ id, name, owner, verify }) => (
        <div key={id} class="branch">
          <a class="parent" {...link('collections', id)}>
            {name} {verify && <span class="badge">signed</span>}
          </a>
          {found
            .filter(({ collectionId }) => collectionId === id)
            .map(({ id, name, poll, httpVerb = 'POST' }) => (
              <a key={id} {...link('endpoints', id)}>
                <span class={`verb ${poll ? 'GET' : httpVerb}`}>{poll ? 'POLL' : httpVerb}</span> {name}
              </a>
            ))}
          {writes && owner === 'api' && (
            <a class="muted" {...link('new-endpoint', id)}>
              + New endpoint
            </a>
          )}
        </div>
      ))}
    </nav>
  )
}
