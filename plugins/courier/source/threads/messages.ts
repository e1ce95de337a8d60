import type { SecureContextOptions } from 'node:tls'
import type { Served } from '../../definitions/inbound.js'
import type { Reports } from '../outcomes.js'
import type { Definitions, Writer } from '../writer.js'

/** Definitions as plain data, from which each thread compiles its own router. */
export interface ThreadDefinitions extends Omit<Definitions, 'router'> {
  readonly served: readonly Served[]
  readonly identity: SecureContextOptions | undefined
}

/** What a thread is started with. */
export interface ThreadData {
  readonly definitions: ThreadDefinitions
  readonly isClustered: boolean
  /** The cells of the `Load`, and which row is this thread's. */
  readonly cells: Float64Array
  readonly place: number
}

/** What the hub's thread may call on a listener thread. */
export interface ThreadSide {
  /** `fd` must stay open until this returns. */
  listen(fd: number): Promise<void>
  redefine(definitions: ThreadDefinitions): Promise<void>
  /** All reports so far arrive before its result. */
  flush(): void
  close(): Promise<void>
  /** The deadline of `close` has passed. */
  cut(): void
}

/** What a listener thread may call on the hub's. */
export type HubSide = Writer & Reports
