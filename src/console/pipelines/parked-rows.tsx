import type { JSX } from 'preact'
import { useState } from 'preact/hooks'
import { url } from '../api.js'
import { useGet, useRights } from '../hooks.js'
import { Select, TextInput } from '../parts/inputs.js'
import { Badge, counted, ErrorNotice, number, time } from '../parts/notices.js'
import { More } from '../parts/sections.js'
import { DataTable, RowValues } from '../parts/table.js'
import { inConsoleWords } from '../parts/wording.js'
import type { EntityStatus, ParkedPage, ParkedRow } from '../types.js'
import { useCommands } from './commands.js'
import { keyQuery, keyText, POLL_MS, total } from './summary.js'

const PAGE = 20

const nameOf = ({ op, table, key, id }: ParkedRow): string =>
  `${op} of ${table} ${keyText(key) || `(parked row ${id})`}`

export function ParkedRows({
  path,
  entities,
  reload,
}: {
  path: string
  entities: readonly EntityStatus[]
  reload(): void
}): JSX.Element {
  const [{ offset, table, key }, setView] = useState({ offset: 0, table: '', key: '' })
  const query = [url`offset=${offset}&limit=${PAGE}`, table && url`table=${table}`, /=./.test(key) && keyQuery(key)]
  const page = useGet<ParkedPage>(`${path}/parked?${query.filter(Boolean).join('&')}`, POLL_MS)
  const { writes } = useRights()
  const { command, error } = useCommands(path, () => {
    page.reload()
    reload()
  })
  const { items = [], total: found = 0 } = page.data ?? {}
  const turn = (to: number): void => setView({ table, key, offset: Math.max(0, to) })
  if (page.data && offset > 0 && offset >= found) turn(offset - PAGE)

  const discard = (row: ParkedRow): void => {
    const body = (
      <>
        <p>
          This change is dropped for good, and never reaches {row.target}. The changes that are held behind it are sent.
        </p>
        <RowValues row={row.after ?? row.before ?? {}} />
      </>
    )
    command('parked/discard', { ids: [row.id] }, { title: `Discard the ${nameOf(row)}?`, body, action: 'Discard' })
  }
  const all = counted(
    total(entities, ({ parked }) => parked),
    'parked row',
  )
  const replayNewest = (): void => {
    const body = `This goes for all ${all}. Each key is sent once, as it is now, and its earlier parked changes are never sent.`
    command('parked/replay', { latest: true }, { title: 'Replay only the newest states?', body, action: 'Replay' })
  }
  const rows = items.map((row) => ({
    key: row.id,
    cells: [
      <Badge key="state" state={row.state} />,
      <span key="table" class="mono">
        {row.table}
      </span>,
      <More key="row" title={`${row.op} ${keyText(row.key)}`}>
        <RowValues row={row.after ?? row.before ?? {}} />
      </More>,
      time(row.parkedAt),
      inConsoleWords(row.reason ?? 'An earlier change of its key is parked.'),
      writes && (
        <span class="buttons">
          {row.state !== 'held' && (
            <button
              type="button"
              class="quiet"
              aria-label={`Replay the ${nameOf(row)}`}
              onClick={(event) => event.detail < 2 && command('parked/replay', { ids: [row.id] })}
            >
              Replay
            </button>
          )}
          <button type="button" class="quiet" aria-label={`Discard the ${nameOf(row)}`} onClick={() => discard(row)}>
            Discard
          </button>
        </span>
      ),
    ],
  }))
  return (
    <>
      <header class="bar">
        <h3>Parked rows</h3>
        {writes && (
          <span class="buttons end">
            <button type="button" onClick={replayNewest}>
              Replay newest states
            </button>
            <button type="button" class="primary" onClick={() => command('parked/replay')}>
              Replay all
            </button>
          </span>
        )}
      </header>
      <div class="fields">
        <Select
          label="Table"
          none="All"
          options={entities.map(({ source }) => source)}
          value={table}
          onChange={(chosen) => setView({ offset: 0, key, table: chosen })}
        />
        <TextInput
          label="Key"
          placeholder="id=4711"
          value={key}
          onChange={(typed) => setView({ offset: 0, table, key: typed })}
        />
      </div>
      <ErrorNotice error={error ?? page.error} />
      <DataTable label="Parked rows" headings={['State', 'Table', 'Change', 'Parked', 'Why', '']} rows={rows} />
      <p class="bar muted">
        <span role="status">
          {page.data &&
            (found === 0 ? 'None matches.' : `${offset + 1} to ${offset + items.length} of ${number(found)}`)}
        </span>
        {(offset > 0 || found > PAGE) && (
          <>
            <button type="button" aria-disabled={offset === 0} onClick={() => turn(offset - PAGE)}>
              Previous
            </button>
            <button
              type="button"
              aria-disabled={offset + PAGE >= found}
              onClick={() => offset + PAGE < found && turn(offset + PAGE)}
            >
              Next
            </button>
          </>
        )}
      </p>
    </>
  )
}
