import { Readable } from 'node:stream'
import type { ReadableStream } from 'node:stream/web'
import { type Access, mintToken } from '../access/access.js'
import type { User } from '../config/access-model.js'
import type { App } from './app.js'
import type { Transport } from './client/connection.js'

/** Calls the admin API's routes with no socket, as a super admin. Its token is never stored, so nothing outside can use it. */
export function inProcess(handler: App['fetch'], access: Access, baseUrl = 'http://localhost'): Transport {
  const request = { name: 'embedded', permissionScopes: ['gluesync.api'], scopes: [], collections: [] } as const
  return async (method, path, body) => {
    const user = access.users.get(access.defaultOwner) as User
    const trusted = { user, token: mintToken(request, user.name).token }
    const response = await handler(new Request(baseUrl + path, { method, body }), { trusted })
    const content = response.body ? Readable.fromWeb(response.body as ReadableStream) : Readable.from([])
    return { status: response.status, content }
  }
}
