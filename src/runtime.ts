import { isDeepStrictEqual } from 'node:util'
import type { Plugin, Sample } from '../sdk/index.js'
import { errorMessage, suggest } from '../sdk/kit/index.js'
import { unknownAccess } from './access/schemas.js'
import { createDeclaredTokens, updateDeclaredTokens } from './access/token-files.js'
import { type AppliedPipeline, fingerprint, readApplied, revive, writeApplied } from './applied.js'
import { type PipelineSpec, pipelineKey, type Setup } from './config/setup.js'
import type { Services } from './host.js'
import { hazardsOf } from './pipeline/hazards.js'
import { Pipeline } from './pipeline/pipeline.js'
import type { EntityStatus, HubStatus } from './pipeline/status.js'
import type { TargetLanes } from './pipeline/target-lanes.js'
import { Refusal } from './refusal.js'
import { TableFinder } from './table-access.js'
import { type Candidate, vet } from './vet.js'

/** The running pipelines, and the one way in which they change. Its caller makes one change at a time. */
export class Runtime {
  /** Absent until the first candidate is applied. */
  setup: Setup | undefined
  #pipelines: Pipeline[] = []

  constructor(
    readonly services: Services,
    private readonly plugins: readonly Plugin[],
  ) {
    const tables = new TableFinder(services)
    services.findTable = (fullName, table) => {
      const [name = '', agent = ''] = fullName.split('/')
      const { spec, source } = this.pipeline(name)
      const found = spec.source.name === agent ? { spec: spec.source, slot: source } : this.target(name, agent)
      return tables.find(found.spec, found.slot, table)
    }
    const { gauge } = services.metrics.scope({})
    const each = (value: (entity: EntityStatus) => number | undefined) => async (): Promise<Sample[]> =>
      (await this.status()).pipelines.flatMap(({ name: pipeline, entities }) =>
        entities.flatMap((entity) => {
          const labels = {
            pipeline,
            agent: entity.agent,
            lane: entity.lane,
            entity: `${entity.source} -> ${entity.target}`,
          }
          const found = value(entity)
          return found === undefined ? [] : [{ labels, value: found }]
        }),
      )
    gauge(
      'courier_lag_rows',
      'Changes that wait at the source.',
      each(({ lag }) => lag),
    )
    gauge(
      'courier_parked_rows',
      'Parked and held rows.',
      each(({ parked }) => parked),
    )
    gauge('courier_lane_blocked', '1 while a lane is failing.', () =>
      this.#pipelines.flatMap(({ spec, targets }) =>
        targets.flatMap((target) =>
          target.lanes.map((lane) => ({
            labels: { pipeline: spec.name, agent: target.spec.name, lane: lane.options.name },
            value: Number(!target.paused && (lane.trouble !== undefined || lane.blockages.length > 0)),
          })),
        ),
      ),
    )
  }

  get running(): Setup {
    if (!this.setup) throw new Refusal('CONFLICT', 'The hub is not running.')
    return this.setup
  }

  get pipelines(): readonly Pipeline[] {
    return this.#pipelines
  }

  /** Validates, checks the backlog and swaps. If it throws before the swap is stored, nothing has changed. */
  async apply(candidate: Candidate): Promise<void> {
    const { document, setup, allowLocalEgress, force } = candidate
    const { services } = this
    const earlier = await readApplied(services.dataDir)
    const applied = await vet(candidate, earlier, services.access)
    const [before, after] = [earlier.pipelines, applied.pipelines]
    const running = new Map(this.#pipelines.map((pipeline) => [pipelineKey(pipeline.spec), pipeline]))
    const specs = new Map(this.#pipelines.map((pipeline) => [pipeline, pipeline.spec]))
    const next = new Map<Pipeline, PipelineSpec>()
    for (const spec of setup.pipelines) {
      next.set(running.get(pipelineKey(spec)) ?? (await Pipeline.load(spec, services)), spec)
    }
    const leaving: Pipeline[] = []
    for (const old of before.filter(({ key }) => !after.some((kept) => kept.key === key))) {
      const pipeline = running.get(old.key) ?? (await this.#revive(old, document.baseDir, force))
      if (pipeline) leaving.push(pipeline)
    }

    const refuseHazards = async (): Promise<void> => {
      const hazards: string[] = []
      for (const pipeline of force ? [] : [...next.keys(), ...leaving]) {
        const tablesIn = (list: readonly AppliedPipeline[]): AppliedPipeline['tables'] =>
          list.find(({ key }) => key === pipelineKey(pipeline.spec))?.tables ?? {}
        hazards.push(...(await hazardsOf(pipeline, next.get(pipeline), tablesIn(before), tablesIn(after))))
      }
      if (hazards.length === 0) return
      throw new Refusal(
        'WOULD_STRAND',
        `${hazards.join('\n')}\nLet those rows be delivered first, or force the change.`,
      )
    }

    const { egress } = services
    try {
      services.shutdownTimeoutMs = setup.shutdownTimeoutMs
      await refuseHazards()
      await services.withDeadline((deadline) =>
        Promise.all(leaving.map((pipeline) => pipeline.stopAccepting(deadline))),
      )
      // Sources that move to another port give up their old one before any takes a new one.
      for (const [pipeline, spec] of next) await pipeline.reconfigure(spec)
      for (const pipeline of next.keys()) await pipeline.accept()
      // Again, for the rows that were accepted since the first look.
      if (specs.size > 0) await refuseHazards()
      await createDeclaredTokens(services.access, setup.pipelines, services.log)
      await services.access.save(unknownAccess(services.access, setup.access))
      await writeApplied(services.dataDir, applied)
    } catch (error) {
      await this.#turnBack([...next.keys(), ...leaving], specs)
      throw error
    }

    this.setup = setup
    services.maskedColumns = setup.masking.columns
    this.#pipelines = [...next.keys()]
    services.egress = { ...egress, allowLocal: allowLocalEgress, allow: setup.allowEgress }
    await updateDeclaredTokens(services.access, setup.pipelines, services.log)
    for (const pipeline of leaving) await pipeline.destroy()
    for (const [index, pipeline] of this.#pipelines.entries()) {
      const now = after[index] as AppliedPipeline
      const old = before.find(({ key }) => key === now.key)
      const changed = !old || fingerprint(old) !== fingerprint(now) || !isDeepStrictEqual(egress, services.egress)
      await pipeline.deliver(changed)
      for (const target of old?.targets.filter(({ name }) => !now.targets.some((kept) => kept.name === name)) ?? []) {
        await revive('target', target, this.plugins, document.baseDir).then(
          (spec) => pipeline.destroyTarget(spec),
          (error) => services.log.warn(`What "${target.name}" installed stays in place: ${errorMessage(error)}`),
        )
      }
    }
  }

  async #turnBack(touched: readonly Pipeline[], specs: ReadonlyMap<Pipeline, PipelineSpec>): Promise<void> {
    const { services } = this
    services.shutdownTimeoutMs = this.setup?.shutdownTimeoutMs ?? services.shutdownTimeoutMs
    const strangers = touched.filter((pipeline) => !specs.has(pipeline))
    await services.withDeadline((deadline) => Promise.all(strangers.map((pipeline) => pipeline.close(deadline))))
    const report = (error: unknown): void => services.log.error(`Turning back failed: ${errorMessage(error)}`)
    for (const [pipeline, spec] of specs) await pipeline.reconfigure(spec).catch(report)
    for (const pipeline of specs.keys()) {
      await pipeline.accept().catch(report)
      await pipeline.deliver(false).catch(report)
    }
  }

  /** A pipeline that has left the file while the hub was stopped. */
  async #revive(old: AppliedPipeline, baseDir: string, force: boolean): Promise<Pipeline | undefined> {
    try {
      const source = await revive('source', old.source, this.plugins, baseDir)
      const targets = await Promise.allSettled(
        old.targets.map((target) => revive('target', target, this.plugins, baseDir)),
      )
      const loaded = targets.flatMap((result) => (result.status === 'fulfilled' ? [result.value] : []))
      return await Pipeline.load({ name: old.name, path: [], written: {}, source, targets: loaded }, this.services)
    } catch (error) {
      const message = `The removed pipeline "${old.name}" can't be checked for undelivered rows or cleaned up. ${errorMessage(error)}`
      if (!force) throw new Refusal('WOULD_STRAND', `${message}\nTo go on all the same, force the change.`)
      this.services.log.warn(message)
      return undefined
    }
  }

  pipeline(name: string): Pipeline {
    const found = this.#pipelines.find(({ spec }) => spec.name === name)
    if (found) return found
    const known = this.#pipelines.map(({ spec }) => spec.name)
    throw new Refusal('NOT_FOUND', `There is no pipeline "${name}".${suggest(name, known)}`)
  }

  target(pipeline: string, name: string): TargetLanes {
    const { targets } = this.pipeline(pipeline)
    const found = targets.find(({ spec }) => spec.name === name)
    if (found) return found
    const known = targets.map(({ spec }) => spec.name)
    throw new Refusal('NOT_FOUND', `"${pipeline}" has no target "${name}".${suggest(name, known)}`)
  }

  async setPaused(paused: boolean, pipeline: string, target?: string): Promise<void> {
    const targets = target === undefined ? this.pipeline(pipeline).targets : [this.target(pipeline, target)]
    await Promise.all(targets.map((lanes) => lanes.setPaused(paused)))
  }

  /** Why input can't be accepted, if it can't. */
  trouble(): string | undefined {
    if (!this.setup) return 'The hub is not running.'
    return this.#pipelines.map(({ listener }) => listener?.trouble?.()).find((trouble) => trouble !== undefined)
  }

  async status(): Promise<HubStatus> {
    return {
      trouble: this.trouble(),
      pipelines: await Promise.all(this.#pipelines.map((pipeline) => pipeline.status())),
    }
  }

  async close(): Promise<void> {
    this.setup = undefined
    await this.services.withDeadline((deadline) =>
      Promise.all(this.#pipelines.map((pipeline) => pipeline.close(deadline))),
    )
    this.#pipelines = []
  }
}
