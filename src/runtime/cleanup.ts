/** Finds and drops what sources have installed in their databases, and no lane of this hub uses. */
import type { Leftover, Owner, SourceRole } from '../../sdk/index.js'
import { errorMessage, shellWord, suggest } from '../../sdk/kit/index.js'
import { Refusal } from '../common/refusal.js'
import type { AppliedPipeline } from '../config/applied.js'
import type { PipelineSpec } from '../config/setup.js'
import { agentId } from './agent-hosts.js'
import { readerName } from './checkpoints.js'
import { laneNamesOf } from './target-lanes.js'

/** A database to look in. */
export interface Place {
  readonly role: SourceRole
  readonly settings: unknown
}

export type PlacedLeftover = Leftover & { readonly place: string }

export interface CleanupReport {
  readonly unused: readonly PlacedLeftover[]
  readonly dropped: readonly PlacedLeftover[]
  /** The databases that could not be searched, and the drops that failed. */
  readonly errors: readonly string[]
}

type Installer = Pick<AppliedPipeline, 'name' | 'source' | 'targets'>

export function installerOf(hubId: string, { name, source, targets }: Installer): Owner<unknown> {
  const readers = targets.flatMap((target) => laneNamesOf(target).map((lane) => readerName(target.name, lane)))
  return { id: agentId(hubId, name, source.name), settings: source.settings, readers }
}

/** Lists the leftovers in `places`, and drops those that are named. If one of the names can't be dropped, none is. */
export async function cleanUp(
  hubId: string,
  pipelines: readonly PipelineSpec[],
  places: readonly Place[],
  names: readonly string[],
): Promise<CleanupReport> {
  const errors: string[] = []
  const found = new Map<PlacedLeftover, () => Promise<void>>()
  const searched = new Set<string>()
  for (const { role, settings } of places) {
    const { cleanup } = role
    if (!cleanup) continue
    const { place } = cleanup.installs({ id: '', settings, readers: [] })
    if (searched.has(place)) continue
    const owners = pipelines.filter(({ source }) => source.role === role).map((spec) => installerOf(hubId, spec))
    try {
      for (const leftover of await cleanup.unused(settings, owners))
        found.set({ ...leftover, place }, () => cleanup.drop(settings, leftover.name))
      searched.add(place)
    } catch (error) {
      errors.push(`${place} could not be searched: ${errorMessage(error)}`)
    }
  }

  const all = [...found.keys()]
  for (const name of names) refuseToDrop(name, all, errors)
  const dropped: PlacedLeftover[] = []
  for (const [leftover, drop] of found) {
    if (!names.includes(leftover.name)) continue
    await drop().then(
      () => dropped.push(leftover),
      (error) => errors.push(`${leftover.name} in ${leftover.place} could not be dropped: ${errorMessage(error)}`),
    )
  }
  return { unused: all.filter((leftover) => !dropped.includes(leftover)), dropped, errors }
}

function refuseToDrop(name: string, all: readonly PlacedLeftover[], errors: readonly string[]): void {
  const named = all.filter((leftover) => leftover.name === name)
  if (named.some(({ active }) => active))
    throw new Refusal(
      'CONFLICT',
      `${name} is active, so another hub is reading it. Stop that hub first. Nothing was dropped.`,
    )
  if (named.length > 0) return
  const nearest = suggest(
    name,
    all.map((leftover) => leftover.name),
  )
  const reason = `${name} doesn't exist, or this hub uses it. Nothing was dropped.${nearest}`
  throw new Refusal('NOT_FOUND', [reason, ...errors].join('\n'))
}

/** A sentence on what a pipeline's source had installed, with the command that drops it. Empty if the plugin doesn't tell. */
export function leftBehind(hubId: string, { cleanup }: SourceRole, pipeline: Installer): string {
  const { place, names = [], locator = {} } = cleanup?.installs(installerOf(hubId, pipeline)) ?? {}
  if (names.length === 0) return ''
  const settings = Object.entries(locator).flatMap(([key, value]) => ['--set', `${key}=${value}`])
  const words = ['--plugin', pipeline.source.specifier, ...settings, ...names].map(shellWord)
  return ` ${names.join(', ')} may still be in ${place}. To drop: courier cleanup ${words.join(' ')}`
}

/** A warning, if a pipeline's source now names another database than it did. */
export function movedSourceWarnings(
  hubId: string,
  was: Installer | undefined,
  { name, source }: PipelineSpec,
): string[] {
  const placeOf = (settings: unknown): unknown => source.role.cleanup?.installs({ id: '', settings, readers: [] }).place
  const left = was && placeOf(was.source.settings) !== placeOf(source.settings) && leftBehind(hubId, source.role, was)
  return left ? [`The source of "${name}" has another address now.${left}`] : []
}
