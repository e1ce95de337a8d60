import { type Caller, errorKind, type Fault, type Table } from '../../sdk/index.js'
import { DRIVER_UNUSABLE, errorCode, errorMessage, redactor, within } from '../../sdk/kit/index.js'
import type { ConfigDocument, PlacedFault } from '../config/document.js'
import type { AgentSpec, PipelineSpec, PlacedResource, Setup } from '../config/setup.js'
import { locateStored, STORED } from '../config/stored.js'
import { type EntityPlan, planEntities } from '../mapping/plan.js'

export interface Inspection {
  readonly pipeline: PipelineSpec
  /** Settings that can never work. */
  readonly errors: Fault[]
  /** Those of `errors` that come from a driver that can't be loaded. */
  readonly driverErrors: Fault[]
  /** Agents that can't be reached just now. */
  readonly outages: Fault[]
  /** The source's tables, unless it is out. */
  readonly tables: Table[] | undefined
  /** Each target's tables, unless it is out. */
  readonly targetTables: (Table[] | undefined)[]
  readonly plans: EntityPlan[]
}

/** The tokens that may call a resource, or undefined where they must not decide whether it is valid. */
export type CallersOf = (resource: PlacedResource) => readonly Caller[] | undefined

export function resourceErrors(
  setup: Setup,
  callersOf: CallersOf,
  isSaved = (_resource: PlacedResource): boolean => true,
): Fault[] {
  return [...setup.resources].flatMap(([plugin, resources]) =>
    resources.flatMap((resource) => {
      const stored = resource.path[0] === STORED && isSaved(resource)
      const errors = plugin.resources?.[resource.kind]?.check(resource, {
        resources,
        callers: callersOf(resource),
        stored,
      })
      return (errors ?? []).map(({ path, message }) => ({ path: [...resource.path, ...path], message }))
    }),
  )
}

/** Discovers a pipeline's tables and checks its mappings against them. Changes nothing. */
export async function inspectPipeline(pipeline: PipelineSpec, timeoutMs: number): Promise<Inspection> {
  const errors: Fault[] = []
  const driverErrors: Fault[] = []
  const outages: Fault[] = []
  const [sourceTables, ...targetTables] = await Promise.all(
    [pipeline.source, ...pipeline.targets].map((agent) =>
      discoverWithin(agent, timeoutMs).catch((error) => {
        const list = errorKind(error) === 'invalid' ? errors : outages
        const fault = {
          path: [...agent.path, 'config'],
          message: `${pipeline.name}/${agent.name}: ${errorMessage(error)}`,
        }
        list.push(fault)
        if (errorCode(error) === DRIVER_UNUSABLE) driverErrors.push(fault)
      }),
    ),
  )
  const plans = pipeline.targets.flatMap((spec, index) => {
    const tables = targetTables[index]
    return sourceTables && tables ? planEntities({ spec: pipeline.source, tables: sourceTables }, { spec, tables }) : []
  })
  return {
    pipeline,
    errors,
    driverErrors,
    outages,
    tables: sourceTables ?? undefined,
    targetTables: targetTables.map((tables) => tables ?? undefined),
    plans,
  }
}

/** How long an agent may take to list its tables or rows, where no start or change waits for it. */
export const AGENT_TIMEOUT_MS = 15_000

export const responseWithin = <T>(timeoutMs: number, response: Promise<T>): Promise<T> =>
  within(timeoutMs, response, `No response within ${timeoutMs / 1000} s.`)

export async function discoverWithin(
  { role, settings, resources }: Pick<AgentSpec, 'role' | 'settings' | 'resources'>,
  timeoutMs: number,
): Promise<Table[]> {
  return responseWithin(timeoutMs, role.discover(settings, resources))
}

/** One line for each error, in the document's order and with no secret. */
export function describeErrors(errors: readonly PlacedFault[], document: ConfigDocument, { secrets }: Setup): string[] {
  const redact = redactor(secrets)
  const lines = errors.map(
    ({ path, message, offset }) =>
      `${path[0] === STORED ? locateStored(path) : document.locate(path, offset)} ${redact(message)}`,
  )
  return [...new Set(lines)].sort(new Intl.Collator('en', { numeric: true }).compare)
}
