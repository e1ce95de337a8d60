import { Management } from '../access/management.js'
import { SESSION_HOURS } from '../access/sign-in.js'
import { Refusal } from '../common/refusal.js'
import type { Principal } from '../config/access-model.js'
import { passwordSchema } from '../config/access-schema.js'
import { type Call, type Route, route } from './route.js'

export interface SessionInfo {
  readonly user: {
    readonly name: string
    readonly role: Principal['user']['role']
    readonly hasPassword: boolean
  } | null
}

/** Cookies don't tell ports apart, so each hub has its own. */
export const cookieName = (hubId: string): string => `courier_${hubId}`

function withCookie({ state, request }: Call, secret: string): Response {
  // Behind a proxy that has TLS, only the browser's origin shows it.
  const secure = /^https:/.test(request.headers.get('origin') ?? request.url) ? '; Secure' : ''
  const cookie = `${cookieName(state.hubId)}=${secret}; Path=/; HttpOnly; SameSite=Strict; Max-Age=${secret ? SESSION_HOURS * 3600 : 0}${secure}`
  return new Response(null, { status: 204, headers: { 'set-cookie': cookie } })
}

export const sessionRoutes: Route[] = [
  {
    method: 'GET',
    path: '/session',
    access: 'anyone',
    summary: 'Who is calling, if anyone is signed in.',
    handle: ({ caller }): SessionInfo => ({
      user: caller
        ? { name: caller.user.name, role: caller.user.role, hasPassword: caller.user.passwordHash !== undefined }
        : null,
    }),
  },
  route({
    method: 'POST',
    path: '/session',
    access: 'anyone',
    summary: 'Sign in with a `name` and `password`, or with the `code` of a one-time link.',
    body: {
      type: 'object',
      additionalProperties: false,
      properties: {
        name: { type: 'string', maxLength: 100 },
        password: { type: 'string', maxLength: 1000 },
        code: { type: 'string' },
      },
    },
    async handle(call) {
      const { signIn } = call
      const { name, password = '', code } = call.body
      if (code !== undefined) return withCookie(call, await call.change(() => signIn.withCode(code)))
      if (name === undefined) throw new Refusal('BAD_REQUEST', 'Send a "name" and a "password", or a "code".')
      return withCookie(call, await signIn.withPassword(name, password, call.address))
    },
  }),
  {
    method: 'DELETE',
    path: '/session',
    access: 'anyone',
    summary: 'Sign out.',
    async handle(call) {
      if (call.caller) await call.signIn.signOut(call.caller)
      return withCookie(call, '')
    },
  },
  route({
    method: 'PUT',
    path: '/session/password',
    access: 'monitor',
    summary: 'Change the password of the user who is signed in.',
    body: {
      type: 'object',
      required: ['password'],
      additionalProperties: false,
      properties: { current: { type: 'string', maxLength: 1000, default: '' }, password: passwordSchema },
    },
    handle: ({ signIn, principal, body, address }) =>
      signIn.changeOwnPassword(principal, body.current, body.password, address),
  }),
  route({
    method: 'POST',
    path: '/sign-in-links',
    access: 'write',
    status: 201,
    summary: 'A link that signs the caller, or `user`, in to the console once, within 10 minutes.',
    body: { type: 'object', additionalProperties: false, properties: { user: { type: 'string' } } },
    async handle({ access, signIn, servesConsole, principal, request, body }) {
      if (!servesConsole) throw new Refusal('CONFLICT', 'This hub serves no console, since "admin.enabled" is false.')
      const user = new Management(access, principal).impersonate(body.user ?? principal.user.name)
      // After the #, so that the code reaches no proxy's log.
      return { url: new URL(`/#code=${await signIn.createCode(user)}`, request.url).href }
    },
  }),
]
