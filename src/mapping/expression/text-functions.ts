/** The functions of text, bytes and JSON. Places and lengths count code points. */
import { hash } from 'node:crypto'
import { createRequire } from 'node:module'
import type { RE2JS } from 're2js'
import { spend, spendOnText } from './budget.js'
import { type Datum, jsonText, parseJson, textOf } from './data.js'
import { type Functions, form, type Overload, preparedForm } from './overloads.js'

const MAX_PATTERN_LENGTH = 1000
const MAX_PATTERN_SIZE = 2000
const UTF8 = new TextDecoder('utf-8', { fatal: true, ignoreBOM: true })

/** Text that can be cut by code points. */
function characters(text: string): string | string[] {
  if (!/[\ud800-\udbff]/.test(text)) return text
  spend(text.length)
  return [...text]
}

/** A place past either end counts as that end. */
function substring(text: string, start: bigint, end?: bigint): string {
  const place = (index: bigint): number => Math.max(0, Number(index))
  const part = characters(text).slice(place(start), end === undefined ? undefined : place(end))
  return typeof part === 'string' ? part : part.join('')
}

/** A search may compare each character of one text with many of the other. */
const searching =
  <Rest extends unknown[]>(search: (text: string, part: string, ...rest: Rest) => Datum) =>
  (text: string, part: string, ...rest: Rest): Datum => {
    spendOnText(text.length * (part.length >> 4))
    return search(text, part, ...rest)
  }

const placeIn = (text: string, index: number): bigint =>
  BigInt(index < 0 ? -1 : characters(text.slice(0, index)).length)

function split(text: string, separator: string): string[] {
  spend(text.length >> 2)
  return separator === '' ? [...text] : text.split(separator)
}

/** It spends its steps before it builds the text, since the result can be far longer than the arguments. */
function join(items: readonly Datum[], separator = ''): string {
  const texts = items.flatMap((item) => (item === null ? [] : textOf(item)))
  spendOnText(texts.reduce((sum, text) => sum + text.length + separator.length, 0))
  return texts.join(separator)
}

const padding = (add: (text: string, filler: string) => string): Overload[] => [
  form(['string', 'int', 'string'], 'string', (text, length, filler) => {
    const count = Math.max(0, Number(length) - characters(text).length)
    if (characters(filler).length !== 1) throw new Error('Text is padded with one character.')
    spendOnText(count)
    return add(text, filler.repeat(count))
  }),
]

const text = (change: (text: string) => string): Overload[] => [form(['string'], 'string', change)]

const ofBytes = (encode: (bytes: Buffer) => string): Overload[] => [
  form(['string'], 'string', (given) => encode(Buffer.from(given))),
  form(['bytes'], 'string', (given) => encode(Buffer.from(given))),
]

const hashing = (algorithm: string): Overload[] => [
  form(['any'], 'string', (value) => {
    spend(30)
    return hash(algorithm, value instanceof Uint8Array ? value : textOf(value))
  }),
]

function fromBase64(encoded: string): Uint8Array {
  const bytes = Buffer.from(encoded, 'base64')
  // Node.js passes over what it can't read.
  const bare = encoded.replace(/[\s=]/g, '').replaceAll('+', '-').replaceAll('/', '_')
  if (bytes.toString('base64url') !== bare) throw new Error('A value is not Base64.')
  return bytes
}

function utf8(bytes: Uint8Array): string {
  try {
    return UTF8.decode(bytes)
  } catch {
    throw new Error('The bytes are not UTF-8. Use base64() or hex().')
  }
}

/** RE2 never backtracks, so a search costs at most the text's length times the pattern's size. */
function compilePattern(pattern: Datum | undefined): { regex: RE2JS; pay(length: number): void } {
  if (typeof pattern !== 'string') throw new Error('A regular expression must be written out, in quotes.')
  const engine: { RE2JS: typeof RE2JS } = createRequire(import.meta.url)('re2js')
  const regex = pattern.length > MAX_PATTERN_LENGTH ? undefined : engine.RE2JS.compile(pattern)
  if (!regex || regex.programSize() > MAX_PATTERN_SIZE) throw new Error('The regular expression is too large.')
  return { regex, pay: (length) => spend(20 + Math.ceil((length * regex.programSize()) / 4)) }
}

const matches = preparedForm(['string', 'string'], 'bool', ([, pattern]) => {
  const { regex, pay } = compilePattern(pattern)
  return (subject) => {
    pay(subject.length)
    return regex.matcher(subject).find()
  }
})

const extract = preparedForm(['string', 'string'], 'string', ([, pattern]) => {
  const { regex, pay } = compilePattern(pattern)
  return (subject) => {
    pay(subject.length)
    const matcher = regex.matcher(subject)
    return matcher.find() ? matcher.group(Math.min(1, regex.groupCount())) : null
  }
})

const replaceMatches = preparedForm(['string', 'string', 'string'], 'string', ([, pattern, written]) => {
  const { regex, pay } = compilePattern(pattern)
  const partsOf = (replacement: string): (string | number)[] =>
    replacement.split(/\$([\d$])/).map((part, place) => {
      if (place % 2 === 0 || part === '$') return part
      if (Number(part) > regex.groupCount()) throw new Error(`The regular expression has no group ${part}.`)
      return Number(part)
    })
  const fixed = typeof written === 'string' ? partsOf(written) : undefined
  return (subject, _pattern, replacement) => {
    const [matcher, parts] = [regex.matcher(subject), fixed ?? partsOf(replacement)]
    const pieces: (string | null)[] = []
    let end = 0
    // Each search may read to the end of the text.
    for (pay(subject.length); matcher.find(); pay(subject.length - end)) {
      spend(parts.length)
      pieces.push(subject.slice(end, matcher.start()))
      for (const part of parts) pieces.push(typeof part === 'string' ? part : matcher.group(part))
      end = matcher.end()
    }
    return join([...pieces, subject.slice(end)])
  }
})

export const TEXT_FUNCTIONS: Functions = {
  string: [form(['bytes'], 'string', utf8), form(['any'], 'string', textOf)],
  bytes: [form(['bytes'], 'bytes', (bytes) => bytes), form(['string'], 'bytes', (given) => Buffer.from(given))],
  size: [
    form(['string'], 'int', (given) => BigInt(characters(given).length)),
    form(['bytes'], 'int', ({ length }) => BigInt(length)),
    form(['list'], 'int', ({ length }) => BigInt(length)),
    form(['map'], 'int', ({ size }) => BigInt(size)),
  ],
  lower: text((given) => given.toLowerCase()),
  upper: text((given) => given.toUpperCase()),
  lowerAscii: text((given) => given.replace(/[A-Z]+/g, (letters) => letters.toLowerCase())),
  upperAscii: text((given) => given.replace(/[a-z]+/g, (letters) => letters.toUpperCase())),
  trim: text((given) => given.trim()),
  contains: [
    form(
      ['string', 'string'],
      'bool',
      searching((whole, part) => whole.includes(part)),
    ),
  ],
  startsWith: [form(['string', 'string'], 'bool', (whole, part) => whole.startsWith(part))],
  endsWith: [form(['string', 'string'], 'bool', (whole, part) => whole.endsWith(part))],
  indexOf: [
    form(
      ['string', 'string'],
      'int',
      searching((whole, part) => placeIn(whole, whole.indexOf(part))),
    ),
  ],
  lastIndexOf: [
    form(
      ['string', 'string'],
      'int',
      searching((whole, part) => placeIn(whole, whole.lastIndexOf(part))),
    ),
  ],
  substring: [form(['string', 'int'], 'string', substring), form(['string', 'int', 'int'], 'string', substring)],
  split: [form(['string', 'string'], 'list<string>', searching(split))],
  join: [form(['list'], 'string', join), form(['list', 'string'], 'string', join)],
  replace: [
    form(
      ['string', 'string', 'string'],
      'string',
      searching((whole, part, by: string) => join(split(whole, part), by)),
    ),
  ],
  padStart: padding((given, filler) => filler + given),
  padEnd: padding((given, filler) => given + filler),
  matches: [matches],
  extract: [extract],
  replaceMatches: [replaceMatches],
  md5: hashing('md5'),
  sha1: hashing('sha1'),
  sha256: hashing('sha256'),
  sha512: hashing('sha512'),
  hex: ofBytes((bytes) => bytes.toString('hex')),
  base64: ofBytes((bytes) => bytes.toString('base64')),
  fromBase64: [form(['string'], 'bytes', fromBase64)],
  dyn: [form(['any'], 'dyn', (value) => value)],
  json: [form(['any'], 'json', (value) => value)],
  parseJson: [form(['string'], 'json', parseJson)],
  formatJson: [form(['any'], 'string', jsonText)],
}
