import { isDeepStrictEqual } from 'node:util'
import type { EgressSettings, Fault } from '../../sdk/index.js'
import { type Applied, fingerprint, toApplied } from '../config/applied.js'
import { isUnder } from '../config/resolve.js'
import { pipelineKey, type Setup } from '../config/setup.js'
import type { Inspection } from './inspect.js'
import { preflight } from './preflight.js'

/**
 * What `courier check` reports of the agents' other sides. It refuses a reload where the file has changed: for an agent that
 * can't be reached under new settings, and for what a changed pipeline lacks. An outage of an unchanged agent only warns,
 * since that is when limits get raised.
 */
export async function reloadFindings(
  { setup, egress, file }: { setup: Setup; egress: EgressSettings; file?: unknown },
  inspections: readonly Inspection[],
  before: Applied,
): Promise<{ stalls: Fault[]; warnings: Fault[] }> {
  const scope = { pipelines: setup.pipelines, inspections, storedNames: [], egress }
  const findings = inspections.map(async (inspection) => {
    const { pipeline, outages } = inspection
    const now = toApplied(pipeline, [], file !== undefined)
    const earlier = before.pipelines.find(({ key }) => key === pipelineKey(pipeline))
    if (earlier && fingerprint(earlier) === fingerprint(now)) return { stalls: [], warnings: outages }
    const known = earlier ? [earlier.source, ...earlier.targets] : []
    const changed = [now.source, ...now.targets].filter(
      ({ name, settings }) =>
        !known.some((old) => old.name === name && isDeepStrictEqual(old.settings, asStored(settings))),
    )
    const isChanged = (outage: Fault): boolean => changed.some(({ path }) => isUnder(outage.path, path))
    const lacks = (await preflight(inspection, scope)).filter(({ blocks }) => blocks)
    return { stalls: [...outages.filter(isChanged), ...lacks], warnings: outages.filter((each) => !isChanged(each)) }
  })
  const all = await Promise.all(findings)
  return { stalls: all.flatMap(({ stalls }) => stalls), warnings: all.flatMap(({ warnings }) => warnings) }
}

const asStored = (settings: unknown): unknown => JSON.parse(JSON.stringify(settings))
