import { createRequire } from 'node:module'
import { dirname, join } from 'node:path'
import { MessageChannel, type MessagePort, Worker } from 'node:worker_threads'
import { NEVER } from '../../sdk/kit/index.js'
import { type ClientSettings, clientFrom, type PooledClient } from './client.js'
import type { HttpRequest, HttpResponse } from './messages.js'
import { ReceivedResponse } from './response.js'
import { type Opening, type Order, postInLists, type Reply } from './thread-messages.js'

/** So many requests at a time go from the hub's own thread. For so few, messages would cost more than they save. */
const OWN_SHARE = 16

/** The thread keeps little for long, so a small heap for new objects costs it no time. */
const THREAD_OPTIONS = { execArgv: [], resourceLimits: { maxYoungGenerationSizeMb: 12 } }

/** One thread serves all clients of the process, for as long as any uses it. */
let thread: { readonly worker: Worker; users: number } | undefined

function joinThread(opening: Opening): () => Promise<unknown> {
  const folder = dirname(createRequire(import.meta.url).resolve('courier-agent/package.json'))
  thread ??= { worker: new Worker(join(folder, 'dist/http-thread.js'), THREAD_OPTIONS), users: 0 }
  const joined = thread
  const forget = (): void => {
    if (thread === joined) thread = undefined
  }
  // Its clients learn of its end from their ports.
  if (joined.users++ === 0) joined.worker.on('error', forget)
  joined.worker.postMessage(opening, [opening.port])
  return async () => {
    if (--joined.users > 0) return
    forget()
    await joined.worker.terminate()
  }
}

interface Waiter {
  resolve(response: HttpResponse): void
  reject(error: Error): void
}

/** A PooledClient that sends what is beyond its own share from a second thread, with that thread's own sockets. */
export class ThreadedClient {
  /** By id. An id is used again once its reply has come, which is cheaper than a Map that is forever rehashed. */
  readonly #pending: (Waiter | undefined)[] = []
  readonly #freeIds: number[] = []
  readonly #signals = new WeakMap<AbortSignal, number>([[NEVER, 0]])
  readonly #local: PooledClient
  #channel: { readonly port: MessagePort; leave(): Promise<unknown> } | undefined
  /** Set while the thread takes requests. */
  #order: ((order: Order) => void) | undefined
  #lastNumber = 0

  constructor(private readonly settings: ClientSettings) {
    this.#local = clientFrom(settings)
  }

  /** As `PooledClient.send`. After an abort it throws only once the thread has given the request up. */
  send(request: HttpRequest, signal: AbortSignal = NEVER): Promise<HttpResponse> {
    if (this.#local.busy < OWN_SHARE || signal.aborted) return this.#local.send(request, signal)
    this.#channel ??= this.#openChannel()
    const order = this.#order
    if (!order) return this.#local.send(request, signal)
    return new Promise((resolve, reject) => {
      const { origin, method, path, headers, body, once, statusOnly } = request
      const id = this.#freeIds.pop() ?? this.#pending.length
      this.#pending[id] = { resolve, reject }
      order([
        this.#signals.get(signal) ?? this.#watch(signal),
        id,
        origin,
        method,
        path,
        headers,
        body,
        once,
        statusOnly,
      ])
    })
  }

  #watch(signal: AbortSignal): number {
    const number = ++this.#lastNumber
    this.#signals.set(signal, number)
    signal.addEventListener('abort', () => this.#order?.([number]))
    return number
  }

  #openChannel(): { readonly port: MessagePort; leave(): Promise<unknown> } {
    const { port1: port, port2 } = new MessageChannel()
    port.once('message', () => {
      this.#order = postInLists(port)
    })
    port.on('message', (replies: Reply[]) => {
      for (const reply of replies) this.#finish(reply)
    })
    port.on('close', () => {
      this.#order = undefined
      for (const id of this.#pending.keys()) this.#finish([id, undefined, undefined, 'The sending thread has ended.'])
    })
    return { port, leave: joinThread({ settings: this.settings, port: port2 }) }
  }

  #finish([id, status, details, text, flaw]: Reply): void {
    const pending = this.#pending[id]
    if (!pending) return
    this.#pending[id] = undefined
    this.#freeIds.push(id)
    if (status === undefined) pending.reject(Object.assign(new Error(text), { code: details }))
    else pending.resolve(new ReceivedResponse(status, details ?? '', text ?? '', flaw))
  }

  async close(): Promise<void> {
    this.#channel?.port.close()
    await Promise.all([this.#local.close(), this.#channel?.leave()])
  }
}
