import type { Plugin } from '../../sdk/index.js'
import { errorMessage } from '../../sdk/kit/index.js'
import type { Access } from '../access/access.js'
import { unknownAccess } from '../access/seed.js'
import { createDeclaredTokens, updateDeclaredTokens } from '../access/token-files.js'
import {
  type Applied,
  type AppliedPipeline,
  appliedEntries,
  configIdOf,
  readApplied,
  revive,
  runAlike,
} from '../config/applied.js'
import { type PipelineSpec, pipelineKey, type Setup } from '../config/setup.js'
import type { ChangedLanes } from '../runtime/changed-lanes.js'
import { movedSourceWarnings } from '../runtime/cleanup.js'
import { type Pipeline, pipelinePrefix } from '../runtime/pipeline.js'
import type { Runtime } from '../runtime/runtime.js'
import { laneNamesOf, leaseName, pausedKey } from '../runtime/target-lanes.js'
import type { State } from '../store/state.js'
import type { StoreEntry } from '../store/store.js'
import { dataLossRisks, type Renames, renamesUnder } from './data-loss.js'
import { movedSourceRisks } from './moved-source.js'
import { Successors } from './successors.js'
import { type SwitchContext, switchSources } from './switch-sources.js'
import { type Candidate, type Resolved, validateCandidate } from './validate.js'

/** The parts of a started hub that a change of configuration works on. */
export interface ApplyContext extends SwitchContext {
  readonly state: State
  readonly access: Access
  /** The plugins that the embedding program has passed. */
  readonly plugins: readonly Plugin[]
}

/** Validates a configuration, checks that it loses no row, and switches to it. If it throws before that is stored, nothing has changed. Returns its warnings. */
export async function applyChange(hub: ApplyContext, candidate: Candidate): Promise<string[]> {
  const { document, setup, consent } = candidate
  const { runtime, cluster, state, access, log, plugins } = hub
  const earlier = await readApplied(state)
  const { applied, warnings, plans } = await validateCandidate(candidate, earlier, access, runtime.egress)
  const recordIn =
    ({ pipelines }: typeof applied) =>
    ({ spec }: Pipeline): AppliedPipeline | undefined =>
      pipelines.find(({ key }) => key === pipelineKey(spec))
  const [was, is] = [recordIn(earlier), recordIn(applied)]

  const next = await pipelinesOf(runtime, setup)
  const leaving: Pipeline[] = []
  for (const old of earlier.pipelines.filter(({ key }) => !applied.pipelines.some((kept) => kept.key === key))) {
    const pipeline = runtime.find(old.key) ?? (await revivePipeline(hub, old, candidate, warnings))
    if (pipeline) leaving.push(pipeline)
  }
  // All lanes of a touched pipeline start anew. Of the others, only those that use a changed definition do.
  const touched: Pipeline[] = []
  const redefined = new Map<Pipeline, ChangedLanes>()
  for (const [pipeline, spec] of next) {
    const changed = pipeline.lanesChangedBy(spec)
    if ((await pipeline.hasRemoved(spec)) || (!changed && differ(was(pipeline), is(pipeline)))) touched.push(pipeline)
    else if (changed) redefined.set(pipeline, changed)
  }

  /** From the first look, since a source that has switched has made its guess. */
  const guesses = new Map<Pipeline, Renames>()
  async function refuseLosses(): Promise<void> {
    for (const pipeline of consent.coversAll ? [] : [...next.keys(), ...leaving]) {
      const [before, after] = [was(pipeline)?.tables ?? {}, is(pipeline)?.tables ?? {}]
      const spec = next.get(pipeline)
      const guessed = guesses.get(pipeline) ?? (await renamesUnder(pipeline, spec, before, after, 'guessedRenames'))
      guesses.set(pipeline, guessed)
      consent.add(await dataLossRisks(pipeline, spec, before, after, { guessed, plans }))
    }
    consent.require()
  }

  const wasAccepting = runtime.pipelines.length > 0 || cluster !== undefined
  await switchSources(hub, {
    next,
    leaving,
    shutdownTimeoutMs: setup.shutdownTimeoutMs,
    async before() {
      for (const [pipeline, spec] of consent.coversAll ? [] : next)
        consent.add(await movedSourceRisks({ runtime, hubId: state.hubId }, pipeline, was(pipeline), spec))
      await refuseLosses()
      // A lane that went on would send newer rows ahead of those that a new entity's endpoint is about to accept.
      await runtime.deadlines.each(touched, (pipeline, deadline) => pipeline.stopDelivering(deadline))
      await runtime.deadlines.each([...redefined], ([pipeline, changed], deadline) =>
        pipeline.suspend(changed, deadline),
      )
      const whole = leasesOf([...touched, ...leaving].flatMap((pipeline) => [was(pipeline), is(pipeline)]))
      const single = [...redefined].flatMap(([{ spec }, changed]) =>
        [...changed].flatMap(([target, lanes]) => [...lanes].map((lane) => leaseName(spec.name, target, lane))),
      )
      await cluster?.gather([...whole, ...single])
    },
    async after() {
      await cluster?.propose(applied)
      const successors = new Successors()
      try {
        for (const pipeline of consent.coversAll ? [] : touched) await successors.start(pipeline, consent)
        // Again, for the rows that were accepted since the first look.
        if (wasAccepting || successors.any) await refuseLosses()
        consent.require()
        await createDeclaredTokens(access, setup.pipelines, log)
        await access.save(unknownAccess(access, setup.access))
      } catch (error) {
        await successors.forget()
        throw error
      }
      await (cluster ?? state).store.write([...appliedEntries(state, applied), ...firstPauses(applied, earlier)])
    },
  })
  runtime.pending.end()

  const newEgress = runtime.adopt(candidate.setup, candidate.egress, [...next.keys()])
  await updateDeclaredTokens(access, setup.pipelines, log, !cluster)
  for (const pipeline of leaving) warnings.push(...(await pipeline.destroy()))
  for (const pipeline of next.keys()) {
    warnings.push(...movedSourceWarnings(state.hubId, was(pipeline), pipeline.spec))
    await pipeline.deliver(newEgress || touched.includes(pipeline), touched.includes(pipeline))
    await pipeline.dropRemoved()
    if (candidate.isReload) pipeline.source.current?.dismissNotes?.()
    const kept = pipeline.spec.targets.map(({ name }) => name)
    for (const target of was(pipeline)?.targets.filter(({ name }) => !kept.includes(name)) ?? []) {
      const left = await revive('target', target, plugins, document.baseDir).then(
        (spec) => pipeline.destroyTarget(spec),
        (error) => [`What "${target.name}" installed stays in place: ${errorMessage(error)}`],
      )
      warnings.push(...left)
    }
  }
  cluster?.serves(configIdOf(applied))
  await cluster?.leases.keepReports(leasesOf(applied.pipelines))
  for (const warning of warnings) log.warn(warning)
  return warnings
}

/** Serves, as a pending configuration, what another node of the cluster applies. That one checks it, and removes what has left. */
export async function followChange(hub: SwitchContext, candidate: Resolved): Promise<void> {
  const { runtime } = hub
  const next = await pipelinesOf(runtime, candidate.setup)
  const leaving = runtime.pipelines.filter((pipeline) => !next.has(pipeline))
  await switchSources(hub, { next, leaving, shutdownTimeoutMs: candidate.setup.shutdownTimeoutMs })
  const newEgress = runtime.adopt(candidate.setup, candidate.egress, [...next.keys()])
  await runtime.deadlines.each(leaving, (pipeline, deadline) => pipeline.close(deadline))
  for (const pipeline of next.keys()) await pipeline.deliver(newEgress)
}

/** Pauses the targets that are new and ask for it. */
function firstPauses({ pipelines }: Applied, earlier: Applied): StoreEntry[] {
  return pipelines.flatMap(({ key, targets }) => {
    const known = earlier.pipelines.find((old) => old.key === key)?.targets ?? []
    return targets
      .filter(({ name, startPaused }) => startPaused && !known.some((old) => old.name === name))
      .map(({ name }): StoreEntry => [pausedKey(pipelinePrefix(key), name), true])
  })
}

const differ = (old: AppliedPipeline | undefined, now: AppliedPipeline | undefined): boolean =>
  !old || !now || !runAlike(old, now)

function leasesOf(pipelines: readonly (AppliedPipeline | undefined)[]): string[] {
  const names = pipelines
    .filter((pipeline) => pipeline !== undefined)
    .flatMap(({ name, targets }) =>
      targets.flatMap((target) => laneNamesOf(target).map((lane) => leaseName(name, target.name, lane))),
    )
  return [...new Set(names)]
}

async function pipelinesOf(runtime: Runtime, { pipelines }: Setup): Promise<Map<Pipeline, PipelineSpec>> {
  const next = new Map<Pipeline, PipelineSpec>()
  for (const spec of pipelines) next.set(runtime.find(pipelineKey(spec)) ?? (await runtime.loadPipeline(spec)), spec)
  return next
}

/** A pipeline that has left the file while the hub was stopped. */
async function revivePipeline(
  { runtime, plugins }: ApplyContext,
  old: AppliedPipeline,
  { document: { baseDir }, consent }: Candidate,
  warnings: string[],
): Promise<Pipeline | undefined> {
  try {
    const source = await revive('source', old.source, plugins, baseDir)
    const targets = await Promise.allSettled(old.targets.map((target) => revive('target', target, plugins, baseDir)))
    const loaded = targets.flatMap((result) => (result.status === 'fulfilled' ? [result.value] : []))
    return await runtime.loadPipeline({ name: old.name, path: [], written: {}, source, targets: loaded })
  } catch (error) {
    const subject = `The removed pipeline "${old.name}" can't be checked for undelivered rows or cleaned up.`
    const message = `${subject} ${errorMessage(error)}`
    consent.add([{ code: 'WOULD_STRAND', message, subject }])
    warnings.push(message)
    return undefined
  }
}
