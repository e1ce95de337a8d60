import { randomBytes } from 'node:crypto'
import { createRequire } from 'node:module'
import type { Server } from 'node:net'
import { dirname, join } from 'node:path'
import type { SecureContextOptions } from 'node:tls'
import { Worker } from 'node:worker_threads'
import { type Host, invalid } from '../../../../sdk/index.js'
import { backoffMs, errorMessage, sleep, within } from '../../../../sdk/kit/index.js'
import { Load } from '../load.js'
import type { Reports } from '../outcomes.js'
import type { Serving } from '../server.js'
import type { Definitions, Writer } from '../writer.js'
import { Calls } from './calls.js'
import type { ThreadData, ThreadDefinitions, ThreadSide } from './messages.js'
import { copySocket, type SocketHandle } from './socket.js'

/** A thread that is busy with one large request must not hold up a scrape, or a shutdown past its deadline. */
const [FLUSH_MS, CUT_MS] = [2000, 5000]
const RETRY = { minMs: 100, maxMs: 10_000 }

interface Thread {
  readonly worker: Worker
  readonly calls: Calls<ThreadSide>
  readonly listening: Promise<void>
  /** Resolves with the reason. */
  readonly ended: Promise<string>
  isListening: boolean
}

export interface PoolContext {
  readonly host: Pick<Host, 'log' | 'cluster'>
  readonly writer: Writer
  readonly reports: Reports
}

const refusal = (why: string): Error =>
  invalid(`Listener threads can't be started: ${why}. Remove "serverThreads" and "acceptors" to serve on one thread.`)

/** The threads of one listener. The hub's thread holds the socket open, so connections wait while a thread is replaced. */
export class ThreadPool implements Serving {
  readonly #threads = new Set<Thread>()
  readonly #closed = new AbortController()
  readonly #cells: Float64Array
  #definitions: ThreadDefinitions
  #failure = 'they are starting'

  private constructor(
    private readonly context: PoolContext,
    private readonly socket: SocketHandle,
    count: number,
    definitions: ThreadDefinitions,
  ) {
    this.#cells = Load.cellsFor(count)
    this.#definitions = definitions
  }

  /** Takes the socket of a server that has only just begun to listen, and closes that server before it accepts anything. */
  static async start(
    context: PoolContext,
    bound: Server,
    count: number,
    ...defined: Parameters<Serving['redefine']>
  ): Promise<ThreadPool> {
    const fd = (bound as { _handle?: Partial<SocketHandle> })._handle?.fd ?? -1
    const copying = fd < 0 ? undefined : copySocket(fd)
    bound.close()
    if (!copying) throw refusal('Node shares no socket between threads on Windows, or in a worker of node:cluster')
    const socket = await copying.catch((error) => Promise.reject(refusal(errorMessage(error))))
    const pool = new ThreadPool(context, socket, count, plain(...defined))
    try {
      const threads = Array.from({ length: count }, (_, place) => pool.#spawn(place))
      await Promise.all(threads.map(({ listening }) => listening))
      for (const [place, thread] of threads.entries()) void pool.#keepAlive(thread, place)
      return pool
    } catch (error) {
      await pool.close(AbortSignal.abort())
      throw refusal(errorMessage(error))
    }
  }

  /** How many threads take connections. */
  get size(): number {
    return [...this.#threads].filter(({ isListening }) => isListening).length
  }

  trouble(): string | undefined {
    return this.size > 0 ? undefined : `No listener thread is running: ${this.#failure}`
  }

  #spawn(place: number): Thread {
    const { host, writer, reports } = this.context
    const folder = dirname(createRequire(import.meta.url).resolve('courier-agent/package.json'))
    const [definitions, cells] = [this.#definitions, this.#cells]
    const workerData: ThreadData = { definitions, cells, place, isClustered: host.cluster !== undefined }
    const worker = new Worker(join(folder, 'dist/listener-thread.js'), { workerData, execArgv: [] })
    const calls = new Calls<ThreadSide>(worker, [writer, reports])
    let reason = 'it was stopped'
    worker.on('error', (error) => {
      reason = errorMessage(error)
    })
    const ended = new Promise<string>((resolve) =>
      worker.once('exit', () => {
        this.#threads.delete(thread)
        new Load(cells, place).clear()
        calls.end(new Error(reason))
        resolve(reason)
      }),
    )
    const listening = calls.call('listen', this.socket.fd).then(() => {
      thread.isListening = true
    })
    const thread: Thread = { worker, calls, listening, ended, isListening: false }
    this.#threads.add(thread)
    return thread
  }

  /** A thread's connections end with it. It sent no 202 before the writer's commit, so none is lost. */
  async #keepAlive(first: Thread, place: number): Promise<void> {
    const { signal } = this.#closed
    for (let [thread, failures]: [Thread | undefined, number] = [first, 0]; !signal.aborted; thread = undefined) {
      try {
        thread ??= this.#spawn(place)
        await thread.listening
        failures = 0
        this.#failure = await thread.ended
      } catch (error) {
        this.#failure = errorMessage(error)
        await thread?.worker.terminate()
        await sleep(backoffMs(RETRY, ++failures), signal)
      }
      if (!signal.aborted) this.context.host.log.error(`A listener thread has ended, and is replaced: ${this.#failure}`)
    }
  }

  /** Returns once the threads have reported all their responses so far. */
  async flush(): Promise<void> {
    const flushed = Promise.allSettled([...this.#threads].map(({ calls }) => calls.call('flush')))
    await within(FLUSH_MS, flushed, 'A listener thread is busy.').catch(() => {})
  }

  async redefine(...defined: Parameters<Serving['redefine']>): Promise<void> {
    const definitions = plain(...defined)
    this.#definitions = definitions
    // A thread that can't take them must not go on with the old ones. Its replacement starts with the new.
    const tell = ({ calls, worker }: Thread): Promise<unknown> =>
      calls.call('redefine', definitions).catch(() => worker.terminate())
    await Promise.all([...this.#threads].map(tell))
  }

  async close(deadline: AbortSignal): Promise<void> {
    if (this.#closed.signal.aborted) return
    this.#closed.abort()
    const threads = [...this.#threads]
    await Promise.allSettled(threads.map(({ listening }) => listening))
    await new Promise<void>((closed) => this.socket.close(closed))
    const terminate = (): Promise<unknown> => Promise.all(threads.map(({ worker }) => worker.terminate()))
    let timer: NodeJS.Timeout | undefined
    const cut = (): void => {
      for (const { calls } of threads) calls.report('cut')
      timer = setTimeout(terminate, CUT_MS)
    }
    if (deadline.aborted) cut()
    else deadline.addEventListener('abort', cut)
    await Promise.allSettled(threads.map(({ calls }) => calls.call('close')))
    deadline.removeEventListener('abort', cut)
    clearTimeout(timer)
    await terminate()
  }
}

function plain({ router, ...rest }: Definitions, identity: SecureContextOptions | undefined): ThreadDefinitions {
  // With one key for all threads, a client can resume its TLS session on any of them.
  return { ...rest, served: router.served, identity: identity && { ...identity, ticketKeys: randomBytes(48) } }
}
