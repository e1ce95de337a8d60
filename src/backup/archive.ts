/**
 * A backup is gzip, whose checksum and length show damage and truncation. Inside are records: a kind byte, the
 * lengths of a name and of a value as 32-bit numbers, then those two. A PART record starts each database.
 */
import { createReadStream, existsSync } from 'node:fs'
import { chmod, mkdir, readdir, readFile, rename, rm } from 'node:fs/promises'
import { join } from 'node:path'
import { pipeline, Readable } from 'node:stream'
import { createGunzip, createGzip } from 'node:zlib'
import type { Logger } from '../../sdk/index.js'
import { errorMessage } from '../../sdk/kit/index.js'
import { syncFolder, writePrivateFile } from '../store/files.js'
import { DataDir } from '../store/local/data-dir.js'
import { SafeLevel } from '../store/local/level.js'

const KIND = { START: 1, KEY_FILE: 2, PART: 3, ENTRY: 4, END: 5 }
const FORMAT = 'courier-backup 1'
const HEAD_BYTES = 9
const CHUNK_BYTES = 1 << 20
const quiet: Logger = { debug() {}, info() {}, warn() {}, error() {} }

export const BACK_UP_POSTGRES =
  'A cluster keeps everything in PostgreSQL. Back that up, as with: pg_dump --schema=_courier'

interface BackupRecord {
  readonly kind: number
  readonly name: string
  readonly value: Uint8Array
}

function encode(kind: number, name: string, value: Uint8Array = new Uint8Array()): Buffer {
  const head = Buffer.alloc(HEAD_BYTES, kind)
  head.writeUInt32BE(Buffer.byteLength(name), 1)
  head.writeUInt32BE(value.length, 5)
  return Buffer.concat([head, Buffer.from(name), value])
}

/**
 * The queues' snapshots are taken before the store's. A queue forgets a row only after the store has a checkpoint past it,
 * so the copy's queues hold all that its checkpoints need.
 */
export async function backupStream(dataDir: DataDir): Promise<Readable> {
  const keyFile = join(dataDir.path, 'master.key')
  const key = existsSync(keyFile) ? [encode(KIND.KEY_FILE, '', await readFile(keyFile))] : []
  const parts = (await dataDir.parts()).map((part) => ({ ...part, entries: part.database.snapshot() }))
  async function* records(): AsyncGenerator<Buffer> {
    let chunk = [encode(KIND.START, FORMAT), ...key]
    let bytes = 0
    for (const { folder, format, entries } of parts) {
      chunk.push(encode(KIND.PART, folder, Buffer.from(String(format))))
      for await (const [name, value] of entries) {
        chunk.push(encode(KIND.ENTRY, name, value))
        bytes += name.length + value.length
        if (bytes < CHUNK_BYTES) continue
        yield Buffer.concat(chunk)
        chunk = []
        bytes = 0
      }
    }
    yield Buffer.concat([...chunk, encode(KIND.END, '')])
  }
  return pipeline(Readable.from(records(), { objectMode: false }), createGzip({ level: 1 }), () => {
    for (const { entries } of parts) void entries.return?.()
  })
}

/** Backs up a data folder that no hub is using. */
export async function backUpFolder(
  path: string,
  masterKey: string | undefined,
  save: (backup: Readable) => Promise<void>,
): Promise<void> {
  const dataDir = await DataDir.open(path, { masterKey, acceptLoss: false, log: quiet })
  try {
    await save(await backupStream(dataDir))
  } finally {
    await dataDir.close()
  }
}

async function* readRecords(file: string): AsyncGenerator<BackupRecord> {
  let rest = Buffer.alloc(0)
  let last: number | undefined
  for await (const chunk of pipeline(createReadStream(file), createGunzip({ chunkSize: CHUNK_BYTES }), () => {})) {
    rest = Buffer.concat([rest, chunk])
    while (rest.length >= HEAD_BYTES) {
      if (last === undefined && (rest[0] !== KIND.START || rest.readUInt32BE(1) > 100))
        throw new Error('It is not a backup')
      const nameEnd = HEAD_BYTES + rest.readUInt32BE(1)
      const end = nameEnd + rest.readUInt32BE(5)
      if (rest.length < end) break
      const record = {
        kind: rest.readUInt8(0),
        name: rest.toString('utf8', HEAD_BYTES, nameEnd),
        value: rest.subarray(nameEnd, end),
      }
      if (last === undefined && record.name !== FORMAT)
        throw new Error(`Its format is "${record.name}", and this release reads "${FORMAT}"`)
      last = record.kind
      rest = rest.subarray(end)
      yield record
    }
  }
  if (last !== KIND.END) throw new Error('It ends early')
}

/** Restores into an empty or missing folder. The store comes into place last, so half a restore never starts. */
export async function restoreBackup(file: string, path: string): Promise<void> {
  const temporary = join(path, '.restoring')
  await mkdir(path, { recursive: true })
  if ((await readdir(path)).some((name) => name !== '.restoring' && name !== 'lost+found')) {
    throw new Error(
      `${path} is not empty. Stop the hub and move that folder aside first: a restore overwrites nothing.`,
    )
  }
  await chmod(path, 0o700)
  await rm(temporary, { recursive: true, force: true })
  try {
    await unpack(file, temporary)
    const names = await readdir(temporary)
    for (const name of [...names.filter((other) => other !== 'store'), 'store'])
      await rename(join(temporary, name), join(path, name))
    await syncFolder(path)
  } catch (error) {
    const cause = errorMessage(error).replace('incorrect header check', 'It is not a backup')
    throw new Error(`${file} can't be restored: ${cause}.`)
  } finally {
    await rm(temporary, { recursive: true, force: true })
  }
}

async function unpack(file: string, into: string): Promise<void> {
  let database: SafeLevel | undefined
  let entries: [string, Uint8Array][] = []
  let bytes = 0
  try {
    for await (const { kind, name, value } of readRecords(file)) {
      if (kind === KIND.ENTRY) {
        entries.push([name, value])
        bytes += name.length + value.length
        if (bytes < 4 * CHUNK_BYTES) continue
      }
      await database?.write(entries)
      entries = []
      bytes = 0
      if (kind === KIND.KEY_FILE) await writePrivateFile(join(into, 'master.key'), Buffer.from(value).toString())
      if (kind !== KIND.PART) continue
      if (!/^(store|agents(\/[\w%][\w%.-]*){3})$/.test(name))
        throw new Error('It names a folder outside the data folder')
      await database?.close()
      database = await SafeLevel.open(join(into, name), {
        format: Number(Buffer.from(value)),
        acceptLoss: false,
        log: quiet,
      })
    }
  } finally {
    await database?.close()
  }
}
