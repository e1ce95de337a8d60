import type { IncomingHttpHeaders } from 'node:http'
import { MIMEType, TextDecoder } from 'node:util'
import { errorMessage } from '../../../sdk/kit/index.js'
import { type Json, parseJson } from '../../http/json.js'
import type { Part } from './multipart.js'
import { Problem } from './problem.js'
import { InvalidValue } from './values.js'

export const MAX_BULK_ITEMS = 10_000

export const isRead = (method: string | undefined): boolean => method === 'GET' || method === 'HEAD'

export function limitItems(count: number): void {
  if (count === 0) throw new Problem('BAD_BODY', 'The body holds no item.')
  if (count > MAX_BULK_ITEMS) throw new Problem('BODY_TOO_LARGE', `A request may hold ${MAX_BULK_ITEMS} items.`)
}

const utf8 = new TextDecoder('utf-8', { fatal: true })
const utf8Value = new TextDecoder('utf-8', { fatal: true, ignoreBOM: true })

/** A request whose body has arrived. Each part is parsed when it is first asked for, with no I/O. */
export class InboundRequest {
  #text: string | undefined
  #json: Json | undefined
  #query: Fields | undefined
  #form: Form | undefined

  constructor(
    /** The path's values, in the order of its placeholders. */
    readonly pathValues: readonly string[],
    private readonly queryText: string,
    private readonly headers: IncomingHttpHeaders,
    private readonly body: Buffer,
    /** Those of a multipart body, whose parser can't be called in passing because it is a stream. */
    private readonly parts?: readonly Part[],
  ) {}

  /** Node reads header bytes as Latin-1, and senders mean UTF-8. */
  header(lowerCaseName: string): string | InvalidValue | undefined {
    const value = Object.hasOwn(this.headers, lowerCaseName) ? this.headers[lowerCaseName] : undefined
    return value === undefined ? undefined : decode(String(value), utf8Value)
  }

  get query(): Fields {
    this.#query ??= new Fields(this.queryText, utf8Value)
    return this.#query
  }

  get text(): string {
    try {
      this.#text ??= this.#decoder(false).decode(this.body)
      return this.#text
    } catch (error) {
      if (error instanceof Problem) throw error
      throw new Problem(
        'BAD_BODY',
        `The body is not valid ${this.#decoder(false).encoding}. Declare its charset in Content-Type.`,
      )
    }
  }

  /** An empty body is an object with no fields. */
  get json(): Json {
    this.#json ??= this.text.trim() === '' ? {} : parseBody(this.text, 'The body')
    return this.#json
  }

  /** A JSON array's items, NDJSON's lines, or else the one value. */
  get items(): readonly Json[] {
    const lines = this.text.split(/[\r\n]+/).filter((line) => line.trim() !== '')
    const isLines = lines.length > 1 && /^\s*\{.*\}\s*$/s.test(lines[0] ?? '')
    const count = isLines ? lines.length : Array.isArray(this.json) ? this.json.length : lines.length && 1
    limitItems(count)
    if (isLines) return lines.map((line, index) => parseBody(line, `Item ${index}`))
    return Array.isArray(this.json) ? this.json : [this.json]
  }

  /** An upload's one file, or else the body. `charset` is what the request declares for it. */
  get file(): { bytes: Buffer; charset: string | undefined; fields: Form | undefined } {
    if (!this.parts) {
      const declared = /charset/i.test(this.headers['content-type'] ?? '')
      return { bytes: this.body, charset: declared ? this.#decoder(false).encoding : undefined, fields: undefined }
    }
    // A browser sends an empty part for a file input that was left alone.
    const files = this.parts.filter(({ isFile, bytes }) => isFile && bytes.length > 0)
    if (!files[0] || files.length > 1)
      throw new Problem(
        'BAD_BODY',
        `The upload holds ${files.length} files, and must hold one, as from curl -F file=@rows.csv.`,
      )
    return {
      bytes: files[0].bytes,
      charset: undefined,
      fields: this.#formOf(this.parts.filter(({ isFile }) => !isFile)),
    }
  }

  #formOf(parts: readonly Part[]): Form {
    const decoder = this.#decoder(true)
    const values = new Map<string, Buffer | InvalidValue>()
    for (const { name, bytes } of parts) values.set(name, values.has(name) ? REPEATED : bytes)
    return {
      get(name) {
        const value = values.get(name)
        return Buffer.isBuffer(value) ? decode(value.toString('latin1'), decoder) : value
      },
    }
  }

  get form(): Form {
    if (this.parts) this.#form ??= this.#formOf(this.parts)
    if (this.#form) return this.#form
    // Escapes stand for bytes, so the charset applies to each value after they are undone.
    const raw = this.body
      .toString('latin1')
      .replace(/^\xef\xbb\xbf/, '')
      .trim()
    if (/^[{[]/.test(raw) || /json|multipart\//i.test(this.headers['content-type'] ?? '')) {
      throw new Problem(
        'UNSUPPORTED_MEDIA_TYPE',
        'This endpoint takes application/x-www-form-urlencoded or multipart/form-data.',
      )
    }
    this.#form = new Fields(raw, this.#decoder(true))
    return this.#form
  }

  #decoder(ignoreBOM: boolean): TextDecoder {
    const contentType = this.headers['content-type']
    if (!contentType || !/charset/i.test(contentType)) return ignoreBOM ? utf8Value : utf8
    try {
      return new TextDecoder(new MIMEType(contentType).params.get('charset') ?? 'utf-8', { fatal: true, ignoreBOM })
    } catch {
      throw new Problem('UNSUPPORTED_MEDIA_TYPE', 'The charset in Content-Type is unknown. Send UTF-8.')
    }
  }
}

function parseBody(text: string, subject: string): Json {
  try {
    return parseJson(text)
  } catch (error) {
    throw new Problem('BAD_BODY', `${subject} is not valid JSON: ${errorMessage(error).slice(0, 200).toWellFormed()}.`)
  }
}

function decode(latin1: string, decoder: TextDecoder): string | InvalidValue {
  if (!/[\x80-\xff]/.test(latin1)) return latin1
  try {
    return decoder.decode(Buffer.from(latin1, 'latin1'))
  } catch {
    return new InvalidValue(`Its bytes are not valid ${decoder.encoding}.`)
  }
}

const REPEATED = new InvalidValue('It is given more than once.')

export type Form = Pick<Fields, 'get'>

/** A query or form. URLSearchParams would replace invalid bytes in silence, and so change a value. */
export class Fields {
  readonly #values = new Map<string | InvalidValue, string | InvalidValue>()

  constructor(
    raw: string,
    private readonly decoder: TextDecoder,
  ) {
    for (const pair of raw === '' ? [] : raw.split('&')) {
      const split = pair.includes('=') ? pair.indexOf('=') : pair.length
      const name = this.#unescape(pair.slice(0, split))
      this.#values.set(name, this.#values.has(name) ? REPEATED : pair.slice(split + 1))
    }
  }

  get(name: string): string | InvalidValue | undefined {
    const value = this.#values.get(name)
    return typeof value === 'string' ? this.#unescape(value) : value
  }

  get names(): string[] {
    return [...this.#values.keys()].filter((name) => typeof name === 'string')
  }

  #unescape(text: string): string | InvalidValue {
    if (!/[%+\x80-\xff]/.test(text)) return text
    const byte = (_: string, hex: string): string => String.fromCharCode(Number.parseInt(hex, 16))
    return decode(text.replaceAll('+', ' ').replace(/%([0-9a-f]{2})/gi, byte), this.decoder)
  }
}
