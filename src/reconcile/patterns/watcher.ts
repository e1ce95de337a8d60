import { parseTableId } from '../../../sdk/index.js'
import { errorMessage, type Redact, sleep, within } from '../../../sdk/kit/index.js'
import { allMatches, toApplied } from '../../config/applied.js'
import type { PipelineSpec, Setup, TargetSpec } from '../../config/setup.js'
import { targetStatus } from '../../runtime/target-status.js'
import { isWaitingBehind } from '../../runtime/waiting-behind.js'
import type { ApplyContext } from '../apply.js'
import { AGENT_TIMEOUT_MS } from '../inspect.js'
import { type HistoryOf, historyIn } from './history.js'
import { matchPatterns } from './match.js'

const MIN_INTERVAL_MS = 2000
const MAX_INTERVAL_MS = 30_000
/** It rests this many times as long as a look takes, so that a large catalog is read less often. */
const REST_FACTOR = 10

const matchesText = ({ pipelines }: Setup): string => JSON.stringify(allMatches(pipelines))

/** Looks for tables that come and go under a running hub's patterns, and applies what it finds as a change of configuration. */
export class PatternWatcher {
  readonly #stop = new AbortController()
  #looking: Promise<unknown> = Promise.resolve()
  /** By target: the errors with which entities held up their lanes at the last look. */
  readonly #suspects = new Map<string, Map<string, string>>()
  #lastFailure: string | undefined

  constructor(
    private readonly hub: ApplyContext,
    /** Applies `next` as a change, unless the hub has moved on from `from`. */
    private readonly apply: (from: Setup, next: Setup) => Promise<void>,
    private readonly redact: Redact,
  ) {
    void this.#run()
  }

  /** It doesn't wait for a change of its own, since the caller has the hub's mutex, for which that may be waiting. */
  async stop(): Promise<void> {
    this.#stop.abort()
    await within(this.hub.runtime.deadlines.timeoutMs, this.#looking, '').catch(() => {})
  }

  async #run(): Promise<void> {
    const { signal } = this.#stop
    const { runtime, cluster } = this.hub
    for (let restMs = MIN_INTERVAL_MS; !signal.aborted; ) {
      await sleep(restMs, signal)
      const { setup } = runtime
      if (signal.aborted || !setup || cluster?.isCurrent === false) continue
      const started = performance.now()
      try {
        const looking = matchPatterns(setup, this.#historyUnder(setup), AGENT_TIMEOUT_MS)
        this.#looking = looking
        const next = await looking
        restMs = Math.min(MAX_INTERVAL_MS, Math.max(MIN_INTERVAL_MS, REST_FACTOR * (performance.now() - started)))
        if (!signal.aborted && matchesText(next) !== matchesText(setup)) await this.apply(setup, next)
        this.#report(undefined)
      } catch (error) {
        if (!signal.aborted) this.#report(this.redact(errorMessage(error)))
      }
    }
  }

  #report(failure: string | undefined): void {
    const message = failure && `New and dropped tables can't be picked up just now: ${failure}`
    if (message && failure !== this.#lastFailure) this.hub.log.warn(message)
    this.#lastFailure = failure
    for (const pipeline of this.hub.runtime.pipelines) pipeline.patternFailure = message
  }

  #historyUnder(setup: Setup): HistoryOf {
    return async (pipeline, target) => {
      const earlier = { pipelines: setup.pipelines.map((spec) => toApplied(spec, [], false)) }
      const history = await historyIn(this.hub.runtime, earlier)(pipeline, target)
      const key = `${pipeline.name}/${target.name}`
      const before = this.#suspects.get(key)
      const now = await this.#blocking(pipeline, target, history.started)
      this.#suspects.set(key, now)
      // An error that is seen once may be a passing one.
      return { ...history, blocking: new Map([...now].filter(([id, error]) => before?.get(id) === error)) }
    }
  }

  /** The errors of a pattern's entities that have never run, and that others wait behind. */
  async #blocking(
    pipeline: PipelineSpec,
    target: TargetSpec,
    started: ReadonlySet<string>,
  ): Promise<Map<string, string>> {
    const untried = target.entities.filter(({ id, fromPattern }) => fromPattern && !started.has(id))
    const lanes = this.hub.runtime.targets.find(
      (each) => each.pipeline.name === pipeline.name && each.spec.name === target.name,
    )
    if (untried.length === 0 || !lanes) return new Map()
    const { entities } = await targetStatus(lanes)
    const blocking = untried.flatMap((entity): [string, string][] => {
      const lane = entities.filter((other) => other.lane === entity.lane)
      const error = lane.find(({ source }) => source === entity.source)?.error
      if (!error || isWaitingBehind(error) || !lane.some((other) => isWaitingBehind(other.error ?? ''))) return []
      // An error of the whole database, such as its wal_level, would otherwise set one table aside after another.
      const isOwn =
        [entity.source, entity.target].some((id) => error.includes(`.${parseTableId(id).name}`)) ||
        target.entities.some((other) => other.lane === entity.lane && started.has(other.id))
      return isOwn ? [[entity.id, error]] : []
    })
    return new Map(blocking)
  }
}
