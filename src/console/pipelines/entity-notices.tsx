import type { JSX } from 'preact'
import { Badge } from '../parts/notices.js'
import { DataTable } from '../parts/table.js'
import { inConsoleWords } from '../parts/wording.js'
import type { EntityStatus, UnfollowedStatus } from '../types.js'
import { type Command, scopeOf } from './commands.js'
import { isFailing, title } from './summary.js'

interface Props {
  readonly entities: readonly EntityStatus[]
  /** It is undefined for a role that may change nothing. */
  readonly command: Command | undefined
}

/** Shows what needs attention in a target. */
export function EntityNotices({
  entities,
  unfollowed,
  command,
}: Props & { unfollowed: readonly UnfollowedStatus[] }): JSX.Element {
  const notices = [...entities.filter(isFailing), ...entities.filter(({ state }) => state === 'diverged')]
  const accept = ({ source, target }: UnfollowedStatus): void =>
    command?.(
      'accept',
      { table: source },
      {
        title: `Stop listing ${source}?`,
        body: `${target} stays as it is, and gets no more changes.`,
        action: 'Accept',
      },
    )
  const rows = unfollowed.map((table) => ({
    key: title(table),
    cells: [
      <span key="title" class="mono">
        {title(table)}
      </span>,
      <Badge key="state" state="not followed" />,
      inConsoleWords(table.reason),
      command && table.reason.includes('courier accept') && (
        <span class="buttons">
          <button type="button" class="quiet" onClick={() => accept(table)}>
            Accept
          </button>
        </span>
      ),
    ],
  }))
  return (
    <>
      {notices.map((entity) => (
        <EntityNotice key={title(entity)} {...{ entity, entities, command }} />
      ))}
      {rows.length > 0 && (
        <DataTable label="Tables that are not followed" headings={['Table', 'State', 'Why', '']} rows={rows} />
      )}
    </>
  )
}

function EntityNotice({ entity, entities, command }: Props & { entity: EntityStatus }): JSX.Element {
  const { state, error = '', writes } = entity
  const diverged = state === 'diverged'
  const { table, reached } = scopeOf(entity, entities)
  const acceptance = diverged ? 'Accept the difference' : 'Accept the loss'
  const accept = (): void => {
    const known = reached.filter((other) => other.error).map((other) => `${title(other)}: ${other.error}`)
    const body = `The target is left as it is, and the hub stops reporting this:\n\n${inConsoleWords(known.join('\n\n'))}`
    command?.('accept', { table }, { title: `${acceptance} in ${entity.target}?`, body, action: acceptance })
  }
  const park = (): void => {
    const blocked = entities.filter(isFailing).map(title).join(', ')
    const body =
      'It is set aside with the later changes of its key, and the rows behind it go on. You can replay it later.'
    command?.('parked', undefined, { title: `Park the row that blocks ${blocked}?`, body, action: 'Park' })
  }
  return (
    <div class={diverged ? 'notice warn' : 'notice bad'} role="alert">
      <p>
        <b>{title(entity)}</b>{' '}
        {diverged
          ? 'goes on streaming, but its target may differ from its source.'
          : 'is being tried again, and nothing is lost.'}
        {'\n'}
        {inConsoleWords(error)}
      </p>
      {command && !diverged && writes.at(-1)?.outcome === 'failed' && (
        <button type="button" onClick={park}>
          Park this row
        </button>
      )}
      {command && (diverged || error.includes('courier accept')) && (
        <button type="button" onClick={accept}>
          {acceptance}
        </button>
      )}
    </div>
  )
}
