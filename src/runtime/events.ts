import { EventEmitter } from 'node:events'
import type { Logger } from '../../sdk/index.js'
import { errorMessage } from '../../sdk/kit/index.js'
import type { ShownKey } from './row-keys.js'

export const ENTITY_STATES = ['starting', 'snapshot', 'repairing', 'streaming', 'diverged', 'paused', 'error'] as const
export type EntityState = (typeof ENTITY_STATES)[number]

interface EntityEvent {
  readonly pipeline: string
  readonly agent: string
  readonly lane: string
  readonly source: string
  readonly target: string
}

export interface StateEvent extends EntityEvent {
  readonly state: EntityState
  /** Why it is in the state `error` or `diverged`, and what to do. */
  readonly error?: string | undefined
  /** Absent in an entity's first event. */
  readonly previous: EntityState | undefined
}

export interface ParkedEvent extends EntityEvent {
  /** As `parked replay` and `parked discard` take it. */
  readonly id: number
  readonly state: 'rejected' | 'aside' | 'overlap' | 'held'
  /** With masked values hidden, as in `reason`. */
  readonly key: ShownKey | undefined
  readonly reason: string | undefined
}

export interface RuntimeEventMap {
  state: StateEvent
  parked: ParkedEvent
}

/** States are derived from many facts, so they are compared on a timer, which runs only while someone listens. */
const WATCH_MS = 100

/** Tells listeners of the lanes that run on this node. A listener that throws is logged, and holds up no delivery. */
export class RuntimeEvents {
  readonly #emitter = new EventEmitter({ captureRejections: true }).setMaxListeners(0)
  #states = new Map<string, EntityState>()
  #timer: NodeJS.Timeout | undefined

  constructor(
    private readonly current: () => readonly Omit<StateEvent, 'previous'>[],
    log: Logger,
  ) {
    this.#emitter.on('error', (error) => log.warn(`An event listener failed: ${errorMessage(error)}`))
  }

  on<Name extends keyof RuntimeEventMap>(name: Name, listener: (event: RuntimeEventMap[Name]) => void): void {
    this.#emitter.on(name, listener)
    if (name === 'state') this.#timer ??= setInterval(() => this.#compare(), WATCH_MS).unref()
  }

  off<Name extends keyof RuntimeEventMap>(name: Name, listener: (event: RuntimeEventMap[Name]) => void): void {
    this.#emitter.off(name, listener)
    if (this.#emitter.listenerCount('state') === 0) this.close()
  }

  /** `make` is called only if someone listens. */
  emit<Name extends keyof RuntimeEventMap>(name: Name, make: () => RuntimeEventMap[Name]): void {
    if (this.#emitter.listenerCount(name) === 0) return
    const event = make()
    queueMicrotask(() => {
      try {
        this.#emitter.emit(name, event)
      } catch (error) {
        this.#emitter.emit('error', error)
      }
    })
  }

  #compare(): void {
    const states = new Map<string, EntityState>()
    for (const now of this.current()) {
      const id = [now.pipeline, now.agent, now.source, now.target].join('\0')
      const previous = this.#states.get(id)
      states.set(id, now.state)
      if (now.state !== previous) this.emit('state', () => ({ ...now, previous }))
    }
    this.#states = states
  }

  close(): void {
    clearInterval(this.#timer)
    this.#timer = undefined
  }
}
