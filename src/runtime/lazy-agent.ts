import type { Agent, Host } from '../../sdk/index.js'
import { errorMessage } from '../../sdk/kit/index.js'
import type { AgentHost } from './agent-hosts.js'

/** Opens an agent when it is first needed, and again after each failure, so one that is down stops no other. */
export class LazyAgent<A extends Agent> {
  /** The agent, once it is open. */
  current: A | undefined
  /** Why the last try to open it failed, until one succeeds. */
  failure: string | undefined
  #opening: Promise<A> | undefined
  #host: AgentHost | undefined

  constructor(
    private readonly createHost: () => AgentHost,
    private readonly open: (host: Host) => Promise<A>,
  ) {}

  get(): Promise<A> {
    this.#opening ??= this.#open().catch((error) => {
      this.#opening = undefined
      this.failure = errorMessage(error)
      this.#host?.release()
      throw error
    })
    return this.#opening
  }

  async #open(): Promise<A> {
    this.#host = this.createHost()
    this.current = await this.open(this.#host)
    this.failure = undefined
    return this.current
  }

  /** Never throws. The next `get` opens the agent anew. */
  async close(): Promise<void> {
    const agent = await this.#opening?.catch(() => undefined)
    this.#opening = undefined
    this.current = undefined
    try {
      await agent?.close()
    } catch (error) {
      this.#host?.log.warn(`The agent could not be closed: ${errorMessage(error)}`)
    }
    this.#host?.release()
  }

  /** Closes the agent after it has removed what it installed. Returns why that failed, if it did: the agent has left anyway. */
  async destroy(): Promise<string | undefined> {
    try {
      await (await this.get()).destroy?.()
      return undefined
    } catch (error) {
      return errorMessage(error)
    } finally {
      await this.close()
    }
  }
}
