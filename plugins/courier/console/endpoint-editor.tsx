import type { ComponentChildren, JSX } from 'preact'
import { useState } from 'preact/hooks'
import {
  bound,
  consenting,
  type Draft,
  EditorForm,
  type FieldError,
  type Save,
  type Schema,
  Select,
  Settings,
  SettingsSection,
  TextInput,
  useLive,
  useRights,
  WithDraft,
  WithHints,
} from '../../../src/console/index.js'
import type { PreviewResult } from '../admin/preview.js'
import type { RequestPreview } from '../admin/request-preview.js'
import { OPERATIONS } from '../definitions/common.js'
import { Bindings } from './bindings.js'
import { CompanionNotices } from './companion-notices.js'
import { MissingSecrets, ReadOnlyActions } from './definition-notices.js'
import { pathKeyOf, renameEndpoint, withPath } from './endpoint-edits.js'
import { InboundPreview, NO_SAMPLE, requestOf, useEndpointPreview } from './inbound-preview.js'
import {
  apiPath,
  BASES,
  type CollectionDraft,
  type Direction,
  type EndpointDraft,
  linkTo,
  loadDefinition,
  type Saved,
} from './model.js'
import { OutboundRequests } from './outbound-requests.js'
import { ServingNotice, serversOf } from './serving.js'

interface Props {
  readonly direction: Direction
  readonly schema: Schema
  readonly collection: Saved<CollectionDraft>
  /** The collection's endpoints. */
  readonly siblings: readonly Saved<EndpointDraft>[]
  readonly saved: Saved<EndpointDraft> | undefined
  reload(): void
}

type FormProps = Props & { readonly draft: Draft<EndpointDraft>; readonly editable: boolean }

/** The editor has its own controls for these settings, or shows none. */
const OWN_FIELDS = [
  'id',
  'collectionId',
  'name',
  'httpVerb',
  'path',
  'pathTemplate',
  'bindings',
  'keyBindings',
  'headers',
]
/** A setting that none of these lists goes in a last section. */
const SECTIONS: Readonly<Record<Direction, Readonly<Record<string, readonly (keyof EndpointDraft)[]>>>> = {
  inbound: {
    'Body, bulk and CSV': ['bodyType', 'bulk', 'csv'],
    'Operation, duplicates and matching': ['operation', 'operationBinding', 'dedupeBinding', 'when'],
    Response: ['respond'],
    Polling: ['poll'],
    'SQL endpoint': ['table', 'maxRows', 'responseFields'],
  },
  outbound: {
    Body: ['bodyType', 'contentType', 'operationField', 'whenAbsent'],
    Routes: ['routes'],
    'Assigned ids': ['remoteId'],
    Batches: ['batch'],
    'Reading the response': ['answers'],
  },
}

export function EndpointEditor(props: Props): JSX.Element {
  const { direction, collection, saved } = props
  const editable = useRights().writes && collection.owner === 'api'
  const source = saved
    ? {
        link: linkTo(direction, 'endpoints', saved.id),
        title: `${collection.name} / ${saved.name}`,
        load: () => loadDefinition<EndpointDraft>(apiPath(direction, 'endpoints', saved.id)),
      }
    : {
        link: linkTo(direction, 'new-endpoint', collection.id),
        title: `New endpoint in ${collection.name}`,
        load: async () => ({ value: { collectionId: collection.id } }),
      }
  const Form = direction === 'inbound' ? InboundForm : OutboundForm
  return (
    <WithDraft<EndpointDraft> source={{ ...source, kind: `${direction}-endpoint` }}>
      {(draft) => <Form {...{ ...props, draft, editable }} />}
    </WithDraft>
  )
}

function InboundForm(props: FormProps): JSX.Element {
  const { draft, collection, saved, siblings, editable, reload } = props
  const [sample, setSample] = useState(NO_SAMPLE)
  const preview = useEndpointPreview<PreviewResult>(`${BASES.inbound}/preview`, draft.value, requestOf(sample))
  const servers = useLive(collection.id, () => serversOf(collection)).data
  const impliedKey = preview.data?.key.filter((key) =>
    draft.value.bindings?.some(({ name, location }) => name === key && location === 'PATH'),
  )
  return (
    <>
      <EndpointForm {...props} liveErrors={preview.errors} impliedKey={impliedKey}>
        {collection.verify && (
          <p class="notice busy">
            This collection is signed. It takes only requests with its sender's signature, and no token.
          </p>
        )}
        {saved && <ServingNotice {...{ servers, collection }} endpoint={saved} />}
        {editable && saved && !collection.verify && !draft.dirty && (
          <CompanionNotices endpoint={draft.base} {...{ siblings, reload }} />
        )}
      </EndpointForm>
      <InboundPreview {...{ draft, editable, preview, sample, setSample }} root={servers?.[0]?.root} />
    </>
  )
}

function OutboundForm(props: FormProps): JSX.Element {
  const { draft, saved } = props
  const [typed, setTyped] = useState<ReadonlyMap<string, string>>(new Map())
  const values = Object.fromEntries(
    (draft.value.bindings ?? []).flatMap(({ name }) => (typed.get(name) ? [[name, typed.get(name)]] : [])),
  )
  const preview = useEndpointPreview<RequestPreview[]>(
    useRights().writes ? `${BASES.outbound}/preview` : undefined,
    draft.value,
    { values },
  )
  return (
    <>
      <EndpointForm {...props} liveErrors={preview.errors} />
      <OutboundRequests
        {...{ draft, preview, values }}
        id={saved?.id}
        onType={(name, text) => setTyped(new Map(typed).set(name, text))}
      />
    </>
  )
}

function EndpointForm(
  props: FormProps & {
    liveErrors: readonly FieldError[]
    impliedKey?: string[] | undefined
    children?: ComponentChildren
  },
): JSX.Element {
  const { direction, schema, collection, saved, draft, editable, liveErrors, impliedKey, reload } = props
  const { cursor, value } = draft
  const save: Save<EndpointDraft> = async (send) => {
    if (saved) return void (await send('PUT', apiPath(direction, 'endpoints', saved.id)).finally(reload))
    const { id } = await send<Saved<EndpointDraft>>('POST', `${BASES[direction]}/endpoints`).finally(reload)
    return linkTo(direction, 'endpoints', id)
  }
  const remove = async ({ id, name }: Saved<EndpointDraft>): Promise<string | undefined> => {
    const body =
      direction === 'inbound'
        ? 'Its requests get 404 from then on.'
        : 'Its header values and its test requests go with it.'
    const question = { title: `Delete the endpoint "${name}" of ${collection.name}?`, body, action: 'Delete' }
    const gone = await consenting(question, 'DELETE', apiPath(direction, 'endpoints', id)).finally(reload)
    return gone && linkTo(direction, 'collections', collection.id)
  }
  const verb = schema.properties?.httpVerb
  const start =
    direction === 'inbound' && !value.poll ? `/${collection.basePath ?? collection.name}` : collection.baseUrl
  const names = { choices: (value.bindings ?? []).map(({ name }) => name) }
  const lists = [
    'operationBinding',
    'dedupeBinding',
    'since.binding',
    ...OPERATIONS.map((operation) => `${operation}.bindings`),
  ]
  const sections = Object.entries(SECTIONS[direction])
  return (
    <EditorForm
      {...{ draft, save, liveErrors }}
      title={saved ? `${collection.name} / ${draft.base.name}` : 'New endpoint'}
      readOnly={!editable}
      remove={saved && (() => remove(saved))}
      actions={<ReadOnlyActions direction={direction} collection={collection} />}
    >
      <MissingSecrets direction={direction} collections={[collection]} endpoints={saved ? [saved] : []} />
      {props.children}
      <WithHints hints={Object.fromEntries(lists.map((setting) => [setting, names]))}>
        <div class="card">
          <div class="fields request-line">
            <TextInput
              label="Name"
              {...bound(cursor.at('name'))}
              onChange={(name) => cursor.update((before) => renameEndpoint(direction, before, draft.base.name, name))}
            />
            <Select
              label="Verb"
              options={verb?.enum ?? []}
              {...bound(cursor.at('httpVerb'))}
              value={value.httpVerb ?? String(verb?.default)}
            />
            <TextInput
              label="Path"
              hint={start && `After \`${start}\``}
              placeholder={`/${value.name || 'orders/{id}'}`}
              {...bound(cursor.at(pathKeyOf(direction)))}
              onChange={(path) => cursor.update((before) => withPath(direction, before, path))}
            />
          </div>
          <Bindings
            {...{ direction, impliedKey }}
            endpoint={cursor}
            schema={schema.properties?.bindings?.items ?? {}}
          />
          <Settings schema={schema} cursor={cursor} only={['headers']} />
          {sections.map(([title, only]) => (
            <SettingsSection key={title} {...{ title, only, schema, cursor }} />
          ))}
          <SettingsSection
            title="Other settings"
            {...{ schema, cursor }}
            except={[...OWN_FIELDS, ...sections.flatMap(([, only]) => only)]}
          />
        </div>
      </WithHints>
    </EditorForm>
  )
}
