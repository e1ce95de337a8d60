import { Client, type Dispatcher } from 'undici'
import { endOfTurn, NEVER } from '../../../sdk/kit/index.js'
import { type ConnectOptions, guardedConnector } from './connector.js'

export interface HttpRequest {
  /** Scheme, host and port. Nothing in `path` can change it. */
  readonly origin: string
  readonly method: string
  /** Sent as it is, with its query. */
  readonly path: string
  /** Names and values in turn. */
  readonly headers: readonly string[]
  readonly body?: string | undefined
}

export interface HttpAnswer {
  readonly status: number
  header(lowerCaseName: string): string | undefined
  /** At most the client's `maxAnswerBytes` of it. */
  text(): string
}

export interface ClientOptions extends ConnectOptions {
  /** A deadline for the whole exchange. undici's own timeouts don't bound a dripped body. */
  readonly requestTimeoutMs: number
  readonly maxAnswerBytes?: number
}

export const MAX_ANSWER_BYTES = 64 << 10
/** Renewing connections lets a change in DNS take effect. */
const MAX_AGE_MS = 300_000
const DEAD_SOCKET = new Set(['UND_ERR_SOCKET', 'ECONNRESET', 'EPIPE'])
const decoder = new TextDecoder()

export class TimeoutError extends Error {
  readonly code = 'REQUEST_TIMEOUT'
}

export function isTimeout(error: unknown): boolean {
  return /TIMEOUT|TIMEDOUT/.test(String((error as { code?: string }).code))
}

/** An HTTP/1.1 client that follows no redirect. It keeps one connection for each request under way. */
export class HttpClient {
  readonly #idle = new Map<string, Connection[]>()
  readonly #all = new Set<Connection>()
  readonly #watched = new WeakSet<AbortSignal>([NEVER])
  #busy = 0

  constructor(private readonly options: ClientOptions) {}

  /** Throws for a transport error, a timeout or an abort. Any status is an answer. */
  async send(request: HttpRequest, signal?: AbortSignal): Promise<HttpAnswer> {
    const deadline = performance.now() + this.options.requestTimeoutMs
    const kept = this.#idle.get(request.origin)?.pop()
    if (signal) this.#watch(signal)
    try {
      return await this.#exchange(kept ?? this.#connect(request.origin), request, deadline, signal)
    } catch (error) {
      // The server closed an idle connection as the request went out.
      if (!kept?.diedOnReuse) throw error
      return this.#exchange(this.#connect(request.origin), request, deadline, signal)
    }
  }

  async #exchange(
    connection: Connection,
    request: HttpRequest,
    deadline: number,
    signal?: AbortSignal,
  ): Promise<HttpAnswer> {
    const alone = this.#busy++ === 0
    try {
      signal?.throwIfAborted()
      connection.signal = signal
      const answer = await connection.exchange(request, deadline - performance.now())
      if (!alone) await endOfTurn()
      return answer
    } finally {
      this.#busy--
      connection.signal = undefined
      if (connection.isReusable) this.#idle.get(request.origin)?.push(connection)
      else {
        this.#all.delete(connection)
        void connection.destroy()
      }
    }
  }

  #connect(origin: string): Connection {
    const connection = new Connection(origin, this.options)
    this.#all.add(connection)
    if (!this.#idle.has(origin)) this.#idle.set(origin, [])
    return connection
  }

  /** One listener for each signal, not for each request: a lane passes the same one every time. */
  #watch(signal: AbortSignal): void {
    if (this.#watched.has(signal)) return
    this.#watched.add(signal)
    signal.addEventListener('abort', () => {
      for (const connection of this.#all)
        if (connection.signal === signal) connection.fail?.(new Error('The request was given up.'))
    })
  }

  async close(): Promise<void> {
    await Promise.all([...this.#all].map((connection) => connection.destroy()))
    this.#all.clear()
    this.#idle.clear()
  }
}

class Connection {
  signal: AbortSignal | undefined
  /** Ends the exchange that is under way. */
  fail: ((error: Error) => void) | undefined
  diedOnReuse = false
  readonly #client: Client
  readonly #destroyed = new AbortController()
  readonly #bornAt = performance.now()
  #answered = 0
  #spoiled = false

  constructor(
    origin: string,
    private readonly options: ClientOptions,
  ) {
    const connect = guardedConnector(options, this.#destroyed.signal)
    this.#client = new Client(origin, { connect, headersTimeout: 0, bodyTimeout: 0 })
    this.#client.on('connect', () => {
      this.#answered = 0
    })
  }

  get isReusable(): boolean {
    return !this.#spoiled && performance.now() - this.#bornAt < MAX_AGE_MS
  }

  exchange({ method, path, headers, body }: HttpRequest, timeoutMs: number): Promise<HttpAnswer> {
    const { maxAnswerBytes = MAX_ANSWER_BYTES, requestTimeoutMs } = this.options
    return new Promise((resolve, reject) => {
      const chunks: Buffer[] = []
      let size = 0
      let status = 0
      let rawHeaders: Buffer[] = []
      const fail = (error: Error): void => {
        clearTimeout(timer)
        if (this.fail !== fail) return
        this.fail = undefined
        this.#spoiled = true
        this.diedOnReuse =
          this.#answered > 0 && status === 0 && DEAD_SOCKET.has(String((error as { code?: string }).code))
        reject(error)
      }
      const finish = (): void => {
        clearTimeout(timer)
        this.fail = undefined
        this.#answered++
        resolve({
          status,
          header: (name) => findHeader(rawHeaders, name),
          text: () => decoder.decode(Buffer.concat(chunks, Math.min(size, maxAnswerBytes))),
        })
      }
      const timer = setTimeout(
        () => fail(new TimeoutError(`No whole answer within ${requestTimeoutMs} ms.`)),
        Math.ceil(timeoutMs),
      )
      this.fail = fail
      this.#client.dispatch(
        { method: method as Dispatcher.HttpMethod, path, headers: headers as string[], body },
        {
          onConnect() {},
          onHeaders(code, raw) {
            status = code
            rawHeaders = raw
            return true
          },
          onData: (chunk) => {
            chunks.push(Buffer.from(chunk))
            size += chunk.length
            if (size <= maxAnswerBytes) return true
            this.#spoiled = true
            finish()
            return false
          },
          onComplete: finish,
          onError: fail,
        },
      )
    })
  }

  destroy(): Promise<void> {
    this.#spoiled = true
    const destroyed = this.#client.destroy()
    // Reaches a socket that is still connecting, which the client doesn't hold yet.
    this.#destroyed.abort()
    return destroyed
  }
}

function findHeader(raw: readonly Buffer[], lowerCaseName: string): string | undefined {
  const index = raw.findIndex(
    (part, place) => place % 2 === 0 && part.toString('latin1').toLowerCase() === lowerCaseName,
  )
  return index < 0 ? undefined : raw[index + 1]?.toString('latin1')
}
