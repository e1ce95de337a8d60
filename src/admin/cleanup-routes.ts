import { type Redact, redactor, suggest } from '../../sdk/kit/index.js'
import { Refusal } from '../common/refusal.js'
import { type CleanupReport, cleanUp, type Place } from '../runtime/cleanup.js'
import { readGiven } from './given-settings.js'
import { type Call, type Route, route } from './route.js'

/** A database that no pipeline needs to name. */
function givenPlace(call: Call, plugin: string, config: object): Place & { redact: Redact } {
  const { plugins } = call.runtime.running
  const role = plugins.get(plugin)?.source
  if (!role?.cleanup) {
    const known = [...plugins].flatMap(([name, { source }]) => (source?.cleanup ? name : []))
    throw new Refusal('NOT_FOUND', `No plugin "${plugin}" has anything to clean up.${suggest(plugin, known)}`)
  }
  // A source that the file once had may lie anywhere, and only the hub's own triggers are touched there.
  const { value: settings, secrets } = readGiven(
    call,
    role.settings,
    config,
    call.principal.user.role !== 'SUPER_ADMIN',
  )
  return { role, settings, redact: redactor(secrets) }
}

export const cleanupRoutes: Route[] = [
  route({
    method: 'POST',
    path: '/cleanup',
    access: 'write',
    summary: 'List the slots, publications and triggers that no lane of this hub uses, and drop those named in `drop`.',
    body: {
      type: 'object',
      additionalProperties: false,
      dependencies: { config: ['plugin'] },
      properties: {
        drop: { type: 'array', items: { type: 'string' }, default: [] },
        plugin: { type: 'string' },
        config: { type: 'object' },
      },
    },
    // As a change, so that no reload begins to use a name between the list and the drop.
    handle: (call) =>
      call.change(async (runtime): Promise<CleanupReport> => {
        const { drop, plugin, config = {} } = call.body
        const { pipelines, secrets } = runtime.running
        const given = plugin === undefined ? undefined : givenPlace(call, plugin, config)
        const places = given ? [given] : pipelines.map(({ source }) => source)
        const redact = (text: string): string => redactor(secrets)(given?.redact(text) ?? text)
        const report = await cleanUp(call.state.hubId, pipelines, places, drop).catch((error) => {
          throw Object.assign(error, { message: redact(error.message) })
        })
        return { ...report, errors: report.errors.map(redact) }
      }),
  }),
]
