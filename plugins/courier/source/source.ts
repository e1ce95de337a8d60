import { type Host, invalid, type Resource, type Source, type SourceRole, tableId } from '../../../sdk/index.js'
import { errorMessage } from '../../../sdk/kit/index.js'
import { secureContextOf } from '../../http/tls.js'
import { declare, definitionsByTable } from '../definitions/common.js'
import { inboundTable, type Served, servedCollections } from '../definitions/inbound.js'
import { Queue } from '../queue/queue.js'
import { timeOf } from '../queue/rows.js'
import { StoredNames } from '../queue/stored-names.js'
import { emptyAllowlists } from './callers.js'
import { type HttpListener, identityOf, startListener } from './listener.js'
import { Outcomes } from './outcomes.js'
import { onlyPolls, Pollers, pushed } from './poll/pollers.js'
import { Router } from './router.js'
import { Refusals } from './senders/refusals.js'
import { withSenderDefaults } from './senders/sender.js'
import { type SourceSettings, sourceSettingsSchema, threadCount } from './settings.js'
import { SqlDuplicates } from './sql-duplicates.js'
import { preflightSql } from './sql-endpoint.js'
import { sourceWarnings } from './warnings.js'
import { HubWriter } from './writer.js'

/** What a bound socket can't change. */
const socketOf = (settings: SourceSettings, served: readonly Served[]): string =>
  onlyPolls(served)
    ? 'none'
    : [
        settings.inboundBindHost,
        settings.inboundPort,
        settings.acceptQueueSize,
        threadCount(settings),
        !settings.inboundTlsKeystorePath,
      ].join()

function servedBy(settings: SourceSettings, resources: readonly Resource[]): Served[] {
  return servedCollections(settings, resources).map((served) => ({
    ...served,
    endpoints: served.endpoints.map((endpoint) => withSenderDefaults(served.collection, endpoint)),
  }))
}

export const httpSource: SourceRole<SourceSettings, typeof sourceSettingsSchema> = {
  settings: sourceSettingsSchema,
  clusters: true,
  nodeSettings: [
    'inboundPort',
    'inboundBindHost',
    'inboundAllowPlainHttp',
    'inboundTlsKeystorePath',
    'inboundTlsKeystorePassword',
    'inboundTlsKeyAlias',
    'serverThreads',
    'acceptors',
  ],
  listensOn: (settings, resources) =>
    onlyPolls(servedBy(settings, resources))
      ? undefined
      : { host: settings.inboundBindHost, port: settings.inboundPort, setting: 'inboundPort' },
  tokensAt: ['courier', 'tokens'],
  emptyAllowlists: (settings) => emptyAllowlists(settings.courier.collections),
  forces: (settings) => settings.courier.force === true,
  definitions: (settings, resources) => definitionsByTable<{ name: string }>(servedBy(settings, resources)),
  declares: (settings) => declare('inbound', settings.courier.collections),

  async discover(settings, resources) {
    const served = servedBy(settings, resources)
    if (!onlyPolls(served)) await identityOf(settings)
    for (const { collection } of served)
      await secureContextOf(collection.tls).catch((error) =>
        Promise.reject(invalid(`collection "${collection.name}": ${errorMessage(error)}`)),
      )
    return served.flatMap(({ collection, endpoints }) =>
      endpoints.filter(({ table }) => !table).map((endpoint) => inboundTable(collection, endpoint)),
    )
  },

  async advise(settings, context) {
    const served = servedBy(settings, context.resources)
    return {
      faults: served.flatMap(({ endpoints }) => endpoints.flatMap((endpoint) => preflightSql(endpoint, context))),
      warnings: sourceWarnings(settings, served),
    }
  },

  async open(settings, host): Promise<Source<SourceSettings>> {
    let served = servedBy(settings, host.resources)
    const socket = socketOf(settings, served)
    const router = new Router(pushed(served), settings.inboundPathPrefix)
    refuseDiskLimit(host, settings)
    const names = await StoredNames.open(host)
    const useNames = await names.prepare(served, false)
    useNames()
    const refusals = await Refusals.open(host)
    const queue = await Queue.open(host, settings)
    const { storage, retention } = queue
    const sqlDuplicates = await SqlDuplicates.open(host, settings).catch((error) =>
      queue.close().then(() => Promise.reject(error)),
    )
    const definitions = { revision: 0, router, settings, storedNames: names.toStored }
    const writer = new HubWriter(host, queue, sqlDuplicates, definitions)
    const pollers = new Pollers({ host, queue, names })
    let listener: HttpListener | undefined
    let accepting = false
    reportQueue(host, queue)
    host.metrics.gauge('http_source_threads', 'Threads that take requests.', async () =>
      listener ? [{ value: await listener.threads() }] : [],
    )
    return {
      async anchor(_reader, table) {
        const position = await retention.anchor(table)
        // A new entity needs the items whose rows the queue has dropped.
        if (Number(position) > 0) await pollers.refetcher(served, table)?.()
        return position
      },
      changes: (from, signal) => names.present(storage.changes(from, signal)),
      refetcher: (table) => pollers.refetcher(served, table),
      renames: (next, resources) => names.renames(servedBy(next, resources)),
      guessedRenames: (next, resources) => names.guessedRenames(servedBy(next, resources)),
      commit: (all) => queue.commit(all),
      backlog: (cursors) => retention.backlog(cursors),
      peek: (cursor, signal) => names.present(queue.peek(cursor, signal)),
      acceptedAt: timeOf,
      rewind: (tables, since) => retention.rewind(tables, since),
      dropRemoved: () =>
        retention.keepOnly(
          served.flatMap(({ collection, endpoints }) =>
            endpoints.flatMap(({ name, table }) => (table ? [] : tableId({ schema: collection.name, name }))),
          ),
        ),
      destroy: async () => storage.destroy?.(),

      async notes() {
        await listener?.threads()
        return [...(await pollers.notes()), ...(await refusals.notes(served.map(({ collection }) => collection.name)))]
      },

      dismissNotes: () => refusals.dismiss(),

      async close() {
        await pollers.stop()
        await refusals.close()
        await sqlDuplicates.close()
        await queue.close()
      },

      async listen() {
        const useStoredNames = await names.prepare(served, true)
        useStoredNames()
        writer.redefine({ ...writer.definitions, storedNames: names.toStored })
        const http = onlyPolls(served) ? undefined : await startListener(host, writer, new Outcomes(host, refusals))
        listener = http
        accepting = true
        pollers.start(served)
        return {
          ...http,
          async close(deadline) {
            accepting = false
            await Promise.all([pollers.stop(), http?.close(deadline)])
          },
        }
      },

      async update(next, resources) {
        const nextServed = servedBy(next, resources)
        if (socketOf(next, nextServed) !== socket) return false
        refuseDiskLimit(host, next)
        const identity = listener && (await identityOf(next))
        const nextRouter = new Router(pushed(nextServed), next.inboundPathPrefix)
        const useNextNames = await names.prepare(nextServed, accepting)
        await pollers.stop()
        served = nextServed
        useNextNames()
        writer.redefine({ router: nextRouter, settings: next, storedNames: names.toStored })
        await listener?.redefine(writer.definitions, identity)
        if (accepting) pollers.start(served)
        return true
      },
    }
  },
}

function refuseDiskLimit({ cluster }: Host, { minFreeDiskMb }: SourceSettings): void {
  if (!cluster || minFreeDiskMb === sourceSettingsSchema.properties.minFreeDiskMb.default) return
  throw invalid('In a cluster the queue is on the disk of PostgreSQL, which no node can see. Remove "minFreeDiskMb".')
}

function reportQueue({ metrics }: Host, { retention }: Queue): void {
  const gauge = (name: string, help: string, field: 'rows' | 'bytes' | 'confirmed'): void =>
    metrics.gauge(name, help, async () =>
      (await retention.usage()).map((usage) => ({ labels: { endpoint: usage.table }, value: usage[field] })),
    )
  gauge('http_source_queue_lag', 'Rows that some entity has yet to confirm.', 'rows')
  gauge('http_source_backlog_bytes', 'The size of those rows, and of the retained ones.', 'bytes')
  gauge('http_source_read_checkpoint', 'The sequence that every entity has confirmed.', 'confirmed')
}
