import { setMaxListeners } from 'node:events'
import { type Backoff, backoffMs, errorMessage, NEVER, oneAtATime, RateLimiter, sleep } from '../../sdk/kit/index.js'
import { retryAfterMs } from '../http/headers.js'
import { describeAttempt } from './handlers.js'
import type {
  HttpClient,
  HttpOperation,
  RequestBuilder,
  ResponseHandler,
  WriterRequest,
  WriterResponse,
} from './parts.js'

export interface WriterParts<Record = HttpOperation> {
  readonly builder: RequestBuilder<Record>
  readonly client: HttpClient
  readonly handler: ResponseHandler
}

export interface WriterLimits {
  /** The first send included. Default: 3. */
  readonly maxAttempts?: number | undefined
  /** Default: 1000. */
  readonly maxOutstandingWrites?: number | undefined
  /** Above the default of 1, the order is given up. */
  readonly concurrency?: number | undefined
  /** Attempts a second. */
  readonly qps?: number | undefined
  /** Default: from 200 ms to 30 s. */
  readonly retry?: Backoff | undefined
}

export type Settlement =
  | { readonly outcome: 'written' | 'passedOver' }
  | {
      readonly outcome: 'failed'
      readonly error: Error
      /** This record stopped the writer, or the writer had stopped before its turn. */
      readonly stopped: boolean
    }

export type Counts = Record<Settlement['outcome'], number>

type Callback = ((settlement: Settlement) => void) | undefined

/** Sends records in the background, and reports each one's outcome exactly once. A client error or used-up attempts stop it. */
export class AsyncHttpWriter<Record = HttpOperation> {
  readonly counts: Counts = { written: 0, passedOver: 0, failed: 0 }
  readonly #queued: Record[] = []
  readonly #callbacks: Callback[] = []
  readonly #admit = oneAtATime()
  /** Wakes the one caller that has been admitted. */
  #wake: (() => void) | undefined
  readonly #stopped = new AbortController()
  readonly #rateLimiter: RateLimiter
  #fatal: Error | undefined
  #outstanding = 0
  #sending = 0
  /** A failure that no callback has been told of. */
  #unheard: unknown

  constructor(private readonly options: WriterParts<Record> & WriterLimits) {
    this.#rateLimiter = new RateLimiter(options.qps)
    setMaxListeners(0, this.#stopped.signal)
  }

  /** Why it has stopped, if it has. */
  get fatal(): Error | undefined {
    return this.#fatal
  }

  /** Waits while `maxOutstandingWrites` records are outstanding, so 1 makes it synchronous. Throws once it has stopped. */
  write(record: Record, onSettled?: (settlement: Settlement) => void): Promise<void> {
    return this.#admit(async () => {
      this.#outstanding++
      this.#queued.push(record)
      this.#callbacks.push(onSettled)
      this.#dispatch()
      while (this.#outstanding >= (this.options.maxOutstandingWrites ?? 1000)) await this.#nextOutcome()
      if (this.fatal) throw this.fatal
    })
  }

  /** Waits for every record. Throws if it has stopped, or if a record that had no callback has failed. */
  async flush(): Promise<Counts> {
    await this.#admit(async () => {
      while (this.#outstanding > 0) await this.#nextOutcome()
    })
    const failure = this.fatal ?? this.#unheard
    this.#unheard = undefined
    if (failure) throw failure
    return { ...this.counts }
  }

  /** As `flush`, and then closes the client. */
  async close(): Promise<Counts> {
    try {
      return await this.flush()
    } finally {
      this.stop(new Error('The writer is closed.'))
      await this.options.client.close?.()
    }
  }

  /** Starts no more requests. Those under way finish, and the queued records fail. */
  stop(reason: Error): void {
    this.#abort(reason)
    this.#dispatch()
  }

  #abort(reason: Error): void {
    this.#stopped.abort(reason)
    this.#fatal = this.#stopped.signal.reason
  }

  #nextOutcome(): Promise<void> {
    return new Promise((resolve) => {
      this.#wake = resolve
    })
  }

  #dispatch(): void {
    const { builder, concurrency = 1 } = this.options
    while (this.#queued.length > 0 && (this.fatal || this.#sending < concurrency)) {
      if (this.fatal) {
        this.#finish(this.#take(this.#queued.length), { outcome: 'failed', error: this.fatal, stopped: true })
        continue
      }
      try {
        const { request, count } = builder.build(this.#queued as [Record, ...Record[]])
        if (!Number.isInteger(count) || count < 1 || count > this.#queued.length)
          throw new Error(`The builder took ${count} of ${this.#queued.length} records.`)
        this.#sending++
        void this.#send(request, this.#take(count))
      } catch (error) {
        this.#finish(this.#take(1), { outcome: 'failed', error: new Error(errorMessage(error)), stopped: false })
      }
    }
  }

  #take(count: number): Callback[] {
    // Unlike `splice`, `shift` moves none of the records that wait.
    if (count === 1) {
      this.#queued.shift()
      return [this.#callbacks.shift()]
    }
    this.#queued.splice(0, count)
    return this.#callbacks.splice(0, count)
  }

  async #send(request: WriterRequest, callbacks: readonly Callback[]): Promise<void> {
    const settlement = await this.#attempts(request).catch(
      (error): Settlement => ({ outcome: 'failed', error: new Error(errorMessage(error)), stopped: false }),
    )
    if (settlement.outcome === 'failed' && settlement.stopped) this.#abort(settlement.error)
    this.#sending--
    this.#finish(callbacks, settlement)
    this.#dispatch()
  }

  async #attempts(request: WriterRequest): Promise<Settlement> {
    const { client, handler, maxAttempts = 3, retry = { minMs: 200, maxMs: 30_000 } } = this.options
    const { signal } = this.#stopped
    for (let attempt = 1; ; attempt++) {
      for (let wait = this.#rateLimiter.take(); wait > 0 && !signal.aborted; wait = this.#rateLimiter.take())
        await sleep(Math.ceil(wait), signal)
      if (this.fatal) return { outcome: 'failed', error: this.fatal, stopped: true }
      let response: WriterResponse | string
      try {
        response = await client.send(request, NEVER)
      } catch (error) {
        response = errorMessage(error)
      }
      let statusType = 'SERVER_ERROR'
      try {
        if (typeof response !== 'string') statusType = handler.handle(response, request)
      } catch (error) {
        throw new Error(describeAttempt(request, errorMessage(error)))
      }
      if (statusType === 'OK' || statusType === 'CONTINUE')
        return { outcome: statusType === 'OK' ? 'written' : 'passedOver' }
      if (statusType !== 'SERVER_ERROR' || attempt >= maxAttempts) {
        const tries = attempt > 1 ? ` (attempt ${attempt})` : ''
        return { outcome: 'failed', error: new Error(describeAttempt(request, response) + tries), stopped: true }
      }
      const pause = typeof response === 'string' ? undefined : retryAfterMs(response.header('retry-after'))
      if (pause) this.#rateLimiter.pause(pause)
      await sleep(backoffMs(retry, attempt), signal)
    }
  }

  #finish(callbacks: readonly Callback[], settlement: Settlement): void {
    for (const callback of callbacks) {
      this.#outstanding--
      this.counts[settlement.outcome]++
      try {
        if (callback) callback(settlement)
        else if (settlement.outcome === 'failed') this.#unheard ??= settlement.error
      } catch (error) {
        this.#unheard ??= error
      }
    }
    this.#wake?.()
    this.#wake = undefined
  }
}
