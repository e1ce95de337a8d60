import type { JSX } from 'preact'
import { append, type Cursor, type Item, itemsOf, type List } from '../drafts/cursor.js'
import { Pairs, pairsIn, valueIn } from '../drafts/unfinished.js'
import { Checkbox, EditButton, Select, TextInput } from '../parts/inputs.js'
import { Fieldset } from '../parts/sections.js'
import { DataTable } from '../parts/table.js'
import type { Column, Schema, Table } from '../types.js'
import { impliedColumns, type Rule, sameName, withRules } from './column-rules.js'
import type { EntityDraft } from './model.js'
import { RuleForm } from './rule-form.js'

interface Props {
  readonly entity: Cursor<EntityDraft>
  readonly schema: Schema
  readonly source: Table | undefined
  readonly target: Table | undefined
  /** The target creates a table that is missing. */
  readonly creates: boolean
}

interface TableProps {
  readonly entity: EntityDraft
  readonly source: Table
  readonly rules: List<Rule>
  /** Returns the rule that a row of the table shows, if there is one. */
  ownRule(column: Column): Item<Rule> | undefined
  errorOf(rule: Rule): string | undefined
}

/** Marks a rule that was added under the table, so that it doesn't jump into the table while its name is typed. */
const LOOSE = Symbol('loose')
const CUSTOM = '(a rule)'
const typeOf = ({ nativeType, type }: Column): string => nativeType || type

/** The only editor of `columns`: a table of the columns that are known, and under it every rule that the table doesn't show. */
export function Columns({ entity, schema, source, target, creates }: Props): JSX.Element {
  const picking = !target && creates ? source : undefined
  const rules = entity.view<readonly Rule[] | undefined>(
    ({ columns }) => pairsIn(columns),
    (list = [], whole) => withRules(whole, list, picking),
    'columns',
  )
  const items = itemsOf(rules, ({ name }) => name)
  const ownRule = ({ name }: Column): Item<Rule> | undefined =>
    items.find(({ cursor: { value: rule } }) => {
      if (LOOSE in rule) return false
      if (!picking || rule.value === null) return sameName(rule.name, name)
      return typeof rule.value === 'string' && sameName(rule.value, name)
    })
  const shown = (picking ?? (source && target))?.columns.map(ownRule) ?? []
  const { columns } = entity.value
  const errorOf = (rule: Rule): string | undefined =>
    columns instanceof Pairs && rule.name ? columns.errorOf(rule) : undefined
  const ruleSchema = (schema.properties?.columns?.additionalProperties ?? {}) as Schema
  const common = { entity: entity.value, rules, ownRule, errorOf }
  const loose = items.filter((item) => !shown.includes(item))
  const blank = { name: '', value: { expr: '' }, [LOOSE]: true }
  return (
    <Fieldset label="Columns" bare path={rules.path}>
      {picking && <PickColumns {...common} source={picking} />}
      {source && target && <MapColumns {...{ ...common, source, target }} schema={ruleSchema} />}
      {loose.map(({ key, cursor, remove }, index) => (
        <fieldset key={key} class="item nested" aria-label={`Column ${cursor.value.name || index + 1}`}>
          <RuleForm
            cursor={valueIn(
              cursor.view(
                (rule) => rule,
                (rule) => ({ ...rule, [LOOSE]: true }),
              ),
            )}
            schema={ruleSchema}
            source={source}
          >
            <TextInput
              label="Target column"
              value={cursor.value.name}
              error={errorOf(cursor.value)}
              onChange={(name) => cursor.update((rule) => ({ ...rule, name, [LOOSE]: true }))}
            />
          </RuleForm>
          <EditButton quiet text="✕" name={`Remove the rule for ${cursor.value.name}`} onClick={remove} />
        </fieldset>
      ))}
      <EditButton text="Add a computed column" onClick={() => append<Rule>(rules, blank)} />
    </Fieldset>
  )
}

/** Lets the user map a source column, or a rule, to each column of a table that exists. */
function MapColumns({
  entity,
  source,
  target,
  rules,
  ownRule,
  schema,
}: TableProps & { target: Table; schema: Schema }): JSX.Element {
  const options = source.columns.map(({ name }) => name)
  const skips = (entity.otherColumns ?? (entity.each === undefined ? 'match' : 'skip')) === 'skip'
  const rows = target.columns.map((column) => {
    const { name, nullable, hasDefault } = column
    const own = ownRule(column)?.cursor
    const rule = own ? own.value.value : (skips ? source.key : options).find((option) => sameName(option, name))
    const from = typeof rule === 'string' ? rule : rule ? CUSTOM : ''
    const choose = (chosen: string): void => {
      const value = chosen === CUSTOM ? { from: from || options[0] } : chosen || null
      if (own) valueIn(own).set(value)
      else append<Rule>(rules, { name, value })
    }
    const needed = target.key.includes(name) ? 'key' : !nullable && !hasDefault && 'required'
    return {
      key: name,
      cells: [
        <code key="name">{name}</code>,
        <>
          {typeOf(column)} {needed && <span class={from || hasDefault ? 'badge' : 'badge bad'}>{needed}</span>}
        </>,
        <Select
          key="from"
          bare
          label={`Source of ${name}`}
          path={from === CUSTOM ? undefined : `${rules.path}.${name}`}
          none="Nothing"
          options={[...options, CUSTOM]}
          labels={{ [CUSTOM]: 'A rule or an expression…' }}
          value={from}
          onChange={choose}
        />,
      ],
      below: own && from === CUSTOM && (
        <fieldset class="nested" aria-label={`Column ${name}`}>
          <RuleForm cursor={valueIn(own)} schema={schema} source={source} />
        </fieldset>
      ),
    }
  })
  return <DataTable label="Columns" headings={['Target column', 'Type', 'Mapped from']} rows={rows} />
}

/** Lets the user choose and name the columns of a table that the hub will create. */
function PickColumns({ entity, source, rules, ownRule, errorOf }: TableProps): JSX.Element {
  const implied = impliedColumns(entity, source)
  const rows = source.columns.map((column) => {
    const { name } = column
    const own = ownRule(column)?.cursor
    const shown = own
      ? own.value.value === null
        ? undefined
        : own.value.name
      : implied.find((other) => other === name)
    const set = (as: string | undefined): void => {
      const rule = as === undefined ? { name, value: null } : { name: as, value: name }
      if (own) own.update((before) => ({ ...before, ...rule }))
      else append<Rule>(rules, rule)
    }
    const keep = (
      <Checkbox bare label={`Keep ${name}`} value={shown !== undefined} onChange={(on) => set(on ? name : undefined)} />
    )
    return {
      key: name,
      cells: [
        source.key.includes(name) ? <span class="badge">key</span> : keep,
        <code key="name">{name}</code>,
        typeOf(column),
        shown !== undefined && (
          <TextInput
            bare
            label={`Name of ${name}`}
            path={own?.path}
            error={own && errorOf(own.value)}
            value={shown}
            onChange={set}
          />
        ),
      ],
    }
  })
  return <DataTable label="Columns" headings={['Keep', 'Source column', 'Type', 'Name in the new table']} rows={rows} />
}
