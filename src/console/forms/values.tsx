/** Controls for lists, maps and constants. */
import type { ComponentChildren, JSX } from 'preact'
import { append, type Cursor, itemsOf, type List } from '../drafts/cursor.js'
import { asPairs, Numeral, type Pair, type PairMap, Pairs, valueIn } from '../drafts/unfinished.js'
import { EditButton, type Labels, Select, TextInput } from '../parts/inputs.js'
import { Fieldset } from '../parts/sections.js'

interface ListProps<T> extends Labels {
  readonly list: List<T>
  /** What one item is called, with its article. */
  readonly item?: string | undefined
  readonly stepOf?: (item: T) => string
  blank(): T
  children(cursor: Cursor<T>, name: string): ComponentChildren
}

export function ListOf<T>({ list, item = 'a value', blank, stepOf, children, ...labels }: ListProps<T>): JSX.Element {
  const noun = item.replace(/^an? (.)/, (_, first: string) => first.toUpperCase())
  return (
    <Fieldset {...labels} path={list.path}>
      {itemsOf(list, stepOf).map(({ key, cursor, remove }, index) => (
        <div key={key} class="item">
          {children(cursor, `${noun} ${index + 1}`)}
          <EditButton quiet text="✕" name={`Remove ${noun.toLowerCase()} ${index + 1}`} onClick={remove} />
        </div>
      ))}
      <EditButton text={`Add ${item}`} onClick={() => append(list, blank())} />
    </Fieldset>
  )
}

interface MapProps extends Labels {
  readonly map: Cursor<PairMap<unknown>>
  readonly item?: string | undefined
  children(value: Cursor, label: string): ComponentChildren
}

export function MapOf({ map, item = 'a field', children, ...labels }: MapProps): JSX.Element {
  const blank = (): Pair => ({ name: '', value: '' })
  return (
    <ListOf {...labels} {...{ item, blank }} list={asPairs(map)} stepOf={({ name }) => name}>
      {(pair, name) => (
        <div class="fields">
          <TextInput
            label={`${name}: name`}
            value={pair.value.name}
            error={map.value instanceof Pairs && pair.value.name ? map.value.errorOf(pair.value) : undefined}
            onChange={(text) => pair.update((before) => ({ ...before, name: text }))}
          />
          {children(valueIn(pair), `${name}: value`)}
        </div>
      )}
    </ListOf>
  )
}

/** Each kind of constant, with the type that a schema must allow for it, and the value that it starts with. */
const KINDS = {
  Text: ['string', ''],
  Number: ['number', new Numeral('0')],
  True: ['boolean', true],
  False: ['boolean', false],
  Null: ['null', null],
  Fields: ['object', {}],
  List: ['array', []],
} as const

type Kind = keyof typeof KINDS

function kindOf(value: unknown): Kind | '' {
  if (value === undefined) return ''
  if (value === null) return 'Null'
  if (typeof value === 'boolean') return value ? 'True' : 'False'
  if (typeof value === 'number' || value instanceof Numeral) return 'Number'
  return typeof value === 'string' ? 'Text' : Array.isArray(value) ? 'List' : 'Fields'
}

/** A constant whose type matters, so the user chooses it. With no `types`, any is allowed. */
export function Constant(
  props: Labels & { cursor: Cursor; types?: readonly string[]; optional?: boolean },
): JSX.Element {
  const { cursor, types = [], optional, label, hint } = props
  const { value, path } = cursor
  const kind = kindOf(value)
  const allows = (type: string): boolean =>
    types.length === 0 || types.some((own) => own.replace('integer', 'number') === type)
  const text = value instanceof Numeral ? value.text : String(value ?? '')
  const choose = (chosen: string): void => {
    if (chosen === 'Text' && kind === 'Number') cursor.set(text)
    else if (chosen === 'Number' && kind === 'Text' && text) cursor.set(new Numeral(text))
    else cursor.set(KINDS[chosen as Kind]?.[1])
  }
  const isTyped = kind === 'Text' || kind === 'Number'
  const chooser = (
    <Select
      label={isTyped ? `${label}: type` : label}
      hint={isTyped ? undefined : hint}
      path={isTyped ? undefined : path}
      none={optional ? 'Not set' : undefined}
      options={Object.entries(KINDS).flatMap(([name, [type]]) => (allows(type) ? name : []))}
      value={kind}
      onChange={choose}
    />
  )
  return (
    <div class="fields">
      {chooser}
      {isTyped && (
        <TextInput
          {...{ label, hint, path }}
          value={text}
          error={value instanceof Numeral ? value.error : undefined}
          onChange={(typed) => cursor.set(kind === 'Number' ? new Numeral(typed) : typed)}
        />
      )}
      {kind === 'Fields' && (
        <MapOf bare label={`Fields of ${label}`} map={cursor.as()}>
          {(inner, name) => <Constant label={name} cursor={inner} />}
        </MapOf>
      )}
      {kind === 'List' && (
        <ListOf<unknown> bare label={`Items of ${label}`} item="an item" list={cursor.as()} blank={() => ''}>
          {(inner, name) => <Constant label={name} cursor={inner} />}
        </ListOf>
      )}
    </div>
  )
}
