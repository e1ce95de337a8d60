import { Refusal } from '../common/refusal.js'
import { mayWrite } from '../config/access-model.js'
import type { RowSelection } from '../runtime/entity-views.js'
import { listParked, PARKED_PAGE } from '../runtime/parked-rows.js'
import { parseKey } from '../runtime/row-keys.js'
import { resendProgress } from '../runtime/send-again.js'
import { TargetControl } from '../runtime/target-control.js'
import { trace } from '../runtime/trace.js'
import { keyAsText, type RowKey } from './client/parked.js'
import { type Call, type Route, route } from './route.js'

export const TARGET = '/pipelines/:pipeline/agents/:agent'
const ids = { type: 'array', minItems: 1, items: { type: 'integer' }, description: 'Ids of parked rows.' } as const

export function onTarget<T>({ change, param }: Call, task: (target: TargetControl) => Promise<T>): Promise<T> {
  return change(async (runtime) => task(await TargetControl.of(runtime.target(param('pipeline'), param('agent')))))
}

const pauseRoutes = (['pause', 'resume'] as const).flatMap((verb): Route[] => {
  const does = verb === 'pause' ? 'Stop delivery, across restarts,' : 'Start delivery again'
  return [
    {
      method: 'POST',
      path: `/pipelines/:pipeline/${verb}`,
      access: 'write',
      summary: `${does} to all of a pipeline's targets.`,
      handle: ({ change, param }) => change((runtime) => runtime.setPaused(verb === 'pause', param('pipeline'))),
    },
    {
      method: 'POST',
      path: `${TARGET}/${verb}`,
      access: 'write',
      summary: `${does} to one target.`,
      handle: (call) => onTarget(call, (target) => target.setPaused(verb === 'pause')),
    },
  ]
})

function selectionOf({ request, query, principal }: Call): RowSelection {
  const key = parseKey(new URL(request.url).searchParams.getAll('key'))
  return { table: query('table') || undefined, key, hidesMasked: !mayWrite(principal.user.role) }
}

const numberIn = ({ query }: Call, name: string): number | undefined => (query(name) ? Number(query(name)) : undefined)

export const deliveryRoutes: Route[] = [
  ...pauseRoutes,
  {
    method: 'GET',
    path: '/pipelines/:pipeline/trace',
    access: 'read',
    summary:
      "What has become of a row's changes (`?key=id%3D4711`), or of one change (`?sequence=`). `?target=` and `?table=` narrow it.",
    handle: (call) =>
      trace(call.runtime, call.param('pipeline'), {
        ...selectionOf(call),
        sequence: call.query('sequence')?.trim(),
        target: call.query('target'),
      }),
  },
  route({
    method: 'POST',
    path: `${TARGET}/resync`,
    access: 'write',
    summary:
      'Send rows again: whole tables from a new snapshot, the rows that `key` or `where` chooses, or the changes `since` a time.',
    body: {
      type: 'object',
      additionalProperties: false,
      properties: {
        table: { type: 'string' },
        key: {
          type: 'object',
          minProperties: 1,
          additionalProperties: { type: ['string', 'number', 'boolean'] },
          description: 'One row of a database: a value for each column of its key.',
        },
        where: {
          type: 'string',
          minLength: 1,
          description: 'The rows of a database for which this expression is true.',
        },
        since: {
          type: 'string',
          description: 'A time with its zone, or a duration such as `2h`. It needs `retainHours`.',
        },
        prunes: {
          type: 'boolean',
          default: false,
          description: 'A `verify` with `prune` is to follow, so refuse what that would.',
        },
      },
    },
    handle(call) {
      const { table, where, since, prunes } = call.body
      const key = keyAsText(call.body.key as RowKey | undefined)
      if ([key, where, since, prunes || undefined].filter((given) => given !== undefined).length > 1)
        throw new Refusal('BAD_REQUEST', 'Give only one of "key", "where", "since" and "prune".')
      return onTarget<object>(call, async (target) => {
        if (since !== undefined) return target.replaySince(table, since)
        return (key ?? where) ? target.resend(table, { key, where }) : { entities: await target.resync(table, prunes) }
      })
    },
  }),
  {
    method: 'GET',
    path: `${TARGET}/resync/:id`,
    access: 'read',
    summary: 'How far a resync by `key` or `where` has got.',
    handle: ({ runtime, param }) => resendProgress(runtime.target(param('pipeline'), param('agent')), param('id')),
  },
  route({
    method: 'POST',
    path: `${TARGET}/accept`,
    access: 'write',
    summary: 'Let the entities that have diverged, or whose target was replaced, go on as things are.',
    body: { type: 'object', additionalProperties: false, properties: { table: { type: 'string' } } },
    async handle(call) {
      const { table } = call.body
      const gone = table && (await call.acceptGone(call.param('pipeline'), call.param('agent'), table))
      return { entities: gone || (await onTarget(call, (target) => target.accept(table))) }
    },
  }),
  {
    method: 'GET',
    path: `${TARGET}/parked`,
    access: 'read',
    summary: `Parked and held rows in the order of their replay, \`?limit=\` (${PARKED_PAGE.default}) from \`?offset=\`. \`?table=\` and \`?key=id%3D4711\` filter them.`,
    handle: (call) =>
      listParked(call.runtime, call.param('pipeline'), call.param('agent'), {
        ...selectionOf(call),
        offset: numberIn(call, 'offset'),
        limit: numberIn(call, 'limit'),
      }),
  },
  {
    method: 'POST',
    path: `${TARGET}/parked`,
    access: 'write',
    summary: 'Park the rejected row that blocks each lane now. With `?force=true`, also one that fails in another way.',
    handle: async (call) => ({ rows: await onTarget(call, (target) => target.parkBlocking(call.force === true)) }),
  },
  route({
    method: 'POST',
    path: `${TARGET}/parked/replay`,
    access: 'write',
    summary: 'Send all parked rows again, or those named, with the rows held behind them.',
    body: {
      type: 'object',
      additionalProperties: false,
      properties: { ids, latest: { type: 'boolean', default: false } },
    },
    handle: async (call) => ({
      rows: await onTarget(call, (target) => target.replay(call.body.ids, call.body.latest)),
    }),
  }),
  route({
    method: 'POST',
    path: `${TARGET}/parked/discard`,
    access: 'write',
    summary: 'Drop the named rows for good. The rows held behind them are sent.',
    body: { type: 'object', required: ['ids'], additionalProperties: false, properties: { ids } },
    handle: async (call) => ({ rows: await onTarget(call, (target) => target.discard(call.body.ids)) }),
  }),
]
