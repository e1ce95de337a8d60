import { isDeepStrictEqual } from 'node:util'
import type { EgressSettings, Fault } from '../../sdk/index.js'
import { type Applied, type AppliedPipeline, fingerprint, toApplied } from '../config/applied.js'
import { isUnder } from '../config/resolve.js'
import { pipelineKey, type Setup } from '../config/setup.js'
import type { Inspection } from './inspect.js'
import { preflight } from './preflight.js'

interface Findings {
  readonly stalls: Fault[]
  readonly warnings: Fault[]
}

/**
 * Runs the connection and preflight checks of `courier check` for a reload. An agent that can't be reached under new settings, and
 * anything that a changed pipeline lacks, refuse the reload unless it is forced. An outage of an unchanged agent is only a
 * warning, since an outage is when people raise limits.
 */
export async function reloadFindings(
  { setup, egress, file }: { setup: Setup; egress: EgressSettings; file?: unknown },
  inspections: readonly Inspection[],
  before: Applied,
  earlierEgress: EgressSettings,
): Promise<Findings> {
  const scope = { pipelines: setup.pipelines, inspections, storedNames: [], egress }
  const findings = inspections.map(async (inspection) => {
    const { pipeline, outages } = inspection
    const now = toApplied(pipeline, [], file !== undefined)
    const earlier = before.pipelines.find(({ key }) => key === pipelineKey(pipeline))
    const isSame = earlier !== undefined && fingerprint(earlier) === fingerprint(now)
    const egressIsSame = isDeepStrictEqual(egress, earlierEgress)
    if (isSame && egressIsSame) return { stalls: [], warnings: outages }
    const found = await preflight(inspection, scope)
    // What only the new rules for egress bring up is a destination that they refuse.
    const known = egressIsSame ? found : await preflight(inspection, { ...scope, egress: earlierEgress })
    const refused = found.filter(({ message }) => !known.some((old) => old.message === message))
    if (isSame) return { stalls: refused, warnings: outages }
    const agents = earlier ? [earlier.source, ...earlier.targets] : []
    const changed = [now.source, ...now.targets].filter(
      ({ name, settings }) =>
        !agents.some((old) => old.name === name && isDeepStrictEqual(old.settings, asStored(settings))),
    )
    const isChanged = (outage: Fault): boolean => changed.some(({ path }) => isUnder(outage.path, path))
    const lacks = found.filter((each) => each.blocks || refused.includes(each))
    const awaited = awaitedTables(inspection, inspections, earlier)
    return {
      stalls: [...outages.filter(isChanged), ...lacks, ...awaited.stalls],
      warnings: [
        ...outages.filter((each) => !isChanged(each)),
        ...found.filter((each) => !lacks.includes(each)),
        ...awaited.warnings,
      ],
    }
  })
  const all = await Promise.all(findings)
  return { stalls: all.flatMap(({ stalls }) => stalls), warnings: all.flatMap(({ warnings }) => warnings) }
}

/** A lane waits for all its source tables, so a new entity with a mistyped one would stop those that run there. */
function awaitedTables(
  { pipeline, plans }: Inspection,
  all: readonly Inspection[],
  earlier: AppliedPipeline | undefined,
): Findings {
  const findings: Findings = { stalls: [], warnings: [] }
  const created = all.flatMap((other) => other.plans).filter(({ mapping }) => mapping)
  for (const { name, entities } of pipeline.targets) {
    const ids = earlier?.targets.find((target) => target.name === name)?.entities.map(({ id }) => id) ?? []
    const own = plans.filter(({ entity }) => entities.includes(entity))
    for (const { entity, awaited } of own) {
      if (!awaited) continue
      const runs = own.some((plan) => plan.mapping && plan.entity.lane === entity.lane && ids.includes(plan.entity.id))
      const isComing = created.some((plan) => plan.entity.target === entity.source)
      const stalls = runs && !isComing && !ids.includes(entity.id)
      const who = stalls ? 'The running entities of its lane would wait for it.' : 'It will be waited for.'
      findings[stalls ? 'stalls' : 'warnings'].push({ ...awaited, message: `${awaited.message} ${who}` })
    }
  }
  return findings
}

const asStored = (settings: unknown): unknown => JSON.parse(JSON.stringify(settings))
