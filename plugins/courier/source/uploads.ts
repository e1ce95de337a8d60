import type { IncomingMessage } from 'node:http'
import { setTimeout } from 'node:timers/promises'
import { promisify } from 'node:util'
import { brotliDecompress, gunzip, inflate } from 'node:zlib'
import { ChurningMap } from '../../../sdk/kit/index.js'
import type { Load } from './load.js'
import { Problem } from './problem.js'
import type { SourceSettings } from './settings.js'

export type UploadLimits = Pick<
  SourceSettings,
  'maxBodyKb' | 'requestTimeoutMs' | 'minBodyBytesPerSecond' | 'maxInFlight' | 'maxInFlightMb'
>

/** One request's share of the limits. */
export interface Upload {
  readonly startedAt: number
  readonly maxBytes: number
  bytes: number
  /** Its rows are on their way to the queue. */
  bound: boolean
  /** Set while its body is arriving. */
  fail: ((problem: Problem) => void) | undefined
}

const DEFAULT_BODY_KB = 1024
const GRACE_MS = 5000
const NO_BODY = Buffer.alloc(0)
const CUT_SHORT = new Problem('BAD_BODY', 'The connection ended before the body did.')
const INFLATERS = new Map([
  ['gzip', promisify(gunzip)],
  ['x-gzip', promisify(gunzip)],
  ['deflate', promisify(inflate)],
  ['br', promisify(brotliDecompress)],
])

/** The requests under way: how many, how large and how slow they may be. */
export class Uploads {
  readonly #all = new ChurningMap<Upload, true>()

  constructor(
    public limits: UploadLimits,
    private readonly load: Load,
  ) {}

  /** Throws a Problem where the headers show that the request can't be taken. Else it must be released. */
  admit({ headers }: IncomingMessage, defaultKb = DEFAULT_BODY_KB): Upload {
    const maxBytes = (this.limits.maxBodyKb ?? defaultKb) * 1024
    if (Number(headers['content-length']) > maxBytes) throw tooLarge(maxBytes)
    if (this.load.total('requests') >= this.limits.maxInFlight)
      throw new Problem('OVERLOADED', 'Too many requests are under way ("maxInFlight").')
    const upload = { startedAt: performance.now(), maxBytes, bytes: 0, bound: false, fail: undefined }
    this.#all.set(upload, true)
    this.load.add('requests', 1)
    return upload
  }

  release(upload: Upload): void {
    this.#all.delete(upload)
    this.load.add('requests', -1)
    this.load.add('bytes', -upload.bytes)
  }

  /** Resolves when the requests that are bound by now have their responses. */
  async responded(): Promise<void> {
    const bound = this.#all.entries().filter(([upload]) => upload.bound)
    while (bound.some(([upload]) => this.#all.has(upload))) await setTimeout(1)
  }

  /** Counts bytes that the request now holds in memory, and returns a Problem if there are too many in all. */
  charge(upload: Upload, bytes: number): Problem | undefined {
    upload.bytes += bytes
    this.load.add('bytes', bytes)
    if (this.load.total('bytes') <= this.limits.maxInFlightMb * 2 ** 20) return undefined
    return new Problem('OVERLOADED', 'The requests under way hold too many bytes ("maxInFlightMb").')
  }

  /** The body's bytes as they were sent. */
  read(request: IncomingMessage, upload: Upload): Promise<Buffer> {
    return new Promise((resolve, reject) => {
      // The connection may have ended while a thread waited for the token's verdict.
      if (request.destroyed) return reject(CUT_SHORT)
      let chunks: Buffer[] = []
      const fail = (problem: Problem): void => {
        upload.fail = undefined
        chunks = []
        reject(problem)
      }
      upload.fail = fail
      request.on('data', (chunk: Buffer) => {
        if (!upload.fail) return
        const problem =
          upload.bytes + chunk.length > upload.maxBytes ? tooLarge(upload.maxBytes) : this.charge(upload, chunk.length)
        if (problem) return fail(problem)
        // A body sent a byte at a time must not cost an object for each.
        if (chunks.push(chunk) % 1024 === 0) chunks.push(Buffer.concat(chunks.splice(-1023)))
      })
      request.on('end', () => {
        upload.fail = undefined
        resolve(chunks.length > 1 ? Buffer.concat(chunks) : (chunks[0] ?? NO_BODY))
        chunks = []
      })
      request.on('error', () => fail(CUT_SHORT))
    })
  }

  async inflate(body: Buffer, contentEncoding: string, upload: Upload): Promise<Buffer> {
    const encoding = contentEncoding.trim().toLowerCase()
    if (encoding === 'identity') return body
    const inflater = INFLATERS.get(encoding)
    if (!inflater) throw new Problem('UNSUPPORTED_MEDIA_TYPE', 'Content-Encoding must be gzip, deflate or br.')
    // Charged beforehand, or a thousand small bombs would all inflate at once.
    const maxOutputLength = upload.maxBytes
    const reserved = encoding === 'br' ? maxOutputLength : Math.min(maxOutputLength, body.length * 1032)
    const problem = this.charge(upload, reserved)
    if (problem) throw problem
    const inflated = await inflater(body, { maxOutputLength }).catch((error: NodeJS.ErrnoException) => {
      throw error.code === 'ERR_BUFFER_TOO_LARGE'
        ? tooLarge(upload.maxBytes)
        : new Problem('BAD_BODY', `The body is not valid ${encoding}.`)
    })
    this.charge(upload, inflated.length - reserved)
    return inflated
  }

  /** Fails the bodies that are too slow. One sweep costs less than a timer for each request. */
  sweep(): void {
    const { requestTimeoutMs, minBodyBytesPerSecond } = this.limits
    const now = performance.now()
    for (const [{ startedAt, bytes, fail }] of this.#all.entries()) {
      const elapsed = now - startedAt
      if (elapsed > requestTimeoutMs)
        fail?.(new Problem('REQUEST_TIMEOUT', `The body took over ${requestTimeoutMs} ms ("requestTimeoutMs").`))
      else if (elapsed > GRACE_MS && bytes < (minBodyBytesPerSecond * elapsed) / 1000) {
        fail?.(
          new Problem(
            'REQUEST_TIMEOUT',
            `The body came at under ${minBodyBytesPerSecond} bytes a second ("minBodyBytesPerSecond").`,
          ),
        )
      }
    }
  }
}

const tooLarge = (maxBytes: number): Problem =>
  new Problem('BODY_TOO_LARGE', `A body may hold ${maxBytes / 1024} KiB ("maxBodyKb").`)
