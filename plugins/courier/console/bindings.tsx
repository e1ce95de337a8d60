import type { JSX } from 'preact'
import {
  append,
  bound,
  Checkbox,
  type Cursor,
  EditButton,
  Fieldset,
  type Item,
  itemsOf,
  Messages,
  type Schema,
  Select,
  Settings,
  TextArea,
  useErrorsAt,
  useOpen,
} from '../../../src/console/index.js'
import { blankBinding, renameBinding } from './endpoint-edits.js'
import { LOCATIONS } from './hints.js'
import { type BindingDraft, type Direction, type EndpointDraft, withDefaults } from './model.js'

interface Props {
  readonly direction: Direction
  readonly endpoint: Cursor<EndpointDraft>
  /** That of a binding. */
  readonly schema: Schema
  /** The key that the hub would take from the path, where the endpoint names none. */
  readonly impliedKey?: readonly string[] | undefined
}

const IN_ROW = ['id', 'name', 'field', 'location', 'type', 'required']
const NOTES = ['description', 'tags']
/** These settings belong to one type only. */
const NO_LIMITS = { maxLength: undefined, precision: undefined, scale: undefined, format: undefined }

export function Bindings(props: Props): JSX.Element {
  const { direction, endpoint } = props
  const list = endpoint.at('bindings')
  const items = itemsOf(list)
  const key = keyOf(props)
  const headings = ['Column', 'On the wire', 'Location', 'Type', direction === 'inbound' ? 'Key' : '', 'Required']
  return (
    <Fieldset label="Bindings" path={list.path}>
      <div class="bindings">
        {items.length > 0 && (
          <div class="binding headings" aria-hidden="true">
            {headings.map((heading) => (
              <span key={heading}>{heading}</span>
            ))}
          </div>
        )}
        {items.map((item, index) => (
          <Binding key={item.key} {...{ ...props, item, index }} />
        ))}
      </div>
      <Messages messages={useErrorsAt('keyBindings')} />
      {direction === 'inbound' && items.length > 0 && !endpoint.value.table && (
        <p class="muted">
          {key.length > 0
            ? `A row is known by ${key.join(' and ')}, so a later request with the same key changes it.`
            : 'With no key, each request adds a row, which nothing can update or delete later.'}
        </p>
      )}
      <EditButton text="Add a binding" onClick={() => append<BindingDraft>(list, blankBinding())} />
    </Fieldset>
  )
}

const keyOf = ({ endpoint: { value }, impliedKey = [] }: Props): readonly string[] =>
  value.keyBindings?.length ? value.keyBindings : impliedKey

function Binding(props: Props & { item: Item<BindingDraft>; index: number }): JSX.Element {
  const { direction, endpoint, schema, item, index } = props
  const { cursor } = item
  const { name, location, type, required } = withDefaults(cursor.value)
  const others = Object.keys(schema.properties ?? {}).filter((setting) => !IN_ROW.includes(setting))
  const [open, setOpen] = useOpen(others.map((setting) => `${cursor.path}.${setting}`))
  const hasOthers = others.some((setting) => cursor.value[setting as 'name'] !== undefined)
  const key = keyOf(props)
  const setKey = (names: readonly string[]): void =>
    endpoint.at('keyBindings').set(names.length > 0 ? [...names] : undefined)
  const remove = (): void => {
    const { keyBindings = [], bindings = [] } = endpoint.value
    if (keyBindings.includes(name) && bindings.filter((other) => other.name === name).length === 1)
      setKey(keyBindings.filter((other) => other !== name))
    item.remove()
  }
  const choice = (setting: 'location' | 'type'): { options: readonly string[]; path: string } => ({
    options: schema.properties?.[setting]?.enum ?? [],
    path: cursor.at(setting).path,
  })
  return (
    <div class="binding" data-path={cursor.path}>
      <TextArea
        bare
        oneLine
        label={`Binding ${index + 1}`}
        {...bound(cursor.at('name'))}
        onChange={(typed) => endpoint.update((before) => renameBinding(direction, before, index, typed))}
      />
      <TextArea bare oneLine label={`Wire name of ${name}`} placeholder="the same" {...bound(cursor.at('field'))} />
      <Select
        bare
        label={`Location of ${name}`}
        {...bound(cursor.at('location'))}
        {...choice('location')}
        labels={LOCATIONS}
        value={location}
      />
      <Select
        bare
        label={`Type of ${name}`}
        {...choice('type')}
        value={type}
        onChange={(chosen) => cursor.update((before) => ({ ...before, ...NO_LIMITS, type: chosen as typeof type }))}
      />
      {direction === 'inbound' ? (
        <Checkbox
          bare
          label={`${name} is the key`}
          value={key.includes(name)}
          onChange={(on) => setKey(on ? [...key, name] : key.filter((other) => other !== name))}
        />
      ) : (
        <span />
      )}
      <Checkbox bare label={`${name} is required`} value={required} onChange={(on) => cursor.at('required').set(on)} />
      <span class="buttons">
        <button
          type="button"
          class="quiet"
          aria-expanded={open}
          aria-label={`More settings of ${name}`}
          onClick={() => setOpen(!open)}
        >
          More{hasOthers && ' •'}
        </button>
        <EditButton quiet text="✕" name={`Remove ${name}`} onClick={remove} />
      </span>
      <Messages messages={useErrorsAt(cursor.path, true)} />
      {open && (
        <fieldset class="nested" aria-label={`Settings of ${name}`}>
          <Settings
            schema={schema}
            cursor={cursor}
            only={[...others.filter((setting) => !NOTES.includes(setting)), ...NOTES]}
          />
        </fieldset>
      )}
    </div>
  )
}
