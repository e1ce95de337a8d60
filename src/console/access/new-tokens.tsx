import type { JSX } from 'preact'
import type { Management } from '../../access/management.js'
import { INBOUND_SCOPE } from '../../config/access-model.js'
import { api } from '../api.js'
import { Shared, useShared } from '../hooks.js'
import { Code } from '../parts/notices.js'

export type NewToken = Pick<Awaited<ReturnType<Management['createToken']>>, 'id' | 'token'> & { readonly name: string }

/** The hub shows a token once, so the page keeps it until the user puts it away. */
const newTokens = new Shared<readonly NewToken[]>([])

export const useNewTokens = (): readonly NewToken[] => useShared(newTokens)

export async function makeToken(name: string, body: object, path = '/api-tokens'): Promise<NewToken> {
  const made = { ...(await api<NewToken>('POST', path, body)), name }
  newTokens.set([...newTokens.value, made])
  return made
}

/** Returns a token of this name that may send rows. A form that is submitted again gets the one that it made before. */
export async function sendingToken(name: string): Promise<NewToken> {
  return (
    newTokens.value.find((made) => made.name === name) ?? makeToken(name, { name, permissionScopes: [INBOUND_SCOPE] })
  )
}

export function NewTokens(): JSX.Element {
  const putAway = (token: NewToken): void => newTokens.set(newTokens.value.filter((other) => other !== token))
  return (
    <>
      {useNewTokens().map((made) => (
        <div key={made.id} class="notice good" role="status">
          <p>Copy the token "{made.name}" now. The hub can't show it again.</p>
          <Code label={`The token ${made.name}`} text={made.token} />
          <button type="button" onClick={() => putAway(made)}>
            I have copied it
          </button>
        </div>
      ))}
    </>
  )
}
