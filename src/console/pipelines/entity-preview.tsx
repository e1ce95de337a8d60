import type { JSX } from 'preact'
import { useState } from 'preact/hooks'
import { api } from '../api.js'
import type { Cursor } from '../drafts/cursor.js'
import { type FieldError, liveErrors } from '../drafts/field-errors.js'
import { unfinishedIn } from '../drafts/unfinished.js'
import { useHints, worded } from '../forms/hints.js'
import { useLive } from '../hooks.js'
import { TextInput } from '../parts/inputs.js'
import { Code, requestText } from '../parts/notices.js'
import { More } from '../parts/sections.js'
import { RowValues } from '../parts/table.js'
import type { Column, EntityPreview, Table } from '../types.js'
import { type AgentDraft, type EntityDraft, shownName, type TargetDraft } from './model.js'

export interface PreviewSubject {
  readonly source: AgentDraft
  readonly target: TargetDraft
  readonly entity: Cursor<EntityDraft>
  /** The saved pipeline whose secrets stand in for the draft's masks. */
  readonly secretsOf: string | undefined
}

interface Preview {
  readonly rows: EntityPreview['rows'] | undefined
  readonly errors: readonly FieldError[]
  readonly pending: boolean
  /** The source row that the user has typed, if any. */
  readonly typed: ReadonlyMap<string, string>
  setTyped(typed: ReadonlyMap<string, string>): void
}

/** Numbers and documents go into the row's JSON as they were typed, so that they keep every digit. */
function cellJson({ type, array }: Column, text: string): string {
  if (!array && !['integer', 'decimal', 'float', 'boolean', 'json'].includes(type)) return JSON.stringify(text)
  try {
    JSON.parse(text)
    return text
  } catch {
    return JSON.stringify(text)
  }
}

/** Has the hub validate and map an unsaved entity as the user types. With no `table`, it asks nothing. */
export function useEntityPreview(
  { source, target, entity, secretsOf }: PreviewSubject,
  table: Table | undefined,
): Preview {
  const [typed, setTyped] = useState<ReadonlyMap<string, string>>(new Map())
  const own = entity.value
  // Another entity may create this one's table, or hold the ids that its rules send.
  const needsAll = JSON.stringify(own).includes('"idOf"')
  const entities = (target.entities ?? []).filter(
    (other) => other.source && (needsAll || shownName(other.target) === shownName(own.target)),
  )
  const cells = (table?.columns ?? []).flatMap((column) => {
    const text = typed.get(column.name)
    return text ? `${JSON.stringify(column.name)}:${cellJson(column, text)}` : []
  })
  const body = {
    pipeline: { source, targets: [{ ...target, entities }] },
    secretsOf,
    table: shownName(own.source),
    row: cells.length > 0 ? `{${cells.join()}}` : undefined,
  }
  const isReady = table && own.target && unfinishedIn(body.pipeline).length === 0
  const { data, error, pending } = useLive(isReady ? JSON.stringify(body) : undefined, () =>
    api<EntityPreview[]>('POST', '/preview', body),
  )
  const errors = liveErrors(error, 'pipeline', `targets.0.entities.${entities.indexOf(own)}`, entity.path)
  const shown =
    data?.find((one) => one.source === shownName(own.source) && one.target === shownName(own.target)) ?? data?.[0]
  return { rows: shown?.rows, errors, pending, typed, setTyped }
}

export function EntityPreviewPanel({ preview, table }: { preview: Preview; table: Table }): JSX.Element {
  const { rows, errors, pending, typed, setTyped } = preview
  const [first] = rows ?? []
  const hints = useHints()
  // These boxes are inside the editor's form, where Enter would save the pipeline.
  const ignoreEnter = (event: KeyboardEvent): void => void (event.key === 'Enter' && event.preventDefault())
  return (
    <div class="stack preview" aria-busy={pending}>
      <h4>
        Preview <small>Nothing is saved or sent.</small>
      </h4>
      {errors.map(({ path, message }) => (
        <p key={message} class="notice warn">
          {worded(hints, path, message)}
        </p>
      ))}
      {rows?.length === 0 && (
        <p class="muted">The mapping is valid. There is no source row to show, so try one of your own.</p>
      )}
      {first && (
        <div class="cards two">
          <figure aria-label="Source row">
            <figcaption>Source row</figcaption>
            <RowValues row={first.row} />
          </figure>
          <figure aria-label="Result" class="stack">
            <figcaption>Becomes</figcaption>
            {first.error && <p class="notice bad">It would be rejected: {first.error}</p>}
            {!first.error && first.results.length === 0 && <p class="muted">Nothing: this row is not delivered.</p>}
            {first.results.map(({ row, request }, index) =>
              request ? (
                <Code key={index} label="Request" text={requestText(request)} />
              ) : (
                <RowValues key={index} row={row} />
              ),
            )}
          </figure>
        </div>
      )}
      <More title="Try a row of your own">
        <fieldset class="fields" aria-label="Your row" onKeyDown={ignoreEnter}>
          {table.columns.map(({ name }) => (
            <TextInput
              key={name}
              label={name}
              placeholder="NULL"
              value={typed.get(name) ?? ''}
              onChange={(text) => setTyped(new Map(typed).set(name, text))}
            />
          ))}
        </fieldset>
      </More>
    </div>
  )
}
