import type { Caller, EgressSettings, Fault, Path } from '../../sdk/index.js'
import type { Access } from '../access/access.js'
import { joinedAllowlists } from '../access/allowlists.js'
import { unknownAccess } from '../access/seed.js'
import { findDeclared } from '../access/token-files.js'
import type { Consent } from '../common/consent.js'
import { callerOf, INBOUND_SCOPE, reaches, tokenState } from '../config/access-model.js'
import { type Applied, type AppliedPipeline, digestOf, fingerprint, toApplied } from '../config/applied.js'
import { type ConfigDocument, ConfigError } from '../config/document.js'
import { isUnder } from '../config/resolve.js'
import type { AgentSpec, PipelineSpec, PlacedResource, Setup } from '../config/setup.js'
import type { SharedFile } from '../config/shared-file.js'
import type { EntityPlan } from '../mapping/plan.js'
import { droppedColumns } from './dropped-columns.js'
import { describeErrors, type Inspection, inspectPipeline, resourceErrors } from './inspect.js'
import { listenerClashes } from './listeners.js'
import { reloadFindings } from './reload-findings.js'

/** A configuration that fits its schemas. */
export interface Resolved {
  readonly document: ConfigDocument
  readonly setup: Setup
  readonly egress: EgressSettings
  /** In a cluster: the document as all nodes get it. */
  readonly file?: SharedFile | undefined
}

export interface Candidate extends Resolved {
  /** It collects what the change would lose or break, and knows what of that was agreed to. */
  readonly consent: Consent
  /** For a change through the admin API: what it saves. */
  readonly edited?: Path | undefined
  /** A person has asked for the file, so it must pass all that `courier check` looks at. */
  readonly isReload?: boolean | undefined
}

/** A database that doesn't respond must not keep the listeners from starting. */
export const DISCOVERY_MS = 3000

/**
 * Checks a candidate against its agents and against what was applied before it. It throws for the candidate's own errors,
 * and adds what else it would break to its consent.
 */
export async function validateCandidate(
  candidate: Candidate,
  before: Applied,
  access: Access,
  earlierEgress: EgressSettings,
): Promise<{ applied: Applied; warnings: string[]; plans: EntityPlan[] }> {
  const { document, setup, consent, edited = [], file, isReload } = candidate
  const describe = (errors: readonly Fault[]): string[] => describeErrors(errors, document, setup)
  const saved = new Set(before.resources)
  // Tokens that expire or are revoked after a resource was saved never stop the hub.
  const isSaved = (resource: PlacedResource): boolean => saved.has(digestOf(resource))
  const invalid = resourceErrors(
    setup,
    (resource) => (isSaved(resource) ? undefined : callersOf(resource, setup, access)),
    isSaved,
  )
  invalid.push(...listenerClashes(setup))
  if (invalid.length > 0) throw new ConfigError(describe(invalid))

  const inspections = await Promise.all(setup.pipelines.map((pipeline) => inspectPipeline(pipeline, DISCOVERY_MS)))
  // An upgrade can break a driver under an unchanged pipeline, and the hub would accept rows that it can never deliver.
  const driverErrors = inspections.flatMap((inspection) => inspection.driverErrors)
  if (driverErrors.length > 0) throw new ConfigError(describe(driverErrors))
  const validating = inspections.map(async (inspection) => {
    const { pipeline, tables = [] } = inspection
    const applied = toApplied(pipeline, pipeline.source.role.evolves ? [] : tables, file !== undefined)
    const earlier = before.pipelines.find(({ key }) => key === applied.key)
    const { errors, stalls } = errorsOf(inspection, earlier)
    if (!earlier || errors.length + stalls.length === 0) return { applied, errors, stalls }
    // A database that has changed under an unchanged pipeline stops that pipeline's lanes, but not a start or an edit.
    if (fingerprint(earlier) === fingerprint(applied))
      return { applied, errors: [], stalls: isReload ? [...errors, ...stalls] : [] }
    const known = await errorsBefore(pipeline, earlier, file !== undefined)
    // Its entities then show their errors in the status, and their rows wait.
    if (known && isForced(pipeline, setup, isSaved)) return { applied, errors: [], stalls: [] }
    const isNew = ({ message }: Fault): boolean => !known?.has(message)
    const older = isReload ? [...errors, ...stalls].filter((error) => !isNew(error)) : []
    return { applied, errors: errors.filter(isNew), stalls: [...stalls.filter(isNew), ...older] }
  })
  const results = await Promise.all(validating)
  const errors = results.flatMap((result) => result.errors)
  const own = errors.filter(({ path }) => isUnder(path, edited))
  if (own.length > 0) throw new ConfigError(describe(own))
  const found = isReload
    ? await reloadFindings(candidate, inspections, before, earlierEgress)
    : { stalls: [], warnings: [] }
  const stalls = [...errors, ...results.flatMap((result) => result.stalls), ...found.stalls]
  consent.add(describe(stalls).map((message) => ({ code: 'WOULD_BREAK', message })))
  const applied = {
    pipelines: results.map((result) => result.applied),
    resources: [...setup.resources.values()].flat().map(digestOf),
    stored: setup.stored,
    file,
  }
  return { applied, warnings: describe(found.warnings), plans: inspections.flatMap(({ plans }) => plans) }
}

/** Where only resources have changed, which all pipelines of a plugin share: the errors that the earlier ones give too. */
async function errorsBefore(
  pipeline: PipelineSpec,
  earlier: AppliedPipeline,
  inCluster: boolean,
): Promise<Set<string> | undefined> {
  const was: PipelineSpec = {
    ...pipeline,
    source: { ...pipeline.source, resources: earlier.source.resources },
    targets: pipeline.targets.map((target, index) => ({
      ...target,
      resources: earlier.targets[index]?.resources ?? [],
    })),
  }
  if (fingerprint(toApplied(was, [], inCluster)) !== fingerprint(earlier)) return undefined
  const { errors, stalls } = errorsOf(await inspectPipeline(was, DISCOVERY_MS), earlier)
  return new Set([...errors, ...stalls].map(({ message }) => message))
}

/** Whether resources have changed, and each is declared by an agent of another pipeline whose settings force its changes. */
function isForced(
  pipeline: PipelineSpec,
  { pipelines, resources }: Setup,
  isSaved: (resource: PlacedResource) => boolean,
): boolean {
  const changed = [...resources.values()].flat().filter((resource) => !isSaved(resource))
  const forcing = pipelines
    .filter((other) => other !== pipeline)
    .flatMap(({ source, targets }): AgentSpec[] => [source, ...targets])
    .filter(({ role, settings }) => role.forces?.(settings))
  return changed.length > 0 && changed.every(({ path }) => forcing.some((agent) => isUnder(path, agent.path)))
}

/**
 * `stalls` are the source columns of running entities that have no place in their target. A database may have gained them
 * by itself, so they can be forced, where the other errors can't.
 */
function errorsOf(
  { pipeline, errors, plans, tables }: Inspection,
  earlier: AppliedPipeline | undefined,
): { errors: Fault[]; stalls: Fault[] } {
  const running = new Set(earlier?.targets.flatMap(({ entities }) => entities.map(({ id }) => id)))
  const mayGainColumns = ({ entity }: EntityPlan): boolean => !!pipeline.source.role.evolves && running.has(entity.id)
  const ofPlans = plans.flatMap((plan) =>
    mayGainColumns(plan) ? plan.errors : [...plan.errors, ...plan.unplaced, ...droppedColumns(plan, tables, earlier)],
  )
  return { errors: [...errors, ...ofPlans], stalls: plans.filter(mayGainColumns).flatMap(({ unplaced }) => unplaced) }
}

/** A resource that no agent declares may come to be served by any. */
function callersOf({ owner }: PlacedResource, setup: Setup, access: Access): Caller[] {
  const known = [...access.tokens.values(), ...unknownAccess(access, setup.access).tokens]
  const fromFile = setup.pipelines
    .filter(({ name }) => !owner || name === owner.pipeline)
    .flatMap((pipeline) =>
      pipeline.source.tokens.flatMap(({ name, collections }) => {
        const token = findDeclared(access, pipeline.name, name)
        const joins = joinedAllowlists(pipeline, collections, known, token)
        if (!token) return [{ tokenIds: [], collections, joins }]
        return tokenState(token) === 'active' ? [{ ...callerOf(token), collections, joins }] : []
      }),
    )
  const stored = known.filter(
    (token) =>
      !token.outputFile &&
      tokenState(token) === 'active' &&
      token.permissionScopes.includes(INBOUND_SCOPE) &&
      (!owner || reaches(token, owner.pipeline, owner.agent)),
  )
  return [...fromFile, ...stored.map(callerOf)]
}
