import { API_VERSION, type Plugin } from '../../sdk/index.js'
import { bundleRoute } from './admin/bundle.js'
import { importRoute } from './admin/import.js'
import { previewRoutes } from './admin/preview.js'
import { forgetHistory, testRequestRoutes } from './admin/test-request.js'
import { idOf, originsOf } from './definitions/common.js'
import { inboundCollectionSchema, inboundEndpointSchema } from './definitions/inbound.js'
import { outboundCollectionSchema, outboundEndpointSchema } from './definitions/outbound.js'
import { httpSource } from './source/source.js'
import { checkInboundCollection, checkInboundEndpoint } from './source/validate.js'
import { httpTarget } from './target/target.js'
import { checkOutboundEndpoint } from './target/validate.js'
import { checkOutboundCollection } from './target/validate-collection.js'

/** HTTP Source and HTTP Target. */
const courier: Plugin = {
  name: 'courier',
  apiVersion: API_VERSION,
  source: httpSource,
  target: httpTarget,
  resources: {
    'inbound-collection': {
      path: '/api-agent/inbound/collections',
      schema: inboundCollectionSchema,
      idOf,
      check: checkInboundCollection,
      secretsGoTo: originsOf,
    },
    'inbound-endpoint': {
      path: '/api-agent/inbound/endpoints',
      schema: inboundEndpointSchema,
      parent: { kind: 'inbound-collection', field: 'collectionId' },
      idOf,
      check: checkInboundEndpoint,
      secretsGoTo: originsOf,
    },
    'outbound-collection': {
      path: '/api-agent/collections',
      schema: outboundCollectionSchema,
      idOf,
      check: checkOutboundCollection,
      secretsGoTo: originsOf,
    },
    'outbound-endpoint': {
      path: '/api-agent/endpoints',
      schema: outboundEndpointSchema,
      parent: { kind: 'outbound-collection', field: 'collectionId' },
      idOf,
      check: checkOutboundEndpoint,
      forget: forgetHistory,
      secretsGoTo: originsOf,
    },
  },
  routes: [...previewRoutes, ...testRequestRoutes, importRoute, bundleRoute],
}

export default courier
