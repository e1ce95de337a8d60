import type { JSX } from 'preact'
import type { Condition } from '../../config/schema.js'
import { bound, type Cursor } from '../drafts/cursor.js'
import { useErrorsAt } from '../drafts/field-errors.js'
import { ListOf } from '../forms/values.js'
import { Messages, Select, TextArea, TextInput } from '../parts/inputs.js'
import type { Schema, Table } from '../types.js'
import type { EntityDraft } from './model.js'

const COMPARISONS: Readonly<Record<Condition['op'], string>> = {
  eq: 'is',
  ne: 'is not',
  lt: 'is less than',
  le: 'is at most',
  gt: 'is more than',
  ge: 'is at least',
  in: 'is one of',
  isNull: 'is NULL',
  notNull: 'is not NULL',
}

interface Props<T> {
  readonly cursor: Cursor<T>
  /** That of a condition. */
  readonly schema: Schema
  readonly source: Table | undefined
}

export function Filter({ cursor, schema, source }: Props<EntityDraft['filter']>): JSX.Element {
  const { value = [], path } = cursor
  const mode = typeof value === 'string' ? 'expression' : value.length > 0 ? 'conditions' : ''
  const blank = (): Condition => ({ column: source?.columns[0]?.name ?? '', op: 'eq', value: '' })
  return (
    <div class={mode ? 'stack wide' : 'stack'}>
      <div class="fields">
        <Select
          label="Rows to deliver"
          none="All"
          options={['conditions', 'expression']}
          labels={{ conditions: 'Those that meet conditions', expression: 'Those that meet an expression' }}
          value={mode}
          onChange={(chosen) => cursor.set(chosen === 'expression' ? '' : chosen ? [blank()] : undefined)}
        />
      </div>
      {typeof value === 'string' && (
        <TextArea
          label="Filter"
          hint={'Such as `country in ["DE", "FR"] || vip`.'}
          rows={1}
          {...{ path, value }}
          onChange={(text) => cursor.set(text)}
        />
      )}
      {mode === 'conditions' && (
        <ListOf<Condition> label="All of these must hold" item="a condition" list={cursor.as()} blank={blank}>
          {(condition, name) => <ConditionForm {...{ schema, source, name }} cursor={condition} />}
        </ListOf>
      )}
    </div>
  )
}

/** A value is saved as the text that was typed. The hub reads it by its column's type, so no digit is lost. */
function ConditionForm({ cursor, schema, source, name }: Props<Condition> & { name: string }): JSX.Element {
  const { op, value } = cursor.value
  const compare = (chosen: string): void => {
    const all = [value ?? ''].flat()
    const fitting = chosen === 'in' ? all : chosen.endsWith('Null') ? undefined : (all[0] ?? '')
    cursor.set({ ...cursor.value, op: chosen as Condition['op'], value: fitting })
  }
  const box = (own: Cursor, label: string): JSX.Element => (
    <TextInput label={label} {...bound(own)} onChange={(text) => own.set(text)} />
  )
  return (
    <fieldset class="stack" aria-label={name} data-path={cursor.path}>
      <div class="fields">
        <TextInput
          label="Column"
          suggestions={source?.columns.map((column) => column.name)}
          {...bound(cursor.at('column'))}
        />
        <Select
          label="Comparison"
          options={schema.properties?.op?.enum ?? []}
          labels={COMPARISONS}
          value={op}
          onChange={compare}
        />
        {Array.isArray(value) ? (
          <ListOf<unknown> bare label="Values" list={cursor.at('value').as()} blank={() => ''}>
            {box}
          </ListOf>
        ) : (
          value !== undefined && box(cursor.at('value').as(), 'Value')
        )}
      </div>
      <Messages messages={useErrorsAt(cursor.path, true)} />
    </fieldset>
  )
}
