import { parse } from 'yaml'
import { type AdminRoute, invalid, type SettingsOf } from '../../../sdk/index.js'
import { errorMessage } from '../../../sdk/kit/index.js'
import { createCollections } from './bundle.js'
import { fromOpenApi, type Import } from './openapi-import.js'
import { type JsonNode, nodeOf } from './openapi-schemas.js'

export interface ImportResult {
  readonly collectionId: string
  /** One for each of the document's servers, the main one first. */
  readonly collectionIds: readonly string[]
  readonly endpoints: readonly string[]
  readonly operations: Import['operations']
  /** What could not be imported. */
  readonly notes: readonly string[]
}

const importSchema = {
  type: 'object',
  required: ['document'],
  additionalProperties: false,
  properties: {
    document: { type: 'string', description: 'OpenAPI 3.0 or 3.1, or Swagger 2.0, as JSON or YAML text.' },
    name: { type: 'string', minLength: 1 },
    baseUrl: { type: 'string', minLength: 1 },
    only: { type: 'array', minItems: 1, items: { type: 'string', minLength: 1 } },
    list: { type: 'boolean', description: 'Return what would be imported, and save nothing.' },
  },
} as const

export const importRoute: AdminRoute = {
  method: 'POST',
  path: '/api-agent/import',
  access: 'write',
  summary: 'Add an OpenAPI `document` as an outbound collection. `notes` lists what could not be imported.',
  body: importSchema,
  async handle(_request, context) {
    const { document, list, ...chosen } = context.body as SettingsOf<typeof importSchema>
    const parsed = nodeOf(parseDocument(document))
    const { collections, endpoints, operations, notes } = fromOpenApi(
      parsed.swagger ? await fromSwagger(parsed) : parsed,
      chosen,
    )
    const ids = list
      ? collections.map(({ name }) => name)
      : await createCollections(context, 'outbound', collections, endpoints)
    const names = endpoints.map(({ name }) => name)
    const result: ImportResult = {
      collectionId: String(ids[0]),
      collectionIds: ids,
      endpoints: names,
      operations,
      notes,
    }
    return Response.json(result, { status: list ? 200 : 201 })
  },
}

/** With `resolve` off, the converter fetches nothing. */
async function fromSwagger(document: JsonNode): Promise<unknown> {
  const { convertObj } = await import('swagger2openapi')
  // With no `schemes`, the converter would give a server with no scheme.
  const swagger = { schemes: ['https'], ...document, swagger: '2.0' } as Parameters<typeof convertObj>[0]
  if (swagger.schemes?.includes('https')) swagger.schemes = ['https']
  try {
    return (await convertObj(swagger, { resolve: false, patch: true, warnOnly: true, anchors: true })).openapi
  } catch (error) {
    throw invalid(`The Swagger 2.0 document can't be read: ${errorMessage(error)}`)
  }
}

function parseDocument(document: string): unknown {
  const text = document.trim()
  try {
    // YAML would read JSON too, but takes many times as long, on the thread that serves the listeners.
    return text.startsWith('{') ? JSON.parse(text) : parse(document, { logLevel: 'error', merge: true })
  } catch (error) {
    throw invalid(`The document is neither JSON nor YAML: ${errorMessage(error).split('\n')[0]}`)
  }
}
