import type { ComponentChildren, JSX } from 'preact'
import type { EntityStatus, ListedToken, ParkedRow, ShownRequest, Trace } from '../types.js'
import { inConsoleWords } from './wording.js'

export function ErrorNotice({ error }: { error: Error | string | undefined }): JSX.Element {
  return (
    <>
      {error && (
        <div class="notice bad" role="alert">
          <p>{inConsoleWords(typeof error === 'string' ? error : error.message)}</p>
        </div>
      )}
    </>
  )
}

export function Empty({ title, children }: { title: string; children?: ComponentChildren }): JSX.Element {
  return (
    <div class="empty">
      <h2>{title}</h2>
      {children}
    </div>
  )
}

/** The class that gives a badge its colour. */
export type Tone = 'good' | 'busy' | 'warn' | 'bad'

type BadgeState =
  | EntityStatus['state']
  | EntityStatus['writes'][number]['outcome']
  | ParkedRow['state']
  | Trace['changes'][number]['state']
  | ListedToken['state']
  | 'no entities'
  | 'not followed'
  | 'needs attention'

const TONES: Readonly<Partial<Record<BadgeState, Tone>>> = {
  streaming: 'good',
  active: 'good',
  consumed: 'good',
  delivered: 'good',
  waiting: 'busy',
  retrying: 'busy',
  parked: 'warn',
  aside: 'warn',
  snapshot: 'busy',
  starting: 'busy',
  repairing: 'busy',
  diverged: 'warn',
  'not followed': 'warn',
  'needs attention': 'warn',
  paused: 'warn',
  held: 'warn',
  overlap: 'warn',
  error: 'bad',
  failed: 'bad',
  rejected: 'bad',
}

export function Badge({ state, children }: { state: BadgeState; children?: ComponentChildren }): JSX.Element {
  return <span class={`badge ${TONES[state] ?? ''}`}>{children ?? state}</span>
}

export function Code({ text, label }: { text: string; label: string }): JSX.Element {
  return (
    <figure class="code" aria-label={label}>
      <pre>{text}</pre>
      {navigator.clipboard && (
        <button type="button" class="quiet" onClick={() => navigator.clipboard.writeText(text)}>
          Copy
        </button>
      )}
    </figure>
  )
}

export const number = (value: number): string => value.toLocaleString('en')

export const time = (iso: string): string =>
  new Date(iso).toLocaleString(undefined, { dateStyle: 'short', timeStyle: 'medium' })

export const counted = (count: number, noun: string): string => `${number(count)} ${noun}${count === 1 ? '' : 's'}`

export function requestText({ method, url, headers, body }: ShownRequest): string {
  return [`${method} ${url}`, ...headers.map((header) => header.join(': ')), ...(body ? ['', body] : [])].join('\n')
}
