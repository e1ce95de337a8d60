import { randomUUID } from 'node:crypto'
import { errorKind, type Source } from '../../sdk/index.js'
import { errorMessage, sleep } from '../../sdk/kit/index.js'
import { Refusal } from '../common/refusal.js'
import type { EntitySpec } from '../config/setup.js'
import type { ParkedEntry, Parking } from '../delivery/parking.js'
import type { FailingJob } from '../delivery/scheduler.js'
import type { ResendRequest } from './checkpoints.js'
import { sentence } from './divergence.js'
import { entitiesOf } from './entity-views.js'
import type { Lane } from './lane.js'
import { checkResend, parseSince, refuseUnstarted, replayedWith } from './send-again.js'
import type { TargetLanes } from './target-lanes.js'
import { targetStatus } from './target-status.js'

/** Taking a start position may wait for a database's open transactions, and no other change to the hub can be made meanwhile. */
const START_POSITION_MS = 60_000
const RETRY_MS = 10_000

/** What a person can do to a target's lanes. Each such step but `verify` stops the lanes first. */
export class TargetControl {
  private constructor(
    private readonly target: TargetLanes,
    /** The lanes that were failing on other nodes. */
    private readonly failedElsewhere: readonly string[],
  ) {}

  /** During a change. In a cluster the lanes come to this node for it, and spread out again afterwards. */
  static async of(target: TargetLanes): Promise<TargetControl> {
    const { cluster } = target.options
    if (!cluster) return new TargetControl(target, [])
    const { entities } = await targetStatus(target)
    const failed = entities.flatMap(({ lane, state }) => (state === 'error' && !target.lane(lane) ? lane : []))
    const { placements } = target
    const leases = await cluster.gather(placements.map(({ name }) => name))
    await Promise.all(leases.map((lease, index) => placements[index]?.start(lease)))
    return new TargetControl(target, failed)
  }

  setPaused(paused: boolean): Promise<void> {
    return this.#whileStopped(this.target.lanes, async () => {
      await this.target.options.store.write([[this.target.pausedKey, paused || null]])
      this.target.paused = paused
    })
  }

  /** Copies all entities again, or those with this source or target table. Returns how many. */
  async resync(table: string | undefined, prunes: boolean): Promise<number> {
    const chosen = this.#entitiesOf(table)
    if (prunes) await this.#refuseUncomparable()
    const source = await this.target.pipeline.source.agent.get()
    if (!source.snapshot) return this.#refetch(source, chosen)
    const lanes = this.target.lanes.filter((lane) => chosen.some((entity) => entity.lane === lane.options.name))
    await this.#whileStopped(lanes, async () => {
      for (const lane of lanes)
        await lane.recopy(
          chosen.map(({ id }) => id),
          AbortSignal.timeout(START_POSITION_MS),
        )
    })
    return chosen.length
  }

  /** Has chosen rows of a database sent again, in order with the stream. `resendProgress` takes the id. */
  async resend(
    table: string | undefined,
    choice: Pick<ResendRequest, 'key' | 'where'>,
  ): Promise<{ entities: number; id: string }> {
    const chosen = this.#entitiesOf(table)
    await checkResend(this.target, chosen, choice)
    const id = randomUUID()
    for (const lane of this.target.lanes)
      await lane.resend(
        chosen.map((entity) => entity.id),
        { id, ...choice },
      )
    return { entities: chosen.length, id }
  }

  /** Sends all that the source has accepted since a time again, in order. Returns the source tables that are replayed. */
  async replaySince(table: string | undefined, since: string): Promise<{ entities: number; tables: string[] }> {
    const { pipeline, lanes } = this.target
    const [chosen, time, source] = [this.#entitiesOf(table), parseSince(since), await pipeline.source.agent.get()]
    const refuse = (reason: string): never => {
      throw new Refusal('CONFLICT', `The source of "${pipeline.name}" can't replay that. ${reason}`)
    }
    if (!source.rewind)
      refuse(`It keeps no delivered changes.${source.snapshot ? ' To send rows again, use --key or --where.' : ''}`)
    await this.#failuresKnown()
    const replays = lanes
      .map((lane) => ({ lane, entities: replayedWith(this.target, lane, chosen) }))
      .filter(({ entities }) => entities.length > 0)
    const all = replays.flatMap(({ entities }) => entities)
    const tables = [...new Set(all.map((entity) => entity.source))]
    refuseUnstarted(this.target, all)
    await this.#whileStopped(
      replays.map(({ lane }) => lane),
      async () => {
        const position = await source.rewind?.(tables, time).catch((error) => refuse(errorMessage(error)))
        for (const { lane, entities } of replays)
          await lane.rewind(
            entities.map(({ id }) => id),
            String(position),
          )
      },
    )
    return { entities: all.length, tables }
  }

  /** The rows come through the stream again, which also makes up for a target that was replaced. */
  async #refetch(source: Source, entities: readonly EntitySpec[]): Promise<number> {
    const chosen = entities.filter((entity) => source.refetcher?.(entity.source))
    if (chosen.length === 0) {
      throw new Refusal(
        'CONFLICT',
        `The source of "${this.target.pipeline.name}" has no tables to read, so it has nothing to copy again.${source.rewind ? ' To replay the changes that "retainHours" has kept, use --since.' : ''}`,
      )
    }
    await this.#failuresKnown()
    const replaced = this.target.lanes.flatMap((lane) => {
      const { failure } = lane
      const ids = chosen.flatMap(({ id }) => (failure?.replaced && failure.entities.includes(id) ? id : []))
      return ids.length > 0 ? { lane, ids } : []
    })
    await this.#whileStopped(
      replaced.map(({ lane }) => lane),
      async () => {
        for (const table of new Set(chosen.map((entity) => entity.source))) await source.refetcher?.(table)?.()
        for (const { lane, ids } of replaced) await lane.accept(ids)
      },
    )
    return chosen.length
  }

  /**
   * Starts to compare all entities, or those of one table, with their source. `prune` has the most extra rows that may be
   * deleted from each target table. Returns the request's id, which its reports carry.
   */
  async verify(table: string | undefined, repair: boolean, prune: Readonly<Record<string, number>>): Promise<string> {
    const chosen = this.#entitiesOf(table)
    await this.#refuseUncomparable()
    refuseUnstarted(this.target, chosen)
    const allowed = new Map(Object.entries(prune))
    if (allowed.size > 0 && !repair) throw new Refusal('BAD_REQUEST', '"prune" needs "repair".')
    const stray = [...allowed.keys()].find((name) => !chosen.some(({ target }) => target === name))
    if (stray !== undefined)
      throw new Refusal('BAD_REQUEST', `"prune" names ${stray}, which is not a target table of this request.`)
    const id = randomUUID()
    const requests = new Map(chosen.map((entity) => [entity.id, { id, repair, prune: allowed.get(entity.target) }]))
    for (const lane of this.target.lanes) await lane.verify(requests)
    return id
  }

  /** Lets the entities that have diverged, or whose target was replaced, go on as things are. Returns how many. */
  async accept(table: string | undefined): Promise<number> {
    const chosen = this.#entitiesOf(table).map(({ id }) => id)
    await this.#failuresKnown()
    const stopped = this.target.lanes.flatMap((lane) => {
      const { failure, checkpoint } = lane
      const ids = chosen.filter(
        (id) => checkpoint[id]?.divergences ?? (failure?.replaced && failure.entities.includes(id)),
      )
      return ids.length > 0 ? { lane, ids } : []
    })
    if (stopped.length === 0)
      throw new Refusal(
        'CONFLICT',
        `Nothing is known to be wrong with ${table ?? `"${this.target.spec.name}"`}, so there is nothing to accept.`,
      )
    await this.#whileStopped(
      stopped.map(({ lane }) => lane),
      async () => {
        for (const { lane, ids } of stopped) await lane.accept(ids)
      },
    )
    return stopped.flatMap(({ ids }) => ids).length
  }

  /** Parks the row that blocks each lane now. Returns how many there were. Without `force`, only rows that were rejected. */
  async parkBlocking(force = false): Promise<number> {
    await this.#failuresKnown()
    const { spec, pipeline, lanes } = this.target
    const blockerOf = ({ failingJobs }: Lane): FailingJob | undefined =>
      failingJobs.find(({ error }) => errorKind(error) === 'rejected') ?? (force ? failingJobs[0] : undefined)
    const blocked = lanes.filter(blockerOf)
    const outage = lanes.find(({ failingJobs }) => failingJobs.length > 0)
    const [failing] = outage?.failingJobs ?? []
    if (blocked.length === 0 && outage && failing) {
      const cause = sentence(outage.describe([failing.job], failing.error).replace(/\.$/, ''))
      throw new Refusal(
        'CONFLICT',
        `"${spec.name}" has rejected no row. It is failing, and the next row may fail as well: ${cause} If this one row is the cause, run "courier parked add ${pipeline.name}/${spec.name} --force".`,
      )
    }
    return this.#whileStopped(blocked, async () => {
      let count = 0
      for (const lane of blocked) {
        const { job, error } = blockerOf(lane) ?? {}
        if (!job) continue
        const { parked, isNew } = await lane.options.parking
          .park(job, errorKind(error) === 'rejected' ? 'rejected' : 'aside', errorMessage(error))
          .catch((failure) => Promise.reject(new Refusal('CONFLICT', `${errorMessage(failure)}.`)))
        if (parked) lane.parked(job, parked, isNew)
        count++
      }
      if (count === 0) throw new Refusal('CONFLICT', `No row blocks "${spec.name}" now.`)
      return count
    })
  }

  /** Lets all rejected rows, or those named, be sent again. The rows held behind them follow. */
  replay(numbers: readonly number[] | undefined, latest: boolean): Promise<number> {
    return this.#withParked(numbers, (parking, entries) => {
      // A row that waits for its parent is held with no rejected row before it, and its newest state may name another parent.
      const waiting = entries.filter(({ state }) => latest || state !== 'held').map(({ number }) => number)
      return parking.update(waiting, { state: 'held', latest, catchesUp: undefined })
    })
  }

  discard(numbers: readonly number[]): Promise<number> {
    return this.#withParked(numbers, (parking, entries) =>
      parking.update(
        entries.map(({ number }) => number),
        { state: 'discarded' },
      ),
    )
  }

  async #refuseUncomparable(): Promise<void> {
    const { spec, pipeline, paused } = this.target
    const refusal = [
      !spec.role.compares && `"${spec.name}" is not a database, so its rows can't be read back and compared.`,
      !(await pipeline.source.agent.get()).snapshot &&
        `The source of "${pipeline.name}" has no tables to read, so there is nothing to compare with.`,
      paused &&
        `"${spec.name}" is paused, so it may be behind. Run "courier resume ${pipeline.name}/${spec.name}" first.`,
    ].find(Boolean)
    if (refusal) throw new Refusal('CONFLICT', refusal)
  }

  /** All entities, or those with this source or target table. */
  #entitiesOf(table: string | undefined): EntitySpec[] {
    return entitiesOf(this.target.spec.entities, table, this.target.spec.name)
  }

  /** A lane that has just come from another node knows what stops it only once it has tried again. */
  async #failuresKnown(): Promise<void> {
    const patience = AbortSignal.timeout(RETRY_MS)
    const isPending = (name: string): boolean =>
      this.target.lane(name)?.failingJobs.length === 0 && !this.target.lane(name)?.failure
    while (this.failedElsewhere.some(isPending) && !patience.aborted) await sleep(20, patience)
  }

  async #withParked(
    numbers: readonly number[] | undefined,
    act: (parking: Parking, entries: ParkedEntry[]) => Promise<void>,
  ): Promise<number> {
    const wanted = numbers && new Set(numbers)
    const chosen = ({ options }: Lane): ParkedEntry[] =>
      options.parking.entries().filter(({ number }) => wanted?.has(number) ?? true)
    const known = new Set(this.target.lanes.flatMap(chosen).map(({ number }) => number))
    const unknown = numbers?.find((number) => !known.has(number))
    if (unknown !== undefined)
      throw new Refusal('NOT_FOUND', `"${this.target.spec.name}" has no parked row ${unknown}.`)
    const lanes = this.target.lanes.filter((lane) => chosen(lane).length > 0)
    await this.#whileStopped(lanes, async () => {
      for (const lane of lanes) await act(lane.options.parking, chosen(lane))
    })
    return known.size
  }

  async #whileStopped<T>(lanes: readonly Lane[], task: () => Promise<T>): Promise<T> {
    await this.target.options.deadlines.each(lanes, (lane, deadline) => lane.stop(deadline))
    try {
      return await task()
    } finally {
      for (const lane of lanes) lane.start()
    }
  }
}
