import type { JSX } from 'preact'
import { useState } from 'preact/hooks'
import { api, url } from '../api.js'
import { useAction, useGet, useRights } from '../hooks.js'
import { Form, Select, TextInput } from '../parts/inputs.js'
import { Badge, Code, ConfirmButton, Problem, time } from '../parts/notices.js'
import { DataTable } from '../parts/table.js'
import type { PipelineStatus, TokenInfo, TokenState, User } from '../types.js'

const PURPOSES: Readonly<Record<string, string>> = {
  'Send rows': 'gluesync.https_agent',
  'Read the admin API': 'gluesync.api_read',
  'Use the admin API': 'gluesync.api',
}
const ROLES = ['SUPER_ADMIN', 'MANAGER', 'VIEWER', 'MONITOR']

export function AccessPage(): JSX.Element {
  const users = useGet<User[]>('/users')
  const { me, writes } = useRights()
  const mayTouch = (name: string): boolean =>
    writes && (me.role === 'SUPER_ADMIN' || users.data?.find((user) => user.name === name)?.role !== 'SUPER_ADMIN')
  return (
    <>
      <h1>Access</h1>
      <Problem error={users.error} />
      {users.data && <Tokens key={users.data.length} mayTouch={mayTouch} />}
      {users.data && <Users users={users.data} mayTouch={mayTouch} reload={users.reload} />}
    </>
  )
}

function Tokens({ mayTouch }: { mayTouch(owner: string): boolean }): JSX.Element {
  const tokens = useGet<(TokenInfo & { state: TokenState })[]>('/api-tokens')
  const pipelines = useGet<PipelineStatus[]>('/pipelines').data ?? []
  const [draft, setDraft] = useState({ name: '', purpose: 'Send rows', pipeline: '', days: '' })
  const [secret, setSecret] = useState<string>()
  const action = useAction()
  const post = (path: string, body?: object): Promise<void> =>
    action.run(async () => {
      setSecret((await api<{ token: string } | undefined>('POST', path, body))?.token)
      tokens.reload()
    })
  const { name, purpose, pipeline, days } = draft
  const request = {
    name,
    permissionScopes: [PURPOSES[purpose]],
    scopes: pipeline ? [{ pipelineId: pipeline }] : [],
    expiresInDays: days || undefined,
  }
  const rows = (tokens.data ?? []).map((token) => [
    <>
      {token.name} <small class="mono">{token.id}</small>
    </>,
    <Badge key="state" state={token.state} />,
    token.permissionScopes.map((scope) => Object.keys(PURPOSES).find((label) => PURPOSES[label] === scope)).join(', '),
    token.scopes.map(({ pipelineId }) => pipelineId).join(', ') || 'all',
    token.owner,
    token.expiresAt ? time(token.expiresAt) : 'never',
    token.state === 'active' && mayTouch(token.owner) && (
      <span class="buttons">
        {!token.rotatedTo && (
          <ConfirmButton label="Rotate" onConfirm={() => post(url`/api-tokens/${token.id}/rotate`)} />
        )}
        <ConfirmButton label="Revoke" onConfirm={() => post(url`/api-tokens/${token.id}/revoke`)} />
      </span>
    ),
  ])
  return (
    <section class="card">
      <h2>Tokens</h2>
      <DataTable label="Tokens" headings={['Name', 'State', 'May', 'Pipelines', 'Owner', 'Expires', '']} rows={rows} />
      <Problem error={action.error ?? tokens.error} />
      {secret && (
        <div class="notice good" role="status">
          <p>Copy this token now. It is not shown again.</p>
          <Code label="The new token" text={secret} />
        </div>
      )}
      {useRights().writes && (
        <Form label="New token" onSubmit={() => post('/api-tokens', request)}>
          <div class="fields inline">
            <TextInput
              label="Token name"
              value={name}
              onChange={(value) => setDraft({ ...draft, name: value })}
              required
            />
            <Select
              label="May"
              options={Object.keys(PURPOSES)}
              value={purpose}
              onChange={(value) => setDraft({ ...draft, purpose: value })}
            />
            <Select
              label="Pipeline"
              none="all"
              options={pipelines.map((found) => found.name)}
              value={pipeline}
              onChange={(value) => setDraft({ ...draft, pipeline: value })}
            />
            <TextInput
              label="Expires in days"
              placeholder="never"
              value={days}
              onChange={(value) => setDraft({ ...draft, days: value })}
            />
            <button type="submit" class="primary" disabled={action.busy}>
              Create token
            </button>
          </div>
        </Form>
      )}
    </section>
  )
}

function Users({
  users,
  mayTouch,
  reload,
}: {
  users: readonly User[]
  mayTouch(name: string): boolean
  reload(): void
}): JSX.Element {
  const { me, writes } = useRights()
  const [draft, setDraft] = useState({ name: '', role: 'VIEWER', password: '' })
  const action = useAction()
  const send = (method: string, path: string, body?: object): Promise<void> =>
    action.run(() => api(method, path, body).finally(reload))
  const roles = me.role === 'SUPER_ADMIN' ? ROLES : ROLES.slice(1)
  const rows = users.map(({ name, role, createdAt }) => [
    name,
    mayTouch(name) ? (
      <Select
        bare
        label={`Role of ${name}`}
        options={roles}
        value={role}
        onChange={(value) => send('PUT', url`/users/${name}`, { role: value })}
      />
    ) : (
      role
    ),
    time(createdAt),
    mayTouch(name) && name !== me.name && (
      <ConfirmButton label="Remove" onConfirm={() => send('DELETE', url`/users/${name}`)} />
    ),
  ])
  return (
    <section class="card">
      <h2>Users</h2>
      <DataTable label="Users" headings={['Name', 'Role', 'Added', '']} rows={rows} />
      <Problem error={action.error} />
      {writes && (
        <Form
          label="New user"
          onSubmit={() => send('POST', '/users', { ...draft, password: draft.password || undefined })}
        >
          <div class="fields inline">
            <TextInput
              label="User name"
              value={draft.name}
              onChange={(name) => setDraft({ ...draft, name })}
              required
            />
            <Select label="Role" options={roles} value={draft.role} onChange={(role) => setDraft({ ...draft, role })} />
            <TextInput
              label="Password"
              placeholder="12 characters or more"
              secret
              value={draft.password}
              onChange={(password) => setDraft({ ...draft, password })}
            />
            <button type="submit" disabled={action.busy}>
              Add user
            </button>
          </div>
        </Form>
      )}
    </section>
  )
}
