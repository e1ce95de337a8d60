import type { ComponentChildren, JSX } from 'preact'
import { useLayoutEffect, useRef } from 'preact/hooks'
import { yieldsToForce } from '../../common/refusal.js'
import { api, forced, type Problem, problemOf } from '../api.js'
import { Shared, useShared } from '../hooks.js'
import { inConsoleWords } from './wording.js'

export interface Question {
  /** Names the item. */
  readonly title: string
  /** Says what will happen, and what will be lost. */
  readonly body: ComponentChildren
  /** Labels the button that goes ahead. */
  readonly action: string
}

const asked = new Shared<(Question & { answer(yes: boolean): void }) | undefined>(undefined)

/** Asks in a modal dialog. The caller has chosen its item by then, so a list that changes behind it can't swap that. */
export function confirm(question: Question): Promise<boolean> {
  asked.value?.answer(false)
  return new Promise((resolve) => {
    const answer = (yes: boolean): void => {
      document.querySelector('dialog')?.close()
      asked.set(undefined)
      resolve(yes)
    }
    asked.set({ ...question, answer })
  })
}

/** The shell draws this once. */
export function DialogHost(): JSX.Element | null {
  const question = useShared(asked)
  const dialog = useRef<HTMLDialogElement>(null)
  useLayoutEffect(() => {
    const decline = (): void => question?.answer(false)
    dialog.current?.showModal()
    addEventListener('hashchange', decline)
    return () => removeEventListener('hashchange', decline)
  }, [question])
  if (!question) return null
  const { title, body, action, answer } = question
  return (
    <dialog ref={dialog} aria-labelledby="dialog-title" aria-describedby="dialog-body" onCancel={() => answer(false)}>
      <h2 id="dialog-title">{title}</h2>
      <div id="dialog-body" class="stack">
        {body}
      </div>
      <div class="buttons end">
        <button type="button" autofocus onClick={(event) => event.detail < 2 && answer(false)}>
          Cancel
        </button>
        <DeliberateButton label={action} onClick={() => answer(true)} />
      </div>
    </dialog>
  )
}

/** It ignores the second click of a double click, which was aimed at whatever was in its place before. */
export function DeliberateButton({ label, onClick }: { label: string; onClick(): void }): JSX.Element {
  return (
    <button type="button" class="danger" onClick={(event) => event.detail < 2 && onClick()}>
      {label}
    </button>
  )
}

export function Losses({ refusal: { losses, detail = '' } }: { refusal: Problem }): JSX.Element {
  return (
    <ul>
      {(losses ?? [detail]).map((loss) => (
        <li key={loss}>{inConsoleWords(loss)}</li>
      ))}
    </ul>
  )
}

/** Sends a request after asking, and asks again about any losses that the hub reports. Returns nothing if the user declines. */
export async function consenting(
  first: Question,
  method: string,
  path: string,
): Promise<{ warnings?: string[] } | undefined> {
  let question = first
  for (let refusal: Problem | undefined; await confirm(question); ) {
    try {
      return (await api<object | undefined>(method, forced(path, refusal))) ?? {}
    } catch (error) {
      refusal = problemOf(error)
      if (!yieldsToForce(refusal.code ?? '')) throw error
      question = { title: first.title, body: <Losses refusal={refusal} />, action: `${first.action} anyway` }
    }
  }
  return undefined
}
