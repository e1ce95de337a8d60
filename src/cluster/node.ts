import { randomUUID } from 'node:crypto'
import { hostname } from 'node:os'
import type { Cluster, Logger } from '../../sdk/index.js'
import { oneAtATime } from '../../sdk/kit/index.js'
import type { Session, TextRow } from '../../sdk/kit/postgres.js'
import { Access } from '../access/access.js'
import { Refusal } from '../common/refusal.js'
import { type Applied, configIdOf } from '../config/applied.js'
import type { ClusterState } from '../store/postgres/state.js'
import type { Store } from '../store/store.js'
import { type Lease, Leases } from './leases.js'
import { Membership, type Term } from './membership.js'

/** Held for every change to the hub. No lane has this name, since theirs hold a slash. */
export const CHANGE_LEASE = 'change'

const LAPSED = "The cluster's database is unavailable, or too slow to renew this node's lease."
const CATCHING_UP = 'This node is catching up with its cluster.'

export interface NodeStatus {
  /** Its host's name and its process id. */
  readonly name: string
  readonly startedAt: string
  /** It is the node that serves this request. */
  readonly self: boolean
  readonly lanes: number
  /** Why it can't accept rows. Absent while it can. */
  readonly trouble?: string | undefined
}

/** This process as one of a cluster's nodes: how it stands with the others, and how its changes reach them. */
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
  /** The last terms in which it has had the newest tokens, and the newest configuration. */
  readonly #caughtUp: { access?: Term; config?: Term } = {}

  constructor(
    private readonly state: ClusterState,
    leaseMs: number,
    log: Logger,
  ) {
    const { connections, store } = state
    const says = { name: this.name, startedAt: new Date().toISOString() }
    this.membership = new Membership(connections, leaseMs, log, says)
    this.leases = new Leases(connections, this.membership)
    this.store = { ...store, write: (entries) => (this.#change?.store ?? store).write(entries) }
    this.forAgents = {
      install: (name, format, sql) => connections.install(`plugins/${name}`, format, sql),
      query: (sql, values, signal) => {
        const { term } = this.membership
        // What an agent decided before the node fell out of the cluster must not reach the database after.
        const run = async (session: Session): Promise<TextRow[]> =>
          term.lasts() ? (await session.query(sql, values)).rows : Promise.reject(new Error(this.outage() ?? LAPSED))
        return connections.sessions.use(run, signal)
      },
      listen: (topic, heard) => connections.listen(topic, heard),
      trouble: () => this.unavailableReason(),
    }
  }

  /** The configuration that it should serve: another node's proposal, or else the stored one. */
  get dueConfig(): string | null {
    const { view, term } = this.membership
    return (
      Object.entries(view.nodes).find(([id, { proposes }]) => proposes && id !== term.id)?.[1].proposes ?? view.config
    )
  }

  get isCurrent(): boolean {
    return this.unavailableReason() === undefined && this.membership.announced.config === this.dueConfig
  }

  get isChanging(): boolean {
    return this.#change !== undefined
  }

  /** Why this node's users and tokens may be out of date, or undefined if they are current. */
  outage(): string | undefined {
    const { failure, term } = this.membership
    if (failure || !term.lasts()) return failure ?? LAPSED
    return this.#caughtUp.access === term ? undefined : CATCHING_UP
  }

  /** Why this node must refuse requests just now, or undefined if it can serve them. */
  unavailableReason(): string | undefined {
    const { term, announced } = this.membership
    const outage = this.outage()
    if (outage) return outage
    if (!announced.config) return announced.refuses?.reason ?? 'This node is starting or stopping.'
    if (this.#caughtUp.config !== term && announced.config === this.dueConfig) this.#caughtUp.config = term
    return this.#caughtUp.config === term ? undefined : CATCHING_UP
  }

  nodes(): NodeStatus[] {
    const { view, term } = this.membership
    const all = Object.entries(view.nodes).map(
      ([id, { name, startedAt, config, refuses }]): NodeStatus => ({
        name,
        startedAt,
        self: id === term.id,
        lanes: Object.entries(view.leases).filter(([lease, { node }]) => node === id && lease !== CHANGE_LEASE).length,
        trouble: id === term.id ? this.unavailableReason() : config ? undefined : refuses?.reason,
      }),
    )
    return all.sort((a, b) => a.startedAt.localeCompare(b.startedAt))
  }

  /** The name of the node that has this lease. */
  holderOf(lease: string): string | undefined {
    const { leases, nodes } = this.membership.view
    return nodes[leases[lease]?.node ?? '']?.name
  }

  /** Users and tokens, read again whenever any node changes them. A change returns once each node has read it, or lost its lease. */
  async loadAccess(): Promise<Access> {
    const { membership } = this
    await membership.refresh()
    const write: Store['write'] = (entries) => this.store.write([...entries, ['version/access', randomUUID()]])
    const spread = async (): Promise<void> => {
      await this.state.connections.query("SELECT pg_notify('courier', 'nodes')")
      await membership.until(() =>
        Object.values(membership.view.nodes).every(({ access }) => access === membership.view.access),
      )
    }
    // The change is stored, and reaches the others with their next heartbeat if not before.
    let following = false
    this.#access = await Access.load({ ...this.store, write }, async () =>
      following ? spread().catch(() => {}) : undefined,
    )
    membership.each(() => this.#readAccess())
    following = true
    return this.#access
  }

  async #readAccess(): Promise<void> {
    const { view, term, announced } = this.membership
    if (!term.lasts()) return
    if (view.access && view.access !== announced.access) {
      await this.#access?.reload()
      this.membership.announce({ access: view.access })
    }
    this.#caughtUp.access = term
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
        const proposed = membership.announced.proposes !== undefined
        membership.announce({ proposes: undefined, wants: undefined })
        // The next change must know what this node serves. Nodes that took up a proposal which was rolled back must be
        // back too, before they get its lanes.
        await (proposed ? this.#untilAcknowledged() : membership.refresh()).catch(() => {})
        if (membership.announced.config === membership.view.config) this.#caughtUp.config = lease.term
        this.#change = undefined
        await leases.release(lease)
      }
    })
  }

  /** During a change: has these lanes' nodes stop them and give them up, and keeps them here until the change ends. */
  async gather(names: readonly string[]): Promise<Lease[]> {
    const { membership, leases } = this
    membership.announce({ wants: [...new Set([...(membership.announced.wants ?? []), ...names])] })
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
    membership.announce({ proposes: id })
    await this.#untilAcknowledged()
    const refusals = membership.others.flatMap(({ name, refuses }) =>
      refuses?.config === id ? `The node ${name} can't take the change: ${refuses.reason}` : [],
    )
    if (refusals.length > 0) throw new Refusal('CONFLICT', refusals.join('\n'))
  }

  #untilAcknowledged(): Promise<void> {
    const { membership } = this
    return membership.until(() => {
      const { proposes } = membership.announced
      const due = proposes ?? membership.view.config
      return membership.others.every(
        ({ config, onTrial, refuses }) => (config === due && (proposes || !onTrial)) || refuses?.config === due,
      )
    })
  }

  /** This node now serves the configuration of this id, or none. */
  serves(config: string | undefined, onTrial = false): void {
    this.membership.announce({ config, onTrial, refuses: undefined })
  }

  /** Its lanes must have stopped. */
  async leave(): Promise<void> {
    await this.leases.sendReports().catch(() => {})
    await this.membership.close()
  }
}
