import { closeSync, constants, existsSync, openSync, readFileSync, writeSync } from 'node:fs'
import { mkdir, realpath, rename, rm, statfs } from 'node:fs/promises'
import { dirname, join } from 'node:path'
import { crc32 } from 'node:zlib'
import type { AbstractChainedBatch, AbstractLevel } from 'abstract-level'
import { type Database, invalid, type KeyRange, type Logger } from '../../../sdk/index.js'
import { errorCode, errorMessage, oneAtATime } from '../../../sdk/kit/index.js'
import { syncFolder } from '../files.js'
import { ClassicLevel } from './classic-level.js'

/** What the wrapper uses of an `abstract-level` database. Only `compactRange` is LevelDB's own. */
type Level = Pick<
  AbstractLevel<string | Buffer | Uint8Array, string, Uint8Array>,
  'open' | 'close' | 'getMany' | 'put' | 'del' | 'keys' | 'iterator'
> & {
  batch(): AbstractChainedBatch<unknown, string, Uint8Array>
  compactRange(start: string, end: string): Promise<void>
}

export interface LevelOptions {
  readonly format: number
  readonly acceptLoss: boolean
  readonly log: Logger
}

/** Options that `abstract-level` passes on to LevelDB. `sync` forces a write to disk before it returns. */
const DURABLE: object = { sync: true }
const readAhead = (highWaterMarkBytes: number): object => ({ highWaterMarkBytes })

const ENCODINGS = { keyEncoding: 'utf8', valueEncoding: 'view' }
/** What LevelDB says when a table's file is shorter than it should be. */
const CUT_SHORT = /\.ldb: Invalid argument/
const KEPT_READ_BYTES = 16 << 10
const FORMAT_KEY = '~format'
const NOTHING = new Uint8Array()
/** Twice LevelDB's default, which halves the work of merging tables when keys are random, as dedupe keys are. */
const LOG_BYTES = 8 << 20
/** More writes than LevelDB's log can hold, which is the only place where it drops some and goes on. */
const RECENT_WRITES = LOG_BYTES / 16
const markerKey = (write: number): string => `~write/${String(write).padStart(16, '0')}`
const markerNumber = (key: string): number => Number(key.slice(-16))

/** LevelDB loses its file lock when the owning process opens a folder twice, so that is never tried. */
const openPaths = new Set<string>()

/**
 * LevelDB without its silent losses.
 *
 * - After a failed write it takes later ones and forgets them on reopen: so one write is in flight, and any
 *   failure is followed by a reopen.
 * - It can return altered values: so each carries a CRC-32 of key and value.
 * - It skips damaged parts of its log: so each write is numbered by a marker that deletes the one before,
 *   and a marker left over shows a gap. The file `WRITES` holds the number of the last write begun, which
 *   shows a missing end.
 */
export class SafeLevel implements Database {
  damage: string | undefined
  readonly #path: string
  readonly #level: Level
  readonly #writeCounter: number
  readonly #mutex = oneAtATime()
  /** The keys that have been asked for in this turn, which share one trip to LevelDB's thread. */
  #lookup: { readonly keys: string[]; readonly values: Promise<(Uint8Array | undefined)[]> } | undefined
  #writes = 0
  #stale = false
  #closed = false

  private constructor(path: string) {
    this.#path = path
    this.#writeCounter = openSync(join(path, 'WRITES'), constants.O_RDWR | constants.O_CREAT, 0o600)
    this.#level = new ClassicLevel(path, { ...ENCODINGS, createIfMissing: false, writeBufferSize: LOG_BYTES })
  }

  /** Opens the database in `folder`, making it if there is no such folder. */
  static async open(folder: string, options: LevelOptions): Promise<SafeLevel> {
    if (!existsSync(folder)) await create(folder, options.format)
    const path = await realpath(folder)
    if (openPaths.has(path)) throw inUse(path)
    const database = new SafeLevel(path)
    openPaths.add(path)
    try {
      await database.#inspect(options)
      return database
    } catch (error) {
      await database.close()
      throw error
    }
  }

  async #inspect({ format, acceptLoss, log }: LevelOptions): Promise<void> {
    try {
      await this.#level.open()
      await this.#checkFormat(format)
      this.damage = await this.#lostWrites(log)
    } catch (error) {
      const message = errorMessage(error)
      if (errorCode((error as Error).cause) === 'LEVEL_LOCKED') throw inUse(this.#path)
      if (!/Corruption|does not exist|No such file|checksum/.test(message) && !CUT_SHORT.test(message)) throw error
      this.damage = `${this.#path} has missing or damaged files (${message})`
    }
    if (!acceptLoss) return
    this.damage ??= await this.#readAll().then(() => undefined, errorMessage)
    if (this.damage === undefined) return
    log.warn(`Going on as told, although ${this.damage}.`)
    await this.#salvage(format)
    this.damage = undefined
  }

  async #readAll(): Promise<void> {
    for await (const [key, stored] of this.#level.iterator()) if (!key.startsWith('~')) this.#verified(key, stored)
  }

  /** Keeps every entry that can be read and passes its checksum. */
  async #salvage(format: number): Promise<void> {
    await this.#level.close()
    await ClassicLevel.repair(this.#path)
    await this.#level.open()
    // After a repair, `get` can find an old value before a newer one until the tables are merged.
    await this.#level.compactRange('', '\u{10ffff}')
    const bytes = { keyEncoding: 'buffer' }
    for await (const [key, stored] of this.#level.iterator<Buffer, Uint8Array>(bytes)) {
      if (!isIntact(key.toString(), stored)) await this.#level.del(key, bytes)
    }
    await this.#level.put(FORMAT_KEY, withChecksum(FORMAT_KEY, Buffer.from(String(format))), DURABLE)
    this.#writes = 0
    this.#recordWrite(0)
  }

  async #checkFormat(format: number): Promise<void> {
    const stored = await this.get(FORMAT_KEY)
    if (!stored) throw new Error('Corruption: its format version is gone')
    const found = Buffer.from(stored).toString()
    if (found === String(format)) return
    throw invalid(`${this.#path} has format ${found}, and this release reads ${format}. Run the release that wrote it.`)
  }

  async #lostWrites(log: Logger): Promise<string | undefined> {
    this.#writes = await this.#lastMarker()
    const recent = { gte: markerKey(Math.max(0, this.#writes - RECENT_WRITES)), lt: markerKey(this.#writes) }
    const [leftOver] = await this.#level.keys({ ...recent, limit: 1 }).all()
    if (leftOver) return `${this.#path} has lost writes from the middle of its log`
    const missing = Number(readFileSync(this.#writeCounter, 'utf8')) - this.#writes
    if (missing > 1) return `${this.#path} has lost up to ${missing} of its last writes`
    if (missing === 1) {
      log.warn(`Dropped the torn last entry of ${this.#path}, as a crash leaves one.`)
      this.#recordWrite(this.#writes)
    }
    return undefined
  }

  async #lastMarker(): Promise<number> {
    const [last] = await this.#level.keys({ gte: markerKey(0), lt: '~write0', reverse: true, limit: 1 }).all()
    return last ? markerNumber(last) : 0
  }

  #recordWrite(write: number): void {
    writeSync(this.#writeCounter, String(write).padStart(16, '0'), 0)
  }

  async #reopen(): Promise<void> {
    if (this.#closed) throw new Error(`${this.#path} is closed.`)
    await this.#level.close()
    await this.#level.open()
    this.#writes = await this.#lastMarker()
    this.#stale = false
  }

  async #reading<T>(read: (level: Level) => Promise<T>): Promise<T> {
    if (this.#stale) await this.#mutex(async () => (this.#stale ? this.#reopen() : undefined))
    try {
      return await read(this.#level)
    } catch (error) {
      const corrupt =
        errorCode(error) === 'LEVEL_CORRUPTION' || CUT_SHORT.test(errorMessage(error)) || this.damage !== undefined
      throw corrupt ? damaged(this.damage ?? `${this.#path}: ${errorMessage(error)}`) : error
    }
  }

  #verified(key: string, stored: Uint8Array): Uint8Array {
    if (isIntact(key, stored)) return stored.subarray(4)
    throw damaged(`${this.#path} has an entry that fails its checksum`)
  }

  async get(key: string): Promise<Uint8Array | undefined> {
    if (!this.#lookup) {
      const keys: string[] = []
      const values = Promise.resolve().then(() => {
        this.#lookup = undefined
        return this.#reading((level) => level.getMany(keys))
      })
      this.#lookup = { keys, values }
    }
    const place = this.#lookup.keys.push(key) - 1
    const stored = (await this.#lookup.values)[place]
    return stored && this.#verified(key, stored)
  }

  read({ maxBytes = 1 << 20, ...range }: KeyRange & { maxBytes?: number }): Promise<[string, Uint8Array][]> {
    return this.#reading(async (level) => {
      const iterator = level.iterator({ ...range, ...readAhead(maxBytes) })
      try {
        // The driver reserves room for as many entries as it is asked for.
        const entries = await iterator.nextv(range.limit ?? Math.min(10_000, Math.ceil(maxBytes / 128)))
        // It also keeps a copy of its last read, unknown to V8, until a full collection. A read that finds nothing frees that.
        if (entries.reduce((sum, [, stored]) => sum + stored.length, 0) > KEPT_READ_BYTES) {
          iterator.seek('\u{10ffff}')
          await iterator.nextv(1)
        }
        return entries.map(([key, stored]) => [key, this.#verified(key, stored)])
      } finally {
        await iterator.close()
      }
    })
  }

  keys(range: KeyRange): Promise<string[]> {
    return this.#reading((level) => level.keys(range).all())
  }

  write(entries: Iterable<readonly [string, Uint8Array | null]>): Promise<void> {
    return this.#mutex(async () => {
      // A write would cover up the signs of the damage.
      if (this.damage !== undefined) throw damaged(this.damage)
      if (this.#stale) await this.#reopen()
      const number = this.#writes + 1
      try {
        const batch = this.#level.batch().del(markerKey(this.#writes)).put(markerKey(number), NOTHING)
        for (const [key, value] of entries) {
          if (value === null) batch.del(key)
          else batch.put(key, withChecksum(key, value))
        }
        this.#recordWrite(number)
        await batch.write(DURABLE)
        this.#writes = number
      } catch (error) {
        this.#stale = true
        throw error
      }
    })
  }

  /** Every entry as it is at the call, whatever is written later. It must be read to its end, or returned. */
  snapshot(): AsyncIterableIterator<[string, Uint8Array]> {
    if (this.damage !== undefined) throw damaged(this.damage)
    const iterator = this.#level.iterator({ lt: '~', ...readAhead(1 << 20) })
    const close = async (): Promise<IteratorReturnResult<undefined>> => ({
      done: true,
      value: void (await iterator.close()),
    })
    return {
      next: async () => {
        const entry = await iterator.next()
        return entry ? { value: [entry[0], this.#verified(...entry)] } : close()
      },
      return: close,
      [Symbol.asyncIterator]() {
        return this
      },
    }
  }

  compact({ gt, lte }: KeyRange): Promise<void> {
    return this.#reading((level) => level.compactRange(gt, lte))
  }

  async freeBytes(): Promise<number> {
    const { bavail, bsize } = await statfs(this.#path)
    return bavail * bsize
  }

  close(): Promise<void> {
    return this.#mutex(async () => {
      if (this.#closed) return
      this.#closed = true
      await this.#level.close()
      closeSync(this.#writeCounter)
      openPaths.delete(this.#path)
    })
  }
}

/** Made under another name and then renamed, so that a crash never leaves half a database. */
async function create(folder: string, format: number): Promise<void> {
  const temporary = `${folder}.new`
  await rm(temporary, { recursive: true, force: true })
  await mkdir(temporary, { recursive: true, mode: 0o700 })
  const level: Level = new ClassicLevel(temporary, ENCODINGS)
  await level.put(FORMAT_KEY, withChecksum(FORMAT_KEY, Buffer.from(String(format))), DURABLE)
  await level.close()
  await syncFolder(temporary)
  await rename(temporary, folder)
  await syncFolder(dirname(folder))
}

function checksum(key: string, value: Uint8Array): number {
  return crc32(value, crc32(key))
}

function isIntact(key: string, stored: Uint8Array): boolean {
  if (stored.length < 4) return false
  return new DataView(stored.buffer, stored.byteOffset).getUint32(0) === checksum(key, stored.subarray(4))
}

function withChecksum(key: string, value: Uint8Array): Uint8Array {
  const stored = Buffer.allocUnsafe(4 + value.length)
  stored.writeUInt32BE(checksum(key, value))
  stored.set(value, 4)
  return stored
}

function damaged(message: string): Error {
  return Object.assign(new Error(message), { code: 'DATA_DAMAGED' })
}

function inUse(path: string): Error {
  return new Error(`${path} is in use by another hub. Stop that one, or give this one its own "dataDir".`)
}
