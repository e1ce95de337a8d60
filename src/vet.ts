import { isDeepStrictEqual } from 'node:util'
import type { Caller, Fault } from '../sdk/index.js'
import type { Access } from './access/access.js'
import { callerOf, INBOUND_SCOPE, reaches, tokenState } from './access/model.js'
import { findDeclared } from './access/token-files.js'
import { type AppliedPipeline, fingerprint, toApplied } from './applied.js'
import { type ConfigDocument, ConfigError } from './config/document.js'
import { describeFaults, type Inspection, inspectPipeline, resourceFaults } from './config/inspect.js'
import type { PlacedResource, Setup } from './config/setup.js'

/** A database that doesn't answer must not keep the listeners from starting. */
const DISCOVERY_MS = 3000

/**
 * Checks a candidate against its agents and against what was applied before it, and answers the record of it.
 * Throws a ConfigError for any fault that the candidate brings.
 */
export async function vet(
  document: ConfigDocument,
  setup: Setup,
  before: readonly AppliedPipeline[],
  access: Access,
): Promise<AppliedPipeline[]> {
  const refuse = (faults: readonly Fault[]): void => {
    if (faults.length > 0) throw new ConfigError(describeFaults(faults, document, setup))
  }
  const saved = before.flatMap(({ source }) => source.resources)
  const isSaved = ({ kind, id, value }: PlacedResource): boolean =>
    saved.some((other) => other.kind === kind && other.id === id && isDeepStrictEqual(other.value, value))
  // Tokens that expire or are revoked after a resource was saved never stop the hub.
  refuse(resourceFaults(setup, (resource) => (isSaved(resource) ? undefined : callersOf(resource, setup, access))))

  const inspections = await Promise.all(setup.pipelines.map((pipeline) => inspectPipeline(pipeline, DISCOVERY_MS)))
  const results = inspections.map((inspection) => {
    const { pipeline, tables = [] } = inspection
    const applied = toApplied(pipeline, pipeline.source.role.evolves ? [] : tables)
    const earlier = before.find(({ key }) => key === applied.key)
    // A database that has changed under an unchanged pipeline stops that pipeline's lanes, and no more.
    const unchanged = earlier && fingerprint(earlier) === fingerprint(applied)
    return { applied, faults: unchanged ? [] : faultsOf(inspection, earlier) }
  })
  refuse(results.flatMap(({ faults }) => faults))
  return results.map(({ applied }) => applied)
}

function faultsOf({ pipeline, faults, plans }: Inspection, earlier: AppliedPipeline | undefined): Fault[] {
  const running = new Set(earlier?.targets.flatMap(({ entities }) => entities.map(({ id }) => id)))
  return [
    ...faults,
    ...plans.flatMap((plan) => {
      const mayGainColumns = pipeline.source.role.evolves && running.has(plan.entity.id)
      return mayGainColumns ? plan.faults : [...plan.faults, ...plan.unplaced]
    }),
  ]
}

function callersOf({ owner }: PlacedResource, setup: Setup, access: Access): Caller[] {
  const declared = setup.pipelines.find(({ name }) => name === owner.pipeline)?.source.tokens ?? []
  const fromFile = declared.flatMap(({ name, collections }) => {
    const token = findDeclared(access, owner.pipeline, name)
    if (!token) return [{ tokenIds: [], collections }]
    return tokenState(token) === 'active' ? [{ ...callerOf(token), collections }] : []
  })
  const stored = [...access.tokens.values()].filter(
    (token) =>
      !token.outputFile &&
      tokenState(token) === 'active' &&
      token.permissionScopes.includes(INBOUND_SCOPE) &&
      reaches(token, owner.pipeline, owner.agent),
  )
  return [...fromFile, ...stored.map(callerOf)]
}
