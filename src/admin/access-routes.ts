import { Management } from '../access/management.js'
import { Refusal } from '../common/refusal.js'
import { passwordSchema, tokenRequestSchema, userSchema } from '../config/access-schema.js'
import { type Call, type Route, route } from './route.js'

function management({ access, principal }: Call): Management {
  return new Management(access, principal)
}

const { role } = userSchema.properties

export const accessRoutes: Route[] = [
  {
    method: 'GET',
    path: '/api-tokens',
    access: 'read',
    summary: 'All tokens, without their secrets.',
    handle: (call) => management(call).listTokens(),
  },
  route({
    method: 'POST',
    path: '/api-tokens',
    access: 'write',
    status: 201,
    summary: 'Make a token. Its secret is in this response and nowhere else.',
    body: tokenRequestSchema,
    handle: (call) =>
      call.change((runtime) => {
        for (const { pipelineId, agentId } of call.body.scopes) {
          const { source, targets } = runtime.pipeline(pipelineId).spec
          if (agentId === undefined || [source, ...targets].some(({ name }) => name === agentId)) continue
          throw new Refusal('NOT_FOUND', `"${pipelineId}" has no agent "${agentId}".`)
        }
        return management(call).createToken(call.body, call.body.owner)
      }),
  }),
  {
    method: 'POST',
    path: '/api-tokens/:id/revoke',
    access: 'write',
    summary: 'Refuse a token from now on.',
    handle: (call) => call.change(() => management(call).revokeToken(call.param('id'), call.force)),
  },
  route({
    method: 'POST',
    path: '/api-tokens/:id/rotate',
    access: 'write',
    status: 201,
    summary: 'Make a token like this one, and let this one expire after an overlap.',
    body: {
      type: 'object',
      additionalProperties: false,
      properties: { overlapHours: { type: 'number', minimum: 0, maximum: 8760, default: 24 } },
    },
    handle: (call) => call.change(() => management(call).rotateToken(call.param('id'), call.body.overlapHours)),
  }),
  {
    method: 'GET',
    path: '/users',
    access: 'read',
    summary: 'All users.',
    handle: (call) => management(call).listUsers(),
  },
  route({
    method: 'POST',
    path: '/users',
    access: 'write',
    summary: 'Add a user.',
    body: { ...userSchema, properties: { ...userSchema.properties, password: passwordSchema } },
    handle: (call) => call.change(() => management(call).addUser(call.body)),
  }),
  route({
    method: 'PUT',
    path: '/users/:name',
    access: 'write',
    summary: "Change a user's role or password.",
    body: { type: 'object', additionalProperties: false, properties: { role, password: passwordSchema } },
    async handle(call) {
      await call.change(() => management(call).changeUser(call.param('name'), call.body))
      if (call.body.password) call.signIn.forgive(call.param('name'))
    },
  }),
  {
    method: 'DELETE',
    path: '/users/:name',
    access: 'write',
    summary: 'Remove a user, and revoke their tokens.',
    handle: (call) => call.change(() => management(call).removeUser(call.param('name'))),
  },
]
