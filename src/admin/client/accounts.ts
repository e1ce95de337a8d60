import { randomBytes } from 'node:crypto'
import type { Force } from '../../common/consent.js'
import type { ListedToken, TokenRequest, User, UserRole } from '../../config/access-model.js'
import { type Connection, withQuery } from './connection.js'

/** A new token. Its secret is here and nowhere else, unless the configuration names an `outputFile` for it. */
export interface MintedToken {
  readonly id: string
  readonly token: string
  readonly outputFile?: string
}

export type NewToken = Pick<TokenRequest, 'name'> & {
  readonly [Key in keyof TokenRequest]?: TokenRequest[Key] | undefined
} & { readonly owner?: string | undefined }

const tokenPath = (id: string): string => `/api-tokens/${encodeURIComponent(id)}`
const userPath = (name: string): string => `/users/${encodeURIComponent(name)}`

/** What `courier token` does. */
export class Tokens {
  constructor(private readonly admin: Connection) {}

  list(): Promise<ListedToken[]> {
    return this.admin.call('GET', '/api-tokens')
  }

  create(request: NewToken): Promise<MintedToken> {
    return this.admin.call('POST', '/api-tokens', request)
  }

  /** The CLI's own token takes `force`. */
  revoke(id: string, { force }: { force?: Force | undefined } = {}): Promise<void> {
    return this.admin.call('POST', withQuery(`${tokenPath(id)}/revoke`, { force }))
  }

  /** The old token works for `overlapHours` more, 24 by default. */
  rotate(id: string, options: { overlapHours?: number } = {}): Promise<MintedToken> {
    return this.admin.call('POST', `${tokenPath(id)}/rotate`, options)
  }
}

/** What `courier user` and `courier console` do. */
export class Users {
  constructor(private readonly admin: Connection) {}

  list(): Promise<User[]> {
    return this.admin.call('GET', '/users')
  }

  add(user: { name: string; role: UserRole; password?: string | undefined }): Promise<void> {
    return this.admin.call('POST', '/users', user)
  }

  setRole(name: string, role: UserRole): Promise<void> {
    return this.admin.call('PUT', userPath(name), { role })
  }

  /** Ends the user's sessions. Returns the password, which is a random one unless one is given. */
  async resetPassword(name: string, password = randomBytes(18).toString('base64url')): Promise<string> {
    await this.admin.call('PUT', userPath(name), { password })
    return password
  }

  /** Their tokens are revoked. */
  remove(name: string): Promise<void> {
    return this.admin.call('DELETE', userPath(name))
  }

  /** A link that signs this user, or else the first super admin, in to the console once. */
  async signInLink(user?: string): Promise<string> {
    return (await this.admin.call<{ url: string }>('POST', '/sign-in-links', { user })).url
  }
}
