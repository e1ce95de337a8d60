import { API_VERSION, type Plugin } from '../../sdk/index.js'
import { inboundCollectionSchema, inboundEndpointSchema } from './definitions/inbound.js'
import { checkInboundCollection, checkInboundEndpoint } from './definitions/inbound-check.js'
import { outboundCollectionSchema, outboundEndpointSchema } from './definitions/outbound.js'
import { checkOutboundCollection, checkOutboundEndpoint } from './definitions/outbound-check.js'
import { httpSource } from './inbound/source.js'
import { httpTarget } from './outbound/target.js'

/** HTTP Source and HTTP Target. */
const courier: Plugin = {
  name: 'courier',
  apiVersion: API_VERSION,
  source: httpSource,
  target: httpTarget,
  resources: {
    'inbound-collection': { schema: inboundCollectionSchema, check: checkInboundCollection },
    'inbound-endpoint': { schema: inboundEndpointSchema, check: checkInboundEndpoint },
    'outbound-collection': { schema: outboundCollectionSchema, check: checkOutboundCollection },
    'outbound-endpoint': { schema: outboundEndpointSchema, check: checkOutboundEndpoint },
  },
}

export default courier
