import type { Connections } from '../store/postgres/connections.js'
import { ClusterDatabase } from '../store/postgres/database.js'
import { type Store, storeOn } from '../store/store.js'
import type { Membership, Term } from './membership.js'

/** One node's right to run a lane, or to change the hub. */
export class Lease {
  /** Its writes fail once the lease has ended. */
  readonly store: Store
  /** It is being given up, so nothing new may start under it. */
  ending = false
  /** Stops what runs under it, before it is given up. */
  vacate: (() => Promise<void>) | undefined
  /** Returns the status of what runs under it, for the other nodes to show. */
  report: (() => unknown) | undefined
  readonly database: ClusterDatabase

  constructor(
    readonly name: string,
    readonly epoch: number,
    readonly term: Term,
    connections: Connections,
  ) {
    this.database = new ClusterDatabase(connections, 'store', { name, epoch })
    this.store = storeOn(this.database)
  }

  get isUsable(): boolean {
    return !this.ending && this.term.lasts()
  }
}

/** The table of reports is unlogged, so a promoted standby has none until they are sent again. */
const RESEND_MS = 5000

/** The leases that this node holds. */
export class Leases {
  readonly held = new Map<string, Lease>()
  /** Each lease is taken or released by one call at a time. */
  readonly #moving = new Map<string, Promise<unknown>>()
  readonly #reported = new WeakMap<Lease, { readonly text: string; readonly at: number }>()

  constructor(
    private readonly connections: Connections,
    private readonly membership: Membership,
  ) {}

  isMoving(name: string): boolean {
    return this.#moving.has(name)
  }

  /** Undefined while another node has it. */
  async take(name: string): Promise<Lease | undefined> {
    for (let moving = this.#moving.get(name); moving; moving = this.#moving.get(name)) await moving.catch(() => {})
    const known = this.held.get(name)
    if (known) return known.isUsable ? known : this.release(known).then(() => this.take(name))
    const { term } = this.membership
    return this.#move(name, async () => {
      const [[epoch] = []] = await this.connections.query('SELECT take_lease($1, $2)', [name, term.id])
      if (epoch) this.held.set(name, new Lease(name, Number(epoch), term, this.connections))
      return this.held.get(name)
    })
  }

  /** Never throws. What the database couldn't be told is put right by `releaseStrays`, or ends with the term. */
  async release(lease: Lease): Promise<void> {
    if (lease.ending) return
    lease.ending = true
    await this.#move(lease.name, async () => {
      await lease.vacate?.()
      await lease.database.idle()
      this.held.delete(lease.name)
      if (!lease.term.lasts()) return
      await this.#report([lease])
      await this.#free(lease.name, lease.epoch)
    }).catch(() => {})
  }

  /** Frees the leases that the database gives to this node though it doesn't hold them, as when a response was lost. */
  async releaseStrays(): Promise<void> {
    const { view, term } = this.membership
    for (const [name, { node, epoch }] of Object.entries(view.leases)) {
      if (node === term.id && !this.held.has(name) && !this.isMoving(name)) await this.#free(name, epoch)
    }
  }

  async #free(name: string, epoch: number): Promise<void> {
    await this.connections.query(
      `WITH freed AS (UPDATE leases SET node = NULL WHERE name = $1 AND epoch = $2 AND node IS NOT NULL RETURNING 1)
        SELECT pg_notify('courier', 'nodes') FROM freed`,
      [name, epoch],
    )
  }

  #move<T>(name: string, task: () => Promise<T>): Promise<T> {
    const moving = task().finally(() => this.#moving.delete(name))
    this.#moving.set(name, moving)
    return moving
  }

  /** Stores the reports that have changed. */
  sendReports(): Promise<void> {
    return this.#report([...this.held.values()].filter(({ isUsable }) => isUsable))
  }

  async #report(leases: readonly Lease[]): Promise<void> {
    const at = performance.now()
    const due = leases.flatMap((lease) => {
      const text = JSON.stringify(lease.report?.())
      const last = this.#reported.get(lease)
      return text === undefined || (last?.text === text && at - last.at < RESEND_MS) ? [] : { lease, text }
    })
    if (due.length === 0) return
    await this.connections.query(
      `INSERT INTO reports AS old SELECT * FROM unnest($1::text[], $2::bigint[], $3::text[]) ORDER BY 1
        ON CONFLICT (lease) DO UPDATE SET epoch = excluded.epoch, report = excluded.report WHERE old.epoch <= excluded.epoch`,
      [due.map(({ lease }) => lease.name), due.map(({ lease }) => lease.epoch), due.map(({ text }) => text)],
    )
    for (const { lease, text } of due) this.#reported.set(lease, { text, at })
  }

  /** The last report under this lease, by whichever node. */
  async reportOf<T>(name: string): Promise<T | undefined> {
    const [[text] = []] = await this.connections.query('SELECT report FROM reports WHERE lease = $1', [name])
    return text ? JSON.parse(text) : undefined
  }

  /** Removes the reports of lanes that are gone, so that a later lane of the same name starts afresh. */
  async keepReports(kept: readonly string[]): Promise<void> {
    await this.connections.query('DELETE FROM reports WHERE lease <> ALL ($1)', [kept])
  }
}
