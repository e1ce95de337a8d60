import { EventEmitter } from 'node:events'
import type { Logger } from '../../sdk/index.js'
import { errorMessage } from '../../sdk/kit/index.js'
import type { Lane } from './lane.js'
import type { ShownKey } from './row-keys.js'
import { type EntityStatus, laneStates } from './status.js'

interface EntityEvent extends Pick<EntityStatus, 'agent' | 'lane' | 'source' | 'target'> {
  readonly pipeline: string
}

export interface StateEvent extends EntityEvent, Pick<EntityStatus, 'state' | 'error'> {
  /** Absent in an entity's first event. */
  readonly previous: EntityStatus['state'] | undefined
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
  #states = new Map<string, EntityStatus['state']>()
  #timer: NodeJS.Timeout | undefined

  constructor(
    private readonly lanes: () => readonly Lane[],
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
    const states = new Map<string, EntityStatus['state']>()
    for (const lane of this.lanes()) {
      const { pipeline, reader, name, target } = lane.options
      for (const { entity, state, error } of laneStates(lane)) {
        const id = `${pipeline}/${reader}/${entity.id}`
        const previous = this.#states.get(id)
        states.set(id, state)
        const about = { pipeline, agent: target.spec.name, lane: name, source: entity.source, target: entity.target }
        if (state !== previous) this.emit('state', () => ({ ...about, state, previous, error }))
      }
    }
    this.#states = states
  }

  close(): void {
    clearInterval(this.#timer)
    this.#timer = undefined
  }
}
