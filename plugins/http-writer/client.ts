import { type EgressSettings, invalid } from '../../sdk/index.js'
import { errorMessage } from '../../sdk/kit/index.js'
import { PooledClient } from '../http/client.js'
import { permittedAddresses, routingOf } from '../http/egress.js'
import { headerValue } from '../http/headers.js'
import { secureContextOf } from '../http/tls.js'
import { D2Directory } from './d2-directory.js'
import { chooseHost, hostsOf } from './d2-hosts.js'
import { splitUrl } from './handlers.js'
import type { HttpClient, WriterRequest, WriterResponse } from './parts.js'
import { type RequestSettings, type TlsOptions, usesD2 } from './settings.js'

/** A Rest.li batch must be read to its end, to see which items failed. */
const RESTLI_RESPONSE_BYTES = 16 << 20
const AVOID_MS = 10_000

export function secureContextFor(settings: RequestSettings): ReturnType<typeof secureContextOf> {
  const tls: TlsOptions | undefined = usesD2(settings) ? settings.d2 : settings
  const stores = tls?.ssl && {
    keystorePath: tls.keyStoreFilePath,
    keystorePassword: tls.keyStorePassword,
    truststorePath: tls.trustStoreFilePath,
    truststorePassword: tls.trustStorePassword,
  }
  return secureContextOf(stores || undefined).catch((error) => Promise.reject(invalid(errorMessage(error))))
}

/** Sends on the HTTP Target's client, and finds a host for a d2 URL anew on each attempt. */
export async function openClient(
  settings: RequestSettings,
  egress: () => EgressSettings,
): Promise<Required<HttpClient>> {
  const permit = (host: string, port: number): ReturnType<typeof permittedAddresses> =>
    permittedAddresses(host, port, egress())
  const transport = new PooledClient({
    connectTimeoutMs: settings.connTimeout,
    requestTimeoutMs: settings.reqTimeout,
    secureContext: await secureContextFor(settings),
    ...routingOf(egress),
    ...(settings.restli && { maxResponseBytes: RESTLI_RESPONSE_BYTES }),
  })
  const directories = new Map<string, D2Directory>()
  const failedAt = new Map<string, number>()
  let last = { written: '', origin: '' }

  function direct({ method, url, headers, body }: WriterRequest, signal: AbortSignal): Promise<WriterResponse> {
    const { origin, path } = splitUrl(url)
    if (origin !== last.written) last = { written: origin, origin: new URL(origin).origin }
    const list: string[] = []
    for (const [name, value] of Object.entries(headers)) list.push(name, headerValue(value) ?? value)
    return transport.send({ origin: last.origin, path, method, headers: list, body }, signal)
  }

  async function throughD2(
    request: WriterRequest,
    service: string,
    rest: string,
    signal: AbortSignal,
  ): Promise<WriterResponse> {
    const { zkHosts, ssl = false } = settings.d2 ?? {}
    if (!zkHosts) throw new Error('A d2:// URL needs "d2.zkHosts".')
    const directory =
      directories.get(service) ?? new D2Directory({ zkHosts, service, timeoutMs: settings.connTimeout, permit })
    directories.set(service, directory)
    for (const [base, at] of failedAt) if (performance.now() - at > AVOID_MS) failedAt.delete(base)
    const host = chooseHost(
      hostsOf(await directory.announcements(signal), ssl),
      ({ base }) => failedAt.has(base),
      Math.random(),
    )
    if (!host)
      throw new Error(`The D2 service "${service}" has no host${ssl ? '' : ', https aside, which needs "d2.ssl"'}.`)
    let response: WriterResponse | undefined
    try {
      response = await direct({ ...request, url: host.base + rest }, signal)
      return response
    } finally {
      if (!response || response.status >= 500) failedAt.set(host.base, performance.now())
    }
  }

  return {
    async send(request, signal) {
      const [, service, rest = ''] = /^d2:\/\/([^/?]+)(.*)$/is.exec(request.url) ?? []
      return service === undefined ? direct(request, signal) : throughD2(request, service, rest, signal)
    },
    async close() {
      await Promise.all([transport.close(), ...[...directories.values()].map((directory) => directory.close())])
    },
  }
}
