import type { JSX } from 'preact'
import { useEffect, useRef, useState } from 'preact/hooks'
import { append, type Cursor, itemsOf } from '../drafts/cursor.js'
import { MASK, NewSecret } from '../drafts/unfinished.js'
import { EditButton, Labelled, type Labels } from '../parts/inputs.js'
import { Fieldset } from '../parts/sections.js'

/** A password may really have one, so the space is neither cut off nor refused. */
const PADDED = 'This starts or ends with a space, which is saved as part of it.'

/** A stored secret is never in a box, so nothing can be pasted onto its mask. */
export function Secret({ cursor, optional, ...labels }: Labels & { cursor: Cursor; optional?: boolean }): JSX.Element {
  const { value, path } = cursor
  const [shown, setShown] = useState(false)
  const box = useRef<HTMLInputElement>(null)
  const entering = value instanceof NewSecret ? value : undefined
  const text = entering?.text ?? String(value ?? '')
  const [replaced, setReplaced] = useState(0)
  useEffect(() => void (replaced > 0 && box.current?.focus()), [replaced])
  const button = (word: string, onClick: () => void): JSX.Element => (
    <EditButton quiet text={word} name={`${word}: ${labels.label}`} onClick={onClick} />
  )
  const replace = (): void => {
    cursor.set(new NewSecret('', true))
    setReplaced(replaced + 1)
  }
  const type = (typed: string): void =>
    cursor.set(entering ? new NewSecret(typed, entering.replacesOne) : typed || undefined)
  return (
    <Labelled {...labels} path={path} error={text === text.trim() ? undefined : PADDED}>
      {(own) =>
        value === MASK ? (
          <div class="secret">
            <output id={own.id} class="badge good">
              set
            </output>
            {button('Replace', replace)}
            {optional && button('Remove', () => cursor.set(undefined))}
          </div>
        ) : (
          <div class="secret">
            <input
              {...own}
              {...({ type: shown ? 'text' : 'password' } as { type: 'password' })}
              ref={box}
              value={text}
              placeholder={entering?.replacesOne ? 'the new value' : 'not set'}
              autocomplete="new-password"
              spellcheck={false}
              onInput={(event) => type(event.currentTarget.value)}
            />
            {text !== '' && button(shown ? 'Hide' : 'Show', () => setShown(!shown))}
            {entering?.replacesOne && button('Keep', () => cursor.set(MASK))}
          </div>
        )
      }
    </Labelled>
  )
}

/** One secret, or several during a rotation. A stored one leaves `null` in its place, since the hub pairs masks by position. */
export function Secrets({ cursor, label, hint }: Labels & { cursor: Cursor }): JSX.Element {
  const list = cursor.view<readonly unknown[] | undefined>(
    (value) => [value].flat(),
    (items = [], before) =>
      items.length === 1 && !Array.isArray(before) ? items[0] : items.map((item) => (item === undefined ? '' : item)),
  )
  const items = itemsOf(list).filter((item) => item.cursor.value !== null)
  return (
    <Fieldset label={`${label}s`} bare path={cursor.path}>
      {items.map(({ key, cursor: own, remove }, index) => {
        const name = index === 0 ? label : `${label} ${index + 1}`
        const isStored = own.value === MASK || own.value instanceof NewSecret
        return (
          <div key={key} class="item">
            <Secret label={name} hint={index === items.length - 1 ? hint : undefined} cursor={own} />
            {items.length > 1 && (
              <EditButton
                quiet
                text="Remove"
                name={`Remove: ${name}`}
                onClick={() => (isStored ? own.set(null) : remove())}
              />
            )}
          </div>
        )
      })}
      <EditButton text="Add another, to rotate" onClick={() => append(list, '')} />
    </Fieldset>
  )
}
