import type { ListenerInfo } from '../index.js'

const quoted = (text: string): string => (/^[\w./:@=-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`)

/** A line for a POSIX shell. It reads the token from its file, so the token itself is never printed. */
export function curlLine({ method, url, headers, body, tokenFile }: NonNullable<ListenerInfo['example']>): string {
  const token = tokenFile ? `$(node -p 'JSON.parse(fs.readFileSync(0)).token' < ${quoted(tokenFile)})` : '$TOKEN'
  return [
    'curl',
    // The certificate is unlikely to name the loopback address.
    ...(url.startsWith('https://127.0.0.1:') ? ['--insecure'] : []),
    ...(url.includes('[') ? ['--globoff'] : []),
    `-X ${method} ${quoted(url)}`,
    `-H "Authorization: Bearer ${token}"`,
    ...Object.entries(headers).map(([name, value]) => `-H ${quoted(`${name}: ${value}`)}`),
    ...(body === undefined ? [] : [`-d ${quoted(body)}`]),
    "-w '\\n'",
  ].join(' ')
}
