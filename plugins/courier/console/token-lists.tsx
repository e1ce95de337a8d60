import type { JSX } from 'preact'
import { Checkbox, type Cursor, DataTable, type ListedToken, useSendingTokens } from '../../../src/console/index.js'
import type { CollectionDraft } from './model.js'

/** Lets the user choose which tokens may call an inbound collection. */
export function TokenLists({ cursor }: { cursor: Cursor<CollectionDraft> }): JSX.Element {
  const values = cursor.value
  const tokens = useSendingTokens()
  const allowlist = Boolean(values.allowlist ?? values.allowedTokenIds?.length)
  const box = (
    list: 'allowedTokenIds' | 'blockedTokenIds',
    label: string,
    { id, name, formerIds = [] }: ListedToken,
  ): JSX.Element => {
    const listed = values[list] ?? []
    const others = listed.filter((other) => other !== id && !formerIds.includes(other))
    return (
      <Checkbox
        bare
        label={`${label} ${name}`}
        value={others.length < listed.length}
        onChange={(on) => cursor.set({ ...values, allowlist, [list]: on ? [...others, id] : others })}
      />
    )
  }
  const allowed = (token: ListedToken): JSX.Element | string => {
    if ([...token.collections, ...(token.joins ?? [])].some((one) => one === values.name || one === values.id))
      return 'yes'
    if (allowlist) return box('allowedTokenIds', 'Allow', token)
    return token.collections.length === 0 ? 'yes' : 'no'
  }
  const rows = (tokens ?? []).map((token) => ({
    key: token.id,
    cells: [token.name, allowed(token), box('blockedTokenIds', 'Block', token)],
  }))
  return (
    <>
      <Checkbox
        label="Only listed tokens"
        path="allowlist"
        value={allowlist}
        onChange={(on) => cursor.set({ ...values, allowlist: on })}
      />

      {tokens?.length === 0 ? (
        <p class="notice warn">
          No token may send rows yet. <a href="#/access">Make one</a> first, or take signed webhooks. What you have
          entered here is kept.
        </p>
      ) : (
        <DataTable label="Token lists" headings={['Token', 'Allowed', 'Blocked']} rows={rows} />
      )}
    </>
  )
}
