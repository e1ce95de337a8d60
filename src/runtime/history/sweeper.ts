import type { Logger } from '../../../sdk/index.js'
import { errorMessage } from '../../../sdk/kit/index.js'
import type { HubConfig } from '../../config/schema.js'
import type { Store, StoreEntry } from '../../store/store.js'
import { type BlockSize, historyKey, PARTS } from './format.js'

export type HistoryLimits = HubConfig['history']

const SWEEP_MS = 60_000
/** A sweep comes early once this share of `maxMb` has been written, and leaves that much room. */
const SLACK = 1 / 16
const DELETED_AT_ONCE = 3000

/** Keeps the history of all pipelines within its limits. Each node of a cluster does so, since deleting twice does no harm. */
export class HistorySweeper {
  limits: HistoryLimits = { hours: 0, maxMb: 0 }
  #timer: NodeJS.Timeout | undefined
  #sweeping: Promise<void> | undefined
  #written = 0

  constructor(
    readonly store: Store,
    private readonly prefixes: () => readonly string[],
    private readonly log: Logger,
  ) {}

  get isOn(): boolean {
    return this.limits.hours > 0
  }

  /** The time before which nothing is kept. */
  get cutoff(): number {
    return Date.now() - this.limits.hours * 3_600_000
  }

  /** Call it with each configuration. */
  start(limits: HistoryLimits): void {
    this.limits = limits
    this.#timer ??= setInterval(() => this.#sweepSoon(), SWEEP_MS).unref()
    this.#sweepSoon()
  }

  wrote(bytes: number): void {
    this.#written += bytes
    if (this.#written >= this.#maxBytes * SLACK) this.#sweepSoon()
  }

  get #maxBytes(): number {
    return this.limits.maxMb * 2 ** 20
  }

  #sweepSoon(): void {
    if (!this.#timer) return
    this.#sweeping ??= this.#sweep()
      .catch((error) => this.log.debug(`Old history stays until the next try: ${errorMessage(error)}`))
      .then(() => {
        this.#sweeping = undefined
        this.wrote(0)
      })
  }

  async #sweep(): Promise<void> {
    this.#written = 0
    const blocks: { prefix: string; id: string; bytes: number; lastAt: number }[] = []
    for (const prefix of this.prefixes()) {
      const sizes = historyKey(prefix, 'size')
      for await (const [key, [bytes, lastAt]] of this.store.list<BlockSize>(sizes))
        blocks.push({ prefix, id: key.slice(sizes.length), bytes, lastAt })
    }
    const { cutoff } = this
    let room = this.#maxBytes * (1 - SLACK)
    const gone: StoreEntry[] = []
    for (const { prefix, id, bytes, lastAt } of blocks.sort((a, b) => b.lastAt - a.lastAt)) {
      room -= bytes
      if (room < 0 || lastAt <= cutoff) for (const part of PARTS) gone.push([historyKey(prefix, part, id), null])
    }
    while (gone.length > 0 && this.#timer) await this.store.write(gone.splice(-DELETED_AT_ONCE))
  }

  async close(): Promise<void> {
    clearInterval(this.#timer)
    this.#timer = undefined
    await this.#sweeping
  }
}
