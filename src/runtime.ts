import { isDeepStrictEqual } from 'node:util'
import type { Plugin } from '../sdk/index.js'
import { errorMessage, suggest } from '../sdk/kit/index.js'
import { unknownAccess } from './access/schemas.js'
import { createDeclaredTokens, updateDeclaredTokens } from './access/token-files.js'
import {
  type AppliedPipeline,
  appliedEntries,
  configIdOf,
  fingerprint,
  readApplied,
  revive,
  toApplied,
} from './applied.js'
import { type PipelineSpec, pipelineKey, type Setup } from './config/setup.js'
import type { Services } from './host.js'
import { addLaneGauges } from './lane-gauges.js'
import { hazardsOf } from './pipeline/hazards.js'
import { Pipeline } from './pipeline/pipeline.js'
import type { HubStatus } from './pipeline/status.js'
import { TargetControl } from './pipeline/target-control.js'
import { laneNamesOf, leaseName, type TargetLanes } from './pipeline/target-lanes.js'
import { Refusal } from './refusal.js'
import { TableFinder } from './table-access.js'
import { type Candidate, vet } from './vet.js'

const differ = (old: AppliedPipeline | undefined, now: AppliedPipeline | undefined): boolean =>
  !old || !now || fingerprint(old) !== fingerprint(now)

function leasesOf(pipelines: readonly AppliedPipeline[]): string[] {
  const names = pipelines.flatMap(({ name, targets }) =>
    targets.flatMap((target) => laneNamesOf(target).map((lane) => leaseName(name, target.name, lane))),
  )
  return [...new Set(names)]
}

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
    addLaneGauges(services, () => this.targets)
  }

  get running(): Setup {
    if (!this.setup) throw new Refusal('CONFLICT', 'The hub is not running.')
    return this.setup
  }

  get pipelines(): readonly Pipeline[] {
    return this.#pipelines
  }

  get targets(): TargetLanes[] {
    return this.#pipelines.flatMap(({ targets }) => targets)
  }

  /** Validates, checks the backlog and swaps. If it throws before the swap is stored, nothing has changed. */
  async apply(candidate: Candidate): Promise<void> {
    const { document, setup, force } = candidate
    const { services } = this
    const { cluster, state, access, log } = services
    const earlier = await readApplied(state)
    const applied = await vet(candidate, earlier, access)
    const [before, after] = [earlier.pipelines, applied.pipelines]
    const recordOf = (list: readonly AppliedPipeline[], { spec }: Pipeline): AppliedPipeline | undefined =>
      list.find(({ key }) => key === pipelineKey(spec))
    const next = await this.#pipelinesOf(setup)
    const leaving: Pipeline[] = []
    for (const old of before.filter(({ key }) => !after.some((kept) => kept.key === key))) {
      const pipeline = this.#find(old.key) ?? (await this.#revive(old, document.baseDir, force))
      if (pipeline) leaving.push(pipeline)
    }
    const touched = [...next].flatMap(([pipeline, spec]) =>
      differ(recordOf(before, pipeline), recordOf(after, pipeline)) || pipeline.hasRemoved(spec) ? pipeline : [],
    )

    const refuseHazards = async (): Promise<void> => {
      const hazards: string[] = []
      for (const pipeline of force ? [] : [...next.keys(), ...leaving]) {
        const [was, is] = [before, after].map((list) => recordOf(list, pipeline)?.tables)
        hazards.push(...(await hazardsOf(pipeline, next.get(pipeline), was ?? {}, is ?? {})))
      }
      if (hazards.length === 0) return
      throw new Refusal(
        'WOULD_STRAND',
        `${hazards.join('\n')}\nLet those rows be delivered first, or force the change.`,
      )
    }

    const wasAccepting = this.#pipelines.length > 0 || cluster !== undefined
    await this.#swap(next, leaving, setup, {
      async before() {
        await refuseHazards()
        const records = [...touched, ...leaving].flatMap((pipeline) => [
          recordOf(before, pipeline) ?? [],
          recordOf(after, pipeline) ?? [],
        ])
        // A lane that went on would send newer rows ahead of those that a new entity's endpoint is about to accept.
        await services.withDeadline((deadline) =>
          Promise.all(touched.map((pipeline) => pipeline.stopDelivering(deadline))),
        )
        await cluster?.gather(leasesOf(records.flat()))
      },
      async after() {
        await cluster?.propose(applied)
        // Again, for the rows that were accepted since the first look.
        if (wasAccepting) await refuseHazards()
        await createDeclaredTokens(access, setup.pipelines, log)
        await access.save(unknownAccess(access, setup.access))
        await services.store.write(appliedEntries(state, applied))
      },
    })

    const newEgress = this.#adopt(candidate, next)
    await updateDeclaredTokens(access, setup.pipelines, log, !cluster)
    for (const pipeline of leaving) await pipeline.destroy()
    for (const pipeline of this.#pipelines) {
      await pipeline.deliver(newEgress || touched.includes(pipeline), touched.includes(pipeline))
      const gone = recordOf(before, pipeline)?.targets.filter(
        ({ name }) => !pipeline.spec.targets.some((kept) => kept.name === name),
      )
      for (const target of gone ?? []) {
        await revive('target', target, this.plugins, document.baseDir).then(
          (spec) => pipeline.destroyTarget(spec),
          (error) => log.warn(`What "${target.name}" installed stays in place: ${errorMessage(error)}`),
        )
      }
    }
    cluster?.serves(configIdOf(applied))
    await cluster?.leases.keepReports(leasesOf(after))
  }

  /** Serves what another node of the cluster applies. That one checks it, and removes what has left. */
  async follow(candidate: Pick<Candidate, 'setup' | 'allowLocalEgress'>): Promise<void> {
    const next = await this.#pipelinesOf(candidate.setup)
    const leaving = this.#pipelines.filter((pipeline) => !next.has(pipeline))
    await this.#swap(next, leaving, candidate.setup)
    const newEgress = this.#adopt(candidate, next)
    await this.services.withDeadline((deadline) => Promise.all(leaving.map((pipeline) => pipeline.close(deadline))))
    for (const pipeline of this.#pipelines) {
      const [was, is] = [pipeline.delivering, pipeline.spec].map((spec) => spec && toApplied(spec, [], true))
      await pipeline.deliver(newEgress || differ(was, is))
    }
  }

  #find(key: string): Pipeline | undefined {
    return this.#pipelines.find(({ spec }) => pipelineKey(spec) === key)
  }

  async #pipelinesOf({ pipelines }: Setup): Promise<Map<Pipeline, PipelineSpec>> {
    const next = new Map<Pipeline, PipelineSpec>()
    for (const spec of pipelines)
      next.set(this.#find(pipelineKey(spec)) ?? (await Pipeline.load(spec, this.services)), spec)
    return next
  }

  /** Puts the sources under their new specs. If that fails, or one of the steps around it, it turns back. */
  async #swap(
    next: ReadonlyMap<Pipeline, PipelineSpec>,
    leaving: readonly Pipeline[],
    { shutdownTimeoutMs }: Setup,
    steps?: { before(): Promise<void>; after(): Promise<void> },
  ): Promise<void> {
    const { services } = this
    const specs = new Map(this.#pipelines.map((pipeline) => [pipeline, pipeline.spec]))
    try {
      services.shutdownTimeoutMs = shutdownTimeoutMs
      await steps?.before()
      await services.withDeadline((deadline) =>
        Promise.all(leaving.map((pipeline) => pipeline.stopAccepting(deadline))),
      )
      // Sources that move to another port give up their old one before any takes a new one.
      for (const [pipeline, spec] of next) await pipeline.reconfigure(spec)
      for (const pipeline of next.keys()) await pipeline.accept()
      await steps?.after()
    } catch (error) {
      await this.#turnBack([...next.keys(), ...leaving], specs)
      throw error
    }
  }

  /** Answers whether the egress rule has changed, which every target must start again for. */
  #adopt(
    { setup, allowLocalEgress }: Pick<Candidate, 'setup' | 'allowLocalEgress'>,
    next: ReadonlyMap<Pipeline, PipelineSpec>,
  ): boolean {
    const { services } = this
    const { egress } = services
    this.setup = setup
    this.#pipelines = [...next.keys()]
    services.maskedColumns = setup.masking.columns
    services.egress = { ...egress, allowLocal: allowLocalEgress, allow: setup.allowEgress }
    return !isDeepStrictEqual(egress, services.egress)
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
    await Promise.all(targets.map(async (lanes) => (await TargetControl.of(lanes)).setPaused(paused)))
  }

  /** Why input can't be accepted, if it can't. */
  trouble(): string | undefined {
    const away = this.services.cluster?.trouble()
    if (away || !this.setup) return away ?? 'The hub is not running.'
    return this.#pipelines.map(({ listener }) => listener?.trouble?.()).find((trouble) => trouble !== undefined)
  }

  async status(): Promise<HubStatus> {
    return {
      trouble: this.trouble(),
      nodes: this.services.cluster?.nodes(),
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
