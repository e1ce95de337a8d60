import type { Host } from '../../../sdk/index.js'
import { Problem } from './problem.js'
import type { Refusals } from './senders/refusals.js'

const UNMATCHED = '(unmatched)'
const MAX_CAUSES = 10

/** What a listener tells of its responses, without waiting. */
export interface Reports {
  count(status: number, endpoint?: string, refusal?: string, amount?: number): void
  /** `endpoint` is the first of its route. */
  ignored(endpoint: string): void
  logError(message: string): void
  /** As `logError`, for what many requests may have in common. */
  logCause(cause: string): void
  /** `digest` is the body's, if its signature was right. */
  signedRefused(collection: string, problem: Pick<Problem, 'code' | 'detail' | 'more'>, digest?: string): void
  signedAccepted(collection: string, digest: string): void
}

/** Turns the reports of all of a listener's threads into metrics, log lines and notes for `status`. */
export class Outcomes implements Reports {
  readonly #counters = new Map<string, Map<number, (amount: number) => void>>()
  /** Each is logged once between two summaries. */
  readonly #causes = new Set<string>()
  readonly #ignored = new Map<string, () => void>()
  readonly #refusals = new Map<string, number>()

  constructor(
    private readonly host: Pick<Host, 'metrics' | 'log'>,
    private readonly signed: Refusals,
  ) {}

  /** Paths that match nothing share one label, or a scanner could make any number of them. */
  count(status: number, endpoint = UNMATCHED, refusal?: string, amount = 1): void {
    const byStatus = this.#counters.get(endpoint) ?? new Map<number, (amount: number) => void>()
    let counter = byStatus.get(status)
    if (!counter) {
      const labels = { endpoint, status: String(status) }
      counter = this.host.metrics.counter('http_source_requests_total', 'Requests, by their response status.', labels)
      this.#counters.set(endpoint, byStatus.set(status, counter))
    }
    counter(amount)
    if (refusal) this.#refusals.set(`${status} ${refusal}`, (this.#refusals.get(`${status} ${refusal}`) ?? 0) + amount)
  }

  ignored(endpoint: string): void {
    const help = 'Requests that matched the "when" of no endpoint on their route.'
    const counter =
      this.#ignored.get(endpoint) ?? this.host.metrics.counter('http_source_ignored_total', help, { endpoint })
    this.#ignored.set(endpoint, counter)
    counter()
  }

  logError(message: string): void {
    this.host.log.error(message)
  }

  logCause(cause: string): void {
    if (this.#causes.size >= MAX_CAUSES || this.#causes.has(cause)) return
    this.#causes.add(cause)
    this.logError(cause)
  }

  signedRefused(...[collection, { code, detail, more }, digest]: Parameters<Reports['signedRefused']>): void {
    this.signed.refused(collection, new Problem(code, detail, more), digest)
  }

  signedAccepted(collection: string, digest: string): void {
    this.signed.accepted(collection, digest)
  }

  /** One line for all refusals since the last, so that an attack can't fill the log. */
  summarise(): void {
    if (this.#refusals.size === 0) return
    const parts = [...this.#refusals].sort().map(([kind, count]) => `${count} × ${kind}`)
    this.#refusals.clear()
    this.#causes.clear()
    this.host.log.warn(`Refused in the last minute: ${parts.join(', ')}.`)
  }
}
