/** Reads a PostgreSQL URL as libpq does. A parameter is honoured or refused, and never ignored. */
import type { ClientConfig } from 'pg'
import { parse } from 'pg-connection-string'
import { invalid } from '../index.js'
import { suggest } from './nearest.js'
import { type Given, tlsOptions } from './postgres-tls.js'

/** One way to connect. */
export interface Attempt {
  readonly config: ClientConfig
  readonly connectTimeoutMs: number | undefined
  readonly requiresBinding: boolean
  /** The value of `require_auth`. */
  readonly methods: string | undefined
  readonly requiresWrites: boolean
}

interface Parameter {
  /** The variable that stands in for it. The driver itself reads those of the host, the user and the like. */
  readonly env?: string
  /** Default: any. */
  readonly values?: readonly string[] | readonly [pattern: RegExp, description: string]
}

const WHOLE_NUMBER = [/^\d+$/, 'a whole number'] as const
const TLS_VERSIONS = ['TLSv1', 'TLSv1.1', 'TLSv1.2', 'TLSv1.3']
const METHOD = '(password|md5|gss|sspi|scram-sha-256|oauth|none)'
/** Not libpq's, but the driver sends or keeps them. */
const DRIVER_TIMEOUTS = ['statement_timeout', 'lock_timeout', 'idle_in_transaction_session_timeout', 'query_timeout']

const PARAMETERS = new Map<string, Parameter>(
  Object.entries({
    host: {},
    port: { values: [/^\d*(,\d*)*$/, 'a number, or one for each host'] },
    dbname: {},
    user: {},
    password: {},
    options: {},
    application_name: {},
    fallback_application_name: {},
    client_encoding: { values: [/^(utf-?8|unicode)$/i, 'UTF8'] },
    connect_timeout: { env: 'PGCONNECT_TIMEOUT', values: WHOLE_NUMBER },
    keepalives: { values: ['0', '1'] },
    keepalives_idle: { values: WHOLE_NUMBER },
    target_session_attrs: { values: ['any', 'primary', 'read-write'] },
    load_balance_hosts: { values: ['disable'] },
    channel_binding: { env: 'PGCHANNELBINDING', values: ['disable', 'prefer', 'require'] },
    require_auth: {
      env: 'PGREQUIREAUTH',
      values: [
        new RegExp(`^(${METHOD}(,${METHOD})*|!${METHOD}(,!${METHOD})*)$`),
        'a list of methods, such as scram-sha-256 or !password,!md5',
      ],
    },
    gssencmode: { env: 'PGGSSENCMODE', values: ['disable', 'prefer'] },
    ssl: { values: ['true'] },
    sslmode: { env: 'PGSSLMODE', values: ['disable', 'allow', 'prefer', 'require', 'verify-ca', 'verify-full'] },
    sslnegotiation: { env: 'PGSSLNEGOTIATION', values: ['postgres', 'direct'] },
    sslrootcert: { env: 'PGSSLROOTCERT' },
    sslcrl: { env: 'PGSSLCRL' },
    sslcert: { env: 'PGSSLCERT' },
    sslkey: { env: 'PGSSLKEY' },
    sslpassword: {},
    sslcertmode: { env: 'PGSSLCERTMODE', values: ['allow', 'disable'] },
    sslsni: { values: ['1'] },
    sslcompression: { values: ['0'] },
    ssl_min_protocol_version: { env: 'PGSSLMINPROTOCOLVERSION', values: TLS_VERSIONS },
    ssl_max_protocol_version: { env: 'PGSSLMAXPROTOCOLVERSION', values: TLS_VERSIONS },
    ...Object.fromEntries(DRIVER_TIMEOUTS.map((name) => [name, { values: WHOLE_NUMBER }])),
  } satisfies Record<string, Parameter>),
)

const NOT_VALID = 'The PostgreSQL URL is not valid. Percent-encode special characters in its password.'

function readParameters(query: string): Given {
  const given: Record<string, string> = {}
  for (const [name, value] of new URLSearchParams(query.replaceAll('+', '%2B'))) {
    // What follows a "?" in a password looks like a parameter, and must not be shown.
    if (!PARAMETERS.has(name) && query.includes('@')) throw invalid(`${NOT_VALID} Or it has an unknown parameter.`)
    if (!PARAMETERS.has(name))
      throw invalid(
        `The PostgreSQL URL has the parameter "${name}", which can't be honoured. Remove it.${suggest(name, [...PARAMETERS.keys()])}`,
      )
    if (value !== '') given[name] = value
  }
  if (given.ssl) given.sslmode ??= 'require'
  for (const [name, { env = '', values = [/^/] }] of PARAMETERS) {
    const value = given[name] ?? process.env[env]
    if (!value) continue
    const [pattern, description] = values
    const fits = pattern instanceof RegExp ? pattern.test(value) : values.some((allowed) => allowed === value)
    const expected =
      pattern instanceof RegExp ? description : `${values.length > 1 ? 'one of ' : ''}${values.join(', ')}`
    if (!fits) throw invalid(`${given[name] ? `"${name}"` : env} must be ${expected}.`)
    given[name] = value
  }
  return given
}

/** Each server, with the user and the database. What the URL leaves out, the driver takes from the environment. */
function serversOf(start: string, hosts: string, path: string, given: Given): ClientConfig[] {
  const written = hosts.split(',').map((host) => {
    try {
      // The parser would leave some of a database's escapes as they are, such as %23.
      return { ...parse(`${start}${host}/`), database: decodeURIComponent(path.slice(1)) || undefined }
    } catch {
      // The parser's own errors can quote the URL.
      throw invalid(NOT_VALID)
    }
  })
  const names = given.host?.split(',') ?? written.map(({ host }) => host)
  const ports = given.port?.split(',') ?? written.map(({ port }) => port)
  if (ports.length > 1 && ports.length !== names.length)
    throw invalid('"port" must be one number, or one for each host.')
  return names.map((host, place) => ({
    host: host || undefined,
    port: Number(ports[place] ?? ports[0]) || undefined,
    user: given.user ?? written[0]?.user,
    password: given.password ?? written[0]?.password,
    database: given.dbname ?? written[0]?.database,
  }))
}

function partsOf(url: string): [start: string | undefined, hosts: string, path: string, query: string] {
  const [, start, hosts = '', path = '', query = ''] =
    /^(postgres(?:ql)?:\/\/(?:[^/?]*@)?)([^/?]*)([^?]*)\??(.*)$/is.exec(url.trim()) ?? []
  return [start, hosts, path, query]
}

/** Returns the URL without its passwords. `place` is shorter still: it has only the host, the port and the database. */
export function withoutSecrets(url = 'postgres://'): { url: string; place: string } {
  const [start, hosts, path, query] = partsOf(url)
  const pairs = query.split('&').filter((pair) => pair !== '')
  // After a "/" or "?" that was not encoded, the rest of a password may be anywhere.
  if (!start || path.includes('@') || pairs.some((pair) => !PARAMETERS.has(pair.split('=')[0] ?? '')))
    return { url: 'URL', place: 'a PostgreSQL database whose URL is not valid' }
  const write = (first: string, kept: RegExp): string =>
    `${first}${hosts}${path}?${pairs.filter((pair) => kept.test(pair)).join('&')}`.replace(/\?$/, '')
  return {
    url: write(start.replace(/(\/\/[^:]*):.*@$/s, '$1@'), /^(?!(ssl)?password=)/),
    place: write('', /^(host|port|dbname)=/) || 'the default PostgreSQL database',
  }
}

/** The servers that a URL names. It reads no certificate. */
export function serversIn(url = 'postgres://'): ClientConfig[] {
  const [start, hosts, path, query] = partsOf(url)
  return start ? serversOf(start, hosts, path, readParameters(query)) : []
}

/** The ways to connect, in the order in which libpq would try them: each host, with and without TLS. */
export function attemptsOf(url = 'postgres://'): Attempt[] {
  const [start, hosts, path, query] = partsOf(url)
  if (!start) throw invalid('A PostgreSQL URL must look like postgres://user:password@host:5432/database.')
  const given = readParameters(query)
  const mode = given.sslrootcert === 'system' ? 'verify-full' : (given.sslmode ?? 'prefer')
  const withTls = { disable: [false], allow: [false, true], prefer: [true, false] }[mode] ?? [true]
  if (given.sslnegotiation === 'direct' && withTls.includes(false))
    throw invalid('"sslnegotiation=direct" needs an "sslmode" of require, verify-ca or verify-full.')

  const passed = ['options', 'application_name', 'fallback_application_name', ...DRIVER_TIMEOUTS]
  const shared = {
    ...Object.fromEntries(passed.flatMap((name) => (given[name] ? [[name, given[name]]] : []))),
    ...(given.keepalives === '0' && { keepAlive: false }),
    ...(Number(given.keepalives_idle) > 0 && { keepAliveInitialDelayMillis: 1000 * Number(given.keepalives_idle) }),
  }
  return serversOf(start, hosts, path, given).flatMap((server) => {
    const isSocket = (server.host ?? process.env.PGHOST)?.startsWith('/')
    return (isSocket ? [false] : withTls).map((tls) => ({
      config: {
        ...server,
        ...shared,
        ssl: tls && tlsOptions(given, mode),
        sslnegotiation: (tls && given.sslnegotiation) || 'postgres',
        enableChannelBinding: tls && given.channel_binding !== 'disable',
      } as ClientConfig,
      connectTimeoutMs: Math.min(1000 * Number(given.connect_timeout), 2 ** 31 - 1) || undefined,
      requiresBinding: given.channel_binding === 'require',
      methods: given.require_auth,
      requiresWrites: given.target_session_attrs === 'read-write',
    }))
  })
}
