/** The file `admin.json` in the data folder, through which the CLI finds a running hub and gets its token. */
import { existsSync } from 'node:fs'
import { readFile } from 'node:fs/promises'
import { join } from 'node:path'
import { isDeepStrictEqual } from 'node:util'
import { ADMIN_FILE_TOKEN } from '../config/access-model.js'
import { writePrivateFile } from '../store/files.js'
import type { State } from '../store/state.js'
import { type Access, mintToken } from './access.js'

/** What the CLI needs to reach a hub. */
export interface AdminFile {
  readonly url: string
  readonly token: string
  /** The certificate that the admin port presents, where it has TLS. */
  readonly certificate?: string | undefined
}

const SHARED_TOKEN_KEY = 'admin-token'

const adminFilePath = (dataDir: string): string => join(dataDir, 'admin.json')

export async function readAdminFile(dataDir: string): Promise<AdminFile | undefined> {
  const path = adminFilePath(dataDir)
  return existsSync(path) ? JSON.parse(await readFile(path, 'utf8')) : undefined
}

/** Whether this token can go on serving the CLI. */
export function servesCli(access: Access, secret: string): boolean {
  const principal = access.authenticate(secret)
  return typeof principal !== 'string' && principal.user.role === 'SUPER_ADMIN' && !principal.token.rotatedTo
}

/**
 * Whoever can read the data folder owns the hub, so a token there that is no longer a super admin's is replaced. A cluster's nodes come
 * and go, so they all use one token, which is sealed in the `shared` state. Returns the token.
 */
export async function writeAdminFile(
  access: Access,
  dataDir: string,
  address: Omit<AdminFile, 'token'>,
  shared: Pick<State, 'store' | 'sealer'> | undefined,
): Promise<string> {
  const existing = await readAdminFile(dataDir).catch(() => undefined)
  const sealed = await shared?.store.get<string>(SHARED_TOKEN_KEY)
  let secret = String(sealed ? shared?.sealer.unseal(sealed) : existing?.token)
  if (!servesCli(access, secret)) {
    const request = { name: ADMIN_FILE_TOKEN, permissionScopes: ['gluesync.api'], scopes: [], collections: [] } as const
    const minted = mintToken(request, access.defaultOwner)
    await access.save({ tokens: [minted.token] })
    secret = minted.secret
    await shared?.store.write([[SHARED_TOKEN_KEY, shared.sealer.seal(secret)]])
  }
  const text = JSON.stringify({ url: address.url, token: secret, certificate: address.certificate }, null, 2)
  if (!isDeepStrictEqual(JSON.parse(text), existing)) await writePrivateFile(adminFilePath(dataDir), `${text}\n`)
  return secret
}
