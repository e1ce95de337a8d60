export const MASK = '********'

/** What a masked value looks like when a client sends it back. */
export const looksMasked = (value: unknown): boolean => typeof value === 'string' && /^[*•]{4,}$/.test(value)

/** A header value such as `2` hides nothing by being hidden, and would eat statuses and addresses. */
const SHORTEST = 3
/** Secrets shorter than this are hidden only as whole words. */
const SHORT = 6

/** A longer secret is sought in pieces: one pattern for a large JWT overflows the stack, in an error that quotes it. */
const PIECE = 128

export type Redact = (text: string) => string

/** Hides secrets in text, in plain, Base64, percent-encoded and JSON-escaped form. Redact before cutting. */
export function redactor(secrets: Iterable<string>): Redact {
  const sought = [...new Set(secrets)].filter((secret) => secret.trim().length >= SHORTEST)
  let patterns: RegExp[] | undefined
  return (text) => {
    patterns ??= [...new Set(sought.flatMap(patternsFor))].map((pattern) => new RegExp(pattern, 'giu'))
    // All are sought in the text as it came, since matches may overlap.
    const matches = patterns.flatMap((pattern) => [...text.matchAll(pattern)]).sort((a, b) => a.index - b.index)
    let shown = ''
    let end = -1
    for (const { index, 0: found } of matches) {
      if (index > end) shown += text.slice(Math.max(end, 0), index) + MASK
      end = Math.max(end, index + found.length)
    }
    return shown + text.slice(Math.max(end, 0))
  }
}

function patternsFor(secret: string): string[] {
  if (secret.length < SHORT) {
    return [`(?<![\\p{L}\\p{N}])(?:${anySpelling(secret)}|${anySpelling(base64(secret, 0))})(?![\\p{L}\\p{N}])`]
  }
  const characters = [...secret]
  const pieces = Array.from({ length: Math.ceil(characters.length / PIECE) }, (_, index) =>
    characters.slice(0, (index + 1) * PIECE).slice(-PIECE),
  )
  // The rest of a long Base64 form is more Base64, perhaps escaped.
  const encoded = [...new Set(onTheWire(secret).flatMap(base64Cores))].map((core) =>
    core.length > PIECE ? `${anySpelling(core.slice(0, PIECE))}[\\w+/=%\\\\-]*` : anySpelling(core),
  )
  return [...pieces.map((piece) => anySpelling(piece.join(''))), ...encoded]
}

/** An API may echo, in Base64, a URL, form or JSON text that holds the secret. */
function onTheWire(secret: string): string[] {
  const inForm = String(new URLSearchParams({ '': secret })).slice(1)
  return [secret, encodeURIComponent(secret.toWellFormed()), inForm, JSON.stringify(secret).slice(1, -1)]
}

function base64(secret: string, offset: number): string {
  return Buffer.concat([Buffer.alloc(offset), Buffer.from(secret)]).toString('base64')
}

/** Inside longer Base64 text a secret starts at one of three offsets; these parts depend on it alone. */
function base64Cores(secret: string): string[] {
  const bytes = Buffer.byteLength(secret)
  const cores = [0, 1, 2].map((offset) =>
    base64(secret, offset).slice(Math.ceil((offset * 4) / 3), Math.floor(((offset + bytes) * 4) / 3)),
  )
  return [base64(secret, 0), ...cores].flatMap((core) => [core, core.replaceAll('+', '-').replaceAll('/', '_')])
}

/** Encoders differ in which characters they escape, so each one may be written in any of its ways. */
function anySpelling(text: string): string {
  return [...text].map(spellingsOf).join('')
}

function spellingsOf(character: string): string {
  if (/[A-Za-z0-9]/.test(character)) return character
  const bytes = Buffer.from(character)
  const literal = (text: string): string => text.replace(/[\\^$.*+?()[\]{}|/]/g, '\\$&')
  const units = character.split('').map((unit) => unit.charCodeAt(0).toString(16).padStart(4, '0'))
  const escaped = JSON.stringify(character).slice(1, -1)
  const ways = new Set([
    bytes.toString('hex').replace(/../g, '%(?:25)?$&'),
    units.map((unit) => `\\\\{1,2}u${unit}`).join(''),
    literal(JSON.stringify(escaped).slice(1, -1)),
    literal(escaped),
    // A server that reads header bytes as Latin-1 echoes them that way.
    literal(bytes.toString('latin1')),
    literal(character),
  ])
  if (character === ' ') ways.add('\\+')
  if (character === '/') ways.add('\\\\{1,3}/')
  return `(?:${[...ways].join('|')})`
}
