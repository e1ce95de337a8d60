import { X509Certificate } from 'node:crypto'
import { once } from 'node:events'
import { type IncomingMessage, request } from 'node:http'
import { type RequestOptions, request as tlsRequest } from 'node:https'
import type { Command } from 'commander'
import { errorMessage } from '../../sdk/kit/index.js'
import { dataDirOf, Operations, readAdminFile, type Transport } from '../index.js'
import { configFileOf } from './command.js'

export class NotRunning extends Error {}

/** The hub that runs the command's configuration. */
export const hubOf = (command: Command): Operations =>
  new Operations((...request) => send(configFileOf(command), ...request))

export const callAdmin = <T = void>(command: Command, method: string, path: string, body?: object): Promise<T> =>
  hubOf(command).admin.call(method, path, body)

async function send(configFile: string, ...[method, path, body]: Parameters<Transport>): ReturnType<Transport> {
  const admin = await readAdminFile(dataDirOf({ configFile }))
  const notRunning = `No hub is running ${configFile}. Start one with "courier run".`
  if (!admin) throw new NotRunning(notRunning)
  const options = {
    method,
    agent: false,
    headers: { authorization: `Bearer ${admin.token}`, 'content-type': 'application/json' },
  }
  const call = admin.certificate
    ? tlsRequest(admin.url + path, { ...options, ...pinned(admin.certificate) })
    : request(admin.url + path, options)
  const [response] = (await once(call.end(body), 'response').catch((error) => {
    if (error.code === 'ECONNREFUSED') throw new NotRunning(notRunning)
    throw new Error(`${admin.url} can't be reached: ${errorMessage(error)}`)
  })) as [IncomingMessage]
  const status = response.statusCode ?? 500
  if (status < 300 || (status !== 401 && response.headers['content-type'] === 'application/problem+json'))
    return { status, content: response }
  response.destroy()
  throw new Error(`The server at ${admin.url} doesn't take the token in admin.json. ${notRunning}`)
}

/** The hub wrote down its own certificate, so that one is trusted, whatever its names and issuer. */
function pinned(chain: string): RequestOptions {
  const { raw } = new X509Certificate(chain)
  const checkServerIdentity: RequestOptions['checkServerIdentity'] = (_host, presented) =>
    presented.raw.equals(raw) ? undefined : new Error("It presents a certificate that is not the hub's.")
  return { ca: chain, allowPartialTrustChain: true, checkServerIdentity }
}
