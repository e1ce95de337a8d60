import { Refusal } from '../common/refusal.js'
import { ConfigError } from '../config/document.js'
import { resolveSetup } from '../config/resolve.js'
import { mapPipelineSecrets, unmasked } from '../config/secrets.js'
import { confineNewFiles } from '../reconcile/confine-files.js'
import { describeErrors } from '../reconcile/inspect.js'
import { previewTarget } from '../reconcile/preview.js'
import { type Route, route } from './route.js'

/** A draft is resolved beside the file's pipelines, so it needs a name that none of them has. */
function freeName(taken: readonly { readonly name: string }[]): string {
  let name = 'draft'
  while (taken.some((other) => other.name.toLowerCase() === name)) name += '_'
  return name
}

export const draftRoutes: Route[] = [
  route({
    method: 'POST',
    path: '/preview',
    access: 'write',
    summary: "Validate an unsaved pipeline's first target, and preview its entities. Nothing is saved or sent.",
    body: {
      type: 'object',
      required: ['pipeline'],
      additionalProperties: false,
      properties: {
        pipeline: { type: 'object', description: 'As for `POST /pipelines`, but it may hold unsaved definitions.' },
        secretsOf: { type: 'string', description: 'The saved pipeline whose secrets stand in for masks.' },
        table: { type: 'string', description: 'Only the entities with this source or target table.' },
        row: { type: 'string', description: 'A source row as JSON text, in place of real ones.' },
      },
    },
    async handle({ runtime, document, body: { pipeline, secretsOf, table, row } }) {
      const { plugins, stored, pipelines } = runtime.running
      const earlier = secretsOf === undefined ? undefined : runtime.pipeline(secretsOf).spec.written
      const name = freeName(pipelines)
      const draft = mapPipelineSecrets(plugins, { ...pipeline, name }, unmasked, earlier)
      const loaded = document()
      const { setup, errors } = await resolveSetup(
        loaded,
        [...plugins.values()],
        { ...stored, pipelines: [draft] },
        true,
      )
      const spec = setup.pipelines.find((other) => other.name === name)
      if (!spec) throw new ConfigError(describeErrors(errors, loaded, setup))
      // A saved pipeline may go on using its own files, so the draft counts as that one.
      confineNewFiles(runtime.running, {
        document: loaded,
        setup: {
          ...setup,
          pipelines: setup.pipelines.map((each) => (each === spec ? { ...spec, name: secretsOf ?? name } : each)),
        },
      })
      const [target] = spec.targets
      if (!target) throw new Refusal('BAD_REQUEST', 'The pipeline has no target to preview.')
      // A source that keeps no rows has none to show, but its mapping can still be validated.
      const hasRows = row !== undefined || spec.source.role.sample !== undefined
      const request = { pipeline: name, target: target.name, table, row: hasRows ? row : '{}' }
      const previews = await previewTarget({ document: loaded, setup }, request)
      return hasRows ? previews : previews.map((preview) => ({ ...preview, rows: [] }))
    },
  }),
]
