import { Readable } from 'node:stream'
import { BACK_UP_POSTGRES, backupStream } from '../backup/archive.js'
import { Refusal } from '../common/refusal.js'
import { reaches } from '../config/access-model.js'
import { DataDir } from '../store/local/data-dir.js'
import { type Route, withWarnings } from './route.js'
import { statusFor } from './shown-status.js'

export const hubRoutes: Route[] = [
  {
    method: 'GET',
    path: '/metrics',
    access: 'monitor',
    summary: 'Metrics in the Prometheus text format.',
    async handle({ metrics }) {
      return new Response(await metrics.scrape(), { headers: { 'content-type': metrics.contentType } })
    },
  },
  {
    method: 'POST',
    path: '/reload',
    access: 'write',
    summary: 'Apply the configuration file again.',
    handle: ({ reload, force }) => reload({ force }).then(withWarnings),
  },
  {
    method: 'GET',
    path: '/backup',
    access: 'super',
    summary: 'A consistent copy of the store and the queues.',
    async handle({ change, state }) {
      if (!(state instanceof DataDir)) throw new Refusal('CONFLICT', BACK_UP_POSTGRES)
      const stream = await change(() => backupStream(state))
      return new Response(Readable.toWeb(stream) as ReadableStream, { headers: { 'content-type': 'application/gzip' } })
    },
  },
  {
    method: 'GET',
    path: '/nodes',
    access: 'monitor',
    summary: "The nodes of the hub's cluster. A single machine has none.",
    handle: ({ cluster }) => cluster?.nodes() ?? [],
  },
  {
    method: 'GET',
    path: '/pipelines',
    access: 'monitor',
    filtersByScope: true,
    summary: 'Each pipeline with its agents and the status of its entities.',
    handle: ({ runtime, principal }) =>
      Promise.all(
        runtime.running.pipelines
          .filter(({ name }) => reaches(principal.token, name))
          .map(({ name }) => statusFor({ runtime, principal }, name)),
      ),
  },
  {
    method: 'GET',
    path: '/pipelines/:pipeline/entities-status',
    access: 'monitor',
    summary: "Each entity's state, lag and latest write records.",
    handle: async (call) => (await statusFor(call, call.param('pipeline'))).entities,
  },
]
