import { type ComponentChildren, createContext, type JSX, type TargetedEvent } from 'preact'
import { useContext, useId } from 'preact/hooks'
import { useErrorsAt } from '../drafts/field-errors.js'
import { useHints, worded } from '../forms/hints.js'

/** Inside a form that the user may only read, controls are disabled and the buttons that edit are left out. */
export const ReadOnly = createContext(false)

export interface Labels {
  readonly label: string
  readonly hint?: string | undefined
  /** Hides the label from sight, as in a table. Screen readers still read it. */
  readonly bare?: boolean | undefined
  /** The control shows the form's errors at this path of the draft. */
  readonly path?: string | undefined
  readonly error?: string | undefined
}

export interface Control<T> extends Labels {
  readonly value: T
  onChange(value: T): void
}

interface Attributes {
  readonly id: string
  readonly disabled: boolean
  readonly 'aria-invalid': boolean
  readonly 'aria-describedby': string
}

/** A schema's description is Markdown, of which code is kept and links become their text. */
export function Help({ text }: { text: string | undefined }): JSX.Element | null {
  const parts = text?.replace(/\[([^\]]+)\]\([^)]*\)/g, '$1').split('`')
  return text ? (
    <small>{parts?.map((part, index) => (index % 2 ? <code key={index}>{part}</code> : part))}</small>
  ) : null
}

export function Messages({ path = '', messages }: { path?: string; messages: readonly string[] }): JSX.Element {
  const hints = useHints()
  return (
    <>
      {messages.map((message) => (
        <small key={message} class="error">
          {worded(hints, path, message)}
        </small>
      ))}
    </>
  )
}

export function Labelled(
  props: Labels & { kind?: string; children(attributes: Attributes): JSX.Element },
): JSX.Element {
  const { label, hint, bare, path, error, kind = '', children } = props
  const id = useId()
  const messages = [...new Set([...(error ? [error] : []), ...useErrorsAt(path)])]
  const disabled = useContext(ReadOnly)
  return (
    <div class={`field ${kind}`} data-path={path}>
      <label for={id} class={bare ? 'unseen' : undefined}>
        {label}
      </label>
      {children({ id, disabled, 'aria-invalid': messages.length > 0, 'aria-describedby': `${id}-about` })}
      <div id={`${id}-about`} class="about">
        <Messages path={path} messages={messages} />
        {!bare && <Help text={hint} />}
      </div>
    </div>
  )
}

interface TextProps extends Control<string> {
  readonly placeholder?: string | undefined
  readonly secret?: boolean | undefined
  readonly required?: boolean | undefined
  readonly autocomplete?: string
  readonly suggestions?: readonly string[] | undefined
}

export function TextInput(props: TextProps): JSX.Element {
  const { value, onChange, placeholder, secret, required, suggestions } = props
  const { autocomplete = secret ? 'new-password' : 'off' } = props
  const onInput = (event: TargetedEvent<HTMLInputElement>): void => onChange(event.currentTarget.value)
  const common = { value, placeholder, required, autocomplete, onInput, spellcheck: false }
  return (
    <Labelled {...props}>
      {(own) => (
        <>
          {secret ? (
            <input type="password" {...own} {...common} />
          ) : (
            <input type="text" list={suggestions && `${own.id}-list`} {...own} {...common} />
          )}
          {suggestions && (
            <datalist id={`${own.id}-list`}>
              {suggestions.map((suggestion) => (
                <option key={suggestion} value={suggestion} />
              ))}
            </datalist>
          )}
        </>
      )}
    </Labelled>
  )
}

/** It grows with its text. With `oneLine` it takes no line break, and wraps where a text box would cut a long name off. */
export function TextArea(
  props: Control<string> & { rows?: number; placeholder?: string; oneLine?: boolean },
): JSX.Element {
  const { value, onChange, oneLine, rows = oneLine ? 1 : 4, placeholder } = props
  const onInput = ({ currentTarget: { value: text } }: TargetedEvent<HTMLTextAreaElement>): void =>
    onChange(oneLine ? text.replace(/[\r\n]/g, '') : text)
  return (
    <Labelled {...props} kind={oneLine ? 'line' : rows > 2 ? 'wide tall' : 'wide'}>
      {(own) => (
        <textarea
          {...own}
          {...{ rows, value, placeholder, onInput }}
          spellcheck={false}
          onKeyDown={(event) => oneLine && event.key === 'Enter' && event.preventDefault()}
        />
      )}
    </Labelled>
  )
}

export interface SelectProps extends Control<string> {
  readonly options: readonly string[]
  readonly labels?: Readonly<Record<string, string>> | undefined
  /** Labels the empty choice, where there is one. */
  readonly none?: string | undefined
}

export function Select(props: SelectProps): JSX.Element {
  const { value, onChange, options, labels = {}, none } = props
  return (
    <Labelled {...props}>
      {(own) => (
        <select {...own} value={value} onChange={(event) => onChange(event.currentTarget.value)}>
          {none !== undefined && <option value="">{none}</option>}
          {[...new Set([...options, ...(value ? [value] : [])])].map((option) => (
            <option key={option} value={option}>
              {Object.hasOwn(labels, option) ? labels[option] : option}
            </option>
          ))}
        </select>
      )}
    </Labelled>
  )
}

export function Checkbox(props: Control<boolean>): JSX.Element {
  const { value, onChange } = props
  return (
    <Labelled {...props} kind="check">
      {(own) => (
        <input type="checkbox" {...own} checked={value} onChange={(event) => onChange(event.currentTarget.checked)} />
      )}
    </Labelled>
  )
}

/** A button that changes the draft. `name` is what a screen reader says, where the text needs its surroundings. */
export function EditButton(props: {
  text: string
  name?: string
  quiet?: boolean
  onClick(): void
}): JSX.Element | null {
  return useContext(ReadOnly) ? null : (
    <button type="button" class={props.quiet ? 'quiet' : undefined} aria-label={props.name} onClick={props.onClick}>
      {props.text}
    </button>
  )
}

/** An editor sets `noValidate`, since a browser can't point at a field in a closed section, and would do nothing. */
export function Form(props: {
  label: string
  noValidate?: boolean
  children: ComponentChildren
  onSubmit(): void
}): JSX.Element {
  const submit = (event: Event): void => {
    event.preventDefault()
    props.onSubmit()
  }
  return (
    <form aria-label={props.label} noValidate={props.noValidate} onSubmit={submit}>
      {props.children}
    </form>
  )
}
