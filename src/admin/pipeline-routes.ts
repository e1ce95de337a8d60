import type { JsonSchema, TargetRole } from '../../sdk/index.js'
import { errorMessage, redactor } from '../../sdk/kit/index.js'
import { Refusal } from '../common/refusal.js'
import { pipelineSchema } from '../config/schema.js'
import { mapPipelineSecrets, masked, unmasked } from '../config/secrets.js'
import type { Setup } from '../config/setup.js'
import { type Edit, ownerOf, STORED } from '../config/stored.js'
import { exportConfig, maskedStored } from '../reconcile/export.js'
import { AGENT_TIMEOUT_MS, discoverWithin } from '../reconcile/inspect.js'
import { readGiven } from './given-settings.js'
import { type Call, jsonObject, type Route, route, withWarnings } from './route.js'
import { statusFor } from './shown-status.js'
import { requireCurrent, versioned } from './versions.js'

/** A plugin as `GET /plugins` lists it. */
export interface PluginInfo<Schema = JsonSchema> {
  readonly name: string
  readonly source?: PluginRoleInfo<Schema>
  readonly target?: PluginRoleInfo<Schema>
  /** The schema of each kind of resource. */
  readonly resources: Readonly<Record<string, Schema>>
}

type PluginRoleInfo<Schema = JsonSchema> = Pick<
  TargetRole<unknown, Schema>,
  'settings' | 'evolves' | 'serial' | 'compares'
>

/** The pipeline's status, with the `ETag` of its configuration. */
async function statusOf(call: Call, name: string, more?: object, status?: number): Promise<Response> {
  const pipeline = call.runtime.pipeline(name)
  return versioned(call, pipeline.spec.written, { ...(await statusFor(call, name)), ...more }, status)
}

/** The pipeline that the request changes. */
function ownPipeline(call: Call): { name: string; written: unknown } {
  const { spec } = call.runtime.pipeline(call.param('pipeline'))
  requireCurrent(call, spec.written, `The pipeline "${spec.name}"`)
  if (ownerOf(spec) === 'api') return spec
  throw new Refusal(
    'OWNED_BY_FILE',
    `The pipeline "${spec.name}" belongs to the configuration file. Change it there, or make a copy.`,
  )
}

function saving({ stored, plugins }: Setup, given: { name: string }, earlier?: unknown): Edit {
  const pipeline = mapPipelineSecrets(plugins, given, unmasked, earlier)
  const pipelines = stored.pipelines.some(({ name }) => name === given.name)
    ? stored.pipelines.map((other) => (other.name === given.name ? pipeline : other))
    : [...stored.pipelines, pipeline]
  return { stored: { ...stored, pipelines }, path: [STORED, 'pipelines', given.name] }
}

const discovery = (agent: Parameters<typeof discoverWithin>[0], secrets: readonly string[] = []): Promise<unknown> =>
  discoverWithin(agent, AGENT_TIMEOUT_MS).catch((error) => {
    throw new Refusal('AGENT_UNAVAILABLE', redactor(secrets)(errorMessage(error)))
  })

export const pipelineRoutes: Route[] = [
  {
    method: 'POST',
    path: '/pipelines',
    access: 'write',
    status: 201,
    summary:
      "Add a pipeline, written as in the configuration file. With `?copyOf=`, a mask stands for that pipeline's secret.",
    describedBody: pipelineSchema,
    async handle(call) {
      const given = await jsonObject(call)
      const name = String(given.name ?? '')
      await call.edit(call.force, (setup) => {
        const taken = setup.pipelines.some((other) => other.name.toLowerCase() === name.toLowerCase())
        if (taken) throw new Refusal('CONFLICT', `The pipeline "${name}" exists already. Choose another name.`)
        const original = call.query('copyOf')
        return saving(setup, { ...given, name }, original && call.runtime.pipeline(original).spec.written)
      })
      return statusOf(call, name, undefined, 201)
    },
  },
  {
    method: 'GET',
    path: '/pipelines/:pipeline',
    access: 'monitor',
    summary: 'One pipeline with its agents and the status of its entities.',
    handle: (call) => statusOf(call, call.param('pipeline')),
  },
  {
    method: 'GET',
    path: '/pipelines/:pipeline/config',
    access: 'read',
    summary: "A pipeline's agents and entities as they are written. Secrets are masked.",
    handle(call) {
      const { written } = call.runtime.pipeline(call.param('pipeline')).spec
      return versioned(call, written, mapPipelineSecrets(call.runtime.running.plugins, written, masked))
    },
  },
  {
    method: 'PUT',
    path: '/pipelines/:pipeline',
    access: 'write',
    wholeHub: true,
    summary: 'Replace a pipeline. A secret that is sent as its mask stays as it is.',
    describedBody: pipelineSchema,
    async handle(call) {
      const given = await jsonObject(call)
      const warnings = await call.edit(call.force, (setup) => {
        const { name, written } = ownPipeline(call)
        if ((given.name ?? name) !== name)
          throw new Refusal('BAD_REQUEST', "A pipeline can't be renamed. Add a new one, then remove this one.")
        return saving(setup, { ...given, name }, written)
      })
      return statusOf(call, call.param('pipeline'), withWarnings(warnings))
    },
  },
  {
    method: 'DELETE',
    path: '/pipelines/:pipeline',
    access: 'write',
    summary: 'Remove a pipeline, and what it installed in its databases.',
    handle: (call) =>
      call
        .edit(call.force, ({ stored }) => {
          const { name } = ownPipeline(call)
          return {
            stored: { ...stored, pipelines: stored.pipelines.filter((other) => other.name !== name) },
            path: [STORED, 'pipelines', name],
          }
        })
        .then(withWarnings),
  },
  {
    method: 'GET',
    path: '/pipelines/:pipeline/agents/:agent/discovery',
    access: 'read',
    summary: "An agent's tables and columns.",
    handle({ runtime, param }) {
      const { source } = runtime.pipeline(param('pipeline')).spec
      return discovery(source.name === param('agent') ? source : runtime.target(param('pipeline'), param('agent')).spec)
    },
  },
  route({
    method: 'POST',
    path: '/discovery',
    access: 'write',
    summary: 'The tables and columns that an agent with these settings would have. Nothing is saved.',
    body: {
      type: 'object',
      required: ['plugin', 'role'],
      additionalProperties: false,
      properties: {
        plugin: { type: 'string' },
        role: { enum: ['source', 'target'] },
        config: { type: 'object', default: {} },
      },
    },
    handle(call) {
      const { runtime, body } = call
      const { plugins, resources } = runtime.running
      const plugin = plugins.get(body.plugin)
      const role = plugin?.[body.role]
      if (!plugin || !role) throw new Refusal('NOT_FOUND', `No plugin "${body.plugin}" can be a ${body.role}.`)
      const { value: settings, secrets } = readGiven(call, role.settings, body.config)
      // The definitions in these very settings count too, in place of saved ones with the same ids.
      const declared = role.declares?.(settings) ?? []
      const others = (resources.get(plugin) ?? []).filter(
        (saved) => !declared.some(({ kind, id }) => kind === saved.kind && id === saved.id),
      )
      return discovery({ role, settings, resources: [...others, ...declared] }, secrets)
    },
  }),
  {
    method: 'GET',
    path: '/plugins',
    access: 'read',
    summary: 'The plugins that a pipeline may use, with the schemas of their settings.',
    handle: ({ runtime }) =>
      [...runtime.running.plugins].map(([name, plugin]): PluginInfo => {
        const shown = (role: PluginRoleInfo | undefined): PluginRoleInfo | undefined =>
          role && { settings: role.settings, evolves: role.evolves, serial: role.serial, compares: role.compares }
        const resources = Object.fromEntries(
          Object.entries(plugin.resources ?? {}).map(([kind, { schema }]) => [kind, schema]),
        )
        return { name, source: shown(plugin.source), target: shown(plugin.target), resources }
      }),
  },
  {
    method: 'GET',
    path: '/stored',
    access: 'read',
    summary: 'The pipelines and definitions that were made through this API. Secrets are masked.',
    handle: ({ runtime }) => maskedStored(runtime.running),
  },
  {
    method: 'GET',
    path: '/export',
    access: 'write',
    summary: 'Everything as one configuration file, with references in place of secrets.',
    handle: async ({ runtime, document, access }) =>
      new Response(await exportConfig(document(), runtime, access), {
        headers: { 'content-type': 'application/yaml' },
      }),
  },
]
