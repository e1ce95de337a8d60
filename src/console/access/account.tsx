import type { JSX } from 'preact'
import { useState } from 'preact/hooks'
import { MIN_PASSWORD_LENGTH } from '../../config/access-model.js'
import { api, SIGNED_OUT } from '../api.js'
import { allDrafts } from '../drafts/draft.js'
import { useAction, useRights } from '../hooks.js'
import { confirm } from '../parts/dialog.js'
import { Form, TextInput } from '../parts/inputs.js'
import { ErrorNotice } from '../parts/notices.js'
import { newTokens } from './new-tokens.js'

export function SignInPage({
  linkError,
  onSignedIn,
}: {
  linkError: Error | undefined
  onSignedIn(): void
}): JSX.Element {
  const [name, setName] = useState('')
  const [password, setPassword] = useState('')
  const action = useAction()
  return (
    <main class="narrow">
      <h1 class="brand">Courier</h1>
      <section class="card">
        <Form
          label="Sign in"
          onSubmit={() => action.run(() => api('POST', '/session', { name, password }).then(onSignedIn))}
        >
          <TextInput label="Name" value={name} onChange={setName} autocomplete="username" required />
          <TextInput
            label="Password"
            value={password}
            onChange={setPassword}
            autocomplete="current-password"
            secret
            required
          />
          <ErrorNotice error={action.error ?? linkError} />
          <button type="submit" class="primary" disabled={action.busy}>
            Sign in
          </button>
        </Form>
      </section>
      <p class="muted">
        No password yet? Run <code>courier console</code> beside the hub's configuration, and open the link that it
        prints.
      </p>
    </main>
  )
}

/** The page is loaded again, so that the next user finds no draft and no new token in it. */
async function signOut(): Promise<void> {
  const drafts = [...allDrafts.value.values()]
  const lost = [
    ...drafts.map(({ source }) => `your changes to ${source.title}`),
    ...newTokens.value.map(({ name }) => `the secret of the new token "${name}"`),
  ]
  const question = { title: 'Sign out?', body: `You lose ${lost.join(', ')}.`, action: 'Sign out' }
  if (lost.length > 0 && !(await confirm(question))) return
  await api('DELETE', '/session')
  for (const draft of drafts) draft.discard()
  newTokens.set([])
  location.reload()
}

export function AccountPage(): JSX.Element {
  const { me } = useRights()
  const [current, setCurrent] = useState('')
  const [password, setPassword] = useState('')
  const [changed, setChanged] = useState(false)
  const action = useAction()
  const refresh = (): unknown => dispatchEvent(new Event(SIGNED_OUT))
  const change = async (): Promise<void> => {
    await api('PUT', '/session/password', { current, password })
    setChanged(true)
    refresh()
  }
  return (
    <div class="narrow">
      <header class="bar">
        <h1>{me.name}</h1>
        <span class="badge">{me.role}</span>
        <button type="button" class="end" onClick={() => action.run(signOut)}>
          Sign out
        </button>
      </header>
      <section class="card">
        <Form label="Password" onSubmit={() => action.run(change)}>
          {me.hasPassword && (
            <TextInput
              label="Current password"
              value={current}
              onChange={setCurrent}
              autocomplete="current-password"
              secret
            />
          )}
          <TextInput
            label="New password"
            hint={`At least ${MIN_PASSWORD_LENGTH} characters.`}
            value={password}
            onChange={setPassword}
            secret
            required
          />
          <ErrorNotice error={action.error} />
          {changed && !action.error && <p role="status">The password is set.</p>}
          <button type="submit" class="primary" disabled={action.busy}>
            Set password
          </button>
        </Form>
      </section>
    </div>
  )
}
