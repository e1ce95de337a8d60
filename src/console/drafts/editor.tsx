import type { ComponentChildren, JSX } from 'preact'
import { useEffect, useRef, useState } from 'preact/hooks'
import { go } from '../api.js'
import { type Hints, WithHints } from '../forms/hints.js'
import { useAction, useShared } from '../hooks.js'
import { confirm, DeliberateButton, Losses } from '../parts/dialog.js'
import { Form, ReadOnly } from '../parts/inputs.js'
import { ErrorNotice } from '../parts/notices.js'
import { allDrafts, Draft, type DraftSource, type Save } from './draft.js'
import { ErrorList, showField } from './error-list.js'
import { type FieldError, FieldErrors } from './field-errors.js'

interface OpenProps<T> {
  readonly source: DraftSource<T>
  children(draft: Draft<T>): JSX.Element
}

/** Opens an item's draft. All that is drawn inside it is keyed by the item's link, so nothing can outlive the item. */
export function WithDraft<T>({ source, children }: OpenProps<T>): JSX.Element {
  return (
    <OpenDraft key={source.link} source={source}>
      {children}
    </OpenDraft>
  )
}

function OpenDraft<T>({ source, children }: OpenProps<T>): JSX.Element {
  const [opened, setOpened] = useState<Draft<T> | Error>()
  useShared(allDrafts)
  useEffect(() => void Draft.open(source).then(setOpened, setOpened), [])
  return opened instanceof Draft ? children(opened) : <ErrorNotice error={opened} />
}

interface Props<T> {
  readonly draft: Draft<T>
  readonly title: string
  readonly save: Save<T>
  readonly saveLabel?: string
  readonly readOnly?: boolean
  /** What a preview has found wrong. */
  readonly liveErrors?: readonly FieldError[]
  /** The list of errors needs these to name fields that are labelled further inside the form. */
  readonly errorHints?: Hints
  /** These go beside the Save button. */
  readonly actions?: ComponentChildren
  readonly children: ComponentChildren
  /** Deletes the item, once it has asked. It returns the link to leave for, or nothing if the user has declined. */
  remove?: (() => Promise<string | undefined>) | undefined
}

/** The frame of every editor. It saves, and shows what came of that. */
export function EditorForm<T>(props: Props<T>): JSX.Element {
  const { draft, title, save, saveLabel = 'Save', readOnly = false, liveErrors = [], remove } = props
  const { errors = [], refusal, stale, saved } = draft.outcome
  const [attempts, setAttempts] = useState(0)
  const notices = useRef<HTMLDivElement>(null)
  const removal = useAction()
  const leave = (link: string | undefined): void => {
    // The user may have moved on while the hub was working.
    if (link && notices.current?.isConnected) go(link)
  }
  const submit = async (consenting: boolean): Promise<void> => {
    leave(await draft.save(save, consenting))
    setAttempts((count) => count + 1)
  }
  useEffect(() => {
    if (attempts > 0 && !saved && !showField(errors[0]?.path)) notices.current?.focus()
  }, [attempts])
  const removeItem = async (): Promise<void> => {
    const link = await remove?.()
    if (link) draft.discard()
    leave(link)
  }
  return (
    <Form label={title} onSubmit={() => readOnly || submit(false)} noValidate>
      <header class="bar sticky">
        <h1>{title}</h1>
        <span class="buttons end">
          <span class="muted" role="status">
            {draft.busy ? 'Saving…' : draft.dirty ? 'Not saved' : saved && 'Saved'}
          </span>
          {draft.dirty && (
            <button type="button" class="quiet" onClick={() => discardAsking(draft)}>
              Discard
            </button>
          )}
          {props.actions}
          {!readOnly && remove && (
            <button type="button" class="quiet" onClick={() => removal.run(removeItem)}>
              Delete
            </button>
          )}
          {!readOnly && (
            <button type="submit" class="primary" aria-disabled={draft.busy}>
              {saveLabel}
            </button>
          )}
        </span>
      </header>
      <div class="notices" ref={notices} tabIndex={-1}>
        <ErrorNotice error={removal.error} />
        <WithHints hints={props.errorHints}>
          <ErrorList errors={errors} value={draft.value} />
        </WithHints>
        {refusal && (
          <div class="notice bad" role="alert">
            <p>Nothing is saved yet, since this would have a cost:</p>
            <Losses refusal={refusal} />
            <DeliberateButton label="Do it anyway" onClick={() => submit(true)} />
          </div>
        )}
        {stale && (
          <div class="notice warn" role="alert">
            <p>Someone else has saved this since you opened it, so your changes are not saved.</p>
            <span class="buttons">
              <button type="button" onClick={() => draft.reload(true)}>
                Add my changes to theirs
              </button>
              <DeliberateButton label="Drop my changes" onClick={() => draft.reload(false)} />
            </span>
          </div>
        )}
      </div>
      <ReadOnly.Provider value={readOnly}>
        <FieldErrors.Provider value={[...errors, ...liveErrors]}>{props.children}</FieldErrors.Provider>
      </ReadOnly.Provider>
    </Form>
  )
}

/** Lists the drafts that the user has left unsaved. */
export function UnsavedDrafts({ current }: { current: string }): JSX.Element | null {
  const drafts = useShared(allDrafts)
  const others = [...drafts.values()].filter(({ source }) => source.link !== current)
  if (others.length === 0) return null
  return (
    <aside class="notice warn bar" aria-label="Unsaved changes">
      Unsaved changes:
      {others.map((draft) => (
        <span key={draft.source.link}>
          <a href={draft.source.link}>{draft.source.title}</a>
          <button
            type="button"
            class="quiet"
            aria-label={`Discard the changes to ${draft.source.title}`}
            onClick={() => discardAsking(draft)}
          >
            ✕
          </button>
        </span>
      ))}
    </aside>
  )
}

async function discardAsking<T>(draft: Draft<T>): Promise<void> {
  const title = `Discard your changes to ${draft.source.title}?`
  const body = 'What you have entered since the last save is lost.'
  if (await confirm({ title, body, action: 'Discard changes' })) draft.discard()
}
