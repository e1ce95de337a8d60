import { randomUUID } from 'node:crypto'
import { type FileHandle, open, unlink } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { deserialize, serialize } from 'node:v8'
import { fnv1a } from './fnv1a.js'

export const BUCKETS = 256
const BUFFER_BYTES = 16 << 20

/** The name's hash, folded to one byte. */
export function bucketOf(name: string): number {
  const hash = fnv1a(name)
  return (hash ^ (hash >>> 8) ^ (hash >>> 16) ^ (hash >>> 24)) & (BUCKETS - 1)
}

/**
 * Any number of items in bounded memory, sorted into buckets by name, so that two such sets can be joined one bucket at a
 * time. What doesn't fit goes to a temporary file that has no name, so no crash leaves rows behind.
 */
export class Spill<T> {
  readonly #buckets = Array.from({ length: BUCKETS }, () => ({ items: [] as T[], chunks: [] as [number, number][] }))
  #buffered = 0
  #file: FileHandle | undefined
  #end = 0

  /** `bytes` is roughly what the item holds beside its name. */
  add(name: string, item: T, bytes = 0): void {
    this.#buckets[bucketOf(name)]?.items.push(item)
    this.#buffered += name.length + bytes + 32
  }

  /** Call it between additions, and never beside another call or during a `read`. */
  async relieve(): Promise<void> {
    if (this.#buffered < BUFFER_BYTES) return
    this.#file ??= await namelessFile()
    this.#buffered = 0
    for (const bucket of this.#buckets.filter(({ items }) => items.length > 0)) {
      const bytes = serialize(bucket.items.splice(0))
      bucket.chunks.push([this.#end, bytes.length])
      this.#end += bytes.length
      await this.#file.appendFile(bytes)
    }
  }

  async *read(index: number): AsyncGenerator<readonly T[]> {
    const { items = [], chunks = [] } = this.#buckets[index] ?? {}
    for (const [position, length] of chunks) {
      const bytes = Buffer.allocUnsafe(length)
      await this.#file?.read(bytes, 0, length, position)
      yield deserialize(bytes)
    }
    yield items
  }

  async close(): Promise<void> {
    await this.#file?.close()
  }
}

async function namelessFile(): Promise<FileHandle> {
  const path = join(tmpdir(), `courier-${randomUUID()}`)
  const file = await open(path, 'ax+', 0o600)
  await unlink(path)
  return file
}
