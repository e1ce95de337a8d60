import { Refusal } from '../common/refusal.js'
import { type Principal, type Token, tokenState, type User } from '../config/access-model.js'
import { type Access, mintToken } from './access.js'
import { hashPassword, matchesPassword } from './passwords.js'

export const SESSION_HOURS = 12
const LINK_MINUTES = 10
const WINDOW_MS = 15 * 60_000
/** Failures within the window, for one name from one address, and for any name from one address. */
const ALLOWED = { name: 5, address: 30 }

/** Sessions and one-time links are tokens too, so they expire, follow their user's role and outlive a restart. */
export class SignIn {
  readonly #failures = new Map<string, { count: number; until: number }>()

  constructor(private readonly access: Access) {}

  /** The code for a link that signs this user in once. */
  createCode({ name }: User): Promise<string> {
    return this.#mint('link', name, LINK_MINUTES / 1440)
  }

  /** Returns the session's secret. */
  async withCode(code: string): Promise<string> {
    const principal = this.access.authenticate(code)
    if (typeof principal === 'string' || principal.token.kind !== 'link') {
      throw new Refusal('UNAUTHORIZED', 'This link has been used or has expired. "courier console" prints a new one.')
    }
    await this.access.save({ removedTokens: [principal.token] })
    return this.#mint('session', principal.user.name, SESSION_HOURS / 24)
  }

  async withPassword(name: string, password: string, address: string): Promise<string> {
    await this.#verify(name, password, address)
    return this.#mint('session', name, SESSION_HOURS / 24)
  }

  /** After a user has got a new password, the failures under the old one no longer count against that name. */
  forgive(name: string): void {
    for (const key of this.#failures.keys()) if (key.endsWith(` ${name}`)) this.#failures.delete(key)
  }

  async signOut({ token }: Principal): Promise<void> {
    if (token.kind === 'session') await this.access.save({ removedTokens: [token] })
  }

  /** The user's other sessions end. */
  async changeOwnPassword({ user, token }: Principal, current: string, next: string, address: string): Promise<void> {
    if (token.kind !== 'session') throw new Refusal('FORBIDDEN', "A token can't change its owner's password. Sign in.")
    if (user.passwordHash) await this.#verify(user.name, current, address)
    const passwordHash = await hashPassword(next)
    const now = this.access.users.get(user.name)
    if (now)
      await this.access.save({
        users: [{ ...now, passwordHash }],
        removedTokens: this.access.sessionsOf(user.name).filter((other) => other.id !== token.id),
      })
  }

  async #verify(name: string, password: string, address: string): Promise<void> {
    for (const [key, { until }] of this.#failures) if (until < Date.now()) this.#failures.delete(key)
    const tallies = [[`${address} ${name}`, ALLOWED.name] as const, [address, ALLOWED.address] as const]
    if (tallies.some(([key, allowed]) => (this.#failures.get(key)?.count ?? 0) >= allowed)) {
      throw new Refusal(
        'TOO_MANY_ATTEMPTS',
        'Too many sign-ins have failed. Wait 15 minutes, or use "courier console".',
      )
    }
    // Counted beforehand, or guesses that are sent together would all be tried.
    const counted = tallies.map(([key]) => {
      const tally = this.#failures.get(key) ?? { count: 0, until: Date.now() + WINDOW_MS }
      tally.count++
      this.#failures.set(key, tally)
      return tally
    })
    if (!(await matchesPassword(password, this.access.users.get(name)?.passwordHash))) {
      throw new Refusal('UNAUTHORIZED', 'The name or the password is wrong.')
    }
    for (const tally of counted) tally.count--
  }

  async #mint(kind: NonNullable<Token['kind']>, owner: string, expiresInDays: number): Promise<string> {
    const permissionScopes = kind === 'session' ? (['gluesync.api'] as const) : []
    const { token, secret } = mintToken(
      { name: kind, expiresInDays, permissionScopes, scopes: [], collections: [] },
      owner,
    )
    const spent = [...this.access.tokens.values()].filter((other) => other.kind && tokenState(other) !== 'active')
    await this.access.save({ tokens: [{ ...token, kind }], removedTokens: spent })
    return secret
  }
}
