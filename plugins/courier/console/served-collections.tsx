import type { JSX } from 'preact'
import { Checkboxes, type Cursor, useGet, type Values } from '../../../src/console/index.js'
import { BASES, type CollectionDraft, type Saved, type SourceDraft } from './model.js'

/** Lets the user choose the collections that a source serves. */
export function ServedCollections({ config }: { config: Cursor<Values | undefined> }): JSX.Element | null {
  const { data } = useGet<Saved<CollectionDraft>[]>(`${BASES.inbound}/collections`)
  const served = config.as<SourceDraft>().at('inboundCollection')
  const own =
    config
      .as<SourceDraft>()
      .at('courier')
      .value?.collections?.map(({ name }) => name) ?? []
  if (own.length > 0 && served.value === undefined)
    return <p class="muted">It serves its own collection {own.join(', ')}.</p>
  if (!data) return null
  if (data.length === 0) return <a href="#/inbound">Describe an inbound collection first.</a>
  const idOf = (written: string): string =>
    data.find(({ name, id }) => name === written || id === written)?.id ?? written
  return (
    <Checkboxes
      label="Collections to serve"
      path={served.path}
      options={data.map(({ id }) => id)}
      labels={Object.fromEntries(data.map(({ id, name }) => [id, name]))}
      value={[served.value ?? []].flat().map(idOf)}
      onChange={(ids) => served.set([...ids])}
    />
  )
}
