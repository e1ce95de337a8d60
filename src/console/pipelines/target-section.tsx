import type { JSX } from 'preact'
import { useState } from 'preact/hooks'
import { useGet, useRights } from '../hooks.js'
import { Badge, counted, ErrorNotice, number, time } from '../parts/notices.js'
import { More } from '../parts/sections.js'
import { DataTable } from '../parts/table.js'
import type { EntityStatus, PipelineStatus, PluginSchemas, UnfollowedStatus, Verification } from '../types.js'
import { scopeOf, useCommands } from './commands.js'
import { EntityNotices } from './entity-notices.js'
import { ParkedRows } from './parked-rows.js'
import { duration, isFailing, lagOf, POLL_MS, title, total } from './summary.js'
import { VerifyResult } from './verify-result.js'

interface Props {
  /** That of the target in the admin API. */
  readonly path: string
  /** The source takes requests, so it has no table to compare with. */
  readonly listens: boolean
  readonly target: PipelineStatus['targets'][number]
  readonly entities: readonly EntityStatus[]
  readonly unfollowed: readonly UnfollowedStatus[]
  reload(): void
}

const COPYING = {
  database:
    'Every source row is read again and written over its copy, in order with the stream. Rows that only the target has follow the entity\'s setting "Rows that only the target has".',
  other:
    'Every source row is read again and sent as an Insert, in order with the stream. An API that creates a record for each Insert gets duplicates, unless the endpoint keeps its ids.',
}
const ONLY_POLLED = '\n\nOf this source, only a polled endpoint can be read again.'
const VERIFYING =
  'Both tables are read whole and compared, while the stream goes on. Nothing is written. A difference makes the entity "diverged".'

function stateText(entity: EntityStatus): string {
  const { state, snapshot } = entity
  if (state !== 'snapshot' || !snapshot) return state === 'error' && !isFailing(entity) ? 'waiting' : state
  const { rows, total, secondsLeft } = snapshot
  return `copying ${number(rows)}${total ? ` of ${number(total)}` : ''}${secondsLeft ? `, ${duration(secondsLeft)} left` : ''}`
}

export function TargetSection({ path, listens, target, entities, unfollowed, reload }: Props): JSX.Element {
  const { reads, writes } = useRights()
  const compares = useGet<PluginSchemas[]>(reads ? '/plugins' : undefined).data?.find(
    ({ name }) => name === target.plugin,
  )?.target?.compares
  const [watching, setWatching] = useState(true)
  const verifications = useGet<Verification[]>(compares ? `${path}/verify` : undefined, watching ? POLL_MS : undefined)
  const { command, error } = useCommands(path, () => {
    reload()
    verifications.reload()
  })
  // Reports can be large, so they are polled only while a comparison runs.
  const isVerifying = verifications.data?.some(({ pending }) => pending) ?? false
  if (isVerifying !== watching) setWatching(isVerifying)

  const rows = entities.map((entity) => {
    const { table, reached } = scopeOf(entity, entities)
    const button = (action: string, step: string, body: string): JSX.Element => (
      <button
        type="button"
        class="quiet"
        aria-label={`${action}: ${title(entity)}`}
        onClick={() =>
          command(step, { table }, { title: `${action}: ${reached.map(title).join(', ')}?`, body, action })
        }
      >
        {action}
      </button>
    )
    const verification = verifications.data?.find((one) => title(one) === title(entity))
    const cells = [
      <span key="title" class="mono">
        {title(entity)}
      </span>,
      <Badge key="state" state={entity.state}>
        {stateText(entity)}
      </Badge>,
      entity.node ? `${entity.lane} on ${entity.node}` : entity.lane,
      number(entity.counts.delivered),
      entity.lag && entity.lagSeconds === undefined ? counted(entity.lag, 'row') : duration(lagOf([entity])),
      number(entity.parked),
      writes && (
        <span class="buttons">
          {compares && !listens && button('Verify', 'verify', VERIFYING)}
          {button('Copy again', 'resync', COPYING[compares ? 'database' : 'other'] + (listens ? ONLY_POLLED : ''))}
        </span>
      ),
    ]
    const below = (verification?.pending ?? verification?.report) && verification && (
      <VerifyResult {...{ verification, table, reached }} command={writes ? command : undefined} />
    )
    return { key: title(entity), cells, below }
  })
  return (
    <section class="card" aria-label={`Target ${target.name}`}>
      <header class="bar">
        <h2>{target.name}</h2>
        <span class="muted">{target.plugin}</span>
        {writes && (
          <button
            type="button"
            class="end"
            onClick={(event) => event.detail < 2 && command(target.paused ? 'resume' : 'pause')}
          >
            {target.paused ? 'Resume' : 'Pause'}
          </button>
        )}
      </header>
      <ErrorNotice error={error} />
      <EntityNotices {...{ entities, unfollowed }} command={writes ? command : undefined} />
      <DataTable
        label="Entities"
        headings={['Entity', 'State', 'Lane', 'Delivered', 'Lag', 'Parked', '']}
        rows={rows}
      />
      <More title="Latest writes">
        <WriteRecords entities={entities} />
      </More>
      {reads && total(entities, ({ parked }) => parked) > 0 && <ParkedRows {...{ path, entities, reload }} />}
    </section>
  )
}

function WriteRecords({ entities }: { entities: readonly EntityStatus[] }): JSX.Element {
  const records = entities.flatMap((entity) => entity.writes.map((record) => ({ entity, ...record })))
  const rows = records
    .sort((a, b) => b.at.localeCompare(a.at))
    .slice(0, 100)
    .map(({ at, entity, outcome, rows, durationMs, error }, index) => ({
      key: index,
      cells: [
        time(at),
        entity.source,
        <Badge key="outcome" state={outcome} />,
        number(rows),
        `${durationMs} ms`,
        error,
      ],
    }))
  return <DataTable label="Latest writes" headings={['Time', 'From', 'Outcome', 'Rows', 'Took', 'Error']} rows={rows} />
}
