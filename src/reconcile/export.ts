import { stringify } from 'yaml'
import type { JsonSchema } from '../../sdk/index.js'
import { isRecord, REFERENCE } from '../../sdk/kit/index.js'
import type { Access } from '../access/access.js'
import { Refusal } from '../common/refusal.js'
import { ADMIN_FILE_TOKEN, tokenState } from '../config/access-model.js'
import { EMBEDDED_FUNCTION } from '../config/column-rules.js'
import type { ConfigDocument } from '../config/document.js'
import { hubSchema } from '../config/schema.js'
import { mapPipelineSecrets, mapSecrets, masked, type Replace } from '../config/secrets.js'
import type { PipelineSpec, Setup } from '../config/setup.js'
import { mapResources, type Stored } from '../config/stored.js'
import type { Runtime } from '../runtime/runtime.js'
import type { TargetLanes } from '../runtime/target-lanes.js'
import { withOtherColumns } from './export-columns.js'

function mapStoredSecrets({ plugins }: Setup, { pipelines, resources }: Stored, replace: Replace): Stored {
  const within =
    (name: string): Replace =>
    (secret, path, earlier) =>
      replace(secret, [name, ...path], earlier)
  return {
    pipelines: pipelines.map((pipeline) => mapPipelineSecrets(plugins, pipeline, within(pipeline.name))),
    resources: mapResources(resources, (plugin, kind, values) => {
      const described = plugins.get(plugin)?.resources?.[kind]
      return described ? values.map((value) => mapSecrets(described.schema, value, within(described.idOf(value)))) : []
    }),
  }
}

export const maskedStored = (setup: Setup): Stored => mapStoredSecrets(setup, setup.stored, masked)

/** The file and all that the admin API has made, as one file. The file's own references stay as they are. */
export async function exportConfig({ unfilled }: ConfigDocument, runtime: Runtime, access: Access): Promise<string> {
  const setup = runtime.running
  refuseFunctions(setup)
  const variables: string[] = []
  const referenced: Replace = (secret, path) => {
    if (/^(\w+ )?\$\{(env|file):[^}]+\}$/.test(secret)) return secret
    const stem = path
      .join('_')
      .toUpperCase()
      .replace(/[^A-Z0-9]+/g, '_')
      .replace(/_(SOURCE|COURIER|COLLECTIONS|ENDPOINTS|VALUETEMPLATE)(?=_|$)/g, '')
    let name = `COURIER_${stem}`
    for (let count = 2; variables.includes(name); count++) name = `COURIER_${stem}_${count}`
    variables.push(name)
    return `\${env:${name}}`
  }

  const written = unfilled as Partial<Stored> & { access?: unknown; proxy?: string }
  const {
    pipelines = [],
    resources = {},
    access: _seeded,
    ...settings
  } = mapSecrets(hubSchema as JsonSchema, written, referenced)
  const fromFile = mapStoredSecrets(setup, { pipelines, resources }, referenced)
  const fromApi = mapStoredSecrets(setup, asPlainText(setup.stored), referenced)
  const merged: Record<string, Record<string, object[]>> = {}
  for (const [plugin, byKind] of [...Object.entries(fromFile.resources), ...Object.entries(fromApi.resources)]) {
    for (const [kind, values] of Object.entries(byKind))
      merged[plugin] = { ...merged[plugin], [kind]: [...(merged[plugin]?.[kind] ?? []), ...values] }
  }

  const tokens = [...access.tokens.values()]
    .filter(
      (token) => tokenState(token) === 'active' && !token.outputFile && !token.kind && token.name !== ADMIN_FILE_TOKEN,
    )
    .map(({ id, name, owner, hash, permissionScopes, scopes, collections, expiresAt, expiresInDays, formerIds }) => ({
      ...{ id, name, owner, hash, permissionScopes, scopes, collections, expiresAt, expiresInDays, formerIds },
    }))
  const users = [...access.users.values()].map(({ name, role }) => ({ name, role }))
  // A setup has the file's pipelines and then the stored ones, each in the order in which they are written.
  const spelledOut = [...fromFile.pipelines, ...fromApi.pipelines].map(async (pipeline, index) => {
    const spec = setup.pipelines[index] as PipelineSpec
    return withPauses(await withOtherColumns(pipeline, spec, setup, asPlainText), runtime.pipeline(spec.name).targets)
  })
  const config = {
    ...settings,
    // Only a proxy's URL with a password of its own is a secret.
    ...(/(?<!:\$\{[^}]+\})@/.test(written.proxy ?? '') && { proxy: referenced('', ['proxy'], undefined) }),
    pipelines: await Promise.all(spelledOut),
    resources: merged,
    access: asPlainText({ users, tokens }),
  }
  const header =
    variables.length > 0 ? ['# Set these before you run it:', ...variables.map((name) => `#   ${name}`), ''] : []
  return header.join('\n') + stringify(config, { aliasDuplicateObjects: false, lineWidth: 0 })
}

/** A target that is paused now must not start to deliver where the export is run. */
async function withPauses(pipeline: object, running: readonly TargetLanes[]): Promise<object> {
  const { targets } = pipeline as { targets?: { startPaused?: boolean }[] | null }
  if (!targets) return pipeline
  const marked = targets.map(async ({ startPaused: _written, ...target }, index) =>
    (await running[index]?.isPausedInStore()) ? { ...target, startPaused: true } : target,
  )
  return { ...pipeline, targets: await Promise.all(marked) }
}

function refuseFunctions({ pipelines }: Setup): void {
  const entities = pipelines.flatMap(({ targets }) =>
    targets.flatMap(({ entities, patterns = [] }) => [...entities, ...patterns]),
  )
  for (const { id, columns = {} } of entities) {
    const [name] = Object.entries(columns).find(([, rule]) => String(rule?.call).startsWith(EMBEDDED_FUNCTION)) ?? []
    if (name === undefined) continue
    const remedy = 'Put it in a module, and name that in "call".'
    throw new Refusal('BAD_REQUEST', `A file can't hold the function that "${name}" of ${id} calls. ${remedy}`)
  }
}

/** What someone typed into the admin API must not turn into a reference by being written to a file. */
function asPlainText<T>(value: T): T {
  if (typeof value === 'string') return value.replace(REFERENCE, (reference) => `$${reference}`) as T
  if (Array.isArray(value)) return value.map(asPlainText) as T
  return isRecord(value)
    ? (Object.fromEntries(Object.entries(value).map(([key, item]) => [key, asPlainText(item)])) as T)
    : value
}
