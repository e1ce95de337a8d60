import { rejected, unavailable } from '../../sdk/index.js'
import { errorCode } from '../../sdk/kit/index.js'
import { retryAfterMs } from './headers.js'
import type { HttpResponse } from './messages.js'

/** What a response means for the rows that were sent. A `conflict` is rejected, unless an Insert can be sent as an Update. */
export type ResponseClass = 'delivered' | 'rejected' | 'retry' | 'conflict'

/** Gobblin's classes. `CONTINUE` passes the records over, `SERVER_ERROR` sends them again, and `CLIENT_ERROR` stops the writer. */
export type StatusType = 'OK' | 'CONTINUE' | 'CLIENT_ERROR' | 'SERVER_ERROR'

export interface StatusRule {
  /** The class in the HTTP Target. */
  readonly target: ResponseClass
  /** The class there for a DELETE, where that differs. */
  readonly forDelete?: ResponseClass
  /** The class in the `http-writer` target. A redirect or a refused credential is an outage, and must not park a row. */
  readonly outbox: ResponseClass
  /** The class in a Gobblin job. */
  readonly gobblin: Exclude<StatusType, 'CONTINUE'>
  /** The API is throttling or timing out, so the hub lowers its concurrency. */
  readonly overloaded?: boolean
}

const SUCCESS: StatusRule = { target: 'delivered', outbox: 'delivered', gobblin: 'OK' }
const SERVER_ERROR: StatusRule = { target: 'retry', outbox: 'retry', gobblin: 'SERVER_ERROR' }

/** A single status overrides its range. Any status that is not listed is a server error. */
const TABLE: readonly (readonly [statuses: readonly (number | `${number}xx`)[], rule: StatusRule])[] = [
  [['1xx', '2xx'], SUCCESS],
  [['3xx', 401, 403], { target: 'retry', outbox: 'retry', gobblin: 'CLIENT_ERROR' }],
  [['4xx'], { target: 'retry', outbox: 'rejected', gobblin: 'CLIENT_ERROR' }],
  [[400, 413, 422], { target: 'rejected', outbox: 'rejected', gobblin: 'CLIENT_ERROR' }],
  [[404, 410], { target: 'retry', forDelete: 'delivered', outbox: 'rejected', gobblin: 'CLIENT_ERROR' }],
  [[409], { target: 'conflict', outbox: 'rejected', gobblin: 'CLIENT_ERROR' }],
  [[408, 429, 503, 504], { ...SERVER_ERROR, overloaded: true }],
]

const RULES = new Map(TABLE.flatMap(([statuses, rule]) => statuses.map((status) => [status, rule] as const)))

const BY_STATUS = Array.from(
  { length: 600 },
  (_, status) => RULES.get(status) ?? RULES.get(`${Math.floor(status / 100)}xx`),
)

export const ruleFor = (status: number): StatusRule => BY_STATUS[status] ?? SERVER_ERROR

/** The error that tells the hub what to do after a response that delivered nothing. */
export function responseError(responseClass: ResponseClass, response: HttpResponse, message: string): Error {
  const details = { retryAfterMs: retryAfterMs(response.header('retry-after')), status: response.status }
  if (responseClass !== 'retry') return rejected(message, details)
  return unavailable(message, { ...details, overloaded: ruleFor(response.status).overloaded ?? false })
}

/** The error for a request that got no response. */
export function transportError(cause: unknown, message: string): Error {
  return unavailable(message, { overloaded: /TIMEOUT|TIMEDOUT/.test(errorCode(cause)) })
}
