import type { JSX } from 'preact'
import type { Management } from '../../access/management.js'
import { INBOUND_SCOPE } from '../../config/access-model.js'
import { api, url } from '../api.js'
import { Shared, useShared } from '../hooks.js'
import { Code } from '../parts/notices.js'

type NewToken = Pick<Awaited<ReturnType<Management['createToken']>>, 'id' | 'token'> & { readonly name: string }

/** The hub shows a token once, so the page keeps it until the user puts it away. */
export const newTokens = new Shared<readonly NewToken[]>([])

export const useNewTokens = (): readonly NewToken[] => useShared(newTokens)

export async function makeToken(name: string, body: object, path = '/api-tokens'): Promise<NewToken> {
  const made = { ...(await api<NewToken>('POST', path, body)), name }
  newTokens.set([...newTokens.value, made])
  return made
}

/** Makes a token that may send rows to one collection, and do nothing else. */
export const makeSendingToken = (name: string, collection: string): Promise<NewToken> =>
  makeToken(name, { name, permissionScopes: [INBOUND_SCOPE], collections: [collection] })

function putAway(token: NewToken): void {
  newTokens.set(newTokens.value.filter((other) => other !== token))
}

/** Revokes a token that nobody has been given. */
export async function withdrawToken(token: NewToken): Promise<void> {
  putAway(token)
  await api('POST', url`/api-tokens/${token.id}/revoke`)
}

export function NewTokens(): JSX.Element {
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
