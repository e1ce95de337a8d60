import type { ComponentChildren, JSX } from 'preact'
import type { ColumnRule } from '../../config/schema.js'
import { bound, type Cursor } from '../drafts/cursor.js'
import { useErrorsAt } from '../drafts/field-errors.js'
import { WithHints } from '../forms/hints.js'
import { Settings, SettingsSection } from '../forms/settings.js'
import { Constant } from '../forms/values.js'
import { Messages, Select, TextArea, TextInput } from '../parts/inputs.js'
import type { Schema, Table } from '../types.js'
import type { ColumnRuleDraft } from './model.js'

/** A rule has one of these keys. `from` comes last, since `call` takes it too. */
const KINDS = {
  expr: 'An expression',
  template: 'Text with columns in it',
  value: 'A constant',
  call: 'Your own function',
  from: 'A source column',
} as const

type Kind = keyof typeof KINDS

interface Props {
  readonly cursor: Cursor<ColumnRuleDraft>
  readonly schema: Schema
  readonly source: Table | undefined
  readonly children?: ComponentChildren
}

/** Edits how one target column gets its value. */
export function RuleForm({ cursor, schema, source, children }: Props): JSX.Element {
  const rule = cursor.view<ColumnRule>(
    (given) => (typeof given === 'string' ? { from: given } : (given ?? {})),
    (changed) => changed,
  )
  const kind =
    cursor.value === null ? '' : ((Object.keys(KINDS) as Kind[]).find((key) => rule.value[key] !== undefined) ?? 'from')
  const columns = source?.columns.map(({ name }) => name)
  const choose = (chosen: string): void => {
    const { apply, ifNull, from } = rule.value
    const start = chosen === 'expr' && typeof from === 'string' ? from : ''
    cursor.set(chosen ? { [chosen]: start, apply, ifNull } : null)
  }
  // Empty text keeps the key, which is what tells the rule's kind.
  const text = (key: Kind): ReturnType<typeof bound> => ({
    ...bound(rule.at(key)),
    onChange: (typed) => rule.at(key).set(typed),
  })
  const isComputed = kind === 'expr' || kind === 'call'
  const hints = {
    from: { label: 'Arguments', help: '', item: 'a column', choices: columns },
    type: { label: 'Type of the result' },
  }
  return (
    <div class="stack" data-path={cursor.path}>
      <div class="fields">
        {children}
        <Select
          label="Gets"
          none="Nothing: leave it out"
          options={Object.keys(KINDS)}
          labels={KINDS}
          value={kind}
          onChange={choose}
        />
        {kind === 'from' && <TextInput label="Source column" suggestions={columns} {...text(kind)} />}
        {kind === 'expr' && (
          <TextArea
            label="Expression"
            rows={1}
            hint={'Such as `decimal(cents) / 100` or `first + " " + last`.'}
            {...text(kind)}
          />
        )}
        {kind === 'template' && <TextArea label="Text" rows={1} hint="Such as `{first} {last}`." {...text(kind)} />}
        {kind === 'value' && (
          <Constant label="Constant" cursor={rule.at(kind).as()} types={['string', 'number', 'boolean', 'null']} />
        )}
        {kind === 'call' && (
          <TextInput
            label="Function"
            hint="Such as `./shape.js#tier`, from a module that the hub's file calls too."
            {...text(kind)}
          />
        )}
      </div>
      <Messages messages={useErrorsAt(cursor.path, true)} />
      <WithHints hints={hints}>
        {kind === 'call' && <Settings schema={schema} cursor={rule} only={['from']} />}
        {kind && (
          <SettingsSection
            title="Functions, NULL and ids"
            schema={schema}
            cursor={rule}
            except={[...Object.keys(KINDS), ...(isComputed ? [] : ['type'])]}
          />
        )}
      </WithHints>
    </div>
  )
}
