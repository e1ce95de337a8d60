import { type IncomingMessage, type ServerResponse, STATUS_CODES } from 'node:http'
import type { Reports } from './outcomes.js'
import type { Problem } from './problem.js'
import type { Reply } from './replies.js'

/** An unread body up to this size is passed over, so that the connection can be used again. */
const SKIPPED_BYTES = 64 << 10
const DRAIN_MS = 2000

/** Writes responses and counts them. */
export class Responses {
  /** Set once the listener is closing, so that busy connections end too. */
  closing = false

  constructor(private readonly reports: Reports) {}

  send(response: ServerResponse, status: number, json: string | undefined, endpoint?: string): void {
    if (this.closing) response.setHeader('connection', 'close')
    if (json === undefined) response.writeHead(status)
    else
      response.writeHead(status, [
        'content-type',
        'application/json',
        'content-length',
        String(Buffer.byteLength(json)),
      ])
    response.end(json)
    if (endpoint !== undefined) this.reports.count(status, endpoint)
  }

  reply(response: ServerResponse, { status, body, contentType }: Reply, endpoint: string | undefined): void {
    if (this.closing) response.setHeader('connection', 'close')
    // A handshake echoes the caller's text, which no browser may take for a page.
    const headers = { 'content-type': contentType, 'x-content-type-options': 'nosniff' }
    response.writeHead(status, status === 204 ? headers : { ...headers, 'content-length': Buffer.byteLength(body) })
    response.end(body)
    this.reports.count(status, endpoint)
  }

  refuse(request: IncomingMessage, response: ServerResponse, problem: Problem, endpoint: string | undefined): void {
    const { status, code, detail, more } = problem
    this.reports.count(status, endpoint, code)
    if (more.cause) this.reports.logCause(more.cause)
    const body = JSON.stringify({ title: STATUS_CODES[status], status, code, detail, errors: more.errors })
    const { headers } = request
    const length = headers['transfer-encoding'] ? Number.POSITIVE_INFINITY : Number(headers['content-length'] ?? 0)
    const cutsUpload = !request.complete && (length > SKIPPED_BYTES || status === 408 || headers.expect !== undefined)
    response.writeHead(status, {
      'content-type': 'application/problem+json',
      'content-length': Buffer.byteLength(body),
      ...(code === 'UNAUTHORIZED' && { 'www-authenticate': 'Bearer' }),
      ...(more.allow && { allow: more.allow }),
      ...(status === 503 && { 'retry-after': code === 'OVERLOADED' ? '1' : '5' }),
      ...((cutsUpload || this.closing) && { connection: 'close' }),
    })
    if (!cutsUpload) return void response.end(body)
    // Closing under an upload would reset the client before it reads the response.
    response.write(body)
    const end = (): void => {
      clearTimeout(deadline)
      response.end()
    }
    const deadline = setTimeout(end, DRAIN_MS)
    request.once('end', end).once('close', end).resume()
  }
}
