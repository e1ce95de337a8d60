import { setMaxListeners } from 'node:events'
import { appendFileSync } from 'node:fs'
import { join } from 'node:path'
import { setTimeout } from 'node:timers/promises'
import { seeded } from '../test/support/basics.js'
import { Canary } from './canary.js'
import { Findings } from './findings.js'

/** A guess, which only spaces the faults and the samples of a run that is bounded by kills. */
const KILL_MS = 1500

/** One run's clock, chance and counts. */
export class Run {
  findings = new Findings()
  canary = new Canary(this.findings)
  kills = []
  tallies = new Map()
  #ended = new AbortController()
  #options
  #times = {}

  constructor(options, { scope, root, server }) {
    const { seed, rate, plant, minutes = Infinity, kills = Infinity } = options
    Object.assign(this, { seed, rate, plant, scope, root, server })
    this.#options = options
    this.expectedMs = Math.min(minutes * 60_000, kills * KILL_MS)
    this.random = seeded(seed)
    setMaxListeners(0, this.#ended.signal)
  }

  /** A generator of its own for each part, so that one part's timing doesn't change what another draws. */
  fork() {
    return seeded(1 + this.random.below(2 ** 30))
  }

  begin() {
    this.#times.began = Date.now()
    if (this.#options.minutes) this.pause(this.#options.minutes * 60_000).then(() => this.end())
  }

  end() {
    this.#times.ended ??= Date.now()
    this.#ended.abort()
  }

  get isOver() {
    return this.#ended.signal.aborted
  }

  get elapsedMs() {
    return (this.#times.ended ?? Date.now()) - this.#times.began
  }

  /** Ends early with the run. */
  pause(ms) {
    return setTimeout(ms, undefined, { signal: this.#ended.signal }).catch(() => {})
  }

  /** Notes an event in `events.log`, to be read beside the hubs' logs. */
  #note(text) {
    appendFileSync(join(this.root, 'events.log'), `${new Date().toISOString()} ${text}\n`)
  }

  tally(label, detail = '') {
    this.tallies.set(label, (this.tallies.get(label) ?? 0) + 1)
    this.#note(`${label} ${detail}`)
  }

  killed({ name }, accepted, lanes) {
    const delivered = [...lanes.values()].reduce((sum, count) => sum + count, 0)
    this.#note(`Kill ${name}`)
    if (this.kills.push({ name, accepted, delivered, lanes: lanes.size }) === this.#options.kills) this.end()
  }
}
