import type { JSX } from 'preact'
import { api, ErrorNotice, useAction } from '../../../src/console/index.js'
import { sameName } from '../definitions/common.js'
import { companionEndpoints } from './endpoint-edits.js'
import { apiPath, BASES, type BindingDraft, type EndpointDraft, loadDefinition, type Saved } from './model.js'

interface Props {
  /** A saved inbound endpoint, and all of its collection's. */
  readonly endpoint: EndpointDraft
  readonly siblings: readonly Saved<EndpointDraft>[]
  reload(): void
}

/** Offers the endpoints that update and delete an endpoint's rows, and keeps the one that updates from falling behind. */
export function CompanionNotices({ endpoint, siblings, reload }: Props): JSX.Element {
  const action = useAction()
  const wanted = companionEndpoints(endpoint)
  const missing = wanted.filter(
    (one) =>
      !siblings.some(
        ({ name, httpVerb, path }) => name === one.name || (httpVerb === one.httpVerb && path === one.path),
      ),
  )
  const addMissing = async (): Promise<void> => {
    for (const companion of missing) await api('POST', `${BASES.inbound}/endpoints`, companion).finally(reload)
  }
  const [update] = wanted
  const updater = siblings.find(({ name }) => name === update?.name)
  const lackedBy = ({ bindings = [] }: EndpointDraft): BindingDraft[] =>
    (update?.bindings ?? []).filter(
      (one) => one.location !== 'PATH' && !bindings.some(({ name }) => sameName(name, one.name)),
    )
  const addLacking = async (id: string): Promise<void> => {
    const path = apiPath('inbound', 'endpoints', id)
    const { value, etag } = await loadDefinition<EndpointDraft>(path)
    await api('PUT', path, { ...value, bindings: [...(value.bindings ?? []), ...lackedBy(value)] }, etag).finally(
      reload,
    )
  }
  const lacking = updater ? lackedBy(updater).map(({ name }) => name) : []
  return (
    <>
      {missing.length > 0 && (
        <p class="notice busy bar">
          This endpoint adds rows. To change them by their key, add{' '}
          {missing.map(({ httpVerb, path }) => `${httpVerb} ${path}`).join(' and ')}.
          <button type="button" onClick={() => action.run(addMissing)}>
            Add update and delete endpoints
          </button>
        </p>
      )}
      {updater && lacking.length > 0 && (
        <p class="notice warn bar">
          {updater.name} has no binding for {lacking.join(', ')}, so an update ignores that.
          <button type="button" onClick={() => action.run(() => addLacking(updater.id))}>
            Add it there too
          </button>
        </p>
      )}
      <ErrorNotice error={action.error} />
    </>
  )
}
