import type { Loss } from '../common/consent.js'
import type { AppliedPipeline } from '../config/applied.js'
import type { PipelineSpec } from '../config/setup.js'
import { locationsOf } from '../config/shared-tables.js'
import { installerOf } from '../runtime/cleanup.js'
import type { Pipeline } from '../runtime/pipeline.js'
import type { Runtime } from '../runtime/runtime.js'
import { abandonedRows } from './data-loss.js'

/** The changes that would stay behind if `next` points a pipeline's source at another database. Call it before the switch. */
export async function movedSourceRisks(
  { runtime, hubId }: { readonly runtime: Runtime; readonly hubId: string },
  pipeline: Pipeline,
  was: AppliedPipeline | undefined,
  next: PipelineSpec,
): Promise<Loss[]> {
  const { role, settings } = next.source
  if (!was || !role.evolves || !role.locate) return []
  const source = { ...next.source, settings: was.source.settings }
  const locations = locationsOf(source)
  if (locationsOf(next.source).some((location) => locations.includes(location))) return []

  // After a failover, or when a file is moved, the slot or the change log has come along.
  const installed = role.cleanup?.installs(installerOf(hubId, was)).names
  const found = await role.cleanup?.unused(settings, []).catch(() => [])
  if (found?.some(({ name }) => installed?.includes(name))) return []

  // At start, the pipeline is under its new settings already.
  if (pipeline.spec !== next) return abandonedRows(pipeline)
  const old = await runtime.loadPipeline({ ...next, source })
  return abandonedRows(old).finally(() => old.source.close())
}
