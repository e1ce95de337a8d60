import { randomUUID } from 'node:crypto'
import { setMaxListeners } from 'node:events'
import type { Logger } from '../../sdk/index.js'
import { errorMessage, Signal, sleep } from '../../sdk/kit/index.js'
import { Refusal } from '../common/refusal.js'
import type { Connections } from '../store/postgres/connections.js'

/** What a node tells the others. It all ends with the node's row, so a node that dies leaves nothing half done. */
export interface NodeState {
  readonly name: string
  readonly startedAt: string
  /** The version of users and tokens that it has read. */
  readonly access?: string | undefined
  /** The configuration that it serves. Absent while it serves none: it then accepts nothing, and gets no lane. */
  readonly config?: string | undefined
  /** That configuration is still pending, as far as this node knows. */
  readonly onTrial?: boolean
  /** The configuration that it asks all to serve, until it stores that or rolls back. */
  readonly proposes?: string | undefined
  /** A configuration that it can't serve. */
  readonly refuses?: { readonly config: string; readonly reason: string } | undefined
  /** The leases that its change needs. */
  readonly wants?: readonly string[] | undefined
}

/** The cluster as of a node's last heartbeat. */
export interface View {
  /** By id. */
  readonly nodes: Readonly<Record<string, NodeState>>
  readonly leases: Readonly<Record<string, { readonly node: string; readonly epoch: number }>>
  readonly access: string | null
  readonly config: string | null
}

/** A node uses only this share of its lease's time, which leaves the rest for aborting its writes. */
const TRUSTED = 0.8
const MAX_BEAT_MS = 500
const RETRY_MS = 100

/** One unbroken period of membership. A node's leases all end with it, and a node that has lost contact joins again in a new one. */
export class Term {
  readonly id: string = randomUUID()
  readonly #ended = new AbortController()
  readonly ended: AbortSignal = this.#ended.signal
  #until: number | undefined
  #timer: NodeJS.Timeout | undefined

  constructor() {
    setMaxListeners(0, this.ended)
  }

  get hasBegun(): boolean {
    return this.#until !== undefined
  }

  /** Asks the clock, since a process that was frozen may run before its timers do. */
  lasts(): boolean {
    if (this.#until !== undefined && performance.now() >= this.#until) this.end()
    return this.#until !== undefined && !this.ended.aborted
  }

  extend(until: number): void {
    if (this.hasBegun && !this.lasts()) return
    clearTimeout(this.#timer)
    this.#until = until
    this.#timer = setTimeout(() => this.end(), until - performance.now())
  }

  end(): void {
    clearTimeout(this.#timer)
    this.#ended.abort()
  }
}

/** Keeps a node's row alive, and its view of the cluster fresh. */
export class Membership {
  view: View = { nodes: {}, leases: {}, access: null, config: null }
  term = new Term()
  /** Why the last heartbeat failed, if it did. */
  failure: string | undefined
  readonly #closed = new AbortController()
  readonly #beaten = new Signal()
  readonly #loops: Promise<void>[] = []
  #hurry = new AbortController()
  /** How many beats have begun, and the last of them that has ended. */
  readonly #beats = { begun: 0, ended: 0 }

  constructor(
    private readonly connections: Connections,
    private readonly leaseMs: number,
    private readonly log: Logger,
    public announced: NodeState,
  ) {
    setMaxListeners(0, this.#closed.signal)
    connections.listen('nodes', () => this.#hurry.abort())
    this.#loops.push(this.#keepBeating())
  }

  /** The other nodes that serve a configuration. */
  get others(): NodeState[] {
    return Object.entries(this.view.nodes).flatMap(([id, node]) => (id !== this.term.id && node.config ? node : []))
  }

  announce(news: Partial<NodeState>): void {
    const before = this.announced
    this.announced = { ...before, ...news }
    if (JSON.stringify(before) !== JSON.stringify(this.announced)) this.#hurry.abort()
  }

  /** Returns once what was announced is stored, and the view is newer than the call. */
  async refresh(): Promise<void> {
    const next = this.#beats.begun + 1
    this.#hurry.abort()
    while (this.#beats.ended < next && !this.#closed.signal.aborted) await this.#beaten.wait(this.#closed.signal)
    this.#requireTerm(this.term)
  }

  /** Tests the condition after each heartbeat. Throws if this node falls out of the cluster meanwhile. */
  async until(condition: () => boolean | Promise<boolean>): Promise<void> {
    const { term } = this
    await this.refresh()
    for (let seen = this.view; !(await condition()); seen = this.view) {
      if (seen === this.view) await this.#beaten.wait(this.#closed.signal)
      if (!term.lasts()) this.#requireTerm(term)
    }
  }

  #requireTerm(term: Term): void {
    if (term.lasts() && this.failure === undefined) return
    throw new Refusal('CLUSTER_UNAVAILABLE', this.failure ?? 'This node had lost contact with its cluster. Try again.')
  }

  /** Runs `step` after each heartbeat, until the membership closes. */
  each(step: () => unknown): void {
    const { signal } = this.#closed
    const loop = async (): Promise<void> => {
      while (!signal.aborted) {
        const seen = this.#beats.ended
        try {
          await step()
        } catch (error) {
          if (!signal.aborted && this.failure === undefined)
            this.log.warn(`A cluster task failed, and will be retried: ${errorMessage(error)}`)
        }
        if (seen === this.#beats.ended) await this.#beaten.wait(signal)
      }
    }
    this.#loops.push(loop())
  }

  async #keepBeating(): Promise<void> {
    while (!this.#closed.signal.aborted) {
      this.#hurry = new AbortController()
      const number = ++this.#beats.begun
      const failure = await this.#beat().then(
        () => undefined,
        (error) => `The cluster's database is unavailable: ${errorMessage(error)}`,
      )
      if (failure && !this.failure) this.log.error(failure)
      if (this.failure && !failure) this.log.info("The cluster's database is back.")
      this.failure = failure
      this.#beats.ended = number
      this.#beaten.notify()
      if (failure) await sleep(RETRY_MS, this.#closed.signal)
      else await sleep(Math.min(MAX_BEAT_MS, this.leaseMs / 10), this.#hurry.signal)
    }
  }

  async #beat(): Promise<void> {
    await this.connections.connect()
    if (this.term.hasBegun && !this.term.lasts()) {
      this.log.warn("This node's lease has ended, and it has given up its lanes. It joins again.")
      this.term = new Term()
      this.announced = { ...this.announced, proposes: undefined, wants: undefined }
    }
    const { term } = this
    const sentAt = performance.now()
    const values = [term.id, !term.hasBegun, this.leaseMs, JSON.stringify(this.announced)]
    const [[view] = []] = await this.connections.call('SELECT beat($1, $2, $3, $4)', values)
    if (!view) return term.end()
    term.extend(sentAt + TRUSTED * this.leaseMs)
    this.view = JSON.parse(view)
  }

  /** Leaves the cluster, which frees this node's leases at once. */
  async close(): Promise<void> {
    this.#closed.abort()
    this.#hurry.abort()
    this.term.end()
    await Promise.all(this.#loops)
    this.term.end()
    if (this.failure !== undefined) return
    const sql = "WITH gone AS (DELETE FROM nodes WHERE id = $1) SELECT pg_notify('courier', 'nodes')"
    await this.connections
      .call(sql, [this.term.id])
      .catch((error) =>
        this.log.warn(
          `This node could not leave the cluster, so its lanes move once its leases expire: ${errorMessage(error)}`,
        ),
      )
  }
}
