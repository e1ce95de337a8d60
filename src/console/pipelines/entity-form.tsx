import type { JSX } from 'preact'
import { useContext } from 'preact/hooks'
import { isPattern } from '../../config/table-names.js'
import { append, type Cursor, type Item, itemsOf } from '../drafts/cursor.js'
import { FieldErrors, useErrorsAt } from '../drafts/field-errors.js'
import { WithHints } from '../forms/hints.js'
import { Settings, SettingsSection } from '../forms/settings.js'
import { EditButton, Messages, Select, TextInput } from '../parts/inputs.js'
import { More } from '../parts/sections.js'
import type { Schema, Table } from '../types.js'
import type { Discovery } from './agent-form.js'
import { Columns } from './columns.js'
import { Companions, MappedApart, StillCopied } from './companions.js'
import { EntityPreviewPanel, type PreviewSubject, useEntityPreview } from './entity-preview.js'
import { Filter } from './filter.js'
import { type EntityDraft, findTable, shownName, type TableName, type TargetDraft, tableNameOf } from './model.js'

interface Props extends Pick<PreviewSubject, 'source' | 'secretsOf'> {
  readonly target: Cursor<TargetDraft>
  /** That of an entity. */
  readonly schema: Schema
  readonly sourceTables: Discovery
  readonly targetTables: Discovery
  /** A preview waits for a save, during which a starter's collection is both in the draft and in the hub. */
  readonly saving: boolean
  /** A new table goes in this schema. It is undefined for a target that creates no tables. */
  readonly newTableSchema: string | undefined
}

/** With more entities than this, each starts closed. */
const OPEN_ENTITIES = 3
const OWN_CONTROLS = ['source', 'target', 'exclude', 'columns', 'filter', 'operations']

export function EntityList(props: Props): JSX.Element {
  const { target, sourceTables, targetTables, newTableSchema } = props
  const list = target.at('entities')
  const items = itemsOf(list)
  const pattern = {
    source: `${sourceTables.tables[0]?.schema ?? '*'}.*`,
    target: `${newTableSchema ?? targetTables.tables[0]?.schema ?? '*'}.*`,
  }
  return (
    <>
      {items.map((item) => {
        const { source, target: to } = item.cursor.value
        const title = source ? `${shownName(source)} → ${shownName(to)}` : 'Choose a table'
        const open = items.length <= OPEN_ENTITIES || !source || isPattern(source)
        return (
          <fieldset key={item.key} class="entity" aria-label={title}>
            <More title={title} paths={[item.cursor.path]} open={open}>
              <EntityForm {...props} item={item} />
            </More>
          </fieldset>
        )
      })}
      <span class="buttons">
        <EditButton text="Map a table" onClick={() => append<EntityDraft>(list, { source: '', target: '' })} />
        <EditButton text="Map a whole schema" onClick={() => append<EntityDraft>(list, pattern)} />
      </span>
    </>
  )
}

type FormProps = Props & { readonly item: Item<EntityDraft> }

const PATTERN = Symbol('pattern')

/** A pattern's form stays while its `*` is being retyped. */
const isPatternDraft = (entity: EntityDraft): boolean => isPattern(entity.source) || PATTERN in entity

function EntityForm(props: FormProps): JSX.Element {
  const { item, schema, sourceTables, targetTables, newTableSchema } = props
  const { cursor } = item
  const entity = cursor.value
  const [from, to] = [findTable(sourceTables.tables, entity.source), findTable(targetTables.tables, entity.target)]
  const isReady = from && (to || newTableSchema) && sourceTables.found && targetTables.found
  const preview = useEntityPreview(
    { ...props, target: props.target.value, entity: cursor },
    isReady && !props.saving ? from : undefined,
  )
  const shared = {
    entity,
    entities: props.target.at('entities'),
    plugin: props.source.plugin,
    tables: sourceTables.tables,
  }
  const errors = [...useContext(FieldErrors), ...preview.errors]
  const names = (table: Table | undefined): { choices: string[] | undefined } => ({
    choices: table?.columns.map(({ name }) => name),
  })
  return (
    <FieldErrors.Provider value={errors}>
      <WithHints hints={{ each: names(from), version: names(to ?? from), key: names(to) }}>
        <div class="item" data-path={cursor.path}>
          <div class="fields">
            {isPatternDraft(entity) ? <PatternNames cursor={cursor} /> : <TableNames {...props} />}
          </div>
          <EditButton quiet text="Remove" onClick={item.remove} />
        </div>
        <Messages messages={useErrorsAt(cursor.path, true)} />
        {isPatternDraft(entity) ? (
          <Settings schema={schema} cursor={cursor} only={['exclude']} />
        ) : (
          <Companions {...shared} />
        )}
        <Columns entity={cursor} schema={schema} source={from} target={to} creates={newTableSchema !== undefined} />
        <MappedApart {...shared} />
        <StillCopied {...shared} />
        <div class="cards two">
          <Filter cursor={cursor.at('filter')} schema={schema.properties?.filter?.items ?? {}} source={from} />
          <Settings schema={schema} cursor={cursor} only={['operations']} />
        </div>
        <SettingsSection
          title="Child rows, key, version and lane"
          schema={schema}
          cursor={cursor}
          except={OWN_CONTROLS}
        />
        {isReady && <EntityPreviewPanel preview={preview} table={from} />}
      </WithHints>
    </FieldErrors.Provider>
  )
}

function PatternNames({ cursor }: { cursor: Cursor<EntityDraft> }): JSX.Element {
  const box = (key: 'source' | 'target', label: string, hint: string): JSX.Element => (
    <TextInput
      {...{ label, hint }}
      path={cursor.at(key).path}
      value={shownName(cursor.value[key])}
      onChange={(text) => cursor.update((before) => ({ ...before, [PATTERN]: true, [key]: text }))}
    />
  )
  return (
    <>
      {box('source', 'From tables', 'A `*` stands for any text. Tables that are created later are picked up.')}
      {box('target', 'To tables', "A `*` stands for the source's name.")}
    </>
  )
}

/** A change of table keeps the column rules, since one of them may be what leaves a column out. */
function TableNames({ item: { cursor }, sourceTables, targetTables, newTableSchema }: FormProps): JSX.Element {
  const entity = cursor.value
  const names = ({ tables }: Discovery): string[] => tables.map((table) => shownName(tableNameOf(table)))
  const chosen = ({ tables }: Discovery, shown: string): TableName => {
    const table = findTable(tables, shown)
    return table ? tableNameOf(table) : shown
  }
  const suggested = (source: TableName): string => {
    const table = findTable(sourceTables.tables, source)
    return table && newTableSchema ? `${newTableSchema}.${table.name}` : ''
  }
  const setSource = (shown: string): void => {
    const target = entity.target && entity.target !== suggested(entity.source) ? entity.target : suggested(shown)
    cursor.set({ ...entity, source: chosen(sourceTables, shown), target })
  }
  const to = {
    label: 'To',
    path: cursor.at('target').path,
    value: shownName(entity.target),
    onChange: (shown: string) => cursor.at('target').set(chosen(targetTables, shown)),
  }
  const exists = findTable(targetTables.tables, entity.target) !== undefined
  return (
    <>
      <Select
        label="From"
        path={cursor.at('source').path}
        none={sourceTables.found ? 'Choose a table' : "Find the source's tables first"}
        options={names(sourceTables)}
        value={shownName(entity.source)}
        onChange={setSource}
      />
      {newTableSchema ? (
        <TextInput
          {...to}
          hint={
            !targetTables.found || !to.value ? undefined : exists ? 'This table exists.' : 'This table will be created.'
          }
          placeholder={`${newTableSchema}.name`}
          suggestions={names(targetTables)}
        />
      ) : (
        <Select {...to} none="Choose a table" options={names(targetTables)} />
      )}
    </>
  )
}
