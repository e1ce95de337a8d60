import { createServer, type Server } from 'node:http'
import { createServer as createTlsServer, type Server as TlsServer } from 'node:https'
import type { Socket } from 'node:net'
import type { SecureContextOptions } from 'node:tls'
import { closeServer } from '../../../sdk/kit/index.js'
import type { Intake } from './intake.js'
import type { Definitions } from './writer.js'

/** Longer than the 60 s for which load balancers keep a connection, or theirs would race our close. */
const KEEP_ALIVE_MS = 75_000
const SWEEP_MS = 250

/** What takes a listener's connections: one server on the hub's thread, or several threads. */
export interface Serving {
  /**
   * Takes new definitions, limits and a new certificate, and keeps its connections. It returns once nothing that was bound by
   * the old ones is still on its way to the queue.
   */
  redefine(definitions: Definitions, identity: SecureContextOptions | undefined): Promise<void>
  close(deadline: AbortSignal): Promise<void>
}

/** One thread's HTTP server, which the caller makes listen. */
export class IntakeServer implements Serving {
  readonly server: Server
  readonly #sweep: NodeJS.Timeout

  constructor(
    private readonly intake: Intake,
    identity: SecureContextOptions | undefined,
  ) {
    const options = { keepAliveTimeout: KEEP_ALIVE_MS, connectionsCheckingInterval: 1000 }
    const handshakeTimeout = intake.definitions.settings.requestTimeoutMs
    const server = identity ? createTlsServer({ ...options, ...identity, handshakeTimeout }) : createServer(options)
    this.server = server
    this.#setTimeouts()
    server.on('request', (request, response) => void intake.handle(request, response, false))
    // Without this, Node would invite the body before the token is checked.
    server.on('checkContinue', (request, response) => void intake.handle(request, response, true))
    server.on('connection', (socket) => this.#admit(socket as Socket))
    // Running out of file descriptors fails an accept, and must not end the process.
    server.once('listening', () => server.on('error', () => intake.reports.count(503, undefined, 'ACCEPT_FAILED')))
    this.#sweep = setInterval(() => intake.uploads.sweep(), SWEEP_MS).unref()
  }

  /** Node's own `maxConnections` would count only this thread's. */
  #admit(socket: Socket): void {
    const { load, definitions, reports } = this.intake
    load.add('connections', 1)
    if (load.total('connections') <= definitions.settings.maxConnections)
      return void socket.once('close', () => load.add('connections', -1))
    load.add('connections', -1)
    reports.count(503, undefined, 'MAX_CONNECTIONS')
    socket.destroy()
  }

  #setTimeouts(): void {
    const { requestTimeoutMs } = this.intake.definitions.settings
    this.server.headersTimeout = requestTimeoutMs
    // Bodies are timed by the sweep, which can respond with a problem document. This is for those that nobody reads.
    this.server.requestTimeout = requestTimeoutMs + 5000
  }

  redefine(definitions: Definitions, identity: SecureContextOptions | undefined): Promise<void> {
    if (identity) (this.server as TlsServer).setSecureContext(identity)
    const responded = this.intake.redefine(definitions)
    this.#setTimeouts()
    return responded
  }

  async close(deadline: AbortSignal): Promise<void> {
    this.intake.responses.closing = true
    await closeServer(this.server, deadline)
    clearInterval(this.#sweep)
  }
}
