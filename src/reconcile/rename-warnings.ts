import type { AppliedPipeline } from '../config/applied.js'
import type { PipelineSpec } from '../config/setup.js'
import type { Pipeline } from '../runtime/pipeline.js'

/**
 * The source's warnings about columns that it would take for renamed ones under `next`. Call it before the source switches.
 * `before` and `after` are the tables that the configuration defines.
 */
export async function renameWarnings(
  pipeline: Pipeline,
  { source }: PipelineSpec,
  before: AppliedPipeline['tables'] = {},
  after: AppliedPipeline['tables'] = {},
): Promise<string[]> {
  const losesColumn = Object.entries(after).some(([table, columns]) =>
    before[table]?.some((old) => !columns.includes(old)),
  )
  const open = losesColumn ? await pipeline.source.get().catch(() => undefined) : undefined
  return (await open?.renameWarnings?.(source.settings, source.resources)) ?? []
}
