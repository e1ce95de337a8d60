import { brotliDecompressSync, inflateRawSync, unzipSync } from 'node:zlib'
import { errorCode } from '../../sdk/kit/index.js'
import type { HttpResponse } from './messages.js'

export const TOO_LONG = 'it is longer than the limit'
/** The low bits of a zlib header's first byte. */
const ZLIB_METHOD = 8
const decoder = new TextDecoder()

/** A response from its parts, as another thread or the store has them. `lines` are the headers' names and values in turn. */
export class ReceivedResponse implements HttpResponse {
  constructor(
    readonly status: number,
    private readonly lines: string,
    private readonly body: string,
    private readonly bodyFlaw: string | undefined,
  ) {}

  header(lowerCaseName: string): string | undefined {
    const parts = this.lines.split('\n')
    const index = parts.findIndex((part, place) => place % 2 === 0 && part.toLowerCase() === lowerCaseName)
    return index < 0 ? undefined : parts[index + 1]
  }

  headerLines(): string {
    return this.lines
  }

  text(): string {
    return this.body
  }

  flaw(): string | undefined {
    return this.bodyFlaw
  }
}

/** Undefined for an encoding that Node 20 can't read. */
function decompress(bytes: Buffer, encoding: string, maxOutputLength: number): Buffer | undefined {
  if (encoding === 'identity' || encoding === '') return bytes
  if (encoding === 'br') return brotliDecompressSync(bytes, { maxOutputLength })
  if (!/^(x-gzip|gzip|deflate)$/.test(encoding)) return undefined
  // Some servers send "deflate" without its zlib header.
  const isRaw = encoding === 'deflate' && ((bytes[0] ?? 0) & 0x0f) !== ZLIB_METHOD
  return (isRaw ? inflateRawSync : unzipSync)(bytes, { maxOutputLength })
}

/** A response whose body is decompressed and decoded only when it is asked for. */
export class BufferedResponse implements HttpResponse {
  readonly chunks: Buffer[] = []
  size = 0
  /** Why the chunks are not the whole body. */
  incomplete: string | undefined
  #body: { readonly text: string; readonly flaw: string | undefined } | undefined

  constructor(
    readonly status: number,
    private readonly headers: readonly Buffer[],
    private readonly maxBytes: number,
  ) {}

  headerLines(): string {
    return this.headers.map((part) => part.toString('latin1')).join('\n')
  }

  header(lowerCaseName: string): string | undefined {
    const { headers } = this
    for (let place = 0; place < headers.length; place += 2) {
      const name = headers[place] as Buffer
      if (name.length === lowerCaseName.length && name.toString('latin1').toLowerCase() === lowerCaseName)
        return headers[place + 1]?.toString('latin1')
    }
    return undefined
  }

  text(): string {
    this.#body ??= this.#read()
    return this.#body.text
  }

  flaw(): string | undefined {
    this.#body ??= this.#read()
    return this.#body.flaw
  }

  #read(): { text: string; flaw: string | undefined } {
    if (this.size === 0) return { text: '', flaw: this.incomplete }
    let bytes: Buffer | undefined =
      this.chunks[0]?.length === this.size ? this.chunks[0] : Buffer.concat(this.chunks, this.size)
    try {
      for (const encoding of this.header('content-encoding')?.toLowerCase().split(',').reverse() ?? []) {
        bytes = decompress(bytes, encoding.trim(), this.maxBytes)
        if (!bytes) return { text: '', flaw: 'its Content-Encoding is not gzip, deflate or br' }
      }
      return { text: decoder.decode(bytes), flaw: this.incomplete }
    } catch (error) {
      const flaw = errorCode(error) === 'ERR_BUFFER_TOO_LARGE' ? TOO_LONG : 'its compressed data is broken'
      return { text: '', flaw: this.incomplete ?? flaw }
    }
  }
}
