import { invalid, type JsonSchema } from '../../../sdk/index.js'
import { readSettings } from '../../../sdk/kit/index.js'

/** A request's JSON body, checked against a schema. */
export async function bodyOf<Body>(request: Request, schema: JsonSchema): Promise<Body> {
  const text = await request.text()
  let given: unknown
  try {
    given = JSON.parse(text.trim() || '{}')
  } catch {
    throw invalid('The body is not JSON.')
  }
  const { value, faults } = readSettings(schema, given, '.')
  if (faults.length > 0) throw invalid(faults.map(({ path, message }) => `${path.join('.')}: ${message}`).join('\n'))
  return value as Body
}

export function notFound(detail: string): Response {
  const problem = { title: 'Not Found', status: 404, code: 'NOT_FOUND', detail }
  return Response.json(problem, { status: 404, headers: { 'content-type': 'application/problem+json' } })
}
