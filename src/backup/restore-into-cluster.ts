import { existsSync } from 'node:fs'
import { mkdir, rm } from 'node:fs/promises'
import { join } from 'node:path'
import type { Plugin } from '../../sdk/index.js'
import type { Session } from '../../sdk/kit/postgres.js'
import { Access } from '../access/access.js'
import type { Consent, Loss } from '../common/consent.js'
import { createLog } from '../common/log.js'
import { HubMetrics } from '../common/metrics.js'
import { readApplied, revive } from '../config/applied.js'
import type { Loaded } from '../config/setup.js'
import { retainedRowLosses } from '../runtime/retained-rows.js'
import { Runtime } from '../runtime/runtime.js'
import { DataDir } from '../store/local/data-dir.js'
import { type ClusterSettings, Connections } from '../store/postgres/connections.js'
import { entryLists, WRITE_ENTRIES } from '../store/postgres/database.js'
import { requireMasterKey } from '../store/postgres/state.js'
import { createIdentity, IDENTITY_KEY, sealerOf } from '../store/state.js'
import { VAULT_PREFIX } from '../store/vault.js'
import { restoreBackup } from './archive.js'

const CHUNK_BYTES = 1 << 20

/** Moves a single machine's backup into a cluster's empty database: all of it, or nothing. */
export async function restoreIntoCluster(
  file: string,
  { document, setup }: Loaded,
  cluster: ClusterSettings,
  plugins: readonly Plugin[],
  givenKey: string | undefined,
  consent: Consent,
): Promise<void> {
  const masterKey = requireMasterKey(givenKey)
  const connections = await Connections.open(cluster)
  // It holds rows and perhaps a key, so it is unpacked where those belong.
  const folder = join(setup.dataDir, '.moving')
  let dataDir: DataDir | undefined
  try {
    await mkdir(setup.dataDir, { recursive: true, mode: 0o700 })
    await rm(folder, { recursive: true, force: true })
    await restoreBackup(file, folder)
    const log = createLog({ level: 'silent' }, (text) => text)
    const sealedWith = existsSync(join(folder, 'master.key')) ? undefined : masterKey
    const old = await DataDir.open(folder, { masterKey: sealedWith, acceptLoss: false, log })
    dataDir = old
    const access = await Access.load(old.store)
    const runtime = new Runtime({
      state: old,
      access,
      log,
      metrics: new HubMetrics(),
      redact: String,
      acceptLoss: false,
    })
    consent.require(await rowsLeftBehind(file, old, runtime, plugins, document.baseDir))
    await connections.sessions.use((session) => copy(old, session, masterKey))
  } finally {
    await dataDir?.close()
    await rm(folder, { recursive: true, force: true })
    await connections.close()
  }
}

/**
 * A cluster keeps its queues in other tables than a single machine does, so no queued row moves. This throws if a row is
 * undelivered, and returns the loss of those that are only kept for a replay.
 */
async function rowsLeftBehind(
  file: string,
  state: DataDir,
  runtime: Runtime,
  plugins: readonly Plugin[],
  baseDir: string,
): Promise<Loss[]> {
  const waiting: string[] = []
  const losses: Loss[] = []
  for (const { name, source, tables } of (await readApplied(state)).pipelines) {
    const parts = state.store.list(`agents/${name}/${source.name}/`)[Symbol.asyncIterator]()
    if ((await parts.next()).done) continue
    const spec = { name, path: [], written: {}, source: await revive('source', source, plugins, baseDir), targets: [] }
    const pipeline = await runtime.loadPipeline(spec)
    const saved = pipeline.checkpoints.cursors(spec)
    const unread = Object.keys(tables).filter((table) => !saved.some((cursor) => cursor.table === table))
    const cursors = [...saved, ...unread.map((table) => ({ reader: '', table, position: '' }))]
    const consequence = `Those can't move into a cluster, so "resync --since" will reach back only to the move.`
    const backlogs = await pipeline.source
      .get()
      .then(async (agent) => {
        losses.push(...(await retainedRowLosses(agent, name, Object.keys(tables), consequence)))
        return agent.backlog?.(cursors, true)
      })
      .finally(() => pipeline.source.close())
    for (const [index, { reader, table }] of cursors.entries()) {
      const rows = backlogs?.[index]?.rows
      if (rows) waiting.push(`${rows} of ${table} for ${reader ? `${name}/${reader}` : `no entity in ${name}`}`)
    }
  }
  if (waiting.length === 0) return losses
  throw new Error(
    `${file} holds undelivered rows: ${waiting.join(', ')}. Let the hub deliver them, stop it, and back it up again.`,
  )
}

async function copy(old: DataDir, session: Session, masterKey: string): Promise<void> {
  const identity = await createIdentity(masterKey, old.hubId)
  const sealer = await sealerOf(identity, masterKey)
  const applied = sealer?.seal(await readApplied(old))
  const json = (value: unknown): Buffer => Buffer.from(JSON.stringify(value))
  const write = (part: string, entries: [string, Uint8Array][]): Promise<unknown> =>
    session.query(WRITE_ENTRIES, [part, ...entryLists(entries), null, null, null])

  await session.script('BEGIN; LOCK entries')
  if (await session.value('SELECT 1 FROM entries LIMIT 1')) {
    throw new Error(
      "The cluster's database holds a hub already, and a restore overwrites nothing. Restore before any node starts, into a database with no schema _courier.",
    )
  }
  for (const { folder, format, database } of await old.parts()) {
    if (folder !== 'store') await session.query('INSERT INTO parts VALUES ($1, $2)', [folder, format])
    let [entries, bytes]: [[string, Uint8Array][], number] = [[], 0]
    for await (const [key, value] of database.snapshot()) {
      // The list of a data folder's parts.
      if (folder === 'store' && key.startsWith('agents/')) continue
      entries.push([key, value])
      bytes += key.length + value.length
      if (bytes < CHUNK_BYTES) continue
      await write(folder, entries.splice(0))
      bytes = 0
    }
    await write(folder, entries)
  }
  // The cluster's master key may be another one.
  for await (const [key, sealed] of old.store.list<string>(VAULT_PREFIX))
    await write('store', [[key, json(sealer?.seal(old.sealer.unseal(sealed)))]])
  await write('store', [
    [IDENTITY_KEY, json(identity)],
    ['applied', json(applied)],
    ['version/access', json('restored')],
  ])
  await session.query('COMMIT')
}
