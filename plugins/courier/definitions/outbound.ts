import { type ColumnType, invalid, type Resource, type Table } from '../../../sdk/index.js'
import { suggest } from '../../../sdk/kit/index.js'
import { type Assembled, assemble, type BindingType, OPERATIONS } from './common.js'
import type { OutboundBinding, OutboundCollection, OutboundEndpoint, TargetSettings } from './outbound-schema.js'
import { deleteLooksLikeUpdate, placedBy, remoteIdOf, requestShapeOf } from './request-shape.js'

export * from './outbound-schema.js'

export type Called = Assembled<OutboundCollection, OutboundEndpoint>

const COLUMN_TYPES: Record<BindingType, ColumnType> = {
  STRING: 'text',
  TEXT: 'text',
  NUMBER: 'decimal',
  FLOAT: 'float',
  BOOLEAN: 'boolean',
  JSON: 'json',
  TIMESTAMP: 'timestamptz',
}

export function outboundTable(collection: OutboundCollection, endpoint: OutboundEndpoint): Table {
  const { bindings } = endpoint
  const hasDefault = ({ defaultValue = null }: OutboundBinding): boolean => defaultValue !== null
  const inDeleteUrl = placedBy(endpoint, 'Delete')
  const inDeleteQuery = requestShapeOf(endpoint, 'Delete').query
  const onlyDeletes = OPERATIONS.every((operation) => requestShapeOf(endpoint, operation).verb === 'DELETE')
  // A default can't stand in for a column that is mapped to the binding: the Delete would go to another row.
  const addresses = (bound: OutboundBinding): boolean =>
    bound.location === 'PATH' ||
    (bound.location === 'QUERY'
      ? (inDeleteQuery.includes(bound) || inDeleteUrl.includes(bound.name)) && (bound.required || hasDefault(bound))
      : inDeleteUrl.includes(bound.name))
  return {
    schema: collection.name,
    name: endpoint.name,
    columns: bindings.map((bound) => ({
      name: bound.name,
      type: COLUMN_TYPES[bound.type],
      nativeType: bound.type,
      nullable: !bound.required,
      hasDefault: hasDefault(bound),
    })),
    key: bindings.filter(({ location }) => location === 'PATH').map(({ name }) => name),
    partialUpdates: requestShapeOf(endpoint, 'Update').verb === 'PATCH',
    deleteCarries: bindings.filter(addresses).map(({ name }) => name),
    ...(remoteIdOf(endpoint) && { assignsIds: true }),
    ...(onlyDeletes && { defaultOperations: ['Delete'] }),
    ...(deleteLooksLikeUpdate(endpoint) && {
      ambiguousDeletes: 'give the endpoint a Delete route under "routes", or an "operationField"',
    }),
  }
}

export function calledCollections({ outboundCollection }: TargetSettings, resources: readonly Resource[]): Called[] {
  const all = assemble<OutboundCollection, OutboundEndpoint>('outbound', resources)
  if (outboundCollection === undefined) return all
  const found = all.find(({ id, collection }) => collection.name === outboundCollection || id === outboundCollection)
  if (found) return [found]
  const known = all.map(({ collection }) => collection.name)
  throw invalid(
    `"outboundCollection" names "${outboundCollection}", and there is no such outbound collection.${suggest(outboundCollection, known)}`,
  )
}
