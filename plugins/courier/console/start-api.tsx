import type { JSX } from 'preact'
import {
  type AgentDraft,
  bound,
  type Column,
  type Cursor,
  DatabaseCard,
  discover,
  findTable,
  type PipelineDraft,
  Select,
  Settings,
  type Starter,
  StartForm,
  shownName,
  type Table,
  TextInput,
  tableNameOf,
  useOptions,
  useTables,
  WithHints,
} from '../../../src/console/index.js'
import type { BindingType } from '../definitions/common.js'
import { DEFINITION_HINTS } from './hints.js'
import { type BindingDraft, type CollectionDraft, PLUGIN_NAME, useDefinitionSchemas } from './model.js'
import { settingsWith } from './unsaved-collection.js'

interface Answers extends Pick<CollectionDraft, 'auth'> {
  readonly name: string
  readonly source: AgentDraft
  readonly table?: string
  readonly address?: string
  readonly style: keyof typeof STYLES
}

const STYLES = {
  post: 'POST each change, with its operation in the body',
  rest: 'PUT and DELETE at the URL followed by the key',
}

/** A path is shown to every reader and is exported, so it must hold no credential. */
const SECRET_PARAMETER = /^((api|access|auth)[_-]?)?(key|token|secret|password)$/i

const TYPES: Readonly<Partial<Record<Column['type'], BindingType>>> = {
  integer: 'NUMBER',
  decimal: 'NUMBER',
  float: 'FLOAT',
  boolean: 'BOOLEAN',
  json: 'JSON',
  timestamptz: 'TIMESTAMP',
}

/** A binding for each column, in the same order. One whose name no binding can have keeps it on the wire. */
function bindingsFor({ columns, key }: Table, keyInPath: boolean): BindingDraft[] {
  return columns.map(({ name, type, array }, index) => ({
    ...(/^[A-Za-z]\w*$/.test(name) ? { name } : { name: `column_${index + 1}`, field: name }),
    ...(keyInPath && key.includes(name) && { location: 'PATH' }),
    type: array ? 'JSON' : (TYPES[type] ?? 'TEXT'),
    required: key.includes(name),
  }))
}

async function prepare({ name, source, table: chosen, address = '', auth, style }: Answers): Promise<PipelineDraft> {
  const table = chosen && findTable(await discover('source', source), chosen)
  if (!table) throw new Error('table: Choose a table.')
  if (!/^https?:\/\//i.test(address.trim()) || !URL.canParse(address))
    throw new Error('address: Enter a whole http or https URL.')
  const { origin, pathname, search, searchParams, username } = new URL(address)
  if (username) throw new Error('address: Leave the user and password out, and enter them as a credential.')
  const secret = [...searchParams.keys()].find((key) => SECRET_PARAMETER.test(key))
  if (secret)
    throw new Error(
      `address: Leave "${secret}" out, and enter it as a credential: an API key that is sent in the query.`,
    )
  const bindings = bindingsFor(table, style === 'rest')
  const keys = bindings.flatMap((one) => (one.location === 'PATH' ? `/{${one.name}}` : []))
  const shape =
    style === 'rest'
      ? {
          httpVerb: 'PUT',
          pathTemplate: pathname.replace(/\/$/, '') + keys.join('') + search,
          operationField: null,
          remoteId: false,
          routes: { Delete: { httpVerb: 'DELETE' } },
        }
      : {
          pathTemplate: pathname + search,
          ...(bindings.some((one) => one.name === 'operation') && { operationField: '_operation' }),
        }
  const endpoints = [{ name: table.name, bindings, ...shape }]
  const config = await settingsWith('outbound', { name, baseUrl: origin, auth }, endpoints)
  const renamed = bindings.flatMap((one) => (one.field ? [[one.name, one.field]] : []))
  const entity = {
    source: tableNameOf(table),
    target: `${name}.${table.name}`,
    ...(renamed.length > 0 && { columns: Object.fromEntries(renamed) }),
  }
  return { name, source, targets: [{ name: 'api', plugin: PLUGIN_NAME, config, entities: [entity] }] }
}

function Questions({ cursor }: { cursor: Cursor<Answers> }): JSX.Element {
  const schema = useDefinitionSchemas()?.['outbound-collection'] ?? {}
  const tables = useTables('source', cursor.value.source)
  return (
    <>
      <DatabaseCard title="Database" side="source" agent={cursor.at('source')} tables={tables}>
        <div class="fields">
          <Select
            label="Table"
            none="Choose a table"
            options={tables.tables.map((table) => shownName(tableNameOf(table)))}
            {...bound(cursor.at('table'))}
          />
        </div>
      </DatabaseCard>
      <section class="card" aria-label="API">
        <h2>API</h2>
        <div class="cards two">
          <TextInput label="URL" placeholder="https://api.example.com/customers" {...bound(cursor.at('address'))} />
          <Select label="Requests" options={Object.keys(STYLES)} labels={STYLES} {...bound(cursor.at('style'))} />
        </div>
        <Settings schema={schema} cursor={cursor} only={['auth']} />
        <p class="muted">
          If the API has an OpenAPI file, you can <a href="#/outbound/import">import that</a> instead.
        </p>
      </section>
    </>
  )
}

function SendToApi(): JSX.Element {
  const initial: Answers = { name: 'publish', source: { plugin: useOptions().defaultPlugins.target }, style: 'post' }
  return (
    <WithHints hints={{ ...DEFINITION_HINTS, table: 'Table', address: 'URL', baseUrl: 'URL' }}>
      <StartForm starter={API_STARTER} {...{ initial, prepare }}>
        {(cursor) => <Questions cursor={cursor} />}
      </StartForm>
    </WithHints>
  )
}

export const API_STARTER: Starter = {
  path: 'api',
  title: 'Send a table to an API',
  summary: "Send a table's rows to an HTTP API, and then each insert, update and delete, in order.",
  Page: SendToApi,
}
