import type { JSX } from 'preact'
import { labelOf, useRights } from '../../../src/console/index.js'
import { DEFINITION_HINTS } from './hints.js'
import { type CollectionDraft, type Direction, type EndpointDraft, linkTo, type Saved } from './model.js'

interface Props {
  readonly direction: Direction
  readonly collections: readonly Saved<CollectionDraft>[]
  readonly endpoints: readonly Saved<EndpointDraft>[]
}

/** A header is named by its own name: `headers.X-Key.valueTemplate`, or `poll.headers.X-Key`. */
function secretName(place: string): string {
  const [, header] = /headers\.(.+?)(\.valueTemplate)?$/.exec(place) ?? []
  return header ? `the header ${header}` : labelOf(DEFINITION_HINTS, place)
}

/** Lists the secrets that are yet to be entered, each with a link to its form. */
export function MissingSecrets({ direction, collections, endpoints }: Props): JSX.Element | null {
  const lacking = [
    ...collections.map((one) => ({ ...one, link: linkTo(direction, 'collections', one.id) })),
    ...endpoints.map((one) => ({ ...one, link: linkTo(direction, 'endpoints', one.id) })),
  ].filter(({ missingSecrets }) => missingSecrets)
  if (lacking.length === 0) return null
  return (
    <div class="notice warn">
      <p>These secrets must be entered before they can be used:</p>
      <ul aria-label="Secrets to enter">
        {lacking.map(({ link, name, missingSecrets = [] }) => (
          <li key={link}>
            <a href={link}>{name}</a>: {missingSecrets.map(secretName).join(', ')}
          </li>
        ))}
      </ul>
    </div>
  )
}

/** What stands in for Save where the file owns a definition. */
export function ReadOnlyActions({
  direction,
  collection,
}: {
  direction: Direction
  collection: Saved<CollectionDraft>
}): JSX.Element | null {
  const { writes } = useRights()
  if (collection.owner !== 'file') return null
  return (
    <>
      <span class="badge">from the file, read-only</span>
      {writes && (
        <a class="button" href={linkTo(direction, 'new-collection', collection.id)}>
          Copy the collection
        </a>
      )}
    </>
  )
}
