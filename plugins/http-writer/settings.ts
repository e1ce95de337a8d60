import { existsSync, readFileSync } from 'node:fs'
import { invalid, type SettingsOf } from '../../sdk/index.js'
import { keystoreType } from '../../sdk/kit/index.js'

const path = { type: 'string', format: 'path', minLength: 1 } as const
const password = { type: 'string', writeOnly: true } as const
const count = { type: 'integer', minimum: 1 } as const

const tls = {
  ssl: { type: 'boolean', default: false, description: 'Use mutual TLS. It needs the five settings below.' },
  keyStoreFilePath: { ...path, description: 'The client certificate and key.' },
  keyStoreType: {
    enum: ['PKCS12', 'JKS', 'PEM'],
    description: "The keystore's type, which is checked against the file.",
  },
  keyStorePassword: { ...password, description: 'Its password.' },
  trustStoreFilePath: { ...path, description: 'The authorities to trust.' },
  trustStorePassword: { ...password, description: 'Its password.' },
} as const

/** What the `http-writer` target takes. The hub has its own retries, concurrency and rate. */
export const requestSettingsSchema = {
  type: 'object',
  required: ['urlTemplate', 'verb'],
  additionalProperties: false,
  'x-refused': { maxAttempts: 'the hub tries a write again for ever, or parks it. See "delivery".' },
  properties: {
    urlTemplate: {
      type: 'string',
      writeOnly: true,
      'x-destination': true,
      description: 'An http, https or d2 URL, with `${key}` placeholders after its host.',
    },
    verb: { type: 'string', description: 'get, post, put, update (PUT), patch or delete, or a Rest.li method.' },
    restli: {
      type: 'boolean',
      default: false,
      description: 'Speak Rest.li. In a job file, `writer.builder.class` sets this.',
    },
    protocolVersion: { enum: ['2.0.0', '1.0.0'], description: 'For Rest.li. Default: 2.0.0.' },
    errorCodeWhitelist: {
      type: 'string',
      pattern: '^\\s*(([345]([xX]{2}|\\d\\d))?\\s*(,\\s*|$))*$',
      description: "Error statuses that skip the record and don't fail it, such as `404, 5xx`.",
    },
    contentType: {
      type: 'string',
      minLength: 1,
      default: 'application/json',
      description: 'Sent with a body that is not empty.',
    },
    headers: {
      type: 'object',
      additionalProperties: password,
      description: 'Sent with every request, such as a credential. Secrets.',
    },
    reqTimeout: {
      ...count,
      maximum: 3600000,
      default: 10000,
      description: 'The time limit for a request and its response, in milliseconds.',
    },
    connTimeout: {
      ...count,
      maximum: 3600000,
      default: 10000,
      description: 'The time limit for connecting, in milliseconds.',
    },
    ...tls,
    d2: {
      type: 'object',
      additionalProperties: false,
      properties: { zkHosts: { type: 'string', minLength: 1, 'x-destination': true }, ...tls },
      description: 'For a d2 URL: `zkHosts`, and its own `ssl` and stores.',
    },
  },
} as const

export const writerSettingsSchema = {
  ...requestSettingsSchema,
  'x-refused': {},
  properties: {
    ...requestSettingsSchema.properties,
    maxAttempts: { ...count, default: 3 },
    maxOutstandingWrites: { ...count, default: 1000 },
    concurrency: { ...count, maximum: 1024, default: 1 },
    batchSize: { ...count, default: 1 },
    qps: { type: 'number', exclusiveMinimum: 0 },
  },
} as const

export type RequestSettings = SettingsOf<typeof requestSettingsSchema>
export type WriterSettings = SettingsOf<typeof writerSettingsSchema>
export type WriterOptions = Pick<WriterSettings, 'urlTemplate' | 'verb'> &
  Partial<Omit<WriterSettings, 'd2'>> & { d2?: Partial<WriterSettings['d2']> }
export type TlsOptions = Pick<RequestSettings, keyof typeof tls>

const STORE_SETTINGS = Object.keys(tls).filter((name) => name !== 'ssl') as (keyof TlsOptions)[]

export const usesD2 = ({ urlTemplate }: RequestSettings): boolean => /^d2:/i.test(urlTemplate)

/** Throws for settings that can't work together. Returns the names of those that are given and do nothing. */
export function unusedSettings(settings: RequestSettings): string[] {
  const { d2, restli, protocolVersion } = settings
  if (usesD2(settings) && !d2?.zkHosts) throw invalid('A d2:// template needs "d2.zkHosts".')
  const [active, prefix] = usesD2(settings) && d2 ? [d2, 'd2.'] : [settings, '']
  const missing = active.ssl ? STORE_SETTINGS.filter((name) => active[name] === undefined) : []
  if (missing.length > 0)
    throw invalid(`"${prefix}ssl" needs ${missing.map((name) => `"${prefix}${name}"`).join(', ')}.`)
  const given = (options: Partial<TlsOptions>): string[] => [
    ...STORE_SETTINGS.filter((name) => options[name] !== undefined),
    ...(options.ssl ? ['ssl'] : []),
  ]
  return [
    ...(active === settings && settings.ssl ? [] : given(settings)),
    ...(active === d2 && d2.ssl ? [] : given(d2 ?? {}).map((name) => `d2.${name}`)),
    ...(active === settings && d2?.zkHosts ? ['d2.zkHosts'] : []),
    ...(protocolVersion && !restli ? ['protocolVersion'] : []),
  ]
}

/** Set if `keyStoreType` differs from the type of the file in use. A missing file is reported when it is loaded. */
export function wrongKeyStoreType(settings: RequestSettings): { message: string; correct(): void } | undefined {
  const [active, name] = usesD2(settings) ? [settings.d2, 'd2.keyStoreType'] : [settings, 'keyStoreType']
  if (!active?.ssl || !active.keyStoreFilePath || !existsSync(active.keyStoreFilePath)) return undefined
  const actual = keystoreType(readFileSync(active.keyStoreFilePath))
  if (actual === active.keyStoreType) return undefined
  return {
    message: `"${name}" is ${active.keyStoreType}, but ${active.keyStoreFilePath} is a ${actual} file. Set it to ${actual}.`,
    correct: () => Object.assign(active, { keyStoreType: actual }),
  }
}

/** Throws for a setting that would do nothing, or that the keystore contradicts. */
export function checkSettings(settings: RequestSettings): void {
  const unused = unusedSettings(settings)
  if (unused.length > 0) throw invalid(`With these settings, "${unused.join('", "')}" would do nothing.`)
  const wrong = wrongKeyStoreType(settings)
  if (wrong) throw invalid(wrong.message)
}
