import type { Socket } from 'node:net'
import type { Client, ClientConfig, FieldDef } from 'pg'
import { unavailable } from '../index.js'
import { driverError } from './driver.js'
import { errorCode, errorMessage } from './failures.js'
import { signIn } from './postgres-auth.js'
import { type Attempt, attemptsOf } from './postgres-url.js'
import { NEVER } from './waiting.js'

export interface ConnectionSettings {
  readonly url?: string | undefined
  readonly timeoutMs: number
  /** SQL for each new connection. */
  readonly setUp?: string
}

/** Every value as the server's own text: the driver's parsers lose microseconds and round numbers. */
export type TextRow = (string | null)[]

export interface TextResult {
  readonly rows: TextRow[]
  readonly rowCount: number | null
  readonly fields: readonly FieldDef[]
}

/**
 * The same on the replication connection, so that a value reads the same from snapshot and stream. The planner overrates
 * queries of the catalog, and compiling one would take far longer than running it.
 */
const SESSION = `SET TimeZone = 'UTC'; SET DateStyle = 'ISO, YMD'; SET IntervalStyle = 'iso_8601'; SET extra_float_digits = 3;
  SET bytea_output = 'hex'; SET standard_conforming_strings = on; SET row_security = off; SET lc_monetary = 'C';
  SET array_nulls = on; SET xmloption = content; SET jit = off`

/** A prepared statement takes memory in the server, in proportion to its text, for as long as its connection lasts. */
const MAX_PREPARED_CHARACTERS = 500_000

/** Calls `heard` on abort, and returns a function that stops listening. Most calls can't be aborted, and get no listener. */
export function onAbort(signal: AbortSignal, heard: () => void): () => void {
  if (signal === NEVER) return () => {}
  signal.addEventListener('abort', heard)
  return () => signal.removeEventListener('abort', heard)
}

const serverOf = ({ config: { host, port } }: Attempt): string => `${host}:${port}`
/** Tried first, or after a failover each new connection would wait for the dead primary. */
const lastServers = new WeakMap<ConnectionSettings, string>()

/** Whether a prepared statement was refused, before it did anything, because its result's types have changed. */
export const isStalePlan = (error: unknown): boolean =>
  errorCode(error) === '0A000' && (error as { routine?: string }).routine === 'RevalidateCachedQuery'

/** One connection, to a server that takes writes. */
export class Session {
  /** It has failed or been cut, and must not be used again. */
  broken = false
  timedOut = false
  /** The names of its prepared statements, by their text. */
  readonly #names = new Map<string, string>()
  #preparedCharacters = 0

  private constructor(
    readonly client: Client,
    private readonly timeoutMs: number,
  ) {
    client.on('error', () => this.destroy())
  }

  static async open(settings: ConnectionSettings, signal: AbortSignal = NEVER, replication = false): Promise<Session> {
    const { url, timeoutMs, setUp = '' } = settings
    const { Client } = await import('pg').catch((error) => {
      throw driverError('pg', error, 'npm install pg@8')
    })
    const failures = new Set<string>()
    const silent = new Set<string>()
    const isLast = (attempt: Attempt): number => Number(serverOf(attempt) === lastServers.get(settings))
    for (const attempt of attemptsOf(url).sort((a, b) => isLast(b) - isLast(a))) {
      if (silent.has(serverOf(attempt))) continue
      const own = {
        fallback_application_name: 'courier-agent',
        keepAlive: true,
        keepAliveInitialDelayMillis: timeoutMs,
      }
      const raw = {
        types: { getTypeParser: () => (text: string) => text },
        ...(replication && { replication: 'database' }),
      }
      const session = new Session(new Client({ ...own, ...attempt.config, ...raw } as ClientConfig), timeoutMs)
      try {
        await session.within(signal, () => signIn(session.client, attempt), attempt.connectTimeoutMs)
        await session.within(signal, () => session.client.query(`${SESSION}; ${setUp}`))
        if ((await session.value('SELECT pg_is_in_recovery()')) === 't') throw new Error('The server is a standby.')
        if (attempt.requiresWrites && (await session.value('SHOW transaction_read_only')) === 'on')
          throw new Error('The session is read-only.')
        lastServers.set(settings, serverOf(attempt))
        return session
      } catch (error) {
        if (session.timedOut) silent.add(serverOf(attempt))
        session.destroy()
        signal.throwIfAborted()
        failures.add(errorMessage(error))
      }
    }
    const telling = [...failures].filter((message) => failures.size === 1 || !message.includes('does not support SSL'))
    throw unavailable(`PostgreSQL can't be reached: ${telling.join('; ')}`)
  }

  get socket(): Socket {
    return (this.client as unknown as { connection: { stream: Socket } }).connection.stream
  }

  /** Cuts the connection when `signal` aborts, or when the server says nothing for too long. */
  async within<T>(signal: AbortSignal, task: () => Promise<T>, timeoutMs = this.timeoutMs): Promise<T> {
    signal.throwIfAborted()
    const cut = (): void => this.destroy()
    const timer = setTimeout(() => {
      this.timedOut = true
      cut()
    }, timeoutMs)
    const forget = onAbort(signal, cut)
    try {
      return await task()
    } catch (error) {
      throw this.timedOut
        ? unavailable(`PostgreSQL gave no response within ${timeoutMs} ms. A lock may be in the way.`)
        : error
    } finally {
      clearTimeout(timer)
      forget()
    }
  }

  async query(text: string, values: readonly unknown[] = [], signal: AbortSignal = NEVER): Promise<TextResult> {
    return this.within(signal, () => this.client.query<TextRow>({ text, values: [...values], rowMode: 'array' }))
  }

  /** For a query that comes often, and takes longer to plan than to run. Throws what `isStalePlan` knows if its columns have changed. */
  async prepared(text: string, values: readonly unknown[]): Promise<TextResult> {
    if (!this.#names.has(text) && this.#preparedCharacters < MAX_PREPARED_CHARACTERS) {
      this.#preparedCharacters += text.length
      this.#names.set(text, `courier_${this.#preparedCharacters}`)
    }
    const query = { name: this.#names.get(text), text, values: [...values], rowMode: 'array' } as const
    try {
      return await this.within(NEVER, () => this.client.query<TextRow>(query))
    } catch (error) {
      if (isStalePlan(error)) this.#names.delete(text)
      throw error
    }
  }

  /**
   * Sends the queries of `task` without waiting for each other's results. It must wait for them all, and start no COPY. The driver
   * allows no COPY in this mode, so the mode can't be set for the whole connection.
   */
  async pipelined<T>(task: () => Promise<T>): Promise<T> {
    const { client, socket } = this
    Object.assign(client, { pipeline: true })
    socket.cork()
    process.nextTick(() => socket.uncork())
    try {
      return await task()
    } finally {
      Object.assign(client, { pipeline: false })
    }
  }

  /** Several statements, with no parameters. */
  async script(text: string): Promise<void> {
    await this.within(NEVER, () => this.client.query(text))
  }

  async value(text: string, values: readonly unknown[] = []): Promise<string | null | undefined> {
    return (await this.query(text, values)).rows[0]?.[0]
  }

  destroy(): void {
    this.broken = true
    this.socket.destroy()
  }

  async close(): Promise<void> {
    if (!this.broken) await this.within(NEVER, () => this.client.end(), 1000).catch(() => {})
    this.destroy()
  }
}
