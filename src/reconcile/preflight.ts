import { isDeepStrictEqual } from 'node:util'
import { type EgressSettings, type Fault, type LaneOutline, type Path, type Table, tableId } from '../../sdk/index.js'
import { errorMessage, suggest } from '../../sdk/kit/index.js'
import type { AgentSpec, PipelineSpec, TargetSpec } from '../config/setup.js'
import { type EntityPlan, laneOutline } from '../mapping/plan.js'
import { findTable } from '../runtime/table-access.js'
import { laneNamesOf } from '../runtime/target-lanes.js'
import type { Inspection } from './inspect.js'

export type PreflightFinding = Fault & { readonly blocks: boolean }

export interface PreflightScope {
  readonly pipelines: readonly PipelineSpec[]
  /** Those of the pipelines that have no error in their settings. */
  readonly inspections: readonly Inspection[]
  /** The pipelines that exist only in the store, and are not inspected. */
  readonly storedNames: readonly string[]
  readonly egress: EgressSettings
}

export function placed(path: Path, { faults, warnings }: { faults: string[]; warnings: string[] }): PreflightFinding[] {
  return [...faults, ...warnings].map((message, index) => ({ path, message, blocks: index < faults.length }))
}

/** Asks each agent of a pipeline what its database or API lacks, such as a privilege. */
export async function preflight(inspection: Inspection, scope: PreflightScope): Promise<PreflightFinding[]> {
  const { pipeline, errors, outages } = inspection
  if (errors.length + outages.length > 0) return []
  const lanes = scope.pipelines
    .filter(
      ({ source }) =>
        source.role === pipeline.source.role && isDeepStrictEqual(source.settings, pipeline.source.settings),
    )
    .flatMap(({ targets }) => targets.flatMap(laneNamesOf)).length
  const sourceTables = [...new Set(inspection.plans.map(({ entity }) => entity.source))]
  const table = (agent: string, name: string): Table | undefined =>
    tableOf(scope, agent.includes('/') ? agent : `${pipeline.name}/${agent}`, name)
  const ask = async (
    { role, settings, resources, path }: AgentSpec,
    outlines: LaneOutline[],
  ): Promise<PreflightFinding[]> => {
    const findings = await role
      .advise?.(settings, { lanes, outlines, sourceTables, table, resources, egress: scope.egress })
      .catch((error) => ({ faults: [errorMessage(error)], warnings: [] }))
    return findings ? placed(path, findings) : []
  }
  const outlinesOf = (target: TargetSpec): LaneOutline[] =>
    laneNamesOf(target)
      .map((lane) => plansOf(inspection, target).filter(({ entity }) => entity.lane === lane))
      .filter((plans) => plans.every(({ mapping }) => mapping))
      .map((plans) => laneOutline(pipeline.source, target, plans))
  const asked = [ask(pipeline.source, []), ...pipeline.targets.map((target) => ask(target, outlinesOf(target)))]
  return (await Promise.all(asked)).flat()
}

const plansOf = ({ plans }: Inspection, { entities }: TargetSpec): EntityPlan[] =>
  plans.filter(({ entity }) => entities.includes(entity))

/** `agent` is `PIPELINE/NAME`. A table that a target will create counts. */
function tableOf(
  { pipelines, inspections, storedNames }: PreflightScope,
  agent: string,
  name: string,
): Table | undefined {
  const [pipelineName = '', agentName = ''] = agent.split('/')
  const inspection = inspections.find(({ pipeline }) => pipeline.name === pipelineName)
  if (!inspection && [...storedNames, ...pipelines.map((pipeline) => pipeline.name)].includes(pipelineName))
    return undefined
  const agents = inspection ? [inspection.pipeline.source, ...inspection.pipeline.targets] : []
  const place = agents.findIndex((candidate) => candidate.name === agentName)
  if (!inspection || place < 0) {
    const known = pipelines.flatMap((pipeline) =>
      [pipeline.source, ...pipeline.targets].map((each) => `${pipeline.name}/${each.name}`),
    )
    throw new Error(`There is no agent ${agent}.${suggest(agent, known)}`)
  }
  if (!agents[place]?.role.evolves) throw new Error(`The agent "${agentName}" is not a database.`)
  const existing = [inspection.tables, ...inspection.targetTables][place]
  const target = inspection.pipeline.targets[place - 1]
  const plans = target ? plansOf(inspection, target) : []
  if (!existing || plans.length < (target?.entities.length ?? 0) || plans.some(({ mapping }) => !mapping))
    return undefined
  const all = [...existing, ...plans.flatMap(({ mapping }) => mapping?.table ?? [])]
  return findTable(agentName, [...new Map(all.map((table) => [tableId(table), table])).values()], name)
}
