import type { Metrics } from '../../sdk/index.js'

export interface WriteRecord {
  readonly at: string
  readonly outcome: 'consumed' | 'failed'
  rows: number
  durationMs: number
  readonly error?: string
}

export type ChangeOutcome = 'delivered' | 'filtered' | 'parked' | 'failed'

const KEPT = 100

/** What an entity has done since the hub started: its counts and its latest write records. */
export class WriteLog {
  readonly counts: Record<ChangeOutcome, number> = { delivered: 0, filtered: 0, parked: 0, failed: 0 }
  /** Newest last. */
  readonly records: WriteRecord[] = []
  /** When its last write succeeded, in milliseconds since 1970. */
  deliveredAt = 0
  readonly #counters: Record<ChangeOutcome, (rows: number) => void>
  /** Consecutive successes between two checkpoints make one record. */
  #growing: WriteRecord | undefined

  constructor(metrics: Metrics, entity: string) {
    const counter = (outcome: ChangeOutcome): ((rows: number) => void) =>
      metrics.counter('courier_changes_total', 'Changes, by what became of them.', { entity, outcome })
    this.#counters = {
      delivered: counter('delivered'),
      filtered: counter('filtered'),
      parked: counter('parked'),
      failed: counter('failed'),
    }
  }

  /** Goes on from what the lane's last node had. Each node's metrics count only its own work. */
  resume({ counts, writes }: { counts: Record<ChangeOutcome, number>; writes: readonly WriteRecord[] }): void {
    Object.assign(this.counts, counts)
    this.records.push(...writes)
  }

  count(outcome: ChangeOutcome, rows: number): void {
    this.counts[outcome] += rows
    this.#counters[outcome](rows)
  }

  consumed(rows: number, durationMs: number, at = Date.now()): void {
    this.count('delivered', rows)
    this.deliveredAt = at
    this.#growing ??= this.#add({ outcome: 'consumed', rows: 0, durationMs: 0 })
    this.#growing.rows += rows
    this.#growing.durationMs += durationMs
  }

  failed(rows: number, durationMs: number, error: string): void {
    this.count('failed', rows)
    this.#growing = undefined
    this.#add({ outcome: 'failed', rows, durationMs, error })
  }

  checkpointed(): void {
    this.#growing = undefined
  }

  #add(fields: Omit<WriteRecord, 'at'>): WriteRecord {
    const record = { at: new Date().toISOString(), ...fields }
    if (this.records.push(record) > KEPT) this.records.shift()
    return record
  }
}
