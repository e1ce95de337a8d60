import type { Database, Host, SourceNote } from '../../../../sdk/index.js'
import { errorMessage, oneAtATime } from '../../../../sdk/kit/index.js'
import type { Problem } from '../problem.js'

const FORMAT = 1
const KEY = 'refusals'
const SAVE_MS = 1000
const SHOWN_MS = 7 * 86_400_000
const MAX_DIGESTS = 100
/** Stands for bodies whose digests are not kept. Only a person can say that those are dealt with. */
const UNKNOWN_BODY = '?'

/** One collection's refusals: either those whose signature was right, or the others. */
interface Entry {
  readonly collection: string
  readonly verified: boolean
  readonly count: number
  readonly at: number
  readonly reason: string
  /** The digests of the bodies that have not been accepted since. */
  readonly missing: readonly string[]
  /** No signature has been right since. */
  readonly failing: boolean
}

type Entries = readonly Entry[]

/**
 * The signed requests that were refused, for `status`. Their sender may never try again, so they outlast a restart. Most changes are
 * saved together once a second, so that a flood costs one write. In a cluster, counts that two nodes save at once may be low.
 */
export class Refusals {
  #entries: Entries = []
  #changes: ((entries: Entries) => Entries)[] = []
  readonly #mutex = oneAtATime()
  #timer: NodeJS.Timeout | undefined

  private constructor(
    private readonly database: Database,
    private readonly host: Pick<Host, 'log' | 'masks' | 'cluster'>,
  ) {}

  static async open(host: Host): Promise<Refusals> {
    const refusals = new Refusals(await host.database('refusals', FORMAT), host)
    await refusals.#sync()
    return refusals
  }

  /** `digest` is the body's, if its signature was right. */
  refused(collection: string, problem: Problem, digest: string | undefined): void {
    const { status, code } = problem
    const why = problem.summary(this.host.masks)
    const body = digest ?? (status === 413 ? UNKNOWN_BODY : undefined)
    const [verified, at] = [digest !== undefined, Date.now()]
    const isFirst =
      verified && !this.#entries.some((entry) => entry.collection === collection && entry.missing.length > 0)
    this.#change((entries) => {
      const old = entries.find((entry) => entry.collection === collection && entry.verified === verified)
      const missing = new Set(old?.missing)
      if (body && !missing.has(body)) missing.add(missing.size < MAX_DIGESTS ? body : UNKNOWN_BODY)
      const count = (old?.count ?? 0) + 1
      const entry = {
        collection,
        verified,
        count,
        at,
        reason: `${status} ${code}: ${why}`,
        missing: [...missing],
        failing: !verified,
      }
      return [...entries.filter((other) => other !== old), entry]
    })
    // A crash must not hide that a real sender was refused.
    if (isFirst) void this.#sync()
  }

  accepted(collection: string, digest: string): void {
    const isResolved = (entry: Entry): boolean =>
      entry.collection === collection && (entry.failing || entry.missing.includes(digest))
    const resolve = (entries: Entries): Entries =>
      entries.map((entry) =>
        isResolved(entry)
          ? { ...entry, failing: false, missing: entry.missing.filter((each) => each !== digest) }
          : entry,
      )
    // Another node may have refused it.
    const wasMissing = this.#entries.some((entry) => entry.collection === collection && entry.missing.includes(digest))
    if (this.host.cluster || this.#entries.some(isResolved)) this.#change(resolve)
    // This body won't come again, so after a crash nothing else would end the alarm.
    if (wasMissing) void this.#sync()
  }

  /** They stay listed, but no longer need attention. */
  dismiss(): void {
    this.#change((entries) => entries.map((entry) => ({ ...entry, failing: false, missing: [] })))
  }

  async notes(collections: readonly string[]): Promise<SourceNote[]> {
    await this.#sync()
    return this.#entries
      .filter(({ collection }) => collections.includes(collection))
      .flatMap(({ collection, verified, count, at, reason, missing, failing }) => {
        const needsAttention = failing || missing.length > 0
        if (!needsAttention && Date.now() - at > SHOWN_MS) return []
        const time = new Date(at).toISOString()
        const what = `${count} signed request${count === 1 ? ' was' : 's were'} refused${verified ? '' : ' with no verified signature'}`
        const advice = needsAttention ? ' Have the sender deliver again, or dismiss this: courier reload' : ''
        return {
          about: collection,
          at: time,
          text: `${what}, the last at ${time} with ${reason}${advice}`,
          needsAttention,
        }
      })
  }

  #change(change: (entries: Entries) => Entries): void {
    this.#entries = change(this.#entries)
    this.#changes.push(change)
    this.#timer ??= setTimeout(() => void this.#sync(), SAVE_MS)
  }

  /** Applies this node's changes to what is stored. After an error, `status` goes on showing what is in memory. */
  #sync(): Promise<void> {
    clearTimeout(this.#timer)
    this.#timer = undefined
    const apply = (entries: Entries, changes = this.#changes): Entries =>
      changes.reduce((all, change) => change(all), entries)
    return this.#mutex(async () => {
      const changes = this.#changes.splice(0)
      try {
        const before = Buffer.from((await this.database.get(KEY)) ?? Buffer.from('[]')).toString()
        const entries = apply(JSON.parse(before), changes)
        if (JSON.stringify(entries) !== before) await this.database.write([[KEY, Buffer.from(JSON.stringify(entries))]])
        this.#entries = apply(entries)
      } catch (error) {
        const known = this.#entries
        this.#changes = [() => known]
        this.host.log.debug(`The refused requests can't be saved: ${errorMessage(error)}`)
      }
    })
  }

  async close(): Promise<void> {
    await (this.#changes.length > 0 ? this.#sync() : this.#mutex(async () => {}))
  }
}
