/** Draws the form for any settings from their schema, so that a new setting has a control as soon as it exists. */
import type { JSX } from 'preact'
import { bound, type Cursor } from '../drafts/cursor.js'
import { useErrorsAt } from '../drafts/field-errors.js'
import { isSame } from '../drafts/merge.js'
import { Checkbox, type Labels, Messages, Select, TextArea, TextInput } from '../parts/inputs.js'
import { Checkboxes, Fieldset, More } from '../parts/sections.js'
import { isValues, type Schema, type Values } from '../types.js'
import { controlOf, typesOf } from './controls.js'
import { type Hint, hintOf, labelOf, useHints } from './hints.js'
import { Secret, Secrets } from './secrets.js'
import { Constant, ListOf, MapOf } from './values.js'

interface Props {
  readonly schema: Schema
  readonly cursor: Cursor<object | undefined>
  /** The form draws only these settings. By default it draws all of the schema's. */
  readonly only?: readonly string[]
  readonly except?: readonly string[]
}

function namesOf({ schema: { properties = {} }, only = Object.keys(properties), except = [] }: Props): string[] {
  return only.filter((name) => Object.hasOwn(properties, name) && !except.includes(name))
}

export function Settings(props: Props): JSX.Element {
  const { schema, cursor } = props
  const hints = useHints()
  const fields = cursor.as<Values>()
  const applies = (name: string, values: Values | undefined): boolean =>
    hintOf(hints, fields.at(name).path).when?.(values ?? {}) ?? true
  const cleared = (after: Values, before: Values): Values => ({
    ...after,
    ...Object.fromEntries(
      Object.keys(after).flatMap((name) => (applies(name, before) && !applies(name, after) ? [[name, undefined]] : [])),
    ),
  })
  const own = fields.view((values) => values, cleared)
  // A setting that is set is shown even where it doesn't apply, so that nothing is saved unseen.
  const names = namesOf(props).filter((name) => applies(name, own.value) || own.at(name).value !== undefined)
  return (
    <div class="fields">
      {names.map((name) => (
        <Setting
          key={name}
          schema={schema.properties?.[name] ?? {}}
          cursor={own.at(name)}
          required={schema.required?.includes(name)}
        />
      ))}
    </div>
  )
}

/** `Settings` in a section that says which of them are set, and opens for an error in one. */
export function SettingsSection({ title, ...props }: Props & { title: string }): JSX.Element | null {
  const hints = useHints()
  const cursors = namesOf(props).map((name) => props.cursor.as<Values>().at(name))
  const defaults = namesOf(props).map((name) => props.schema.properties?.[name]?.default ?? [])
  const isSet = ({ value }: Cursor, index: number): boolean => value !== undefined && !isSame(value, defaults[index])
  const note = cursors.filter(isSet).map(({ path }) => labelOf(hints, path))
  return cursors.length === 0 ? null : (
    <More
      title={title}
      note={note.length > 0 ? `Set: ${note.join('; ')}` : undefined}
      paths={cursors.map(({ path }) => path)}
    >
      <Settings {...props} />
    </More>
  )
}

interface SettingProps {
  readonly schema: Schema
  readonly cursor: Cursor
  readonly required?: boolean | undefined
  /** An item of a list or a map is labelled by its container, and is never left out. */
  readonly itemLabel?: string
}

type ControlProps = SettingProps & { readonly labels: Labels; readonly own: Hint }

function Setting(props: SettingProps): JSX.Element {
  const { schema, cursor, itemLabel, required = itemLabel !== undefined } = props
  const hints = useHints()
  const own = hintOf(hints, cursor.path)
  const labels = itemLabel
    ? { label: itemLabel }
    : { label: own.label ?? schema.title ?? labelOf(hints, cursor.path), hint: own.help ?? schema.description }
  const text = { ...labels, ...bound(cursor), ...(itemLabel && { onChange: (typed: string) => cursor.set(typed) }) }
  const placeholder = schema.default === undefined ? undefined : String(schema.default)
  const all = { ...props, required, labels, own }
  switch (controlOf(schema)) {
    case 'choice': {
      const fallback = placeholder && `${own.options?.[placeholder] ?? placeholder} (default)`
      const none = required ? (text.value ? undefined : 'Choose…') : (own.options?.[''] ?? fallback ?? 'Default')
      const options = (schema.enum ?? []).filter((option) => required || option !== schema.default)
      return <Select {...text} {...{ none, options }} labels={own.options} />
    }
    case 'switch':
      return <Switch {...all} />
    case 'secret':
      return <Secret {...labels} cursor={cursor} optional={!required} />
    case 'secrets':
      return <Secrets {...labels} cursor={cursor} />
    case 'text':
      return own.code ? (
        <TextArea {...text} rows={1} />
      ) : (
        <TextInput {...text} placeholder={placeholder} suggestions={own.choices} />
      )
    case 'number': {
      // Text that a double would change stays text, which the hub converts or refuses by the schema.
      const onChange = (typed: string): void =>
        String(Number(typed)) === typed ? cursor.set(Number(typed)) : text.onChange(typed)
      return <TextInput {...text} {...{ onChange, placeholder }} />
    }
    case 'nullable':
      return (
        <div class="stack">
          {cursor.value !== null && <TextInput {...text} />}
          <Checkbox
            label={`${labels.label}: leave it out`}
            value={cursor.value === null}
            onChange={(on) => cursor.set(on ? null : undefined)}
          />
        </div>
      )
    case 'list':
      return <Listed {...all} />
    case 'group':
      return <Group {...all} />
    case 'map':
      return (
        <MapOf {...labels} item={own.item} map={cursor.as()}>
          {(value, label) => (
            <Setting schema={schema.additionalProperties as Schema} cursor={value} itemLabel={label} />
          )}
        </MapOf>
      )
    case 'scalar':
    case 'tree':
      return (
        <Constant
          {...labels}
          cursor={cursor}
          types={typesOf(schema)}
          optional={!required || cursor.value === undefined}
        />
      )
  }
}

/** With no default in the schema, leaving it out is a third choice. */
function Switch({ schema, cursor, labels }: ControlProps): JSX.Element {
  const { value = schema.default, path } = cursor
  if (schema.default !== undefined) {
    const onChange = (on: boolean): void => cursor.set(on === schema.default ? undefined : on)
    return <Checkbox {...labels} {...{ path, onChange }} value={String(value) === 'true'} />
  }
  const onChange = (text: string): void => cursor.set(text ? text === 'true' : undefined)
  return (
    <Select
      {...labels}
      {...bound(cursor)}
      onChange={onChange}
      none="Default"
      options={['true', 'false']}
      labels={{ true: 'Yes', false: 'No' }}
    />
  )
}

function Listed({ schema, cursor, labels, own }: ControlProps): JSX.Element {
  const { items = {} } = schema
  const takesOne = typesOf(schema).length > 1
  const hasDefault = Array.isArray(schema.default) && schema.default.length > 0
  const list = cursor.view<readonly unknown[] | undefined>(
    (value = schema.default ?? []) => [value].flat(),
    (all = [], before) => {
      if (all.length === 0 && !hasDefault && !own.all) return undefined
      return takesOne && all.length === 1 && !Array.isArray(before) && !items.properties ? all[0] : all
    },
  )
  if (own.choices) {
    const chosen = (list.value ?? []).map(String)
    const boxes = (
      <Checkboxes
        {...labels}
        path={cursor.path}
        options={own.choices}
        labels={own.options}
        value={chosen}
        onChange={(all) => list.set(all)}
      />
    )
    if (!own.all) return boxes
    return (
      <div class="stack wide">
        <Checkbox
          label={own.all}
          value={cursor.value === undefined}
          onChange={(on) => cursor.set(on ? undefined : own.choices)}
        />
        {cursor.value !== undefined && boxes}
      </div>
    )
  }
  return (
    <ListOf<unknown>
      {...labels}
      list={list}
      item={own.item}
      blank={() => (items.properties ? {} : (items.enum?.[0] ?? ''))}
    >
      {(item, name) => <Setting schema={items} cursor={item} itemLabel={name} />}
    </ListOf>
  )
}

/** Settings under one key. Where having the key at all turns a feature on, a checkbox or a select does that. */
function Group({ schema, cursor, required, itemLabel, labels, own }: ControlProps): JSX.Element {
  const { value, path } = cursor
  const bare = schema['x-shorthand'] ?? schema.required?.[0] ?? ''
  const fields = cursor.view<object | undefined>(
    (given) => (typeof given === 'string' ? { [bare]: given } : isValues(given) ? given : undefined),
    (values) => values,
  )
  const settings = <Settings schema={schema} cursor={fields} />
  const messages = useErrorsAt(path, true)
  if (required || schema.default !== undefined) {
    return (
      <Fieldset {...labels} path={path} bare={itemLabel !== undefined}>
        {settings}
      </Fieldset>
    )
  }
  const turn = (on: boolean): void => cursor.set(on ? { ...own.initial } : undefined)
  return (
    <div class="stack wide" data-path={path}>
      {typesOf(schema).includes('boolean') ? (
        <Select
          {...labels}
          none={own.options?.[''] ?? 'Default'}
          options={['false', 'own']}
          labels={{ false: 'No', true: 'Yes', own: 'Yes, with these settings', ...own.options }}
          value={fields.value ? 'own' : String(value ?? '')}
          onChange={(chosen) => (chosen === 'false' ? cursor.set(false) : turn(chosen === 'own'))}
        />
      ) : (
        <Checkbox {...labels} value={fields.value !== undefined} onChange={turn} />
      )}
      <Messages path={path} messages={messages} />
      {fields.value && (
        <fieldset class="nested" aria-label={`Settings: ${labels.label}`}>
          {settings}
        </fieldset>
      )}
    </div>
  )
}
