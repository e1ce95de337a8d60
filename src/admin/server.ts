import { createServer, type Server } from 'node:http'
import { createServer as createTlsServer, type Server as TlsServer } from 'node:https'
import type { AddressInfo } from 'node:net'
import { getRequestListener } from '@hono/node-server'
import { closeServer, listen, loadIdentity } from '../../sdk/kit/index.js'
import type { HubConfig } from '../config/schema.js'
import type { App } from './app.js'

export interface AdminServer {
  readonly url: string
  readonly port: number
  /** The certificate chain that it presents, where it has TLS. */
  readonly certificate: string | undefined
  /** Reads the keystore again, and returns a function that puts it to use. */
  readKeystore(): Promise<() => void>
  close(): Promise<void>
}

const CLOSE_MS = 1000

export async function startAdminServer(
  { host, port, tls }: HubConfig['admin'],
  handler: App['fetch'],
): Promise<AdminServer> {
  const read = async (): Promise<{ key: string; cert: string } | undefined> =>
    tls && loadIdentity({ path: tls.keystorePath, password: tls.keystorePassword, alias: tls.keyAlias })
  let identity = await read()
  // By default the adapter replaces the global Request and Response, which are the embedding program's too.
  const listener = getRequestListener((request, node) => handler(request, node as object), {
    overrideGlobalObjects: false,
  })
  const server: Server = identity ? createTlsServer(identity, listener) : createServer(listener)
  const url = await listen(server, { host, port }, 'admin.port')
  return {
    url,
    port: (server.address() as AddressInfo).port,
    get certificate() {
      return identity?.cert
    },
    async readKeystore() {
      const renewed = await read()
      return () => {
        identity = renewed
        if (renewed) (server as TlsServer).setSecureContext(renewed)
      }
    },
    close: () => closeServer(server, AbortSignal.timeout(CLOSE_MS)),
  }
}
