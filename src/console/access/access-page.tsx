import type { JSX } from 'preact'
import { useEffect, useState } from 'preact/hooks'
import {
  INBOUND_SCOPE,
  MIN_PASSWORD_LENGTH,
  mayActOn,
  PERMISSION_SCOPES,
  type PermissionScope,
  ROLES,
} from '../../config/access-model.js'
import { api, url } from '../api.js'
import { useAction, useGet, useRights } from '../hooks.js'
import { confirm, consenting, type Question } from '../parts/dialog.js'
import { Form, Select, TextInput } from '../parts/inputs.js'
import { Badge, ErrorNotice, time } from '../parts/notices.js'
import { DataTable } from '../parts/table.js'
import type { ListedToken, PipelineStatus, User } from '../types.js'
import { makeToken, NewTokens } from './new-tokens.js'

const PURPOSES: Readonly<Record<PermissionScope, string>> = {
  [INBOUND_SCOPE]: 'Send rows',
  'gluesync.api_read': 'Read the admin API',
  'gluesync.api': 'Use the admin API',
}

/** A rotated token goes on working for this long. */
const OVERLAP_HOURS = 24

export function AccessPage(): JSX.Element {
  const users = useGet<User[]>('/users')
  const { me, writes } = useRights()
  const mayChange = (name: string): boolean =>
    writes && mayActOn(me.role, users.data?.find((user) => user.name === name)?.role)
  return (
    <>
      <h1>Access</h1>
      <ErrorNotice error={users.error} />
      {users.data && <Tokens users={users.data} mayChange={mayChange} />}
      {users.data && <Users users={users.data} mayChange={mayChange} reload={users.reload} />}
    </>
  )
}

function Tokens({ users, mayChange }: { users: readonly User[]; mayChange(owner: string): boolean }): JSX.Element {
  const tokens = useGet<ListedToken[]>('/api-tokens')
  const pipelines = useGet<PipelineStatus[]>('/pipelines').data ?? []
  const [draft, setDraft] = useState({ name: '', purpose: PURPOSES[INBOUND_SCOPE], pipeline: '', days: '' })
  const action = useAction()
  // Removing a user revokes their tokens.
  useEffect(tokens.reload, [users])
  const run = (task: () => Promise<unknown>): Promise<void> => action.run(() => task().finally(tokens.reload))
  const rotate = async ({ id, name }: ListedToken): Promise<void> => {
    const body = `You get a new token with the same rights. The old one goes on working for ${OVERLAP_HOURS} more hours, so that its callers can change over. To stop it sooner, revoke it.`
    if (await confirm({ title: `Rotate the token "${name}"?`, body, action: 'Rotate' }))
      await makeToken(name, { overlapHours: OVERLAP_HOURS }, url`/api-tokens/${id}/rotate`)
  }
  const revoke = ({ id, name }: ListedToken): Promise<unknown> => {
    const body = "Every request with it is refused from now on. This can't be undone."
    return consenting(
      { title: `Revoke the token "${name}" (${id})?`, body, action: 'Revoke' },
      'POST',
      url`/api-tokens/${id}/revoke`,
    )
  }
  const { name, purpose, pipeline, days } = draft
  const request = {
    name,
    permissionScopes: PERMISSION_SCOPES.filter((scope) => PURPOSES[scope] === purpose),
    scopes: pipeline ? [{ pipelineId: pipeline }] : [],
    expiresInDays: days || undefined,
  }
  const rows = (tokens.data ?? []).map((token) => ({
    key: token.id,
    cells: [
      <>
        {token.name} <small class="mono">{token.id}</small>
      </>,
      <Badge key="state" state={token.state} />,
      token.permissionScopes.map((scope) => PURPOSES[scope]).join(', '),
      [
        ...token.scopes.map(({ pipelineId }) => pipelineId),
        ...token.collections.map((one) => `collection ${one}`),
      ].join(', ') || 'all',
      token.owner,
      token.expiresAt ? time(token.expiresAt) : 'never',
      token.state === 'active' && mayChange(token.owner) && (
        <span class="buttons">
          {!token.rotatedTo && (
            <button
              type="button"
              class="quiet"
              aria-label={`Rotate ${token.name}`}
              onClick={() => run(() => rotate(token))}
            >
              Rotate
            </button>
          )}
          <button
            type="button"
            class="quiet"
            aria-label={`Revoke ${token.name}`}
            onClick={() => run(() => revoke(token))}
          >
            Revoke
          </button>
        </span>
      ),
    ],
  }))
  return (
    <section class="card">
      <h2>Tokens</h2>
      <DataTable label="Tokens" headings={['Name', 'State', 'May', 'Reaches', 'Owner', 'Expires', '']} rows={rows} />
      <ErrorNotice error={action.error ?? tokens.error} />
      <NewTokens />
      {useRights().writes && (
        <Form
          label="New token"
          onSubmit={() => run(() => makeToken(name, request).then(() => setDraft({ ...draft, name: '' })))}
        >
          <div class="fields inline">
            <TextInput
              label="Token name"
              value={name}
              onChange={(value) => setDraft({ ...draft, name: value })}
              required
            />
            <Select
              label="May"
              options={Object.values(PURPOSES)}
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
  mayChange,
  reload,
}: {
  users: readonly User[]
  mayChange(name: string): boolean
  reload(): void
}): JSX.Element {
  const { me, writes } = useRights()
  const [draft, setDraft] = useState({ name: '', role: 'VIEWER', password: '' })
  const action = useAction()
  const run = (task: () => Promise<unknown>): Promise<void> => action.run(() => task().finally(reload))
  const remove = (name: string): Promise<unknown> => {
    const body = 'They can no longer sign in, and all of their tokens are revoked, also those that send rows.'
    return consenting({ title: `Remove the user "${name}"?`, body, action: 'Remove' }, 'DELETE', url`/users/${name}`)
  }
  const setRole = async (name: string, role: string): Promise<void> => {
    const question: Question = {
      title: `Make "${name}" a ${role}?`,
      body: 'Their tokens get no more rights than this role has.',
      action: 'Change role',
    }
    if (await confirm(question)) await api('PUT', url`/users/${name}`, { role })
  }
  const add = async (): Promise<void> => {
    await api('POST', '/users', { ...draft, password: draft.password || undefined })
    setDraft({ ...draft, name: '', password: '' })
  }
  const roles = ROLES.filter((role) => mayActOn(me.role, role))
  const rows = users.map(({ name, role, createdAt }) => ({
    key: name,
    cells: [
      name,
      mayChange(name) ? (
        <Select
          bare
          label={`Role of ${name}`}
          options={roles}
          value={role}
          onChange={(value) => run(() => setRole(name, value))}
        />
      ) : (
        role
      ),
      time(createdAt),
      mayChange(name) && name !== me.name && (
        <span class="buttons">
          <button type="button" class="quiet" aria-label={`Remove ${name}`} onClick={() => run(() => remove(name))}>
            Remove
          </button>
        </span>
      ),
    ],
  }))
  return (
    <section class="card">
      <h2>Users</h2>
      <DataTable label="Users" headings={['Name', 'Role', 'Added', '']} rows={rows} />
      <ErrorNotice error={action.error} />
      {writes && (
        <Form label="New user" onSubmit={() => run(add)}>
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
              placeholder={`${MIN_PASSWORD_LENGTH} characters or more`}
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
