import { isDeepStrictEqual } from 'node:util'
import type { TableId } from '../../sdk/index.js'
import { runAlike, toApplied } from '../config/applied.js'
import type { AgentSpec, PipelineSpec } from '../config/setup.js'

/** By target: the names of the lanes that must restart. */
export type ChangedLanes = ReadonlyMap<string, ReadonlySet<string>>

/** An agent without its settings and resources, if its `definitions` let those be compared table by table. */
const frameOf = <Spec extends AgentSpec>(agent: Spec): Spec =>
  agent.role.definitions ? { ...agent, settings: undefined, resources: [] } : agent

function changeTest(was: AgentSpec, is: AgentSpec): (table: TableId) => boolean {
  const [before, after] = [was, is].map(({ role, settings, resources }) => role.definitions?.(settings, resources))
  return (table) => !isDeepStrictEqual(before?.get(table), after?.get(table))
}

/** Pure. The lanes that use a definition that differs between two specs. Undefined if more differs, so that all must restart. */
export function changedLanes(was: PipelineSpec, is: PipelineSpec): ChangedLanes | undefined {
  const [before, after] = [was, is].map((spec) =>
    toApplied({ ...spec, source: frameOf(spec.source), targets: spec.targets.map(frameOf) }, [], true),
  )
  if (!before || !after || !runAlike(before, after)) return undefined
  const sourceChanges = changeTest(was.source, is.source)
  return new Map(
    is.targets.map((target, index) => {
      const targetChanges = changeTest(was.targets[index] as AgentSpec, target)
      const changed = target.entities.filter((entity) => sourceChanges(entity.source) || targetChanges(entity.target))
      return [target.name, new Set(changed.map(({ lane }) => lane))]
    }),
  )
}
