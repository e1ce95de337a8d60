/** Turns libpq's TLS parameters into Node's options. */
import { existsSync, readFileSync } from 'node:fs'
import { homedir } from 'node:os'
import { join } from 'node:path'
import type { ConnectionOptions } from 'node:tls'
import { invalid } from '../index.js'
import { errorMessage } from './failures.js'

/** A URL's parameters by name, with those that the environment supplies. */
export type Given = Readonly<Record<string, string | undefined>>

/** The file that a parameter names, or else libpq's default one if that exists. */
function readTlsFile(given: Given, parameter: string, defaultName: string): string | undefined {
  const folder =
    process.platform === 'win32' ? join(process.env.APPDATA ?? homedir(), 'postgresql') : join(homedir(), '.postgresql')
  const path = given[parameter] ?? join(folder, defaultName)
  try {
    return given[parameter] || existsSync(path) ? readFileSync(path, 'utf8') : undefined
  } catch (error) {
    throw invalid(`The file for "${parameter}" can't be read: ${errorMessage(error)}`)
  }
}

/** With a root certificate, every mode checks the server's chain. Only `verify-full` checks its name too. */
export function tlsOptions(given: Given, mode: string): ConnectionOptions {
  const ca = given.sslrootcert === 'system' ? undefined : readTlsFile(given, 'sslrootcert', 'root.crt')
  if (mode === 'verify-ca' && ca === undefined)
    throw invalid(
      '"sslmode=verify-ca" needs a root certificate. Put it in ~/.postgresql/root.crt, or name it in "sslrootcert".',
    )
  const cert = given.sslcertmode === 'disable' ? undefined : readTlsFile(given, 'sslcert', 'postgresql.crt')
  const options = {
    ca,
    crl:
      ca &&
      readTlsFile(given, 'sslcrl', 'root.crl')
        ?.split(/(?=-----BEGIN )/)
        .filter((part) => part.startsWith('-----BEGIN ')),
    cert,
    key: cert && readTlsFile(given, 'sslkey', 'postgresql.key'),
    passphrase: given.sslpassword,
    minVersion: given.ssl_min_protocol_version,
    maxVersion: given.ssl_max_protocol_version,
    rejectUnauthorized: ca !== undefined || mode === 'verify-full',
    checkServerIdentity: mode === 'verify-full' ? undefined : () => undefined,
  }
  if (given.sslcrl && !options.crl?.length)
    throw invalid(
      '"sslcrl" must name a PEM file, and needs a root certificate in ~/.postgresql/root.crt or "sslrootcert".',
    )
  return Object.fromEntries(Object.entries(options).filter(([, value]) => value !== undefined))
}
