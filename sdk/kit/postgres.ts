/** Connections for the cluster and the PostgreSQL plugin. The kit's entry leaves this out, so that its types don't need the driver's. */
import { type ConnectionSettings, onAbort, Session, type TextRow } from './postgres-session.js'
import { NEVER } from './waiting.js'

export { type ConnectionSettings, isStalePlan, Session, type TextRow } from './postgres-session.js'
export { serversIn, withoutSecrets } from './postgres-url.js'

const POOL_SIZE = 8

/** A connection pool, whose sessions are opened as they are needed. */
export class Sessions {
  readonly #idle: Session[] = []
  /** The callers that wait for a session, in order. A free one is handed to the first, so the others sleep on. */
  readonly #waiting = new Set<() => void>()
  #busy = 0
  #closed = false

  constructor(readonly settings: ConnectionSettings) {}

  /** `task` must leave no transaction open, unless it throws. On abort its session is cut. */
  async use<T>(task: (session: Session) => Promise<T>, signal: AbortSignal = NEVER): Promise<T> {
    signal.throwIfAborted()
    if (this.#busy < POOL_SIZE) this.#busy++
    else await this.#turn(signal)
    let session = this.#idle.pop()
    const cut = (): void => session?.destroy()
    const forget = onAbort(signal, cut)
    try {
      signal.throwIfAborted()
      while (session?.broken) session = this.#idle.pop()
      session ??= await Session.open(this.settings, signal)
      return await task(session)
    } catch (error) {
      if (session && !session.broken) await session.query('ROLLBACK').catch(cut)
      throw error
    } finally {
      forget()
      if (this.#closed) cut()
      else if (session && !session.broken) this.#idle.push(session)
      const [next] = this.#waiting
      if (next) next()
      else this.#busy--
    }
  }

  #turn(signal: AbortSignal): Promise<void> {
    return new Promise((resolve, reject) => {
      const wake = (): void => {
        this.#waiting.delete(wake)
        forget()
        resolve()
      }
      const forget = onAbort(signal, () => {
        this.#waiting.delete(wake)
        reject(signal.reason)
      })
      this.#waiting.add(wake)
    })
  }

  async rows(text: string, values: readonly unknown[] = [], signal: AbortSignal = NEVER): Promise<TextRow[]> {
    return this.use(async (session) => (await session.query(text, values)).rows, signal)
  }

  async close(): Promise<void> {
    this.#closed = true
    await Promise.all(this.#idle.splice(0).map((session) => session.close()))
  }
}

export async function withSession<T>(settings: ConnectionSettings, task: (session: Session) => Promise<T>): Promise<T> {
  const session = await Session.open(settings)
  return task(session).finally(() => session.close())
}
