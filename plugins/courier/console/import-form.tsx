import type { JSX } from 'preact'
import { useState } from 'preact/hooks'
import {
  api,
  Checkbox,
  counted,
  ErrorNotice,
  Form,
  More,
  TextArea,
  TextInput,
  useAction,
} from '../../../src/console/index.js'
import type { ImportResult } from '../admin/import.js'
import { MissingSecrets } from './definition-notices.js'
import { type CollectionDraft, type EndpointDraft, linkTo, type Saved } from './model.js'

interface Props {
  readonly collections: readonly Saved<CollectionDraft>[]
  readonly endpoints: readonly Saved<EndpointDraft>[]
  reload(): void
}

type Operations = ImportResult['operations']

/** A longer document is not put in the text box, which a browser would take seconds to lay out. */
const SHOWN_CHARACTERS = 200_000

export function ImportForm({ collections, endpoints, reload }: Props): JSX.Element {
  const [given, setGiven] = useState({ document: '', name: '', baseUrl: '' })
  const [listed, setListed] = useState<{ of: string; result: ImportResult }>()
  const [chosen, setChosen] = useState<ReadonlySet<string>>(new Set())
  const [imported, setImported] = useState<ImportResult>()
  const action = useAction()
  const { document, name, baseUrl } = given
  const send = (more: object): Promise<ImportResult> =>
    api('POST', '/api-agent/import', { document, name: name || undefined, baseUrl: baseUrl || undefined, ...more })
  const list = listed?.of === document ? listed.result : undefined
  const submit = async (): Promise<void> => {
    if (list) return setImported(await send({ only: [...chosen] }).finally(reload))
    setListed({ of: document, result: await send({ list: true }) })
    setChosen(new Set())
  }
  const set = (key: keyof typeof given) => (text: string) => setGiven((before) => ({ ...before, [key]: text }))
  if (imported) {
    const ids = imported.collectionIds
    return (
      <>
        <h1>Import OpenAPI</h1>
        <p class="notice good" role="status">
          Added <a href={linkTo('outbound', 'collections', imported.collectionId)}>{imported.collectionId}</a>, with{' '}
          {imported.endpoints.join(', ') || 'no endpoint'}.
        </p>
        <MissingSecrets
          direction="outbound"
          collections={collections.filter(({ id }) => ids.includes(id))}
          endpoints={endpoints.filter(({ collectionId }) => ids.includes(collectionId))}
        />
        <Notes notes={imported.notes} open />
      </>
    )
  }
  return (
    <Form label="Import OpenAPI" onSubmit={() => action.run(submit)}>
      <header class="bar sticky">
        <h1>Import OpenAPI</h1>
        <button
          type="submit"
          class="primary end"
          aria-disabled={action.busy}
          disabled={!document || (list && chosen.size === 0)}
        >
          {action.busy ? 'Reading…' : list ? `Import ${counted(chosen.size, 'operation')}` : 'List the operations'}
        </button>
      </header>
      <ErrorNotice error={action.error} />
      <section class="card">
        <label class="field">
          OpenAPI or Swagger file, JSON or YAML
          <input
            type="file"
            accept=".json,.yaml,.yml"
            onChange={(event) => event.currentTarget.files?.[0]?.text().then(set('document'))}
          />
        </label>
        {document.length < SHOWN_CHARACTERS && (
          <TextArea label="Or its text" value={document} onChange={set('document')} />
        )}
        <div class="fields">
          <TextInput
            label="Collection name"
            placeholder={list?.collectionId ?? 'from its title'}
            value={name}
            onChange={set('name')}
          />
          <TextInput label="Base URL" placeholder="its first server" value={baseUrl} onChange={set('baseUrl')} />
        </div>
      </section>
      {list && <Picker operations={list.operations} {...{ chosen, setChosen }} />}
      {list && <Notes notes={list.notes} />}
    </Form>
  )
}

/** `/pets` and `/pets/{id}` are one resource. */
const resourceOf = (operation: string): string =>
  operation.replace(/^\w+ /, '').replace(/\/\{[^/]*\}[^/]*$|\.json$/, '') || '/'

function Picker({
  operations,
  chosen,
  setChosen,
}: {
  operations: Operations
  chosen: ReadonlySet<string>
  setChosen(chosen: Set<string>): void
}): JSX.Element {
  const [search, setSearch] = useState('')
  const groups = new Map<string, Operations>()
  for (const one of operations.filter(({ operation, id }) =>
    `${operation} ${id}`.toLowerCase().includes(search.toLowerCase()),
  ))
    groups.set(resourceOf(one.operation), [...(groups.get(resourceOf(one.operation)) ?? []), one])
  const box = (label: string, own: Operations): JSX.Element => {
    const names = own.map(({ operation }) => operation)
    const onChange = (on: boolean): void =>
      setChosen(new Set(on ? [...chosen, ...names] : [...chosen].filter((other) => !names.includes(other))))
    return (
      <Checkbox
        key={label}
        {...{ label, onChange }}
        value={names.length > 0 && names.every((one) => chosen.has(one))}
      />
    )
  }
  return (
    <section class="card" aria-label="Operations">
      <h2>Choose the operations</h2>
      <TextInput label="Find an operation" value={search} onChange={setSearch} />
      {box('All that are listed', [...groups.values()].flat())}
      {[...groups].map(([resource, own]) => (
        <fieldset key={resource} class="resource" aria-label={`Resource ${resource}`}>
          {box(resource, own)}
          <div class="nested">{own.map((one) => box(`${one.operation} (${one.id})`, [one]))}</div>
        </fieldset>
      ))}
    </section>
  )
}

function Notes({ notes, open = false }: { notes: readonly string[]; open?: boolean }): JSX.Element | null {
  return notes.length === 0 ? null : (
    <More title={`Left out, or left to do (${notes.length})`} open={open}>
      <ul>
        {notes.map((note) => (
          <li key={note}>{note}</li>
        ))}
      </ul>
    </More>
  )
}
