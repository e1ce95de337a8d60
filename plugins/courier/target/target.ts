import { isIP } from 'node:net'
import { isDeepStrictEqual } from 'node:util'
import { invalid, type TableId, type Target, type TargetRole, tableId } from '../../../sdk/index.js'
import { errorMessage } from '../../../sdk/kit/index.js'
import { hostOf, portOf } from '../../http/connector.js'
import { permittedAddresses } from '../../http/egress.js'
import { secureContextOf } from '../../http/tls.js'
import { declare, definitionsByTable } from '../definitions/common.js'
import { calledCollections, outboundTable, type TargetSettings, targetSettingsSchema } from '../definitions/outbound.js'
import { Api } from './api.js'
import { claimInsertRoute } from './id-owners.js'
import { previewRequest } from './preview.js'
import { ProvenPaths } from './proven-paths.js'
import { Sender, scopeOf } from './sender.js'
import { UnreadResponses } from './unread.js'
import { endpointWarnings } from './warnings.js'

/** The settings that every collection shares. */
const sharedOf = ({ courier: _collections, ...shared }: TargetSettings): object => shared

export const httpTarget: TargetRole<TargetSettings, typeof targetSettingsSchema> = {
  settings: targetSettingsSchema,
  clusters: true,
  forces: (settings) => settings.courier.force === true,
  preview: previewRequest,
  definitions: (settings, resources) =>
    definitionsByTable<{ name: string }>(calledCollections(settings, resources), sharedOf(settings)),
  declares: (settings) => declare('outbound', settings.courier.collections),

  async discover(settings, resources) {
    for (const { name, tls } of settings.courier.collections) {
      await secureContextOf(tls).catch((error) =>
        Promise.reject(invalid(`collection "${name}": ${errorMessage(error)}`)),
      )
    }
    return calledCollections(settings, resources).flatMap(({ collection, endpoints }) =>
      endpoints.map((endpoint) => outboundTable(collection, endpoint)),
    )
  },

  // Only what needs no resolver: a name may resolve differently where the hub runs.
  async advise(settings, { resources, egress, outlines }) {
    const collections = calledCollections(settings, resources)
    const urls = collections.flatMap(({ collection }) => [collection.baseUrl, collection.auth?.tokenUrl ?? []].flat())
    const local = urls.map((url) => new URL(url)).filter((url) => isIP(hostOf(url)) || url.hostname === 'localhost')
    const results = await Promise.allSettled(local.map((url) => permittedAddresses(hostOf(url), portOf(url), egress)))
    return {
      faults: [],
      warnings: [
        ...results.flatMap((result) => (result.status === 'rejected' ? errorMessage(result.reason) : [])),
        ...collections.flatMap((called) => [...endpointWarnings(called, settings, { outlines })]),
      ],
    }
  },

  async open(first, host): Promise<Target<TargetSettings>> {
    let settings = first
    let defined = host.resources
    let collections = calledCollections(settings, defined)
    /** By the collection's id. */
    const apis = new Map<string, Api>()
    const paths = new ProvenPaths(host.vault)
    const senders = new Map<TableId, { sender: Sender; unread: UnreadResponses }>()
    return {
      async prepare(table) {
        const called = collections.find(({ collection }) => collection.name === table.schema)
        const endpoint = called?.endpoints.find(({ name }) => name === table.name)
        if (!called || !endpoint) throw new Error(`There is no outbound endpoint ${tableId(table)}.`)
        const opened = apis.get(called.id) ?? (await Api.open(called, settings, host))
        // Another lane may have been quicker. An Api that has sent nothing holds nothing to close.
        const api = apis.get(called.id) ?? opened
        apis.set(called.id, api)
        await api.checkEgress()
        const sender = new Sender(endpoint, api, await paths.of(endpoint, called.endpoints, api.baseUrl))
        await claimInsertRoute(endpoint, api.baseUrl, defined, host.vault)
        // Read anew each time, since another node may have run the lane meanwhile.
        const unread = await UnreadResponses.load(host.vault, scopeOf(endpoint, api))
        senders.set(tableId(table), { sender, unread })
        return sender.plan
      },

      write(writes, context) {
        const prepared = senders.get(writes[0]?.table ?? '')
        return prepared
          ? prepared.sender.write(writes, context, prepared.unread)
          : Promise.reject(invalid('The table was not prepared.'))
      },

      async redefine(next, resources) {
        const sharesAlike = isDeepStrictEqual(sharedOf(settings), sharedOf(next))
        settings = next
        defined = resources
        collections = calledCollections(next, resources)
        for (const [id, api] of apis) {
          const called = collections.find((other) => other.id === id)
          if (called && sharesAlike && isDeepStrictEqual(called.collection, api.collection)) api.hideSecretsOf(called)
          else if (apis.delete(id)) await api.close()
        }
      },

      async close() {
        await Promise.all([...apis.values()].map((api) => api.close()))
      },
    }
  },
}
