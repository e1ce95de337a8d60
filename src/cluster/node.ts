import { randomUUID } from 'node:crypto'
import { hostname } from 'node:os'
import type { Cluster, Logger } from '../../sdk/index.js'
import { errorMessage, oneAtATime } from '../../sdk/kit/index.js'
import { Access } from '../access/access.js'
import { type Applied, configIdOf, readApplied } from '../applied.js'
import { Refusal } from '../refusal.js'
import type { Store } from '../state/store.js'
import { type Lease, Leases } from './leases.js'
import { Membership, type Term } from './membership.js'
import type { ClusterState } from './state.js'

/** Held for every change to the hub. No lane has this name, since theirs hold a slash. */
export const CHANGE_LEASE = 'change'
/** How long a change to users or tokens waits for a node to read it. One that is frozen reads it before it serves again. */
const SPREAD_MS = 1000
const RETRY_CONFIG_MS = 2000

export interface NodeStatus {
  /** Its host's name and its process id. */
  readonly name: string
  readonly startedAt: string
  /** It is the one that answers. */
  readonly self: boolean
  readonly lanes: number
  /** Why it accepts nothing, if it doesn't. */
  readonly trouble?: string | undefined
}

/** What a node needs of its hub to serve the configuration that another has applied. */
export interface Follower {
  /** If it throws, nothing has changed. */
  follow(applied: Applied): Promise<void>
  standDown(): Promise<void>
}

/** This process as one of a cluster's nodes: it keeps up with the others' changes, and lets its own reach them. */
export class ClusterNode {
  readonly name = `${hostname()}/${process.pid}`
  readonly membership: Membership
  readonly leases: Leases
  /** During a change, its writes fail if the node has lost the right to make it. */
  readonly store: Store
  readonly forAgents: Cluster
  readonly #changes = oneAtATime()
  #change: Lease | undefined
  #access: Access | undefined
  /** The last term in which it has been up to date. */
  #caughtUp: Term | undefined
  #retryAt = 0

  constructor(
    private readonly state: ClusterState,
    leaseMs: number,
    private readonly log: Logger,
  ) {
    const { link, store } = state
    const says = { name: this.name, startedAt: new Date().toISOString() }
    this.membership = new Membership(link, leaseMs, log, says)
    this.leases = new Leases(link, this.membership)
    this.store = { ...store, write: (entries) => (this.#change?.store ?? store).write(entries) }
    this.forAgents = {
      install: (name, format, sql) => link.install(`plugins/${name}`, format, sql),
      query: (sql, values, signal) => link.query(sql, values, signal),
      listen: (topic, heard) => link.listen(topic, heard),
      trouble: () => this.trouble(),
    }
  }

  /** The configuration that it should serve: another node's proposal, or else the stored one. */
  get #dueConfig(): string | null {
    const { view, term } = this.membership
    return (
      Object.entries(view.nodes).find(([id, { proposes }]) => proposes && id !== term.id)?.[1].proposes ?? view.config
    )
  }

  get isCurrent(): boolean {
    return this.trouble() === undefined && this.membership.says.config === this.#dueConfig
  }

  get isChanging(): boolean {
    return this.#change !== undefined
  }

  /** Why it is out of touch with the others, if it is. */
  outage(): string | undefined {
    const { failure, term } = this.membership
    return (
      failure ?? (term.lasts() ? undefined : "The cluster's database is away, or too slow to renew this node's lease.")
    )
  }

  /** Why it must accept nothing just now, if it mustn't. */
  trouble(): string | undefined {
    const { term, says, view } = this.membership
    const outage = this.outage()
    if (outage) return outage
    if (!says.config) return says.refuses?.reason ?? 'This node is starting or stopping.'
    if (this.#caughtUp !== term && says.config === this.#dueConfig && says.access === view.access) this.#caughtUp = term
    return this.#caughtUp === term ? undefined : 'This node is catching up with its cluster.'
  }

  nodes(): NodeStatus[] {
    const { view, term } = this.membership
    const all = Object.entries(view.nodes).map(([id, { name, startedAt, config, refuses }]) => ({
      name,
      startedAt,
      self: id === term.id,
      lanes: Object.entries(view.leases).filter(([lease, { node }]) => node === id && lease !== CHANGE_LEASE).length,
      trouble: id === term.id ? this.trouble() : config ? undefined : refuses?.reason,
    }))
    return all.sort((a, b) => a.startedAt.localeCompare(b.startedAt))
  }

  /** The name of the node that has this lease. */
  holderOf(lease: string): string | undefined {
    const { leases, nodes } = this.membership.view
    return nodes[leases[lease]?.node ?? '']?.name
  }

  /** Users and tokens, read again whenever any node changes them. A change returns once the others have read it. */
  async loadAccess(): Promise<Access> {
    const { membership } = this
    await membership.refresh()
    const write: Store['write'] = (entries) => this.store.write([...entries, ['version/access', randomUUID()]])
    const spread = async (): Promise<void> => {
      const giveUpAt = performance.now() + SPREAD_MS
      await this.state.link.query("SELECT pg_notify('courier', 'nodes')")
      await membership.until(
        () =>
          performance.now() > giveUpAt || membership.others.every(({ access }) => access === membership.view.access),
      )
    }
    // The change is stored, and reaches the others with their next beat if not before.
    this.#access = await Access.load({ ...this.store, write }, () => spread().catch(() => {}))
    membership.each(() => this.#readAccess())
    return this.#access
  }

  async #readAccess(): Promise<void> {
    const { access } = this.membership.view
    if (!access || access === this.membership.says.access) return
    await this.#access?.reload()
    this.membership.say({ access })
  }

  /** Runs a change while no node makes another. */
  exclusively<T>(task: () => Promise<T>): Promise<T> {
    const { membership, leases } = this
    return this.#changes(async () => {
      await membership.until(async () => {
        const holder = membership.view.leases[CHANGE_LEASE]?.node ?? membership.term.id
        this.#change = holder === membership.term.id ? await leases.take(CHANGE_LEASE) : undefined
        return this.#change !== undefined
      })
      const lease = this.#change as Lease
      try {
        await membership.refresh()
        await this.#readAccess()
        return await task()
      } finally {
        const proposed = membership.says.proposes !== undefined
        membership.say({ proposes: undefined, wants: undefined })
        // The next change must know what this node serves. Nodes that took up a proposal which was turned back must be
        // back too, before they get its lanes.
        await (proposed ? this.#untilAnswered() : membership.refresh()).catch(() => {})
        if (membership.says.config === membership.view.config) this.#caughtUp = lease.term
        this.#change = undefined
        await leases.release(lease)
      }
    })
  }

  /** During a change: has these lanes' nodes stop them and give them up, and keeps them here until the change ends. */
  async gather(names: readonly string[]): Promise<Lease[]> {
    const { membership, leases } = this
    membership.say({ wants: [...new Set([...(membership.says.wants ?? []), ...names])] })
    await membership.until(async () => {
      const isFree = (name: string): boolean =>
        [undefined, membership.term.id].includes(membership.view.leases[name]?.node)
      return (await Promise.all(names.map((name) => isFree(name) && leases.take(name)))).every(Boolean)
    })
    return names.map((name) => leases.held.get(name) as Lease)
  }

  /** During a change: returns once every node serves `applied`, so that none accepts a row under the old definitions. */
  async propose(applied: Applied): Promise<void> {
    const { membership, state } = this
    const id = configIdOf(applied)
    if (id === membership.view.config) return
    await this.store.write([['proposed', state.sealer.seal(applied)]])
    membership.say({ proposes: id })
    await this.#untilAnswered()
    const refusals = membership.others.flatMap(({ name, refuses }) =>
      refuses?.config === id ? `The node ${name} can't take the change: ${refuses.reason}` : [],
    )
    if (refusals.length > 0) throw new Refusal('CONFLICT', refusals.join('\n'))
  }

  #untilAnswered(): Promise<void> {
    const { membership } = this
    return membership.until(() => {
      const due = membership.says.proposes ?? membership.view.config
      return membership.others.every(({ config, refuses }) => config === due || refuses?.config === due)
    })
  }

  /** This node now serves the configuration of this id, or none. */
  serves(config: string | undefined): void {
    this.membership.say({ config, refuses: undefined })
  }

  get isBehind(): boolean {
    const { config, refuses } = this.membership.says
    const due = this.#dueConfig
    if (config === due) return refuses !== undefined
    const proposal = due !== this.membership.view.config
    return refuses?.config !== due || (!proposal && performance.now() > this.#retryAt)
  }

  /** Serves the configuration that is due. The hub calls it between its own changes. */
  async catchUp(follower: Follower): Promise<void> {
    if (!this.isBehind) return
    const { membership, state } = this
    if (membership.says.config === this.#dueConfig) return this.serves(membership.says.config)
    const proposal = this.#dueConfig !== membership.view.config
    const applied = await readApplied(state, proposal ? 'proposed' : 'applied')
    const config = configIdOf(applied)
    try {
      if (config !== membership.says.config) await follower.follow(applied)
      this.serves(config)
    } catch (error) {
      const reason = errorMessage(error)
      if (reason !== membership.says.refuses?.reason)
        this.log.error(`This node can't serve the cluster's configuration: ${reason}`)
      // A proposal is turned back for its sake. What is stored stands, and it must not go on under anything else.
      if (!proposal) await follower.standDown()
      this.#retryAt = proposal ? 0 : performance.now() + RETRY_CONFIG_MS
      membership.say({ refuses: { config, reason }, ...(!proposal && { config: undefined }) })
    }
  }

  /** Its lanes must have stopped. */
  async leave(): Promise<void> {
    await this.leases.sendReports().catch(() => {})
    await this.membership.close()
  }
}
