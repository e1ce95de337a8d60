import type { Backlog, ChangeBatch, Cluster, Cursor, Host, Position, TableId } from '../../../../sdk/index.js'
import { NEVER } from '../../../../sdk/kit/index.js'
import { positionOf } from '../rows.js'
import type { Append, FirstResult, QueueStorage, Usage } from '../storage.js'
import { packBatch } from './batch.js'
import { importDedupeKeys, purgeDuplicates } from './duplicates.js'
import { appendPage, CLUSTER_POLLS_FORMAT, CLUSTER_POLLS_SCHEMA, readProgress } from './polls.js'
import { Growth, readCluster } from './reader.js'
import { CLUSTER_QUEUE_FORMAT, CLUSTER_QUEUE_SCHEMA } from './schema.js'

/** The queue's rows in a cluster's PostgreSQL, which all nodes append to. */
export class PostgresStorage implements QueueStorage {
  /** No node can see the server's disk. */
  readonly freeBytes = Number.POSITIVE_INFINITY
  readonly close: () => void
  readonly #growth = new Growth()
  /** How far this node has trimmed each endpoint. */
  readonly #trimmed = new Map<TableId, number>()
  /** Each endpoint's unconfirmed bytes as last read, plus what this node has added since. */
  #backlogs = new Map<TableId, number>()

  private constructor(
    private readonly host: Host,
    private readonly cluster: Cluster,
    private readonly id: string,
  ) {
    this.close = cluster.listen(`queue ${id}`, () => this.#growth.note())
  }

  static async open(host: Host, cluster: Cluster): Promise<PostgresStorage> {
    await cluster.install('courier-queue', CLUSTER_QUEUE_FORMAT, CLUSTER_QUEUE_SCHEMA)
    await cluster.install('courier-polls', CLUSTER_POLLS_FORMAT, CLUSTER_POLLS_SCHEMA)
    const [[id] = []] = await cluster.query(
      'INSERT INTO queues (agent) VALUES ($1) ON CONFLICT (agent) DO UPDATE SET agent = $1 RETURNING id',
      [host.id],
    )
    await importDedupeKeys(host, cluster, String(id))
    const storage = new PostgresStorage(host, cluster, String(id))
    await storage.refresh().catch((error) => {
      storage.close()
      throw error
    })
    return storage
  }

  /** A node that is out of touch may have missed a revocation, or the removal of an endpoint. */
  unavailableReason(): string | undefined {
    return this.cluster.trouble()
  }

  backlogBytes(): ReadonlyMap<TableId, number> {
    return this.#backlogs
  }

  async append(requests: readonly Append[]): Promise<(FirstResult | undefined)[]> {
    if (requests.some(({ progress }) => progress)) return this.#appendWithPages(requests)
    const { values, ends } = packBatch(requests)
    const found = await this.cluster.query('SELECT * FROM queue_append($1, $2, $3, $4, $5, $6)', [this.id, ...values])
    const [[duplicate, base] = []] = found
    if (duplicate === null) {
      return requests.map(({ table, rows, dedupeKey }, index) => {
        const bytes = rows.reduce((sum, row) => sum + row.length, this.#backlogs.get(table) ?? 0)
        this.#backlogs.set(table, bytes)
        return rows.length > 0
          ? [Number(base) + Number(ends[index]), rows.length, dedupeKey?.content ?? null]
          : undefined
      })
    }

    // Some keys were known, so nothing was added. The other requests go again without them.
    const known = new Map<unknown, FirstResult>(
      found.map(([name, sequence, count, content = null]) => [name, [Number(sequence), Number(count), content]]),
    )
    const fresh = requests.filter(({ dedupeKey }) => !known.has(dedupeKey?.name))
    const results = fresh.length > 0 ? await this.append(fresh) : []
    let next = 0
    return requests.map(({ dedupeKey }) => known.get(dedupeKey?.name) ?? results[next++])
  }

  /** Each page is a statement of its own, since it may be overtaken alone. */
  async #appendWithPages(requests: readonly Append[]): Promise<(FirstResult | undefined)[]> {
    const pages = new Map<Append, FirstResult>()
    for (const page of requests)
      if (page.progress) pages.set(page, await appendPage(this.cluster, this.id, page, page.progress))
    const others = requests.filter((request) => !pages.has(request))
    const results = others.length > 0 ? await this.append(others) : []
    let next = 0
    return requests.map((request) => pages.get(request) ?? results[next++])
  }

  readProgress(keys: readonly string[]): Promise<(string | undefined)[]> {
    return readProgress(this.cluster, this.id, keys)
  }

  async recover(): Promise<void> {
    await this.append([])
  }

  async refresh(): Promise<void> {
    await this.usage()
  }

  async purgeDedupeKeys(olderThanMs: number, signal: AbortSignal): Promise<void> {
    while (!signal.aborted && (await purgeDuplicates(this.cluster, this.id, olderThanMs)));
  }

  async skipPast(sequence: number): Promise<void> {
    // Only the cursors that the queue is opened with can come from elsewhere.
    if (this.#trimmed.size > 0) return
    await this.cluster.query('UPDATE queues SET last = $2 WHERE id = $1 AND last < $2', [this.id, sequence])
  }

  async trim(sequences: ReadonlyMap<TableId, number>): Promise<void> {
    for (const [table, sequence] of sequences) await this.#trim(table, sequence)
  }

  async #trim(table: TableId, sequence: number): Promise<void> {
    for (let more = sequence > (this.#trimmed.get(table) ?? 0); more; ) {
      more = (await this.cluster.query('SELECT queue_trim($1, $2, $3)', [this.id, table, sequence]))[0]?.[0] === 't'
    }
    this.#trimmed.set(table, sequence)
  }

  async anchor(table: TableId): Promise<Position> {
    const sql = 'SELECT last FROM queue_confirmed WHERE queue = $1 AND endpoint = $2'
    return positionOf(Number((await this.cluster.query(sql, [this.id, table]))[0]?.[0] ?? 0))
  }

  changes(from: readonly Cursor[], signal: AbortSignal): AsyncIterable<ChangeBatch> {
    return readCluster(this.cluster, this.id, this.#growth, from, this.host.acceptLoss, signal)
  }

  async backlog(cursors: readonly Cursor[]): Promise<Backlog[]> {
    const found = await this.cluster.query(
      `SELECT waiting, oldest FROM unnest($2::text[], $3::bigint[]) WITH ORDINALITY AS wanted (name, after, place),
        queue_backlog($1, name, after) ORDER BY place`,
      [this.id, cursors.map(({ table }) => table), cursors.map(({ position }) => Number(position))],
    )
    return found.map(([rows, oldest]) =>
      oldest ? { rows: Number(rows), oldest: positionOf(Number(oldest)) } : { rows: 0 },
    )
  }

  async usage(): Promise<Usage[]> {
    const found = await this.cluster.query(
      `SELECT endpoint, waiting, tail.bytes - coalesce(confirmed.bytes, 0), confirmed.last
        FROM queue_tails tail LEFT JOIN queue_confirmed confirmed USING (queue, endpoint), queue_backlog(queue, endpoint, 0) WHERE queue = $1`,
      [this.id],
    )
    const all = found.map(([table, rows, bytes, confirmed]) => ({
      table: String(table),
      rows: Number(rows),
      bytes: Number(bytes),
      confirmed: Number(confirmed),
    }))
    this.#backlogs = new Map(all.map(({ table, bytes }) => [table, bytes]))
    return all
  }

  /** Its row stays, so that a node which has missed the removal and a later return still has the right id. */
  async destroy(): Promise<void> {
    for (const { table } of await this.usage()) await this.#trim(table, Number.MAX_SAFE_INTEGER)
    await this.purgeDedupeKeys(0, NEVER)
    await this.cluster.query('DELETE FROM queue_polls WHERE queue = $1', [this.id])
    await this.cluster.query(
      'WITH tails AS (DELETE FROM queue_tails WHERE queue = $1) DELETE FROM queue_confirmed WHERE queue = $1',
      [this.id],
    )
  }
}
