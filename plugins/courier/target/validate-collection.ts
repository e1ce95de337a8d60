/** Validates the URL, credential and certificates of an API that is called or polled. */
import type { CheckContext, Fault, Resource } from '../../../sdk/index.js'
import { MASK } from '../../../sdk/kit/index.js'
import { CONTROL_CHARACTER, HEADER_NAME, isTransportHeader } from '../../http/headers.js'
import { signingKey } from '../../http/standard-webhooks.js'
import { namingErrors } from '../definitions/common.js'
import type { OutboundCollection } from '../definitions/outbound.js'

type Auth = NonNullable<OutboundCollection['auth']>

const AUTH_FIELDS: Record<Auth['type'], { needs: (keyof Auth)[]; takes: (keyof Auth)[] }> = {
  None: { needs: [], takes: [] },
  Basic: { needs: ['username', 'password'], takes: [] },
  Bearer: { needs: ['token'], takes: [] },
  ApiKey: { needs: ['name', 'value'], takes: ['location'] },
  OAuth2: {
    needs: ['tokenUrl', 'clientId'],
    takes: ['clientSecret', 'clientAuth', 'grant', 'refreshToken', 'scope', 'params', 'refreshOn'],
  },
}

export function checkOutboundCollection(resource: Resource<OutboundCollection>, { resources }: CheckContext): Fault[] {
  const { name } = resource.value
  const own = [...collectionErrors(resource.value)].map(({ path, message }) => ({
    path,
    message: `collection "${name}": ${message}`,
  }))
  return [...namingErrors(resource, resources), ...own]
}

/** Never quotes the URL, which may hold a password. */
export function urlError(url: string, queryAllowed: boolean): string | undefined {
  const parsed = URL.canParse(url) ? new URL(url) : undefined
  if (!parsed || !/^https?:$/.test(parsed.protocol)) return 'must be a URL that starts with http:// or https://.'
  if (parsed.username || parsed.password) return 'must not hold a user name or password. Put those under "auth".'
  return parsed.hash || (parsed.search && !queryAllowed)
    ? 'must end with its path. Remove what follows that.'
    : undefined
}

export function* collectionErrors({ baseUrl, auth, sign, tls }: OutboundCollection): Generator<Fault> {
  const baseUrlError = urlError(baseUrl, false)
  if (baseUrlError) yield { path: ['baseUrl'], message: `"baseUrl" ${baseUrlError}` }
  else if (tls && !/^\s*https/i.test(baseUrl)) yield { path: ['tls'], message: '"tls" needs an https "baseUrl".' }
  if (sign && sign.secret !== MASK && !signingKey(sign.secret)) {
    yield { path: ['sign', 'secret'], message: 'a Standard Webhooks secret is Base64 text, usually after "whsec_".' }
  }
  if (!auth) return
  const { needs, takes } = AUTH_FIELDS[auth.type]
  for (const key of needs.filter((key) => auth[key] === undefined))
    yield { path: ['auth'], message: `${auth.type} needs "${key}".` }
  for (const key of Object.keys(auth).filter((key) => !['type', ...needs, ...takes].includes(key))) {
    yield { path: ['auth', key], message: `${auth.type} takes no "${key}". Remove it.` }
  }
  const refreshes = auth.grant === 'refresh_token'
  // A public client has a refresh token and no secret.
  if (auth.type === 'OAuth2' && auth.clientSecret === undefined && (!refreshes || auth.clientAuth === 'basic'))
    yield { path: ['auth'], message: 'OAuth2 needs "clientSecret".' }
  if (auth.type === 'OAuth2' && refreshes !== (auth.refreshToken !== undefined))
    yield { path: ['auth'], message: '"grant: refresh_token" and "refreshToken" go together.' }
  for (const key of (['token', 'value'] as const).filter((key) => CONTROL_CHARACTER.test(auth[key] ?? ''))) {
    yield { path: ['auth', key], message: `"${key}" holds a line break or another control character.` }
  }
  if (auth.username?.includes(':')) yield { path: ['auth', 'username'], message: 'a Basic user name can\'t hold ":".' }
  if (
    auth.name !== undefined &&
    auth.location !== 'QUERY' &&
    (!HEADER_NAME.test(auth.name) || isTransportHeader(auth.name))
  ) {
    yield { path: ['auth', 'name'], message: `"${auth.name}" can't be the name of a header.` }
  }
  const tokenUrlError = auth.tokenUrl === undefined ? undefined : urlError(auth.tokenUrl, true)
  if (tokenUrlError) yield { path: ['auth', 'tokenUrl'], message: `"tokenUrl" ${tokenUrlError}` }
}
