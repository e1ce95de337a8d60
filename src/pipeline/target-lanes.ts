import type { Target } from '../../sdk/index.js'
import { errorMessage, Pace } from '../../sdk/kit/index.js'
import type { TargetSpec } from '../config/setup.js'
import { type ParkedEntry, Parking } from '../delivery/parking.js'
import type { Services } from '../host.js'
import { Refusal } from '../refusal.js'
import { AgentSlot } from './agent-slot.js'
import { readerName } from './checkpoints.js'
import { Lane, type LaneOptions } from './lane.js'

/** What a target's lanes get from their pipeline. */
export type PipelineLink = Pick<LaneOptions, 'sourceId' | 'source' | 'checkpoints' | 'commit'> & {
  readonly name: string
  /** Begins the pipeline's keys in the store. */
  readonly prefix: string
}

/** An anchor may wait for a database's open transactions, and no other change to the hub can be made meanwhile. */
const ANCHOR_MS = 60_000

export function targetSlot(services: Services, pipeline: string, spec: TargetSpec): AgentSlot<Target> {
  return new AgentSlot(
    () => services.host(pipeline, spec),
    (host) => spec.role.open(spec.settings, host),
  )
}

/** A target agent with its lanes, and what a person can do to them. Each such step stops the lanes first. */
export class TargetLanes {
  readonly lanes: Lane[] = []
  readonly slot: AgentSlot<Target>
  paused = false

  private constructor(
    readonly spec: TargetSpec,
    private readonly link: PipelineLink,
    private readonly services: Services,
    readonly pace: Pace,
  ) {
    this.slot = targetSlot(services, link.name, spec)
  }

  /** `pace` is that of the target which this one replaces: a reload doesn't end a `Retry-After`. */
  static async load(spec: TargetSpec, link: PipelineLink, services: Services, pace?: Pace): Promise<TargetLanes> {
    const { store, redact } = services
    const target = new TargetLanes(spec, link, services, pace ?? new Pace(undefined))
    target.pace.rateLimit = spec.delivery.rateLimit
    target.paused = (await store.get(`${link.prefix}paused/${spec.name}/`)) === true
    let lastNumber = 0
    // From the clock, so that a number which a person has seen never comes to mean another row.
    const nextNumber = (): number => {
      lastNumber = Math.max(lastNumber + 1, Date.now())
      return lastNumber
    }
    for (const name of new Set(spec.entities.map(({ lane }) => lane))) {
      const reader = readerName(spec.name, name)
      const entities = spec.entities.filter(({ lane }) => lane === name)
      const { maxParked } = spec.delivery
      const parking = await Parking.load(store, link.prefix, reader, { maxParked, redact, nextNumber })
      lastNumber = Math.max(lastNumber, parking.lastNumber)
      const labels = { pipeline: link.name, agent: spec.name }
      target.lanes.push(
        new Lane({
          ...link,
          name,
          reader,
          target: { spec, slot: target.slot, pace: target.pace },
          entities,
          parking,
          redact,
          log: services.log.child({ ...labels, lane: name }),
          metrics: services.metrics.scope(labels),
          isPaused: () => target.paused,
        }),
      )
    }
    return target
  }

  start(): void {
    for (const lane of this.lanes) lane.start()
  }

  async stop(deadline: AbortSignal): Promise<void> {
    await Promise.all(this.lanes.map((lane) => lane.stop(deadline)))
  }

  async close(deadline: AbortSignal): Promise<void> {
    await this.stop(deadline)
    await this.slot.close()
  }

  setPaused(paused: boolean): Promise<void> {
    return this.#whileStopped(this.lanes, async () => {
      await this.services.store.write([[`${this.link.prefix}paused/${this.spec.name}/`, paused || null]])
      this.paused = paused
    })
  }

  /** Copies all entities again, or those with this source or target table. Answers how many. */
  async resync(table: string | undefined): Promise<number> {
    const chosen = this.spec.entities.filter(({ source, target }) => [undefined, source, target].includes(table))
    if (chosen.length === 0)
      throw new Refusal('NOT_FOUND', `"${this.spec.name}" has no entity for ${table ?? 'any table'}.`)
    if (!(await this.link.source.slot.get()).snapshot) {
      throw new Refusal(
        'CONFLICT',
        `The source of "${this.link.name}" keeps no delivered rows, so it has nothing to copy again.`,
      )
    }
    const lanes = this.lanes.filter((lane) => chosen.some((entity) => entity.lane === lane.options.name))
    await this.#whileStopped(lanes, async () => {
      for (const lane of lanes)
        await lane.recopy(
          chosen.map(({ id }) => id),
          AbortSignal.timeout(ANCHOR_MS),
        )
    })
    return chosen.length
  }

  /** Parks the row that blocks each lane now. Answers how many there were. */
  parkBlocking(): Promise<number> {
    const blocked = this.lanes.filter((lane) => lane.blockages.length > 0)
    return this.#whileStopped(blocked, async () => {
      let count = 0
      for (const { blockages, options } of blocked) {
        const [first] = blockages
        if (!first) continue
        await options.parking.park(first.job, 'rejected', errorMessage(first.error)).catch((error) => {
          throw new Refusal('CONFLICT', `${errorMessage(error)}.`)
        })
        count++
      }
      if (count === 0) throw new Refusal('CONFLICT', `No row blocks "${this.spec.name}" now.`)
      return count
    })
  }

  /** Lets all rejected rows, or those named, be sent again. The rows held behind them follow. */
  replay(numbers: readonly number[] | undefined, latest: boolean): Promise<number> {
    return this.#withParked(numbers, (parking, entries) => {
      const waiting = entries.filter(({ state }) => state !== 'held').map(({ number }) => number)
      return parking.update(waiting, { state: 'held', latest })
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

  async #withParked(
    numbers: readonly number[] | undefined,
    act: (parking: Parking, entries: ParkedEntry[]) => Promise<void>,
  ): Promise<number> {
    const wanted = numbers && new Set(numbers)
    const chosen = ({ options }: Lane): ParkedEntry[] =>
      options.parking.entries().filter(({ number }) => wanted?.has(number) ?? true)
    const known = new Set(this.lanes.flatMap(chosen).map(({ number }) => number))
    const unknown = numbers?.find((number) => !known.has(number))
    if (unknown !== undefined) throw new Refusal('NOT_FOUND', `"${this.spec.name}" has no parked row ${unknown}.`)
    const lanes = this.lanes.filter((lane) => chosen(lane).length > 0)
    await this.#whileStopped(lanes, async () => {
      for (const lane of lanes) await act(lane.options.parking, chosen(lane))
    })
    return known.size
  }

  async #whileStopped<T>(lanes: readonly Lane[], task: () => Promise<T>): Promise<T> {
    await this.services.withDeadline((deadline) => Promise.all(lanes.map((lane) => lane.stop(deadline))))
    try {
      return await task()
    } finally {
      for (const lane of lanes) lane.start()
    }
  }
}
