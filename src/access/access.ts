import { hash, randomBytes } from 'node:crypto'
import type { Verdict } from '../../sdk/index.js'
import { oneAtATime } from '../../sdk/kit/index.js'
import {
  callerOf,
  INBOUND_SCOPE,
  mayWrite,
  type Principal,
  reaches,
  type Token,
  type TokenRequest,
  tokenState,
  type User,
} from '../config/access-model.js'
import type { Store } from '../store/store.js'

const FIRST_USER = 'admin'
const DAY_MS = 86_400_000

const hashOf = (secret: string): string => hash('sha256', secret, 'base64url')

/** A new token and its secret, which exists nowhere else. */
export function mintToken(request: TokenRequest, owner: string): { token: Token; secret: string } {
  const secret = `courier_${randomBytes(32).toString('base64url')}`
  const { name, expiresInDays, permissionScopes, scopes, collections } = request
  const token = {
    id: `tok_${randomBytes(8).toString('hex')}`,
    name,
    owner,
    permissionScopes,
    scopes,
    collections,
    expiresInDays,
    createdAt: new Date().toISOString(),
    expiresAt: expiresInDays ? new Date(Date.now() + expiresInDays * DAY_MS).toISOString() : undefined,
    hash: hashOf(secret),
  }
  return { token, secret }
}

interface AccessChange {
  readonly users?: User[]
  readonly tokens?: Token[]
  readonly removedUsers?: string[]
  readonly removedTokens?: Token[]
}

/** Users and tokens. All are in memory, so checking a token costs one hash and a change takes effect at once. */
export class Access {
  readonly users = new Map<string, User>()
  readonly removedUsers = new Set<string>()
  readonly tokens = new Map<string, Token>()
  readonly #byHash = new Map<string, Token>()
  /** It rises with each change, which makes every thread check its cached tokens again. */
  readonly #revision = new Int32Array(new SharedArrayBuffer(Int32Array.BYTES_PER_ELEMENT))

  readonly #mutex = oneAtATime()

  private constructor(
    private readonly store: Store,
    private readonly saved: () => Promise<void>,
  ) {}

  /** `saved` is awaited after each change. */
  static async load(store: Store, saved = async (): Promise<void> => {}): Promise<Access> {
    const access = new Access(store, saved)
    await access.reload()
    if (access.users.size === 0) {
      await access.save({ users: [{ name: FIRST_USER, role: 'SUPER_ADMIN', createdAt: new Date().toISOString() }] })
    }
    return access
  }

  /** Reads all of it again, and then puts it in place at once. */
  reload(): Promise<void> {
    const all = async <T>(prefix: string): Promise<T[]> => {
      const values: T[] = []
      for await (const [, value] of this.store.list<T>(prefix)) values.push(value)
      return values
    }
    return this.#mutex(async () => {
      const [users, removed, tokens] = await Promise.all([
        all<User>('user/'),
        all<string>('removed-user/'),
        all<Token>('token/'),
      ])
      Atomics.add(this.#revision, 0, 1)
      for (const known of [this.users, this.removedUsers, this.tokens, this.#byHash]) known.clear()
      for (const user of users) this.users.set(user.name, user)
      for (const name of removed) this.removedUsers.add(name)
      for (const token of tokens) this.#remember(token)
    })
  }

  /** The super admin who owns the tokens that the hub makes by itself. */
  get defaultOwner(): string {
    const supers = [...this.users.values()].filter(({ role }) => role === 'SUPER_ADMIN')
    return (supers.find(({ name }) => name === FIRST_USER) ?? supers[0])?.name ?? FIRST_USER
  }

  /** One atomic, durable change. */
  async save(change: AccessChange): Promise<void> {
    if (Object.values(change).every((list) => list.length === 0)) return
    await this.#mutex(() => this.#save(change))
    await this.saved()
  }

  async #save({ users = [], tokens = [], removedUsers = [], removedTokens = [] }: AccessChange): Promise<void> {
    await this.store.write([
      ...users.map((user) => [`user/${user.name}`, user] as const),
      ...tokens.map((token) => [`token/${token.id}`, token] as const),
      ...removedTokens.map((token) => [`token/${token.id}`, null] as const),
      ...removedUsers.flatMap((name) => [[`user/${name}`, null] as const, [`removed-user/${name}`, name] as const]),
    ])
    Atomics.add(this.#revision, 0, 1)
    for (const user of users) this.users.set(user.name, user)
    for (const token of tokens) this.#remember(token)
    for (const { id, hash } of removedTokens) {
      this.tokens.delete(id)
      this.#byHash.delete(hash)
    }
    for (const name of removedUsers) {
      this.users.delete(name)
      this.removedUsers.add(name)
    }
  }

  sessionsOf(user: string): Token[] {
    return [...this.tokens.values()].filter(({ kind, owner }) => kind && owner === user)
  }

  #remember(token: Token): void {
    this.tokens.set(token.id, token)
    this.#byHash.set(token.hash, token)
  }

  /** Returns the caller, or a sentence that says why the token is not valid. */
  authenticate(secret: string): Principal | string {
    const token = this.#byHash.get(hashOf(secret))
    const user = token && this.users.get(token.owner)
    if (!token) return 'The token is unknown.'
    const state = tokenState(token)
    if (state !== 'active') return `The token is ${state}.`
    return user ? { user, token } : "The token's owner was removed."
  }

  authorizeAgent(secret: string, pipeline: string, agent: string): Verdict {
    const principal = this.authenticate(secret)
    if (typeof principal === 'string') return { allowed: false, status: 401, reason: principal }
    const { user, token } = principal
    const reason = !token.permissionScopes.includes(INBOUND_SCOPE)
      ? `The token lacks the scope ${INBOUND_SCOPE}.`
      : !reaches(token, pipeline, agent)
        ? 'The token is not valid for this pipeline and agent.'
        : user.role === 'MONITOR' && "The token's owner is a MONITOR."
    if (reason) return { allowed: false, status: 403, reason }
    const { tokenIds, collections, joins } = callerOf(token)
    const until = token.expiresAt ? Date.parse(token.expiresAt) : Number.POSITIVE_INFINITY
    const lease = { revision: this.#revision, seen: Atomics.load(this.#revision, 0), until }
    return { allowed: true, tokenIds, collections, joins, mayWrite: mayWrite(user.role), lease }
  }
}
