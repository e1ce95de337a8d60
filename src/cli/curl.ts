import { shellWord } from '../../sdk/kit/index.js'
import type { ListenerInfo } from '../index.js'

/** A line for a POSIX shell. It reads the token from its file, so the token itself is never printed. */
export function curlLine({ method, url, headers, body, tokenFile }: NonNullable<ListenerInfo['example']>): string {
  const token = tokenFile ? `$(node -p 'JSON.parse(fs.readFileSync(0)).token' < ${shellWord(tokenFile)})` : '$TOKEN'
  return [
    'curl',
    // The certificate is unlikely to name the loopback address.
    ...(url.startsWith('https://127.0.0.1:') ? ['--insecure'] : []),
    ...(url.includes('[') ? ['--globoff'] : []),
    `-X ${method} ${shellWord(url)}`,
    `-H "Authorization: Bearer ${token}"`,
    ...Object.entries(headers).map(([name, value]) => `-H ${shellWord(`${name}: ${value}`)}`),
    ...(body === undefined ? [] : [`-d ${shellWord(body)}`]),
    "-w '\\n'",
  ].join(' ')
}
