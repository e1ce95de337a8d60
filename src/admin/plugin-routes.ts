import { type AdminRoute, errorKind, type Plugin, type ResourceKind, type RouteContext } from '../../sdk/index.js'
import { errorMessage, MASK } from '../../sdk/kit/index.js'
import { maskMatcher } from '../common/masking.js'
import { Refusal } from '../common/refusal.js'
import { mapSecrets } from '../config/secrets.js'
import type { PlacedResource } from '../config/setup.js'
import { type Edit, type Owner, ownerOf } from '../config/stored.js'
import { ResourceEdits } from './resource-edits.js'
import { type Call, jsonObject, type Route, withWarnings } from './route.js'
import { requireCurrent, versioned } from './versions.js'

/** What the admin API adds to a resource when it returns one. */
export interface ResourceMetadata {
  readonly id: string
  readonly owner: Owner
  /** The secrets that are yet to be entered. */
  readonly missingSecrets?: readonly string[]
}

/** A plugin's own routes, then those that serve its resources. */
export function pluginRoutes(plugin: Plugin): Route[] {
  return [
    ...(plugin.routes ?? []).map((route) => extraRoute(plugin, route)),
    ...Object.entries(plugin.resources ?? {}).flatMap(([kind, described]) => resourceRoutes(plugin, kind, described)),
  ]
}

/** No pipeline's name starts with an underscore. */
const databasesOf =
  ({ state }: Call, plugin: Plugin): RouteContext['database'] =>
  (name, format) =>
    state.database(`_plugins/${encodeURIComponent(plugin.name)}`, name, format)

/** Applies an edit, and has the plugin forget the resources that came or went by it. Returns its warnings. */
async function save(call: Call, plugin: Plugin, edit: (current: ResourceEdits) => Edit): Promise<string[]> {
  const listed = (): Map<string, PlacedResource> =>
    new Map(
      call.runtime.running.resources.get(plugin)?.map((resource) => [`${resource.kind}/${resource.id}`, resource]),
    )
  let before = listed()
  const warnings = await call.edit(call.force, (setup) => {
    before = listed()
    return edit(new ResourceEdits(setup, plugin))
  })
  const after = listed()
  for (const [key, { kind, id }] of [...before, ...after]) {
    if (before.has(key) !== after.has(key))
      await plugin.resources?.[kind]?.forget?.(id, { database: databasesOf(call, plugin) })
  }
  return warnings
}

function extraRoute(plugin: Plugin, { handle, ...route }: AdminRoute): Route {
  return {
    ...route,
    async handle(call) {
      const { runtime, state, request, params, body, text } = call
      const { egress, maskedColumns, running } = runtime
      const unread = route.method === 'GET' || route.body ? undefined : await text()
      // Without the caller's headers, which hold their credential.
      return handle(new Request(request.url, { method: route.method, body: unread }), {
        params,
        body,
        resources: running.resources.get(plugin) ?? [],
        egress,
        vault: state.vault,
        masks: maskedColumns.length > 0,
        isMasked: maskMatcher(maskedColumns),
        database: databasesOf(call, plugin),
        create: async (resources) => void (await save(call, plugin, (current) => current.create(resources, true))),
      }).catch((error) =>
        Promise.reject(errorKind(error) === 'invalid' ? new Refusal('BAD_REQUEST', errorMessage(error)) : error),
      )
    },
  }
}

function resourceRoutes(plugin: Plugin, kind: string, { path, schema, parent }: ResourceKind): Route[] {
  const edits = ({ runtime }: Call): ResourceEdits => new ResourceEdits(runtime.running, plugin)
  const shown = (resource: PlacedResource): ResourceMetadata => {
    const missingSecrets: string[] = []
    const value = mapSecrets(schema, resource.value as object, (secret, place) => {
      if (secret === MASK) missingSecrets.push(place.join('.'))
      return MASK
    })
    return { ...value, id: resource.id, owner: ownerOf(resource), ...(missingSecrets.length > 0 && { missingSecrets }) }
  }
  /** What `shown` adds may be sent back as it came. */
  const given = async (call: Call): Promise<object> => {
    const { owner: _owner, missingSecrets: _missing, ...value } = await jsonObject(call)
    return value
  }
  const respond = (call: Call, id: string, status?: number): Response => {
    const resource = edits(call).find(kind, id)
    return versioned(call, resource.value, shown(resource), status)
  }
  /** Applies an edit to the resource that the request names, unless that has changed since the caller read it. */
  const change = (call: Call, edit: (current: ResourceEdits, id: string) => Edit): Promise<string[]> =>
    save(call, plugin, (current) => {
      const id = call.param('id')
      requireCurrent(call, current.find(kind, id).value, `The ${kind} "${id}"`)
      return edit(current, id)
    })
  const common = { access: 'write', path: `${path}/:id` } as const
  return [
    {
      method: 'GET',
      path,
      access: 'read',
      summary: `Every ${kind}${parent ? `, or with \`?${parent.field}=\` those of one ${parent.kind}` : ''}. Secrets are masked.`,
      handle(call) {
        const wanted = parent && call.query(parent.field)
        const belongs = ({ value }: PlacedResource): boolean =>
          !parent || (value as Record<string, unknown>)[parent.field] === wanted
        return edits(call)
          .list(kind)
          .filter((resource) => wanted === undefined || belongs(resource))
          .map(shown)
      },
    },
    {
      method: 'POST',
      path,
      access: 'write',
      status: 201,
      summary: `Add an ${kind}.`,
      describedBody: schema,
      async handle(call) {
        const value = await given(call)
        let id = ''
        await save(call, plugin, (current) => {
          const edit = current.create([{ kind, value }])
          id = edit.ids[0] ?? ''
          return edit
        })
        return respond(call, id, 201)
      },
    },
    {
      ...common,
      method: 'GET',
      access: 'read',
      summary: `One ${kind}.`,
      handle: (call) => respond(call, call.param('id')),
    },
    {
      ...common,
      method: 'PUT',
      summary: `Replace an ${kind}. A secret that is sent as its mask stays as it is.`,
      describedBody: schema,
      async handle(call) {
        const value = await given(call)
        await change(call, (current, id) => current.replace(kind, id, value))
        return respond(call, call.param('id'))
      },
    },
    {
      ...common,
      method: 'DELETE',
      summary: `Remove an ${kind}, and what belongs to it.`,
      handle: (call) => change(call, (current, id) => current.remove(kind, id)).then(withWarnings),
    },
  ]
}
