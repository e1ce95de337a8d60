import { type Applied, appliedTarget } from '../../config/applied.js'
import { type PipelineSpec, pipelineKey, type TargetSpec } from '../../config/setup.js'
import type { Runtime } from '../../runtime/runtime.js'
import type { History } from './select.js'

/** There may be thousands of parked rows, so they are read only when a table has gone. */
export type HistoryOf = (
  pipeline: PipelineSpec,
  target: TargetSpec,
) => Promise<History & { parked(): Promise<Set<string>> }>

/** For `courier check`, which reads no store. */
export const noHistory: HistoryOf = async () => ({
  entities: [],
  matches: undefined,
  started: new Set(),
  columns: new Map(),
  parked: async () => new Set(),
  blocking: new Map(),
})

/** Reads a target's history from what was applied and from its checkpoints. */
export function historyIn(runtime: Runtime, earlier: Pick<Applied, 'pipelines'>): HistoryOf {
  return async (spec, target) => {
    const { entities = [], matches } = appliedTarget(earlier, spec, target) ?? {}
    const pipeline = runtime.find(pipelineKey(spec)) ?? (await runtime.loadPipeline(spec))
    const lanes = [...(await pipeline.laneCheckpoints())].filter(([reader]) => reader.startsWith(`${target.name}/`))
    const applied = new Set(entities.map(({ id }) => id))
    const started = lanes.flatMap(([, lane]) => Object.keys(lane).filter((id) => lane[id]?.checked && applied.has(id)))
    return {
      entities,
      matches,
      started: new Set(started),
      columns: new Map(
        lanes.flatMap(([, lane]) => Object.entries(lane).map(([id, { mapped }]) => [id, mapped?.sourceColumns ?? []])),
      ),
      blocking: new Map(),
      async parked() {
        const parked = new Set<string>()
        for await (const { reader, entity, discarded } of pipeline.parkedRows())
          if (!discarded && reader.startsWith(`${target.name}/`)) parked.add(entity)
        return parked
      },
    }
  }
}
