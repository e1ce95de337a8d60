import type { Fault, Table } from '../../sdk/index.js'
import { errorMessage, redactor, suggest } from '../../sdk/kit/index.js'
import { joinedAllowlists } from '../access/allowlists.js'
import { tokenFileErrors } from '../access/token-files.js'
import { Refusal } from '../common/refusal.js'
import { type ConfigDocument, ConfigError } from '../config/document.js'
import { egressOf } from '../config/egress.js'
import { isUnder, resolveSetup } from '../config/resolve.js'
import type { Loaded, PipelineSpec, Setup } from '../config/setup.js'
import { type ConfigSource, readDocument } from '../config/source.js'
import type { Stored } from '../config/stored.js'
import { DataDir } from '../store/local/data-dir.js'
import { preflightCluster } from '../store/postgres/preflight.js'
import { AGENT_TIMEOUT_MS, describeErrors, discoverWithin, inspectPipeline, resourceErrors } from './inspect.js'
import { listenerClashes } from './listeners.js'
import { noHistory } from './patterns/history.js'
import { matchPatterns } from './patterns/match.js'
import { patternWarnings } from './patterns/notes.js'
import { placed, preflight } from './preflight.js'

export interface CheckReport {
  /** The hub would refuse the configuration. */
  readonly faults: string[]
  /** Agents that can't be reached, or whose database or API lacks something. */
  readonly outages: string[]
  /** What may block a lane later, tables that will be waited for, and columns and tables that will not be copied. */
  readonly warnings: string[]
}

/** The file with the definitions that were made through the admin API, which it may use. Errors are returned, not thrown. */
export async function resolveFile(source: ConfigSource, stored?: Stored): Promise<Loaded & { errors: Fault[] }> {
  const document = readDocument(source)
  return { document, ...(await resolveSetup(document, source.plugins ?? [], stored && { ...stored, pipelines: [] })) }
}

/**
 * Checks a configuration, its connections and its mappings. It changes nothing, and needs no running hub.
 * `stored` gives it the definitions that were made through the admin API, which the file may use.
 */
export async function checkConfig(source: ConfigSource, stored?: Stored): Promise<CheckReport> {
  const { document, setup, errors } = await resolveFile(source, stored)
  return report(document, setup, errors, source, stored)
}

/** Throws, with all that is wrong, unless the configuration fits its schemas. */
export async function loadSetup(source: ConfigSource, stored?: Stored): Promise<Loaded> {
  const document = readDocument(source)
  const { setup, errors } = await resolveSetup(document, source.plugins ?? [], stored)
  if (errors.length > 0) throw new ConfigError((await report(document, setup, errors, source, stored)).faults)
  return { document, setup }
}

async function report(
  document: ConfigDocument,
  setup: Setup,
  schemaErrors: readonly Fault[],
  source: ConfigSource,
  stored: Stored | undefined,
): Promise<CheckReport> {
  const egress = egressOf({ document, setup }, source)
  const errors = [
    ...schemaErrors,
    ...listenerClashes(setup),
    // A store may hold tokens that the file knows nothing of.
    ...resourceErrors(setup, ({ owner }) => {
      const pipeline = setup.pipelines.find(({ name }) => name === owner?.pipeline)
      return setup.cluster || DataDir.exists(setup.dataDir) || setup.access.tokens.length > 0
        ? undefined
        : pipeline?.source.tokens.map(({ collections }) => ({
            tokenIds: [],
            collections,
            joins: joinedAllowlists(pipeline, collections),
          }))
    }),
  ]
  const isValid = (pipeline: PipelineSpec): boolean => !errors.some(({ path }) => isUnder(path, pipeline.path))
  const written = setup.pipelines.filter(isValid)
  const { pipelines: valid } = await matchPatterns({ ...setup, pipelines: written }, noHistory, AGENT_TIMEOUT_MS)
  const inspections = await Promise.all(valid.map((pipeline) => inspectPipeline(pipeline, AGENT_TIMEOUT_MS)))
  const plans = inspections.flatMap((inspection) => inspection.plans)
  const scope = {
    pipelines: [...valid, ...setup.pipelines.filter((pipeline) => !isValid(pipeline))],
    inspections,
    storedNames: stored?.pipelines.map(({ name }) => name) ?? [],
    egress,
  }
  const findings = (await Promise.all(inspections.map((inspection) => preflight(inspection, scope)))).flat()
  if (setup.cluster && !errors.some(({ path }) => path[0] === 'cluster'))
    findings.push(...placed(['cluster', 'postgres'], await preflightCluster(setup.cluster)))
  // In a cluster, another node may have made the token.
  findings.push(...(await tokenFileErrors(valid)).map((error) => ({ ...error, blocks: !setup.cluster })))
  const describe = (list: readonly Fault[]): string[] => describeErrors(list, document, setup)
  return {
    faults: describe([
      ...errors,
      ...inspections.flatMap((inspection) => inspection.errors),
      ...plans.flatMap((plan) => [...plan.errors, ...plan.unplaced]),
    ]),
    outages: describe([
      ...inspections.flatMap((inspection) => inspection.outages),
      ...findings.filter(({ blocks }) => blocks),
    ]),
    warnings: describe([
      ...plans.flatMap(({ warnings, awaited }) =>
        awaited ? [{ ...awaited, message: `${awaited.message} It will be waited for.` }] : warnings,
      ),
      ...valid.flatMap(patternWarnings),
      ...findings.filter(({ blocks }) => !blocks),
    ]),
  }
}

/** The tables of the agent `NAME`, or `PIPELINE/NAME`. It changes nothing, and needs no running hub. */
export async function discoverAgent(source: ConfigSource, name: string, stored?: Stored): Promise<Table[]> {
  const { document, setup, errors } = await resolveFile(source, stored)
  const agents = setup.pipelines.flatMap((pipeline) =>
    [pipeline.source, ...pipeline.targets].map((agent) => ({ agent, fullName: `${pipeline.name}/${agent.name}` })),
  )
  const [found, another] = agents.filter(({ agent, fullName }) => fullName === name || agent.name === name)
  const known = agents.map(({ fullName }) => fullName)
  // Another pipeline's errors, such as its unset secrets, are no reason to refuse.
  if (!found && errors.length > 0) throw new ConfigError(describeErrors(errors, document, setup))
  if (!found) throw new Refusal('BAD_REQUEST', `There is no agent "${name}".${suggest(name, known)}`)
  if (another) throw new Refusal('BAD_REQUEST', `Several agents are named "${name}". Write it as ${found.fullName}.`)
  return discoverWithin(found.agent, AGENT_TIMEOUT_MS).catch((error) => {
    throw new Error(redactor(setup.secrets)(errorMessage(error)))
  })
}
