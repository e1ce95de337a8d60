import { suggest } from '../../sdk/kit/index.js'
import { Consent, type Force } from '../common/consent.js'
import { Refusal } from '../common/refusal.js'
import {
  ADMIN_FILE_TOKEN,
  type ListedToken,
  mayActOn,
  type Principal,
  type Token,
  type TokenRequest,
  tokenState,
  type User,
  type UserRole,
} from '../config/access-model.js'
import { type Access, mintToken } from './access.js'
import { hashPassword } from './passwords.js'
import { tokenFileError, writeTokenFile } from './token-files.js'

/** What an admin may do to tokens and users. A manager may not touch a super admin, nor make one. */
export class Management {
  constructor(
    private readonly access: Access,
    private readonly actor: Principal,
  ) {}

  listTokens(): ListedToken[] {
    return [...this.access.tokens.values()]
      .filter(({ kind }) => !kind)
      .sort((a, b) => a.createdAt.localeCompare(b.createdAt))
      .map(({ hash: _hash, ...token }) => ({ ...token, state: tokenState(token) }))
  }

  async createToken(request: TokenRequest, owner = this.actor.user.name): Promise<{ id: string; token: string }> {
    this.#mayTouch(this.#user(owner).role)
    const { token, secret } = mintToken(request, owner)
    await this.access.save({ tokens: [token] })
    return { id: token.id, token: secret }
  }

  async revokeToken(id: string, force: Force): Promise<void> {
    const token = this.#token(id)
    if (token.name === ADMIN_FILE_TOKEN && tokenState(token) === 'active' && !token.rotatedTo) {
      const message = `${id} is the token that the CLI reads from admin.json. Every copy of it stops working, and the hub writes a new one to that file.`
      new Consent(force).require([{ code: 'WOULD_LOCK_OUT', message }])
    }
    await this.access.save({ tokens: [{ ...token, revokedAt: token.revokedAt ?? new Date().toISOString() }] })
  }

  /** The new token counts as the old one on allowlists and blocklists. The old one works for the overlap. */
  async rotateToken(
    id: string,
    overlapHours: number,
  ): Promise<{ id: string; token: string; outputFile?: string | undefined }> {
    const old = this.#token(id)
    if (old.rotatedTo) throw new Refusal('CONFLICT', `${id} was rotated already. Its successor is ${old.rotatedTo}.`)
    const { outputFile } = old
    // Otherwise the old token would expire, and nobody would have the new one.
    const unwritable = outputFile && (await tokenFileError(old.name, outputFile))
    if (unwritable) throw new Refusal('CONFLICT', unwritable)
    const { token, secret } = mintToken(old, this.access.users.has(old.owner) ? old.owner : this.actor.user.name)
    const overlapEnd = new Date(Date.now() + overlapHours * 3_600_000).toISOString()
    const expiresAt = old.expiresAt && old.expiresAt < overlapEnd ? old.expiresAt : overlapEnd
    const successor = { ...token, outputFile, joins: old.joins, formerIds: [...(old.formerIds ?? []), old.id] }
    await this.access.save({ tokens: [successor, { ...old, expiresAt, rotatedTo: token.id }] })
    if (outputFile) await writeTokenFile(outputFile, secret, token)
    return { id: token.id, token: secret, outputFile }
  }

  listUsers(): User[] {
    return [...this.access.users.values()].map(({ name, role, createdAt }) => ({ name, role, createdAt }))
  }

  async addUser({ name, role, password }: { name: string; role: UserRole; password?: string }): Promise<void> {
    this.#mayTouch(role)
    if (this.access.users.has(name)) throw new Refusal('CONFLICT', `The user "${name}" exists already.`)
    await this.access.save({
      users: [
        { name, role, createdAt: new Date().toISOString(), passwordHash: password && (await hashPassword(password)) },
      ],
    })
  }

  /** Throws unless the actor may sign in as this user. A manager could as well give the user a new password. */
  impersonate(name: string): User {
    const user = this.#user(name)
    this.#mayTouch(user.role)
    return user
  }

  /** A new password ends the user's sessions. */
  async changeUser(name: string, change: { role?: UserRole; password?: string }): Promise<void> {
    const user = this.#user(name)
    const { role = user.role, password } = change
    this.#mayTouch(role)
    this.#mayTouch(user.role)
    if (role !== 'SUPER_ADMIN') this.#mayDemote(user)
    const passwordHash = password ? await hashPassword(password) : user.passwordHash
    await this.access.save({
      users: [{ ...user, role, passwordHash }],
      removedTokens: password ? this.access.sessionsOf(name) : [],
    })
  }

  /** Their tokens are revoked, or a later user of the same name would bring them back. */
  async removeUser(name: string): Promise<void> {
    this.#mayDemote(this.#user(name))
    const revokedAt = new Date().toISOString()
    const owned = [...this.access.tokens.values()].filter((token) => token.owner === name && !token.revokedAt)
    await this.access.save({ removedUsers: [name], tokens: owned.map((token) => ({ ...token, revokedAt })) })
  }

  #mayDemote({ role }: User): void {
    this.#mayTouch(role)
    if (role === 'SUPER_ADMIN' && this.listUsers().filter((user) => user.role === role).length === 1) {
      throw new Refusal('CONFLICT', 'That is the last SUPER_ADMIN. Add another first.')
    }
  }

  #mayTouch(role: UserRole | undefined): void {
    if (!mayActOn(this.actor.user.role, role)) {
      throw new Refusal('FORBIDDEN', 'Only a SUPER_ADMIN may act on a SUPER_ADMIN or their tokens.')
    }
  }

  #user(name: string): User {
    const user = this.access.users.get(name)
    if (!user)
      throw new Refusal('NOT_FOUND', `There is no user "${name}".${suggest(name, [...this.access.users.keys()])}`)
    return user
  }

  #token(id: string): Token {
    const token = this.access.tokens.get(id)
    if (!token || token.kind)
      throw new Refusal('NOT_FOUND', `There is no token ${id}. "courier token list" shows their ids.`)
    this.#mayTouch(this.access.users.get(token.owner)?.role)
    return token
  }
}
