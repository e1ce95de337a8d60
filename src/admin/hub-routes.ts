import { errorMessage } from '../../sdk/kit/index.js'
import { reaches } from '../access/model.js'
import { discoverWithin } from '../config/inspect.js'
import { Refusal } from '../refusal.js'
import type { Route } from './route.js'

export const hubRoutes: Route[] = [
  {
    method: 'GET',
    path: '/metrics',
    access: 'monitor',
    summary: 'Metrics in the Prometheus text format.',
    async handle({ runtime }) {
      const { metrics } = runtime.services
      return new Response(await metrics.scrape(), { headers: { 'content-type': metrics.contentType } })
    },
  },
  {
    method: 'POST',
    path: '/reload',
    access: 'write',
    summary: 'Apply the configuration file again.',
    handle: ({ reload, force }) => reload({ force }),
  },
  {
    method: 'GET',
    path: '/pipelines',
    access: 'monitor',
    filtersByScope: true,
    summary: 'Each pipeline with its agents and the status of its entities.',
    handle: ({ runtime, principal }) =>
      Promise.all(
        runtime.pipelines
          .filter(({ spec }) => reaches(principal.token, spec.name))
          .map((pipeline) => pipeline.status()),
      ),
  },
  {
    method: 'GET',
    path: '/pipelines/:pipeline',
    access: 'monitor',
    summary: 'One pipeline with its agents and the status of its entities.',
    handle: ({ runtime, param }) => runtime.pipeline(param('pipeline')).status(),
  },
  {
    method: 'GET',
    path: '/pipelines/:pipeline/entities-status',
    access: 'monitor',
    summary: "Each entity's state, lag and latest write records.",
    handle: async ({ runtime, param }) => (await runtime.pipeline(param('pipeline')).status()).entities,
  },
  {
    method: 'GET',
    path: '/pipelines/:pipeline/agents/:agent/discovery',
    access: 'read',
    summary: "An agent's tables and columns.",
    handle({ runtime, param }) {
      const { source } = runtime.pipeline(param('pipeline')).spec
      const agent = source.name === param('agent') ? source : runtime.target(param('pipeline'), param('agent')).spec
      return discoverWithin(agent, 15_000).catch((error) => {
        throw new Refusal('AGENT_UNAVAILABLE', errorMessage(error))
      })
    },
  },
]
