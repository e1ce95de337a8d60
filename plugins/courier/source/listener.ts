import { createServer } from 'node:http'
import { createServer as createTlsServer } from 'node:https'
import { type Host, invalid, type Listener } from '../../../sdk/index.js'
import { isLoopback, listen, loadIdentity } from '../../../sdk/kit/index.js'
import { Intake } from './intake.js'
import { Load } from './load.js'
import type { Outcomes } from './outcomes.js'
import { sampleRequest } from './samples.js'
import { IntakeServer, type Serving } from './server.js'
import { type SourceSettings, threadCount } from './settings.js'
import { ThreadPool } from './threads/pool.js'
import type { HubWriter } from './writer.js'

export type TlsIdentity = Awaited<ReturnType<typeof loadIdentity>>

const SUMMARY_MS = 60_000

/** The listener's TLS identity, if it has one. Throws for a listener that would take tokens in the clear. */
export async function identityOf(settings: SourceSettings): Promise<TlsIdentity | undefined> {
  const { inboundTlsKeystorePath: path, inboundBindHost: host } = settings
  if (path !== undefined) {
    const file = { path, password: settings.inboundTlsKeystorePassword, alias: settings.inboundTlsKeyAlias }
    return loadIdentity(file).catch((error: Error) => Promise.reject(invalid(error.message)))
  }
  if (isLoopback(host) || settings.inboundAllowPlainHttp) return undefined
  throw invalid(
    `On ${host}, tokens and rows would travel in the clear. Set "inboundTlsKeystorePath", or "inboundAllowPlainHttp: true" behind a proxy that has TLS.`,
  )
}

export interface HttpListener extends Listener, Serving {
  /** Counts the threads that take connections, once they have reported every response so far. */
  threads(): Promise<number>
}

export async function startListener(host: Host, writer: HubWriter, reports: Outcomes): Promise<HttpListener> {
  const { definitions } = writer
  const { settings } = definitions
  const identity = await identityOf(settings)
  const address = { host: settings.inboundBindHost, port: settings.inboundPort, backlog: settings.acceptQueueSize }
  const count = threadCount(settings)
  const own = count > 1 ? undefined : new IntakeServer(new Intake(writer, reports, new Load(), definitions), identity)
  const server = own?.server ?? (identity ? createTlsServer() : createServer())
  const url = await listen(server, address, 'inboundPort').catch(async (error) => {
    await own?.close(AbortSignal.abort())
    throw error
  })
  const serving = own ?? (await ThreadPool.start({ host, writer, reports }, server, count, definitions, identity))
  if (writer.definitions !== definitions) await serving.redefine(writer.definitions, identity)
  const pool = serving instanceof ThreadPool ? serving : undefined
  const summaries = setInterval(() => reports.summarise(), SUMMARY_MS)
  return {
    url,
    trouble: () => pool?.trouble() ?? writer.unavailableReason(),
    redefine: (...defined) => serving.redefine(...defined),
    async threads() {
      await pool?.flush()
      return pool?.size ?? 1
    },
    example() {
      const { served, prefix } = writer.definitions.router
      const found = served.find(({ collection, endpoints }) => !collection.verify && endpoints.length > 0)
      return found?.endpoints[0] && sampleRequest(url + prefix, found.collection, found.endpoints[0])
    },
    async close(deadline) {
      await serving.close(deadline)
      clearInterval(summaries)
      reports.summarise()
    },
  }
}
