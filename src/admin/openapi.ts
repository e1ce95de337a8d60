import type { Route } from './route.js'

const PROBLEM = {
  description: 'An RFC 9457 problem document with a `code`.',
  content: { 'application/problem+json': {} },
}

/** Adds the route that describes them all. */
export function withOpenApi(routes: readonly Route[]): Route[] {
  const all: Route[] = [
    ...routes,
    {
      method: 'GET',
      path: '/openapi.json',
      access: 'monitor',
      filtersByScope: true,
      summary: 'This document.',
      handle: () => describe(all),
    },
  ]
  return all
}

function describe(routes: readonly Route[]): object {
  const paths: Record<string, object> = {
    '/healthz': {
      get: {
        summary: '200 while the listeners accept.',
        security: [],
        'x-access': 'anyone',
        responses: { 200: { description: 'Up.' } },
      },
    },
  }
  for (const { method, path, summary, access, body, describedBody } of routes) {
    const template = path.replace(/:(\w+)/g, '{$1}')
    const schema = body ?? describedBody
    const operation = {
      summary,
      'x-access': access,
      ...(access === 'anyone' && { security: [] }),
      parameters: [...path.matchAll(/:(\w+)/g)].map(([, name]) => ({
        name,
        in: 'path',
        required: true,
        schema: { type: 'string' },
      })),
      requestBody: schema && { content: { 'application/json': { schema } } },
      responses: { '2XX': { description: 'Done.' }, default: PROBLEM },
    }
    paths[template] = { ...paths[template], [method.toLowerCase()]: operation }
  }
  return {
    openapi: '3.1.0',
    info: { title: 'courier-agent admin API', version: '1' },
    security: [{ token: [] }],
    components: { securitySchemes: { token: { type: 'http', scheme: 'bearer' } } },
    paths,
  }
}
