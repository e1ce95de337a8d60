import type { ComponentChildren, JSX } from 'preact'
import { useContext, useLayoutEffect, useState } from 'preact/hooks'
import { FieldErrors, isUnder, useErrorsAt } from '../drafts/field-errors.js'
import { Checkbox, type Control, Help, type Labels, Messages, type SelectProps } from './inputs.js'

/** Whether a section is open. An error of a save under one of its paths opens it. */
export function useOpen(paths: readonly string[], initially = false): [boolean, (open: boolean) => void] {
  const errors = useContext(FieldErrors).filter(({ path, live }) => !live && paths.some((own) => isUnder(path, own)))
  const [open, setOpen] = useState(initially)
  useLayoutEffect(() => void (errors.length > 0 && setOpen(true)), [errors[0]])
  return [open, setOpen]
}

/** A section that is drawn only while it is open. `note` follows the title, to say what it holds. */
export function More(props: {
  title: ComponentChildren
  note?: string | undefined
  paths?: readonly string[]
  open?: boolean
  children: ComponentChildren
}): JSX.Element {
  const [open, setOpen] = useOpen(props.paths ?? [], props.open)
  const toggle = (event: Event): void => {
    event.preventDefault()
    setOpen(!open)
  }
  return (
    <details open={open}>
      {/* biome-ignore lint/a11y/noStaticElementInteractions: a summary is a button, and Enter clicks it */}
      <summary onClick={toggle}>
        {props.title} {props.note && <small>· {props.note}</small>}
      </summary>
      {open && <div class="stack">{props.children}</div>}
    </details>
  )
}

/** Controls that belong together. It shows the errors at exactly its path, since those under it have their own controls. */
export function Fieldset({ label, hint, path, bare, children }: Labels & { children: ComponentChildren }): JSX.Element {
  return (
    <fieldset class="stack wide" data-path={path}>
      <legend class={bare ? 'unseen' : undefined}>{label}</legend>
      <Help text={hint} />
      <Messages path={path} messages={useErrorsAt(path, true)} />
      {children}
    </fieldset>
  )
}

/** A checkbox for each option. The chosen ones keep the order in which they were ticked. */
export function Checkboxes(props: Control<readonly string[]> & Pick<SelectProps, 'options' | 'labels'>): JSX.Element {
  const { value, options, labels, onChange } = props
  return (
    <Fieldset {...props}>
      <div class="checks">
        {[...new Set([...options, ...value])].map((option) => (
          <Checkbox
            key={option}
            label={labels?.[option] ?? option}
            value={value.includes(option)}
            onChange={(on) => onChange(on ? [...value, option] : value.filter((other) => other !== option))}
          />
        ))}
      </div>
    </Fieldset>
  )
}
